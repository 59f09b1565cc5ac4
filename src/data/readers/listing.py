"""Finding images and list files on disk."""

import logging
import os
from pathlib import Path

import pandas as pd

from rvsl.errors import UserError, some_of

log = logging.getLogger(__name__)

_EXTENSIONS = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff")
_OTHER_IMAGES = (".heic", ".heif", ".avif", ".gif", ".jxl", ".jp2", ".ppm", ".pgm")
_LITTER = (".", "__MACOSX", "@eaDir")


def list_images(folder: Path) -> pd.DataFrame:
    """Every image below a folder, sorted: `path`, and `name` relative to the folder with forward slashes."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Check the path.")
    found, skipped = [], []

    def visit(directory: str, prefix: str, ancestors: tuple[str, ...]) -> None:
        real = os.path.realpath(directory)
        if real in ancestors:  # a link back up the tree
            return
        for entry in list(os.scandir(directory)):
            if entry.name.startswith(_LITTER):
                continue
            if entry.is_dir():
                visit(entry.path, f"{prefix}{entry.name}/", (*ancestors, real))
            elif entry.name.lower().endswith(_EXTENSIONS):
                found.append((entry.path, prefix + entry.name))
            elif entry.name.lower().endswith(_OTHER_IMAGES):
                skipped.append(entry.path)

    visit(str(folder), "", ())
    if skipped:
        log.warning(f"Leaving out images in other formats; convert them to JPEG or PNG: {some_of(sorted(skipped), 3)}")
    if not found:
        raise UserError(f"{folder} holds no JPEG, PNG, WebP, BMP or TIFF images. Check the path.")
    return pd.DataFrame(sorted(found), columns=["path", "name"], dtype=object)


def find(root: Path, *names: str) -> Path:
    """The first of `names` that is in `root`, or in just one folder below it, as archives often unpack."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder. Give the folder that the data set was unpacked into.")
    for name in names:
        if (root / name).exists():
            return root / name
    for name in names:
        below = sorted(
            path for path in root.glob(f"*/{name}") if not path.relative_to(root).parts[0].startswith(_LITTER)
        )
        if len(below) > 1:
            raise UserError(f"{root} holds {name} more than once: {some_of(below)}. Give the data set's own folder.")
        if below:
            return below[0]
    raise UserError(f"{root} holds no {' or '.join(names)}. Give the folder that the data set was unpacked into.")


def read_list(file: Path, columns: list[str], separator: str | None = None) -> pd.DataFrame:
    """The first cells of each line of a list file that has no header."""
    rows = []
    for number, line in enumerate(file.read_text(encoding="utf-8-sig", errors="replace").splitlines(), start=1):
        if cells := line.strip() and line.strip().split(separator):
            if len(cells) < len(columns):
                raise UserError(f"{file}, line {number}, should hold {', '.join(columns)}. Download the list again.")
            rows.append(cells[: len(columns)])
    if not rows:
        raise UserError(f"{file} is empty. Download it again.")
    return pd.DataFrame(rows, columns=columns, dtype=object)
