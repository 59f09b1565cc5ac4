"""HRCN (Zhao et al., ICCV 2021): vectors from several depths and regions complement each other over graphs."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rvsl.nets.backbones import resnet_blocks
from rvsl.nets.base import Blueprint, Examples, Network, Outputs, bn_neck, classifier, conv_bn_relu

_DISCS = 4


def adjacency(nodes: Tensor) -> Tensor:
    """(B, N, d) -> (B, N, N): thresholded likeness in rows that sum to 1, plus self-loops, then normalised."""
    likeness = F.threshold(nodes @ nodes.mT / nodes.shape[2], 0.001, 0).float()
    links = F.normalize(likeness, p=1, dim=2) + torch.eye(nodes.shape[1], device=nodes.device)
    scale = links.sum(dim=2, keepdim=True).rsqrt()
    return scale * links * scale.mT


def discs(height: int, width: int, device: torch.device) -> Tensor:
    """Centred discs of radius k min(H, W) / 8 for k = 1 to 4: (4, H, W). On a tiny map, each keeps the middle cells."""
    rows, columns = (torch.arange(size, device=device) - (size - 1) / 2 for size in (height, width))
    radii = torch.arange(1, _DISCS + 1, device=device) * min(height, width) / 8
    return rows[:, None] ** 2 + columns**2 <= (radii**2).clamp(min=0.5)[:, None, None]


class Graph(nn.Module):
    def __init__(self, nodes: int, width: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(0.01 * torch.randn(width, width) for _ in range(2))
        self.biases = nn.ParameterList(torch.zeros(width) for _ in range(2))
        self.updates = nn.ModuleList(nn.Sequential(nn.Dropout(0.5), nn.BatchNorm1d(nodes), nn.ReLU()) for _ in range(2))

    def forward(self, vectors: list[Tensor]) -> Tensor:
        nodes = torch.stack(vectors, dim=1)
        links = adjacency(nodes)
        for weight, bias, update in zip(self.weights, self.biases, self.updates, strict=True):
            nodes = nodes + update(links @ nodes @ weight + bias)
        return nodes


def _node(channels: int, width: int) -> nn.Sequential:
    return nn.Sequential(
        conv_bn_relu(channels, width, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.BatchNorm1d(width), nn.ReLU()
    )


def _reduction(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU())


class HRCN(Network):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.trunk, channels = resnet_blocks(blueprint.trunk)
        self.nodes, self.graphs, self.carries = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for level, (stage, count) in enumerate(zip(list(self.trunk)[-3:], channels[-3:], strict=True)):
            blocks = min(3, sum(not isinstance(block, nn.MaxPool2d) for block in stage.children()))
            size, width = blocks + (level > 0), count // 2
            self.nodes.append(nn.ModuleList(_node(count, width) for _ in range(blocks)))
            self.graphs.append(Graph(size, width))
            if level < 2:
                self.carries.append(_reduction(size * width, 2 * width))
        self.region_nodes = nn.ModuleList(_node(channels[-1], width) for _ in range(_DISCS + 1))
        self.region_graph = Graph(_DISCS + 2, width)
        widths = [width // 2, *[width // 4] * (size - 2), width // 2, *[width // 4] * _DISCS, width // 2, width // 2]
        self.reductions = nn.ModuleList(_reduction(width, reduced) for reduced in widths)
        self.neck, self.classifier = bn_neck(sum(widths)), classifier(sum(widths), blueprint.vehicles)

    def forward(self, images: Tensor) -> Tensor:
        return F.normalize(self._embed(images))

    def outputs(self, examples: Examples) -> Outputs:
        embedding = self._embed(examples.images)
        return {"embedding": [embedding], "logits": [self.classifier(self.neck(embedding))]}

    def _embed(self, features: Tensor) -> Tensor:
        stages = list(self.trunk)
        for stage in stages[:-3]:
            features = stage(features)
        carried: list[Tensor] = []
        for level, stage in enumerate(stages[-3:]):
            nodes, maps = list(self.nodes[level].children()), []
            for block in stage.children():
                maps.append(features := block(features))
            depths = self.graphs[level](
                carried + [node(own) for node, own in zip(nodes, maps[-len(nodes) :], strict=True)]
            )
            carried = [self.carries[level](depths.flatten(1))] if level < 2 else []
        regions = [
            *(features * disc for disc in discs(features.shape[2], features.shape[3], features.device)),
            features,
        ]
        vectors = [node(region) for node, region in zip(self.region_nodes, regions, strict=True)]
        related = [*depths.unbind(dim=1), *self.region_graph([*vectors, depths[:, -1]]).unbind(dim=1)]
        return torch.cat([reduce(node) for reduce, node in zip(self.reductions, related, strict=True)], dim=1).float()
