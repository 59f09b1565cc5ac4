"""What every method shares: manual optimisation of a weighted sum of named terms."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor, nn

from rvsl.checkpoint import Header
from rvsl.data.samplers import seeded
from rvsl.distributed import average_buffers, gather, highest, rank
from rvsl.errors import Echo, UserError
from rvsl.nets.base import Network
from rvsl.nets.trunk import Pretrained
from rvsl.schedule import Schedule, learning_rate
from rvsl.settings import Train

Terms = dict[str, Tensor]
M = TypeVar("M")


class Method(pl.LightningModule):
    """A subclass supplies `terms` and `weight`. Each step returns its values by name, and all of them are logged."""

    descriptor: Network  # all that inference needs

    def __init__(self, settings: Train, schedule: Schedule, header: Header) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.settings, self.schedule, self.header = settings, schedule, header
        overwritten = settings.init or settings.resumes_from_checkpoint
        self.descriptor = header.build("random" if overwritten else settings.trunk.weights)
        self.optimizer_states: list[dict[str, Any]] = []  # to resume from

    def terms(self, batch: Any) -> Terms:
        """The batch's loss terms, named "group/term"."""
        raise NotImplementedError

    def weight(self, name: str) -> float:
        raise NotImplementedError

    def rates(self, step: int) -> list[float]:
        """Each optimiser's learning rate, as a share of its peak."""
        return [self.schedule.phase(step).lr * learning_rate(self.schedule.progress(step), self.settings.optimizer)]

    def make_optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.main_optimizer(self)]

    def forward(self, images: Tensor) -> Tensor:
        return self.descriptor(images)

    def for_inference(self, kind: Callable[..., M]) -> M:
        """An `Embedder` or another `Model` of the weights as they are now."""
        return kind(self.descriptor, self.header, self.device, self.settings.trainer.precision, self.settings.workers)

    def training_step(self, batches: tuple[int, list[Any]]) -> dict[str, Any]:
        step, parts = batches
        # Dropout and the like follow from the step too, so a resumed run needs no saved generator.
        torch.manual_seed(int(seeded(self.settings.seed, "layers", step, rank()).integers(2**63)))
        sums: Terms = {}
        for part in parts:
            strategy = self.trainer.strategy
            with (
                strategy.block_backward_sync()
                if isinstance(strategy, DDPStrategy) and part is not parts[-1]
                else nullcontext()
            ):
                terms = self.terms(part)
                weighted = [self.weight(name) * term for name, term in terms.items() if self.weight(name)]
                if not weighted:
                    raise UserError(f"Every term of step {step + 1} has the weight 0: {', '.join(terms)}. Raise one.")
                loss = torch.stack(weighted).sum()
                self.manual_backward(loss / len(parts))
            sums = {name: sums.get(name, 0) + term.detach() for name, term in (terms | {"loss": loss}).items()}
        values = dict(zip(sums, (torch.stack(list(sums.values())) / len(parts)).tolist(), strict=True))
        self._stop_if_not_finite(values, step)

        for optimizer, rate in zip(self.trainer.optimizers, self.rates(step), strict=True):
            for group in optimizer.param_groups:
                group["lr"] = rate * group["peak_lr"]
            optimizer.step()
            optimizer.zero_grad()
        average_buffers(self)
        self.header.step = step + 1
        self.header.threshold = None  # It holds only for the weights that it was set on.
        return {"values": values | {"lr": self.trainer.optimizers[0].param_groups[0]["lr"]}}

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        optimizers = self.make_optimizers()
        for optimizer, state in zip(optimizers, self.optimizer_states, strict=False):
            optimizer.load_state_dict(state)
        self.optimizer_states = []
        return optimizers

    def main_optimizer(self, networks: nn.Module) -> torch.optim.Optimizer:
        """The optimiser of the `optimizer` settings, with a group for pretrained layers and one for new ones."""
        settings = self.settings.optimizer
        pretrained = {
            weight for part in networks.modules() if isinstance(part, Pretrained) for weight in part.parameters()
        }
        groups = [
            {"params": [weight for weight in networks.parameters() if (weight in pretrained) == old], "peak_lr": rate}
            for old, rate in ((True, settings.lr), (False, settings.lr * settings.new_layer_factor))
        ]
        if settings.name == "adam":
            return torch.optim.Adam(groups, weight_decay=settings.weight_decay, fused=True)
        # Fused SGD cannot take a layer that starts to learn later than the others.
        nesterov = settings.name == "nesterov"
        return torch.optim.SGD(
            groups, momentum=0.9, nesterov=nesterov, weight_decay=settings.weight_decay, foreach=True
        )

    def _stop_if_not_finite(self, values: dict[str, float], step: int) -> None:
        """Stop every rank before a NaN can reach the weights."""
        broken = [
            f"{name} is {value}".replace("is nan", "is NaN")
            for name, value in values.items()
            if not math.isfinite(value)
        ]
        if highest([len(broken)], self.device)[0]:
            names = dict.fromkeys(name for own in gather(broken) for name in own)
            raise (Echo if rank() else UserError)(
                f"Training diverged at step {step + 1}: {', '.join(names)}. "
                "Lower optimizer.lr or that term's weight, or set trainer.precision=32-true."
            )
