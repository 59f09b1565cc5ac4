"""The two halves of RVSL's backbone, and their composition at inference."""

from typing import NamedTuple

from torch import Tensor, nn

from rvsl.errors import UserError
from rvsl.nets.backbones import Pretrained, is_resnet, stages
from rvsl.nets.base import Blueprint, Network, average_pool, bn_neck


class Encoded(NamedTuple):
    skip: Tensor  # after the first block
    features: Tensor
    half_size: tuple[int, int]  # of the image


class Embedded(NamedTuple):
    before_neck: Tensor  # f
    after_neck: Tensor  # g


class Encoder(nn.Module):
    """E_C or E_H: the first blocks of a backbone. Takes RGB in [0, 1]."""

    def __init__(self, stem: nn.Module, blocks: list[nn.Module], channels: list[int]) -> None:
        super().__init__()
        self.stem, self.stages = Pretrained(stem), Pretrained(*blocks)
        self.skip_channels, self.channels = channels[0], channels[-1]

    def forward(self, images: Tensor) -> Encoded:
        skip = self.stem(images)
        return Encoded(skip, self.stages(skip), (images.shape[2] // 2, images.shape[3] // 2))


class ReIDDecoder(nn.Module):
    """D_ReID: the backbone's blocks after the encoder's, average pooling, and a BatchNorm with no shift."""

    def __init__(self, blocks: list[nn.Module], channels: int) -> None:
        super().__init__()
        self.stages, self.neck, self.channels = Pretrained(*blocks), bn_neck(channels), channels

    def forward(self, features: Tensor) -> Embedded:
        pooled = average_pool(self.stages(features))
        return Embedded(pooled, self.neck(pooled))


class RVSLDescriptor(Network):
    """All that inference runs, whatever the weather: E_H, then D_ReID, giving g."""

    def __init__(self, blueprint: Blueprint, encoder_blocks: int) -> None:
        super().__init__()
        (stem, *others), channels, reductions = stages(blueprint.trunk, blueprint.image_size)
        if encoder_blocks > len(channels):
            raise UserError(f"{blueprint.trunk.name} has {len(channels)} blocks. Lower method.encoder_blocks.")
        own, rest = others[: encoder_blocks - 1], others[encoder_blocks - 1 :]
        if encoder_blocks == 1 and is_resnet(
            blueprint.trunk.name
        ):  # The cut is after the max-pool that opens the next.
            pool, *first_stage = rest[0].children()
            own, rest[0] = [pool], nn.Sequential(*first_stage)
        self.hazy_encoder = Encoder(stem, own, channels[:encoder_blocks])
        self.reid_decoder = ReIDDecoder(rest, channels[-1])
        # How often a decoder must double the features to reach half the image's size.
        self.doublings = max(1, reductions[encoder_blocks - 1].bit_length() - 2)

    def forward(self, images: Tensor) -> Tensor:
        return self.reid_decoder(self.hazy_encoder(images).features).after_neck
