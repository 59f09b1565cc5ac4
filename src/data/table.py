"""The table that describes every data set: one row per image, all cells text, "" where unknown."""

import hashlib
import logging
import os

import numpy as np
import pandas as pd

from rvsl.data.guesses import look_hazy
from rvsl.errors import UserError, some_of
from rvsl.files import digest, encodable
from rvsl.settings import Domain, Stream

log = logging.getLogger(__name__)

PATH_COLUMNS = ["path", "hazy_path", "depth_path", "mask_path"]
COLUMNS = ["path", "vehicle_id", "camera_id", "domain", "split", *PATH_COLUMNS[1:], "view", "track_id", "time"]
ORIGIN = ["source", "frame", "left", "top", "width", "height"]  # where `extract` took a crop from

# Each evaluation part's query and gallery splits. A row may also name the part alone, and have its side drawn.
SIDES = {"val": ("val_query", "val_gallery"), "test": ("query", "gallery")}
PART_OF_SPLIT = {"train": "train"} | {split: part for part, sides in SIDES.items() for split in (part, *sides)}
PART_NAMES = {"train": "training", "val": "validation", "test": "test"}

_COMPRESSED = (".jpg", ".jpeg", ".jfif", ".png", ".webp")

HAZY: tuple[Stream, ...] = ("real_hazy", "synthetic")  # domains that are seen in haze
CLEAR: tuple[Stream, ...] = ("synthetic", "real_clear")  # domains whose files are clear


def make_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Give rows exactly the table's columns."""
    return rows.reindex(columns=COLUMNS).astype(object).fillna("").reset_index(drop=True)


def fill_domains(table: pd.DataFrame, domain: Domain | None) -> pd.DataFrame:
    """Give rows without a domain `domain`, or else the one that their images show."""
    unset = table.domain == ""
    if not unset.any():
        return table
    if domain is None and (table.vehicle_id == "").all():
        domain = "real_hazy"
    if domain is None:
        distractor = table.split.isin([gallery for _, gallery in SIDES.values()])
        unlabelled = table.path[unset & (table.vehicle_id == "") & ~distractor].tolist()
        if unlabelled:
            raise UserError(
                f"{len(unlabelled):,} images have neither a vehicle_id nor a domain: {some_of(unlabelled, 3)}. "
                "Label them, or set data.domain=real_hazy or data.domain=real_clear."
            )
        if look_hazy(table.path[unset]):
            log.warning(
                f"{unset.sum():,} labelled images look hazy already, so they count as real_hazy and get no synthetic "
                "haze. If they are clear, set data.domain=synthetic."
            )
            domain = "real_hazy"
        else:
            log.info(f"Taking {unset.sum():,} labelled images to be clear, and adding synthetic haze to them.")
    return table.assign(domain=table.domain.mask(unset, domain or "synthetic"))


def parts(table: pd.DataFrame) -> pd.Series:
    """Each row's "train", "val" or "test"; NaN where it has no split yet."""
    return table.split.map(PART_OF_SPLIT)


def is_reviewed(table: pd.DataFrame) -> bool:
    """Whether it is as `serve` saves answers: all real haze and all for training, with labels on only a part."""
    labelled = table.vehicle_id != ""
    return bool((table.split == "train").all() and (table.domain == "real_hazy").all() and 0 < labelled.mean() < 1)


def viewpoints(table: pd.DataFrame) -> pd.Series:
    """What the camera rule goes by: the camera or, where `mark_passes` has found one in its place, the pass."""
    return table.get("viewpoint", table.camera_id)


def pass_numbers(rows: pd.DataFrame) -> np.ndarray:
    """Number the passes from 0, in order of appearance. An image without a `track_id` is a pass of its own."""
    alone = np.where(rows.track_id == "", np.arange(len(rows)), -1)
    return rows.groupby([rows.camera_id.to_numpy(), rows.track_id.to_numpy(), alone], sort=False).ngroup().to_numpy()


def evaluation_rows(table: pd.DataFrame, part: str) -> dict[str, pd.DataFrame]:
    """The rows of "val" or "test" by domain, the haziest domain first, with a column `is_query`."""
    rows = table[table.split.isin(SIDES[part])]
    rows = rows.assign(is_query=rows.split == SIDES[part][0])
    by_domain = {domain: rows[rows.domain == domain] for domain in ("real_hazy", "synthetic", "real_clear", "rendered")}
    return {domain: rows for domain, rows in by_domain.items() if len(rows)}


def validation_rows(table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    """The domain that chooses the best checkpoint and sets its threshold, with its rows: the haziest one."""
    return next(iter(evaluation_rows(table, "val").items()))


def fingerprint(table: pd.DataFrame, with_validation: bool = False) -> str:
    """Name a data set by its files, its labels and its test split, wherever it lies.

    Methods may hold out different validation vehicles and still be compared, so that split counts only on request.
    """
    files = table[PATH_COLUMNS].map(_name_and_content)
    # Columns that are newer than stored runs count only where they are used, so that those keep their names.
    unused = [column for column in ("track_id", "time") if (table[column] == "").all()]
    labels = table[[column for column in COLUMNS if column not in PATH_COLUMNS + unused]].assign(
        split=table.split.where((parts(table) == "test") | with_validation, "")
    )
    rows = pd.util.hash_pandas_object(files.join(labels).map(encodable), index=False)
    return hashlib.sha256(rows.sort_values().to_numpy().tobytes()).hexdigest()[:12]


def _name_and_content(path: str) -> str:
    """A compressed file's length follows from its content. Any other's does not, so its bytes are hashed."""
    try:
        name = path and f"{os.path.basename(path)} {os.path.getsize(path)}"  # noqa: PTH119, PTH202
        return name if not path or path.lower().endswith(_COMPRESSED) else f"{name} {digest(path)}"
    except OSError, ValueError:  # The check before a run reports it.
        return path


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """Vehicles, images and cameras for each domain and split."""
    known = table[["domain", "split"]].assign(
        vehicles=table.vehicle_id.mask(table.vehicle_id == ""), cameras=table.camera_id.mask(table.camera_id == "")
    )
    counts = known.groupby(["domain", "split"]).agg(
        vehicles=("vehicles", "nunique"), images=("split", "size"), cameras=("cameras", "nunique")
    )
    order = list(PART_OF_SPLIT)
    return counts.reset_index().sort_values(
        ["domain", "split"], key=lambda column: column.map(order.index) if column.name == "split" else column
    )
