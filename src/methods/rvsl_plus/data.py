"""The data of RVSL+: labelled vehicles and pseudo-labels in one pool."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from rvsl.data.augmentation import degrade, reframe
from rvsl.data.datasets import DecodedBatch, ImageRows, class_numbers
from rvsl.data.samplers import GroupSampler, seeded
from rvsl.data.table import is_reviewed
from rvsl.methods.rvsl_plus.passes import passes_of
from rvsl.settings import STREAMS, Phase, SchedulePlan, Stream
from rvsl.training.datamodule import VehicleDataModule, classes_of, training_rows


class PlusBatch(NamedTuple):
    images: Tensor  # (B, 3, H, W) in [0, 1]
    labels: Tensor  # Pseudo-labels follow the vehicles.
    views: Tensor  # of unlabelled images; -1 for the others


class PlusDataModule(VehicleDataModule):
    plan = SchedulePlan(phases=(Phase(share=1), Phase(share=1, mined=True), Phase(share=1, mined=True)))

    def __init__(
        self,
        table: pd.DataFrame,
        streams: Collection[Stream] = STREAMS,
        real_labels: bool = False,
        hazy_share: float = 0.75,
        **shared: Any,
    ) -> None:
        super().__init__(table, **shared)
        self.rows = rows = training_rows(table, streams, real_labels).reset_index(drop=True)
        self.labelled, self.unlabelled = rows[rows.vehicle_id != ""], rows[rows.vehicle_id == ""]
        self.hazy_share, self.vehicles = hazy_share, classes_of(rows.vehicle_id)
        self.epoch_images = len(self.labelled) or len(rows)
        pool = rows.assign(hazed=rows.domain != "real_hazy")
        self.streams = {"pool": ImageRows(pool, self.image_size, self.haze, keep=True)}
        self.labels, self.views = class_numbers(rows.vehicle_id, self.vehicles), torch.full((len(rows),), -1)
        self.is_reviewed = is_reviewed(table) and not real_labels
        if len(self.unlabelled):
            self.passes = passes_of(table if self.is_reviewed else self.unlabelled)
            self.views[self.labels < 0] = torch.from_numpy(self.passes.views[self.passes.of_row])
        self.use_groups(torch.full((len(self.unlabelled),), -1))

    def use_groups(self, groups: Tensor) -> None:
        """Train on these groups of the unlabelled rows from now on. Rows with -1 are left out."""
        if len(self.vehicles) + len(groups[groups >= 0].unique()) < 2:  # Each pass can still be told from the others.
            groups = torch.from_numpy(self.passes.of_row)
        self.labels[self.views >= 0] = torch.where(groups >= 0, groups + len(self.vehicles), -1)
        batch, labels = self.batch, pd.Series(self.labels.numpy())
        self.sampler = GroupSampler(labels[labels >= 0], batch.vehicles, batch.images_per_vehicle, (self.seed,))

    def samplers_at(self, step: int) -> Mapping[str, GroupSampler]:
        return {"pool": self.sampler}

    def render(self, batch: DecodedBatch) -> PlusBatch:
        decoded, augmentation = batch.streams["pool"], self.augmentation
        rng, images = seeded(self.seed, "augmentation", batch.step, batch.slot), decoded.images()
        hazed = images.new_tensor(rng.random((len(images), 1, 1, 1)) < self.hazy_share)
        # Blur and colour casts come after the haze, so they vary its sharpness and tint too.
        images = degrade(reframe(images.lerp(decoded.as_seen(), hazed), augmentation, rng)[0], augmentation, rng)
        return PlusBatch(images, *(own.to(images.device)[decoded.rows] for own in (self.labels, self.views)))

    def mined_sample(self, count: int) -> tuple[Tensor, Tensor] | None:
        """The first and the last image of pseudo-labels drawn at random, from two views wherever there are two."""
        rows = pd.DataFrame({"label": self.labels, "view": self.views}).query(f"label >= {len(self.vehicles)}")
        ends = rows.sort_values("view", kind="stable").reset_index().groupby("label")
        ends = ends.agg(first=("index", "first"), last=("index", "last"), views=("view", "nunique"))
        ends = ends[(ends["first"] != ends["last"]) & (ends.views == ends.views.max())]
        if ends.empty:
            return None
        ends, pool = ends.sample(min(count, len(ends)), random_state=0), self.streams["pool"]
        return pool[ends["first"].tolist()].images(), pool[ends["last"].tolist()].images()

    def state_dict(self) -> dict[str, Any]:
        return {"labels": self.labels}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.use_groups(state_dict["labels"][self.views >= 0] - len(self.vehicles))
