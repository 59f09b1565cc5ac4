"""Time `serve` beside the `search` command, and load it while its files change.

    python benchmarks/serving.py [SIGHTINGS ...]

It runs the stock model. The store is filled with made-up vectors, in passes of four from six cameras, so that nothing
waits for the embedding.
"""

import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from harness import in_fresh_process, resident_gigabytes, seconds, serving, use_cache, write_crops


def fill(manifest: Path, count: int, pictures: list[Path]) -> None:
    import rvsl
    from rvsl.files import stamp
    from rvsl.gallery.store import Store

    numbers, rng = np.arange(count), np.random.default_rng(0)
    paths = [str(shutil.copy(pictures[n % len(pictures)], manifest.with_name(f"{n}.jpg"))) for n in numbers]
    rows = pd.DataFrame(
        {"path": paths, "camera_id": numbers // 4 % 6, "track_id": numbers // 4, "time": numbers}
    ).astype(str)
    rows.to_csv(manifest, index=False)
    vectors = rng.standard_normal((count // 4, 768), np.float32).repeat(4, 0) + rng.standard_normal(
        (count, 768), np.float32
    )
    store = Store(manifest, rvsl.Embedder.load().identity)
    store.add(rows.assign(stamp=rows.path.map(stamp)), vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def measure(count: int, pictures: list[Path], query: Path) -> None:
    (manifest := Path(f"{count}/all.csv").resolve()).parent.mkdir()
    in_fresh_process(fill, manifest, count, pictures)
    command = [sys.executable, "-m", "rvsl.search", f"gallery={manifest}", f"query={query}"]
    alone = seconds(subprocess.run, command, check=True, capture_output=True, repeats=3)
    with serving(f"gallery={manifest}", "output_dir=answers") as (client, process):

        def search(**options) -> None:
            client.post("/search", files={"images": query.read_bytes()}, params=options).raise_for_status()

        search()
        for options in ({}, {"cameras": "1", "after": 100}):
            times = [seconds(search, **options) for _ in range(100)]
            median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            print(f"{count:,} sightings {options}: {1000 * median:.0f} ms, 95 % within {1000 * slow:.0f} ms", end="; ")
            print(f"1/{alone / median:.0f} of the command's {alone:.1f} s", flush=True)

        end, delays, memory = time.monotonic() + 60, [], []
        with ThreadPoolExecutor(16) as pool:
            clients = [
                pool.submit(lambda: sum(not search() for _ in iter(lambda: time.monotonic() > end, True)))
                for _ in range(16)
            ]
            for turn in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
                manifest.with_name(f"{turn}.jpg").unlink()
                newest, started = client.get("/status").json()["newest"], time.monotonic()
                with manifest.open("a") as stream:
                    stream.write(f"{shutil.copy(query, manifest.with_name(f'new{turn}.jpg'))},1,new{turn},5\n")
                while client.get("/status").json()["newest"] == newest:
                    time.sleep(0.1)
                delays.append(time.monotonic() - started)
                memory.append(resident_gigabytes(process.pid))
        print(
            f"  16 clients: {sum(own.result() for own in clients) / 60:.0f} searches a second, and none failed",
            end="; ",
        )
        print(f"new files appeared within {max(delays):.1f} s; {memory[1]:.2f} GB early, and {memory[-1]:.2f} GB last")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        use_cache(scratch)
        os.chdir(scratch)
        small, (query,) = write_crops(Path("small"), 64, 48), write_crops(Path("query"), 1)
        for count in map(int, sys.argv[1:] or (10_000, 100_000)):
            measure(count, small, query)
