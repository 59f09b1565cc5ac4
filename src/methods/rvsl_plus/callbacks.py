"""The passes of RVSL+ over its training images: one before the first step, and one as each mined phase starts."""

import logging
from typing import Any

import pytorch_lightning as pl
import torch
from tqdm import tqdm

from rvsl.distributed import on_first_rank
from rvsl.methods.rvsl_plus.clustering import cluster

log = logging.getLogger(__name__)

_IMAGES_PER_PROXY = 4


class PseudoLabelling(pl.Callback):
    """Validation and test images never take part."""

    def on_train_start(self, trainer: Any, model: Any) -> None:
        if trainer.global_step == 0:
            data = trainer.datamodule
            rows = data.labelled.groupby("vehicle_id").head(_IMAGES_PER_PROXY)
            model.place_proxies(model.embed_rows(rows.assign(hazed=False)), data.labels[rows.index.tolist()], first=0)

    def on_train_batch_end(self, trainer: Any, model: Any, *_: Any) -> None:
        data, distance = trainer.datamodule, model.cluster_distance
        if not distance or len(data.unlabelled) < 2 or trainer.global_step not in data.schedule.mining_steps:
            return
        embeddings, first = model.embed_rows(data.unlabelled.assign(hazed=False)), len(data.vehicles)
        groups = torch.from_numpy(on_first_rank(lambda: cluster(embeddings.numpy(), distance)))
        model.place_proxies(embeddings, groups, first)
        data.labels[data.unlabelled.index.tolist()] = torch.where(groups >= 0, groups + first, -1)
        data.relabel(data.labels)
        with tqdm.external_write_mode():
            log.info(
                f"Grouped {int((groups >= 0).sum()):,} of {len(groups):,} unlabelled images into "
                f"{data.classes - first:,} pseudo-labels."
            )
