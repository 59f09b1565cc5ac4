"""Decoding every image once before a run, and remembering the ones that passed."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain

from platformdirs import user_cache_path

from rvsl.data.images import open_image
from rvsl.errors import UserError
from rvsl.hardware import usable_cores
from rvsl.progress import progress_bar

Size = tuple[int, int]
_CHUNK = 256
_EXIF_ORIENTATION = 0x0112


def inspect_images(paths: list[str]) -> tuple[dict[str, Size], list[str]]:
    """The upright (width, height) of each sound image, and a message for each other one.

    A file is decoded again only if its length or its time of change differs from the cached one.
    """
    cache_file = user_cache_path("rvsl", ensure_exists=True) / "images-v1.sqlite"
    sizes: dict[str, Size] = {}
    failures: list[str] = []
    stamps: dict[str, str] = {}
    with closing(sqlite3.connect(cache_file, timeout=60)) as cache:
        cache.execute("CREATE TABLE IF NOT EXISTS images (path PRIMARY KEY, stamp, width, height) WITHOUT ROWID")
        for path in paths:
            stamp = _stamp(path)
            query = "SELECT width, height FROM images WHERE path = ? AND stamp = ?"
            if known := cache.execute(query, (os.fsencode(path), stamp)).fetchone():
                sizes[path] = known
            else:
                stamps[path] = stamp

        new = list(stamps)
        chunks = [new[start : start + _CHUNK] for start in range(0, len(new), _CHUNK)]
        pool = ThreadPoolExecutor(usable_cores())
        try:
            results = chain.from_iterable(pool.map(lambda chunk: [_decode(path) for path in chunk], chunks))
            for path, result in zip(progress_bar(new, "Checking images"), results, strict=True):
                if isinstance(result, str):
                    failures.append(result)
                else:
                    sizes[path] = result
        finally:
            pool.shutdown(cancel_futures=True)
            sound = ((os.fsencode(path), stamps[path], *sizes[path]) for path in new if path in sizes)
            with cache:
                cache.executemany("INSERT OR REPLACE INTO images VALUES (?, ?, ?, ?)", sound)
    return sizes, failures


def _stamp(path: str) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_ctime_ns} {status.st_mtime_ns}"


def _decode(path: str) -> Size | str:
    try:
        with open_image(path) as image:
            width, height = image.size
            image.draft(None, (1, 1))  # A JPEG is still read to its end, but at an eighth of the size.
            image.load()
            return (height, width) if image.getexif().get(_EXIF_ORIENTATION) in (5, 6, 7, 8) else (width, height)
    except UserError as error:
        return str(error)
