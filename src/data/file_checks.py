"""Decoding every image once before a run, and remembering the ones that passed."""

import os
import sqlite3
from contextlib import closing
from typing import Any

from platformdirs import user_cache_path

from rvsl.data.images import load_thumbnail
from rvsl.data.likeness import SIDE, SIGNATURE_BYTES, sketch_of
from rvsl.errors import UserError
from rvsl.files import stamp
from rvsl.parallel import parallel_map

Size = tuple[int, int]
_CHUNK = 4096


def inspect_images(paths: list[str]) -> tuple[dict[str, Size], list[str]]:
    """The upright (width, height) of each sound image, and a message for each other one."""
    return _look_up(paths, "width, height")


def sketches(paths: list[str], signature_only: bool = False) -> dict[str, bytes]:
    """`sketch_of` each sound image."""
    found, _ = _look_up(paths, f"substr(sketch, 1, {SIGNATURE_BYTES})" if signature_only else "sketch")
    return {path: sketch for path, (sketch,) in found.items()}


def _look_up(paths: list[str], columns: str) -> tuple[dict[str, Any], list[str]]:
    """A file is decoded again only if its length or its time of change differs from the cached one."""
    cache_file = user_cache_path("rvsl", ensure_exists=True) / "images-v2.sqlite"
    query = f"SELECT {columns} FROM images WHERE path = ? AND stamp = ?"
    found: dict[str, Any] = {}
    failures = []

    def recall(stamps: dict[str, str]) -> dict[str, str]:
        """Returns those that the cache lacks."""
        with cache:
            cache.execute("BEGIN")  # One lock for many look-ups.
            for path, current in stamps.items():
                if known := cache.execute(query, (os.fsencode(path), current)).fetchone():
                    found[path] = known
        return {path: current for path, current in stamps.items() if path not in found}

    def store() -> None:
        with cache:
            rows = ((os.fsencode(path), new[path], *record) for path, record in decoded.items())
            cache.executemany("INSERT OR REPLACE INTO images VALUES (?, ?, ?, ?, ?)", rows)
        recall({path: new[path] for path in decoded})
        decoded.clear()

    new: dict[str, str] = {}
    decoded: dict[str, tuple[int, int, bytes]] = {}
    try:
        with closing(sqlite3.connect(cache_file, timeout=60)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS images (path PRIMARY KEY, stamp, width, height, sketch)")
            for start in range(0, len(paths), _CHUNK):
                new |= recall({path: stamp(path) for path in paths[start : start + _CHUNK]})
            try:
                for path, result in zip(new, parallel_map(_decode, list(new), "Checking images"), strict=True):
                    if isinstance(result, str):
                        failures.append(result)
                    else:
                        decoded[path] = result
                    if len(decoded) == _CHUNK:
                        store()
            finally:  # An interrupted check keeps what it has done.
                store()
    except sqlite3.Error as error:
        raise UserError(
            f"The cache {cache_file} failed ({error}). Delete it, or move it with XDG_CACHE_HOME."
        ) from error
    return found, failures


def _decode(path: str) -> tuple[int, int, bytes] | str:
    try:
        thumbnail, size = load_thumbnail(path, SIDE)
    except UserError as error:
        return str(error)
    return *size, sketch_of(thumbnail)
