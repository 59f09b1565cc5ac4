"""`setting=dehaze`, which trains nothing of its own: it puts an MPRNet in front of the `clear` model."""

from pathlib import Path

from rvsl.checkpoint import Checkpoint, read_checkpoint
from rvsl.config import compose
from rvsl.settings import Train

# What the dehazer takes over from the run. None of it depends on the compared method, so all share one dehazer.
_SHARED = ("seed", "steps", "validations", "data", "haze", "trainer", "workers", "logger")


def prerequisites(settings: Train) -> tuple[Train, Train]:
    """The settings of the `clear` model and of the dehazer, as runs that name their own folders beside this one."""
    beside = {"output_dir": settings.output_dir.parent, "sweep": True, "resume": None}
    clear = settings.setting.model_copy(update={"name": "clear", "dehaze": False})
    dehazer = compose("train", Train, "method=mprnet", f"scale={settings.scale_name}")
    shared = {name: getattr(settings, name) for name in _SHARED}
    if settings.scale_name == "quick":
        shared["image_size"] = settings.image_size
    return settings.model_copy(update=beside | {"setting": clear}), dehazer.model_copy(update=beside | shared)


def combine(clear_file: Path, dehazer_file: Path, output: Path) -> None:
    """Write checkpoints that hold both networks."""
    clear, dehazer = read_checkpoint(clear_file), read_checkpoint(dehazer_file)
    header = clear.header.model_copy(update={"setting": "dehaze", "dehazer": dehazer.header.arguments})
    weights = {
        f"descriptor.{role}.{name}": value
        for role, part in (("dehazer", dehazer), ("descriptor", clear))
        for name, value in part.under("descriptor.").items()
    }
    for name in ("best", "last"):
        Checkpoint(header, weights).write(output / "checkpoints" / f"{name}.ckpt")
