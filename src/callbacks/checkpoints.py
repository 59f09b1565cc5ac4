"""Validating, keeping the best and the last checkpoint, and stopping on a signal without losing work."""

import logging
import math
import shlex
import signal
import sys
import threading
import time
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import pytorch_lightning as pl
from tqdm import tqdm

from rvsl.callbacks.history import History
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
        self.saved_at, self.signal = time.monotonic(), 0
        self.handlers: dict[int, Any] = {}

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
        stop, due = highest([self.signal, int(overdue)], self.model.device)
        if validating or due or stop:
            on_first_rank(lambda: self._save_last(trainer))
            self.saved_at = time.monotonic()
        if stop:
            package = getattr(sys.modules["__main__"].__spec__, "parent", "")
            command = f"python -m {'src' if package == 'src' else 'rvsl'}.train {shlex.quote(f'resume={self.folder}')}"
            raise Stopped(stop, f"Stopped and saved after step {self.model.header.step:,}. Continue with:\n  {command}")

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            self.handlers = {number: signal.signal(number, self._note_signal) for number in STOP_SIGNALS}

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        for number, handler in self.handlers.items():
            signal.signal(number, handler)

    def on_exception(self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException) -> None:
        self.on_train_end(trainer, pl_module)

    def _note_signal(self, number: int, frame: object) -> None:
        self.signal = number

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
        state = {
            "optimizers": [optimizer.state_dict() for optimizer in trainer.optimizers],
            "data": self.data.state_dict(),
            "best_scores": self.best_scores,
            "history": self.history.rows,
        }
        Checkpoint(self.model.header, self.model.state_dict(), state).write(self.last)
        self.history.write()
