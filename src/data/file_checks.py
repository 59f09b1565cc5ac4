"""Decoding every image once before a run, and remembering the ones that passed."""

import os
import sqlite3
from contextlib import closing

from platformdirs import user_cache_path

from rvsl.data.images import open_image
from rvsl.errors import UserError
from rvsl.files import stamp
from rvsl.parallel import parallel_map

Size = tuple[int, int]
_CHUNK = 4096
_EXIF_ORIENTATION = 0x0112


def inspect_images(paths: list[str]) -> tuple[dict[str, Size], list[str]]:
    """The upright (width, height) of each sound image, and a message for each other one.

    A file is decoded again only if its length or its time of change differs from the cached one.
    """
    cache_file = user_cache_path("rvsl", ensure_exists=True) / "images-v1.sqlite"
    try:
        with closing(sqlite3.connect(cache_file, timeout=60)) as cache:
            return _inspect(paths, cache)
    except sqlite3.Error as error:
        raise UserError(
            f"The cache {cache_file} failed ({error}). Delete it, or move it with XDG_CACHE_HOME."
        ) from error


def _inspect(paths: list[str], cache: sqlite3.Connection) -> tuple[dict[str, Size], list[str]]:
    cache.execute("CREATE TABLE IF NOT EXISTS images (path PRIMARY KEY, stamp, width, height) WITHOUT ROWID")
    sizes: dict[str, Size] = {}
    stamps: dict[str, str] = {}
    failures = []
    query = "SELECT width, height FROM images WHERE path = ? AND stamp = ?"
    for start in range(0, len(paths), _CHUNK):
        with cache:
            cache.execute("BEGIN")  # One lock for many look-ups.
            for path in paths[start : start + _CHUNK]:
                current = stamp(path)
                if known := cache.execute(query, (os.fsencode(path), current)).fetchone():
                    sizes[path] = known
                else:
                    stamps[path] = current
    try:
        for path, result in zip(stamps, parallel_map(_decode, list(stamps), "Checking images"), strict=True):
            if isinstance(result, str):
                failures.append(result)
            else:
                sizes[path] = result
    finally:  # An interrupted check keeps what it has done.
        with cache:
            sound = ((os.fsencode(path), current, *sizes[path]) for path, current in stamps.items() if path in sizes)
            cache.executemany("INSERT OR REPLACE INTO images VALUES (?, ?, ?, ?)", sound)
    return sizes, failures


def _decode(path: str) -> Size | str:
    try:
        with open_image(path) as image:
            width, height = image.size
            image.draft(None, (1, 1))  # A JPEG is still read to its end, but at an eighth of the size.
            image.load()
            return (height, width) if image.getexif().get(_EXIF_ORIENTATION) in (5, 6, 7, 8) else (width, height)
    except UserError as error:
        return str(error)
