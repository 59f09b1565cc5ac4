"""Rank strips: a query and its nearest images. A run keeps a few, so that `report` needs no access to the data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from rvsl.data.images import load_rgb, save_image
from rvsl.errors import UserError

_TILE = 96


class Shown(NamedTuple):
    """One picture of a rank strip."""

    image: Image.Image
    name: str
    label: str
    distance: float
    correct: bool


def load_or_blank(path: str) -> Image.Image:
    """A camera's file may go at any time."""
    try:
        return load_rgb(path)
    except UserError:
        return Image.new("RGB", (1, 1), "white")


def strips_file(folder: Path, domain: str) -> Path:
    return folder / f"ranked_{domain}.jpg"


def save_strips(strips: Sequence[Sequence[Shown]], file: Path) -> list[list[dict[str, Any]]]:
    """Save the pictures as one sheet, and return the rest of what `load_strips` needs."""
    sheet = Image.new("RGB", (_TILE * max(map(len, strips)), _TILE * len(strips)))
    for row, strip in enumerate(strips):
        for column, shown in enumerate(strip):
            sheet.paste(shown.image.resize((_TILE, _TILE)), (column * _TILE, row * _TILE))
    save_image(sheet, file)
    return [[dict(zip(Shown._fields[1:], shown[1:], strict=True)) for shown in strip] for strip in strips]


def load_strips(facts: Sequence[Sequence[dict[str, Any]]], file: Path) -> list[list[Shown]]:
    sheet = load_rgb(file)
    return [
        [
            Shown(sheet.crop((column * _TILE, row * _TILE, (column + 1) * _TILE, (row + 1) * _TILE)), **own)
            for column, own in enumerate(strip)
        ]
        for row, strip in enumerate(facts)
    ]
