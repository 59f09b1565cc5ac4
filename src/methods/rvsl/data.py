"""RVSL's data: the synthetic, real clear and real hazy streams, interleaved."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rvsl.data.augmentation import degrade, reframe
from rvsl.data.datasets import DecodedBatch, ImageRows, class_numbers
from rvsl.data.samplers import GroupSampler, evenly_spaced, seeded
from rvsl.settings import STREAMS, Phase, SchedulePlan, Stream, Weather
from rvsl.training.datamodule import VehicleDataModule, classes_of, training_rows

Key = tuple[Stream, Weather]


class Batch(NamedTuple):
    """Images (B, 3, H, W) in [0, 1], and the class numbers of the streams whose labels are in use."""

    images: dict[Key, Tensor]
    labels: dict[Stream, Tensor]
    active: tuple[Stream, ...]  # Any other stream is here only as a discriminator's real side.


class StreamsDataModule(VehicleDataModule):
    plan = SchedulePlan(phases=(Phase(share=1, streams=("synthetic",)), Phase(share=2)))

    def __init__(
        self, table: pd.DataFrame, streams: Collection[Stream] = STREAMS, real_labels: bool = False, **shared: Any
    ) -> None:
        super().__init__(table, **shared)
        training = training_rows(table, streams, real_labels)
        images = training.domain.value_counts()
        self.epoch_images = int(images.get("synthetic", images.max()))
        self.present = tuple(stream for stream in STREAMS if stream in images)
        self.vehicles = classes_of(training.vehicle_id)
        self.streams, self.samplers, self.labels = {}, {}, {}
        batch = self.batch
        for stream in self.present:
            rows = training[training.domain == stream]
            self.streams[stream] = ImageRows(rows, self.image_size, self.haze, keep=True)
            labels = class_numbers(rows.vehicle_id, self.vehicles)
            groups, shape = np.arange(len(rows)), (batch.real_images, 1)
            if (labels >= 0).any():
                self.labels[stream] = labels
                # Unlabelled rows among labelled ones form as many groups again as there are vehicles.
                groups = np.where(labels >= 0, labels, -1 - groups % rows.vehicle_id.nunique())
                shape = min(batch.vehicles_of(stream, self.present), len(set(groups))), batch.images_per_vehicle
            self.samplers[stream] = GroupSampler(pd.Series(groups), *shape, seed=(self.seed, stream))

    def streams_at(self, step: int) -> tuple[Stream, ...]:
        """Those that train at `step`. Without the synthetic one there is nothing to wait for."""
        named = ("synthetic", *self.schedule.phase(step).streams) if "synthetic" in self.present else STREAMS
        return tuple(stream for stream in self.present if stream in named)

    def samplers_at(self, step: int) -> Mapping[str, GroupSampler]:
        active = self.streams_at(step)
        # Each real stream is the other's reference for the discriminator, so they load together.
        return {stream: self.samplers[stream] for stream in (active if active == ("synthetic",) else self.present)}

    def render(self, batch: DecodedBatch) -> Batch:
        augmentation = self.augmentation
        images: dict[Key, Tensor] = {}
        labels = {}
        for name, decoded in batch.streams.items():
            stream, rng = cast(Stream, name), seeded(self.seed, "augmentation", name, batch.step, batch.slot)
            if stream == "synthetic":
                pair, _ = reframe(torch.cat([decoded.images(), decoded.as_seen()], dim=1), augmentation, rng)
                images[stream, "clear"], images[stream, "hazy"] = degrade(pair, augmentation, rng).chunk(2, dim=1)
            else:  # Real images keep their colours and have nothing erased: the priors and discriminators study them.
                images[stream, "clear" if stream == "real_clear" else "hazy"], _ = reframe(
                    decoded.images(), augmentation, rng
                )
            if stream in self.labels:
                labels[stream] = self.labels[stream].to(decoded.rows.device)[decoded.rows]
        return Batch(images, labels, self.streams_at(batch.step))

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
