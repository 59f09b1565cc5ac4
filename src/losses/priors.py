"""What haze may and may not do to an image. Images are (B, 3, H, W), RGB in [0, 1].

Windows are the released code's, scaled from 384 px to the image's height.
"""

import kornia
import torch.nn.functional as F
from torch import Tensor

from rvsl.haze.dark_channel import dark_channel, estimate_airlight, scaled_window


def midc_loss(clear: Tensor, hazy: Tensor) -> Tensor:
    """Monotonously increasing dark channel, ||max(0, DC(J) - DC(I'))||: haze may only raise the dark channel."""
    window = scaled_window(1, clear.shape[2])
    return (dark_channel(clear, window) - dark_channel(hazy, window)).relu().mean()


def colinear_loss(clear: Tensor, hazy: Tensor) -> Tensor:
    """Colinear relation, mean(1 - cos(I' - A, J - A)): haze moves each colour straight towards the airlight."""
    airlight = estimate_airlight(hazy, scaled_window(3, hazy.shape[2]))
    # A pixel at the airlight has no direction; the large eps bounds its gradient.
    return 1 - F.cosine_similarity(hazy - airlight, clear - airlight, dim=1, eps=1e-2).mean()


def dark_channel_loss(dehazed: Tensor) -> Tensor:
    """||DC(J')||: nearly every patch of a clear image has a dark pixel in some colour."""
    return dark_channel(dehazed, scaled_window(35, dehazed.shape[2])).mean()


def total_variation_loss(dehazed: Tensor) -> Tensor:
    """||horizontal differences|| + ||vertical differences||."""
    return kornia.losses.total_variation(dehazed, reduction="mean").mean()
