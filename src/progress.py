"""Progress bars and messages."""

import io
import logging
import sys
import threading
from collections.abc import Iterable
from logging.handlers import BufferingHandler
from typing import Any

from tqdm import tqdm


def progress_bar(items: Iterable | None, label: str, **options: Any) -> tqdm:
    """A bar that appears only if the work is slow. Into a file, it writes twice a minute."""
    interval = 0.2 if sys.stderr.isatty() else 30
    quiet = logging.getLogger(__name__).disabled or not logging.getLogger("rvsl").isEnabledFor(logging.WARNING)
    options["disable"] = options.get("disable") or quiet  # as on ranks past 0
    return tqdm(items, label, **{"delay": 1, "leave": False, "mininterval": interval, "maxinterval": 60} | options)


def log_to_terminal(progress_bars: bool = True) -> None:
    """Print the package's messages as plain lines, and start keeping a job's warnings."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file's name need not be UTF-8.
    tqdm.set_lock(threading.RLock())  # Its own lock is for many processes, and starts one more to clean up after it.
    logger, kept = logging.getLogger("rvsl"), BufferingHandler(capacity=sys.maxsize)
    kept.setLevel(logging.WARNING)
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stdout), kept], False
    logging.getLogger(__name__).disabled = not progress_bars


def warnings_so_far() -> list[str]:
    """The job's warnings, for its page."""
    kept = [handler for handler in logging.getLogger("rvsl").handlers if isinstance(handler, BufferingHandler)]
    return list(dict.fromkeys(record.getMessage() for handler in kept for record in handler.buffer))
