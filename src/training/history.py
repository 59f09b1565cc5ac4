"""The run's `metrics.csv`."""

import time
from pathlib import Path
from typing import Any

import pandas as pd
from pytorch_lightning.loggers import Logger

from rvsl.data.spreadsheet import write_spreadsheet
from rvsl.distributed import rank


class History(Logger):
    """Lightning's CSVLogger erases its file on resume. These rows go into the checkpoint, and back to just there."""

    name, version = "lightning", 0

    def __init__(self, folder: Path) -> None:
        self.folder, self.written = folder, time.monotonic()
        self.rows: list[dict[str, float]] = []

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """config.yaml has them."""

    def log_metrics(self, metrics: dict[str, float], step: int | None = None) -> None:
        done = (step or 0) + 1
        if not self.rows or self.rows[-1]["step"] != done:
            self.rows.append({"step": done})
        self.rows[-1] |= {name: value for name, value in metrics.items() if name != "epoch"}
        if time.monotonic() - self.written > 10:
            self.write()

    def write(self) -> None:
        if rank() == 0:
            write_spreadsheet(pd.DataFrame(self.rows), self.folder / "metrics.csv")
        self.written = time.monotonic()
