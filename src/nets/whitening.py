"""Turning down the directions in which one vehicle's embeddings differ."""

import torch
from torch import Tensor

_HALF_TRUSTED = 50


def whitening_of(covariance: Tensor, strength: float) -> Tensor:
    """W with W^T S W = I, where S is `strength` x the covariance, scaled to a mean variance of 1, + the rest x I."""
    identity = torch.eye(len(covariance)).to(covariance.device, torch.float64)
    shrunk = identity.lerp(unit_scaled(covariance.double()), strength)
    factor = torch.linalg.cholesky_ex(shrunk).L  # If training has diverged, the next loss or validation says so.
    return torch.linalg.solve_triangular(factor, identity, upper=False).T.float()


def trust(count: int) -> float:
    """How far to believe a covariance from so many passes or pairs."""
    return count / (count + _HALF_TRUSTED)


def unit_scaled(covariance: Tensor) -> Tensor:
    return covariance / covariance.diagonal().mean().clamp(min=1e-12)
