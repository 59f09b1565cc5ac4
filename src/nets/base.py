"""What every stored network offers, and the layers that most of them share."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rvsl.settings import Trunk

Outputs = dict[str, list[Tensor]]
MASK_CLASSES = 5  # background, front, back, roof, side


class Blueprint(NamedTuple):
    """What a network's shape depends on besides its own arguments. A count of 0 means that the data has none."""

    trunk: Trunk
    image_size: int
    vehicles: int
    cameras: int = 0
    views: int = 0
    masks: bool = False


class Examples(NamedTuple):
    """A supervised batch. Labels are (B,) class numbers, -1 where unknown."""

    images: Tensor  # (B, 3, H, W) in [0, 1]
    vehicles: Tensor
    cameras: Tensor
    views: Tensor
    flipped: Tensor  # which images the augmentation mirrored
    masks: Tensor | None  # (B, MASK_CLASSES, H, W), all zero for an image that has none
    clear: Tensor | None  # the images without their synthetic haze
    phase: int


class Network(nn.Module):
    """`forward` maps (B, 3, H, W) in [0, 1] to descriptors (B, D), which rank by Euclidean distance."""

    # A network that ranks otherwise names its distance, and sets `distances`: (Q, D), (G, D) -> (Q, G).
    distance_name = "euclidean"
    distances: Callable[[Tensor, Tensor], Tensor] | None = None
    restores = False  # whether `forward` gives dehazed images instead
    takes_cameras = False  # if so, `forward` also takes camera and view numbers

    def outputs(self, examples: Examples) -> Outputs:
        """What the method's YAML applies its losses to, by name. A loss is summed over a list's tensors."""
        raise NotImplementedError


def average_pool(features: Tensor) -> Tensor:
    """(B, C, H, W) -> (B, C), in float32 also under autocast."""
    return features.mean(dim=(2, 3), dtype=torch.float32)


def bn_neck(channels: int) -> nn.BatchNorm1d:
    """BatchNorm with its shift held at zero (Luo et al., 2019)."""
    neck = nn.BatchNorm1d(channels)
    neck.bias.requires_grad_(False)
    return neck


def classifier(channels: int, classes: int, bias: bool = False) -> nn.Linear:
    layer = nn.Linear(channels, classes, bias=bias)
    nn.init.normal_(layer.weight, std=0.001)
    return layer


def conv_bn_relu(inputs: int, outputs: int, size: int = 3) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
