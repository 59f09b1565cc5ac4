"""From Hydra's configs to checked settings."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf

from rvsl.errors import UserError, stop_on
from rvsl.registry import plugins
from rvsl.run_files import flatten, read_run_file

if TYPE_CHECKING:  # Help does not wait for pydantic.
    from rvsl.settings import Settings

log = logging.getLogger(__name__)


# These change what a run computes by no more than rounding.
MAY_CHANGE_ON_RESUME = (
    "workers",
    "trainer.accelerator",
    "trainer.activation_checkpointing",
    "trainer.compile",
    "trainer.checkpoint_minutes",
    "trainer.enable_progress_bar",
)


def config_folders() -> list[Path]:
    """Ours, then the `conf` folder of each plugin's package, which is found without importing it."""
    specs = filter(None, (find_spec(module.partition(".")[0]) for module in plugins()))
    theirs = (Path(folder, "conf") for spec in specs for folder in spec.submodule_search_locations or ())
    return [Path(str(files("rvsl.conf"))), *filter(Path.is_dir, theirs)]


class _PluginConfigs(SearchPathPlugin):
    def manipulate_search_path(self, search_path: Any) -> None:
        for folder in config_folders()[1:]:
            search_path.append("rvsl", f"file://{folder}")


Plugins.instance().register(_PluginConfigs)


def compose_config(name: str, *overrides: str, with_hydra: bool = False) -> DictConfig:
    """Compose `conf/<name>.yaml`, inside a command or outside one."""
    running = GlobalHydra.instance().is_initialized()
    with nullcontext() if running else hydra.initialize_config_module("rvsl.conf", version_base="1.3"):
        return hydra.compose(name, list(overrides), return_hydra_config=with_hydra)


def compose[S: "Settings"](name: str, schema: type[S], *overrides: str) -> S:
    return parse_settings(name, compose_config(name, *overrides), overrides, schema)


def parse_settings[S: "Settings"](
    name: str, config: DictConfig, overrides: Sequence[str], schema: type[S], lenient: bool = False
) -> S:
    """Check `config`, which is `conf/<name>.yaml` with `overrides`.

    An override that would have no effect is refused or, where it is `lenient`, pointed out.
    """
    from rvsl.effects import idle_keys, recipe_problems
    from rvsl.settings import Train

    missing = sorted(OmegaConf.missing_keys(config))
    if missing:
        raise UserError(
            f"Give {' and '.join(f'{key}=...' for key in missing)} on the command line. --help has examples."
        )
    values = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
    given = {override_key(override): override for override in overrides}
    if "epochs" in given and "steps" not in given:
        values["steps"] = None  # The recipe's own length gives way.
    if not given.keys().isdisjoint({"steps", "epochs"}) and "max_epochs" not in given and "max_epochs" in values:
        values["max_epochs"] = None
    asked = {"data": values["data"] | {"asked": set(given)}} if "data" in values and not lenient else {}
    settings = _validate(values | asked, schema)
    idle = idle_keys(settings)
    suspects = {key for key in given for each in idle if _overlap(key, each)}
    problems = recipe_problems(settings) if isinstance(settings, Train) else []
    if suspects:
        # Only a value that differs from the recipe's own asks for anything.
        groups = [override for key, override in given.items() if _is_group(override) and "/" not in key]
        recipe = _recipe(name, tuple(groups), tuple(config_folders()))
        passed_over = [
            f"{key}={value} has no effect: {why}"
            for key, value in flatten(values)
            for each, why in idle.items()
            if f"{key}.".startswith(f"{each}.")
            and value != recipe.get(key)
            and any(_overlap(key, own) for own in suspects)
        ]
        if lenient:
            for message in passed_over:
                log.warning(f"In this job, {message}.")
        else:
            problems += [f"{message}. Leave it out" for message in passed_over]
    stop_on(problems, "The config")
    return settings


@cache
def _recipe(name: str, groups: tuple[str, ...], folders: tuple[Path, ...]) -> dict[str, Any]:
    """The values that these groups give. A sweep's jobs mostly share them, and composing is slow."""
    return dict(flatten(cast(dict[str, Any], OmegaConf.to_container(compose_config(name, *groups)))))


def override_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _overlap(first: str, second: str) -> bool:
    return f"{first}.".startswith(f"{second}.") or f"{second}.".startswith(f"{first}.")


def _is_group(override: str) -> bool:
    """Whether it picks a file, as data=folder does."""
    return (files("rvsl.conf") / override_key(override)).is_dir() and "={" not in override


def resumed_settings[S: "Settings"](config: DictConfig, overrides: list[str], schema: type[S]) -> S:
    """The settings saved in the folder `config.resume`, with the few overrides that a resumed run allows."""
    folder = Path(config.resume).expanduser().resolve()
    saved = read_run_file(folder / "config.yaml")
    if "method" not in saved:
        raise UserError(f"{folder} is not the folder of a training run. Check resume=.")
    for key in {override.partition("=")[0] for override in overrides} - {"resume"}:
        if key not in MAY_CHANGE_ON_RESUME:
            raise UserError(
                f"A run resumes with its saved config, so leave out {key}=. "
                f"Only {', '.join(MAY_CHANGE_ON_RESUME)} may change."
            )
        group, _, name = key.rpartition(".")
        (saved[group] if group else saved)[name] = OmegaConf.select(config, key)
    return _validate(saved | {"resume": folder, "output_dir": folder}, schema)


def _validate[S: "Settings"](values: Any, schema: type[S]) -> S:
    from pydantic import ValidationError

    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = []
        for item in error.errors():
            key = ".".join(map(str, item["loc"]))
            message = item["msg"].removeprefix("Value error, ").replace("Extra inputs are not permitted", "unknown key")
            problems.append(f"{key}={item['input']}: {message}" if key else message)
        stop_on(problems, "The config")
        raise
