"""`train`, but each rank writes its process id, its labels and its final weights into $RANK_FILES."""

import os
from pathlib import Path

import torch

from rvsl.commands.cli import run_command
from rvsl.distributed import rank
from rvsl.training.module import Method

FOLDER, LABELS = Path(os.environ["RANK_FILES"]), []
Method.on_fit_start = lambda self: (FOLDER / f"{rank()}.pid").write_text(str(os.getpid()))
Method.on_train_batch_start = lambda self, batch, index: LABELS.append(batch[1][0].labels)
Method.on_train_end = lambda self: torch.save((self.state_dict(), LABELS), FOLDER / f"{rank()}.pt")

if __name__ == "__main__":
    run_command("train", "Train")
