"""From settings to a checked table, a data module and a model."""

import logging
import os
import re
from pathlib import Path

import pandas as pd
import torch

from rvsl.checkpoint import read_checkpoint
from rvsl.config import compose
from rvsl.data.checks import file_problems, match_problems, refuse_idle_haze, scoring_problems
from rvsl.data.leaks import leak_problems, mark_passes
from rvsl.data.manifest import read_saved_manifest
from rvsl.data.sources import is_users_own, read_table
from rvsl.data.splits import draw_validation
from rvsl.data.table import CLEAR, HAZY, is_reviewed, parts, summary
from rvsl.errors import UserError, some_of, stop_on
from rvsl.hardware import pick_device
from rvsl.nets.backbones import is_resnet
from rvsl.nets.compilation import compile_blocks
from rvsl.nets.recompute import recompute_activations
from rvsl.nets.weights import resampled_positions
from rvsl.settings import STREAMS, Train, training_vehicles
from rvsl.training.datamodule import VehicleDataModule
from rvsl.training.module import Method

log = logging.getLogger(__name__)

_PER_LABEL = re.compile(r"classifier|class_centres|\.sie$")  # weights with a row for each vehicle, camera or view


def read_data(root: str | os.PathLike, *overrides: str) -> pd.DataFrame:
    """A manifest or a folder as the split and checked table that data modules take. `overrides` are `train`'s."""
    settings = compose(
        "train", Train, f"data={'folder' if Path(root).is_dir() else 'manifest'}", "data.root=.", *overrides
    )
    settings = settings.model_copy(update={"data": settings.data.model_copy(update={"root": Path(root).resolve()})})
    return checked_table(settings, split_table(settings))


def split_table(settings: Train) -> pd.DataFrame:
    """Read the data, with every split that the run needs."""
    usable = HAZY if settings.method.retrieves else CLEAR
    labelled = settings.method.labelled_streams(settings)
    table = read_table(settings.data, reviews_whole=settings.method.adapts and "real_hazy" not in labelled)
    return draw_validation(table, settings.data, labelled, usable)


def saved_table(settings: Train, file: Path) -> pd.DataFrame:
    """The table of a run that resumes."""
    table, protocol = read_saved_manifest(file), settings.data.protocol
    marked = mark_passes(table, protocol)
    # A run of 0.2.0 may have nothing but near-copies to score on, and still finishes.
    return table if any(match_problems(marked, part, protocol) for part in ("val", "test")) else marked


def checked_table(settings: Train, table: pd.DataFrame) -> pd.DataFrame:
    """Print the counts, and stop on all of the data's problems at once."""
    data, method, labelled = settings.data, settings.method, settings.method.labelled_streams(settings)
    log.info(f"data={data.name}\n{summary(table).to_string(index=False)}")
    refuse_idle_haze(table[table.domain.isin(CLEAR)], data)
    by_content = is_users_own(data) and not settings.resume
    problems = file_problems(table) + leak_problems(table, labelled, by_content) + method.data_problems(settings, table)
    unlabelled = method.adapts and not training_vehicles(table, labelled)
    for part in ("val", "test") if method.retrieves else ():
        if not unlabelled or (parts(table) == part).any():
            problems += scoring_problems(table, part, data.protocol, by_content)
    stop_on(problems, "The data")
    if unlabelled and training_vehicles(table, STREAMS) and not is_reviewed(table):
        log.warning("Training reads none of these images' labels. method.real_labels=true learns from them too.")
    for stream in method.trained_streams(settings):
        rows = table[(table.split == "train") & (table.domain == stream)]
        if rows.empty:
            log.info(f"The data has no {stream} training images, so that stream is left out.")
        elif stream in labelled and (rows.vehicle_id == "").all():
            log.info(f"The {stream} training images have no labels, so no identity is learnt from them.")
    return table


def build(settings: Train, table: pd.DataFrame) -> tuple[Method, VehicleDataModule]:
    for key in () if is_resnet(settings.trunk.name) else ("trunk.blocks", "trunk.last_stride"):
        settings.data.refuse(key, "it is for a ResNet")
    torch.manual_seed(settings.seed)
    model, data = settings.method.build(settings, table)
    if settings.init and not settings.resumes_from_checkpoint:
        start_from(settings.init, model)
    if settings.trainer.activation_checkpointing:
        recompute_activations(model)
    if settings.trainer.compile:
        compile_blocks(model, pick_device(settings.trainer.accelerator))
    return model, data


def start_from(file: Path, model: Method) -> None:
    """Take over every weight of a checkpoint, except those that belong to its own vehicles, cameras and views."""
    header, weights, _ = read_checkpoint(file)
    own = model.state_dict()
    fresh = {name: value for name, value in own.items() if _PER_LABEL.search(name)}
    taken = {name: value for name, value in weights.items() if not _PER_LABEL.search(name)}
    for name in taken.keys() & own.keys():
        if name.endswith(("pos_embed", "positions")):  # A ViT has a position for each patch of its image size.
            taken[name] = resampled_positions(taken[name], own[name])
        if name.startswith("discriminators.") and taken[name].shape != own[name].shape:  # These are soon learnt again.
            taken[name] = own[name]
    names = sorted((own.keys() - fresh.keys()) | taken.keys())
    unfit = [name for name in names if name not in own or name not in taken or own[name].shape != taken[name].shape]
    if unfit:
        raise UserError(
            f"init={file} does not fit this run ({some_of(unfit, 2)}). It holds {header.title} on {header.trunk.name} "
            f"at {header.image_size} px: give the method, scale and trunk of the config.yaml in its run's folder."
        )
    model.load_state_dict(taken | fresh)
    model.trained_on, model.header.started_from = header.trained_on, f"a checkpoint of {header.title}"
    log.info(f"Starting from {file}, with new classifiers.")
