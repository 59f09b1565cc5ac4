"""Finding and reading what a run wrote."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from rvsl.errors import UserError, require_known_version

FORMAT_VERSION = 1

# Where and how a run executes, which does not change what it is. Its data is known by fingerprint instead.
_NOT_RECIPE = (
    "output_dir",
    "resume",
    "sweep",
    "study",
    "seed",
    "workers",
    "logger",
    "trainer.",
    "data.root",
    "data.real_clear",
    "data.real_hazy",
    "data.columns",
    "data.shared_ids",
)
_EXECUTION = [
    "accelerator",
    "devices",
    "num_nodes",
    "compile",
    "activation_checkpointing",
    "checkpoint_minutes",
    "enable_progress_bar",
    "profiler",
]
_UNUSED = (
    ("trainer.precision", "auto"),
    ("optimizer.clip_norm", None),
    ("optimizer.hold", 0),
    ("optimizer.floor", 0),
    ("max_epochs", None),
    ("control_name", None),
    ("augmentation.downscale", 1),
    ("method.consistency_embedding", None),
    ("method.discriminator_width", 64),
    ("method.rank", 0),
    ("method.bands", False),
    ("method.stock", False),
)


def checkpoint_file(folder: Path, name: str = "best") -> Path:
    return folder / "checkpoints" / f"{name}.ckpt"


def read_run_file(path: Path) -> dict[str, Any]:
    try:
        contents = (json.loads if path.suffix == ".json" else yaml.safe_load)(path.read_text(encoding="utf-8"))
        version = int(contents.pop("format_version"))
    except FileNotFoundError as error:
        raise UserError(f"{path.parent} holds no {path.name}, so it is not a run's folder. Check the path.") from error
    except (ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError) as error:
        raise UserError(
            f"{path} is damaged, or was not written by rvsl. Restore it, or move its folder away."
        ) from error
    require_known_version(path, version, FORMAT_VERSION)
    return contents


def recipe_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that decide a run's result, apart from its data and seed, by dotted key."""
    recipe = {key: value for key, value in flatten(config) if not key.startswith(_NOT_RECIPE)}
    recipe |= {f"trainer.{key}": value for key, value in config["trainer"].items() if key not in _EXECUTION}
    # A key that is newer than the stored runs counts only where it is used, so that they keep their names.
    recipe = {key: value for key, value in recipe.items() if (key, value) not in _UNUSED}
    return recipe | {"ranks": config["trainer"]["devices"] * config["trainer"]["num_nodes"]}


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        yield from flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]
