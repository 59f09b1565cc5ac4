"""DMT's identity mining, between two phases."""

import logging
from typing import Any

import pytorch_lightning as pl

from rvsl.data.pool import PoolDataModule
from rvsl.inference.embedder import Embedder
from rvsl.methods.base import Method
from rvsl.retrieval.mining import mine_identities
from rvsl.settings import Mining

log = logging.getLogger(__name__)


class IdentityMining(pl.Callback):
    """Give the setting's unlabelled training images identities. Test images never take part."""

    def __init__(self, model: Method, data: PoolDataModule, mining: Mining) -> None:
        self.model, self.data, self.mining = model, data, mining

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        model, data, settings = self.model, self.data, self.model.settings
        if model.header.step in data.schedule.mining_steps and len(data.unlabelled):
            embeddings = model.for_inference(Embedder).embed_rows(data.unlabelled, settings.haze)
            groups = mine_identities(embeddings, **self.mining.model_dump())
            data.add_mined(groups)
            mined = groups[groups >= 0]
            log.info(
                f"Mined {len(mined.unique()):,} identities from {len(mined):,} of {len(groups):,} unlabelled images."
            )
