"""The files in which other tools write boxes: MOT, YOLO, COCO and VOC.

Each reader gives rows of `COLUMNS`. A frame is a number or an image's name. The corners are in units of which the frame
has `across` by `down`, which are NaN where they are plain pixels.
"""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
import yaml

from rvsl.errors import UserError
from rvsl.labels import label_text

CORNERS = ["x0", "y0", "x1", "y1"]
COLUMNS = ["frame", "track", "kind", "score", *CORNERS, "across", "down"]
NAME_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")
_MOT = "frame, id, left, top, width, height"
_MOT_HEADER = re.compile(r"frame\w*,\w*id,\w*(left|x|x1|xmin),\w*(top|y|y1|ymin),\w*(width|w),\w*(height|h)\b")

Row = tuple[Any, ...]


def read_boxes(files: list[Path], per_frame: bool) -> pd.DataFrame:
    """One MOT or COCO file, or a YOLO or VOC file for each frame."""
    names, parts = _class_names(files[0].parent) if per_frame and files else {}, []
    for file in files:
        try:
            if not file.stat().st_size:
                continue
            if file.suffix.lower() == ".json":
                parts.append(_coco(json.loads(file.read_bytes())))
            elif file.suffix.lower() == ".xml":
                parts.append(list(_voc(file)))
            else:
                parts.append(list(_yolo(file, names) if per_frame else _mot(file)))
        except UserError:
            raise
        except UnicodeDecodeError as error:
            raise UserError(f"{file} is not UTF-8 text. Save it as that.") from error
        except (ValueError, KeyError, TypeError, AttributeError, ElementTree.ParseError) as error:
            kind = "COCO" if file.suffix.lower() == ".json" else "Pascal VOC"
            raise UserError(f"{file} is not a {kind} file of boxes ({error!r}). Export it again.") from error
    rows = pd.DataFrame([row for part in parts for row in part], columns=COLUMNS)
    return rows.astype(dict.fromkeys(COLUMNS[3:], float))


def _lines(file: Path) -> Iterator[tuple[int, list[str]]]:
    """A comma is a decimal mark where something else separates the cells."""
    with file.open(encoding="utf-8-sig") as stream:
        for number, line in enumerate(stream, start=1):
            line = line.replace('"', "").strip()
            other = next((mark for mark in ";\t|" if mark in line), None)
            cells = line.replace(",", ".").split(other) if other else line.split("," if "," in line else None)
            if any(cells := [cell.strip() for cell in cells]):
                yield number, cells


def _numbers(cells: list[str]) -> list[float]:
    """Those up to the first cell that is none."""
    numbers = []
    for cell in cells:
        try:
            numbers.append(float(cell))
        except ValueError:
            break
    return numbers


def _mot(file: Path) -> Iterator[Row]:
    """Lines of text may stand above the boxes. Of the further cells only the confidence is read."""
    started, stray = False, ""
    for number, cells in _lines(file):
        values = _numbers(cells[:7])
        if not (values or started):
            stray, header = f"line {number}", ",".join(cells).lower().replace(" ", "_")
            if sum(map(bool, cells)) < 6 or _MOT_HEADER.search(header):
                stray = "" if _MOT_HEADER.search(header) else stray
                continue
        if len(values) < 6 or not math.isfinite(sum(values[:6])) or values[0] < 0 or values[0] % 1:
            raise UserError(f"{file}, line {number}, should begin with six numbers, as in a MOT file: {_MOT}.")
        frame, track, left, top, width, height, *score = values
        if len(cells) < 7 and max(values[2:6]) <= 1 and values[1] % 1:
            raise UserError(f"{file} looks like one frame's YOLO boxes. Give the folder that holds all frames' files.")
        started, corners = True, (left, top, left + width, top + height)
        yield int(frame), _track(track), "", score[0] if score else 1, *corners, math.nan, math.nan
    if stray and not started:
        raise UserError(f"{file}, {stray}, should begin with six numbers, as in a MOT file: {_MOT}.")


def _yolo(file: Path, names: dict[int, str]) -> Iterator[Row]:
    """After the box may come a confidence, a track's id, or both."""
    for number, cells in _lines(file):
        values = _numbers(cells)
        if len(values) != len(cells) or not 5 <= len(values) <= 7 or values[0] % 1 or not max(values[1:5]) <= 2:
            raise UserError(
                f"{file}, line {number}, should hold a class, and a box's centre, width and height as shares of the "
                "frame, as in a YOLO file."
            )
        kind, x, y, width, height, *rest = values
        tracked = len(rest) == 2 or (len(rest) == 1 and "." not in cells[5])
        track, corners = rest.pop() if tracked else -1, (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        yield file.name, _track(track), names.get(int(kind), str(int(kind))), rest[0] if rest else 1, *corners, 1, 1


def _voc(file: Path) -> Iterator[Row]:
    root: Any = ElementTree.parse(file).getroot()
    if root.tag != "annotation":
        raise ValueError(f"it holds <{root.tag}>")
    size = [float(root.findtext(f"size/{side}") or 0) or math.nan for side in ("width", "height")]
    for item in root.iterfind("object"):
        corners = (float(item.findtext(f"bndbox/{name}")) for name in ("xmin", "ymin", "xmax", "ymax"))
        named = {own.findtext("name"): own.findtext("value") for own in item.iterfind("attributes/attribute")}
        yield (
            file.name,
            _track(item.findtext("trackid") or named.get("track_id")),
            item.findtext("name"),
            1,
            *corners,
            *size,
        )


def _coco(contents: Any) -> list[Row]:
    """A data set, or a detector's list of results, whose `image_id` is the frame's number."""
    contents = {"annotations": contents} if isinstance(contents, list) else contents
    images = {image["id"]: image for image in contents.get("images", [])}
    names, rows = {kind["id"]: kind["name"] for kind in contents.get("categories", [])}, []
    for item in contents["annotations"]:
        image = images[item["image_id"]] if images else {}
        left, top, width, height = map(float, item["bbox"])
        track = item.get("track_id", (item.get("attributes") or {}).get("track_id"))
        kind = str(names.get(item.get("category_id"), item.get("category_id", "")))
        frame, size = image.get("file_name", item["image_id"]), [image.get(side) for side in ("width", "height")]
        if not item.get("iscrowd"):
            rows.append(
                (frame, _track(track), kind, item.get("score", 1), left, top, left + width, top + height, *size)
            )
    return rows


def _track(label: Any) -> str:
    text = str(int(label)) if isinstance(label, float) and label.is_integer() else label_text(label)
    return "" if text.startswith("-") else text


def _class_names(folder: Path) -> dict[int, str]:
    for file in (own / name for own in (folder, folder.parent) for name in NAME_FILES):
        if file.is_file():
            try:
                text = file.read_text("utf-8-sig")
                names = yaml.safe_load(text)["names"] if file.suffix == ".yaml" else text.splitlines()
                numbered = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(number): str(name).strip() for number, name in numbered}
            except (ValueError, KeyError, TypeError, yaml.YAMLError) as error:
                raise UserError(f"{file} does not list the names of the classes. Mend it, or move it.") from error
    return {}
