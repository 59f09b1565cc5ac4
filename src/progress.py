"""Progress bars."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(items: Iterable | None, label: str, **options: Any) -> tqdm:
    """A bar that appears only if the work is slow. Into a file, it writes twice a minute."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(items, label, **{"delay": 1, "leave": False, "mininterval": interval, "maxinterval": 60} | options)
