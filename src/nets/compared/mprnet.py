"""MPRNet (Zamir et al., CVPR 2021): restore quarters, then halves, then the whole image."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rvsl.nets.base import Blueprint, Examples, Network, Outputs

Levels = list[Tensor]


def _conv(inputs: int, outputs: int, size: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)


def _resize(features: Tensor, factor: float) -> Tensor:
    return F.interpolate(features, scale_factor=factor, mode="bilinear").to(features.dtype)


def _cut(images: Tensor, dim: int) -> Tensor:
    """Stack the two halves along the batch."""
    return torch.cat(images.chunk(2, dim=dim))


def _join(halves: Tensor, dim: int) -> Tensor:
    return torch.cat(halves.unflatten(0, (2, -1)).unbind(), dim=dim)  # `chunk` would not export with a free batch size


class Block(nn.Module):
    """A residual block with channel attention."""

    def __init__(self, width: int, activation: nn.PReLU) -> None:
        super().__init__()
        self.body = nn.Sequential(_conv(width, width, 3), activation, _conv(width, width, 3))
        self.gate = nn.Sequential(_conv(width, width // 4), nn.ReLU(), _conv(width // 4, width), nn.Sigmoid())

    def forward(self, features: Tensor) -> Tensor:
        change = self.body(features)
        return features + change * self.gate(change.mean(dim=(2, 3), keepdim=True))


class UNetStage(nn.Module):
    """A three-level U-Net whose encoder sees half of what its decoder sees, then supervised attention."""

    def __init__(self, widths: list[int], activation: nn.PReLU, fuses: bool) -> None:
        super().__init__()
        self.encoders, self.decoders = (
            nn.ModuleList(nn.Sequential(Block(width, activation), Block(width, activation)) for width in widths)
            for _ in range(2)
        )
        self.downs = nn.ModuleList(_conv(widths[level], widths[level + 1]) for level in range(2))
        self.ups = nn.ModuleList(_conv(widths[level + 1], widths[level]) for level in range(2))
        self.skips = nn.ModuleList(Block(width, activation) for width in widths[:2])
        self.fusions = nn.ModuleList(_conv(2 * width, width) for width in widths if fuses)
        self.to_image, self.attend, self.refine = _conv(widths[0], 3), _conv(3, widths[0]), _conv(widths[0], widths[0])

    def forward(self, features: Tensor, images: Tensor, dim: int, earlier: Levels) -> tuple[Tensor, Tensor, Levels]:
        """Returns the restored images, the features handed on, and each level's encoder and decoder features."""
        encoded = []
        for level, encoder in enumerate(self.encoders):
            features = encoder(self.downs[level - 1](_resize(features, 0.5)) if level else features)
            if earlier:
                features = features + self.fusions[level](earlier[level])
            encoded.append(_join(features, dim))
        decoded = [self.decoders[2](encoded[2])]
        for level in (1, 0):
            merged = _resize(self.ups[level](decoded[0]), 2) + self.skips[level](encoded[level])
            decoded.insert(0, self.decoders[level](merged))
        restored = images + self.to_image(decoded[0])
        handed_on = decoded[0] + self.refine(decoded[0]) * self.attend(restored).sigmoid()
        return restored, handed_on, [torch.cat(pair, dim=1) for pair in zip(encoded, decoded, strict=True)]


class MPRNet(Network):
    """`forward` dehazes (B, 3, H, W) in [0, 1], where H and W are multiples of 8."""

    restores = True

    def __init__(self, blueprint: Blueprint, width: int, level_step: int, extra: int, blocks: int) -> None:
        super().__init__()
        activation, widths, wide = nn.PReLU(), [width + level * level_step for level in range(3)], width + extra
        self.entries = nn.ModuleList(nn.Sequential(_conv(3, width, 3), Block(width, activation)) for _ in range(3))
        self.first, self.second = UNetStage(widths, activation, fuses=False), UNetStage(widths, activation, fuses=True)
        self.merges = nn.ModuleList([_conv(2 * width, width, 3), _conv(2 * width, wide, 3)])
        self.groups = nn.ModuleList(
            nn.Sequential(*(Block(wide, activation) for _ in range(blocks)), _conv(wide, wide, 3)) for _ in range(3)
        )
        self.fusions = nn.ModuleList(_conv(2 * count, wide) for count in widths)
        self.tail = _conv(wide, 3, 3)

    def forward(self, images: Tensor) -> Tensor:
        return self.stages(images)[-1].clamp(0, 1)

    def outputs(self, examples: Examples) -> Outputs:
        return {"restored": self.stages(examples.images)}

    def stages(self, images: Tensor) -> list[Tensor]:
        images = images.contiguous(memory_format=torch.channels_last)
        halves = _cut(images, 2)
        first, handed_on, levels = self.first(self.entries[0](_cut(halves, 3)), halves, 3, [])
        features = self.merges[0](torch.cat([self.entries[1](halves), handed_on], dim=1))
        second, handed_on, levels = self.second(features, images, 2, levels)
        features = self.merges[1](torch.cat([self.entries[2](images), handed_on], dim=1))
        for level, (group, fusion) in enumerate(zip(self.groups, self.fusions, strict=True)):
            features = features + group(features) + _resize(fusion(levels[level]), 2**level)
        return [_join(first, 2), second, images + self.tail(features)]


class Dehazed(Network):
    """A network behind a dehazer."""

    def __init__(self, dehazer: Network, descriptor: Network) -> None:
        super().__init__()
        self.dehazer, self.descriptor = dehazer, descriptor
        self.distance_name, self.distances = descriptor.distance_name, descriptor.distances
        self.takes_cameras = descriptor.takes_cameras

    def forward(self, images: Tensor, *side_inputs: Tensor) -> Tensor:
        return self.descriptor(self.dehazer(images), *side_inputs)
