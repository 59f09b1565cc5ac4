"""SQLite files that have a format version, and that one process writes while others read."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock

from rvsl.errors import UserError, require_known_version
from rvsl.files import unwritable


@contextmanager
def transaction(file: Path, remedy: str) -> Iterator[sqlite3.Connection]:
    """A connection of this thread's own. `remedy` is for a damaged file."""
    try:
        with closing(sqlite3.connect(file, timeout=120)) as connection, connection:
            connection.execute("PRAGMA foreign_keys = ON")
            yield connection
    except sqlite3.OperationalError as error:
        raise UserError(f"Cannot use {file}: {error}. It needs a local disk with free space.") from error
    except sqlite3.DatabaseError as error:
        raise UserError(f"{file} is damaged ({error}). {remedy}") from error


@contextmanager
def create(file: Path, schema: str, version: int, remedy: str) -> Iterator[None]:
    """Make the file if it is new, and keep other processes from doing so until the block ends."""
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(file.with_suffix(".lock")).acquire()
    except OSError as error:
        raise unwritable(file, error) from error
    with lock:
        with transaction(file, remedy) as connection:
            if not (found := connection.execute("PRAGMA user_version").fetchone()[0]):
                connection.executescript(
                    "PRAGMA page_size = 32768; PRAGMA journal_mode = WAL;"
                    f"BEGIN; {schema} PRAGMA user_version = {version}; COMMIT;"
                )
        require_known_version(file, found, version)
        yield
