"""The atmospheric scattering model, which renders all synthetic haze."""

import math
from typing import TYPE_CHECKING

import numpy as np

from rvsl.settings import Haze

if TYPE_CHECKING:
    from torch import Tensor


def add_haze[Array: (np.ndarray, "Tensor")](clear: Array, depth: Array, beta: Array, airlight: Array) -> Array:
    """Render I = J t + A (1 - t), with t = exp(-beta d), from tensors or from arrays.

    Args:
        clear: J, (..., 3, H, W), RGB.
        depth: d, (..., 1, H, W) or (..., 1, H, 1), in [0, 1]; larger is farther.
        beta: the density of the haze, (...,).
        airlight: the grey level A, (...,), on the scale of `clear`.
    """
    transmission = math.e ** (-beta[..., None, None, None] * depth)
    hazy = clear * transmission
    hazy += airlight[..., None, None, None] * (1 - transmission)
    return hazy


def depth_ramp(height: int, haze: Haze) -> np.ndarray:
    """Stand in for a missing depth map, (1, H, 1): a traffic camera sees farther at the top of a crop."""
    near, far = haze.ramp
    return np.linspace(far, near, height, dtype=np.float32).reshape(1, height, 1)


def draw_haze(rng: np.random.Generator, haze: Haze) -> tuple[float, float]:
    """Draw one image's beta and airlight."""
    return rng.uniform(*haze.beta), rng.uniform(*haze.airlight)
