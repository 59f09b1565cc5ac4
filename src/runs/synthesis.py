"""Writing hazy twins to disk."""

import logging
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from rvsl.data.checks import file_problems
from rvsl.data.images import load_depth, load_rgb, save_image
from rvsl.data.manifest import read_manifest, write_manifest
from rvsl.data.readers.folder import read_folder
from rvsl.data.readers.listing import list_images
from rvsl.data.samplers import seeded
from rvsl.data.table import make_table
from rvsl.errors import UserError, some_of, stop_on
from rvsl.haze.scattering import add_haze, depth_ramp, draw_haze
from rvsl.parallel import parallel_map
from rvsl.reporting.contact_sheet import write_contact_sheet
from rvsl.runs import folder
from rvsl.settings import Haze, Synthesize

log = logging.getLogger(__name__)


def run_synthesis(settings: Synthesize) -> None:
    output = settings.output_dir
    continuing = folder.holds(output, settings)
    if not continuing:
        folder.require_unused(output)
    table = _read_source(settings)
    rows = table[(table.domain == "synthetic") & (table.hazy_path == "")].drop_duplicates("path")
    if rows.empty:
        raise UserError(f"{settings.source} has no synthetic rows that lack a twin. Real images are never hazed.")
    base = settings.source if settings.source.is_dir() else Path(os.path.commonpath([settings.source, *rows.path]))
    names = [Path(path).relative_to(base).as_posix() for path in rows.path]
    if settings.depth:
        rows = rows.assign(depth_path=_find_depth_maps(names, settings.depth))
    stop_on(file_problems(rows), "The source")
    beta, airlight = zip(*(draw_haze(seeded(settings.seed, name), settings.haze) for name in names), strict=True)
    rows = rows.assign(hazy_path=[str(output / "hazy" / name) for name in names], beta=beta, airlight=airlight)
    if any(Path(path).is_relative_to(output / "hazy") for path in rows.path):
        raise UserError(f"Source images lie in {output / 'hazy'}, where twins are written. Choose another output_dir.")

    with folder.lock(output):
        if not continuing:
            folder.claim(output, settings)
        _write_all(rows, table, settings)


def _write_all(rows: pd.DataFrame, table: pd.DataFrame, settings: Synthesize) -> None:
    output = settings.output_dir
    jobs = [row for row in rows.itertuples() if not _is_current(row.hazy_path, row.path, row.depth_path)]
    list(parallel_map(partial(_write_twin, settings.haze), jobs, "Rendering"))

    pairs = [(row.path, row.hazy_path, f"beta {row.beta:.1f}, A {row.airlight:.2f}") for row in rows.itertuples()]
    write_contact_sheet(pairs, output / "contact_sheet.jpg")
    table = table.assign(beta=float("nan"), airlight=float("nan"))
    rendered = table[table.domain == "synthetic"].path
    for column in ("hazy_path", "depth_path", "beta", "airlight"):
        table.update(rendered.map(rows.set_index("path")[column]).rename(column))
    write_manifest(table, output / "manifest.csv")
    log.info(
        f"Wrote {len(jobs):,} twins to {output / 'hazy'}; {len(rows) - len(jobs):,} were there already.\n"
        f"Contact sheet: {output / 'contact_sheet.jpg'}\nManifest: {output / 'manifest.csv'}"
    )


def _read_source(settings: Synthesize) -> pd.DataFrame:
    source = settings.source
    if not source.exists():
        raise UserError(f"source={source} does not exist. Give a folder of clear images, or a manifest.")
    folder.require_outside(settings.output_dir, source)
    table = make_table(read_folder(source, settings.labels, "labels")) if source.is_dir() else read_manifest(source)
    return table.assign(domain=table.domain.replace("", "synthetic"))


def _find_depth_maps(names: list[str], depth: Path) -> list[str]:
    maps = {name.rpartition(".")[0]: path for path, name in list_images(depth).itertuples(index=False)}
    missing = [name for name in names if name.rpartition(".")[0] not in maps]
    if missing:
        raise UserError(f"{depth} has no map for {some_of(missing)}. Add them under those names, in any image format.")
    return [maps[name.rpartition(".")[0]] for name in names]


def _is_current(twin: str, *sources: str) -> bool:
    if not Path(twin).exists():
        return False
    return all(Path(source).stat().st_mtime_ns <= Path(twin).stat().st_mtime_ns for source in sources if source)


def _write_twin(haze: Haze, row: Any) -> None:
    clear = load_rgb(row.path)
    depth = load_depth(row.depth_path, clear.size) if row.depth_path else depth_ramp(clear.height, haze)
    beta, airlight = (np.array(value, np.float32) for value in (row.beta, 255 * row.airlight))
    hazy = add_haze(np.asarray(clear).transpose(2, 0, 1), depth, beta, airlight).transpose(1, 2, 0)
    save_image(Image.fromarray(np.rint(hazy, out=hazy).astype(np.uint8)), Path(row.hazy_path))
