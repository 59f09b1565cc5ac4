"""Time `extract` and `match`, and score `match` on made-up footage of a labelled manifest's vehicles.

    python benchmarks/footage.py
    python benchmarks/footage.py MANIFEST [--checkpoint FILE] [--draws 3]

With a manifest, two of its cameras' hazy queries drive through two videos, 20 to 40 s apart, and a fifth of each
camera's vehicles are absent from the other. The boxes have no ids.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from filming import film, painted, traffic, write_mot
from harness import in_fresh_process, peak_gigabytes, resident_gigabytes, seconds, use_cache, write_crops
from PIL import Image

DECODING_ALONE = """
import av, sys
with av.open(sys.argv[1]) as container:
    container.streams.video[0].cctx.thread_type = "AUTO"
    for frame in container.decode(video=0):
        pass
"""


def measured(*arguments) -> tuple[float, float]:
    """The seconds and the peak gigabytes of a Python process."""
    start = time.perf_counter()
    _, status, usage = os.wait4(
        subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL).pid, 0
    )
    assert not status
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def make_videos() -> None:
    """A minute of 1080p at 25 frames a second, with a sensor's noise and a vehicle every 2 s; and ten such minutes."""
    import av

    size, count, rng = (1920, 1080), 1500, np.random.default_rng(0)
    boxes = traffic(range(1, count - 100, 50), size, 100)
    pictures = [Image.open(path) for path in write_crops(Path("cars"), 4 * boxes.id.nunique())[::4]]
    noise = [Image.fromarray(rng.integers(256, size=(540, 960, 3), dtype=np.uint8)).resize(size) for _ in range(7)]
    frames = (Image.blend(image, noise[n % 7], 0.03) for n, image in enumerate(painted(boxes, pictures, size, count)))
    film(Path("minute.mp4"), frames, 25)
    for minutes in (1, 10):
        with av.open(f"{minutes}.mp4", "w") as longer:  # The same packets again, which spares the encoding.
            for minute in range(minutes):
                with av.open("minute.mp4") as short:
                    source = short.streams.video[0]
                    stream = longer.streams.video[0] if minute else longer.add_stream_from_template(source)
                    for packet in (packet for packet in short.demux(source) if packet.size):
                        shift = minute * source.duration
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        longer.mux(packet)
        rows = pd.concat(boxes.assign(frame=boxes.frame + count * n, id=boxes.id + 100 * n) for n in range(minutes))
        write_mot(rows, Path(f"tracked{minutes}.txt"))
        write_mot(rows.assign(id=-1), Path(f"untracked{minutes}.txt"))


def extract(minutes: int) -> None:
    alone, _ = measured("-c", DECODING_ALONE, f"{minutes}.mp4")
    for label in ("tracked", "untracked"):
        given = f"source={minutes}.mp4", f"detections={label}{minutes}.txt", f"output_dir={label}{minutes}"
        taken, peak = measured("-m", "rvsl.extract", *given)
        print(f"extract, {minutes} min, {label} boxes: {taken:.1f} s, {taken / alone:.2f} x decoding, {peak:.2f} GB")


def pairing(count: int) -> None:
    """Made-up vectors of a pass every 4 s, against scipy's assignment of the whole distance matrix."""
    from scipy.optimize import linear_sum_assignment

    from rvsl.gallery.pairing import Side, pair_passes

    rng = np.random.default_rng(0)
    vehicles, times = rng.standard_normal((count, 768), np.float32), rng.uniform(0, 4 * count, count)
    first, second = (Side(vehicles + 2 * rng.standard_normal((count, 768), np.float32), times + n) for n in (0, 60))
    before = resident_gigabytes()
    for window in ((0, 600), None):
        taken = seconds(pair_passes, first, second, window, 0.05)
        print(f"pairing {count:,} passes a camera, window {window}: {taken:.1f} s, {peak_gigabytes() - before:.2f} GB")
    plain = seconds(lambda: linear_sum_assignment(-first.vectors @ second.vectors.T))
    print(f"  a plain assignment: {plain:.1f} s, {peak_gigabytes() - before:.2f} GB", flush=True)


