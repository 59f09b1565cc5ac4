"""The passes of RVSL+ over its training images: as the run and each mined phase start, and at its end."""

import logging
from typing import Any

import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from rvsl.distributed import on_first_rank
from rvsl.methods.rvsl_plus.adaptation import adapt
from rvsl.nets.whitening import trust, whitening_of

log = logging.getLogger(__name__)

_IMAGES_PER_PROXY = 4


class PseudoLabelling(pl.Callback):
    """Validation and test images never take part."""

    def on_fit_start(self, trainer: Any, model: Any) -> None:
        """Lightning draws the first batch before `on_train_start`."""
        if trainer.ckpt_path or trainer.global_step:
            return
        data = trainer.datamodule
        if data.vehicles and model.weight_of("train/proxy"):
            rows = data.labelled.groupby("vehicle_id").head(_IMAGES_PER_PROXY)
            model.place_proxies(model.features_of(rows), data.labels[rows.index.tolist()])
        if 0 in data.schedule.mining_steps and not trainer.fast_dev_run:
            self.adapt(data, model)

    def on_train_batch_end(self, trainer: Any, model: Any, *_: Any) -> None:
        data, step = trainer.datamodule, trainer.global_step
        if step in data.schedule.mining_steps or (step == data.schedule.steps and data.schedule.mining_steps):
            self.adapt(data, model)
        if step in data.schedule.validation_steps or trainer.should_stop:
            model.descriptor.whitening.copy_(whitening_of(model.running_cov, model.whitening))

    @torch.no_grad()
    def adapt(self, data: Any, model: Any) -> None:
        """Centre the neck on the unlabelled images, pair their passes, and train on those groups from now on."""
        if data.unlabelled.empty:
            return
        passes, neck = data.passes, model.descriptor.neck
        features = model.features_of(data.unlabelled.iloc[passes.embedded])
        hazy = torch.from_numpy(passes.hazy[passes.of_row[passes.embedded]] | (not passes.hazy.any()))
        mean = hazy.float() @ features / hazy.sum()
        neck.running_mean.lerp_(mean.to(model.device), trust(int(passes.hazy.sum()) or len(passes.hazy)))
        vectors = _through(neck, features)
        options = model.running_cov.cpu(), model.whitening, model.cluster_distance
        groups, pairs, covariance = on_first_rank(lambda: adapt(vectors, passes, *options))
        model.running_cov.copy_(covariance)
        data.use_groups(groups[passes.of_row])
        with tqdm.external_write_mode():
            log.info(
                f"Paired {2 * len(pairs):,} of {len(groups):,} unlabelled passes, which gives "
                f"{int(groups.max()) + 1:,} pseudo-labels."
            )


def _through(neck: Any, features: Tensor) -> Tensor:
    """The unit vectors that the neck makes at inference. They take the features' memory."""
    features.sub_(neck.running_mean.cpu()).mul_((neck.weight * (neck.running_var + neck.eps).rsqrt()).cpu())
    return F.normalize(features, out=features)
