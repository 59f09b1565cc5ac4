"""Reading and writing the manifest, the table as a CSV file."""

import logging
import os
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from rvsl.data.columns import LABEL_COLUMNS, rename_columns, tidy_labels, unread_problems
from rvsl.data.readers.listing import NoImages
from rvsl.data.spreadsheet import plain_name, read_spreadsheet, write_spreadsheet
from rvsl.data.table import COLUMNS, ORIGIN, PART_OF_SPLIT, PATH_COLUMNS, make_table
from rvsl.data.times import time_problems
from rvsl.errors import UserError, some_of, stop_on
from rvsl.settings import DOMAINS

log = logging.getLogger(__name__)


def read_manifest(file: Path, names: Mapping[str, str] | None = None, settled: Collection[str] = ()) -> pd.DataFrame:
    """A user's manifest. `names` is `data.columns`; `settled` columns have their values from elsewhere."""
    rows = read_rows(file, names or {}, "data.columns")
    stop_on(unread_problems(rows, {*(names or ()), *settled}, "data.columns"), str(file))
    if unread := [name for name in rows if name not in COLUMNS]:
        log.warning(f"Columns of {file} that are not read: {', '.join(unread)}. data.columns.NAME=COLUMN reads one.")
    return make_table(rows)


def read_saved_manifest(file: Path) -> pd.DataFrame:
    """A run's own manifest, with its ids exactly as the run knew them."""
    return make_table(read_rows(file, {}, "data.columns", tidy=False))


def read_rows(file: Path, names: Mapping[str, str], key: str, tidy: bool = True) -> pd.DataFrame:
    """The table's columns, checked, and then the file's others. `key` is the setting that `names` came from."""
    if not file.is_file():
        raise UserError(f"The manifest {file} is not a file. Set data.root to the CSV file itself.")
    path = plain_name(names.get("path", "path"))
    remedy = f"Rename the one with the image files, or set {key}.path=COLUMN."
    rows = read_spreadsheet(file, lambda found: path in found, f"a column named '{path}'", remedy)
    rows, problems = rename_columns(rows, names, key)
    if set(ORIGIN) <= set(rows):
        rows = rows.drop(columns=ORIGIN)
    rows = rows.reindex(columns=[*COLUMNS, *rows.columns.difference(COLUMNS, sort=False)], fill_value="")
    for column in LABEL_COLUMNS if tidy else ():
        rows[column], own = tidy_labels(rows[column])
        problems += own
    problems += [f"{problem}, or set {key}.time=none" for problem in time_problems(rows.time)]
    if rows.empty:
        raise NoImages(f"{file} has a problem: it lists no images.")
    if (rows.path == "").any():
        problems.append(f"the path is empty on line {some_of(rows.index[rows.path == ''].tolist())}")
    for column, allowed in (("domain", DOMAINS), ("split", tuple(PART_OF_SPLIT))):
        rows[column] = rows[column].map({value: plain_name(value) for value in rows[column].unique()})
        wrong = rows[column][~rows[column].isin([*allowed, ""])].drop_duplicates()
        if len(wrong):
            found = some_of([f"'{value}' on line {line}" for line, value in wrong.items()])
            problems.append(f"unknown {column} {found}; use {', '.join(allowed)}")
    stop_on(problems, str(file))
    for column in PATH_COLUMNS:
        rows[column] = resolve_paths(rows[column], file.parent)
    return rows


def write_manifest(table: pd.DataFrame, file: Path) -> None:
    """Write the columns that hold anything."""
    write_spreadsheet(table.loc[:, (table != "").any()], file)


def resolve_paths(paths: pd.Series, folder: Path) -> pd.Series:
    """Make paths absolute, with either kind of separator. This works on text: `Path` is 10 times slower."""
    root = str(folder)
    resolved = [os.path.normpath(os.path.join(root, path.replace("\\", "/"))) if path else "" for path in paths]  # noqa: PTH118
    return pd.Series(resolved, index=paths.index, dtype=object)
