"""A training run's life: find its folder, fit or resume, then test the best checkpoint."""

import logging
import shlex
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from rvsl.checkpoint import read_checkpoint
from rvsl.data.manifest import write_manifest
from rvsl.data.streams import StreamsDataModule
from rvsl.data.table import COLUMNS
from rvsl.distributed import on_first_rank, rank
from rvsl.errors import UserError
from rvsl.methods.base import Method
from rvsl.methods.rvsl import RVSL
from rvsl.run_files import checkpoint_file, read_run_file
from rvsl.runs import dehazing, folder, tracking
from rvsl.runs.fitting import fit
from rvsl.runs.launch import launch
from rvsl.runs.preparation import build, checked_table, saved_table, split_table
from rvsl.runs.testing import load_model, score_and_report
from rvsl.settings import Train

log = logging.getLogger(__name__)


def run_training(settings: Train) -> None:
    launch(partial(_train, settings), settings.trainer)


def _train(settings: Train) -> None:
    """One rank's share of a run. Rank 0 alone reads the data set and writes files."""
    settings, table, key = on_first_rank(partial(_locate, settings))
    output = settings.output_dir
    if table is None:
        log.info(f"{output} is finished already.")
        return
    if settings.setting.dehaze:
        clear, dehazer = map(_prerequisite, dehazing.prerequisites(settings))
    else:
        model, data = build(settings, table)
    with ExitStack() as stack:
        on_first_rank(partial(_open, settings, table, stack))
        logger = stack.enter_context(tracking.logger_for(settings)) if rank() == 0 else None
        about: dict[str, Any] = {"seed": settings.seed, "key": key}
        history, panels = None, None
        if settings.setting.dehaze:
            dehazing.combine(clear, dehazer, settings, table)
        else:
            about |= {"steps": data.schedule.steps, "validation": fit(model, data, table, logger)}
            history, panels = on_first_rank(lambda: (pd.read_csv(output / "metrics.csv"), _panels(model, data)))
        best = checkpoint_file(output)
        score_and_report(load_model(best, settings), table, settings, about, history, panels, logger)
    shown = best.relative_to(Path.cwd()) if best.is_relative_to(Path.cwd()) else best
    log.info(f"Checkpoint: {shlex.quote(str(shown))}")


def _locate(settings: Train) -> tuple[Train, pd.DataFrame | None, str]:
    """Settle the run's folder and whether it resumes. Returns no table if the run has finished."""
    saved = settings.output_dir / "manifest.csv"
    if not settings.resume and not settings.sweep:
        folder.require_unused(settings.output_dir)
    if settings.resume and (settings.output_dir / "metrics.json").exists():
        return settings, None, ""
    table = saved_table(settings, saved) if settings.resume and saved.exists() else split_table(settings)
    key = folder.run_key(settings, table)
    if settings.sweep and not settings.resume:
        output = settings.output_dir / folder.run_name(settings, key)
        settings = settings.model_copy(
            update={"output_dir": output, "resume": output if (output / "config.yaml").exists() else None}
        )
        if (output / "metrics.json").exists():
            return settings, None, key
    return settings, checked_table(settings, table), key


def _open(settings: Train, table: pd.DataFrame, stack: ExitStack) -> None:
    stack.enter_context(folder.lock(settings.output_dir))
    if not settings.resume:
        folder.claim(settings.output_dir, settings)
    if not (saved := settings.output_dir / "manifest.csv").exists():
        write_manifest(table[COLUMNS], saved)


def _prerequisite(settings: Train) -> Path:
    """The best checkpoint of the run beside ours that has these settings, which is trained now if there is none."""
    key = on_first_rank(lambda: folder.run_key(settings, split_table(settings)))
    found = on_first_rank(partial(_finished_run, settings.output_dir, key))
    if found:
        log.info(f"Reusing {found}")
    else:
        _train(settings)
    return checkpoint_file(found or settings.output_dir / folder.run_name(settings, key))


def _finished_run(parent: Path, key: str) -> Path | None:
    for file in sorted(parent.glob("*/metrics.json")):
        try:
            if read_run_file(file).get("key") == key and checkpoint_file(file.parent).is_file():
                return file.parent
        except (UserError, OSError):  # somebody else's folder
            continue
    return None


def _panels(model: Method, data: object) -> dict[str, dict[str, Tensor]]:
    """What the best checkpoint's decoders render."""
    if not (isinstance(model, RVSL) and isinstance(data, StreamsDataModule)):
        return {}
    model.cpu().load_state_dict(read_checkpoint(checkpoint_file(model.settings.output_dir)).weights)
    return {f"{key[0]}: from {key[1]}": model.panel(key, images) for key, images in data.samples(10).items()}
