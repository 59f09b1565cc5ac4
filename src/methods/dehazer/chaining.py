"""`setting=dehaze`, which trains nothing of its own: it puts an MPRNet in front of the `clear` model."""

from functools import partial
from pathlib import Path

import pandas as pd

from rvsl.checkpoint import load_network, write_checkpoint
from rvsl.config import compose
from rvsl.data.table import validation_rows
from rvsl.distributed import on_first_rank
from rvsl.evaluation.scores import score_retrieval, threshold_of
from rvsl.inference.embedder import Embedder
from rvsl.nets.compared.mprnet import Dehazed
from rvsl.run_files import checkpoint_file
from rvsl.settings import Train

# What the dehazer takes over from the run. None of it depends on the compared method, so all share one dehazer.
_SHARED = ("seed", "validations", "data", "haze", "control_name", "trainer", "workers", "logger")


def prerequisites(settings: Train) -> tuple[Train, Train]:
    """The settings of the `clear` model and of the dehazer, as runs that name their own folders beside this one."""
    beside = {"output_dir": settings.output_dir.parent, "sweep": True, "resume": None}
    clear = settings.setting.model_copy(update={"name": "clear", "dehaze": False})
    dehazer = compose("train", Train, "method=mprnet", f"scale={settings.scale_name}")
    shared = {name: getattr(settings, name) for name in _SHARED}
    shared["steps"] = settings.steps or dehazer.steps
    if settings.scale_name == "quick":
        shared["image_size"] = settings.image_size
    return settings.model_copy(update=beside | {"setting": clear}), dehazer.model_copy(update=beside | shared)


def combine(clear_file: Path, dehazer_file: Path, settings: Train, table: pd.DataFrame) -> dict[str, object]:
    """Write checkpoints that hold both networks, with their threshold. Returns the scores of dehazed validation."""
    (header, descriptor), (dehazer_header, dehazer) = load_network(clear_file), load_network(dehazer_file)
    header = header.model_copy(update={"setting": "dehaze", "dehazer": dehazer_header.arguments})
    embedder = Embedder(
        Dehazed(dehazer, descriptor), header, settings.trainer.accelerator, settings.trainer.precision, settings.workers
    )
    domain, rows = validation_rows(table)
    result = score_retrieval(embedder, rows, settings.data, settings.haze)
    header.threshold = threshold_of(*result.sides(), embedder.distances, settings.false_match_rate)
    contents = {"rvsl": header.stored(), "state_dict": embedder.network.state_dict(prefix="descriptor.")}
    for name in ("best", "last"):
        on_first_rank(partial(write_checkpoint, contents, checkpoint_file(settings.output_dir, name)))
    return {"domain": domain, "mAP": result.scores["mAP"], "rank1": result.scores["rank1"]}
