"""Running image work on every core."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

from rvsl.progress import progress_bar


def allowed_cores() -> set[int]:
    """The cores that this process may run on, which a batch scheduler may have limited."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def usable_cores() -> int:
    return len(allowed_cores())


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], label: str
) -> Iterator[Result]:
    """`map` on threads, in order, with a progress bar. Pillow and NumPy release the interpreter while they work."""
    threads = min(16, usable_cores())
    chunks = batched(items, max(1, min(32, len(items) // (4 * threads))), strict=False)
    with ThreadPoolExecutor(threads) as pool, progress_bar(None, label, total=len(items), unit="image") as bar:
        for results in pool.map(lambda chunk: [function(item) for item in chunk], chunks, buffersize=2 * threads):
            bar.update(len(results))
            yield from results
