"""DMT's identity mining, between two phases."""

import logging
from typing import Any

import pytorch_lightning as pl

from rvsl.methods.supervised.mining import mine_identities

log = logging.getLogger(__name__)


class IdentityMining(pl.Callback):
    """Give the setting's unlabelled training images identities. Test images never take part."""

    def on_train_batch_end(self, trainer: Any, model: Any, *_: Any) -> None:
        data = trainer.datamodule
        if trainer.global_step in data.schedule.mining_steps and len(data.unlabelled):
            groups = mine_identities(model.embed_rows(data.unlabelled), **model.mining)
            data.add_mined(groups)
            mined = groups[groups >= 0]
            log.info(
                f"Mined {len(mined.unique()):,} identities from {len(mined):,} of {len(groups):,} unlabelled images."
            )
