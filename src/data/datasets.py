"""Rows of the table as batches of pixels. Workers decode; the device converts and renders."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from rvsl.data.images import load_depth, load_pixels, stack_pixels
from rvsl.data.samplers import StepRows, seeded
from rvsl.hardware import usable_cores
from rvsl.haze.scattering import add_haze, depth_ramp, draw_haze
from rvsl.settings import Haze, Stream


class Twins(NamedTuple):
    """What it takes to give clear images their hazy twins."""

    depth: Tensor  # (B, 1, H, W), or (B, 1, H, 1) if no image has a map
    beta: Tensor
    airlight: Tensor
    ready: Tensor  # the positions in the batch that have a twin on disk
    ready_pixels: Tensor


class Decoded(NamedTuple):
    rows: Tensor
    pixels: Tensor  # uint8
    twins: Twins | None

    def images(self) -> Tensor:
        """The files' own images, (B, 3, H, W) in [0, 1]."""
        return self.pixels / 255

    def as_seen(self) -> Tensor:
        """What the domain's camera sees: the hazy twins in the synthetic domain, the images in any other."""
        if self.twins is None:
            return self.images()
        hazy = add_haze(self.images(), self.twins.depth, self.twins.beta, self.twins.airlight)
        hazy[self.twins.ready] = self.twins.ready_pixels / 255
        return hazy


class ImageRows(Dataset[Decoded]):
    """One domain's rows, indexed by a batch of row numbers at a time."""

    def __init__(self, rows: pd.DataFrame, size: int, haze: Haze) -> None:
        self.size, self.haze = size, haze
        self.synthetic = bool((rows.domain == "synthetic").all())
        self.paths, self.hazy_paths, self.depth_paths, self.vehicles = (
            rows[column].to_numpy() for column in ("path", "hazy_path", "depth_path", "vehicle_id")
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Sequence[int]) -> Decoded:
        """Load for evaluation: an image's haze follows from its names, in any run, batch or folder."""
        return self.load(rows, None)

    def load(self, rows: Sequence[int] | np.ndarray, rng: np.random.Generator | None) -> Decoded:
        rows = np.asarray(rows)
        pixels = self._pixels(self.paths[rows])
        if not self.synthetic:
            return Decoded(torch.from_numpy(rows), pixels, None)
        draws = [
            draw_haze(rng or seeded(self.vehicles[row], PurePath(self.paths[row]).name), self.haze) for row in rows
        ]
        beta, airlight = torch.tensor(draws, dtype=torch.float32).T.contiguous()
        ramp = depth_ramp(self.size, self.haze)
        depths = [load_depth(path, (self.size, self.size)) if path else ramp for path in self.depth_paths[rows]]
        ready = np.flatnonzero(self.hazy_paths[rows] != "")
        ready_pixels = self._pixels(self.hazy_paths[rows[ready]]) if len(ready) else pixels[:0]
        twins = Twins(
            torch.stack(torch.broadcast_tensors(*depths)), beta, airlight, torch.from_numpy(ready), ready_pixels
        )
        return Decoded(torch.from_numpy(rows), pixels, twins)

    def in_order(self, device: torch.device, workers: int | None = None) -> DataLoader:
        """Every row once, in batches that suit the device."""
        size = inference_batch_size(self.size, device)
        batches = [range(start, min(start + size, len(self))) for start in range(0, len(self), size)]
        return batch_loader(self, batches, device, workers)

    def _pixels(self, paths: np.ndarray) -> Tensor:
        return stack_pixels([load_pixels(path, self.size) for path in paths])


class DecodedStep(NamedTuple):
    step: int
    streams: dict[Stream, Decoded]


class TrainingRows(Dataset[DecodedStep]):
    """The streams together, indexed by what `CombinedSampler` yields. Haze is drawn anew for every step."""

    def __init__(self, streams: Mapping[Stream, ImageRows], seed: int, rank: int) -> None:
        self.streams, self.seed, self.rank = streams, seed, rank

    def __getitem__(self, index: StepRows) -> DecodedStep:
        rng = seeded(self.seed, "haze", index.step, self.rank)
        return DecodedStep(index.step, {name: self.streams[name].load(rows, rng) for name, rows in index.rows.items()})


def inference_batch_size(image_size: int, device: torch.device) -> int:
    """A CPU is fastest while a batch fits its cache; a GPU wants more."""
    return max(1, min(256, (2**18 if device.type == "cpu" else 2**23) // image_size**2))


def batch_loader(
    dataset: Dataset, batches: Sequence | torch.utils.data.Sampler, device: torch.device, workers: int | None
) -> DataLoader:
    """Load whole batches. By default a GPU gets worker processes; on a CPU they would only compete with the model."""
    on_gpu = device.type == "cuda"
    if workers is None:
        workers = min(8, usable_cores() - 1, len(batches) // 4) if on_gpu else 0  # type: ignore[arg-type]
    return DataLoader(dataset, batch_size=None, sampler=batches, num_workers=workers, pin_memory=on_gpu)
