"""CSV files as spreadsheets save and open them."""

import csv
import re
import warnings
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from rvsl.errors import UserError, some_of
from rvsl.files import atomic_write

_SEPARATORS = ",;\t|"
_HEADER_LINES = 50
_FORMULA_START = r"'*[=+\-@]"
_RAW_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # as written for a file name that is not UTF-8


def plain_name(text: str) -> str:
    """' Vehicle ID' -> 'vehicle_id'."""
    return re.sub(r"[\s-]+", "_", text.strip().lower())


def read_spreadsheet(file: Path, is_header: Callable[[list[str]], bool], wanted: str, remedy: str = "") -> pd.DataFrame:
    """Read a UTF-8 table. Cells stay text; the index is the line number.

    `is_header` recognises the header by its plain names, and `wanted` says in words what it looks for.
    """
    try:
        line, separator, names = _find_header(file, is_header, wanted, remedy)
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            rows = pd.read_csv(
                file,
                sep=separator,
                skiprows=line,
                names=range(len(names) + 1),  # one more than the header, to catch surplus cells
                index_col=False,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                encoding="utf-8-sig",
            )
    except UnicodeDecodeError as error:
        raise UserError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (pd.errors.ParserError, pd.errors.ParserWarning, csv.Error) as error:
        raise UserError(f"{file} has a row that does not fit its header; check its quotes. {error}".strip()) from error
    rows.index += line + 1
    for column in rows:
        cleaned = {cell: _clean(cell) for cell in rows[column].unique() if cell != _clean(cell)}
        if cleaned:
            rows[column] = rows[column].map(cleaned).fillna(rows[column])
    surplus = rows.index[rows.pop(len(names)) != ""]
    if len(surplus):
        raise UserError(
            f"{file}, line {surplus[0]}, has more cells than the header. Quote cells that hold {separator!r}."
        )
    rows = rows[(rows != "").any(axis=1)]
    rows = rows.drop(columns=[place for place, name in enumerate(names) if not name and (rows[place] == "").all()])
    return rows.rename(columns=lambda place: names[place] or f"column_{place + 1}")


def write_spreadsheet(rows: pd.DataFrame, file: Path) -> None:
    with atomic_write(file) as stream:
        to_csv(rows, stream)


def to_csv(rows: pd.DataFrame, stream: BinaryIO) -> None:
    """An apostrophe, which `read_spreadsheet` removes, keeps text from opening as a formula."""
    rows = rows.copy()
    for column in rows.select_dtypes(exclude=["number", "bool"]):
        rows[column] = rows[column].mask(rows[column].str.match(_FORMULA_START), lambda cells: "'" + cells)
    rows.to_csv(stream, index=False, errors="backslashreplace")


def _clean(cell: str) -> str:
    cell = cell.strip()
    if "\\udc" in cell:
        cell = _RAW_BYTE.sub(lambda found: chr(int(found[1], 16)), cell)
    return cell[1:] if cell.startswith("'") and re.match(_FORMULA_START, cell) else cell


def _find_header(
    file: Path, is_header: Callable[[list[str]], bool], wanted: str, remedy: str
) -> tuple[int, str, list[str]]:
    """The header's line number, separator and column names. Titles and empty rows may stand above it."""
    widest: list[str] = []
    with file.open(encoding="utf-8-sig") as stream:
        for number, line in enumerate(islice(stream, _HEADER_LINES), start=1):
            for separator in _SEPARATORS:
                names = [
                    plain_name(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                ]
                if is_header(names):
                    repeated = [name for name in names if name and names.count(name) > 1]
                    if repeated:
                        raise UserError(f"{file}, line {number}, has the column '{repeated[0]}' twice. Keep one.")
                    return number, separator, names
                widest = max(widest, list(filter(None, names)), key=len)
    seen = f"Its columns seem to be {some_of(widest, 20)}. {remedy}" if widest else "Add one."
    raise UserError(f"{file} has no header with {wanted}. {seen}".strip())
