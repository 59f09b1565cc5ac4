"""Folders that carry their labels in sub-folder or file names."""

import logging
import re
from pathlib import Path

import pandas as pd

from rvsl.data.readers.listing import list_images
from rvsl.errors import UserError
from rvsl.settings import Labels

log = logging.getLogger(__name__)

JUNK = "-1"
_MARKET_NAME = r"(?:^|/)(-?\d+)_c0*(\d+)[^/]*$"
_CAMERA = r"(?:^|[/_\- ])c(?:am|amera)?[_\- ]?0*(\d+)(?=[/_\-. s])"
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


def read_folder(folder: Path, labels: Labels, key: str, leave_out: tuple[Path, ...] = ()) -> pd.DataFrame:
    """List a folder and label its images. `key` is the setting that `labels` came from."""
    rows = list_images(folder)
    rows = rows[~rows.path.str.startswith(tuple(str(inner / "_")[:-1] for inner in leave_out if inner != folder))]
    if labels == "none" or rows.empty:
        return rows.assign(vehicle_id="")
    split, names = _split_folders(rows.name, folder)
    by_name = market_labels(names)
    by_folder = names.str.extract(r"^([^/]+)/(.*)").fillna("").set_axis(["vehicle_id", "rest"], axis=1)
    if labels == "auto":
        labels = _choose_labels(by_folder.vehicle_id, by_name.vehicle_id, folder, key)
    if labels == "folders":
        cameras = by_folder.rest.str.extract(_CAMERA, flags=re.IGNORECASE)[0].fillna("")
        rows = rows.assign(vehicle_id=by_folder.vehicle_id, camera_id=cameras, split=split)
    else:
        rows = rows.join(by_name).assign(split=split)
    rows = rows[rows.vehicle_id != JUNK]
    if vehicles := len(set(rows.vehicle_id) - {""}):
        source = "sub-folders" if labels == "folders" else "file names"
        log.info(f"{folder}: {vehicles:,} vehicles, told apart by their {source}. If that is wrong, set {key}.")
    return rows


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


def _choose_labels(by_folder: pd.Series, by_name: pd.Series, folder: Path, key: str) -> Labels:
    if (by_folder == "").all():
        return "names"
    pairs = pd.DataFrame({"folder": by_folder, "name": by_name}).drop_duplicates()
    if (by_name != "").all() and not (pairs.folder.is_unique and pairs.name.is_unique):
        raise UserError(
            f"In {folder}, sub-folders and file names give different vehicles. Set {key}=folders or {key}=names."
        )
    return "folders"
