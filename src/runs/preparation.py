"""From settings to a checked table, a data module and a model."""

import logging
import re
from pathlib import Path

import pandas as pd
import torch

from rvsl.checkpoint import read_checkpoint
from rvsl.data.checks import (
    batch_problems,
    file_problems,
    label_problems,
    match_problems,
    pool_problems,
    refuse_idle_haze,
)
from rvsl.data.leaks import leak_problems, mark_passes, self_match_problems
from rvsl.data.manifest import read_saved_manifest
from rvsl.data.module import StepsDataModule
from rvsl.data.plus import PlusDataModule
from rvsl.data.pool import PoolDataModule
from rvsl.data.sources import is_users_own, read_table
from rvsl.data.splits import draw_validation
from rvsl.data.streams import StreamsDataModule
from rvsl.data.table import CLEAR, HAZY, summary
from rvsl.distributed import on_first_rank
from rvsl.errors import UserError, some_of, stop_on
from rvsl.hardware import pick_device
from rvsl.inference.evaluation import restoration_rows
from rvsl.inference.seen import remember
from rvsl.methods.base import Method
from rvsl.methods.plus import RVSLPlus
from rvsl.methods.rvsl import RVSL
from rvsl.methods.supervised import Supervised
from rvsl.nets.compilation import compile_blocks
from rvsl.nets.recompute import recompute_activations
from rvsl.nets.weights import resampled_positions
from rvsl.settings import PlusMethod, RVSLMethod, Train

log = logging.getLogger(__name__)

_PER_LABEL = re.compile(r"classifier|class_centres|\.sie$")  # weights with a row for each vehicle, camera or view


def split_table(settings: Train) -> pd.DataFrame:
    """Read the data, with every split that the run needs."""
    usable = CLEAR if settings.method.kind == "dehazer" else HAZY
    return draw_validation(read_table(settings.data), settings.data, settings.labelled_streams, usable)


def saved_table(settings: Train, file: Path) -> pd.DataFrame:
    """The table of a run that resumes."""
    table, protocol = read_saved_manifest(file), settings.data.protocol
    marked = mark_passes(table, protocol)
    # A run of 0.2.0 may have nothing but near-copies to score on, and still finishes.
    return table if any(match_problems(marked, part, protocol) for part in ("val", "test")) else marked


def checked_table(settings: Train, table: pd.DataFrame) -> pd.DataFrame:
    """Print the counts, and stop on all of the data's problems at once."""
    labelled, kind = settings.labelled_streams, settings.method.kind
    log.info(f"data={settings.data.name}\n{summary(table).to_string(index=False)}")
    refuse_idle_haze(table[table.domain.isin(CLEAR)], settings.data)
    by_content = is_users_own(settings.data) and not settings.resume
    problems = file_problems(table) + leak_problems(table, labelled, by_content)
    if kind == "plus":
        problems += label_problems(table, labelled)
    else:
        problems += (batch_problems if kind == "rvsl" else pool_problems)(table, settings.batch, labelled)
    if kind != "dehazer":
        for part in ("val", "test"):
            problems += match_problems(table, part, settings.data.protocol)
            problems += self_match_problems(table, part, settings.data.protocol, by_content)
    elif restoration_rows(table, "val").empty:
        problems.append("A dehazer validates on clear images, and none could be held out. Add labelled clear images.")
    stop_on(problems, "The data")
    training = table[table.split == "train"]
    for stream in settings.streams:
        rows = training[training.domain == stream]
        if rows.empty:
            log.info(f"The data has no {stream} training images, so that stream is left out.")
        elif stream in labelled and (rows.vehicle_id == "").all():
            log.info(f"The {stream} training images have no labels, so no identity is learnt from them.")
    return table


def build(settings: Train, table: pd.DataFrame) -> tuple[Method, StepsDataModule]:
    torch.manual_seed(settings.seed)
    built: tuple[Method, StepsDataModule]
    if isinstance(settings.method, RVSLMethod):
        streams = StreamsDataModule(settings, table)
        built = RVSL(settings, settings.method, streams), streams
    elif isinstance(settings.method, PlusMethod):
        plus = PlusDataModule(settings, settings.method, table)
        built = RVSLPlus(settings, settings.method, plus), plus
    else:
        pool = PoolDataModule(settings, settings.method, table)
        built = Supervised(settings, settings.method, pool), pool
    if settings.init and not settings.resumes_from_checkpoint:
        start_from(settings.init, built[0])
    if not settings.resumes_from_checkpoint:
        built[0].header.trained_on = on_first_rank(
            lambda: remember(built[1].training_paths(), built[0].header.trained_on)
        )
    if settings.trainer.activation_checkpointing:
        recompute_activations(built[0])
    if settings.trainer.compile:
        compile_blocks(built[0], pick_device(settings.trainer.accelerator))
    return built


def start_from(file: Path, model: Method) -> None:
    """Take over every weight of a checkpoint, except those that belong to its own vehicles, cameras and views."""
    header, weights, _ = read_checkpoint(file)
    own = model.state_dict()
    fresh = {name: value for name, value in own.items() if _PER_LABEL.search(name)}
    taken = {name: value for name, value in weights.items() if not _PER_LABEL.search(name)}
    for name in taken.keys() & own.keys():
        if name.endswith(("pos_embed", "positions")):  # A ViT has a position for each patch of its image size.
            taken[name] = resampled_positions(taken[name], own[name])
    names = sorted((own.keys() - fresh.keys()) | taken.keys())
    unfit = [name for name in names if name not in own or name not in taken or own[name].shape != taken[name].shape]
    if unfit:
        raise UserError(
            f"init={file} does not fit this run ({some_of(unfit, 2)}). It holds {header.title} on {header.trunk.name} "
            f"at {header.image_size} px: give the method, scale and trunk of the config.yaml in its run's folder."
        )
    model.load_state_dict(taken | fresh)
    model.header.trained_on = header.trained_on
    log.info(f"Starting from {file}, with new classifiers.")
