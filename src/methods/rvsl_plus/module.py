"""RVSL+: our own recipe under RVSL's rules. See docs/method.md."""

from pathlib import Path
from typing import Any

import pandas as pd
import torch
import torch.nn.functional as F
from pytorch_lightning import Callback
from timm.layers import Attention
from torch import Tensor, nn

from rvsl.checkpoint import Header
from rvsl.inference.embedder import Embedder
from rvsl.inference.stock import BACKBONE_MARK, read_stock
from rvsl.losses.contrastive import contrastive_loss, proxy_loss
from rvsl.methods.rvsl_plus.adaptation import group_means
from rvsl.methods.rvsl_plus.callbacks import PseudoLabelling
from rvsl.methods.rvsl_plus.data import PlusBatch
from rvsl.methods.rvsl_plus.self_check import SelfCheck
from rvsl.nets.base import Network
from rvsl.nets.plus import PlusDescriptor
from rvsl.settings import Trunk
from rvsl.training.datamodule import Step
from rvsl.training.module import Method, Terms

_FIRST_PROXY_LENGTH = 0.2  # Adam turns a shorter vector faster.
_COVARIANCE_MOMENTUM = 0.04
_FULL_RATE_GROUPS = 200
_SLACK = 0.05  # mAP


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
        cluster_distance: float = 1,
        whitening: float = 0.6,
        rank: int = 0,
        bands: bool = False,
        name: str = "RVSL+",
        **shared: Any,
    ) -> None:
        """`unlabelled` counts those images. `conf/method/rvsl_plus.yaml` has the options; `shared` are `Method`'s."""
        about: dict[str, Any] = {"trunk": trunk, "image_size": image_size, "vehicles": vehicles}
        super().__init__(
            Header(method=name, network="plus", arguments={"rank": rank, "bands": bands}, **about), **shared
        )
        self.save_hyperparameters(logger=False)
        self.temperature, self.proxy_scale, self.proxy_margin = temperature, proxy_scale, proxy_margin
        self.unlabelled = unlabelled
        self.cluster_distance, self.whitening, width = cluster_distance, whitening, self.descriptor.neck.num_features
        self.classifier = nn.Parameter(torch.zeros(len(vehicles), width))  # a proxy for each vehicle
        self.register_buffer("running_cov", torch.zeros(width, width))
        self.to(memory_format=torch.channels_last)

    def terms(self, batch: PlusBatch) -> Terms:
        vectors, labels = self.descriptor.unwhitened(batch.images), batch.labels
        with torch.autocast(self.device.type, enabled=False):
            same = (labels[:, None] == labels).float()
            residuals = vectors.detach() - same @ vectors.detach() / same.sum(dim=1, keepdim=True)
            self.running_cov.lerp_(residuals.T @ residuals / len(labels), _COVARIANCE_MOMENTUM)
            terms = {"train/contrastive": contrastive_loss(vectors, labels, self.temperature, batch.views)}
            if len(self.classifier):
                terms["train/proxy"] = proxy_loss(vectors, self.classifier, labels, self.proxy_scale, self.proxy_margin)
            return terms

    def on_fit_start(self) -> None:
        """On a CPU, the fused attention's backward pass in bfloat16 takes a third of a step."""
        if self.device.type == "cpu" and self.trainer.precision == "bf16-mixed":
            for layer in self.modules():
                if isinstance(layer, Attention):
                    layer.fused_attn = False  # type: ignore[misc]

    def configure_callbacks(self) -> list[Callback]:
        return [SelfCheck(), PseudoLabelling()] if self.unlabelled else [PseudoLabelling()]

    def start_from_stock(self) -> bool:
        """Take over the stock model's weights, if it has this network and these backbone weights, also in float16."""
        (header, weights), own = read_stock(), self.state_dict()
        fits = all(name in own and own[name].shape == value.shape for name, value in weights.items())
        if fits := fits and own[BACKBONE_MARK].half().equal(weights[BACKBONE_MARK].half()):
            self.load_state_dict(weights, strict=False)
            self.trained_on, self.header.started_from = header.trained_on, "the stock model"
        return fits

    def slack(self) -> float:
        """Validation in synthetic haze cannot see what adapting to the unlabelled cameras has gained."""
        data = self.trainer.datamodule
        adapts = (data.unlabelled.domain == "real_hazy").any()
        return _SLACK if adapts and "real_hazy" not in data.scored_rows("val") else 0

    def rates(self, step: Step) -> list[float]:
        """A few pseudo-labels alone would be learnt by heart, so they get a lower rate."""
        share = 1 if len(self.classifier) else min(1, len(self.trainer.datamodule.sampler.counts) / _FULL_RATE_GROUPS)
        return [share * rate for rate in super().rates(step)]

    def features_of(self, rows: pd.DataFrame) -> Tensor:
        """What enters the neck, for the rows' own images."""
        data = self.trainer.datamodule
        embedder = Embedder(_Features(self.descriptor), self.header, self.device, self.trainer.precision, data.workers)
        return embedder.embed_rows(rows.assign(hazed=False), data.haze)

    @torch.no_grad()
    def place_proxies(self, features: Tensor, vehicles: Tensor) -> None:
        """Start the proxies at the means of their vehicles, so that no steps go into finding them."""
        vectors = F.batch_norm(features, None, None, training=True)  # as the neck will
        self.classifier.copy_(_FIRST_PROXY_LENGTH * F.normalize(group_means(vectors, vehicles)))

    def panels(self, data: Any, checkpoint: Path) -> dict[str, dict[str, Tensor]]:
        if (sample := data.mined_sample(30)) is None:
            return {}
        rows = zip(*(side.split(10) for side in sample), strict=True)
        return {
            f"Mined groups, sample {n}": {"image": one, "taken for": other} for n, (one, other) in enumerate(rows, 1)
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Up to 0.3.0, pseudo-labels had proxies too, after the vehicles'."""
        super().on_load_checkpoint(checkpoint)
        weights, kept = checkpoint["state_dict"], len(self.classifier)
        if len(weights["classifier"]) > kept:
            weights["classifier"] = weights["classifier"][:kept]
            for optimizer in checkpoint.get("optimizer_states", ()):
                state = optimizer["state"].get(optimizer["param_groups"][1]["params"][0], {})
                state.update({name: value[:kept].clone() for name, value in state.items() if value.ndim})


class _Features(Network):
    def __init__(self, descriptor: PlusDescriptor) -> None:
        super().__init__()
        self.descriptor = descriptor

    def forward(self, images: Tensor) -> Tensor:
        return self.descriptor.features(images)
