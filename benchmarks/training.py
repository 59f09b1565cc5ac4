"""Time the steps of `train` from JPEG files, beside plain ones: float32, default memory layout, unfused, uncompiled.

python benchmarks/training.py [rvsl|figure|baseline|rvsl_plus ...] [overrides for train]
"""

import contextlib
import functools
import io
import os
import runpy
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from harness import in_fresh_process, peak_gigabytes, seconds, write_crops

# One real stream from the first step on, as in a stage of the authors' code.
RVSL = "experiment=rvsl scale=paper method.streams=[synthetic,real_clear] schedule.phases=[{share:1}]"
SMALLER = "image_size=256 batch.vehicles=4 batch.images_per_vehicle=2 batch.real_images=4"
WORK = {  # overrides, and further ones for a CPU
    "rvsl": (RVSL, SMALLER),
    "figure": (f"{RVSL} method.decoder=figure", SMALLER),
    "baseline": ("experiment=baseline setting=clear scale=paper", "batch.vehicles=4"),
    "rvsl_plus": ("experiment=rvsl_plus scale=paper", "scale=quick steps=300"),
}


class Enough(BaseException):
    """The timed steps are over."""


def measure(overrides: list[str], plain: bool) -> tuple[float, str]:
    """Run the command until its steps have been timed."""
    os.environ["THP_MEM_ALLOC_ENABLE"] = str(int(not plain))  # The command sets it, but torch is imported before that.
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from rvsl.hardware import TYPES, pick_device, pick_precision
    from rvsl.training.datamodule import VehicleDataModule
    from rvsl.training.module import Method

    on_gpu, starts, ends = torch.cuda.is_available(), [], []
    warm_up, timed, counter = *((8, 40) if on_gpu else (2, 3)), FlopCounterMode(display=False)
    render, step = VehicleDataModule.on_after_batch_transfer, Method.training_step

    def timed_render(data, batch, dataloader_idx):
        starts.append(time.perf_counter())
        return render(data, batch, dataloader_idx)

    def timed_step(model, batch):
        with contextlib.nullcontext() if ends else counter:
            values = step(model, batch)
        ends.append(time.perf_counter())
        if on_gpu and len(ends) == warm_up:
            torch.cuda.reset_peak_memory_stats()
        if len(ends) == warm_up + timed:
            raise Enough
        return values

    VehicleDataModule.on_after_batch_transfer, Method.training_step = timed_render, timed_step
    if plain:
        torch.channels_last = torch.contiguous_format
        adam = torch.optim.Adam
        torch.optim.Adam = functools.wraps(adam)(lambda *groups, fused, **options: adam(*groups, **options))
        overrides = [*overrides, "trainer.precision=32-true", "trainer.compile=false"]
    with mock.patch("sys.argv", ["train", *overrides]), contextlib.redirect_stdout(io.StringIO()):  # noqa: SIM117
        with contextlib.suppress(Enough):
            runpy.run_module("rvsl.train", run_name="__main__")
    before, starts_timed, ends_timed = ends[warm_up - 1 : -1], starts[warm_up:], ends[warm_up:]
    median = statistics.median(end - last for last, end in zip(before, ends_timed, strict=True))
    waiting = (sum(starts_timed) - sum(before)) / (ends[-1] - before[0])
    memory = torch.cuda.max_memory_allocated() / 2**30 if on_gpu else peak_gigabytes()
    precision = dict(each.split("=", 1) for each in overrides).get("trainer.precision", "auto")
    side = 8192 if on_gpu else 2048
    square = torch.randn(side, side).to(pick_device(), TYPES[pick_precision(precision, pick_device())])
    rate = 2 * side**3 / seconds(lambda: (square @ square.T)[0, 0].item(), repeats=20)
    share = counter.get_total_flops() / median / rate
    return (
        median,
        f"{median:.3f} s a step, {share:.0%} of the product's rate, {memory:.1f} GB, {waiting:.1%} between steps",
    )


def has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


if __name__ == "__main__":
    given, on_gpu = [argument for argument in sys.argv[1:] if "=" in argument], in_fresh_process(has_gpu)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        write_crops(Path(scratch, "clear"), 1200)
        write_crops(Path(scratch, "real"), 200)
        common = f"data=folder data.root={scratch}/clear data.real_clear={scratch}/real data.real_labels=none"
        common += " steps=100000 validations=1 trunk.weights=random trainer.enable_progress_bar=false"
        for name in [argument for argument in sys.argv[1:] if "=" not in argument] or WORK:
            overrides, times = f"{common} {WORK[name][0]} {'' if on_gpu else WORK[name][1]}".split() + given, {}
            for label in ("plain", "default"):
                folder = f"output_dir={scratch}/{name}-{label}"
                times[label], text = in_fresh_process(measure, [*overrides, folder], label == "plain")
                print(f"{name}, {label}: {text}", flush=True)
            print(f"{name}: {times['plain'] / times['default']:.2f} times as fast as the plain step", flush=True)
