"""Laying the user's boxes on a clip: which files are its own, which frame a box is in, and whether it fits."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from rvsl.data.readers.listing import walk
from rvsl.errors import UserError, some_of
from rvsl.footage.box_files import CORNERS, NAME_FILES, read_boxes
from rvsl.footage.clips import Clip
from rvsl.footage.frames import Footage

_VEHICLE = re.compile(
    r"(^|[\W_])(car|truck|bus|van|minibus|minivan|motorcycle|motorbike|motor|scooter|moped|lorry|pickup|suv|sedan|"
    r"hatchback|taxi|trailer|tractor|ambulance|vehicle)(e?s)?($|[\W_])"
)
_SMALLEST = 4  # pixels
_UNSURE = 0.25


class BoxFiles(NamedTuple):
    files: list[Path]
    per_frame: bool


def is_vehicle(kind: str, classes: Collection[str] | None) -> bool:
    return kind.casefold() in map(str.casefold, classes) if classes else bool(_VEHICLE.search(kind.casefold()))


def find_box_files(detections: Path, clips: list[Clip]) -> dict[str, BoxFiles]:
    if detections.is_file():
        if len(clips) > 1:
            raise UserError(
                f"detections is one file, and the source has {len(clips)} clips. Give a folder with a file for each, "
                f"such as {clips[0].name}.txt."
            )
        return {clips[0].name: BoxFiles([detections], detections.suffix.lower() == ".xml")}
    if not detections.is_dir():
        raise UserError(f"{detections} does not exist. Give a file or a folder of boxes, or leave detections out.")
    files = {
        name.casefold(): Path(entry)
        for entry, name in sorted(walk(detections)[0], key=lambda found: found[1])
        if name.lower().endswith((".txt", ".csv", ".json", ".xml")) and entry.name not in NAME_FILES
    }
    # A clip also goes by its file's name and by its camera's, unless another clip does too.
    aliases = {clip.name: dict.fromkeys([clip.name, clip.name.rpartition("/")[2], clip.camera, ""]) for clip in clips}
    uses = Counter(name for own in aliases.values() for name in own)
    found = {
        clip.name: _own_files(clip, [name.casefold() for name in aliases[clip.name] if uses[name] == 1], files)
        for clip in clips
    }
    if missing := [name for name, own in found.items() if not own.files]:
        raise UserError(
            f"{detections} has no boxes for {some_of(missing)}. Add {missing[0]}.txt (MOT), {missing[0]}.json (COCO) "
            f"or a folder {missing[0]} with a YOLO or VOC file for each frame. An empty file means no vehicles."
        )
    return found


def placed_boxes(
    found: BoxFiles, clip: Clip, footage: Footage, classes: Collection[str] | None, first_frame: int | None
) -> tuple[pd.DataFrame, list[str]]:
    """The `frame` from 0, `track`, `score` and corners in pixels, by frame; and notes for the user."""
    files, per_frame = found
    rows, where = read_boxes(files, per_frame), files[0].parent if per_frame else files[0]
    if rows.empty:
        return rows.astype({"frame": int}), [f"{where} holds no boxes."]
    frames, notes = _frames(rows.frame, [file.name for file in files] * per_frame, clip, first_frame, where)
    if footage.count and frames.max() > footage.count - bool(clip.images):  # A tool may see one more frame in a video.
        raise UserError(
            f"{where} has boxes for {frames.max() + 1:,} frames, and {clip.path} has {footage.count:,}. Give the boxes "
            "of this very clip."
        )
    rows = rows.assign(frame=frames, kind=rows.kind.fillna(""))

    kinds = rows.kind.value_counts()
    wanted = [kind for kind in kinds.index if is_vehicle(kind, classes)]
    counted = some_of([f"{count:,} of class '{kind}'" for kind, count in kinds.items() if kind not in wanted], 10)
    if classes and not wanted and (kinds.index == "").all():
        raise UserError(f"classes has no effect: {where} gives none. Leave it out.")
    if wanted or classes:
        rows, notes = rows[rows.kind.isin(wanted)], notes + [f"{where}: left out {counted}."] * bool(counted)
    elif len(kinds) > 1:
        notes.append(f"{where} does not say which classes are vehicles, so all are kept: {counted}. Set classes=[...].")
    # In MOT's ground truth, 0 marks a box that is to be ignored. Some trackers write -1 for no confidence at all.
    unsure = (rows.score == 0) | rows.score.between(0, _UNSURE) & (rows.track == "")
    if unsure.any() and not unsure.all():
        rows = rows[~unsure]
        notes.append(f"{where}: left out {unsure.sum():,} boxes with a confidence of {_UNSURE} or less.")

    sizes = footage.sizes(rows.frame.to_numpy())
    scale = np.nan_to_num(sizes / rows[["across", "down"]].to_numpy(), nan=1, posinf=1)
    corners = rows[CORNERS].to_numpy() * np.tile(scale, 2)
    inside = corners.clip(0, np.tile(sizes, 2))
    sides, whole = inside[:, 2:] - inside[:, :2], (corners[:, 2:] - corners[:, :2]).prod(axis=1)
    sound = (sides >= _SMALLEST).all(axis=1)
    if len(rows) and (~sound | (sides.prod(axis=1) < whole / 2)).mean() > 0.5:
        raise UserError(
            f"Most boxes in {where} are empty, or lie outside the {sizes[0, 0]} x {sizes[0, 1]} frames of {clip.path}: "
            f"they reach to {corners[:, 2].max():.0f} x {corners[:, 3].max():.0f}. Give left, top, width and height in "
            "pixels of the upright frame."
        )
    if not sound.all():
        notes.append(f"{where}: left out {(~sound).sum():,} boxes outside the frame, or under {_SMALLEST} pixels.")
    rows = rows.assign(**dict(zip(CORNERS, inside.T, strict=True)))[sound].drop_duplicates()
    if rows[rows.track != ""].duplicated(["frame", "track"]).any():
        notes.append(f"{where} gives one id to several boxes of a frame, so its ids are not read as tracks.")
        rows = rows.assign(track="")
    return rows[["frame", "track", "score", *CORNERS]].sort_values("frame", kind="stable", ignore_index=True), notes


def _own_files(clip: Clip, names: list[str], files: dict[str, Path]) -> BoxFiles:
    """The name "" is the folder itself."""
    frames = {_stem(image).casefold() for image in clip.images}

    def is_of_a_frame(file: Path) -> bool:
        fits = file.stem.casefold() in frames if frames else file.stem[-1].isdigit()
        return fits and file.suffix.lower() in (".txt", ".xml")

    for name in names:
        folder = name and f"{name}/"
        whole = [f"{name}.txt", f"{name}.csv", f"{name}.json", f"{folder}gt/gt.txt", f"{folder}det/det.txt"]
        if single := [files[each] for each in whole if each in files]:
            return BoxFiles(single[:1], False)
        numbered = re.compile(rf"(.*/)?{re.escape(name)}[_\-]\d+\.(txt|xml)")  # as Ultralytics names them
        own = [file for each, file in files.items() if numbered.fullmatch(each)]
        own = own or [file for each, file in files.items() if each.startswith(folder)]
        if len(own) == 1 and not (frames and is_of_a_frame(own[0])) and name:
            return BoxFiles(own, False)
        if own := list(filter(is_of_a_frame, own)):  # Where there are both kinds, VOC's name their classes.
            return BoxFiles([file for file in own if file.suffix.lower() == ".xml"] or own, True)
    return BoxFiles([], False)


def _frames(
    given: pd.Series, listed: list[str], clip: Clip, first_frame: int | None, where: Path
) -> tuple[np.ndarray, list[str]]:
    """Each box's frame from 0: by its image's name where it has one, and else by the number that it ends with."""
    labels = pd.Series(list(dict.fromkeys([*given.unique(), *listed])), dtype=object)
    stems = labels.map(lambda label: _stem(label).casefold() if isinstance(label, str) else str(label))
    own = pd.Series([_stem(image).casefold() for image in clip.images], dtype=object)
    by_name = stems.map(dict(zip(own, own.index, strict=True)))
    if isinstance(labels[0], str) and by_name.notna().all():
        return given.map(dict(zip(labels, by_name, strict=True))).to_numpy(int), []
    numbers, named = (names.str.extract(r"(\d+)$")[0].astype(float) for names in (stems, own))
    if numbers.isna().any() or numbers.duplicated().any() or (isinstance(labels[0], str) and by_name.notna().any()):
        odd = labels[(numbers.isna() | numbers.duplicated()) if by_name.isna().all() else by_name.isna()].tolist()
        raise UserError(f"{where} has boxes for {some_of(odd, 3)}, which is no frame of {clip.path}. Remove them.")
    if numbers.isin(named).all() and named.is_unique and (named.diff().max() > 1 or named.min() > 1):
        numbers, first, notes = numbers.map(dict(zip(named, own.index, strict=True))), 0, []  # Only some were saved.
    else:
        first = min(1, int(numbers.min())) if first_frame is None else first_frame
        assumed = first_frame is None and first == 1
        notes = [f"{where}: frames count from 1. If they count from 0, set first_frame=0."] * assumed
    if numbers.min() < first:
        raise UserError(f"{where} has a frame 0, but first_frame=1. Leave that out.")
    return given.map(dict(zip(labels, numbers - first, strict=True))).to_numpy(int), notes


def _stem(path: str) -> str:
    return PureWindowsPath(path).stem if re.search(r"\.[a-zA-Z]\w{1,3}$", path) else PureWindowsPath(path).name
