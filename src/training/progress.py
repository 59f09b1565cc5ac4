"""One progress bar for the whole run."""

from typing import Any

import pytorch_lightning as pl

from rvsl.progress import progress_bar


class Progress(pl.callbacks.ProgressBar):
    """Lightning's own bars would restart after every validation."""

    def on_train_start(self, trainer: pl.Trainer, *_: Any) -> None:
        self.bar = progress_bar(None, "Training", initial=trainer.global_step, total=trainer.max_steps, delay=0)

    def on_train_batch_end(self, trainer: pl.Trainer, model: Any, outputs: Any, *_: Any) -> None:
        self.bar.set_postfix(loss=f"{outputs['loss']:.3f}", refresh=False)
        self.bar.update()

    def on_train_end(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()

    on_exception = on_train_end  # type: ignore[assignment]

    def disable(self) -> None:
        """`progress_bar` is quiet on the other ranks already."""
