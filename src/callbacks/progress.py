"""One progress bar for the whole run."""

import logging
from typing import Any

import pytorch_lightning as pl
from tqdm import tqdm

from rvsl.progress import progress_bar

log = logging.getLogger(__name__)


class Progress(pl.Callback):
    """Count batches, since Lightning's bar restarts every round. Each validation score gets a line of its own."""

    def __init__(self, steps: int, show_bar: bool) -> None:
        self.steps, self.show_bar, self.done = steps, show_bar, 0

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.bar = progress_bar(None, "Training", total=self.steps, unit="step", delay=0, disable=not self.show_bar)

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.done = batch.step + 1
        self.bar.set_postfix(loss=f"{outputs['loss']:.3f}", refresh=False)
        self.bar.update()

    def on_validation_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        with tqdm.external_write_mode():
            log.info(f"Step {self.done:,}: validation mAP {trainer.callback_metrics['val/mAP']:.3f}")

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.bar.close()

    def on_exception(self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException) -> None:
        if hasattr(self, "bar"):
            self.bar.close()
