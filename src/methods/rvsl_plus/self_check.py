"""What stands in for validation where there are no labels."""

import logging
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from rvsl.data.augmentation import degrade, reframe
from rvsl.data.samplers import evenly_spaced, seeded
from rvsl.distributed import on_first_rank
from rvsl.settings import Augmentation

log = logging.getLogger(__name__)

_PASSES, _BATCH = 256, 32
_ANOTHER_SIGHTING = Augmentation(zoom=1.4, shift=0.06, erase=0, brightness=0.3, colour_cast=0.1, downscale=6)
_SLACK = 0.02  # of the mean reciprocal rank, beyond chance


class SelfCheck(pl.Callback):
    """Undo a run after which images find their own altered copies clearly less often than before it.

    That shows a model that has lost its detail. It cannot show that one has improved.
    """

    def __init__(self) -> None:
        self.start: dict[str, Any] = {}

    def state_dict(self) -> dict[str, Any]:
        return self.start

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.start = state_dict

    def on_fit_start(self, trainer: Any, model: Any) -> None:
        if trainer.ckpt_path is None and not trainer.datamodule.scored_rows("val"):
            frozen = {name for name, weight in model.named_parameters() if not weight.requires_grad}
            weights = {
                name: value.to("cpu", copy=True) for name, value in model.state_dict().items() if name not in frozen
            }
            self.start = {"weights": weights, "ranks": reciprocal_ranks(model, trainer.datamodule)}

    def on_train_epoch_end(self, trainer: Any, model: Any) -> None:
        if not (self.start and trainer.should_stop):
            return
        before, after = self.start["ranks"], reciprocal_ranks(model, trainer.datamodule)
        chance = 2 * (after - before).std() / len(after) ** 0.5
        found = "Images find their own altered copies"
        if on_first_rank(lambda: bool(after.mean() < before.mean() - chance - _SLACK)):
            model.load_state_dict(self.start["weights"], strict=False)
            choice = f"{found} less often after training, so the checkpoint holds the model that the run started from."
            log.warning("Training made the model worse, and was undone. Add images, or lower optimizer.lr.")
        else:
            choice = f"{found} about as often as before training, or more, so the checkpoint holds the last step."
        model.header.chosen = f"There are no labels to validate on. {choice}"


def reciprocal_ranks(model: Any, data: Any) -> Tensor:
    """For a sample of passes, 1 / the rank of each one's image when an altered copy searches among them."""
    firsts = np.unique(data.passes.of_row, return_index=True)[1]
    rows = data.unlabelled.index[firsts[evenly_spaced(len(firsts), _PASSES)]].tolist()
    embedder, rng, originals, copies = model.for_inference(), seeded("self-check"), [], []
    for start in range(0, len(rows), _BATCH):
        images = data.streams["pool"][rows[start : start + _BATCH]].images().to(model.device)
        originals.append(embedder.run(images))
        copies.append(embedder.run(degrade(reframe(images, _ANOTHER_SIGHTING, rng)[0], _ANOTHER_SIGHTING, rng)))
    cosines = (torch.cat(copies) @ torch.cat(originals).T).cpu()
    return 1 / (cosines >= cosines.diagonal()[:, None]).sum(dim=1)
