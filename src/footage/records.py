"""What `extract` notes of each finished clip, and the manifest that the notes add up to."""

import hashlib
import json
import math
import os
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from rvsl.data.readers.listing import name_key
from rvsl.data.table import ORIGIN
from rvsl.data.times import later
from rvsl.errors import UserError, require_known_version
from rvsl.files import atomic_write

FORMAT_VERSION = 1
_FOLDER = ".clips"


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    camera: str
    source: str
    size: int  # of the footage, in bytes
    key: str  # changes with the footage, its boxes and the settings
    start: str | None  # its camera's, unless it `has_own_start`
    has_own_start: bool
    duration: float = math.nan
    problem: str = ""
    crops: list[dict[str, Any]] | None = None  # None until it is finished

    def save(self, output: Path) -> None:
        with atomic_write(note_file(output, self.name, ".json")) as file:
            file.write(json.dumps(self.model_dump()).encode())


def note_file(output: Path, name: str, suffix: str) -> Path:
    return output / _FOLDER / (hashlib.sha256(os.fsencode(name)).hexdigest()[:16] + suffix)


def read_records(output: Path) -> dict[str, Record]:
    records = {}
    for file in (output / _FOLDER).glob("*.json"):
        try:
            record = Record.model_validate(json.loads(file.read_bytes()))
        except ValueError as error:
            raise UserError(f"{file} is damaged. Delete it, and its clip will be read again.") from error
        require_known_version(file, record.format_version, FORMAT_VERSION)
        records[record.name] = record
    return records


def manifest_of(records: list[Record]) -> pd.DataFrame:
    """A camera's clips follow one another in the order of their names, unless they have starts of their own."""
    rows, clips, clocks = [], Counter(record.camera for record in records), dict[str, tuple[str, float]]()
    for record in sorted(records, key=lambda record: name_key(record.name)):
        own = record.start or "0", 0.0
        start, offset = own if record.has_own_start else clocks.get(record.camera, own)
        clocks[record.camera] = start, offset + record.duration
        prefix = f"{record.name.partition('/')[2] or record.name}/" if clips[record.camera] > 1 else ""
        for crop in record.crops or ():
            seconds = offset + crop["seconds"]
            facts = record.camera, f"{prefix}{crop['track']}", "" if math.isnan(seconds) else later(start, seconds)
            box = crop["x0"], crop["y0"], crop["x1"] - crop["x0"], crop["y1"] - crop["y0"]
            origin = crop.get("source", record.source), crop["frame"] + 1, *box
            rows.append((f"crops/{record.name}/{crop['file']}", *facts, *origin))
    return pd.DataFrame(rows, columns=["path", "camera_id", "track_id", "time", *ORIGIN])
