"""Progress bars and messages."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(items: Iterable | None, label: str, **options: Any) -> tqdm:
    """A bar that appears only if the work is slow. Into a file, it writes twice a minute."""
    interval = 0.2 if sys.stderr.isatty() else 30
    options["disable"] = options.get("disable") or not logging.getLogger("rvsl").isEnabledFor(
        logging.WARNING
    )  # as on ranks past 0
    return tqdm(items, label, **{"delay": 1, "leave": False, "mininterval": interval, "maxinterval": 60} | options)


def log_to_terminal() -> None:
    """Print the package's messages as plain lines."""
    logger = logging.getLogger("rvsl")
    logger.setLevel(logging.INFO)
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stdout)], False
