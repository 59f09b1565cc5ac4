"""Reading and writing the manifest, the table as a CSV file."""

import os
from pathlib import Path

import pandas as pd

from rvsl.data.spreadsheet import plain_name, read_spreadsheet, write_spreadsheet
from rvsl.data.table import COLUMNS, PART_OF_SPLIT, PATH_COLUMNS, make_table
from rvsl.errors import UserError, some_of, stop_on
from rvsl.settings import DOMAINS

# Ignoring one of these would silently lose labels or the camera rule.
_MISNAMED = {
    "vehicle_id": ("id", "pid", "vid", "label", "identity", "vehicle", "vehicleid"),
    "camera_id": ("cam", "camid", "cam_id", "camera", "cameraid"),
}


def read_manifest(file: Path) -> pd.DataFrame:
    if not file.is_file():
        raise UserError(f"The manifest {file} is not a file. Set data.root to the CSV file itself.")
    rows = read_spreadsheet(file, lambda names: "path" in names, "a column named 'path'")
    problems = [
        f"the column '{name}' is not read; rename it to '{column}'"
        for column, names in _MISNAMED.items()
        for name in names
        if name in rows and column not in rows
    ]
    rows = rows.reindex(columns=COLUMNS, fill_value="")
    if rows.empty:
        problems.append("it lists no images")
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
    return make_table(rows)


def write_manifest(table: pd.DataFrame, file: Path) -> None:
    """Write the columns that hold anything."""
    write_spreadsheet(table.loc[:, (table != "").any()], file)


def resolve_paths(paths: pd.Series, folder: Path) -> pd.Series:
    """Make paths absolute, with either kind of separator. This works on text: `Path` is 10 times slower."""
    root = str(folder)
    resolved = [os.path.normpath(os.path.join(root, path.replace("\\", "/"))) if path else "" for path in paths]  # noqa: PTH118
    return pd.Series(resolved, index=paths.index, dtype=object)
