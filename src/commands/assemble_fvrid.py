"""Copying FVRID out of VERI-Wild and Vehicle-1M, as its index says."""

import logging
import re
from pathlib import Path

from rvsl.data.readers.listing import find
from rvsl.data.spreadsheet import read_spreadsheet
from rvsl.errors import UserError, some_of, stop_on
from rvsl.files import atomic_write
from rvsl.progress import progress_bar
from rvsl.settings import AssembleFVRID

log = logging.getLogger(__name__)

_TARGET = re.compile(r"FVRID_(syn|real|clear)/(train|query|gallery)_(clear|foggy)/[^/:]+\.\w+")


def run(settings: AssembleFVRID) -> None:
    copies = _plan(settings)
    new = {target: source for target, source in copies.items() if not target.exists()}
    different = [
        target for target in copies.keys() - new.keys() if target.stat().st_size != copies[target].stat().st_size
    ]
    if different:
        raise UserError(f"Other files are in the way: {some_of(sorted(different))}. Choose another output_dir.")
    for target, source in progress_bar(new.items(), "Copying", unit="image"):
        with atomic_write(target, sync=False) as file:
            file.write(source.read_bytes())
    log.info(f"Copied {len(new):,} of {len(copies):,} images. Train with data=fvrid data.root={settings.output_dir}")


def _plan(settings: AssembleFVRID) -> dict[Path, Path]:
    """Each target's source. The index is read by position: new name, unused, source set, folder, source name."""
    rows = read_spreadsheet(settings.index, lambda names: sum(map(bool, names)) >= 5, "five columns")
    if rows.shape[1] < 5 or rows.empty or "." in rows.columns[0]:
        raise UserError(f"{settings.index} needs a header line and then one row per image. Use the authors' FVRID.csv.")
    veriwild, vehicle1m = find(settings.veriwild, "images_all", "images", "."), find(settings.vehicle1m, "image", ".")
    copies: dict[Path, Path] = {}
    problems = []
    for line, name, _, origin, folder, original in (
        rows.iloc[:, :5].replace(r"\\", "/", regex=True).itertuples(name=None)
    ):
        relative = f"{Path(folder).as_posix()}/{name}".removeprefix("Datasets/")
        images = veriwild if origin.lower().replace("-", "") == "veriwild" else vehicle1m
        candidates = images / original, images / Path(original).name
        source = next((path for path in candidates if path.is_file()), None)
        if not _TARGET.fullmatch(relative) or Path(original).is_absolute() or ".." in Path(original).parts:
            problems.append(f"line {line}: copying {original} to {relative} does not fit FVRID's folders; correct it")
        elif source is None:
            problems.append(f"line {line}: {candidates[0]} is missing; unpack the whole of its set")
        elif copies.setdefault(settings.output_dir / relative, source) != source:
            problems.append(f"line {line}: {relative} already has another source; remove one of the lines")
    stop_on(problems, f"Nothing was copied. {settings.index}")
    return copies
