"""The two halves of RVSL's ResNet, and their composition at inference."""

from typing import NamedTuple

from torch import Tensor, nn

from rvsl.nets.base import Blueprint, Network, average_pool, bn_neck
from rvsl.nets.trunk import Pretrained, resnet_blocks


class Encoded(NamedTuple):
    skip: Tensor  # after conv1, at half the image's size
    features: Tensor


class Embedded(NamedTuple):
    before_neck: Tensor  # f
    after_neck: Tensor  # g


class Encoder(nn.Module):
    """E_C or E_H: the first blocks of a ResNet. Takes RGB in [0, 1]."""

    def __init__(self, stem: nn.Module, stages: list[nn.Module], channels: list[int]) -> None:
        super().__init__()
        self.stem, self.stages = Pretrained(stem), Pretrained(*stages)
        self.skip_channels, self.channels = channels[0], channels[-1]

    def forward(self, images: Tensor) -> Encoded:
        skip = self.stem(images)
        return Encoded(skip, self.stages(skip))


class ReIDDecoder(nn.Module):
    """D_ReID: the ResNet's blocks after the encoder's, average pooling, and a BatchNorm with no shift."""

    def __init__(self, stages: list[nn.Module], channels: int) -> None:
        super().__init__()
        self.stages, self.neck, self.channels = Pretrained(*stages), bn_neck(channels), channels

    def forward(self, features: Tensor) -> Embedded:
        pooled = average_pool(self.stages(features))
        return Embedded(pooled, self.neck(pooled))


class RVSLDescriptor(Network):
    """All that inference runs, whatever the weather: E_H, then D_ReID, giving g."""

    def __init__(self, blueprint: Blueprint, encoder_blocks: int) -> None:
        super().__init__()
        trunk = blueprint.trunk
        (stem, *stages), channels = resnet_blocks(trunk)
        own, rest = stages[: encoder_blocks - 1], stages[encoder_blocks - 1 :]
        if encoder_blocks == 1:  # The cut is after conv1's max-pool, which opens the next stage.
            pool, *first_stage = rest[0].children()
            own, rest[0] = [pool], nn.Sequential(*first_stage)
        self.hazy_encoder = Encoder(stem, own, channels[:encoder_blocks])
        self.reid_decoder = ReIDDecoder(rest, channels[-1])
        # How often a decoder must double the features to reach the skip.
        self.doublings = max(1, encoder_blocks - 1) - (encoder_blocks == trunk.blocks and trunk.last_stride == 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.reid_decoder(self.hazy_encoder(images).features).after_neck
