"""Fitting a model with Lightning."""

import logging
import warnings
from functools import partial

import pandas as pd
import pytorch_lightning as pl
from pytorch_lightning.strategies import DDPStrategy

from rvsl.callbacks.checkpoints import Checkpoints
from rvsl.callbacks.history import History
from rvsl.callbacks.mining import IdentityMining
from rvsl.callbacks.progress import Progress
from rvsl.callbacks.regrouping import Regrouping
from rvsl.data.module import StepsDataModule
from rvsl.data.plus import PlusDataModule
from rvsl.data.pool import PoolDataModule
from rvsl.data.table import validation_rows
from rvsl.distributed import world_size
from rvsl.hardware import pick_device, uses_bfloat16
from rvsl.inference.embedder import Embedder
from rvsl.inference.evaluation import restoration_rows, score_restoration, score_retrieval
from rvsl.inference.model import Model
from rvsl.methods.base import Method
from rvsl.methods.plus import RVSLPlus
from rvsl.runs.launch import cluster
from rvsl.settings import SupervisedMethod

log = logging.getLogger(__name__)

# Advice from Lightning and torch that does not apply to our loaders and phases.
_ADVICE = ".*((many |persistent_)workers|GPU available but|LeafSpec|find_unused_parameters=True|srun|Grad strides)"


def fit(
    model: Method, data: StepsDataModule, table: pd.DataFrame, logger: pl.loggers.Logger | None
) -> dict[str, object]:
    """Train to the last step. Returns the validation domain and the best checkpoint's scores on it."""
    settings, execution, steps = model.settings, model.settings.trainer, data.schedule.steps
    if settings.method.kind == "dehazer":
        domain, rows = "synthetic", restoration_rows(table, "val")
    else:
        domain, rows = validation_rows(table)
    history = History(settings.output_dir / "metrics.csv", steps, logger)
    checkpoints = Checkpoints(model, data, history, partial(_validate, model, rows))
    device = pick_device(execution.accelerator)
    bfloat16 = uses_bfloat16(execution.precision, device)
    log.info(
        f"{model.header.title} at scale={settings.scale_name} "
        f"(the other is scale={'quick' if settings.scale_name == 'paper' else 'paper'}): "
        f"{settings.image_size} px for {steps:,} steps, "
        f"on {world_size()} {device.type} in {'bfloat16' if bfloat16 else 'float32'}.\n"
        f"Validating on {domain}. Writing to {settings.output_dir}"
    )
    if settings.resume:
        checkpoints.restore()

    callbacks: list[pl.Callback] = [checkpoints.signals, history]
    if execution.enable_progress_bar and data.rounds:
        callbacks.append(Progress(model.header.step, steps))
    if isinstance(settings.method, SupervisedMethod) and isinstance(data, PoolDataModule) and settings.method.mining:
        callbacks.append(IdentityMining(model, data, settings.method.mining))
    if isinstance(model, RVSLPlus) and isinstance(data, PlusDataModule):
        callbacks.append(Regrouping(model, data))
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _ADVICE)
        trainer = pl.Trainer(
            accelerator=device.type,
            devices=execution.devices,
            num_nodes=execution.num_nodes,
            # A phase may leave whole networks out.
            strategy=DDPStrategy(find_unused_parameters=True) if world_size() > 1 else "auto",
            plugins=[cluster()],
            precision="bf16-mixed" if bfloat16 else "32-true",
            benchmark=True,
            max_epochs=len(data.rounds),
            reload_dataloaders_every_n_epochs=1,
            use_distributed_sampler=False,
            callbacks=[*callbacks, checkpoints],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        if data.rounds:
            trainer.fit(model, datamodule=data)
    history.write()
    return {"domain": domain, **checkpoints.best_scores}


def _validate(model: Method, rows: pd.DataFrame) -> dict[str, float]:
    settings = model.settings
    if settings.method.kind == "dehazer":
        scores = score_restoration(model.for_inference(Model), rows, settings.haze)
        return {"psnr": scores["psnr"]}
    result = score_retrieval(model.for_inference(Embedder), rows, settings.data, settings.haze)
    model.header.threshold = result.threshold(settings.false_match_rate)
    return {name: result.scores[name] for name in ("mAP", "rank1")}
