"""A reviewer's answers, and the vehicles that they add up to.

An answer is about two files, and stands for their passes. It outlasts the model, and waits for a file that is away.
"""

import hashlib
from collections.abc import Iterable
from contextlib import AbstractContextManager
from os import fsdecode, fsencode
from pathlib import Path
from sqlite3 import Connection
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from rvsl.data.images import save_image
from rvsl.database import create, transaction
from rvsl.gallery.sightings import Sightings
from rvsl.gallery.store import FACTS, id_of

FORMAT_VERSION = 1
# A file's size tells it from a later picture under the same name.
_SCHEMA = """
CREATE TABLE answers (number INTEGER PRIMARY KEY AUTOINCREMENT, same, first BLOB, second BLOB, first_size, second_size);
"""
_REMEDY = "Restore it from a backup, or choose another output_dir."
_SIDES = ["first", "second"]


class Answers:
    """They are kept in `folder`, with the uploaded photographs that they are about."""

    def __init__(self, folder: Path) -> None:
        self.file, self._photos, self._lock = folder / "answers.sqlite", folder / "photos", Lock()
        with create(self.file, _SCHEMA, FORMAT_VERSION, _REMEDY):
            self._drop_unused_photos()

    def photo_file(self, photo: Image.Image) -> Path:
        return self._photos / f"{hashlib.sha256(photo.tobytes()).hexdigest()[:32]}.jpg"

    def photos(self) -> dict[str, Path]:
        return {id_of(file): file for file in self._photos.glob("*.jpg")}

    def add(self, first: Path | Image.Image, second: Path, same: bool) -> int:
        """Returns its number, once it is on disk."""
        with self._lock, self._open() as store:
            if isinstance(first, Image.Image):
                photo, first = first, self.photo_file(first)
                if not first.exists():
                    save_image(photo, first)
            cells = same, fsencode(first), fsencode(second), first.stat().st_size, second.stat().st_size
            return store.execute("INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?)", cells).lastrowid or 0

    def remove(self, number: int) -> bool:
        with self._lock:
            with self._open() as store:
                found = store.execute("DELETE FROM answers WHERE number = ?", [number]).rowcount
            self._drop_unused_photos()
        return bool(found)

    def standing(self, sightings: Sightings) -> pd.DataFrame:
        """The answers whose files are there: `number`, `same`, and the ids, paths and passes of `first` and `second`.

        Passes that are joined by "same" make a `vehicle`, given for the first side. All that joins it is `disputed`
        if another answer tells two of them apart. An uploaded photograph is a pass after the gallery's.
        """
        with self._open() as store:
            rows = pd.read_sql("SELECT * FROM answers ORDER BY number", store).astype({"same": bool})
        photos, count = pd.Index(list(self.photos()), dtype=object), len(sightings.middles)
        for side in _SIDES:
            ids = [id_of(fsdecode(path)) for path in rows[side]]
            found, photo = sightings.rows_of(ids), photos.get_indexer(pd.Index(ids, dtype=object))
            stamps = np.append(sightings.rows.stamp, "")[found]
            unchanged = [own.startswith(f"{size} ") for own, size in zip(stamps, rows[f"{side}_size"], strict=True)]
            choices = count + photo, np.append(sightings.passes, -1)[found]
            rows[f"{side}_pass"] = np.select([photo >= 0, np.array(unchanged, bool)], choices, -1)
            rows[f"{side}_path"], rows[side] = pd.Series(map(fsdecode, rows[side]), dtype=object), ids
        rows = rows[(rows.first_pass >= 0) & (rows.second_pass >= 0)].astype({"first_pass": int, "second_pass": int})
        same, size = rows[rows.same], count + len(photos)
        graph = sparse.coo_array((np.ones(len(same)), (same.first_pass, same.second_pass)), shape=(size, size))
        vehicles = connected_components(graph, directed=False)[1]
        rows = rows.assign(vehicle=vehicles[rows.first_pass])
        inner = rows.vehicle == vehicles[rows.second_pass]
        return rows.assign(
            uploaded=rows.first_pass >= count, disputed=inner & rows.vehicle.isin(rows.vehicle[inner & ~rows.same])
        )

    def about(self, sightings: Sightings, query: str, others: Iterable[str]) -> list[list[dict[str, Any]]]:
        """For each of some ids, the answers on its pass and that of the id `query`."""
        rows, passes = self.standing(sightings), np.append(sightings.passes, -1)
        own = passes[sightings.rows_of([query])[0]]
        asked = (rows["first"] == query) | (rows.first_pass == own)
        rows = rows.assign(other=rows.second_pass.where(asked, rows.first_pass))[asked | (rows.second_pass == own)]
        found = {other: answers[["number", "same"]].to_dict("records") for other, answers in rows.groupby("other")}
        return [found.get(other, []) for other in passes[sightings.rows_of(others)]]

    def manifest(self, sightings: Sightings) -> pd.DataFrame:
        """Every sighting, with a `vehicle_id` where undisputed answers join its pass to another."""
        same = self.standing(sightings).pipe(lambda rows: rows[rows.same & ~rows.disputed])
        names = [f"v{number + 1}" for number in pd.factorize(same.vehicle)[0]]
        vehicle_of = dict(zip([*same.first_pass, *same.second_pass], names * 2, strict=True))
        photos = same[same.first_pass >= len(sightings.middles)].drop_duplicates("first")
        rows = pd.concat([sightings.rows[["path", *FACTS]], photos.first_path.to_frame("path")], ignore_index=True)
        vehicles = [vehicle_of.get(own, "") for own in (*sightings.passes, *photos.first_pass)]
        rows = rows.fillna("").assign(vehicle_id=vehicles, domain="real_hazy", split="train")
        return rows[["path", "vehicle_id", *sightings.known, "domain", "split"]]

    def _open(self) -> AbstractContextManager[Connection]:
        return transaction(self.file, _REMEDY)

    def _drop_unused_photos(self) -> None:
        with self._open() as store:
            used = {Path(fsdecode(path)).name for (path,) in store.execute("SELECT DISTINCT first FROM answers")}
        for file in self._photos.glob(f"{'[0-9a-f]' * 32}.jpg"):
            if file.name not in used:
                file.unlink()
