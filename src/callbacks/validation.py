"""Scoring the validation rows after each round."""

from typing import Any

import pandas as pd
import pytorch_lightning as pl
import torch

from rvsl.data.datasets import Decoded
from rvsl.inference.evaluation import label_rows
from rvsl.retrieval.metric import RetrievalScores
from rvsl.settings import Protocol


class ValidationScores(pl.Callback):
    """Log val/mAP and val/rank1 from the embeddings that `validation_step` returns."""

    def __init__(self, rows: pd.DataFrame, protocol: Protocol) -> None:
        self.vehicles, self.cameras = label_rows(rows, protocol)
        self.is_query = torch.tensor(rows.is_query.to_numpy())
        self.metric = RetrievalScores(protocol.average_precision)

    def on_validation_batch_end(
        self,
        trainer: pl.Trainer,
        pl_module: pl.LightningModule,
        outputs: Any,
        batch: Decoded,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        rows = batch.rows.cpu()
        self.metric.update(outputs, self.vehicles[rows], self.is_query[rows], self.cameras[rows])

    def on_validation_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        scores = self.metric.compute()
        self.metric.reset()
        pl_module.log_dict({f"val/{name}": scores[name] for name in ("mAP", "rank1")})
