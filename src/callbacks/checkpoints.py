"""Validating, keeping the best and the last checkpoint, and stopping on a signal without losing work."""

import logging
import math
import shlex
import sys
import time
from collections.abc import Callable
from copy import deepcopy
from itertools import compress
from typing import Any

import pytorch_lightning as pl
from tqdm import tqdm

from rvsl.callbacks.history import History
from rvsl.callbacks.signals import Signals
from rvsl.checkpoint import Checkpoint, read_checkpoint
from rvsl.data.module import StepsDataModule
from rvsl.distributed import highest, on_first_rank
from rvsl.errors import STOP_SIGNALS, Stopped, UserError
from rvsl.methods.base import Method
from rvsl.run_files import checkpoint_file

log = logging.getLogger(__name__)


class Checkpoints(pl.Callback):
    """`validate` returns scores by name; the first chooses `best.ckpt`."""

    def __init__(
        self, model: Method, data: StepsDataModule, history: History, validate: Callable[[], dict[str, float]]
    ) -> None:
        self.model, self.data, self.history, self.validate = model, data, history, validate
        self.folder = model.settings.output_dir
        self.best, self.last = (checkpoint_file(self.folder, name) for name in ("best", "last"))
        self.best_scores: dict[str, float] = {}
        self.saved_at, self.signals = time.monotonic(), Signals()

    def restore(self) -> None:
        """Put the weights, optimisers, data order, curves and best score back as `last.ckpt` has them."""
        if not self.last.exists():
            log.info("The run stopped before its first checkpoint, so it starts again.")
            return
        checkpoint = read_checkpoint(self.last)
        if checkpoint.resume is None or checkpoint.header.vehicles != self.model.header.vehicles:
            raise UserError(f"{self.last} is not this run's last checkpoint. Put the run's own file back.")
        state = deepcopy(checkpoint.resume)  # Mapped tensors would keep the replaced file on the disk.
        self.model.load_state_dict(checkpoint.weights)
        self.model.header.step, self.model.optimizer_states = checkpoint.header.step, state["optimizers"]
        self.model.header.trained_on = checkpoint.header.trained_on
        self.data.load_state_dict(state["data"])
        self.data.rounds = self.data.schedule.rounds(checkpoint.header.step)
        self.best_scores, self.history.rows = state["best_scores"], state["history"]
        log.info(f"Resuming after step {checkpoint.header.step:,}.")

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        validating = self.model.header.step in self.data.schedule.validation_steps
        if validating:
            self._validate()
        overdue = time.monotonic() - self.saved_at >= 60 * self.model.settings.trainer.checkpoint_minutes
        due, *received = highest([int(overdue), *self.signals.pending()], self.model.device)
        if validating or due or any(received):
            on_first_rank(lambda: self._save_last(trainer))
            self.saved_at = time.monotonic()
        for stop in compress(STOP_SIGNALS, received):
            if self.signals.hand_on(stop):
                continue
            package = getattr(sys.modules["__main__"].__spec__, "parent", "")
            command = f"python -m {'src' if package == 'src' else 'rvsl'}.train {shlex.quote(f'resume={self.folder}')}"
            raise Stopped(stop, f"Stopped and saved after step {self.model.header.step:,}. Continue with:\n  {command}")

    def _validate(self) -> None:
        model, scores = self.model, self.validate()
        name, score = next(iter(scores.items()))
        self.history.add(model.header.step, {f"val/{key}": value for key, value in scores.items()})
        with tqdm.external_write_mode():
            log.info(f"Step {model.header.step:,}: validation {name} {score:.3f}")
        if highest([int(score >= self.best_scores.get(name, -math.inf))], model.device)[0]:
            self.best_scores = scores
            on_first_rank(lambda: Checkpoint(model.header, model.state_dict()).write(self.best))

    def _save_last(self, trainer: pl.Trainer) -> None:
        if not all(weight.isfinite().all() for weight in self.model.state_dict().values()):
            raise UserError(f"Training diverged at step {self.model.header.step}. Lower optimizer.lr.")
        state = {
            "optimizers": [optimizer.state_dict() for optimizer in trainer.optimizers],
            "data": self.data.state_dict(),
            "best_scores": self.best_scores,
            "history": self.history.rows,
        }
        Checkpoint(self.model.header, self.model.state_dict(), state).write(self.last)
        self.history.write()
