"""Time RVSL's three-stream step from JPEG files, beside a plain one: float32, default memory layout, unfused Adam.

python benchmarks/training.py [overrides for train]
"""

import statistics
import sys
import time
from types import SimpleNamespace
from unittest import mock

import torch
from lightning_fabric.utilities import move_data_to_device

from rvsl.config import compose
from rvsl.hardware import pick_device, uses_bfloat16
from rvsl.runs.preparation import build, checked_table, split_table
from rvsl.settings import Train


def measure(label: str, *overrides: str, plain: bool = False) -> float:
    settings, device = compose("train", Train, "steps=1000", "trunk.weights=random", *overrides), pick_device()
    on_gpu = device.type == "cuda"
    model, data = build(settings, checked_table(settings, split_table(settings)))
    model.to(device, memory_format=torch.contiguous_format if plain else torch.channels_last)
    optimizers = model.configure_optimizers()
    for group in (group for optimizer in optimizers for group in optimizer.param_groups):
        group["fused"] = not plain
    model.trainer, model.manual_backward = SimpleNamespace(optimizers=optimizers, strategy=None), torch.Tensor.backward
    torch.backends.cudnn.benchmark = True
    warm_up, timed = (5, 35) if on_gpu else (1, 3)
    seconds, waits = [], []
    with mock.patch("torch.channels_last", torch.contiguous_format if plain else torch.channels_last):
        start = time.perf_counter()
        for index, batch in enumerate(data.loader(range(900, 900 + warm_up + timed), device)):
            if on_gpu and index == warm_up:
                torch.cuda.reset_peak_memory_stats()
            waits.append(time.perf_counter() - start)
            batch = data.on_after_batch_transfer(move_data_to_device(batch, device), 0)
            with torch.autocast(device.type, torch.bfloat16, enabled=not plain and uses_bfloat16("auto", device)):
                model.training_step(batch)
            seconds.append(time.perf_counter() - start)
            start = time.perf_counter()
    median = statistics.median(seconds[warm_up:])
    memory = f", {torch.cuda.max_memory_allocated() / 2**30:.1f} GB" if on_gpu else ""
    print(
        f"{label}: {median:.3f} s per step, {sum(waits[warm_up:]) / sum(seconds[warm_up:]):.0%} waiting for "
        f"images{memory}"
    )
    return median


if __name__ == "__main__":
    plain, default = measure("plain", *sys.argv[1:], plain=True), measure("default", *sys.argv[1:])
    measure("default with activation checkpointing", *sys.argv[1:], "trainer.activation_checkpointing=true")
    print(f"The default is {plain / default:.2f} times as fast as the plain step.")
