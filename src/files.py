"""Writing files so that an interruption never leaves half of one, and noticing when one changes."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from rvsl.errors import UserError


@contextmanager
def atomic_write(path: Path, sync: bool = True) -> Iterator[BinaryIO]:
    """Write beside `path`, and move the result into place only once it is whole.

    `sync` also survives a power cut, at the price of waiting for the disk.
    """
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise unwritable(path, error) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_partial_files(folder: Path) -> None:
    """Remove what a killed `atomic_write` left, and no other program's files."""
    for leftover in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        leftover.unlink()


def digest(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def encodable(text: str) -> str:
    """Escape the bytes of a file name that are not UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def unwritable(path: Path, error: OSError) -> UserError:
    return UserError(
        f"Cannot write {path}: {error.strerror or error}. Free some space, or choose a folder that you may write to."
    )


def file_identity(path: str) -> tuple[int, int | str] | None:
    """Equal for all links to one file; None if it cannot be reached."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_dev, status.st_ino or os.path.realpath(path)  # Some network drives number no files.


def stamp(path: str) -> str:
    """Text that changes whenever the file does; "" if it cannot be reached."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError, ValueError:
        return ""
    return f"{status.st_size} {status.st_ctime_ns} {status.st_mtime_ns}"
