"""The BNNeck baseline (Luo et al., CVPR Workshops 2019), which is also DMT's network."""

import torch.nn.functional as F
from torch import Tensor

from rvsl.nets.backbones import any_backbone, pool
from rvsl.nets.base import Blueprint, Examples, Network, Outputs, bn_neck, classifier


class Baseline(Network):
    def __init__(self, blueprint: Blueprint, rank_after_neck: bool) -> None:
        super().__init__()
        self.trunk, channels = any_backbone(blueprint.trunk, blueprint.image_size)
        self.neck, self.classifier = bn_neck(channels), classifier(channels, blueprint.vehicles)
        self.rank_after_neck = rank_after_neck

    def forward(self, images: Tensor) -> Tensor:
        pooled = pool(self.trunk(images))
        return F.normalize(self.neck(pooled) if self.rank_after_neck else pooled)

    def outputs(self, examples: Examples) -> Outputs:
        pooled = pool(self.trunk(examples.images))
        return {"embedding": [pooled], "logits": [self.classifier(self.neck(pooled))]}
