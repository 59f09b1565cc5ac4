"""The dark channel and the airlight that it reveals (He et al., CVPR 2009)."""

import torch
import torch.nn.functional as F
from torch import Tensor


def scaled_window(window_at_384: int, image_size: int) -> int:
    """Scale a window that the released code gives for 384 px to the nearest odd size."""
    return 2 * int(window_at_384 * image_size / 384 / 2) + 1


def dark_channel(images: Tensor, window: int) -> Tensor:
    """The minimum over the colours and an odd square window: (B, 3, H, W) -> (B, 1, H, W)."""
    darkest = images.amin(dim=1, keepdim=True)
    if window == 1:
        return darkest
    # Two one-dimensional passes give the square's minimum at a cost linear in the window.
    negated = F.max_pool2d(-darkest, (window, 1), stride=1, padding=(window // 2, 0))
    return -F.max_pool2d(negated, (1, window), stride=1, padding=(0, window // 2))


@torch.no_grad()
def estimate_airlight(hazy: Tensor, window: int) -> Tensor:
    """The mean colour of the 0.1 % of pixels with the highest dark channel: (B, 3, H, W) -> (B, 3, 1, 1)."""
    dark = dark_channel(hazy, window).flatten(2)
    haziest = dark.topk(max(1, dark.shape[2] // 1000), dim=2).indices
    return hazy.flatten(2).take_along_dim(haziest, dim=2).mean(dim=2)[..., None, None]
