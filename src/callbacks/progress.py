"""One progress bar for the whole run."""

from typing import Any

import pytorch_lightning as pl

from rvsl.progress import progress_bar


class Progress(pl.Callback):
    """Lightning's own bar would restart every round."""

    def __init__(self, done: int, steps: int) -> None:
        self.bar = progress_bar(None, "Training", initial=done, total=steps, unit="step", delay=0)

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.bar.set_postfix(loss=f"{outputs['values']['loss']:.3f}", refresh=False)
        self.bar.update()

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.bar.close()

    def on_exception(self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException) -> None:
        self.bar.close()
