"""Holding signals back until the step is over and saved."""

import signal
import threading
from typing import Any

import pytorch_lightning as pl

from rvsl.errors import STOP_SIGNALS


class Signals(pl.Callback):
    """Make it before the Trainer runs, which wraps the handlers in its own."""

    def __init__(self) -> None:
        self.received: set[int] = set()
        self.launchers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        self.replaced: dict[int, Any] = {}

    def pending(self) -> list[int]:
        """1 or 0 for each of `STOP_SIGNALS`, which then counts as seen."""
        flags = [int(number in self.received) for number in STOP_SIGNALS]
        self.received -= {number for number, flag in zip(STOP_SIGNALS, flags, strict=True) if flag}
        return flags

    def hand_on(self, number: int) -> bool:
        """Let a launcher's own handler decide, if it has one. Training goes on if that returns.

        Submitit sits out SIGTERM, which comes first in a preemption. On SIGUSR2 its rank 0 requeues the job and
        exits, and the other ranks must stay alive until then.
        """
        handler = self.launchers[signal.Signals(number)]
        if not callable(handler) or number == signal.SIGINT:
            return False
        handler(number, None)
        return True

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            self.replaced = {number: signal.signal(number, self._note) for number in STOP_SIGNALS}

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        for number, handler in self.replaced.items():
            signal.signal(number, handler)

    def on_exception(self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException) -> None:
        self.on_train_end(trainer, pl_module)

    def _note(self, number: int, frame: object) -> None:
        self.received.add(number)
