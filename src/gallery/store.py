"""A gallery's sightings and their vectors, in SQLite. Any number of processes may share one store."""

import hashlib
import io
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from platformdirs import user_cache_path

from rvsl.database import create, transaction
from rvsl.errors import UserError
from rvsl.retrieval.faiss import faiss

FORMAT_VERSION = 2
FACTS = ["camera_id", "track_id", "time"]
COLUMNS = ["number", "id", "path", "stamp", *FACTS]
_AT_ONCE = 4096
# A sighting's id follows from its path, so it is the same for every model. Its number is new whenever its file changes.
_SCHEMA = """
CREATE TABLE sightings (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, path BLOB, stamp, camera_id, track_id, time
);
CREATE TABLE vectors (number INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE, vector BLOB);
CREATE TABLE learnt (name TEXT PRIMARY KEY, arrays BLOB);
"""
_REMEDY = "Delete it, and it will be made again."


def id_of(path: str | Path) -> str:
    return hashlib.blake2b(os.fsencode(path), digest_size=8).hexdigest()


class Store:
    """There is one for each gallery and `model`, which is an `Embedder.identity`."""

    def __init__(self, source: Path, model: str, folder: str | os.PathLike | None = None) -> None:
        name = hashlib.sha256(os.fsencode(f"{source} {model}")).hexdigest()[:24]
        self.file = Path(folder or user_cache_path("rvsl") / "galleries").expanduser() / f"{name}.sqlite"
        with create(self.file, _SCHEMA, FORMAT_VERSION, _REMEDY):
            if str(self.recall("model").get("identity")) != model:
                with self._open() as store:
                    store.execute("DELETE FROM sightings")
                    store.execute("DELETE FROM learnt")
                self.keep("model", {"identity": model})
            if (older := self.file.with_suffix(".npz")).exists():
                self._migrate(older, model)

    def sightings(self) -> pd.DataFrame:
        """In the order in which they were added."""
        with self._open() as store:
            cells = store.execute(f"SELECT {', '.join(COLUMNS)} FROM sightings ORDER BY number").fetchall()
        rows = pd.DataFrame(cells, columns=COLUMNS, dtype=object).astype({"number": np.int64})
        return rows.assign(path=pd.Series([os.fsdecode(path) for path in rows.path], dtype=object))

    def vectors(self, numbers: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of the numbers and their vectors at a time, in order. Another process may have removed a few."""
        with self._open() as store:
            for start in range(0, len(numbers), _AT_ONCE):
                asked = numbers[start : start + _AT_ONCE].tolist()
                found = dict(store.execute(f"SELECT * FROM vectors WHERE number IN ({str(asked)[1:-1]})"))
                if kept := [number for number in asked if number in found]:
                    values = np.frombuffer(bytearray().join(found[number] for number in kept), "<f4")
                    yield np.array(kept), values.reshape(len(kept), -1)

    def add(self, rows: pd.DataFrame, vectors: np.ndarray) -> None:
        """`rows` have a path, a stamp and the facts. What another process has added meanwhile stays."""
        with self._open() as store:
            for (path, stamp, *facts), vector in zip(rows[["path", "stamp", *FACTS]].to_numpy(), vectors, strict=True):
                store.execute("DELETE FROM sightings WHERE id = ? AND stamp != ?", (own := id_of(path), stamp))
                cells = own, os.fsencode(path), stamp, *facts
                if store.execute("INSERT OR IGNORE INTO sightings VALUES (NULL, ?, ?, ?, ?, ?, ?)", cells).rowcount:
                    store.execute("INSERT INTO vectors VALUES (last_insert_rowid(), ?)", [vector.astype("<f4").data])

    def relabel(self, rows: pd.DataFrame) -> None:
        with self._open() as store:
            change = "UPDATE sightings SET camera_id = ?, track_id = ?, time = ? WHERE number = ?"
            store.executemany(change, rows[[*FACTS, "number"]].to_numpy().tolist())

    def remove(self, numbers: pd.Series) -> None:
        with self._open() as store:
            store.executemany("DELETE FROM sightings WHERE number = ?", ([number] for number in numbers))

    def keep(self, name: str, arrays: Mapping[str, Any]) -> None:
        """Store something that was learnt from the vectors."""
        np.savez(packed := io.BytesIO(), **arrays)
        with self._open() as store:
            store.execute("REPLACE INTO learnt VALUES (?, ?)", (name, packed.getbuffer()))

    def recall(self, name: str) -> dict[str, np.ndarray]:
        with self._open() as store:
            found = store.execute("SELECT arrays FROM learnt WHERE name = ?", [name]).fetchone()
        return dict(np.load(io.BytesIO(found[0]), allow_pickle=False)) if found else {}

    def _open(self) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.file, _REMEDY)

    def _migrate(self, file: Path, model: str) -> None:
        """Version 1 was one NumPy archive."""
        try:
            with np.load(file, allow_pickle=False) as arrays:
                if str(arrays["model"]) == model and (exact := faiss.deserialize_index(arrays["exact"])).ntotal:
                    cells = os.fsdecode(arrays["files"].tobytes()).split("\0")
                    rows = pd.DataFrame({"path": cells[1::2], "stamp": cells[::2]}, dtype=object)
                    self.add(rows.assign(**dict.fromkeys(FACTS, "")), exact.reconstruct_n())
                    if "coarse" in arrays:
                        numbers = self.sightings().set_index("path").number[rows.path].to_numpy()
                        order = {"numbers": numbers[: len(arrays["links"])], "filed": np.arange(len(arrays["links"]))}
                        self.keep("approximate", order | {name: arrays[name] for name in ("coarse", "links")})
        except (BadZipFile, EOFError, KeyError, RuntimeError, ValueError) as error:
            raise UserError(f"{file} is damaged. {_REMEDY}") from error
        file.unlink()
