"""The data of RVSL+: labelled vehicles and made-up identities in one pool."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
from torch import Tensor

from rvsl.data.augmentation import degrade, reframe
from rvsl.data.datasets import DecodedBatch, ImageRows, class_numbers
from rvsl.data.module import StepsDataModule, classes_of, training_rows
from rvsl.data.samplers import GroupSampler, seeded
from rvsl.settings import PlusMethod, Train


class PlusBatch(NamedTuple):
    images: Tensor  # (B, 3, H, W) in [0, 1]
    labels: Tensor
    classes: int  # how many there are now, made-up ones included


class PlusDataModule(StepsDataModule):
    def __init__(self, settings: Train, method: PlusMethod, table: pd.DataFrame) -> None:
        self.rows = rows = training_rows(settings, table).reset_index(drop=True)
        self.labelled, self.unlabelled = rows[rows.vehicle_id != ""], rows[rows.vehicle_id == ""]
        super().__init__(settings, len(self.labelled))
        self.hazy_share, self.vehicles = method.hazy_share, classes_of(rows.vehicle_id)
        pool = rows.assign(hazed=rows.domain != "real_hazy")
        self.streams = {"pool": ImageRows(pool, settings.image_size, settings.haze, keep=True)}
        self.relabel(class_numbers(rows.vehicle_id, self.vehicles))

    def relabel(self, labels: Tensor) -> None:
        """Train on these class numbers, one for each row, from now on. Rows with -1 are left out."""
        self.labels, batch, groups = labels, self.settings.batch, pd.Series(labels.numpy())
        self.classes = int(labels.max()) + 1
        self.sampler = GroupSampler(
            groups[groups >= 0], batch.vehicles, batch.images_per_vehicle, (self.settings.seed,)
        )

    def samplers_at(self, step: int) -> Mapping[str, GroupSampler]:
        return {"pool": self.sampler}

    def render(self, batch: DecodedBatch) -> PlusBatch:
        decoded, augmentation = batch.streams["pool"], self.settings.augmentation
        rng, images = seeded(self.settings.seed, "augmentation", batch.step, batch.lane), decoded.images()
        hazed = images.new_tensor(rng.random((len(images), 1, 1, 1)) < self.hazy_share)
        # Blur and colour casts come after the haze, so they vary its sharpness and tint too.
        images = degrade(reframe(images.lerp(decoded.as_seen(), hazed), augmentation, rng)[0], augmentation, rng)
        return PlusBatch(images, self.labels.to(images.device)[decoded.rows], self.classes)

    def state_dict(self) -> dict[str, Any]:
        return {"labels": self.labels}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.relabel(state_dict["labels"])
