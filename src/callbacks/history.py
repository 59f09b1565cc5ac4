"""The run's curves: `metrics.csv`, and any further Lightning logger."""

import time
from pathlib import Path
from typing import Any

import pandas as pd
import pytorch_lightning as pl

from rvsl.data.spreadsheet import write_spreadsheet
from rvsl.distributed import rank

_ROWS = 1000  # A longer run logs every few steps, which keeps the history small enough for a checkpoint.
_WRITE_SECONDS = 10


class History(pl.Callback):
    """Lightning's CSVLogger would erase the file on resume. This one goes back to just where the checkpoint was."""

    def __init__(self, file: Path, steps: int, logger: pl.loggers.Logger | None) -> None:
        self.file, self.interval, self.logger = file, max(1, steps // _ROWS), logger
        self.rows: list[dict[str, float]] = []
        self.written = time.monotonic()

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if (batch[0] + 1) % self.interval == 0:
            self.add(batch[0] + 1, outputs["values"])

    def add(self, step: int, values: dict[str, float]) -> None:
        if not self.rows or self.rows[-1]["step"] != step:
            self.rows.append({"step": step})
        self.rows[-1] |= values
        if self.logger:
            self.logger.log_metrics(values, step)
        if time.monotonic() - self.written > _WRITE_SECONDS:
            self.write()

    def write(self) -> None:
        if rank() == 0:
            write_spreadsheet(pd.DataFrame(self.rows), self.file)
        self.written = time.monotonic()
