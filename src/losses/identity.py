"""The identity loss."""

import torch.nn.functional as F
from torch import Tensor


def identity_loss(logits: Tensor, labels: Tensor, smoothing: float = 0) -> Tensor:
    """The mean cross-entropy of (B, vehicles) logits, over the images whose label is not -1."""
    total = F.cross_entropy(logits, labels, ignore_index=-1, reduction="sum", label_smoothing=smoothing)
    return total / (labels >= 0).sum().clamp(min=1)
