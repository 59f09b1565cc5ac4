"""The batch-hard triplet loss (Hermans et al., 2017)."""

import torch
import torch.nn.functional as F
from torch import Tensor


def triplet_loss(embeddings: Tensor, labels: Tensor, margin: float | None) -> Tensor:
    """`triplet_loss_on_distances` for the Euclidean distances of (B, D) embeddings."""
    # The matrix-product shortcut would leave rounding errors where an image is repeated.
    distances = torch.cdist(embeddings, embeddings, compute_mode="donot_use_mm_for_euclid_dist")
    return triplet_loss_on_distances(distances, labels, margin)


def triplet_loss_on_distances(distances: Tensor, labels: Tensor, margin: float | None) -> Tensor:
    """The mean of max(0, gap + margin), where gap = farthest same vehicle - nearest other vehicle.

    Anchors that lack either partner are left out of the mean.

    Args:
        distances: (B, B).
        labels: (B,); -1 marks an unlabelled image, which takes no part.
        margin: None gives the soft form, log(1 + exp(gap)).
    """
    labelled = (labels[:, None] >= 0) & (labels >= 0)
    same, other = labelled & (labels[:, None] == labels), labelled & (labels[:, None] != labels)
    gaps = distances.masked_fill(~same, 0).amax(dim=1) - distances.masked_fill(~other, torch.inf).amin(dim=1)
    has_partners = (same.sum(dim=1) > 1) & other.any(dim=1)
    violations = F.softplus(gaps) if margin is None else (gaps + margin).relu()
    return (violations * has_partners).sum() / has_partners.sum().clamp(min=1)
