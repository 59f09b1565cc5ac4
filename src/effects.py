"""Every setting acts, or is refused: the keys that a command would pass over, given its other settings."""

from rvsl.settings import Data, Dehaze, Evaluate, Extract, GallerySettings, Idle, Settings, Synthesize, Train

_TRAINING_ONLY = "trainer.compile trainer.activation_checkpointing trainer.checkpoint_minutes"


def idle_keys(settings: Settings) -> dict[str, str]:
    """Why each key, or each key below it, would change nothing."""
    return {key: reason for keys, reason in _idle(settings) for key in keys.split()}


def recipe_problems(settings: Train) -> list[str]:
    """Parts of the recipe that the method cannot follow, whether a file or the command line gave them."""
    method, problems = settings.method, settings.method.recipe_problems(settings)
    if not method.takes_setting and settings.setting.name != "all":
        problems.append(f"setting={settings.setting.name} is for the compared methods; leave it out for {method.name}")
    used = {field for phase in settings.schedule.phases for field in phase.model_dump(exclude_defaults=True)}
    for field in sorted(used - {"share", "lr", "rate_factors", "warmup", "milestones", *method.phase_fields}):
        hint = "schedule=staged is for experiment=rvsl" if field == "streams" else "Take it out"
        problems.append(f"schedule.phases sets `{field}`, which {method.name} does not follow. {hint}")
    return problems


def _idle(settings: Settings) -> Idle:
    if isinstance(settings, Train | Evaluate):
        yield from _data(settings.data)
    if isinstance(settings, Train):
        yield from _training(settings)
        yield from settings.method.idle_keys(settings)
    if isinstance(settings, Evaluate | GallerySettings | Dehaze | Extract):
        yield _TRAINING_ONLY, "it is for training"
    if isinstance(settings, Evaluate | GallerySettings | Dehaze) and str(settings.checkpoint).lower().endswith(".onnx"):
        trainer, reason = settings.trainer, "an ONNX model runs on the CPU, as it was exported"
        if trainer.precision.endswith("mixed"):
            yield "trainer.precision", reason
        if trainer.accelerator != "cpu":
            yield "trainer.accelerator", reason
        if isinstance(trainer.devices, tuple):
            yield "trainer.devices", reason
    if isinstance(settings, Evaluate):
        yield "data.validation_share", "only the test images are scored"
    if isinstance(settings, GallerySettings | Dehaze | Extract):
        yield "trainer.num_nodes", "this command runs on one device"
        if isinstance(settings.trainer.devices, int):
            yield "trainer.devices", "this command runs on one device, which trainer.devices=[N] names"
        elif settings.trainer.accelerator == "cpu":
            yield "trainer.accelerator", "trainer.devices names a GPU"
    if isinstance(settings, GallerySettings) and settings.gallery.is_dir():
        yield "columns", "gallery is a folder"
    if isinstance(settings, Extract) and settings.detections:
        yield "detector detector_size looks_per_second trainer.accelerator trainer.precision", "detections are given"
    if isinstance(settings, Extract) and not settings.detections:
        yield "first_frame", "it is for detections="
    if isinstance(settings, Synthesize):
        yield ("columns", "source is a folder") if settings.source.is_dir() else ("labels", "source is a manifest")
        if settings.depth:
            yield "haze.ramp", "depth maps take the ramp's place"


def _data(data: Data) -> Idle:
    if data.name != "folder" or not data.root:
        yield "data.labels", "it is for the root of data=folder"
    if not (data.real_clear or data.real_hazy):
        yield "data.real_labels", "it is for data.real_clear and data.real_hazy"
        if data.name != "manifest":
            yield "data.shared_ids", "there is only one folder of images"
    if data.name != "manifest":
        yield "data.columns", "it is for data=manifest"
    if data.name in ("demo", "folder", "manifest", "cityflow", "fvrid", "market", "veri", "vric"):
        yield "data.test_size", f"data={data.name} has no test lists to choose from; data.test_share sizes a drawn test"


def _training(settings: Train) -> Idle:
    optimizer, trunk = settings.optimizer, settings.trunk
    if settings.steps:
        yield "epochs", "steps= sets the run's length"
    if optimizer.decay == "cosine":
        yield "optimizer.milestones optimizer.gamma", "it is for optimizer.decay=stepwise"
    else:
        yield "optimizer.hold optimizer.floor", "it is for optimizer.decay=cosine"
        if not (optimizer.milestones or any(phase.milestones for phase in settings.schedule.phases)):
            yield "optimizer.gamma", "there are no optimizer.milestones"
    if len(settings.schedule.phases) == 1:
        yield "schedule.restart_learning_rate", "the schedule has one phase"
    if settings.init and trunk.weights != "random":
        yield "trunk.weights", "init= gives every weight"
    if not settings.method.takes_setting:
        yield "setting", "it is for the compared methods"
    if "_target_" not in settings.logger:
        yield "logger", "it is for logger=wandb or logger=tensorboard"
