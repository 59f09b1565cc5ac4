"""What the benchmarks share: made-up inputs, a clock, and a fresh process for each measurement of memory."""

import os
import re
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import httpx
import numpy as np
from PIL import Image


def write_crops(folder: Path, count: int, side: int = 256) -> list[Path]:
    """Seeded JPEG files of about `side` px and a photograph's length, in one sub-folder for every four."""
    rng, paths = np.random.default_rng(count), []
    for number in range(count):
        size = tuple(rng.integers(side * 3 // 4, side * 5 // 4, 2).tolist())
        coarse, fine = (
            Image.fromarray(rng.integers(256, size=(cells, cells, 3), dtype=np.uint8)).resize(size)
            for cells in (6, side // 3)
        )
        paths.append(folder / f"{folder.name}{number // 4:05d}" / f"{number}.jpg")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        picture, paint = (
            Image.blend(coarse, fine, 0.15),
            np.random.default_rng([count, number // 4]).integers(256, size=3),
        )
        picture.paste(
            tuple(paint.tolist()), (size[0] // 4, size[1] // 3, size[0] * 3 // 4, size[1] * 2 // 3)
        )  # its vehicle
        picture.save(paths[-1], quality=90)
    return paths


def seconds(function, *arguments, repeats: int = 1, **options) -> float:
    """The shortest of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*arguments, **options)
        times.append(time.perf_counter() - start)
    return min(times)


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def resident_gigabytes(process: int | str = "self") -> float:
    """A process's present memory, on Linux."""
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 2**20


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


@contextmanager
def serving(*overrides: str):
    """A client of a new `serve` process, and the process."""
    command = [sys.executable, "-m", "rvsl.serve", "port=0", *overrides]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = next(line for line in process.stdout if line.startswith("Open ")).split()[1]
            with httpx.Client(base_url=address, timeout=600, trust_env=False) as client:
                yield client, process
        finally:
            process.kill()


def use_cache(folder: str) -> None:
    """Keep rvsl's cache there, and the downloaded weights where they are."""
    os.environ.setdefault("HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface")))
    os.environ["XDG_CACHE_HOME"] = folder
