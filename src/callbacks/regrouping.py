"""The passes of RVSL+ over its training images: one before the first step, and one as each mined phase starts."""

import logging
from typing import Any

import pandas as pd
import pytorch_lightning as pl
import torch
from torch import Tensor
from tqdm import tqdm

from rvsl.data.plus import PlusDataModule
from rvsl.distributed import on_first_rank
from rvsl.inference.embedder import Embedder
from rvsl.methods.plus import RVSLPlus
from rvsl.retrieval.clustering import cluster

log = logging.getLogger(__name__)

_IMAGES_PER_PROXY = 4


class Regrouping(pl.Callback):
    """Validation and test images never take part."""

    def __init__(self, model: RVSLPlus, data: PlusDataModule) -> None:
        self.model, self.data = model, data

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if self.model.header.step == 0:
            rows = self.data.labelled.groupby("vehicle_id").head(_IMAGES_PER_PROXY)
            self.model.place_proxies(self._embed(rows), self.data.labels[rows.index.tolist()], first=0)

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        model, data, distance = self.model, self.data, self.model.method.cluster_distance
        if not distance or len(data.unlabelled) < 2 or model.header.step not in data.schedule.mining_steps:
            return
        embeddings, first = self._embed(data.unlabelled), len(data.vehicles)
        groups = torch.from_numpy(on_first_rank(lambda: cluster(embeddings.numpy(), distance)))
        model.place_proxies(embeddings, groups, first)
        data.labels[data.unlabelled.index.tolist()] = torch.where(groups >= 0, groups + first, -1)
        data.relabel(data.labels)
        with tqdm.external_write_mode():
            log.info(
                f"Grouped {int((groups >= 0).sum()):,} of {len(groups):,} unlabelled images into "
                f"{data.classes - first:,} made-up identities."
            )

    def _embed(self, rows: pd.DataFrame) -> Tensor:
        return self.model.for_inference(Embedder).embed_rows(rows.assign(hazed=False), self.model.settings.haze)
