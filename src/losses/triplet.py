"""The batch-hard triplet loss (Hermans et al., 2017)."""

import torch
from torch import Tensor


def triplet_loss(embeddings: Tensor, labels: Tensor, margin: float) -> Tensor:
    """The mean of max(0, farthest same vehicle - nearest other vehicle + margin), by Euclidean distance.

    Anchors that lack either partner are left out of the mean.

    Args:
        embeddings: (B, D).
        labels: (B,); -1 marks an unlabelled image, which takes no part.
    """
    # The matrix-product shortcut would leave rounding errors where an image is repeated.
    distances = torch.cdist(embeddings, embeddings, compute_mode="donot_use_mm_for_euclid_dist")
    labelled = (labels[:, None] >= 0) & (labels >= 0)
    same, other = labelled & (labels[:, None] == labels), labelled & (labels[:, None] != labels)
    farthest_same = distances.masked_fill(~same, 0).amax(dim=1)
    nearest_other = distances.masked_fill(~other, torch.inf).amin(dim=1)
    has_partners = (same.sum(dim=1) > 1) & other.any(dim=1)
    violations = (farthest_same - nearest_other + margin).relu() * has_partners
    return violations.sum() / has_partners.sum().clamp(min=1)
