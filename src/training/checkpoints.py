"""Keeping the best and the last checkpoint, and stopping on a signal without losing work."""

import logging
import math
import shlex
import sys
import time
from bisect import bisect_right
from copy import deepcopy
from itertools import compress
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.plugins.io import TorchCheckpointIO
from tqdm import tqdm

from rvsl.checkpoint import read_checkpoint, write_checkpoint
from rvsl.distributed import highest
from rvsl.errors import STOP_SIGNALS, Stopped, UserError
from rvsl.run_files import checkpoint_file
from rvsl.training.datamodule import VehicleDataModule
from rvsl.training.history import History
from rvsl.training.module import Method
from rvsl.training.signals import Signals

log = logging.getLogger(__name__)


class CheckpointFiles(TorchCheckpointIO):
    """Lightning's own writes are not atomic across file systems, and its reads verify nothing."""

    def __init__(self, data: VehicleDataModule) -> None:
        self.data = data

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        stored = read_checkpoint(Path(path))
        contents = deepcopy(stored.contents)  # Mapped tensors would keep the replaced file on the disk.
        if state := contents.pop("resume", None):  # format version 1
            contents |= {"pytorch-lightning_version": pl.__version__, "global_step": stored.header.step}
            contents |= {"optimizer_states": state["optimizers"], "lr_schedulers": []}
            contents |= {"callbacks": {"Checkpoints": state}, type(self.data).__qualname__: state["data"]}
        if "optimizer_states" not in contents or list(filter(None, stored.header.vehicles)) != self.data.vehicles:
            raise UserError(f"{path} is not this run's last checkpoint. Put the run's own file back.")
        # Restored within an epoch, Lightning's loops would repeat or skip a validation. The step is all that we need.
        contents.pop("loops", None)
        return contents


class Checkpoints(pl.callbacks.Checkpoint):
    """ModelCheckpoint cannot save by the clock under manual optimisation, and forgets its best in a moved folder."""

    def __init__(self, folder: Path, minutes: float, history: History) -> None:
        self.folder, self.seconds, self.history, self.signals = folder, 60 * minutes, history, Signals()
        self.best_scores: dict[str, float] = {}
        self.saved_at, self.saved_step, self.ended = time.monotonic(), 0, False

    def state_dict(self) -> dict[str, Any]:
        return {"best_scores": self.best_scores, "history": self.history.rows, "ended": self.ended}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best_scores, self.history.rows = state_dict["best_scores"], state_dict["history"]
        self.ended = state_dict.get("ended", False)

    def on_load_checkpoint(self, trainer: Any, pl_module: pl.LightningModule, checkpoint: dict[str, Any]) -> None:
        steps, epochs = trainer.fit_loop.epoch_loop, trainer.fit_loop.epoch_progress.current
        self.saved_step = steps._batches_that_stepped = checkpoint["global_step"]
        steps.manual_optimization.optim_step_progress.total.completed = self.saved_step
        epochs.processed = epochs.completed = bisect_right(
            trainer.datamodule.schedule.validation_steps, self.saved_step
        )
        log.info(f"Resuming after step {self.saved_step:,}.")

    def on_fit_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        trainer.should_stop = self.ended

    def on_validation_end(self, trainer: pl.Trainer, model: Method) -> None:  # type: ignore[override]
        if trainer.sanity_checking:
            return
        scores = {key[4:]: float(value) for key, value in trainer.callback_metrics.items() if key.startswith("val/")}
        name = model.monitor.removeprefix("val/")
        with tqdm.external_write_mode():
            log.info(f"Step {trainer.global_step:,}: validation {name} {scores[name]:.3f}")
        if highest([int(scores[name] >= self.best_scores.get(name, -math.inf) - model.slack())], model.device)[0]:
            self.best_scores = scores
            trainer.save_checkpoint(checkpoint_file(self.folder), weights_only=True)

    def on_train_batch_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule, *_: Any) -> None:
        """Unlike at the end of a batch, the step before has been logged by now."""
        self._save(trainer, trainer.global_step > self.saved_step and time.monotonic() - self.saved_at >= self.seconds)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.ended = trainer.should_stop
        if self.ended and not self.best_scores:  # There is nothing to validate on.
            trainer.save_checkpoint(checkpoint_file(self.folder), weights_only=True)
        self._save(trainer, True)

    def _save(self, trainer: pl.Trainer, due: bool) -> None:
        model, step = trainer.lightning_module, trainer.global_step
        overdue, *received = highest([int(due), *self.signals.pending()], model.device)
        if overdue or any(received):
            if not all(weight.isfinite().all() for weight in model.state_dict().values()):
                raise UserError(f"Training diverged at step {step}. Lower optimizer.lr.")
            trainer.save_checkpoint(checkpoint_file(self.folder, "last"), weights_only=False)
            self.history.write()
            self.saved_at, self.saved_step = time.monotonic(), step
        for stop in compress(STOP_SIGNALS, received):
            if not self.signals.hand_on(stop):
                package = "src" if getattr(sys.modules["__main__"].__spec__, "parent", "") == "src" else "rvsl"
                command = f"python -m {package}.train {shlex.quote(f'resume={self.folder}')}"
                raise Stopped(stop, f"Stopped and saved after step {step:,}. Continue with:\n  {command}")
