"""Redraw the README's picture: the search page over the demo's hazy test images, with a model trained on the demo.

python -m src.train output_dir=outputs/plus && python -m docs.picture outputs/plus
"""

import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
from playwright.sync_api import sync_playwright

from benchmarks.harness import serving

run, picture = Path(sys.argv[1]), Path(__file__).with_name("search.png")
rows = pd.read_csv(run / "manifest.csv").query("domain == 'real_hazy' and split in ('query', 'gallery')")
rows = rows.sample(frac=1, random_state=0).assign(track_id=lambda rows: rows.groupby("camera_id").cumcount() + 1)
with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
    rows[["path", "camera_id", "track_id"]].to_csv(gallery := f"{scratch}/demo.csv", index=False)
    given = (
        f"gallery={gallery}",
        f"checkpoint={run}/checkpoints/best.ckpt",
        f"output_dir={scratch}",
        f"index_dir={scratch}",
    )
    with serving(*given) as (client, _):
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 1200, "height": 385})
        page.goto(str(client.base_url))
        page.locator(".card a").first.click()
        page.locator(".card [data-same]").first.wait_for()
        page.wait_for_load_state("networkidle")
        page.screenshot(path=picture)
