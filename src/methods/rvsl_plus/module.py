"""RVSL+: our own recipe under RVSL's rules. See docs/method.md."""

from typing import Any

import torch
import torch.nn.functional as F
from pytorch_lightning import Callback
from torch import Tensor, nn

from rvsl.checkpoint import Header
from rvsl.losses.contrastive import contrastive_loss, proxy_loss
from rvsl.methods.rvsl_plus.callbacks import PseudoLabelling
from rvsl.methods.rvsl_plus.data import PlusBatch
from rvsl.nets.plus import PlusDescriptor, whitening_of
from rvsl.settings import Trunk
from rvsl.training.datamodule import Step
from rvsl.training.module import Method, Terms

_FIRST_PROXY_LENGTH = 0.2  # Adam turns a shorter vector faster.
_COVARIANCE_MOMENTUM = 0.04


class RVSLPlus(Method):
    descriptor: PlusDescriptor
    running_cov: Tensor  # of images around their own vehicle's mean

    def __init__(
        self,
        vehicles: list[str],
        unlabelled: int,
        trunk: Trunk,
        image_size: int,
        temperature: float = 0.15,
        proxy_scale: float = 16,
        proxy_margin: float = 0.1,
        cluster_distance: float = 0.4,
        whitening: float = 0.6,
        name: str = "RVSL+",
        **shared: Any,
    ) -> None:
        """`unlabelled` counts those images. `conf/method/rvsl_plus.yaml` has the options; `shared` are `Method`'s."""
        super().__init__(
            Header(method=name, network="plus", trunk=trunk, image_size=image_size, vehicles=vehicles), **shared
        )
        self.save_hyperparameters(logger=False)
        self.temperature, self.proxy_scale, self.proxy_margin = temperature, proxy_scale, proxy_margin
        self.cluster_distance, self.whitening, width = cluster_distance, whitening, self.descriptor.neck.num_features
        # A proxy for each vehicle, and room for the most pseudo-labels that there can be.
        self.classifier = nn.Parameter(torch.zeros(len(vehicles) + unlabelled // 2, width))
        self.register_buffer("running_cov", torch.zeros(width, width))
        self.to(memory_format=torch.channels_last)

    def terms(self, batch: PlusBatch) -> Terms:
        vectors, labels = self.descriptor.unwhitened(batch.images), batch.labels
        with torch.autocast(self.device.type, enabled=False):
            same = (labels[:, None] == labels).float()
            residuals = vectors.detach() - same @ vectors.detach() / same.sum(dim=1, keepdim=True)
            self.running_cov.lerp_(residuals.T @ residuals / len(labels), _COVARIANCE_MOMENTUM)
            proxies = self.classifier[: batch.classes]
            return {
                "train/contrastive": contrastive_loss(vectors, labels, self.temperature),
                "train/proxy": proxy_loss(vectors, proxies, labels, self.proxy_scale, self.proxy_margin),
            }

    def configure_callbacks(self) -> list[Callback]:
        return [PseudoLabelling()]

    def update(self, step: Step) -> None:
        super().update(step)
        self.descriptor.whitening.copy_(whitening_of(self.running_cov, self.whitening))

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
