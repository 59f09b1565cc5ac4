"""RVSL's data: the synthetic, real clear and real hazy streams, interleaved."""

from collections.abc import Mapping
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rvsl.data.augmentation import degrade, reframe
from rvsl.data.datasets import DecodedBatch, ImageRows, class_numbers
from rvsl.data.module import StepsDataModule, classes_of, training_rows
from rvsl.data.samplers import GroupSampler, evenly_spaced, seeded
from rvsl.settings import STREAMS, Stream, Train, Weather

Key = tuple[Stream, Weather]


class Batch(NamedTuple):
    """Images (B, 3, H, W) in [0, 1], and the class numbers of the streams whose labels are in use."""

    images: dict[Key, Tensor]
    labels: dict[Stream, Tensor]
    active: tuple[Stream, ...]  # Any other stream is here only as a discriminator's real side.


class StreamsDataModule(StepsDataModule):
    def __init__(self, settings: Train, table: pd.DataFrame) -> None:
        training = training_rows(settings, table)
        images = training.domain.value_counts()
        super().__init__(settings, int(images.get("synthetic", images.max())))
        self.present = tuple(stream for stream in STREAMS if stream in images)
        self.vehicles = classes_of(training.vehicle_id)
        self.streams, self.samplers, self.labels = {}, {}, {}
        batch = settings.batch
        for stream in self.present:
            rows = training[training.domain == stream]
            self.streams[stream] = ImageRows(rows, settings.image_size, settings.haze, keep=True)
            labels = class_numbers(rows.vehicle_id, self.vehicles)
            groups, shape = np.arange(len(rows)), (batch.real_images, 1)
            if (labels >= 0).any():
                self.labels[stream] = labels
                # Unlabelled rows among labelled ones form as many groups again as there are vehicles.
                groups = np.where(labels >= 0, labels, -1 - groups % rows.vehicle_id.nunique())
                shape = batch.vehicles_of(stream, self.present), batch.images_per_vehicle
            self.samplers[stream] = GroupSampler(pd.Series(groups), *shape, seed=(settings.seed, stream))

    def samplers_at(self, step: int) -> Mapping[str, GroupSampler]:
        active = self.schedule.streams_at(step, self.present)
        # Each real stream is the other's reference for the discriminator, so they load together.
        return {stream: self.samplers[stream] for stream in (active if active == ("synthetic",) else self.present)}

    def render(self, batch: DecodedBatch) -> Batch:
        augmentation = self.settings.augmentation
        images: dict[Key, Tensor] = {}
        labels = {}
        for name, decoded in batch.streams.items():
            stream, rng = cast(Stream, name), seeded(self.settings.seed, "augmentation", name, batch.step, batch.lane)
            if stream == "synthetic":
                pair, _ = reframe(torch.cat([decoded.images(), decoded.as_seen()], dim=1), augmentation, rng)
                images[stream, "clear"], images[stream, "hazy"] = degrade(pair, augmentation, rng).chunk(2, dim=1)
            else:  # Real images keep their colours and have nothing erased: the priors and discriminators study them.
                images[stream, "clear" if stream == "real_clear" else "hazy"], _ = reframe(
                    decoded.images(), augmentation, rng
                )
            if stream in self.labels:
                labels[stream] = self.labels[stream].to(decoded.rows.device)[decoded.rows]
        return Batch(images, labels, self.schedule.streams_at(batch.step, self.present))

    def samples(self, count: int) -> dict[Key, Tensor]:
        """Evenly spaced training images of each stream and weather, without augmentation."""
        images: dict[Key, Tensor] = {}
        for stream in self.present:
            rows = self.streams[stream]
            decoded = rows[range(len(rows))[evenly_spaced(len(rows), count)]]
            if stream != "real_hazy":
                images[stream, "clear"] = decoded.images()
            if stream != "real_clear":
                images[stream, "hazy"] = decoded.as_seen()
        return images
