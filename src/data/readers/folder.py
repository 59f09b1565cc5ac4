"""Folders that carry their labels in sub-folder or file names."""

import logging
import re
from pathlib import Path

import pandas as pd

from rvsl.data.columns import placeholders
from rvsl.data.guesses import Agreement, agreement
from rvsl.data.readers.listing import list_images
from rvsl.errors import UserError, some_of
from rvsl.settings import Labels

log = logging.getLogger(__name__)

JUNK = "-1"
_MARKET_NAME = r"(?:^|/)(-?\d+)_c0*(\d+)[^/]*$"
_CAMERA = r"(?:^|[/_\- ])c(?:am|amera)?[_\- ]?0*(\d+)(?=[/_\-. s])"
_MONTH, _DAY = "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_DATE = rf"(?<!\d)(?:20[0-4]\d([-_.]?){_MONTH}\1{_DAY}|\d\d?([-_.])\d\d?\2(?:20[0-4]\d)(?!\d))"
_SPLIT_FOLDERS = {
    "train": ("train", "training", "bounding_box_train", "image_train"),
    "val": ("val", "valid", "validation"),
    "val_query": ("val_query",),
    "val_gallery": ("val_gallery",),
    "test": ("test", "testing"),
    "query": ("query", "probe", "image_query"),
    "gallery": ("gallery", "bounding_box_test", "image_test"),
}
_SPLIT_OF_FOLDER = {folder: split for split, folders in _SPLIT_FOLDERS.items() for folder in folders}


def market_labels(names: pd.Series) -> pd.DataFrame:
    """The vehicle and camera of names such as 0377_c2s1_084512_01.jpg; "" for any other name."""
    return names.str.extract(_MARKET_NAME, flags=re.IGNORECASE).fillna("").set_axis(["vehicle_id", "camera_id"], axis=1)


def read_folder(
    folder: Path, labels: Labels, key: str, leave_out: tuple[Path, ...] = (), needs_labels: bool = False
) -> pd.DataFrame:
    """List a folder and label its images. `key` is the setting that `labels` came from.

    Under "auto", names that the images do not bear out are no labels, which is an error if it `needs_labels`.
    """
    rows = list_images(folder)
    rows = rows[~rows.path.str.startswith(tuple(str(inner / "_")[:-1] for inner in leave_out if inner != folder))]
    if labels == "none" or rows.empty:
        return rows.assign(vehicle_id="")
    split, names = _split_folders(rows.name, folder)
    by_name = market_labels(names)
    by_folder = names.str.extract(r"^([^/]+)/(.*)").fillna("").set_axis(["vehicle_id", "rest"], axis=1)
    guessed = labels == "auto"
    if guessed:
        labels = _choose_labels(rows.path, by_folder.vehicle_id, by_name.vehicle_id, folder, key)
    if labels == "folders":
        cameras = by_folder.rest.str.extract(_CAMERA, flags=re.IGNORECASE)[0].fillna("")
        rows = rows.assign(vehicle_id=by_folder.vehicle_id, camera_id=cameras, split=split)
    else:
        rows = rows.join(by_name).assign(split=split)
    rows = rows[rows.vehicle_id != JUNK]
    source, labelled = "sub-folders" if labels == "folders" else "file names", rows[rows.vehicle_id != ""]
    if labelled.empty:
        return rows
    if guessed and (doubt := _doubt(labelled, by_folder.rest[labelled.index] if labels == "folders" else None)):
        finding = f"The {source} in {folder} ({some_of(labelled.vehicle_id.unique().tolist(), 3)}) {doubt}"
        if needs_labels:
            raise UserError(
                f"{finding}. Give each vehicle a sub-folder of its own, or pass unlabelled images as data.real_hazy "
                f"or data.real_clear. If they are vehicles after all, set {key}={labels}."
            )
        log.warning(f"{finding}, so its images count as unlabelled. If they are vehicles, set {key}={labels}.")
        return rows.assign(vehicle_id="")
    log.info(f"{folder}: {labelled.vehicle_id.nunique():,} vehicles, told apart by their {source}.")
    if guessed and (unknown := placeholders(labelled.vehicle_id)):
        log.warning(f"The images in {folder / unknown[0]} count as unlabelled.")
        return rows.assign(vehicle_id=rows.vehicle_id.mask(rows.vehicle_id.isin(unknown), ""))
    return rows


