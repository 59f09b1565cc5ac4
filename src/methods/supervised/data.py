"""The compared methods' data: the images of a training setting, in one pool."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from rvsl.data.augmentation import degrade, reframe
from rvsl.data.datasets import DecodedBatch, ImageRows, class_numbers
from rvsl.data.samplers import GroupSampler, seeded
from rvsl.nets.base import MASK_CLASSES, Examples
from rvsl.training.datamodule import VehicleDataModule, classes_of


class PoolDataModule(VehicleDataModule):
    """Its batches are `Examples`. The options are those of `conf/setting/` and `conf/method_defaults.yaml`."""

    with_clear = False  # whether a batch also has the images without their haze

    def __init__(
        self,
        table: pd.DataFrame,
        images: Sequence[str] = ("synthetic_clear", "synthetic_hazy", "real_clear", "real_hazy"),
        side_inputs: Sequence[str] = (),
        rendered_vehicles: int | None = None,
        **shared: Any,
    ) -> None:
        super().__init__(table, **shared)
        training = table[table.split == "train"]
        pool = [
            training[training.domain == ("synthetic" if name.startswith("synthetic") else name)].assign(
                hazed=name == "synthetic_hazy"
            )
            for name in images
        ]
        if "renders" in side_inputs:
            renders = training[training.domain == "rendered"]
            kept = classes_of(renders.vehicle_id)[:rendered_vehicles]
            pool.append(renders[renders.vehicle_id.isin(kept)].assign(hazed=False))
        rows = pd.concat(pool)
        self.rows = rows = rows[(rows.vehicle_id != "") | any(phase.mined for phase in self.plan.phases)].reset_index(
            drop=True
        )
        self.unlabelled = rows[rows.vehicle_id == ""]
        self.epoch_images = len(rows) - len(self.unlabelled)

        # A single camera or view tells nothing apart.
        cameras, views = classes_of(rows.camera_id), classes_of(rows.view)
        self.cameras = cameras if "cameras" in side_inputs and len(cameras) > 1 else []
        self.views = views if "views" in side_inputs and len(views) > 1 else []
        self.masks = "masks" in side_inputs and bool((rows.mask_path != "").any())
        supplied = {
            "cameras": self.cameras,
            "views": self.views,
            "masks": self.masks,
            "renders": (rows.domain == "rendered").any(),
            "unlabelled images": len(self.unlabelled),
        }
        self.missing = [name for name in side_inputs if not supplied[name]]

        self.vehicles = classes_of(rows.vehicle_id)
        # Columns: vehicle, camera, view.
        columns = ((rows.vehicle_id, self.vehicles), (rows.camera_id, self.cameras), (rows.view, self.views))
        self.labels = torch.stack([class_numbers(*column) for column in columns], dim=1)
        self.streams = {"pool": ImageRows(rows, self.image_size, self.haze, self.masks, keep=True)}
        self._samplers: dict[int, GroupSampler] = {}

    def add_mined(self, groups: Tensor) -> None:
        """Label the unlabelled rows: `groups` numbers their identities from 0, with -1 for none."""
        self.labels[self.unlabelled.index.tolist(), 0] = torch.where(groups >= 0, groups + len(self.vehicles), -1)

    def samplers_at(self, step: int) -> Mapping[str, GroupSampler]:
        index, phase, batch = self.schedule.phase_index(step), self.schedule.phase(step), self.batch
        if index not in self._samplers:
            vehicles = pd.Series(self.labels[:, 0].numpy())
            taking_part = ((self.rows.domain != "rendered") | phase.rendered) & (
                (self.rows.vehicle_id != "") | phase.mined
            )
            vehicles = vehicles[taking_part & (vehicles >= 0)]
            groups = vehicles if batch.images_per_vehicle > 1 else vehicles.index.to_series()
            self._samplers[index] = GroupSampler(groups, batch.vehicles, batch.images_per_vehicle, (self.seed, index))
        return {"pool": self._samplers[index]}

    def render(self, batch: DecodedBatch) -> Examples:
        decoded, augmentation = batch.streams["pool"], self.augmentation
        rng, device = seeded(self.seed, "augmentation", batch.step, batch.slot), decoded.rows.device
        layers = [decoded.as_seen(), *([decoded.images()] if self.with_clear else [])]
        colours = 3 * len(layers)
        if decoded.masks is not None:
            layers.append((decoded.masks[:, None] == torch.arange(MASK_CLASSES, device=device).view(-1, 1, 1)).float())
        moved, flipped = reframe(torch.cat(layers, dim=1), augmentation, rng)
        images = degrade(moved[:, :colours], augmentation, rng)
        vehicles, cameras, views = self.labels.to(device)[decoded.rows].T
        return Examples(
            images[:, :3],
            vehicles,
            cameras,
            views,
            flipped=torch.from_numpy(flipped).to(device),
            masks=moved[:, colours:] if self.masks else None,
            clear=images[:, 3:] if self.with_clear else None,
            phase=self.schedule.phase_index(batch.step),
        )

    def state_dict(self) -> dict[str, Any]:
        return {"labels": self.labels} if len(self.unlabelled) else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.labels = state_dict.get("labels", self.labels).clone()