def score(manifest: Path, checkpoint: str, seed: int) -> None:
    import rvsl
    from rvsl.data.manifest import read_manifest

    rows, rng, size = read_manifest(manifest), np.random.default_rng(seed), (960, 540)
    rows = rows[(rows.domain == "real_hazy") & (rows.split == "query")].sample(frac=1, random_state=seed)
    vehicles, cameras, truth = rng.permutation(rows.vehicle_id.unique()), sorted(rows.camera_id.unique())[:2], {}
    arrivals, absent = 1 + 15 * rng.permutation(len(vehicles)), len(vehicles) // 6
    later = 15 * (arrivals + rng.uniform(200, 400, len(vehicles))).argsort().argsort() + 301
    for camera, own, times in zip(cameras, (slice(absent, None), slice(-absent)), (arrivals, later), strict=True):
        paths = rows[rows.camera_id == camera].drop_duplicates("vehicle_id").set_index("vehicle_id").path[vehicles[own]]
        boxes = traffic(times[own], size, 30)
        film(Path(f"videos{seed}/{camera}.mp4"), painted(boxes, [Image.open(path) for path in paths], size))
        write_mot(boxes.assign(id=-1), Path(f"boxes{seed}/{camera}.txt"))
        truth[camera] = dict(zip(zip(boxes.frame, boxes.top, strict=True), vehicles[own][boxes.id], strict=True))
    measured("-m", "rvsl.extract", f"source=videos{seed}", f"detections=boxes{seed}", f"output_dir=passes{seed}")
    crops = pd.read_csv(f"passes{seed}/manifest.csv")
    passes = crops.drop_duplicates(["camera_id", "track_id"])
    shown = {(row.camera_id, row.track_id): truth[row.camera_id][row.frame, row.top] for row in passes.itertuples()}
    for window in ([], ["max_seconds=60"]):
        given = f"gallery=passes{seed}", f"cameras=[{','.join(cameras)}]", f"checkpoint={checkpoint}", *window
        measured("-m", "rvsl.match", *given, "output_dir=pairs")
        pairs = pd.read_csv("pairs/pairs.csv")
        right = sum(shown[cameras[0], pair.track_a] == shown[cameras[1], pair.track_b] for pair in pairs.itertuples())
        found = right / (len(vehicles) - 2 * absent)
        print(f"{len(passes)} passes {window}: found {found:.1%}, and {right / len(pairs):.1%} are right", flush=True)

    gallery = rvsl.Gallery(f"passes{seed}", rvsl.Embedder.load(None if checkpoint == "null" else checkpoint))
    vehicle_of = {
        os.path.realpath(f"passes{seed}/{row.path}"): shown[row.camera_id, row.track_id] for row in crops.itertuples()
    }
    matches = gallery.search([f"passes{seed}/{path}" for path in passes.path])
    asked = matches["query"].map(vehicle_of)
    is_lone = asked.isin([*vehicles[:absent], *vehicles[-absent:]])
    flags = matches.same_vehicle & (is_lone | (asked == matches.path.map(vehicle_of)))
    present, lone = flags.groupby([is_lone, matches["query"]]).any().groupby(level=0).mean()
    print(
        f"  search: {lone:.1%} of the passes with no other are flagged, and {present:.1%} of the rest found", flush=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=lambda path: Path(path).resolve(), nargs="?")
    parser.add_argument("--checkpoint", type=os.path.abspath)
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        use_cache(scratch)
        os.chdir(scratch)
        if arguments.manifest:
            for seed in range(arguments.draws):
                score(arguments.manifest, arguments.checkpoint or "null", seed)
        else:
            in_fresh_process(make_videos)
            extract(1)
            extract(10)
            for count in (2000, 20_000):
                in_fresh_process(pairing, count)
