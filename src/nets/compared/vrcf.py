"""VRCF, vehicle re-identification by complementary features (AI City 2020), as an ensemble of two members."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rvsl.nets.backbones import resnet_blocks
from rvsl.nets.base import Blueprint, Examples, Network, Outputs, average_pool, classifier

# Each branch's parts as a grid: none, top and bottom, left and right, three bands.
_GRIDS = [None, (2, 1), (1, 2), (3, 1)]
_WHOLE_MAPS = [0, 1, 4, 7]  # among the 11 regions
_DESCRIBING = [0, 1, 7, 9]  # whole A, B and D, and D's middle band


class Head(nn.Module):
    def __init__(self, inputs: int, width: int, vehicles: int) -> None:
        super().__init__()
        self.project, self.norm = nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(width)
        self.classifier = classifier(width, vehicles, bias=True)


class VRCF(Network):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.global_trunk, channels = resnet_blocks(blueprint.trunk)
        self.dropout, self.global_head = nn.Dropout(0.5), Head(channels[-1], channels[-1], blueprint.vehicles)

        strided, _ = resnet_blocks(blueprint.trunk.model_copy(update={"last_stride": 2}))
        self.shared = strided[:-2]
        self.branches = nn.ModuleList([strided[-2:], *(deepcopy(self.global_trunk[-2:]) for _ in _GRIDS[1:])])
        self.region_heads = nn.ModuleList(Head(channels[-1], channels[-1] // 4, blueprint.vehicles) for _ in range(11))

    def forward(self, images: Tensor) -> Tensor:
        whole, regions = self._members(torch.cat([images, images.flip(3)]))
        members = whole, torch.cat([regions[index] for index in _DESCRIBING], dim=1)
        return torch.cat([F.normalize(member.float().unflatten(0, (2, -1)).mean(dim=0)) for member in members], dim=1)

    def outputs(self, examples: Examples) -> Outputs:
        whole, regions = self._members(examples.images)
        whole = self.global_head.norm(whole)
        return {
            "global_embedding": [whole],
            "global_logits": [self.global_head.classifier(whole)],
            "branch_embeddings": [regions[index] for index in _WHOLE_MAPS],
            "region_logits": [head.classifier(region) for head, region in zip(self._heads(), regions, strict=True)],
        }

    def _members(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The global member's vector before its BatchNorm, and the other member's 11 regions after theirs."""
        whole = self.global_head.project(self.dropout(average_pool(self.global_trunk(images))))
        shared, pooled = self.shared(images), []
        for branch, grid in zip(self.branches, _GRIDS, strict=True):
            features = branch(shared)
            pooled.append(average_pool(features))
            if grid:
                pooled += F.adaptive_avg_pool2d(features, grid).flatten(2).unbind(dim=2)
        return whole, [head.norm(head.project(region)) for head, region in zip(self._heads(), pooled, strict=True)]

    def _heads(self) -> list[Head]:
        return [head for head in self.region_heads if isinstance(head, Head)]
