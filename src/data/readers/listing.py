"""Finding images and list files on disk."""

import logging
import os
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from rvsl.data.images import EXTENSIONS, open_image
from rvsl.errors import UserError, some_of

log = logging.getLogger(__name__)

# Where PyArrow is installed, pandas would keep text in it, and it cannot hold a file name that is not UTF-8.
pd.set_option("mode.string_storage", "python")

_LITTER = (".", "__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


class NoImages(UserError):
    """A folder or a manifest is empty."""


def name_key(name: str) -> str:
    """Sorts as people do, with frame 9 before frame 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def list_images(folder: Path) -> pd.DataFrame:
    """Every image below a folder, sorted: `path`, and `name` relative to the folder with forward slashes."""
    rows, left_out = survey(folder)
    for message in left_out:
        log.warning(message)
    return rows


def survey(folder: Path) -> tuple[pd.DataFrame, list[str]]:
    """`list_images`, and messages that account for everything else in the folder."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Check the path.")
    entries, unreadable = walk(folder)
    found, others = [], Counter[str]()
    for entry, name in entries:
        if is_image(entry):
            found.append((entry.path, name))
        else:
            others[Path(entry.name).suffix.lower() or "without an extension"] += 1
    left_out = [f"Left out folders that cannot be read: {some_of(sorted(unreadable), 3)}"] if unreadable else []
    if others:
        kinds = some_of([f"{count:,} {kind}" for kind, count in others.most_common()], 12)
        left_out.append(
            f"Left out {others.total():,} files in {folder} that are not images which Pillow reads: {kinds}. Convert "
            "any photographs or videos among them to JPEG or PNG crops, as `extract` does for videos."
        )
    if not found:
        raise NoImages(" ".join([f"{folder} holds no JPEG, PNG or other images. Check the path.", *left_out]))
    return pd.DataFrame(sorted(found), columns=["path", "name"], dtype=object), left_out


def walk(folder: Path) -> tuple[list[tuple[os.DirEntry, str]], list[str]]:
    """Every file below a folder but the system's litter, with its name there, and the folders that cannot be read."""
    found, unreadable = [], []

    def visit(directory: str, prefix: str, ancestors: tuple[str, ...]) -> None:
        real = os.path.realpath(directory)
        if real in ancestors:  # a link back up the tree
            return
        try:
            entries = [entry for entry in os.scandir(directory) if not entry.name.startswith(_LITTER)]
        except OSError as error:
            unreadable.append(f"{directory} ({error.strerror})")
            return
        for entry in entries:
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
                visit(entry.path, f"{prefix}{entry.name}/", (*ancestors, real))
            else:
                found.append((entry, prefix + entry.name))

    visit(str(folder), "", ())
    return found, unreadable


def is_image(entry: os.DirEntry) -> bool:
    if entry.name.lower().endswith(EXTENSIONS):
        return entry.is_symlink() or entry.is_file()  # A broken link is reported later; a pipe would never end.
    if "." in entry.name or not os.path.isfile(entry):  # noqa: PTH113
        return False
    try:
        with open_image(entry.path):
            return True
    except UserError:
        return False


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
