"""The PatchGAN discriminator (Isola et al., CVPR 2017)."""

import torch
from torch import Tensor, nn


class PatchDiscriminator(nn.Module):
    """(B, 3, H, W) in [0, 1] -> one float32 logit per patch, high where the patch looks real."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, width, 4, stride=2, padding=1), nn.LeakyReLU(0.2, inplace=True))
        for wider in (2 * width, 4 * width, 8 * width):
            self.layers.append(nn.Conv2d(wider // 2, wider, 4, stride=2, padding=1, bias=False))
            self.layers.extend([nn.InstanceNorm2d(wider), nn.LeakyReLU(0.2)])
        self.layers.append(nn.Conv2d(8 * width, 1, 4, padding=1))

    def forward(self, images: Tensor) -> Tensor:
        return self.layers((2 * images - 1).contiguous(memory_format=torch.channels_last)).float()
