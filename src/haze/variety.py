"""Haze as cameras see it: patchy, tinted and noisy. RVSL+ trains on it."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from rvsl.haze.scattering import add_haze
from rvsl.settings import HazeVariety


def add_varied_haze(
    clear: Tensor, depth: Tensor, beta: Tensor, airlight: Tensor, variety: HazeVariety, rng: np.random.Generator
) -> Tensor:
    """`add_haze` for a batch (B, 3, H, W), with a density that varies over each image and an airlight per colour."""
    count = len(clear)
    patches = clear.new_tensor(1 + variety.patchiness * rng.uniform(-1, 1, (count, 1, 3, 3)))
    depth = depth * F.interpolate(patches, clear.shape[2:], mode="bicubic", align_corners=True).clamp(min=0)
    colours = airlight[:, None] * clear.new_tensor(1 + variety.tint * rng.uniform(-1, 1, (count, 3)))
    return add_haze(clear[:, :, None], depth[:, None], beta[:, None], colours)[:, :, 0].clamp(0, 1)
