"""Losses on whole images and masks, (B, C, H, W), for MPRNet and PVEN's parser."""

import kornia
import torch
import torch.nn.functional as F
from torch import Tensor


def charbonnier_loss(restored: Tensor, clear: Tensor) -> Tensor:
    """mean sqrt(error^2 + 1e-6)."""
    return ((restored - clear).square() + 1e-6).sqrt().mean()


def edge_loss(restored: Tensor, clear: Tensor) -> Tensor:
    """The Charbonnier loss between the finest levels of the two Laplacian pyramids."""
    error = restored - clear  # The pyramid is linear.
    sparse = torch.zeros_like(error)
    sparse[..., ::2, ::2] = 4 * _blur(error)[..., ::2, ::2]
    return charbonnier_loss(error, _blur(sparse))


def mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Binary cross-entropy plus Dice. An image whose mask is all zero has none, and is left out."""
    known = masks.sum(dim=1, keepdim=True).expand_as(masks)
    entropy = F.binary_cross_entropy_with_logits(logits, masks, known, reduction="sum") / known.sum().clamp(min=1)
    predicted = logits.sigmoid() * known
    return entropy + 1 - (2 * (predicted * masks).sum() + 1) / (predicted.sum() + masks.sum() + 1)


def _blur(images: Tensor) -> Tensor:
    taps = images.new_tensor([[0.05, 0.25, 0.4, 0.25, 0.05]])
    return kornia.filters.filter2d_separable(images.contiguous(), taps, taps, border_type="replicate")
