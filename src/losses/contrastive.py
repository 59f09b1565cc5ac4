"""Losses on the cosines of (B, D) unit vectors."""

import torch
import torch.nn.functional as F
from torch import Tensor


def contrastive_loss(vectors: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Each image must pick out its own vehicle's among the batch's other images (Khosla et al., NeurIPS 2020)."""
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    log_shares = (vectors @ vectors.T / temperature).masked_fill(itself, -torch.inf).log_softmax(dim=1)
    same = (labels[:, None] == labels) & ~itself
    return -(log_shares.masked_fill(~same, 0).sum(dim=1) / same.sum(dim=1).clamp(min=1)).mean()


def proxy_loss(vectors: Tensor, proxies: Tensor, labels: Tensor, scale: float, margin: float) -> Tensor:
    """Each image must be nearer its own vehicle's proxy than any other, by a margin (Wang et al., CVPR 2018)."""
    own = labels[:, None] == torch.arange(len(proxies), device=labels.device)
    return F.cross_entropy(scale * (vectors @ F.normalize(proxies).T - margin * own), labels)
