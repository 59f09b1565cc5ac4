"""RVSL+: our own recipe under RVSL's rules. See docs/method.md."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rvsl.checkpoint import Header
from rvsl.data.plus import PlusBatch, PlusDataModule
from rvsl.losses.contrastive import contrastive_loss, proxy_loss
from rvsl.methods.base import Method, Terms
from rvsl.nets.plus import PlusDescriptor, whitening_of
from rvsl.settings import PlusMethod, Train

_FIRST_PROXY_LENGTH = 0.2  # Adam turns a shorter vector faster.
_COVARIANCE_MOMENTUM = 0.04


class RVSLPlus(Method):
    descriptor: PlusDescriptor
    running_cov: Tensor  # of images around their own vehicle's mean

    def __init__(self, settings: Train, method: PlusMethod, data: PlusDataModule) -> None:
        reduced = method.cluster_distance and data.unlabelled.empty and not method.real_labels
        header = Header(
            method=method.name + ", real labels" * method.real_labels + ", no unlabelled images" * bool(reduced),
            network="plus",
            arguments={},
            trunk=settings.trunk,
            image_size=settings.image_size,
            vehicles=data.vehicles,
        )
        super().__init__(settings, data.schedule, header)
        self.method, width = method, self.descriptor.neck.num_features
        # A proxy for each vehicle, and room for the most identities that can be made up.
        self.classifier = nn.Parameter(torch.zeros(len(data.vehicles) + len(data.unlabelled) // 2, width))
        self.register_buffer("running_cov", torch.zeros(width, width))
        self.to(memory_format=torch.channels_last)

    def terms(self, batch: PlusBatch) -> Terms:
        vectors, labels, method = self.descriptor.unwhitened(batch.images), batch.labels, self.method
        with torch.autocast(self.device.type, enabled=False):
            same = (labels[:, None] == labels).float()
            residuals = vectors.detach() - same @ vectors.detach() / same.sum(dim=1, keepdim=True)
            self.running_cov.lerp_(residuals.T @ residuals / len(labels), _COVARIANCE_MOMENTUM)
            proxies = self.classifier[: batch.classes]
            return {
                "train/contrastive": contrastive_loss(vectors, labels, method.temperature),
                "train/proxy": proxy_loss(vectors, proxies, labels, method.proxy_scale, method.proxy_margin),
            }

    def weight(self, name: str) -> float:
        return self.method.weights[name.removeprefix("train/")]

    def training_step(self, batches: tuple[int, list[Any]]) -> dict[str, Any]:
        values = super().training_step(batches)
        self.descriptor.whitening.copy_(whitening_of(self.running_cov, self.method.whitening))
        return values

    @torch.no_grad()
    def place_proxies(self, embeddings: Tensor, groups: Tensor, first: int) -> None:
        """Start the proxies from `first` on at the means of their groups, so that no steps go into finding them."""
        vectors = F.normalize(embeddings.to(self.device) @ self.descriptor.whitening.inverse())
        vectors = F.batch_norm(vectors, None, None, training=True)  # as the neck will, once it has statistics
        groups, proxies = groups.to(self.device), self.classifier[first:]
        sums = torch.zeros_like(proxies).index_add_(0, groups[groups >= 0], vectors[groups >= 0])
        length = self.classifier[:first].norm(dim=1).mean() if first else _FIRST_PROXY_LENGTH
        proxies.copy_(length * F.normalize(sums))
        state = self.trainer.optimizers[0].state[self.classifier]
        for name in state.keys() & {"exp_avg", "momentum_buffer"}:  # It belonged to the groups that these replace.
            state[name][first:] = 0