def with_cameras(rows: pd.DataFrame) -> pd.DataFrame:
    """Give an unlabelled folder's rows their cameras, if every name holds one, as cam3/1.jpg and 1_c3.jpg do."""
    cameras = rows.name.str.extract(_CAMERA, flags=re.IGNORECASE)[0]
    return rows.assign(camera_id=cameras) if (rows.vehicle_id == "").all() and cameras.notna().all() else rows


def _doubt(rows: pd.DataFrame, below: pd.Series | None) -> str:
    """Why the rows' ids are not vehicles, if they are not. `below` is each name within its vehicle's folder."""
    # A split may number its vehicles anew.
    sizes, alike = rows.vehicle_id.value_counts(), agreement(rows.path, rows.split + "/" + rows.vehicle_id)
    dates = [re.search(_DATE, name) for name in sizes.index]
    # A vehicle's name may hold a date, but not a date alone.
    if all(dates) and len({date[0] for date in dates if date}) == len(sizes) and not _proven(alike, sizes):
        return "are dates, not vehicles"
    if below is not None:
        inner = below.str.rpartition("/")[0]
        inner = inner.mask((inner + "/").str.contains(_CAMERA.replace(r"(\d+)", r"\d+"), case=False), "")
        folders = inner[inner != ""].groupby(rows.vehicle_id).nunique()
        if len(folders) > len(sizes) / 2 and folders.median() > max(2, len(sizes)) and not _proven(alike, sizes):
            return "each hold many folders, as classes or days hold tracks, and are not vehicles"
    if alike.refutes:
        return "are not vehicles: images under one name look no more alike than any others"
    if sizes.median() > (4 if len(sizes) < 4 else max(8, len(sizes))) and not _proven(alike, sizes):
        return "are few and large, like days, cameras or classes, and do not look like one vehicle each"
    return ""


def _proven(alike: Agreement, sizes: pd.Series) -> bool:
    """Two or three folders can differ in anything, such as night from day."""
    return len(sizes) > 3 and alike.confirms and alike.share >= 0.75


def _split_folders(names: pd.Series, folder: Path) -> tuple[pd.Series, pd.Series]:
    """Take folders such as train/ and query/ off the front of the names, as splits."""
    first, _, rest = (column for _, column in names.str.partition("/").items())
    split = first.str.lower().map(_SPLIT_OF_FOLDER).fillna("")
    if (split == "").all():
        return split, names
    if (split == "").any():
        raise UserError(
            f"{folder} has the split folder '{first[split != ''].iloc[0]}' beside '{first[split == ''].iloc[0]}'. "
            "Put every image in a split folder, or none."
        )
    if (split == "query").any():  # Beside queries, test/ is their gallery.
        split = split.replace("test", "gallery")
    return split, rest


def _choose_labels(paths: pd.Series, by_folder: pd.Series, by_name: pd.Series, folder: Path, key: str) -> Labels:
    if (by_folder == "").all():
        return "names"
    pairs = pd.DataFrame({"folder": by_folder, "name": by_name}).drop_duplicates()
    if (by_name == "").any() or (pairs.folder.is_unique and pairs.name.is_unique):
        return "folders"
    folders, names = agreement(paths, by_folder), agreement(paths, by_name)
    if folders.confirms != names.confirms:
        return "folders" if folders.confirms else "names"
    # As in AB123/1_c3.jpg, a number that starts again in every folder counts its images.
    firsts = pairs.name.map(int).groupby(pairs.folder).min()
    if len(firsts) > 1 and (firsts <= 1).all() and not names.confirms:
        return "folders"
    raise UserError(
        f"In {folder}, sub-folders and file names give different vehicles. Set {key}=folders or {key}=names."
    )
