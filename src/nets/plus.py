"""The network of RVSL+: one backbone for both weathers, a BNNeck, and a whitening."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rvsl.nets.backbones import any_backbone, pool
from rvsl.nets.base import Blueprint, Network, bn_neck


class PlusDescriptor(Network):
    whitening: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.trunk, channels = any_backbone(blueprint.trunk, blueprint.image_size)
        self.neck = bn_neck(channels)
        self.register_buffer("whitening", torch.eye(channels))

    def unwhitened(self, images: Tensor) -> Tensor:
        """The unit vectors that the losses see."""
        return F.normalize(self.neck(pool(self.trunk(images))))

    def forward(self, images: Tensor) -> Tensor:
        vectors = self.unwhitened(images)
        with torch.autocast(images.device.type, enabled=False):
            return F.normalize(vectors @ self.whitening)


def whitening_of(covariance: Tensor, strength: float) -> Tensor:
    """W with W^T S W = I, where S is `strength` x the covariance, scaled to a mean variance of 1, + the rest x I."""
    covariance, identity = covariance.double(), torch.eye(len(covariance)).to(covariance.device, torch.float64)
    shrunk = identity.lerp(covariance / covariance.diagonal().mean().clamp(min=1e-12), strength)
    factor = torch.linalg.cholesky_ex(shrunk).L  # If training has diverged, the next loss or validation says so.
    return torch.linalg.solve_triangular(factor, identity, upper=False).T.float()
