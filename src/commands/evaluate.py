"""`evaluate`: score a checkpoint on any data set's test rows."""

import logging
from contextlib import ExitStack
from functools import partial

import pandas as pd

from rvsl import run_folder
from rvsl.data.checks import file_problems, refuse_idle_haze, scoring_problems
from rvsl.data.manifest import write_manifest
from rvsl.data.sources import is_users_own, read_table
from rvsl.data.table import CLEAR, COLUMNS, parts, summary
from rvsl.distributed import on_first_rank
from rvsl.errors import UserError, stop_on
from rvsl.evaluation.testing import load_model, score_and_report
from rvsl.settings import Evaluate
from rvsl.training.launch import launch

log = logging.getLogger(__name__)


def run(settings: Evaluate) -> None:
    launch(partial(_evaluate, settings), settings.trainer)


def _evaluate(settings: Evaluate) -> None:
    def prepare() -> pd.DataFrame:
        data, table = settings.data, read_table(settings.data)
        rows = table[parts(table) == "test"]
        log.info(f"data={data.name}\n{summary(rows).to_string(index=False)}")
        refuse_idle_haze(rows[rows.domain.isin(CLEAR if model.network.restores else ["synthetic"])], data)
        stop_on(file_problems(rows) + scoring_problems(rows, "test", data.protocol, is_users_own(data)), "The data")
        stack.enter_context(run_folder.lock(settings.output_dir))
        run_folder.claim(settings.output_dir, settings)
        write_manifest(rows[COLUMNS], settings.output_dir / "manifest.csv")
        return table

    on_first_rank(partial(run_folder.require_unused, settings.output_dir))
    model = load_model(settings.checkpoint, settings)
    if settings.rerank and model.network.distances:
        raise UserError(f"{model.header.method} has its own distance, which cannot be re-ranked. Leave rerank off.")
    with ExitStack() as stack:
        score_and_report(model, on_first_rank(prepare), settings, {}, rerank=settings.rerank)
