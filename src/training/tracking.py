"""The logger that `logger=` adds. Nothing leaves the machine without `logger=wandb`."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import torch
from pytorch_lightning.loggers import Logger, WandbLogger
from torch import Tensor
from torchvision.utils import make_grid

from rvsl.data.images import to_pil
from rvsl.errors import UserError
from rvsl.reporting.strips import Shown
from rvsl.run_files import flatten
from rvsl.settings import Train
from rvsl.training.fitting import built_from


@contextmanager
def logger_for(settings: Train) -> Iterator[Logger]:
    """With W&B each job is one run, and a resumed job rejoins its own."""
    folder = settings.output_dir
    if not settings.logger.get("_target_", "WandbLogger").endswith("WandbLogger"):  # Runs of 0.2.0 name no other.
        logger = built_from("logger", settings.logger, Logger, save_dir=str(folder))
        yield logger
        logger.finalize("success")
        return
    import wandb

    id_file = folder / ".wandb-id"
    if not id_file.exists():
        id_file.write_text(uuid4().hex[:16])
    defaults: dict[str, Any] = {
        "name": folder.name,
        "group": folder.parent.name if settings.sweep else None,
        "id": id_file.read_text(),
    }
    given = {name: value for name, value in settings.logger.items() if value is not None and name != "_target_"}
    try:
        logger = WandbLogger(save_dir=folder, config=settings.model_dump(mode="json"), **defaults | given)
        run = logger.experiment
    except (wandb.Error, TypeError) as error:
        raise UserError(
            f"W&B did not start: {error} Run `wandb login` or set WANDB_MODE=offline, then resume={folder}"
        ) from error
    try:
        yield logger
    finally:  # Left open, the run would swallow the next job of a sweep.
        run.finish(exit_code=int(sys.exception() is not None))


def log_results(
    logger: Logger,
    metrics: Mapping[str, Any],
    panels: Mapping[str, Mapping[str, Tensor]],
    strips: Mapping[str, list[list[Shown]]],
) -> None:
    results: dict[str, Any] = {key.replace(".", "/"): value for key, value in flatten(metrics["test"], "test.")}
    if not isinstance(logger, WandbLogger):
        logger.log_metrics(results, metrics["step"])
        return
    import wandb

    for heading, rows in panels.items():
        images = torch.cat(list(rows.values()))
        results[f"panels/{heading.replace(':', '')}"] = wandb.Image(to_pil(make_grid(images, len(images) // len(rows))))
    if strips:
        table = [
            [domain, query.label, wandb.Image(query.image), rank, found.label, wandb.Image(found.image), *found[3:]]
            for domain, queries in strips.items()
            for query, *matches in queries
            for rank, found in enumerate(matches[:5], start=1)
        ]
        columns: Any = ["domain", "query_vehicle", "query", "rank", "match_vehicle", "match", "distance", "correct"]
        results["ranked_matches"] = wandb.Table(columns=columns, data=table)
    logger.log_metrics(results)
    logger.experiment.summary["method"] = metrics["method"]
