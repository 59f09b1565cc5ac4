"""How often `search` flags an absent vehicle, and how often it finds a present one, on a labelled manifest.

    python benchmarks/verdict.py MANIFEST [--checkpoint FILE] [--vehicles 75 120] [--draws 20]

Each draw puts the `gallery` rows of some vehicles in a folder, without their labels, and searches it for every `query`
row. Rates are means over vehicles. Rows without a `vehicle_id` each count as a vehicle of their own.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import rvsl
from rvsl.data.manifest import read_manifest


class Remembering:
    """An `Embedder` that embeds each image once over all draws."""

    def __init__(self, embedder):
        self.embedder, self.known = embedder, {}

    def __getattr__(self, name):
        return getattr(self.embedder, name)

    def __call__(self, images):
        vectors = []
        for image in images:
            key = hash(image.tobytes()) if isinstance(image, np.ndarray) else image
            if key not in self.known:
                self.known[key] = self.embedder(image)
            vectors.append(self.known[key])
        return torch.cat(vectors) if vectors else self.embedder(())


def draw(rows, embedder, vehicles, rate, seed):
    gallery, queries = rows[rows.split == "gallery"], rows[rows.split == "query"]
    present = np.random.default_rng(seed).permutation(gallery.vehicle_id.unique())[:vehicles]
    gallery = gallery[gallery.vehicle_id.isin(present)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "gallery")
        folder.mkdir()
        for path in map(Path, gallery.path):
            (folder / path.name).symlink_to(path)
        matches = rvsl.Gallery(folder, embedder, index_dir=scratch).search(queries.path, 10, rate)
    if matches.same_vehicle.isna().all():
        return {"with a verdict": 0.0}
    vehicle_of = dict(zip(rows.path.map(lambda path: Path(path).name), rows.vehicle_id, strict=True))
    asked, answered = (matches[side].map(lambda path: vehicle_of[Path(path).name]) for side in ("query", "path"))

    def share(flags, chosen):
        by_query = flags[chosen].astype(float).groupby([asked[chosen], matches["query"][chosen]]).max()
        return by_query.groupby(level=0).mean().mean()

    return {
        "with a verdict": 1.0,
        "absent flagged": share(matches.same_vehicle, ~asked.isin(present)),
        "present found": share(matches.same_vehicle & (asked == answered), asked.isin(present)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--checkpoint")
    parser.add_argument("--vehicles", type=int, nargs="+", default=[75])
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--rate", type=float, default=0.05)
    arguments = parser.parse_args()
    logging.getLogger("rvsl").setLevel(logging.ERROR)
    rows = read_manifest(arguments.manifest.resolve())
    rows["vehicle_id"] = rows.vehicle_id.mask(rows.vehicle_id == "", rows.path)
    embedder = Remembering(rvsl.Embedder.load(arguments.checkpoint))
    for vehicles in arguments.vehicles:
        draws = pd.DataFrame(draw(rows, embedder, vehicles, arguments.rate, seed) for seed in range(arguments.draws))
        cells = (f"{name} {own.mean():.1%} ({own.min():.1%} to {own.max():.1%})" for name, own in draws.items())
        print(f"{vehicles} vehicles: " + "; ".join(cells))


if __name__ == "__main__":
    main()
