"""The Trainer, its callbacks and its loggers, from the config."""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

import pytorch_lightning as pl
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from pytorch_lightning.plugins import MixedPrecision
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from rvsl.distributed import world_size
from rvsl.errors import UserError
from rvsl.hardware import pick_device, pick_precision
from rvsl.run_files import checkpoint_file
from rvsl.settings import Train
from rvsl.training.checkpoints import CheckpointFiles, Checkpoints
from rvsl.training.datamodule import VehicleDataModule
from rvsl.training.history import History
from rvsl.training.launch import cluster
from rvsl.training.module import Method
from rvsl.training.progress import Progress

log = logging.getLogger(__name__)

# Advice from Lightning and torch that does not apply to our loaders and phases.
_ADVICE = (
    ".*((many |persistent_)workers|GPU available but|LeafSpec|find_unused_parameters=True|srun|Grad strides|sync_dist"
    "|in eval mode)"
)
# Trainer flags that cannot work here, and what does their job.
_INSTEAD = {
    "steps= or epochs=": "max_steps max_epochs min_steps min_epochs limit_train_batches overfit_batches",
    "validations=": "val_check_interval check_val_every_n_epoch reload_dataloaders_every_n_epochs",
    "data.validation_share= or data.test_share=": "limit_val_batches limit_test_batches limit_predict_batches",
    "optimizer.clip_norm=": "gradient_clip_val gradient_clip_algorithm",
    "batch.accumulate=": "accumulate_grad_batches",
    "trainer.devices=, which runs DDP": "strategy plugins use_distributed_sampler",
    "logger= and +callbacks.NAME._target_=": "logger callbacks barebones",
    "output_dir= and trainer.checkpoint_minutes=": "default_root_dir enable_checkpointing model_registry",
}


def checked_callbacks(settings: Train) -> list[pl.Callback]:
    """The user's callbacks. Mistakes in them, and in the Trainer's flags, stop the run before it reads any data."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("pytorch_lightning.profilers").setLevel(logging.INFO)
    for flag in settings.trainer.flags:
        if instead := [other for other, flags in _INSTEAD.items() if flag in flags.split()]:
            raise UserError(f"trainer.{flag} cannot work with this training loop. Use {instead[0]} instead.")
    try:
        if settings.trainer.flags:
            pl.Trainer(accelerator="cpu", logger=False, plugins=[LightningEnvironment()], **settings.trainer.flags)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"Lightning's Trainer does not take these trainer keys: {error}") from error
    return [built_from(f"callbacks.{name}", config, pl.Callback) for name, config in settings.callbacks.items()]


def built_from(key: str, config: Mapping[str, Any], kind: type, **arguments: Any) -> Any:
    try:
        built = instantiate(config, _convert_="all", **arguments)
    except InstantiationException as error:
        raise UserError(f"{key} could not be built: {error.__cause__ or error}") from error
    if not isinstance(built, kind):
        raise UserError(f"{key}._target_ must name a Lightning {kind.__name__}.")
    return built


def fit(
    settings: Train, model: Method, data: VehicleDataModule, callbacks: list[pl.Callback], loggers: list[Any]
) -> dict[str, object]:
    """Train until the schedule or a callback ends it. Returns the best checkpoint's validation domain and scores."""
    execution, output, steps = settings.trainer, settings.output_dir, data.schedule.steps
    device = pick_device(execution.accelerator)
    precision, domain = pick_precision(execution.precision, device), next(iter(data.scored_rows("val")), None)
    log.info(
        f"{model.header.title} at scale={settings.scale_name} "
        f"(the other is scale={'quick' if settings.scale_name == 'paper' else 'paper'}): "
        f"{settings.image_size} px for {steps:,} steps, on {world_size()} {device.type} in {precision}.\n"
        f"{f'Validating on {domain}' if domain else 'No labels to validate on'}. Writing to {output}"
    )
    history = History(output)
    checkpoints = Checkpoints(output, execution.checkpoint_minutes, history)
    own = [checkpoints.signals, checkpoints] * (not settings.is_dry_run) + [Progress()] * execution.enable_progress_bar
    # Given as a flag, float16 would become bfloat16 on a CPU.
    mixed = [MixedPrecision(precision, device.type)] if precision != "32-true" else []  # type: ignore[arg-type]
    # A long run logs every few steps, which keeps its history small enough for a checkpoint.
    defaults: dict[str, Any] = {"log_every_n_steps": max(1, steps // 1000), "num_sanity_val_steps": 0}
    defaults |= {} if domain else {"limit_val_batches": 0}
    defaults |= {"benchmark": not execution.flags.get("deterministic"), "enable_model_summary": False}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _ADVICE)
        trainer = pl.Trainer(
            accelerator=device.type,
            devices=execution.devices,
            num_nodes=execution.num_nodes,
            # A phase may leave whole networks out.
            strategy=DDPStrategy(find_unused_parameters=True) if world_size() > 1 else "auto",
            plugins=[cluster(), CheckpointFiles(data), *mixed],
            max_steps=steps,
            callbacks=[*callbacks, *own],
            logger=[history, *loggers],
            default_root_dir=output,
            enable_progress_bar=execution.enable_progress_bar,
            **defaults | execution.flags,
        )
        trainer.fit(
            model, data, ckpt_path=checkpoint_file(output, "last") if settings.resumes_from_checkpoint else None
        )
    return {"domain": domain, **checkpoints.best_scores} if domain else {}
