"""One picture of images above what was made from them."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from rvsl.data.images import load_pixels, save_image
from rvsl.data.samplers import evenly_spaced

_CELL, _CAPTION, _COLUMNS, _PAIRS = 128, 24, 8, 24


def write_contact_sheet(pairs: Sequence[tuple[str, str, str]], file: Path) -> None:
    """Show an evenly spaced few of `pairs`, each two paths and a caption."""
    pairs = pairs[evenly_spaced(len(pairs), _PAIRS)]
    height = 2 * _CELL + _CAPTION
    sheet = Image.new("RGB", (_CELL * min(_COLUMNS, len(pairs)), height * -(-len(pairs) // _COLUMNS)), "white")
    for index, (*paths, caption) in enumerate(pairs):
        left, top = index % _COLUMNS * _CELL, index // _COLUMNS * height
        for level, path in enumerate(paths):
            sheet.paste(Image.fromarray(load_pixels(path, _CELL - 2)), (left + 1, top + level * _CELL + 1))
        ImageDraw.Draw(sheet).text((left + 4, top + 2 * _CELL + 2), caption, "black", font_size=13)
    save_image(sheet, file)
