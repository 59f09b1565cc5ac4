"""D_H and D_C, which render one weather from the other weather's features."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rvsl.nets.base import conv_bn_relu
from rvsl.nets.rvsl import Encoded, Encoder


class ImageDecoder(nn.Module):
    """Upsample an encoder's features to its skip, join the two, and upsample to RGB in [0, 1].

    The paper's text ends on the last transposed convolution. Its figure, chosen by `full_resolution_convs`,
    adds two convolutions after it.
    """

    def __init__(self, encoder: Encoder, doublings: int, width: int, full_resolution_convs: bool) -> None:
        super().__init__()
        inputs = [encoder.channels] + [width] * (doublings - 1)
        self.to_skip = nn.Sequential(*(_upsample(channels, width, width) for channels in inputs))
        self.to_image = _upsample(width + encoder.skip_channels, width, width if full_resolution_convs else 3)
        if full_resolution_convs:
            self.to_image.extend([conv_bn_relu(width, width), nn.Conv2d(width, 3, 3, padding=1)])

    def forward(self, encoded: Encoded) -> Tensor:
        half, maps = encoded.half_size, (self.to_skip(encoded.features), encoded.skip)  # A ResNet's have that size.
        joined = torch.cat([own if own.shape[2:] == half else F.interpolate(own, half) for own in maps], dim=1)
        return self.to_image(joined).float().sigmoid()


def _upsample(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        conv_bn_relu(inputs, width), conv_bn_relu(width, width), nn.ConvTranspose2d(width, outputs, 2, stride=2)
    )
