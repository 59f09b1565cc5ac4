"""Writing hazy twins to disk."""

import json
import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from rvsl import run_folder
from rvsl.data.checks import file_problems
from rvsl.data.images import load_depth, load_rgb, save_image
from rvsl.data.manifest import read_rows, write_manifest
from rvsl.data.readers.folder import read_folder
from rvsl.data.readers.listing import list_images
from rvsl.data.samplers import seeded
from rvsl.data.table import make_table
from rvsl.errors import UserError, some_of, stop_on
from rvsl.files import digest
from rvsl.haze.scattering import add_haze, depth_ramp, draw_haze
from rvsl.parallel import parallel_map
from rvsl.reporting.contact_sheet import write_contact_sheet
from rvsl.settings import Haze, Synthesize

log = logging.getLogger(__name__)

_RECORD = ".rvsl-sources"  # JSON lines: a file that we wrote, and a digest of what it was made from


def run(settings: Synthesize) -> None:
    output = settings.output_dir
    continuing = run_folder.holds(output, settings)
    if not continuing:
        run_folder.require_unused(output)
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

    with run_folder.lock(output):
        if not continuing:
            run_folder.claim(output, settings)
        _write_all(rows, table, settings)


def _write_all(rows: pd.DataFrame, table: pd.DataFrame, settings: Synthesize) -> None:
    output = settings.output_dir
    record = _read_record(output / _RECORD)
    with (output / _RECORD).open("a", buffering=1) as journal:

        def note(name: str, source: str) -> None:
            journal.write(f"\n{json.dumps([name, source])}")

        rendered = 0
        for twin in parallel_map(partial(_update_twin, settings.haze, record), list(rows.itertuples()), "Rendering"):
            if twin:
                note(*twin)
                rendered += 1
        manifest = _write_manifest(rows, table, output, record, note)

    pairs = [(row.path, row.hazy_path, f"beta {row.beta:.1f}, A {row.airlight:.2f}") for row in rows.itertuples()]
    write_contact_sheet(pairs, output / "contact_sheet.jpg")
    log.info(
        f"Wrote {rendered:,} twins to {output / 'hazy'}; {len(rows) - rendered:,} were there already.\n"
        f"Contact sheet: {output / 'contact_sheet.jpg'}\nManifest: {manifest}"
    )


def _write_manifest(
    rows: pd.DataFrame, table: pd.DataFrame, output: Path, record: dict[str, str], note: Callable[[str, str], None]
) -> Path:
    """Write the first of manifest.csv, manifest-2.csv, ... that holds nobody's edits, unless one has these rows."""
    table = table.assign(**{name: pd.to_numeric(table.get(name), "coerce") for name in ("beta", "airlight")})
    table = table.astype({"beta": float, "airlight": float})
    rendered = table[table.domain == "synthetic"].path
    for column in ("hazy_path", "depth_path", "beta", "airlight"):
        table.update(rendered.map(rows.set_index("path")[column]).rename(column))
    with tempfile.TemporaryDirectory() as scratch:
        write_manifest(table, Path(scratch, "new.csv"))
        new = digest(Path(scratch, "new.csv"))
    for file in (output / ("manifest.csv" if number == 1 else f"manifest-{number}.csv") for number in count(1)):
        if not file.exists() or digest(file) in (new, record.get(file.name)):
            write_manifest(table, file)
            note(file.name, new)
            break
        log.warning(f"{file} has been edited, and stays as it is.")
        if record.get(file.name) == new:
            break
    return file


def _read_record(file: Path) -> dict[str, str]:
    record = {}
    for line in file.read_text().splitlines() if file.exists() else []:
        with suppress(ValueError):  # A kill may have cut it short.
            name, source = json.loads(line)
            record[name] = source
    return record


def _read_source(settings: Synthesize) -> pd.DataFrame:
    source = settings.source
    if not source.exists():
        raise UserError(f"source={source} does not exist. Give a folder of clear images, or a manifest.")
    run_folder.require_outside(settings.output_dir, source)
    if source.is_dir():
        table = make_table(read_folder(source, settings.labels, "labels"))
    else:  # Its other columns are carried over.
        table = read_rows(source, settings.columns.named(), "columns").reset_index(drop=True)
    return table.assign(domain=table.domain.replace("", "synthetic"))


def _find_depth_maps(names: list[str], depth: Path) -> list[str]:
    maps = {name.rpartition(".")[0]: path for path, name in list_images(depth).itertuples(index=False)}
    missing = [name for name in names if name.rpartition(".")[0] not in maps]
    if missing:
        raise UserError(f"{depth} has no map for {some_of(missing)}. Add them under those names, in any image format.")
    return [maps[name.rpartition(".")[0]] for name in names]


def _update_twin(haze: Haze, record: dict[str, str], row: Any) -> tuple[str, str] | None:
    """Render a twin unless it was made from these very bytes. Returns what to record."""
    source = " ".join(digest(path)[:16] for path in (row.path, row.depth_path) if path)
    if record.get(row.hazy_path) == source and Path(row.hazy_path).exists():
        return None
    _write_twin(haze, row)
    return row.hazy_path, source


def _write_twin(haze: Haze, row: Any) -> None:
    clear = load_rgb(row.path)
    depth = load_depth(row.depth_path, clear.size) if row.depth_path else depth_ramp(clear.height, haze)
    beta, airlight = (np.array(value, np.float32) for value in (row.beta, 255 * row.airlight))
    hazy = add_haze(np.asarray(clear).transpose(2, 0, 1), depth, beta, airlight).transpose(1, 2, 0)
    save_image(Image.fromarray(np.rint(hazy, out=hazy).astype(np.uint8)), Path(row.hazy_path))
