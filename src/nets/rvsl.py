"""The two halves of RVSL's ResNet, and their composition at inference."""

from typing import NamedTuple

import torch
from timm.models.resnet import ResNet
from torch import Tensor, nn

from rvsl.nets.trunk import block_channels, load_resnet, residual_stages


class Encoded(NamedTuple):
    skip: Tensor  # after conv1, at half the image's size
    features: Tensor


class Embedded(NamedTuple):
    before_neck: Tensor  # f
    after_neck: Tensor  # g


class Encoder(nn.Module):
    """E_C or E_H: the first `blocks` blocks of a ResNet, where conv1 is block 1. Takes RGB in [0, 1]."""

    mean: Tensor
    std: Tensor

    def __init__(self, resnet: ResNet, blocks: int) -> None:
        super().__init__()
        for statistic in ("mean", "std"):
            values = resnet.pretrained_cfg[statistic]  # type: ignore[index]
            self.register_buffer(statistic, torch.tensor(values).view(3, 1, 1))
        self.stem = nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1)
        self.stages = nn.Sequential(resnet.maxpool, *residual_stages(resnet)[: blocks - 1])
        self.skip_channels = block_channels(resnet, 1)
        self.channels = block_channels(resnet, blocks)
        self.stride = 2 ** max(blocks, 2)

    def forward(self, images: Tensor) -> Encoded:
        skip = self.stem(((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last))
        return Encoded(skip, self.stages(skip))


class ReIDDecoder(nn.Module):
    """D_ReID: the ResNet's blocks after the encoder's, average pooling, and a BatchNorm with no shift."""

    def __init__(self, resnet: ResNet, encoder_blocks: int, blocks: int) -> None:
        super().__init__()
        self.stages = nn.Sequential(*residual_stages(resnet)[encoder_blocks - 1 : blocks - 1])
        self.channels = block_channels(resnet, blocks)
        self.neck = nn.BatchNorm1d(self.channels)
        self.neck.bias.requires_grad_(False)

    def forward(self, features: Tensor) -> Embedded:
        # Embeddings stay float32 under autocast: bfloat16 would fill the rankings with ties.
        pooled = self.stages(features).mean(dim=(2, 3), dtype=torch.float32)
        return Embedded(pooled, self.neck(pooled))


class RVSLDescriptor(nn.Module):
    """All that inference runs, whatever the weather: E_H, then D_ReID. (B, 3, H, W) in [0, 1] -> g, (B, D)."""

    def __init__(self, trunk: str, blocks: int, last_stride: int, encoder_blocks: int, weights: str = "random") -> None:
        super().__init__()
        resnet = load_resnet(trunk, weights, last_stride)
        self.hazy_encoder = Encoder(resnet, encoder_blocks)
        self.reid_decoder = ReIDDecoder(resnet, encoder_blocks, blocks)

    def forward(self, images: Tensor) -> Tensor:
        return self.reid_decoder(self.hazy_encoder(images).features).after_neck
