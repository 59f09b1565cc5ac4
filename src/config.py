"""From Hydra's configs to checked settings."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import hydra
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf

from rvsl.errors import UserError, stop_on
from rvsl.run_files import read_run_file

if TYPE_CHECKING:  # Help does not wait for pydantic.
    from rvsl.settings import Settings

S = TypeVar("S", bound="Settings")

# These change what a run computes by no more than rounding.
_MAY_CHANGE_ON_RESUME = (
    "workers",
    "trainer.accelerator",
    "trainer.activation_checkpointing",
    "trainer.compile",
    "trainer.checkpoint_minutes",
    "trainer.enable_progress_bar",
)


def compose_config(name: str, *overrides: str, with_hydra: bool = False) -> DictConfig:
    """Compose `conf/<name>.yaml`, inside a command or outside one."""
    running = GlobalHydra.instance().is_initialized()
    with nullcontext() if running else hydra.initialize_config_module("rvsl.conf", version_base="1.3"):
        return hydra.compose(name, list(overrides), return_hydra_config=with_hydra)


def compose(name: str, schema: type[S], *overrides: str) -> S:
    return parse_settings(compose_config(name, *overrides), schema)


def parse_settings(config: DictConfig, schema: type[S]) -> S:
    missing = sorted(OmegaConf.missing_keys(config))
    if missing:
        raise UserError(
            f"Give {' and '.join(f'{key}=...' for key in missing)} on the command line. --help has examples."
        )
    return _validate(OmegaConf.to_container(config, resolve=True), schema)


def resumed_settings(config: DictConfig, overrides: list[str], schema: type[S]) -> S:
    """The settings saved in the folder `config.resume`, with the few overrides that a resumed run allows."""
    folder = Path(config.resume).expanduser().resolve()
    saved = read_run_file(folder / "config.yaml")
    if "method" not in saved:
        raise UserError(f"{folder} is not the folder of a training run. Check resume=.")
    for key in {override.partition("=")[0] for override in overrides} - {"resume"}:
        if key not in _MAY_CHANGE_ON_RESUME:
            raise UserError(
                f"A run resumes with its saved config, so leave out {key}=. "
                f"Only {', '.join(_MAY_CHANGE_ON_RESUME)} may change."
            )
        group, _, name = key.rpartition(".")
        (saved[group] if group else saved)[name] = OmegaConf.select(config, key)
    return _validate(saved | {"resume": folder, "output_dir": folder}, schema)


def _validate(values: Any, schema: type[S]) -> S:
    from pydantic import ValidationError

    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = []
        for item in error.errors():
            # For `method`, the second part of the location is its kind rather than a key.
            key = ".".join(
                str(part) for index, part in enumerate(item["loc"]) if (index, item["loc"][0]) != (1, "method")
            )
            message = item["msg"].removeprefix("Value error, ").replace("Extra inputs are not permitted", "unknown key")
            problems.append(f"{key}={item['input']}: {message}" if key else message)
        stop_on(problems, "The config")
        raise
