"""Matching a manifest's columns to the table's, so that none that matters goes unread."""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher

import pandas as pd

from rvsl.data.spreadsheet import plain_name
from rvsl.data.table import COLUMNS, PART_OF_SPLIT
from rvsl.errors import some_of
from rvsl.labels import label_text, rounded_labels

ABSENT = "none"  # as a column's name in the settings: the file has no such column
LABEL_COLUMNS = ("vehicle_id", "camera_id", "view", "track_id")
_SAMPLE = 20_000  # rows
_PLACEHOLDER = re.compile(r"nan|none|null|n/a|<na>|unknown|-1|[-?]+|#+|#[a-z/0]+[!?]|#n/a", re.IGNORECASE)


def rename_columns(rows: pd.DataFrame, names: Mapping[str, str], key: str) -> tuple[pd.DataFrame, list[str]]:
    """Apply the setting `key`, which gives the file's name for some of our columns. Also returns any problems."""
    names = {column: plain_name(name) for column, name in names.items()}
    given = {column: name for column, name in names.items() if name != ABSENT}
    problems = [
        f"{key}.{column}={name}, but its columns are {', '.join(rows)}"
        for column, name in given.items()
        if name not in rows
    ]
    kept = rows.drop(columns=[*names, *given.values()], errors="ignore")
    return kept.assign(**{column: rows[name] for column, name in given.items() if name in rows}), problems


def unread_problems(rows: pd.DataFrame, settled: set[str], key: str) -> list[str]:
    """Unread columns that may be one of ours under another name. Only `settled` ones are known to be absent."""
    problems = []
    rows = rows.head(_SAMPLE)
    for column in COLUMNS:
        if column in settled or (column in rows and (rows[column] != "").any()):
            continue
        if suspects := [name for name in rows if name not in COLUMNS and _could_be(column, name, rows)]:
            values = some_of(rows[suspects[0]].unique().tolist(), 3)
            problems.append(
                f"it has no {column}, and the unread column '{suspects[0]}' ({values}) could be that"
                + (f", as could {some_of(suspects[1:])}" if suspects[1:] else "")
                + f". Rename it to '{column}', or set {key}.{column}={suspects[0]}; if not, set {key}.{column}={ABSENT}"
            )
    return problems


def tidy_labels(labels: pd.Series) -> tuple[pd.Series, list[str]]:
    """A label column with one spelling for each id, and the problems that would merge or split ids."""
    spellings = {label: label_text(label) for label in labels.unique()}
    if any(label != text for label, text in spellings.items()):
        labels = labels.map(spellings).astype(object)
    distinct = [label for label in dict.fromkeys(spellings.values()) if label]

    def at(label: str) -> str:
        return f"'{label}' on line {labels.index[labels == label][0]}"

    problems = []
    if rounded := rounded_labels(distinct):
        problems.append(
            f"{labels.name} {at(rounded[0])} is a long number that a spreadsheet rounded, which merges ids. Export "
            "the file again with that column as text"
        )
    first: dict[str, str] = {}
    for label in distinct:
        # Between digits a separator matters: 1_11 is not 11_1.
        loose = re.sub(r"(?<=[^\W\d_])[\s_-]+|[\s_-]+(?=[^\W\d_])", "", label).casefold()
        if first.setdefault(loose, label) != label:
            problems.append(
                f"{labels.name} {at(first[loose])} and {at(label)} differ only in case or spacing. Spell each id one "
                "way, or make different ones differ more"
            )
            break
    if labels.name in ("vehicle_id", "track_id") and (unknown := placeholders(labels)):
        problems.append(
            f"{labels.name} {at(unknown[0])} would make one vehicle of all such rows. Leave unknown ids empty"
        )
    return labels, problems


def placeholders(vehicles: pd.Series) -> list[str]:
    """Ids that only say that there is none."""
    return list(filter(_PLACEHOLDER.fullmatch, vehicles[vehicles.duplicated()].unique()))


def _could_be(column: str, name: str, rows: pd.DataFrame) -> bool:
    """Whether the column `name` holds what `column` would, going by its values and how they fall on the vehicles."""
    cells = rows[name][rows[name] != ""]
    values = pd.Series(cells.unique(), dtype=object).map(plain_name)
    if cells.empty:
        return False
    stem = column.removesuffix("_id").removesuffix("_path")
    alike = any(
        word.startswith(stem[:3]) or SequenceMatcher(None, word, stem).ratio() >= 0.8
        for word in re.findall(r"[^\W\d_]+", name)
    )
    are_files = values.str.contains(r"\.[a-z]\w{2,3}$").all()
    are_labels = not are_files and len(cells) >= len(rows) / 2 and not values.str.match(r"-?\d+[.,]\d*[1-9]").any()
    match column:
        case "vehicle_id":
            return are_labels and (alike or 1 < len(values) <= 0.9 * len(cells))
        case "camera_id":  # A few cameras see many vehicles, and a vehicle passes more than one.
            vehicles = rows.get("vehicle_id", pd.Series("", rows.index))[cells.index]
            varies = cells[vehicles != ""].groupby(vehicles).nunique().gt(1).mean() > 0.2
            few = len(values) <= min(2 * len(cells) ** 0.5, len(cells) / 2)
            return are_labels and ((alike and (few or len(cells) < 3)) or (varies and (few or alike)))
        case "split":
            words = {word for split in PART_OF_SPLIT for word in split.split("_")} | {"probe"}
            said = values.map(lambda value: value.startswith(tuple(words)))
            initials = set(values) <= {word[0] for word in words} and len(values) > 1
            return len(values) <= 8 and (said.mean() >= 0.5 or initials or alike or any(w in name for w in words))
        case "domain":
            return len(values) <= 8 and values.str.contains("haz|fog|mist|synth|render|real_").any()
        case "view" | "time":  # Whatever needs these says so when it lacks them.
            return False
        case "track_id":
            return are_labels and name.startswith(("track", "trk"))
    return alike and are_files
