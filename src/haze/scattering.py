"""The atmospheric scattering model, which renders all synthetic haze."""

import numpy as np
import torch
from torch import Tensor

from rvsl.settings import Haze


def add_haze(clear: Tensor, depth: Tensor, beta: Tensor, airlight: Tensor) -> Tensor:
    """Render I = J t + A (1 - t), with t = exp(-beta d).

    Args:
        clear: J, (..., 3, H, W), RGB in [0, 1].
        depth: d, (..., 1, H, W) or (..., 1, H, 1), in [0, 1]; larger is farther.
        beta: the density of the haze, (...,).
        airlight: the grey level A, (...,), in [0, 1].
    """
    transmission = torch.exp(-beta[..., None, None, None] * depth)
    return torch.lerp(airlight[..., None, None, None], clear, transmission)


def depth_ramp(height: int, haze: Haze) -> Tensor:
    """Stand in for a missing depth map, (1, H, 1): a traffic camera sees farther at the top of a crop."""
    near, far = haze.ramp
    return torch.linspace(far, near, height).view(1, height, 1)


def draw_haze(rng: np.random.Generator, haze: Haze) -> tuple[float, float]:
    """Draw one image's beta and airlight."""
    return rng.uniform(*haze.beta), rng.uniform(*haze.airlight)
