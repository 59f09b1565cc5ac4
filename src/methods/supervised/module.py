"""The one LightningModule of the compared methods. A network gives named outputs; its YAML applies losses to them."""

from collections.abc import Mapping
from typing import Any

import torch
from pytorch_lightning import Callback
from torch import Tensor

from rvsl.checkpoint import Header
from rvsl.errors import UserError
from rvsl.losses.dense import charbonnier_loss, edge_loss, mask_loss
from rvsl.losses.identity import identity_loss
from rvsl.losses.triplet import triplet_loss, triplet_loss_on_distances
from rvsl.methods.supervised.callbacks import IdentityMining
from rvsl.methods.supervised.settings import LossTerm
from rvsl.nets.backbones import Pretrained
from rvsl.nets.base import Examples
from rvsl.settings import Optimizer, Trunk
from rvsl.training.datamodule import Step
from rvsl.training.module import Method, Terms


class Supervised(Method):
    def __init__(
        self,
        vehicles: list[str],
        trunk: Trunk,
        image_size: int,
        network: str,
        losses: Mapping[str, Any],
        name: str = "Supervised",
        mining: Mapping[str, Any] | None = None,
        unlabelled: int = 0,
        reduced: bool = False,
        optimizer: Optimizer = Optimizer(),
        false_match_rate: float = 0.001,
        **header: Any,
    ) -> None:
        """The options are those of a file in `conf/method/`.

        Args:
            unlabelled: how many images `mining` may label.
            reduced: whether the data lacks side inputs, so that losses on their outputs are left out.
            header: further fields of `Header`, such as the network's `arguments` and the `cameras`.
        """
        terms = {key: LossTerm.model_validate(term) for key, term in losses.items()}
        about: dict[str, Any] = {"trunk": trunk, "image_size": image_size, "vehicles": vehicles} | header
        built = Header(
            method=name, network=network, spare_classes=min(mining["limit"], unlabelled) if mining else 0, **about
        )
        super().__init__(built, {key: term.weight for key, term in terms.items()}, optimizer, false_match_rate)
        self.save_hyperparameters(logger=False)
        self.losses, self.mining, self.reduced, self.frozen = terms, mining, reduced, 0
        self.to(memory_format=torch.channels_last)

    def configure_callbacks(self) -> list[Callback]:
        return [IdentityMining()] if self.mining else []

    def terms(self, batch: Examples) -> Terms:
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

    def on_train_batch_start(self, batch: Step, batch_idx: int) -> None:
        """Hold the first blocks of each backbone still, BatchNorm statistics included, and let the others learn."""
        if (count := batch.phase.freeze) == self.frozen:
            return
        self.frozen = count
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
