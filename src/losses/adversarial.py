"""Adversarial losses on a discriminator's patch logits."""

import torch.nn.functional as F
from torch import Tensor

from rvsl.settings import AdversarialLoss


def generator_loss(fake_logits: Tensor, kind: AdversarialLoss) -> Tensor:
    """log(1 - D(fake)) if saturating, -log D(fake) if not, or (logit - 1)^2."""
    if kind == "least_squares":
        return (fake_logits - 1).square().mean()
    if kind == "saturating":
        return F.logsigmoid(-fake_logits).mean()
    return -F.logsigmoid(fake_logits).mean()


def discriminator_loss(real_logits: Tensor, fake_logits: Tensor, kind: AdversarialLoss) -> Tensor:
    """-log D(real) - log(1 - D(fake)), or (real logit - 1)^2 + (fake logit)^2."""
    if kind == "least_squares":
        return (real_logits - 1).square().mean() + fake_logits.square().mean()
    return -F.logsigmoid(real_logits).mean() - F.logsigmoid(-fake_logits).mean()
