"""What the commands share: Hydra's parsing, checked settings, and errors without a traceback."""

import logging
import os
import pkgutil
import re
import signal
import sys
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, TypeVar

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from rvsl.errors import UserError, stop_on
from rvsl.settings import Settings

S = TypeVar("S", bound=Settings)

_PATH_KEY = re.compile(
    r"output_dir|checkpoint|source|depth|index|veriwild|vehicle1m|trunk\.weights|data\.(root|real_clear|real_hazy)"
)


def run_command(name: str, schema: type[S], job: str) -> None:
    """Compose `conf/<name>.yaml` with the command line, and run `job` once for each resulting config.

    `job` is a function's dotted name. Importing it takes seconds, so the settings are checked first.
    """

    failures: list[Exception] = []

    def task(config: DictConfig) -> None:
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            config.output_dir = HydraConfig.get().runtime.output_dir
        try:
            settings = parse_settings(config, schema)
            pkgutil.resolve_name(job)(settings)
        except (UserError, OSError, OmegaConfBaseException) as error:
            print(f"Error: {error}", file=sys.stderr)
            failures.append(error)  # The rest of a sweep still runs.

    logger = logging.getLogger("rvsl")
    logger.setLevel(logging.INFO)
    logger.handlers = [logging.StreamHandler(sys.stdout)]
    logger.propagate = False
    sweeping = not {"-m", "--multirun"}.isdisjoint(sys.argv)
    sys.argv[1:] = [_quote_path(argument, sweeping) for argument in sys.argv[1:]]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors, and we can word them.
    try:
        hydra.main("pkg://rvsl.conf", name, version_base="1.3")(task)()
    except HydraException as error:
        sys.exit(f"Error: {_explain(error, name)}")
    except (OSError, OmegaConfBaseException) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except SystemExit as stop:
        if type(stop) is SystemExit:
            raise
        sys.exit(128 + signal.SIGTERM)  # Lightning's own exception for SIGTERM would report success.
    if failures:
        sys.exit(1)


def parse_settings(config: DictConfig, schema: type[S]) -> S:
    missing = sorted(OmegaConf.missing_keys(config))
    if missing:
        raise UserError(
            f"Give {' and '.join(f'{key}=...' for key in missing)} on the command line. --help has examples."
        )
    try:
        return schema.model_validate(OmegaConf.to_container(config, resolve=True))
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, item['loc']))}={item['input']}: {item['msg']}" for item in error.errors()]
        stop_on(problems, "The config")
        raise


def _quote_path(argument: str, sweeping: bool) -> str:
    """Hydra's grammar rejects ordinary paths, such as those with brackets or accents, and reads 007 as 7."""
    key, _, value = argument.partition("=")
    if not _PATH_KEY.fullmatch(key) or value in ("", "null") or value.startswith(("'", '"')) or "${" in value:
        return argument
    paths = value.split(",") if sweeping else [value]
    escaped = (re.sub(r"(\\*)('|$)", lambda found: found[1] * 2 + (found[2] and "\\'"), path) for path in paths)
    return key + "=" + ",".join(f"'{path}'" for path in escaped)


def _explain(error: HydraException, name: str) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException) and error.options:
        return f"There is no config {error.missing_cfg_file}. Choose from {', '.join(error.options)}."
    if isinstance(error, OverrideParseException):
        return f"Cannot read '{error.override}'. Write key=value, or key=\"'value'\" if it has special characters."
    if unknown := re.match(r"Could not override '([^']+)'", text):
        with hydra.initialize_config_module("rvsl.conf", version_base="1.3"):
            config = hydra.compose(name, return_hydra_config=True)
        keys = [
            key for key in (*_keys(OmegaConf.to_container(config)), *config.hydra.runtime.choices) if "hydra" not in key
        ]
        near = [key for key in keys if key.endswith(f".{unknown[1]}")] or get_close_matches(unknown[1], keys, n=1)
        return (
            f"Unknown key '{unknown[1]}'." + (f" Did you mean '{near[0]}'?" if near else "") + " --help lists the keys."
        )
    return text.partition("Config search path")[0].strip()


def _keys(config: Any, prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        yield from _keys(value, f"{prefix}{key}.") if isinstance(value, dict) else [f"{prefix}{key}"]
