"""The LightningDataModule: three streams, one sampler."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from rvsl.data.augmentation import degrade, reframe
from rvsl.data.datasets import Decoded, DecodedStep, ImageRows, TrainingRows, batch_loader
from rvsl.data.samplers import CombinedSampler, GroupSampler, seeded
from rvsl.data.table import evaluation_rows
from rvsl.schedule import Schedule
from rvsl.settings import Augmentation, BatchShape, Haze, Stream, Weather


class Batch(NamedTuple):
    """One step's images, (B, 3, H, W) in [0, 1], and the class numbers of the streams whose labels are in use."""

    step: int
    images: dict[tuple[Stream, Weather], Tensor]
    labels: dict[Stream, Tensor]


class StreamsDataModule(pl.LightningDataModule):
    """Serve a checked, split table. Each of the schedule's rounds is one Lightning epoch."""

    trainer: pl.Trainer

    def __init__(
        self,
        table: pd.DataFrame,
        schedule: Schedule,
        labelled_streams: Collection[Stream],
        image_size: int,
        batch: BatchShape,
        augmentation: Augmentation,
        haze: Haze,
        seed: int,
        workers: int | None,
    ) -> None:
        super().__init__()
        self.schedule, self.augmentation, self.seed, self.workers = schedule, augmentation, seed, workers
        training = table[(table.split == "train") & table.domain.isin(schedule.streams)]
        # From here on, labels that the method may not read do not exist.
        training = training.assign(vehicle_id=training.vehicle_id.where(training.domain.isin(labelled_streams), ""))
        self.vehicles: list[str] = sorted(set(training.vehicle_id) - {""})
        self.streams: dict[Stream, ImageRows] = {}
        self.samplers: dict[Stream, GroupSampler] = {}
        self.labels: dict[Stream, Tensor] = {}
        for stream in schedule.streams:
            rows = training[training.domain == stream]
            self.streams[stream] = ImageRows(rows, image_size, haze)
            labels = pd.Index(self.vehicles).get_indexer(rows.vehicle_id)
            if (labels >= 0).any():
                self.labels[stream] = torch.from_numpy(labels)
                # Unlabelled rows among labelled ones form as many groups again as there are vehicles.
                groups = np.where(labels >= 0, labels, -1 - np.arange(len(rows)) % rows.vehicle_id.nunique())
                shape = batch.vehicles_of(stream, schedule.streams), batch.images_per_vehicle
                self.samplers[stream] = GroupSampler(groups, *shape, seed=(seed, stream))
            else:
                self.samplers[stream] = GroupSampler(np.arange(len(rows)), batch.real_images, 1, seed=(seed, stream))

        self.validation_domain, self.validation_rows = next(iter(evaluation_rows(table, "val").items()))
        self.validation = ImageRows(self.validation_rows, image_size, haze)

    def train_dataloader(self) -> DataLoader:
        trainer = self.trainer
        steps = self.schedule.round_steps(trainer.current_epoch)
        sampler = CombinedSampler(self.samplers, self.schedule, steps, trainer.global_rank, trainer.world_size)
        dataset = TrainingRows(self.streams, self.seed, trainer.global_rank)
        return batch_loader(dataset, sampler, trainer.strategy.root_device, self.workers)

    def val_dataloader(self) -> DataLoader:
        return self.validation.in_order(self.trainer.strategy.root_device, self.workers)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Batch | Decoded:
        return self.render(batch, self.trainer.global_rank) if isinstance(batch, DecodedStep) else batch

    def render(self, batch: DecodedStep, rank: int) -> Batch:
        """Render the synthetic haze and augment, on the device that holds `batch`."""
        images: dict[tuple[Stream, Weather], Tensor] = {}
        for stream, decoded in batch.streams.items():
            rng = seeded(self.seed, "augmentation", stream, batch.step, rank)
            if stream == "synthetic":
                pair = reframe(torch.cat([decoded.images(), decoded.as_seen()], dim=1), self.augmentation, rng)
                images[stream, "clear"], images[stream, "hazy"] = degrade(pair, self.augmentation, rng).chunk(2, dim=1)
            else:
                # Real images keep their colours and have nothing erased: the priors and discriminators study them.
                weather: Weather = "clear" if stream == "real_clear" else "hazy"
                images[stream, weather] = reframe(decoded.images(), self.augmentation, rng)
        labels = {
            stream: self.labels[stream].to(decoded.rows.device)[decoded.rows]
            for stream, decoded in batch.streams.items()
            if stream in self.labels
        }
        return Batch(batch.step, images, labels)
