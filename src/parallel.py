"""Running image work on every core."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from rvsl.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")


def allowed_cores() -> set[int]:
    """The cores that this process may run on, which a batch scheduler may have limited."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def usable_cores() -> int:
    return len(allowed_cores())


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item], label: str) -> Iterator[Result]:
    """`map` on threads, in order, with a progress bar. Pillow and NumPy release the interpreter while they work."""
    threads = min(16, usable_cores())
    size = max(1, min(32, len(items) // (4 * threads)))
    running: deque[Future[list[Result]]] = deque()
    with ThreadPoolExecutor(threads) as pool, progress_bar(None, label, total=len(items), unit="image") as bar:
        for start in range(0, len(items), size):
            running.append(pool.submit(lambda chunk: [function(item) for item in chunk], items[start : start + size]))
            while running and (len(running) > 2 * threads or start + size >= len(items)):
                results = running.popleft().result()
                bar.update(len(results))
                yield from results
