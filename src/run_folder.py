"""A run's folder."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from filelock import FileLock, Timeout
from pydantic import ValidationError

from rvsl.data.table import fingerprint
from rvsl.errors import UserError
from rvsl.files import atomic_write, remove_partial_files, unwritable
from rvsl.run_files import FORMAT_VERSION, read_run_file, recipe_of
from rvsl.settings import Settings, Train

_OWN_FILES = (
    "config.yaml",
    "manifest.csv",
    "metrics.csv",
    "metrics.json",
    "report.html",
    "checkpoints",
    "hazy",
    "contact_sheet.jpg",
)


def require_unused(folder: Path, own_files: tuple[str, ...] = _OWN_FILES) -> None:
    taken = [name for name in own_files if (folder / name).exists()]
    if taken:
        unfinished = (folder / "checkpoints").is_dir() and not (folder / "metrics.json").exists()
        remedy = "Choose another output_dir" + (f", or continue that run with resume={folder}" if unfinished else ".")
        raise UserError(f"{folder} already holds {taken[0]}, and is never overwritten. {remedy}")


def require_outside(folder: Path, source: Path) -> None:
    if folder.is_relative_to(source):
        raise UserError(f"output_dir lies in {source}, where its images would pass for sources. Choose one outside it.")


def require_replaceable(folder: Path, command: str, files: tuple[str, ...]) -> None:
    """A command may replace its own earlier output, which `mark` tells from other files of the same names."""
    taken = [name for name in files if (folder / name).exists()]
    if taken and not (folder / f".rvsl-{command}").exists():
        raise UserError(
            f"{folder} already holds a {taken[0]} that `{command}` did not write. Choose another output_dir."
        )


def mark(folder: Path, command: str) -> None:
    with atomic_write(folder / f".rvsl-{command}"):
        pass


def lock(folder: Path) -> AbstractContextManager:
    """Keep other processes out of the folder. The system lifts the lock when this one ends, however it ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / ".rvsl-lock").acquire(blocking=False)
    except Timeout as error:
        raise UserError(f"Another run is using {folder}. Wait for it, or choose another output_dir.") from error
    except OSError as error:
        raise unwritable(folder, error) from error
    for own in (folder, folder / "checkpoints"):
        remove_partial_files(own)
    return held


def holds(folder: Path, settings: Settings) -> bool:
    """Whether the folder was claimed with these very settings."""
    config = folder / "config.yaml"
    try:  # A key that is newer than the folder takes its default.
        return config.is_file() and settings.model_validate(read_run_file(config)) == settings
    except ValidationError:
        return False


def claim(folder: Path, settings: Settings) -> None:
    """Write `config.yaml` into an unused folder, whose lock the caller holds."""
    require_unused(folder)
    with atomic_write(folder / "config.yaml") as file:
        config = {"format_version": FORMAT_VERSION} | settings.model_dump(mode="json")
        yaml.safe_dump(config, file, encoding="utf-8", allow_unicode=True, sort_keys=False)


def finish(folder: Path, metrics: Mapping[str, Any]) -> None:
    """Write `metrics.json`, which marks the run as finished."""
    with atomic_write(folder / "metrics.json") as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION, **metrics}, indent=2).encode() + b"\n")


def run_key(settings: Train, table: pd.DataFrame) -> str:
    """Equal for two runs just when they have the same data, splits, recipe and seed."""
    identity = fingerprint(table, with_validation=True), settings.seed, recipe_of(settings.model_dump(mode="json"))
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]


def run_name(settings: Train, key: str) -> str:
    """The name of a run's folder within a sweep."""
    setting = settings.setting.name if settings.method.takes_setting else ""
    return re.sub(r"\W+", "-", f"{settings.method.name} {setting} seed{settings.seed} {key}".lower())
