"""Time reading and splitting large manifests, the check before a run, and refusing a huge image.

python benchmarks/data.py
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import in_fresh_process, peak_gigabytes, seconds
from PIL import Image

from rvsl.config import compose
from rvsl.data.images import load_rgb
from rvsl.data.sources import read_table
from rvsl.data.splits import draw_validation
from rvsl.errors import UserError
from rvsl.settings import Train


def settings_for(manifest: Path) -> Train:
    return compose("train", Train, "data=manifest", f"data.root={manifest}")


def write_rows(file: Path, count: int) -> Path:
    with file.open("w") as stream:
        stream.write("path,vehicle_id,camera_id,domain\n")
        for row in range(count):
            domain = "real_hazy" if row // 10 % 4 == 0 else "synthetic"
            stream.write(f"images/{row // 1000:04d}/{row:07d}.jpg,{row // 10:06d},c{row % 7},{domain}\n")
    return file


def read_and_split(manifest: Path) -> str:
    data = settings_for(manifest).data
    taken = seconds(lambda: draw_validation(read_table(data), data, ["synthetic"]))
    return f"{taken:.1f} s, peak {peak_gigabytes():.2f} GB"


def check(folder: Path, count: int) -> None:
    from rvsl.training.preparation import checked_table, split_table

    settings = settings_for(write_rows(folder / "check.csv", count))
    rng = np.random.default_rng(0)
    for path in map(Path, read_table(settings.data).path):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(32, 32), dtype=np.uint8)).resize((192, 192)).convert("RGB").save(path)
    for label in ("first", "cached"):
        start = time.perf_counter()
        checked_table(settings, split_table(settings))
        print(f"read, split and check {count:,} images, {label}: {time.perf_counter() - start:.1f} s")


def refuse(folder: Path) -> None:
    Image.new("1", (12_000, 12_000)).save(folder / "huge.png")
    start = time.perf_counter()
    try:
        load_rgb(folder / "huge.png")
    except UserError:
        print(f"refuse 144,000,000 pixels: {1000 * (time.perf_counter() - start):.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        for rows in (250_000, 500_000, 1_000_000):
            measured = in_fresh_process(read_and_split, write_rows(Path(scratch) / "rows.csv", rows))
            print(f"read and split {rows:,} rows: {measured}")
        check(Path(scratch), 100_000)
        refuse(Path(scratch))
