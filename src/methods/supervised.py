"""The one LightningModule of the compared methods. A network gives named outputs; its YAML applies losses to them."""

import torch
from torch import Tensor

from rvsl.checkpoint import Header
from rvsl.data.pool import PoolDataModule
from rvsl.errors import UserError
from rvsl.losses.dense import charbonnier_loss, edge_loss, mask_loss
from rvsl.losses.identity import identity_loss
from rvsl.losses.triplet import triplet_loss, triplet_loss_on_distances
from rvsl.methods.base import Method, Terms
from rvsl.nets.base import Examples
from rvsl.nets.trunk import Pretrained
from rvsl.settings import LossTerm, SupervisedMethod, Train


class Supervised(Method):
    def __init__(self, settings: Train, method: SupervisedMethod, data: PoolDataModule) -> None:
        header = Header(
            method=method.name + (f", no {' or '.join(data.missing)}" if data.missing else ""),
            setting=settings.setting.name if method.kind == "supervised" else None,
            network=method.network,
            arguments=method.arguments,
            trunk=settings.trunk,
            image_size=settings.image_size,
            vehicles=data.vehicles,
            cameras=data.cameras,
            views=data.views,
            masks=data.masks,
        )
        super().__init__(settings, data.schedule, header)
        self.losses, self.reduced = method.losses, bool(data.missing)
        self.to(memory_format=torch.channels_last)

    def terms(self, batch: Examples) -> Terms:
        self.freeze_blocks(self.schedule.plan.phases[batch.phase].freeze)
        outputs, terms = self.descriptor.outputs(batch), {}
        with torch.autocast(self.device.type, enabled=False):
            for name, term in self.losses.items():
                if term.output in outputs:
                    values = [
                        apply_loss(term, output.float(), getattr(batch, term.target)) for output in outputs[term.output]
                    ]
                    terms[f"train/{name}"] = torch.stack(values).sum()
                elif not self.reduced:
                    raise UserError(f"method.losses.{name}.output is {term.output}; choose from {', '.join(outputs)}.")
        return terms

    def weight(self, name: str) -> float:
        return self.losses[name.removeprefix("train/")].weight

    def freeze_blocks(self, count: int) -> None:
        """Hold the first blocks of each trunk still, their BatchNorm statistics included, and let the others learn."""
        if not any(phase.freeze for phase in self.schedule.plan.phases):
            return
        for trunk in self.modules():
            if isinstance(trunk, Pretrained):
                for number, block in trunk.named_children():
                    block.train(int(number) >= count).requires_grad_(int(number) >= count)


def apply_loss(term: LossTerm, output: Tensor, target: Tensor) -> Tensor:
    match term.loss:
        case "identity":
            return identity_loss(output, target, term.smoothing)
        case "triplet":
            return triplet_loss(output, target, term.margin)
        case "triplet_on_distances":
            return triplet_loss_on_distances(output, target, term.margin)
        case "squared_norm":
            return output.square().sum(dim=1).mean()
        case "mask":
            return mask_loss(output, target)
        case "charbonnier":
            return charbonnier_loss(output, target)
        case "edge":
            return edge_loss(output, target)
