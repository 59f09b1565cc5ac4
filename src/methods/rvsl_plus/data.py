"""The data of RVSL+: labelled vehicles and pseudo-labels in one pool."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import pandas as pd
from torch import Tensor

from rvsl.data.augmentation import degrade, reframe
from rvsl.data.datasets import DecodedBatch, ImageRows, class_numbers
from rvsl.data.samplers import GroupSampler, seeded
from rvsl.settings import STREAMS, Phase, SchedulePlan, Stream
from rvsl.training.datamodule import VehicleDataModule, classes_of, training_rows


class PlusBatch(NamedTuple):
    images: Tensor  # (B, 3, H, W) in [0, 1]
    labels: Tensor
    classes: int  # how many there are now, pseudo-labels included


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
        self.hazy_share, self.vehicles, self.epoch_images = hazy_share, classes_of(rows.vehicle_id), len(self.labelled)
        pool = rows.assign(hazed=rows.domain != "real_hazy")
        self.streams = {"pool": ImageRows(pool, self.image_size, self.haze, keep=True)}
        self.relabel(class_numbers(rows.vehicle_id, self.vehicles))

    def relabel(self, labels: Tensor) -> None:
        """Train on these class numbers, one for each row, from now on. Rows with -1 are left out."""
        self.labels, batch, groups = labels, self.batch, pd.Series(labels.numpy())
        self.classes = int(labels.max()) + 1
        self.sampler = GroupSampler(groups[groups >= 0], batch.vehicles, batch.images_per_vehicle, (self.seed,))

    def samplers_at(self, step: int) -> Mapping[str, GroupSampler]:
        return {"pool": self.sampler}

    def render(self, batch: DecodedBatch) -> PlusBatch:
        decoded, augmentation = batch.streams["pool"], self.augmentation
        rng, images = seeded(self.seed, "augmentation", batch.step, batch.slot), decoded.images()
        hazed = images.new_tensor(rng.random((len(images), 1, 1, 1)) < self.hazy_share)
        # Blur and colour casts come after the haze, so they vary its sharpness and tint too.
        images = degrade(reframe(images.lerp(decoded.as_seen(), hazed), augmentation, rng)[0], augmentation, rng)
        return PlusBatch(images, self.labels.to(images.device)[decoded.rows], self.classes)

    def state_dict(self) -> dict[str, Any]:
        return {"labels": self.labels}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.relabel(state_dict["labels"])
