"""What the LightningDataModules share: one loader, whose batches follow from seed, step and rank."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader

from rvsl.data.datasets import DecodedBatch, ImageRows, TrainingRows, batch_loader
from rvsl.data.samplers import CombinedSampler, GroupSampler
from rvsl.distributed import rank, world_size
from rvsl.schedule import Schedule
from rvsl.settings import Train


class StepsDataModule(pl.LightningDataModule):
    """Serve a checked, split table. Each of `rounds` is one Lightning epoch; each item is one step's batches."""

    trainer: pl.Trainer
    streams: dict[str, ImageRows]
    vehicles: list[str]

    def __init__(self, settings: Train, epoch_images: int) -> None:
        super().__init__()
        self.settings = settings
        batch = settings.batch
        per_step = batch.vehicles * batch.images_per_vehicle * batch.accumulate * world_size()
        steps = settings.steps or settings.epochs * max(1, epoch_images // per_step)
        self.schedule = Schedule(settings.schedule, steps, settings.validations)
        self.rounds = self.schedule.rounds(0)

    def samplers_at(self, step: int) -> Mapping[str, GroupSampler]:
        """The streams that the step loads, with their samplers."""
        raise NotImplementedError

    def render(self, batch: DecodedBatch) -> Any:
        """Render the synthetic haze and augment, on the device that holds `batch`."""
        raise NotImplementedError

    def training_paths(self) -> pd.Series:
        """Every file that the run may learn from."""
        files = [paths for rows in self.streams.values() for paths in (rows.paths, rows.hazy_paths)]
        return pd.Series(sorted(set().union(*files) - {""}), dtype=object)

    def loader(self, steps: range, device: torch.device) -> DataLoader:
        own = self.settings.batch.accumulate
        sampler = CombinedSampler(self.samplers_at, steps, range(rank() * own, (rank() + 1) * own), own * world_size())
        return batch_loader(TrainingRows(self.streams, self.settings.seed), sampler, device, self.settings.workers)

    def train_dataloader(self) -> DataLoader:
        return self.loader(self.rounds[self.trainer.current_epoch], self.trainer.strategy.root_device)

    def on_after_batch_transfer(self, batch: list[DecodedBatch], dataloader_idx: int) -> tuple[int, list[Any]]:
        return batch[0].step, [self.render(part) for part in batch]


def training_rows(settings: Train, table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the run's streams. From here on, labels that the method may not read do not exist."""
    rows = table[(table.split == "train") & table.domain.isin(settings.streams)]
    return rows.assign(vehicle_id=rows.vehicle_id.where(rows.domain.isin(settings.labelled_streams), ""))


def classes_of(labels: pd.Series) -> list[str]:
    return sorted(set(labels) - {""})
