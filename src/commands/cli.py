"""What the commands share: Hydra's parsing, checked settings, and errors without a traceback."""

import argparse
import gc
import os
import pkgutil
import re
import signal
import sys
from collections.abc import Callable
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rvsl.commands.usage import explain, help_text
from rvsl.config import MAY_CHANGE_ON_RESUME, parse_settings, resumed_settings
from rvsl.errors import Echo, Stopped, UserError
from rvsl.progress import log_to_terminal

_PATH_KEY = re.compile(
    r"output_dir|init|int8|gallery|detections|detector|token|query|index_dir|resume|runs|checkpoint|source|depth|index|veriwild|vehicle1m|trunk\.weights|data\.(root|real_clear|real_hazy)"
)
_EXTRAS = dict.fromkeys(("av", "supervision", "trackers", "transformers"), "footage")
_EXTRAS |= dict.fromkeys(("fastapi", "starlette", "uvicorn"), "serve")


def run_command(name: str, schema: str) -> None:
    """Compose `conf/<name>.yaml` with the command line, and run `commands/<name>.py` once for each resulting config.

    `schema` names a class of `rvsl.settings`. Each is imported only once all that comes before it has passed, so that
    help and errors do not wait.
    """
    sweeping = not {"-m", "--multirun"}.isdisjoint(sys.argv)
    sys.argv[1:] = [_quote_path(argument, sweeping) for argument in sys.argv[1:]]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors, and we can word them.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Large tensors get huge pages, and so far fewer page faults.
    # Hydra 1.3 gives argparse a help text that is no string, which this check refuses.
    argparse.ArgumentParser._check_help = lambda parser, action: None  # type: ignore[attr-defined]

    if "hydra/sweeper=optuna" in sys.argv and not any("sweeper.direction" in argument for argument in sys.argv):
        sys.argv.insert(sys.argv.index("hydra/sweeper=optuna"), "hydra.sweeper.direction=maximize")
    overrides = [argument for argument in sys.argv[1:] if not argument.startswith("-")]
    swept: set[str] = set()

    def task(config: DictConfig) -> Any:
        # In a sweep over methods, a setting may be meant for only some of them.
        return _run_job(name, config, schema, lenient=not swept.isdisjoint({"experiment", "method", "setting", "data"}))

    try:
        if sweeping:
            parsed = OverridesParser.create().parse_overrides([each for each in overrides if "=" in each])
            swept = {each.key_or_group for each in parsed if each.is_sweep_override()}
        if name == "train" and (same := sorted(swept & {*MAY_CHANGE_ON_RESUME, "logger", "study", "output_dir"})):
            sys.exit(f"Error: a sweep over {same[0]} would be one run, as it changes no result. Run each by itself.")
        if {"-h", "--help"}.isdisjoint(sys.argv):
            hydra.main("pkg://rvsl.conf", name, version_base="1.3")(task)()
        else:
            print(help_text(name, overrides))
    except HydraException as error:
        sys.exit(f"Error: {explain(error, name, overrides)}")
    except UserError:  # Hydra raises a sweep's first failure again once the other jobs have run.
        sys.exit(
            "Not every job of the sweep finished: see the errors above. The same command runs only the unfinished ones."
        )
    except (OSError, OmegaConfBaseException) as error:
        sys.exit(f"Error: {error}")


def _run_job(name: str, config: DictConfig, schema: str, lenient: bool) -> Any:
    log_to_terminal(OmegaConf.select(config, "trainer.enable_progress_bar", default=True))
    checked = pkgutil.resolve_name(f"rvsl.settings:{schema}")
    run = HydraConfig.get()
    sweeping = run.mode == RunMode.MULTIRUN
    if sweeping:
        config.output_dir = run.runtime.output_dir
        if "sweep" in config:
            config.sweep = True
    try:
        settings = (
            resumed_settings(config, run.overrides.task, checked)
            if config.get("resume")
            else parse_settings(name, config, run.overrides.task, checked, lenient)
        )
        return _import(f"rvsl.commands.{name}:run")(settings)
    except (UserError, OSError, OmegaConfBaseException) as error:
        print(f"{'Stopping' if isinstance(error, Echo) else 'Error'}: {error}", file=sys.stderr)
        if sweeping:
            raise UserError(str(error)) from error
        sys.exit(1)
    except ModuleNotFoundError as error:
        if not (extra := _EXTRAS.get(error.name or "")):
            raise
        sys.exit(f'Error: `{name}` needs {error.name}. In the checkout of rvsl, run: pip install ".[{extra}]"')
    except Stopped as stop:
        number, message = stop.args
        print(message, file=sys.stderr, flush=True)
        if number not in (signal.SIGINT, signal.SIGTERM):
            signal.raise_signal(number)  # Submitit's own handler now requeues the job.
        sys.exit(128 + number)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except SystemExit:
        sys.exit(128 + signal.SIGTERM)  # Lightning's own answer to SIGTERM would report success.


def _import(job: str) -> Callable[[Any], Any]:
    """Importing torch makes a million lasting objects, which the garbage collector need never visit."""
    if job.partition(":")[0] not in sys.modules:
        gc.disable()
        try:
            pkgutil.resolve_name(job)
        finally:
            gc.freeze()
            gc.enable()
    return pkgutil.resolve_name(job)


def _quote_path(argument: str, sweeping: bool) -> str:
    """Hydra's grammar rejects ordinary paths, such as those with brackets or accents, and reads 007 as 7."""
    key, _, value = argument.partition("=")
    if key in ("cameras", "classes") and re.fullmatch(r"\[[^'\"\\]+\]", value):
        return f"{key}=[{','.join(f'{name.strip()!r}' for name in value[1:-1].split(','))}]"
    if not _PATH_KEY.fullmatch(key) or value in ("", "null") or value.startswith(("'", '"')) or "${" in value:
        return argument
    paths = value.split(",") if sweeping else [value]
    escaped = (re.sub(r"(\\*)('|$)", lambda found: found[1] * 2 + (found[2] and "\\'"), path) for path in paths)
    return key + "=" + ",".join(f"'{path}'" for path in escaped)
