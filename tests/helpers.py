import contextlib
import io
import json
import runpy
import signal
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from PIL import Image

from rvsl.config import compose
from rvsl.data.sources import read_table
from rvsl.settings import Train
from rvsl.training.module import Method
from rvsl.training.preparation import build, checked_table, split_table

TINY = [
    "experiment=rvsl",
    "steps=3",
    "validations=1",
    "image_size=32",
    "trunk.name=resnet10t",
    "trunk.weights=random",
    "batch.vehicles=3",
    "trainer.enable_progress_bar=false",
]


def for_mprnet(overrides):
    """It has no trunk, and refuses to be given one."""
    return [each for each in overrides if not ("method=mprnet" in overrides and each.startswith("trunk.name"))]


def command(name, *overrides, draw=False):
    """Run a command in this process. Returns its exit status and its error message, if any.

    Plots are built, but drawn only on request, since that is half of a tiny run's time.
    """
    errors, status = io.StringIO(), 0
    drawing = contextlib.nullcontext() if draw else mock.patch.object(Figure, "savefig")
    with drawing, mock.patch.object(sys, "argv", [name, *map(str, overrides)]), contextlib.redirect_stderr(errors):
        try:
            runpy.run_module(f"rvsl.{name}", run_name="__main__")
        except SystemExit as stop:
            status = stop.code or 0
    if isinstance(status, str):
        return 1, status
    return status, "".join(errors.getvalue().partition("Error: ")[1:])


def failure(name, *overrides):
    status, message = command(name, *overrides)
    assert status == 1
    assert message.count("Error: ") == 1
    return message


def train_settings(*overrides):
    return compose("train", Train, *overrides)


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def weights(folder, name="last"):
    return torch.load(folder / "checkpoints" / f"{name}.ckpt", "cpu", weights_only=True)["state_dict"]


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def edited(manifest, folder, edit):
    """A copy of a manifest, in `folder`, after `edit` has changed or replaced its rows."""
    rows = pd.read_csv(manifest, dtype=str, keep_default_na=False)
    for column in rows.filter(like="path"):
        rows[column] = [str(manifest.parent / path) for path in rows[column]]
    result = edit(rows)
    (rows if result is None else result).to_csv(folder / "edited.csv", index=False)
    return folder / "edited.csv"


def batches(data, steps):
    """What a data module feeds the model at these steps."""
    return [data.render(part) for parts in data.loader(lambda: steps, torch.device("cpu")) for part in parts]


def built(*overrides):
    """The model and the data module of a run."""
    settings = train_settings(*overrides)
    return build(settings, checked_table(settings, split_table(settings)))


def trained(folder, *overrides):
    assert command("train", *overrides, f"output_dir={folder}") == (0, "")
    return folder


def stopped_at(folder, steps, *overrides):
    """A run that got SIGTERM during its `steps`-th step."""
    step = Method.training_step

    def interrupted(model, batch):
        if batch.number + 1 == steps:
            signal.raise_signal(signal.SIGTERM)
        return step(model, batch)

    with mock.patch.object(Method, "training_step", interrupted):
        assert command("train", *overrides, f"output_dir={folder}")[0] == 143
    assert read_step(folder) == steps
    return folder


def stopped_and_resumed(folder, steps, *overrides):
    assert command("train", f"resume={stopped_at(folder, steps, *overrides)}") == (0, "")
    return folder


def table_of(*overrides):
    return read_table(train_settings(*overrides).data)


def make_tree(root, files):
    """Write `files`: names map to text or bytes, or to None for a small image of its own."""
    for number, (name, contents) in enumerate(files.items()):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if contents is None:
            Image.fromarray(np.random.default_rng(number).integers(256, size=(12, 16, 3), dtype=np.uint8)).save(path)
        else:
            path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return root


def arranged(root, rows, name):
    """Copy the rows' images to `root / name(row, place)`."""
    return make_tree(
        root, {name(row, place): Path(row.path).read_bytes() for place, row in enumerate(rows.itertuples())}
    )


def frame_of(path, number):
    """The same picture as a tracker would crop it a moment later."""
    image, margins = Image.open(path), np.random.default_rng(number).uniform(0, 3, 4)
    box = (*margins[:2], image.width - margins[2], image.height - margins[3])
    return image.resize((image.width - 2 * number, image.height - 2 * number), box=box).point(
        lambda level: level + 4 * number
    )


def read_step(folder):
    """The step of a run's last checkpoint; 0 while it has none."""
    last = folder / "checkpoints/last.ckpt"
    return torch.load(io.BytesIO(last.read_bytes()), "cpu", weights_only=True)["rvsl"]["step"] if last.exists() else 0
