"""Augmentation of whole batches on their device. Both images of a pair get the same draw."""

import math

import kornia
import numpy as np
import torch.nn.functional as F
from torch import Tensor

from rvsl.settings import Augmentation

_LEVELS = 4  # of lost resolution


def reframe(images: Tensor, settings: Augmentation, rng: np.random.Generator) -> tuple[Tensor, np.ndarray]:
    """Zoom, shift and flip (B, C, H, W); all channels of an image move together. Also says which were flipped."""
    count = len(images)
    scale, flipped = 1 / rng.uniform(1, settings.zoom, count), rng.random(count) < settings.flip
    theta = np.zeros((count, 2, 3))
    theta[:, 0, 0], theta[:, 1, 1] = np.where(flipped, -scale, scale), scale
    theta[:, :, 2] = rng.uniform(-1, 1, (count, 2)) * (1 - scale[:, None] + 2 * settings.shift)
    grid = F.affine_grid(images.new_tensor(theta), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False), flipped


def degrade(images: Tensor, settings: Augmentation, rng: np.random.Generator) -> Tensor:
    """Coarsen, blur, relight and erase (B, 3 x V, H, W): V versions of each image, stacked along the channels."""
    count, channels, height, width = images.shape
    if settings.downscale > 1:
        levels, images = rng.integers(-_LEVELS + 1, _LEVELS + 1, count), images.clone()
        for level in np.unique(levels[levels > 0]):
            own = np.flatnonzero(levels == level).tolist()
            side = max(1, round(height / settings.downscale ** (level / _LEVELS)))
            small = F.interpolate(images[own], side, mode="bilinear", antialias=True)
            images[own] = F.interpolate(small, (height, width), mode="bilinear")
    if settings.blur:
        sigma = images.new_tensor(rng.uniform(0.01, max(0.01, settings.blur * height), (count, 1))).expand(-1, 2)
        window = 2 * min(math.ceil(2 * settings.blur * height), height // 2 - 1) + 1
        images = kornia.filters.gaussian_blur2d(images.contiguous(), window, sigma)

    def per_colour(values: np.ndarray) -> Tensor:
        return images.new_tensor(np.tile(values, channels // 3))[..., None, None]

    if settings.contrast:
        contrast = images.new_tensor(1 + settings.contrast * rng.uniform(-1, 1, (count, 1, 1, 1)))
        images = 0.5 + contrast * (images - 0.5)
    brightness = 1 + settings.brightness * rng.uniform(-1, 1, (count, 1))
    images = (images * per_colour(brightness * (1 + settings.colour_cast * rng.uniform(-1, 1, (count, 3))))).clamp(0, 1)

    # Random erasing (Zhong et al., 2020): 2 to 20 % of the area, at an aspect ratio from 0.3 to 3.3.
    area = rng.uniform(0.02, 0.2, count) * (rng.random(count) < settings.erase)
    aspect = np.exp(rng.uniform(-1.2, 1.2, count))
    extent = np.sqrt([area * aspect, area / aspect])
    start = rng.random((2, count)) * (1 - extent)
    rows, columns = (
        images.new_tensor(np.abs((np.arange(size) + 0.5) / size - (first + length / 2)[:, None]) < length[:, None] / 2)
        for size, first, length in zip((height, width), start, extent, strict=True)
    )
    return images.lerp(per_colour(rng.random((count, 3))), rows[:, None, :, None] * columns[:, None, None, :])
