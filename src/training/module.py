"""What every method shares: a weighted sum of named terms to train on, and retrieval scores to validate by."""

import fnmatch
import math
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd
import pytorch_lightning as pl
import torch
from pydantic_core import to_jsonable_python
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor, nn

from rvsl.checkpoint import Header, Threshold
from rvsl.data.samplers import seeded
from rvsl.distributed import average_buffers, gather, highest, on_first_rank, rank
from rvsl.errors import Echo, UserError
from rvsl.evaluation.scores import threshold_of
from rvsl.evaluation.seen import remember
from rvsl.inference.embedder import Embedder
from rvsl.nets.adapter import Adapter
from rvsl.nets.backbones import Pretrained
from rvsl.nets.base import Network
from rvsl.retrieval.metric import RetrievalScores
from rvsl.settings import Optimizer
from rvsl.training.datamodule import Scored, Step, VehicleDataModule
from rvsl.training.schedule import learning_rate

Terms = dict[str, Tensor]


class Method(pl.LightningModule):
    """A subclass supplies `terms`, and calls `save_hyperparameters` for `load_from_checkpoint`.

    Args:
        header: names the network that inference runs, which becomes `descriptor`.
        weights: each term's weight by its name without the group; 1 for any other. "GROUP_TERM" multiplies that.
        false_match_rate: of the threshold that validation sets.
    """

    descriptor: Network
    trainer: Any
    monitor = "val/mAP"  # chooses the best checkpoint
    inference_class: Any = Embedder

    def __init__(
        self,
        header: Header,
        weights: Mapping[str, float] | None = None,
        optimizer: Optimizer = Optimizer(),
        false_match_rate: float = 0.001,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False  # Batches are accumulated within a step, and a GAN has two optimisers.
        self.header, self.descriptor, self.weights = header, header.build(header.trunk.weights), weights or {}
        self.optimizer_settings, self.false_match_rate = Optimizer.model_validate(optimizer), false_match_rate
        self.threshold: Threshold | None = None
        self.trained_on: str | None = None
        self.scores: dict[str, Any] = {}  # a Metric for each domain that is being scored

    def terms(self, batch: Any) -> Terms:
        """The batch's loss terms, named "group/term"."""
        raise NotImplementedError

    def panels(self, data: VehicleDataModule, checkpoint: Path) -> dict[str, dict[str, Tensor]]:
        """Pictures for the report, made with the checkpoint's weights: named rows of images under each heading."""
        return {}

    def slack(self) -> float:
        """By how much a later checkpoint may validate worse than the best one, and still replace it."""
        return 0

    def forward(self, images: Tensor) -> Tensor:
        return self.descriptor(images)

    def for_inference(self) -> Any:
        """An `Embedder` of the weights as they are now."""
        precision = self.trainer.precision if self._trainer else "auto"
        return self.inference_class(self.descriptor, self.header, self.device, precision)

    def embed_rows(self, rows: pd.DataFrame) -> Tensor:
        """Embed rows of the data module's table with the weights as they are now."""
        embedder, data = self.for_inference(), self.trainer.datamodule
        embedder.workers = data.workers
        return embedder.embed_rows(rows, data.haze)

    # Training

    def on_train_start(self) -> None:
        if self.global_step == 0:
            paths = self.trainer.datamodule.training_paths
            self.trained_on = on_first_rank(lambda: remember(paths(), self.trained_on))

    def training_step(self, step: Step) -> Terms:
        # Dropout and the like follow from the step too, so a resumed run needs no saved generator.
        torch.manual_seed(int(seeded(step.seed, "layers", step.number, rank()).integers(2**63)))
        sums: Terms = {}
        for batch in step.batches:
            strategy, syncs = self.trainer.strategy, batch is step.batches[-1]
            with strategy.block_backward_sync() if isinstance(strategy, DDPStrategy) and not syncs else nullcontext():
                terms = self.terms(batch)
                loss = self._weighted_sum(terms)
                self.manual_backward(loss / len(step.batches))
            sums = {name: sums.get(name, 0) + term.detach() for name, term in (terms | {"loss": loss}).items()}
        values = {name: value / len(step.batches) for name, value in sums.items()}
        self._stop_if_not_finite(values)
        average_buffers(self)
        self.update(step)
        self.log_dict(values | {"lr": self.trainer.optimizers[0].param_groups[0]["lr"]}, batch_size=1)
        self.threshold = None  # It holds only for the weights that it was set on.
        self.trainer.should_stop |= step.is_last
        return values

    def update(self, step: Step) -> None:
        """Step the optimisers. Lightning steps the first alone, since it counts a global step for each."""
        optimizers, scaler = self.optimizers(), getattr(self.trainer.precision_plugin, "scaler", None)
        first, *others = optimizers if isinstance(optimizers, list) else [optimizers]
        for optimizer, rate in zip((first, *others), self.rates(step), strict=True):
            for group in optimizer.param_groups:
                factors = ((step.phase.rate_factors or {}).get(pattern, 1) for pattern in group.get("patterns", ()))
                group["lr"] = rate * group["peak_lr"] * math.prod(factors)
        for other in others:
            if any(weight.grad is not None for weight in _weights_of(other)):
                scaler.step(other.optimizer) if scaler else other.optimizer.step()
        first.step()  # last, as in float16 it changes the scale that the other gradients carry
        self.zero_grad()

    def rates(self, step: Step) -> list[float]:
        """Each optimiser's learning rate, as a share of its peak."""
        return [learning_rate(step.progress, self.optimizer_settings, step.phase)]

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.optimizer_settings.clip_norm:
            nn.utils.clip_grad_norm_(_weights_of(optimizer), self.optimizer_settings.clip_norm)

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.main_optimizer(self)]

    def main_optimizer(self, networks: nn.Module) -> torch.optim.Optimizer:
        """The optimiser of the `optimizer` settings, with groups for pretrained layers and for new ones."""
        settings = self.optimizer_settings
        pretrained = {own for part in networks.modules() if isinstance(part, Pretrained) for own in part.parameters()}
        pretrained -= {own for part in networks.modules() if isinstance(part, Adapter) for own in part.parameters()}
        phases = self.trainer.datamodule.plan.phases if self._trainer and self.trainer.datamodule else ()
        patterns = sorted({pattern for phase in phases for pattern in phase.rate_factors or ()})
        names = {weight: name for name, weight in self.named_parameters()}
        if idle := [pattern for pattern in patterns if not fnmatch.filter(names.values(), pattern)]:
            raise UserError(f"schedule.phases: no weight's name matches the rate factor {idle[0]}. Try *NAME*.")
        members: dict[tuple[bool, tuple[str, ...]], list[Tensor]] = {(True, ()): [], (False, ()): []}
        for weight in networks.parameters():
            matched = tuple(pattern for pattern in patterns if fnmatch.fnmatchcase(names[weight], pattern))
            members.setdefault((weight in pretrained, matched), []).append(weight)
        groups = [
            {"params": own, "peak_lr": settings.lr * (1 if old else settings.new_layer_factor), "patterns": matched}
            for (old, matched), own in members.items()
        ]
        options: dict[str, Any] = {"weight_decay": settings.weight_decay}
        if settings.name in ("adam", "adamw"):
            # A fused optimiser unscales float16 gradients only as it steps, which is too late to clip them.
            options["fused"] = not (self._trainer and self.trainer.precision == "16-mixed")
            return (torch.optim.Adam if settings.name == "adam" else torch.optim.AdamW)(groups, **options)
        # Fused SGD cannot take a layer that starts to learn later than the others.
        return torch.optim.SGD(groups, momentum=0.9, nesterov=settings.name == "nesterov", foreach=True, **options)

    def weight_of(self, term: str) -> float:
        return math.prod(self.weights.get(key, 1) for key in {term.rpartition("/")[2], term.replace("/", "_")})

    def _weighted_sum(self, terms: Terms) -> Tensor:
        weights = {name: self.weight_of(name) for name in terms}
        if not any(weights.values()):
            raise UserError(f"Every term of step {self.global_step + 1} has the weight 0: {', '.join(terms)}.")
        return torch.stack([weight * terms[name] for name, weight in weights.items() if weight]).sum()

    def _stop_if_not_finite(self, values: Terms) -> None:
        """Stop every rank before a NaN can reach the weights."""
        numbers = zip(values, torch.stack(list(values.values())).tolist(), strict=True)
        broken = [f"{name} is {x}".replace("is nan", "is NaN") for name, x in numbers if not math.isfinite(x)]
        if highest([len(broken)], self.device)[0]:
            names = dict.fromkeys(name for own in gather(broken) for name in own)
            raise (Echo if rank() else UserError)(
                f"Training diverged at step {self.global_step + 1}: {', '.join(names)}. "
                "Lower optimizer.lr or that term's weight, or set trainer.precision=32-true."
            )

    # Validation and test

    def on_validation_start(self) -> None:
        self.inference, self.scores = self.for_inference(), {}

    def validation_step(self, batch: Scored, batch_idx: int, dataloader_idx: int = 0) -> None:
        if batch.domain not in self.scores:
            self.scores[batch.domain] = RetrievalScores(batch.average_precision, self.inference.distances)  # type: ignore[arg-type]
        embeddings = self.inference.embed_batch(batch.decoded.as_seen(), batch.cameras, batch.views)
        vehicles, cameras, is_query = batch.labels[: batch.counted].T
        self.scores[batch.domain].update(embeddings[: batch.counted], vehicles, is_query, cameras)

    def validation_scores(self, metric: Any) -> Terms:
        with metric.sync_context(distributed_available=metric.distributed_available_fn):
            query, gallery = metric.sides()
        self.threshold = threshold_of(query, gallery, metric.distances, self.false_match_rate)
        scores = metric.compute()
        return {name: scores[name] for name in ("mAP", "rank1")}

    def on_validation_epoch_end(self) -> None:
        if not (self.trainer.sanity_checking or self.trainer.fast_dev_run):  # A batch or two may hold no match.
            for metric in self.scores.values():
                self.log_dict({f"val/{name}": score for name, score in self.validation_scores(metric).items()})
        del self.inference

    def on_test_start(self) -> None:
        self.on_validation_start()

    def test_step(self, batch: Scored, batch_idx: int, dataloader_idx: int = 0) -> None:
        self.validation_step(batch, batch_idx)

    def on_test_epoch_end(self) -> None:
        for domain, metric in () if self.trainer.fast_dev_run else self.scores.items():
            self.log_dict({f"test/{domain}/{name}": score.float() for name, score in metric.compute().items()})
        del self.inference

    # Any checkpoint that Lightning writes is also one that `Embedder.load` reads.

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        results = {"step": self.global_step, "threshold": self.threshold, "trained_on": self.trained_on}
        checkpoint["rvsl"] = self.header.model_copy(update=results).stored()
        if self.hparams:  # Plain values, which ask for no download of weights that the file is about to replace.
            trunk = {"trunk": self.header.trunk.with_random_weights()} if "trunk" in self.hparams else {}
            checkpoint["hyper_parameters"] = to_jsonable_python(dict(self.hparams) | trunk)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        header = Header(**checkpoint["rvsl"])
        self.threshold, self.trained_on = header.threshold, header.trained_on
        self.header.started_from, self.header.chosen = header.started_from, header.chosen


def _weights_of(optimizer: Any) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]
