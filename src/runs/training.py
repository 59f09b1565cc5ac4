"""A training run: check the data, fit, then test the best checkpoint."""

import logging
import warnings

import numpy as np
import pandas as pd
import pytorch_lightning as pl
import torch
from hydra.utils import instantiate
from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor

from rvsl.callbacks.checkpoints import AtomicCheckpointIO, BestAndLast
from rvsl.callbacks.progress import Progress
from rvsl.callbacks.validation import ValidationScores
from rvsl.checkpoint import read_checkpoint
from rvsl.data.checks import batch_problems, file_problems, leak_problems, match_problems
from rvsl.data.manifest import write_manifest
from rvsl.data.module import StreamsDataModule
from rvsl.data.sources import read_table
from rvsl.data.splits import draw_validation
from rvsl.data.table import summary
from rvsl.errors import stop_on
from rvsl.hardware import pick_device, uses_bfloat16
from rvsl.inference.embedder import Embedder
from rvsl.methods.rvsl import RVSL, Key
from rvsl.runs import folder
from rvsl.runs.testing import score_and_report
from rvsl.schedule import Schedule
from rvsl.settings import Train

log = logging.getLogger(__name__)


def run_training(settings: Train) -> None:
    output = settings.output_dir
    folder.require_unused(output)
    device = pick_device(settings.trainer.accelerator)
    table = checked_table(settings)
    model, data = build(settings, table)
    checkpoints = BestAndLast(output / "checkpoints")
    trainer = _trainer(settings, data, device, checkpoints)

    folder.claim(output, settings)
    write_manifest(table, output / "manifest.csv")
    other_scale = "quick" if settings.scale_name == "paper" else "paper"
    log.info(
        f"{settings.method.name} at scale={settings.scale_name} (the other is scale={other_scale}): "
        f"{settings.trunk.name} at {settings.image_size} px for {data.schedule.steps:,} steps, "
        f"on {device.type} in {trainer.precision}.\nValidating on {data.validation_domain}. Writing to {output}"
    )
    try:
        for logger in trainer.loggers[1:]:
            logger.log_hyperparams(settings.model_dump(mode="json"))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(many workers|is not empty|GPU available but|LeafSpec)")
            trainer.fit(model, datamodule=data)
    finally:
        for logger in trainer.loggers:
            if isinstance(logger, WandbLogger):  # Left open, the run would swallow the next job of a sweep.
                logger.experiment.finish()

    model.load_state_dict(read_checkpoint(checkpoints.best)[1])
    score_and_report(
        Embedder.load(checkpoints.best, device, settings.trainer.precision),
        table,
        settings,
        validation={"domain": data.validation_domain, "mAP": checkpoints.best_score},
        history=pd.read_csv(output / "metrics.csv"),
        panels=_panels(model, data),
    )
    log.info(f"Checkpoint: {checkpoints.best}")


def checked_table(settings: Train) -> pd.DataFrame:
    """Read and split the data, print its counts, and stop on all of its problems at once."""
    labelled, protocol = settings.method.labelled_streams, settings.data.protocol
    table = draw_validation(read_table(settings.data), settings.data, labelled)
    log.info(f"data={settings.data.name}\n{summary(table).to_string(index=False)}")
    problems = [
        *file_problems(table),
        *leak_problems(table, labelled),
        *batch_problems(table, settings.batch, labelled),
        *match_problems(table, "val", protocol),
        *match_problems(table, "test", protocol),
    ]
    stop_on(problems, "The data")
    return table


def build(settings: Train, table: pd.DataFrame) -> tuple[RVSL, StreamsDataModule]:
    method, batch = settings.method, settings.batch
    images = table.domain[table.split == "train"].value_counts()
    streams = [stream for stream in method.streams if stream in images]
    for stream in method.streams:
        if stream not in images:
            log.info(f"The data has no {stream} training images, so that stream is left out.")
    # An epoch is one pass over the synthetic images; `epochs` is the length of one learning-rate cycle.
    epoch = max(1, int(images.get("synthetic", images.max())) // (batch.vehicles * batch.images_per_vehicle))
    cycles = len(settings.schedule.phases) if settings.schedule.restart_learning_rate else 1
    schedule = Schedule(
        settings.schedule, settings.steps or settings.epochs * cycles * epoch, streams, settings.validations
    )
    data = StreamsDataModule(
        table,
        schedule,
        method.labelled_streams,
        settings.image_size,
        batch,
        settings.augmentation,
        settings.haze,
        settings.seed,
        settings.workers,
    )
    torch.manual_seed(settings.seed)
    return RVSL(method, settings.trunk, settings.optimizer, schedule, settings.image_size, data.vehicles), data


def _trainer(settings: Train, data: StreamsDataModule, device: torch.device, checkpoints: BestAndLast) -> pl.Trainer:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    schedule = data.schedule
    loggers: list[Logger] = [CSVLogger(settings.output_dir, name="", version="")]
    if settings.logger:
        loggers.append(instantiate(settings.logger, save_dir=str(settings.output_dir), _convert_="all"))
    return pl.Trainer(
        accelerator=device.type,
        devices=settings.trainer.devices,
        precision="bf16-mixed" if uses_bfloat16(settings.trainer.precision, device) else "32-true",
        benchmark=True,
        max_epochs=schedule.rounds,
        reload_dataloaders_every_n_epochs=1,
        use_distributed_sampler=False,
        num_sanity_val_steps=0,
        logger=loggers,
        log_every_n_steps=max(1, min(50, schedule.steps // 1000, len(schedule.round_steps(0)))),
        callbacks=[
            ValidationScores(data.validation_rows, settings.data.protocol),
            Progress(schedule.steps, settings.trainer.enable_progress_bar),
            checkpoints,
        ],
        plugins=[AtomicCheckpointIO(), LightningEnvironment()],
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def _panels(model: RVSL, data: StreamsDataModule, count: int = 10) -> dict[str, tuple[Tensor, ...]]:
    """Evenly spaced training images of each stream, without augmentation."""
    images: dict[Key, Tensor] = {}
    for stream, rows in data.streams.items():
        decoded = rows[np.unique(np.linspace(0, len(rows) - 1, count).astype(int)).tolist()]
        if stream != "real_hazy":
            images[stream, "clear"] = decoded.images()
        if stream != "real_clear":
            images[stream, "hazy"] = decoded.as_seen()
    return {
        f"{stream}: from {weather}": panel
        for (stream, weather), batch in images.items()
        for panel in model.panels({(stream, weather): batch.to(model.device)}).values()
    }
