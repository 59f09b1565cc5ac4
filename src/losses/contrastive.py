"""Losses on the cosines of (B, D) unit vectors."""

import torch
import torch.nn.functional as F
from torch import Tensor


def contrastive_loss(vectors: Tensor, labels: Tensor, temperature: float, views: Tensor | None = None) -> Tensor:
    """Each image must pick out its own vehicle's among the batch's other images (Khosla et al., NeurIPS 2020).

    An image whose partners are all in other `views` competes only with images of other views. -1 is no view.
    """
    ignored = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    same = (labels[:, None] == labels) & ~ignored
    if views is not None:
        own_view = (views[:, None] == views) & (views >= 0)
        ignored = ignored | own_view & ~(own_view & same).any(dim=1, keepdim=True)
    log_shares = (vectors @ vectors.T / temperature).masked_fill(ignored, -1e4).log_softmax(dim=1)
    return -(log_shares.masked_fill(~same, 0).sum(dim=1) / same.sum(dim=1).clamp(min=1)).mean()


def proxy_loss(vectors: Tensor, proxies: Tensor, labels: Tensor, scale: float, margin: float) -> Tensor:
    """Each image must be nearer its own vehicle's proxy than any other, by a margin (Wang et al., CVPR 2018).

    Images of a label past the proxies take no part, and count as 0 in the mean.
    """
    own = labels[:, None] == torch.arange(len(proxies), device=labels.device)
    log_shares = (scale * (vectors @ F.normalize(proxies).T - margin * own)).log_softmax(dim=1)
    return -(log_shares * own).sum(dim=1).mean()
