"""Agreement between the ranks of a run. In a single process, each function is the obvious no-op."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn

from rvsl.errors import Echo, UserError

T = TypeVar("T")


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def gather(value: T) -> list[T]:
    """Every rank's value, on every rank."""
    if world_size() == 1:
        return [value]
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value)
    return values


def highest(values: list[int], device: torch.device) -> list[int]:
    """Each value's maximum over the ranks."""
    if world_size() == 1:
        return values
    tensor = torch.tensor(values, device=device)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return tensor.tolist()


def on_first_rank(job: Callable[[], T]) -> T:
    """Run `job` on rank 0 alone. Every rank gets its result, or stops with its error."""
    if world_size() == 1:
        return job()
    outcome: list[Any] = [None, None]
    if rank() == 0:
        try:
            outcome[0] = job()
        except (UserError, OSError) as error:
            outcome[1] = str(error)
    dist.broadcast_object_list(outcome)
    if outcome[1]:
        raise (Echo if rank() else UserError)(outcome[1])
    return outcome[0]


@torch.no_grad()
def average_buffers(model: nn.Module) -> None:
    """Give every rank the mean of the ranks' running statistics, which manual optimisation lets drift apart."""
    buffers = [
        buffer
        for name, buffer in model.named_buffers()
        if name.endswith(("running_mean", "running_var", "running_cov", "centres"))
    ]
    if world_size() > 1 and buffers:
        flat = torch.cat([buffer.flatten() for buffer in buffers]) / world_size()
        dist.all_reduce(flat)
        for buffer, mean in zip(buffers, flat.split([buffer.numel() for buffer in buffers]), strict=True):
            buffer.copy_(mean.view_as(buffer))
