"""The softmax network that VehicleX (Yao et al., ECCV 2020) trains on real and rendered vehicles."""

from torch import Tensor, nn

from rvsl.nets.backbones import resnet_blocks
from rvsl.nets.base import Blueprint, Examples, Network, Outputs, average_pool, classifier


class VehicleX(Network):
    def __init__(self, blueprint: Blueprint, width: int) -> None:
        super().__init__()
        self.trunk, channels = resnet_blocks(blueprint.trunk)
        self.project = nn.Linear(channels[-1], width)
        self.regularise = nn.Sequential(nn.BatchNorm1d(width), nn.Dropout(0.5))
        # Fine-tuning on real vehicles starts from a fresh classifier.
        self.classifiers = nn.ModuleList(classifier(width, blueprint.vehicles, bias=True) for _ in range(2))

    def forward(self, images: Tensor) -> Tensor:
        return self.project(average_pool(self.trunk(images)))

    def outputs(self, examples: Examples) -> Outputs:
        return {"logits": [self.classifiers[min(examples.phase, 1)](self.regularise(self(examples.images)))]}
