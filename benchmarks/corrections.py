"""What answers on the search page buy: test mAP after training with none, and with some given from the true labels.

    python benchmarks/corrections.py MANIFEST [--answers 200] [--seed 0]

The manifest's hazy training images are served with their cameras and no labels. Random sightings are searched for at
the other cameras with the model that training without answers gave. They are answered in two ways:
every top result as same or different, or only the true vehicle, wherever it is among the first ten.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
from harness import serving

from rvsl.data.manifest import read_manifest, write_manifest


def trained(manifest: Path, full: Path, seed: int) -> Path:
    run = manifest.with_suffix("")
    best = run / "checkpoints/best.ckpt"
    for command in (
        ["rvsl.train", f"data.root={manifest}", f"seed={seed}", f"output_dir={run}"],
        ["rvsl.evaluate", f"data.root={full}", f"checkpoint={best}", f"output_dir={run}/test"],
    ):
        subprocess.run([sys.executable, "-m", *command, "data=manifest"], check=True, capture_output=True)
    scores = json.loads((run / "test/metrics.json").read_text())["test"]["real_hazy"]
    print(f"{run.name}: mAP {scores['mAP']:.3f}", flush=True)
    return best


def review(client: httpx.Client, vehicle_of: dict[str, str], count: int, seed: int, top: int) -> None:
    sightings, cameras = client.get("/sightings?top=10000").json(), client.get("/status").json()["cameras"]
    answered: dict[frozenset[str], bool] = {}
    for query in random.Random(seed).sample(sorted(sightings, key=lambda own: own["path"]), len(sightings)):
        others = [camera for camera in cameras if camera != query["camera_id"]]
        options = {"cameras": others, "top": top, "format": "page"}
        for match in client.get(f"/sightings/{query['id']}/matches", params=options).json():
            pair, same = frozenset([query["id"], match["id"]]), vehicle_of[query["path"]] == vehicle_of[match["path"]]
            if len(answered) < count and pair not in answered and (same or top == 1):
                answered[pair], fields = same, {"first": query["id"], "second": match["id"], "same": same}
                client.post("/answers", data=fields).raise_for_status()
    print(f"{len(answered)} answers, of which {sum(answered.values())} were 'same'", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=lambda path: Path(path).resolve())
    parser.add_argument("--answers", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rows = read_manifest(arguments.manifest).query("split == 'train' and domain == 'real_hazy'")
    with tempfile.TemporaryDirectory() as scratch:
        write_manifest(rows[["path", "camera_id"]], bare := Path(scratch, "no answers.csv"))
        given = f"gallery={bare}", f"checkpoint={trained(bare, arguments.manifest, arguments.seed)}"
        vehicle_of = dict(zip(rows.path, rows.vehicle_id, strict=True))
        for top in (10, 1):
            with serving(*given, f"index_dir={scratch}", f"output_dir={scratch}/{top}") as (client, _):
                client.get("/manifest.csv")  # It waits for the indexing.
                review(client, vehicle_of, arguments.answers, arguments.seed, top)
                (labelled := Path(scratch, f"top {top}.csv")).write_bytes(client.get("/manifest.csv").content)
            trained(labelled, arguments.manifest, arguments.seed)
