"""A whole method: any backbone with a small projection, trained by a contrastive loss."""

import torch.nn.functional as F
from torch import nn

from rvsl import register
from rvsl.checkpoint import Header
from rvsl.losses.contrastive import contrastive_loss
from rvsl.methods.supervised.data import PoolDataModule
from rvsl.nets.backbones import any_backbone, pool
from rvsl.nets.base import Network
from rvsl.settings import MethodSettings
from rvsl.training.module import Method


@register("network", "projected")
class Projected(Network):
    """All that inference needs. A checkpoint builds it again from its name and arguments."""

    def __init__(self, blueprint, width):
        super().__init__()
        self.backbone, channels = any_backbone(blueprint.trunk, blueprint.image_size)
        self.projection = nn.Linear(channels, width)

    def forward(self, images):
        return F.normalize(self.projection(pool(self.backbone(images))).float())


class Contrastive(Method):
    def __init__(self, vehicles, trunk, image_size, name="Contrastive", width=128, temperature=0.1, **shared):
        about = {"trunk": trunk, "image_size": image_size, "vehicles": vehicles, "arguments": {"width": width}}
        super().__init__(Header(method=name, network="projected", **about), **shared)
        self.save_hyperparameters(logger=False)

    def terms(self, batch):
        return {"train/contrastive": contrastive_loss(self(batch.images), batch.vehicles, self.hparams.temperature)}


@register("method", "contrastive")
class ContrastiveSettings(MethodSettings):
    width: int
    temperature: float

    def build(self, run, table):
        data = PoolDataModule(table, images=run.setting.images, **run.data_arguments())
        return Contrastive(data.vehicles, **self.model_dump(exclude={"kind"}), **run.module_arguments()), data
