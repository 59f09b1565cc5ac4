"""What the LightningDataModules share. Every training batch follows from the seed, the step and the rank."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd
import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from rvsl.data.datasets import Decoded, DecodedBatch, ImageRows, TrainingRows, batch_loader, inference_batches
from rvsl.data.samplers import BatchRows, GroupSampler
from rvsl.data.table import evaluation_rows
from rvsl.distributed import rank, world_size
from rvsl.evaluation.scores import retrieval_labels
from rvsl.settings import Augmentation, BatchShape, Haze, Phase, Protocol, SchedulePlan
from rvsl.training.schedule import Schedule


class Step(NamedTuple):
    """What `training_step` gets."""

    number: int
    batches: list[Any]  # more than one where gradients are accumulated
    phase: Phase
    progress: float  # through the learning-rate cycle, in [0, 1)
    seed: int
    is_last: bool


class Scored(NamedTuple):
    """What `validation_step` and `test_step` get."""

    decoded: Decoded
    labels: Tensor  # (B, 3): vehicle, camera, and whether it is a query
    cameras: list[str]
    views: list[str]
    domain: str
    average_precision: str
    counted: int  # 0 in a batch that only keeps this rank in step with the others


class OwnShare(DistributedSampler):
    """Lightning leaves a DistributedSampler alone. Any other it deals out index by index, which splits batches."""

    def __init__(self, items: Callable[[], Iterator[Any]]) -> None:
        self.items, self.shuffle = items, False

    def __iter__(self) -> Iterator[Any]:
        return self.items()

    def __len__(self) -> int:
        raise NotImplementedError  # Epochs differ in length, and Lightning would keep the first one's.


class VehicleDataModule(pl.LightningDataModule):
    """Serve a split table. An epoch of Lightning's runs from one validation to the next.

    A subclass sets `streams`, `vehicles` and `epoch_images`. The arguments are those of `conf/train.yaml`.
    """

    trainer: pl.Trainer
    streams: dict[str, ImageRows]
    vehicles: list[str]
    epoch_images: int
    plan = SchedulePlan()

    def __init__(
        self,
        table: pd.DataFrame,
        image_size: int,
        steps: int | None = None,
        epochs: int = 1,
        validations: int = 3,
        schedule: SchedulePlan | None = None,
        batch: BatchShape = BatchShape(),
        haze: Haze = Haze(),
        augmentation: Augmentation = Augmentation(),
        protocol: Protocol = Protocol(),
        seed: int = 0,
        workers: int | None = None,
        max_epochs: int | None = None,
    ) -> None:
        super().__init__()
        self.table, self.image_size, self.plan, self.batch = table, image_size, schedule or self.plan, batch
        self.steps, self.epochs, self.validations, self.seed, self.workers = steps, epochs, validations, seed, workers
        self.haze, self.augmentation, self.protocol, self.max_epochs = haze, augmentation, protocol, max_epochs

    @cached_property
    def schedule(self) -> Schedule:
        per_step = self.batch.vehicles * self.batch.images_per_vehicle * self.batch.accumulate * world_size()
        steps = self.steps or self.epochs * max(1, self.epoch_images // per_step)
        if self.max_epochs and self.vehicles:
            steps = min(
                steps, max(-(-steps // 2), self.max_epochs * int((self.table.split == "train").sum()) // per_step)
            )
        return Schedule(self.plan, steps, self.validations)

    def samplers_at(self, step: int) -> Mapping[str, GroupSampler]:
        """The streams that the step loads, with their samplers."""
        raise NotImplementedError

    def render(self, batch: DecodedBatch) -> Any:
        """Render the synthetic haze and augment, on the device that holds `batch`."""
        raise NotImplementedError

    def scored_rows(self, part: str) -> dict[str, pd.DataFrame]:
        """The rows of "val" or "test" by domain. The first domain chooses the best checkpoint."""
        return evaluation_rows(self.table, part)

    def training_paths(self) -> pd.Series:
        """Every file that the run may learn from."""
        files = [paths for rows in self.streams.values() for paths in (rows.paths, rows.hazy_paths)]
        return pd.Series(sorted(set().union(*files) - {""}), dtype=object)

    def loader(self, steps: Callable[[], range], device: torch.device) -> DataLoader:
        def draw() -> Iterator[list[BatchRows]]:
            own, batches = self.batch.accumulate, self.batch.accumulate * world_size()
            for step in steps():
                samplers = self.samplers_at(step).items()
                yield [
                    BatchRows(step, slot, {name: sampler.batch(step * batches + slot) for name, sampler in samplers})
                    for slot in range(rank() * own, (rank() + 1) * own)
                ]

        return batch_loader(TrainingRows(self.streams, self.seed), OwnShare(draw), len(steps()), device, self.workers)

    def train_dataloader(self) -> DataLoader:
        return self.loader(
            lambda: self.schedule.epoch_from(self.trainer.global_step), self.trainer.strategy.root_device
        )

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        first = next(iter(self.scored_rows("val").items()), None)
        return self._scoring_loader(*first) if first else []

    def test_dataloader(self) -> list[DataLoader]:
        return [self._scoring_loader(*each) for each in self.scored_rows("test").items()]

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Step | Scored:
        if isinstance(batch, Scored):
            return batch
        step, schedule, rendered = batch[0].step, self.schedule, [self.render(part) for part in batch]
        return Step(
            step, rendered, schedule.phase(step), schedule.progress(step), self.seed, step + 1 == schedule.steps
        )

    def _scoring_loader(self, domain: str, rows: pd.DataFrame) -> DataLoader:
        device = self.trainer.strategy.root_device
        batches = inference_batches(len(rows), self.image_size, device)
        own = (batches + [range(0)] * (-len(batches) % world_size()))[rank() :: world_size()]
        dataset = _ScoredRows(ImageRows(rows, self.image_size, self.haze), rows, domain, self.protocol)
        return batch_loader(dataset, OwnShare(own.__iter__), len(own), device, self.workers)


class _ScoredRows(torch.utils.data.Dataset[Scored]):
    def __init__(self, images: ImageRows, rows: pd.DataFrame, domain: str, protocol: Protocol) -> None:
        self.images, self.rows, self.about = images, rows, (domain, protocol.average_precision)
        self.labels = torch.stack([*retrieval_labels(rows, protocol), torch.tensor(rows.is_query.to_numpy())], dim=1)

    def __getitem__(self, batch: range) -> Scored:
        places = list(batch or [0])
        own = self.rows.iloc[places]
        names = own.camera_id.tolist(), own.view.tolist()
        return Scored(self.images[places], self.labels[places], *names, *self.about, len(batch))


def training_rows(table: pd.DataFrame, streams: Collection[str], real_labels: bool) -> pd.DataFrame:
    """The rows of these streams. From here on, labels that the method may not read do not exist."""
    rows = table[(table.split == "train") & table.domain.isin(streams)]
    return rows.assign(vehicle_id=rows.vehicle_id.where((rows.domain == "synthetic") | real_labels, ""))


def classes_of(labels: pd.Series) -> list[str]:
    return sorted(set(labels) - {""})
