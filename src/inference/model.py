"""A checkpoint's network, ready to run."""

from collections.abc import Callable

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor

from rvsl.checkpoint import Header
from rvsl.data.datasets import Decoded, ImageRows, batch_loader, inference_batches
from rvsl.distributed import gather, rank, world_size
from rvsl.errors import UserError
from rvsl.hardware import TYPES, pick_device, pick_precision
from rvsl.nets.base import Network
from rvsl.nets.folding import folded
from rvsl.progress import progress_bar


class Model:
    def __init__(
        self, network: Network, header: Header, device: str | torch.device, precision: str, workers: int | None = None
    ) -> None:
        self.header, self.device = header, pick_device(device)
        self.workers = workers  # processes that decode rows of the table
        self.dtype = TYPES[pick_precision(precision, self.device)]
        self.network: Network = network.to(self.device)
        self.runnable = folded(self.network, self.dtype)

    @torch.no_grad()
    def run(self, *inputs: Tensor) -> Tensor:
        """The network's float32 output for inputs that are on its device."""
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            output = self.runnable(*inputs).float()
        if not output.isfinite().all():
            raise UserError(
                f"{self.header.title} gives NaN or infinity: its weights are damaged, or its training diverged. Use "
                "another checkpoint, or train with a lower optimizer.lr."
            )
        return output

    def map_rows(self, function: Callable[[Decoded], Tensor], rows: ImageRows) -> Tensor:
        """Apply `function` to each row exactly once, and return the results in order on every rank."""
        batches = inference_batches(len(rows), rows.size, self.device)
        share = batches[rank() :: world_size()]
        loader = batch_loader(rows, share, len(share), self.device, self.workers)
        own = [
            function(apply_to_collection(batch, Tensor, Tensor.to, self.device)).cpu()
            for batch in progress_bar(loader, "Scoring", delay=5)
        ]
        results = gather(own)
        return torch.cat([results[index % world_size()][index // world_size()] for index in range(len(batches))])
