"""Rows of the table as batches of pixels. Workers decode; the device converts and renders."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from rvsl.data.images import load_depth, load_mask, load_pixels
from rvsl.data.samplers import BatchRows, seeded
from rvsl.distributed import own_cores
from rvsl.errors import STOP_SIGNALS
from rvsl.haze.scattering import add_haze, depth_ramp, draw_haze
from rvsl.settings import Haze

NO_MASK = 255
_KEPT_BYTES = 2**28  # Rows whose pixels fit in this are decoded once.


def stack_pixels(pixels: Sequence[np.ndarray]) -> Tensor:
    """(H, W, 3) arrays -> (B, 3, H, W), channels-last in memory."""
    return torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2)


def class_numbers(labels: pd.Series, classes: list[str]) -> Tensor:
    """Each label's place in `classes`, or -1."""
    return torch.from_numpy(pd.Index(classes, dtype=object).get_indexer(labels))


class Twins(NamedTuple):
    """What it takes to give clear images their hazy twins."""

    depth: Tensor  # (B, 1, H, W), or (B, 1, H, 1) if no image has a map
    beta: Tensor  # 0 for an image that stays as it is
    airlight: Tensor
    ready: Tensor  # the positions in the batch that have a twin on disk
    ready_pixels: Tensor


class Decoded(NamedTuple):
    rows: Tensor
    pixels: Tensor  # uint8
    twins: Twins | None
    masks: Tensor | None  # (B, H, W), uint8

    def images(self) -> Tensor:
        """The files' own images, (B, 3, H, W) in [0, 1]."""
        return self.pixels / 255

    def as_seen(self) -> Tensor:
        """The hazy twins of the rows that have them, and the other rows' own images."""
        if self.twins is None:
            return self.images()
        hazy = add_haze(self.images(), self.twins.depth, self.twins.beta, self.twins.airlight)
        hazy[self.twins.ready] = self.twins.ready_pixels / 255
        return hazy


class ImageRows(Dataset[Decoded]):
    """Rows of the table, indexed by a batch of row numbers at a time.

    Synthetic rows have hazy twins, unless a boolean column `hazed` says which do. `keep` is for rows that are read
    again and again.
    """

    def __init__(self, rows: pd.DataFrame, size: int, haze: Haze, masks: bool = False, keep: bool = False) -> None:
        self.size, self.haze, self.masks = size, haze, masks
        self.hazed = rows.get("hazed", rows.domain == "synthetic").to_numpy()
        self.kept: dict[str, np.ndarray] | None = {} if keep and len(rows) * 3 * size**2 <= _KEPT_BYTES else None
        self.paths, self.hazy_paths, self.depth_paths, self.mask_paths, self.vehicles = (
            rows[column].to_numpy() for column in ("path", "hazy_path", "depth_path", "mask_path", "vehicle_id")
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: Sequence[int]) -> Decoded:
        """Load for evaluation: an image's haze follows from its names, in any run, batch or folder."""
        return self.load(np.asarray(rows), None)

    def load(self, rows: np.ndarray, rng: np.random.Generator | None) -> Decoded:
        pixels = self._pixels(self.paths[rows])
        twins = self._twins(rows, pixels, rng) if self.hazed[rows].any() else None
        return Decoded(torch.from_numpy(rows), pixels, twins, self._masks(rows) if self.masks else None)

    def _twins(self, rows: np.ndarray, pixels: Tensor, rng: np.random.Generator | None) -> Twins:
        hazed, ramp = self.hazed[rows], depth_ramp(self.size, self.haze)
        draws = [
            draw_haze(rng or seeded(self.vehicles[row], PurePath(self.paths[row]).name), self.haze) for row in rows
        ]
        beta, airlight = torch.tensor(np.array(draws) * hazed[:, None], dtype=torch.float32).T.contiguous()
        maps = np.where(hazed, self.depth_paths[rows], "")
        depths = [load_depth(path, (self.size, self.size)) if path else ramp for path in maps]
        ready = np.flatnonzero(hazed & (self.hazy_paths[rows] != ""))
        ready_pixels = self._pixels(self.hazy_paths[rows[ready]]) if len(ready) else pixels[:0]
        depth = torch.from_numpy(np.stack(np.broadcast_arrays(*depths)))
        return Twins(depth, beta, airlight, torch.from_numpy(ready), ready_pixels)

    def _masks(self, rows: np.ndarray) -> Tensor:
        missing = np.full((self.size, self.size), NO_MASK, np.uint8)
        return torch.from_numpy(
            np.stack([load_mask(path, self.size) if path else missing for path in self.mask_paths[rows]])
        )

    def _pixels(self, paths: np.ndarray) -> Tensor:
        kept = {} if self.kept is None else self.kept
        kept.update({path: load_pixels(path, self.size) for path in dict.fromkeys(paths) if path not in kept})
        return stack_pixels([kept[path] for path in paths])


class DecodedBatch(NamedTuple):
    step: int
    slot: int
    streams: dict[str, Decoded]


class TrainingRows(Dataset[list[DecodedBatch]]):
    """The streams together, indexed by one step's `BatchRows`. Haze is drawn anew for every batch."""

    def __init__(self, streams: Mapping[str, ImageRows], seed: int) -> None:
        self.streams, self.seed = streams, seed

    def __getitem__(self, batches: list[BatchRows]) -> list[DecodedBatch]:
        decoded = []
        for step, slot, rows in batches:
            rng = seeded(self.seed, "haze", step, slot)
            decoded.append(DecodedBatch(step, slot, {name: self.streams[name].load(rows[name], rng) for name in rows}))
        return decoded


def inference_batch_size(image_size: int, device: torch.device) -> int:
    """A CPU is fastest while a batch fits its cache; a GPU wants more."""
    return max(1, min(256, (2**18 if device.type == "cpu" else 2**23) // image_size**2))


def inference_batches(rows: int, image_size: int, device: torch.device) -> list[range]:
    """Ranks share out whole batches, the same ones as a single process would run."""
    size = inference_batch_size(image_size, device)
    return [range(start, min(start + size, rows)) for start in range(0, rows, size)]


def batch_loader(dataset: Dataset, batches: Any, count: int, device: torch.device, workers: int | None) -> DataLoader:
    """Load whole batches. By default a GPU gets worker processes; on a CPU they would only compete with the model."""
    on_gpu = device.type == "cuda"
    if workers is None:
        workers = max(0, min(8, own_cores() - 1, count // 4)) if on_gpu else 0
    return DataLoader(
        dataset,
        None,
        sampler=batches,
        num_workers=workers,
        pin_memory=on_gpu,
        worker_init_fn=_outlive_signals,
        # Python's default, a fork server, would run the user's script again and import torch in every worker.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
    )


def _outlive_signals(worker: int) -> None:
    """Keep a worker going through Ctrl-C and a scheduler's signals, so that the run can finish its step and save."""
    if hasattr(os, "setpgrp"):
        os.setpgrp()
    if hasattr(signal, "sigwaitinfo"):
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        threading.Thread(target=_obey_parent, daemon=True).start()


def _obey_parent() -> None:
    """The loader itself ends a worker with SIGTERM, and then waits for it."""
    parent = multiprocessing.parent_process()
    while parent and signal.sigwaitinfo(STOP_SIGNALS).si_pid != parent.pid:
        pass
    os._exit(0)
