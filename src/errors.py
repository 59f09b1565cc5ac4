"""The errors that users see."""

import signal
from collections.abc import Sequence

# Submitit sends SIGUSR2 shortly before SLURM ends a job.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, name)]


class UserError(ValueError):
    """Bad input. The message names the cause and the remedy; commands print it without a traceback."""

    def __init__(self, message: str) -> None:
        # A DataLoader raises its worker's error again, with the worker's traceback in front of the message.
        super().__init__(message.rpartition("rvsl.errors.UserError: ")[2].strip())


class Echo(UserError):
    """A rank stops because of another rank, which reports the cause."""


class Stopped(Exception):
    """A signal ended the work. The arguments are its number and what to tell the user."""


def some_of(items: Sequence[object], limit: int = 5, separator: str = ", ") -> str:
    """List the first few items and count the rest."""
    shown = [str(item) for item in items[:limit]]
    if len(items) > limit:
        shown.append(f"and {len(items) - limit:,} more")
    return separator.join(shown)


def require_known_version(path: object, version: int, newest: int) -> None:
    """Refuse a stored file that a later release wrote."""
    if version > newest:
        raise UserError(f"{path} has format version {version}, and this release reads up to {newest}. Upgrade rvsl.")


def stop_on(problems: Sequence[str], subject: str) -> None:
    """Raise one error that lists every problem, if there is any."""
    if problems:
        count = "a problem" if len(problems) == 1 else f"{len(problems)} problems"
        raise UserError("\n- ".join([f"{subject} has {count}:", *problems]))
