"""The demo's files and manifest, drawn once into the user's cache folder."""

import tempfile
from pathlib import Path

import pandas as pd
from PIL import Image
from platformdirs import user_cache_path

from rvsl.data.demo.camera import CAMERAS, add_fog, photograph, to_image
from rvsl.data.demo.vehicles import draw_vehicle
from rvsl.data.manifest import write_manifest
from rvsl.data.samplers import seeded
from rvsl.progress import progress_bar

VERSION = 1  # Raise it whenever the pictures change, so that cached copies are not reused.

# Vehicles of each part, and the domains that they appear in. Every camera sees every vehicle once per domain.
GROUPS = [
    ("train", 150, ["synthetic"]),
    ("train", 30, ["real_clear"]),
    ("train", 60, ["real_hazy"]),
    ("train", 30, ["rendered"]),
    ("val", 50, ["real_hazy"]),
    ("test", 70, ["real_hazy", "synthetic", "real_clear"]),
    ("unlabelled", 20, ["real_hazy"]),  # training images for DMT to mine
]


def demo_manifest() -> Path:
    folder = user_cache_path("rvsl", ensure_exists=True) / f"demo-v{VERSION}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            drawn = Path(scratch) / "demo"
            draw_demo(drawn, GROUPS)
            try:
                drawn.rename(folder)
            except OSError:
                if not folder.exists():  # If it does, a run beside this one finished the same pictures first.
                    raise
    return folder / "manifest.csv"


def draw_demo(folder: Path, groups: list[tuple[str, int, list[str]]]) -> None:
    """Write images, depth maps, view masks and `manifest.csv`."""
    for name in ("images", "depth", "masks"):
        (folder / name).mkdir(parents=True)
    plan = [(part, domains) for part, count, domains in groups for _ in range(count)]
    rows = []
    for number, (part, domains) in enumerate(progress_bar(plan, "Drawing the demo", unit="vehicle")):
        rng = seeded("demo", number)
        vehicle = draw_vehicle(rng)
        for domain in domains:
            for camera_number, camera in enumerate(CAMERAS, start=1):
                photo = photograph(vehicle, camera, rng)
                name = f"{number:04d}_c{camera_number}_{domain}"
                row = {
                    "path": f"images/{name}.jpg",
                    "depth_path": f"depth/{name}.png",
                    "mask_path": f"masks/{name}.png",
                }
                colours = add_fog(photo, rng) if domain == "real_hazy" else photo.colours
                if domain == "rendered":  # flat colours on a blank ground, as from a simple renderer
                    colours = (colours * 6).round() / 6 * (photo.mask > 0)[..., None] + 0.5 * (photo.mask == 0)[
                        ..., None
                    ]
                to_image(colours).save(folder / row["path"], quality=90)
                to_image(photo.depth).save(folder / row["depth_path"], compress_level=1)
                Image.fromarray(photo.mask).save(folder / row["mask_path"], compress_level=1)
                labels = {"vehicle_id": f"{number:04d}", "camera_id": f"c{camera_number}", "view": photo.view}
                labels |= {"vehicle_id": "", "split": "train"} if part == "unlabelled" else {"split": part}
                rows.append(row | labels | {"domain": domain})
    write_manifest(pd.DataFrame(rows), folder / "manifest.csv")
