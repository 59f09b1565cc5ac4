"""Training a dehazer, which validates by PSNR."""

from typing import Any

import pandas as pd
from torchmetrics import MeanMetric, MetricCollection

from rvsl.evaluation.scores import restoration_rows, restoration_scores
from rvsl.inference.model import Model
from rvsl.methods.supervised.data import PoolDataModule
from rvsl.methods.supervised.module import Supervised
from rvsl.training.datamodule import Scored
from rvsl.training.module import Terms


class PairsDataModule(PoolDataModule):
    with_clear = True

    def scored_rows(self, part: str) -> dict[str, pd.DataFrame]:
        return {"synthetic": restoration_rows(self.table, part).assign(is_query=False)}


class DehazerModule(Supervised):
    monitor, inference_class = "val/psnr", Model

    def validation_step(self, batch: Scored, batch_idx: int, dataloader_idx: int = 0) -> None:
        metric = self.scores.setdefault(batch.domain, MetricCollection({"psnr": MeanMetric()}).to(self.device))
        metric.update(restoration_scores(self.inference, batch.decoded)[:, 0], weight=float(bool(batch.counted)))

    def validation_scores(self, metric: Any) -> Terms:
        return metric.compute()
