"""One picture of clear images above their hazy twins."""

from pathlib import Path

import pandas as pd
from PIL import Image, ImageDraw

from rvsl.data.images import load_pixels
from rvsl.files import atomic_write

_CELL, _CAPTION, _COLUMNS, _PAIRS = 128, 24, 8, 24


def write_contact_sheet(rows: pd.DataFrame, file: Path) -> None:
    """Show evenly spaced rows, which have `path`, `hazy_path`, `beta` and `airlight`."""
    rows = rows.iloc[:: max(1, len(rows) // _PAIRS)].head(_PAIRS)
    height = 2 * _CELL + _CAPTION
    sheet = Image.new("RGB", (_CELL * min(_COLUMNS, len(rows)), height * -(-len(rows) // _COLUMNS)), "white")
    for index, row in enumerate(rows.itertuples()):
        left, top = index % _COLUMNS * _CELL, index // _COLUMNS * height
        for level, path in enumerate((row.path, row.hazy_path)):
            sheet.paste(Image.fromarray(load_pixels(path, _CELL - 2)), (left + 1, top + level * _CELL + 1))
        caption = f"beta {row.beta:.1f}, A {row.airlight:.2f}"
        ImageDraw.Draw(sheet).text((left + 4, top + 2 * _CELL + 2), caption, "black", font_size=13)
    with atomic_write(file) as stream:
        sheet.save(stream, "JPEG", quality=90)
