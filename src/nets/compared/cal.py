"""CAL (Rao et al., ICCV 2021): learn attention by what it adds over random attention."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rvsl.nets.backbones import resnet_blocks
from rvsl.nets.base import Blueprint, Examples, Network, Outputs, bn_neck, classifier, conv_bn_relu

_MAPS = 8


class Gate(nn.Module):
    """Attention between the two halves of the channels, a BatchNorm with no shift, and squeeze-excitation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.choose = nn.Sequential(nn.Linear(half, half), nn.BatchNorm1d(half), nn.ReLU(), nn.Linear(half, channels))
        self.norm = nn.BatchNorm2d(channels)
        self.norm.bias.requires_grad_(False)
        self.excite = nn.Sequential(nn.Linear(channels, 8, bias=False), nn.ReLU(), nn.Linear(8, channels, bias=False))

    def forward(self, features: Tensor) -> Tensor:
        summary = features.mean(dim=(2, 3)).unflatten(1, (2, -1)).sum(dim=1)
        shares = self.choose(summary).unflatten(1, (2, -1)).softmax(dim=1).flatten(1).to(features.dtype)
        features = self.norm(features * shares[..., None, None])
        return features * self.excite(features.mean(dim=(2, 3))).sigmoid()[..., None, None]


class CAL(Network):
    def __init__(self, blueprint: Blueprint, rank_by_logits: bool) -> None:
        super().__init__()
        self.trunk, channels = resnet_blocks(blueprint.trunk)
        self.gates = nn.ModuleList(Gate(count) for count in channels)
        self.attention = conv_bn_relu(channels[-1], _MAPS, size=1)
        self.project = nn.Linear(_MAPS * channels[-1], channels[-1], bias=False)
        self.neck, self.classifier = bn_neck(channels[-1]), classifier(channels[-1], blueprint.vehicles)
        self.rank_by_logits = rank_by_logits

    def forward(self, images: Tensor) -> Tensor:
        features = self._features(torch.cat([images, images.flip(3)]))
        vectors = self.neck(self._pool(features, self.attention(features)))
        vectors = self.classifier(vectors) if self.rank_by_logits else vectors
        return F.normalize(vectors.float().unflatten(0, (2, -1)).sum(dim=0))

    def outputs(self, examples: Examples) -> Outputs:
        features = self._features(examples.images)
        maps = self.attention(features)
        pooled = self._pool(features, maps)
        logits = self.classifier(self.neck(pooled))
        # Batch statistics, and no running ones: inference never sees random attention.
        guessed = self._pool(features, 2 * torch.rand_like(maps))
        counterfactual = self.classifier(
            F.batch_norm(guessed, None, None, self.neck.weight, self.neck.bias, training=True)
        )
        return {"embedding": [pooled], "logits": [logits], "effect": [logits - counterfactual]}

    def _features(self, features: Tensor) -> Tensor:
        for block, gate in zip(self.trunk, self.gates, strict=True):
            features = gate(block(features))
        return features

    def _pool(self, features: Tensor, maps: Tensor) -> Tensor:
        """Each map's mean of the features, then a signed root, L2 normalisation and a projection."""
        parts = torch.einsum("bmhw,bchw->bmc", maps, features).flatten(1).float() / maps[0, 0].numel()
        return self.project(F.normalize(parts.sign() * (parts.abs() + 1e-12).sqrt())).float()
