"""A training run's life: find its folder, fit or resume, then test the best checkpoint."""

import logging
import shlex
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from rvsl import run_folder
from rvsl.data.manifest import write_manifest
from rvsl.data.table import COLUMNS
from rvsl.distributed import on_first_rank, rank
from rvsl.errors import UserError
from rvsl.evaluation.testing import load_model, score_and_report
from rvsl.methods.dehazer import chaining
from rvsl.run_files import checkpoint_file, read_run_file
from rvsl.settings import Train
from rvsl.training import tracking
from rvsl.training.fitting import checked_callbacks, fit
from rvsl.training.launch import launch
from rvsl.training.preparation import build, checked_table, saved_table, split_table

log = logging.getLogger(__name__)


def run(settings: Train) -> float | None:
    """Returns the best validation score, which is what a sweeper may optimise."""
    output = launch(partial(_train, settings), settings.trainer)
    scores = read_run_file(output / "metrics.json").get("validation", {}) if output else {}
    return scores.get("mAP", scores.get("psnr"))


def _train(settings: Train) -> Path | None:
    """One rank's share of a run. Rank 0 alone reads the data set and writes files. Returns the finished folder."""
    callbacks = checked_callbacks(settings)
    settings, table, key = on_first_rank(partial(_locate, settings))
    output, best = settings.output_dir, checkpoint_file(settings.output_dir)
    if table is None:
        log.info(f"{output} is finished already.")
        return output
    if settings.setting.dehaze and not settings.is_dry_run:
        clear, dehazer = map(_prerequisite, chaining.prerequisites(settings))
    else:
        model, data = build(settings, table)
    if settings.is_dry_run:
        fit(settings, model, data, callbacks, [])
        log.info("fast_dev_run passed, and wrote nothing.")
        return None
    with ExitStack() as stack:
        on_first_rank(partial(_open, settings, table, stack))
        loggers = [stack.enter_context(tracking.logger_for(settings))] if settings.logger and rank() == 0 else []
        about: dict[str, Any] = {"seed": settings.seed, "key": key}
        history, panels = None, None
        if settings.setting.dehaze:
            about["validation"] = chaining.combine(clear, dehazer, settings, table)
        else:
            about |= {"validation": fit(settings, model, data, callbacks, loggers), "steps": data.schedule.steps}
            history, panels = on_first_rank(lambda: (pd.read_csv(output / "metrics.csv"), model.panels(data, best)))
        publish = partial(tracking.log_results, loggers[0]) if loggers else None
        score_and_report(load_model(best, settings), table, settings, about, history, panels, publish)
    shown = best.relative_to(Path.cwd()) if best.is_relative_to(Path.cwd()) else best
    log.info(f"Checkpoint: {shlex.quote(str(shown))}")
    return output


def _locate(settings: Train) -> tuple[Train, pd.DataFrame | None, str]:
    """Settle the run's folder and whether it resumes. Returns no table if the run has finished."""
    saved = settings.output_dir / "manifest.csv"
    if not settings.resume and not settings.sweep:
        run_folder.require_unused(settings.output_dir)
    if settings.resume and (settings.output_dir / "metrics.json").exists():
        return settings, None, ""
    table = saved_table(settings, saved) if settings.resume and saved.exists() else split_table(settings)
    key = run_folder.run_key(settings, table)
    if settings.sweep and not settings.resume:
        output = settings.output_dir / run_folder.run_name(settings, key)
        settings = settings.model_copy(
            update={"output_dir": output, "resume": output if (output / "config.yaml").exists() else None}
        )
        if (output / "metrics.json").exists():
            return settings, None, key
    return settings, checked_table(settings, table), key


def _open(settings: Train, table: pd.DataFrame, stack: ExitStack) -> None:
    stack.enter_context(run_folder.lock(settings.output_dir))
    if not settings.resume:
        run_folder.claim(settings.output_dir, settings)
    if not (saved := settings.output_dir / "manifest.csv").exists():
        write_manifest(table[COLUMNS], saved)


def _prerequisite(settings: Train) -> Path:
    """The best checkpoint of the run beside ours that has these settings, which is trained now if there is none."""
    key = on_first_rank(lambda: run_folder.run_key(settings, split_table(settings)))
    found = on_first_rank(partial(_finished_run, settings.output_dir, key))
    if found:
        log.info(f"Reusing {found}")
    else:
        _train(settings)
    return checkpoint_file(found or settings.output_dir / run_folder.run_name(settings, key))


def _finished_run(parent: Path, key: str) -> Path | None:
    for file in sorted(parent.glob("*/metrics.json")):
        try:
            if read_run_file(file).get("key") == key and checkpoint_file(file.parent).is_file():
                return file.parent
        except UserError, OSError:  # somebody else's folder
            continue
    return None
