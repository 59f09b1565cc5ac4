"""Agreement between the ranks of a run. In a single process, each function is the obvious no-op."""

import atexit
import socket
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from rvsl.errors import Echo, UserError
from rvsl.parallel import allowed_cores

_waiting_group: Any = None
_cores_shared_by = 1


def join(backend: str, rendezvous: str, ranks: int, own_rank: int) -> None:
    global _waiting_group, _cores_shared_by
    dist.init_process_group(backend, rendezvous, world_size=ranks, rank=own_rank)
    # NCCL gives up after 10 minutes, and rank 0 may check a large data set for hours. A dead rank is noticed at once.
    _waiting_group = dist.new_group(backend="gloo", timeout=timedelta(days=7))
    atexit.register(_leave)
    host, cores = socket.gethostname(), allowed_cores()
    _cores_shared_by = sum(other == host and bool(theirs & cores) for other, theirs in gather((host, cores)))


def _leave() -> None:
    """A gloo thread that is still at work while Python shuts down aborts the process. NCCL's might hang instead."""
    global _waiting_group
    if dist.is_initialized():
        dist.destroy_process_group(None if dist.get_backend() == "gloo" else _waiting_group)
    _waiting_group = None


def own_cores() -> int:
    """This rank's share of the cores. `srun` binds each task to its own, whereas torchrun's tasks share all."""
    return max(1, len(allowed_cores()) // _cores_shared_by)


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def gather[T](value: T) -> list[T]:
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


def on_first_rank[T](job: Callable[[], T]) -> T:
    """Run `job` on rank 0 alone. Every rank gets its result, or stops with its error."""
    if world_size() == 1:
        return job()
    outcome: list[Any] = [None, None]
    if rank() == 0:
        try:
            outcome[0] = job()
        except (UserError, OSError) as error:
            outcome[1] = str(error)
    dist.broadcast_object_list(outcome, group=_waiting_group)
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
