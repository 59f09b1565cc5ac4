"""A run's folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from rvsl.errors import UserError
from rvsl.files import atomic_write
from rvsl.settings import Settings

FORMAT_VERSION = 1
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


def require_unused(folder: Path) -> None:
    taken = [name for name in _OWN_FILES if (folder / name).exists()]
    if taken:
        raise UserError(f"{folder} already holds {taken[0]}, and is never overwritten. Choose another output_dir.")


def holds(folder: Path, settings: Settings) -> bool:
    """Whether the folder was claimed with these very settings."""
    config = folder / "config.yaml"
    return config.is_file() and config.read_bytes() == _as_yaml(settings)


def claim(folder: Path, settings: Settings) -> None:
    """Write `config.yaml`. Of two runs aimed at one folder, only one can create it."""
    require_unused(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "config.yaml").open("xb") as file:
        file.write(_as_yaml(settings))


def finish(folder: Path, metrics: Mapping[str, Any]) -> None:
    """Write `metrics.json`, which marks the run as finished."""
    with atomic_write(folder / "metrics.json") as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION, **metrics}, indent=2).encode() + b"\n")


def _as_yaml(settings: Settings) -> bytes:
    return OmegaConf.to_yaml({"format_version": FORMAT_VERSION} | settings.model_dump(mode="json")).encode()
