"""Running a job on every rank: in this process, in processes that we start, or under torchrun or SLURM."""

import logging
import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from lightning_fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from torch.multiprocessing.spawn import _prctl_pr_set_pdeathsig

from rvsl.distributed import join
from rvsl.errors import STOP_SIGNALS, Echo, Stopped, UserError
from rvsl.hardware import pick_device
from rvsl.parallel import usable_cores
from rvsl.progress import log_to_terminal
from rvsl.settings import Execution

_GRACE_SECONDS = 5  # for the other ranks to notice that one has gone
_LOST_RANK = ("Connection closed", "Connection reset", "Broken pipe", "Timed out", "remote process exited")


def cluster() -> ClusterEnvironment:
    if "RANK" in os.environ and "LOCAL_RANK" in os.environ:
        return TorchElasticEnvironment()
    if SLURMEnvironment.detect() and int(os.environ["SLURM_NTASKS"]) > 1 and "SLURM_STEP_ID" in os.environ:
        if "SLURM_NTASKS_PER_NODE" not in os.environ:
            raise UserError("SLURM started several tasks without --ntasks-per-node. Set it to trainer.devices.")
        return SLURMEnvironment(auto_requeue=False)
    return LightningEnvironment()


def launch(job: Callable[[], Any], execution: Execution) -> Any:
    """Run `job`, which must be picklable, on `devices` x `num_nodes` ranks. Returns what it returns."""
    ranks, started = execution.devices * execution.num_nodes, cluster().world_size()
    if pick_device(execution.accelerator).type == "cuda" and execution.devices > torch.cuda.device_count():
        raise UserError(
            f"trainer.devices={execution.devices}, but there are {torch.cuda.device_count()} GPUs. Lower it."
        )
    if started == ranks == 1:
        return job()
    if started == ranks:
        environment = cluster()
        return _run_rank(job, execution, f"tcp://{environment.main_address}:{environment.main_port}")
    if started == execution.num_nodes == 1:
        return _spawn(job, execution)
    raise UserError(
        f"trainer.devices x trainer.num_nodes is {ranks}, but {started} processes were started. "
        "Make them agree; several nodes need torchrun or SLURM."
    )


def _run_rank(job: Callable[[], Any], execution: Execution, rendezvous: str) -> Any:
    environment, on_gpu = cluster(), pick_device(execution.accelerator).type == "cuda"
    if on_gpu:
        torch.cuda.set_device(environment.local_rank())
    if environment.global_rank():
        logging.getLogger("rvsl").setLevel(logging.ERROR)
    if not dist.is_initialized():  # Under torchrun, the jobs of a sweep share one group.
        join("nccl" if on_gpu else "gloo", rendezvous, environment.world_size(), environment.global_rank())
    try:
        return job()
    except RuntimeError as error:
        if not any(sign in str(error) for sign in _LOST_RANK):
            raise
        raise Echo(
            f"Rank {environment.global_rank()} lost contact with another. If that one shows no error of its own, "
            f"the cause is: {error}"
        ) from error


def _spawn(job: Callable[[], Any], execution: Execution) -> Any:
    """Start the ranks without running the command line again, which would repeat a whole sweep in each."""
    context = multiprocessing.get_context("spawn")
    errors: SimpleQueue[Any] = context.SimpleQueue()  # or results
    received = []
    with tempfile.TemporaryDirectory() as scratch:
        arguments = job, execution, (Path(scratch) / "rendezvous").as_uri(), errors
        ranks = [context.Process(target=_child, args=(number, *arguments)) for number in range(execution.devices)]

        def forward(number: int, frame: object) -> None:
            received.append(number)
            for process in ranks:
                if process.pid and process.is_alive():
                    os.kill(process.pid, number)

        handlers = {number: signal.signal(number, forward) for number in STOP_SIGNALS}
        reported = []
        try:
            for process in ranks:
                process.start()
            while (running := [process for process in ranks if process.is_alive()]) and not any(
                p.exitcode for p in ranks
            ):
                wait([process.sentinel for process in running], timeout=0.2)
                while not errors.empty():
                    reported.append(errors.get())
            for process in running:
                process.join(_GRACE_SECONDS)
            codes = [process.exitcode for process in ranks]
        finally:
            for process in filter(lambda process: process.is_alive(), ranks):
                process.kill()
            for number, handler in handlers.items():
                signal.signal(number, handler)
    while not errors.empty():
        reported.append(errors.get())
    if not any(codes):
        return reported[0]
    reported = [error for error in reported if isinstance(error, Exception)]
    if causes := [error for error in reported if not isinstance(error, Echo)]:
        raise causes[0]
    if received:
        raise Stopped(received[0], "Stopped.")
    if reported and set(codes) <= {0, 2, None}:  # No rank failed by itself, so the first to complain holds the cause.
        raise UserError(f"{reported[0]}\nThe last checkpoint is intact: continue with resume=FOLDER.")
    number = min(range(len(codes)), key=lambda index: (not codes[index], codes[index] == 2, index))
    code = codes[number] or 0
    cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else "failed as shown above"
    raise UserError(f"Rank {number} {cause}. The last checkpoint is intact: continue with resume=FOLDER.")


def _child(number: int, job: Callable[[], None], execution: Execution, rendezvous: str, errors: SimpleQueue) -> None:
    ranks = str(execution.devices)
    os.environ.update(
        RANK=str(number), LOCAL_RANK=str(number), GROUP_RANK="0", WORLD_SIZE=ranks, LOCAL_WORLD_SIZE=ranks
    )
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
    if sys.platform == "linux":
        _prctl_pr_set_pdeathsig(signal.SIGKILL)  # No rank outlives the command.
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(max(1, usable_cores() // execution.devices))
    log_to_terminal(execution.enable_progress_bar)
    try:
        errors.put(_run_rank(job, execution, rendezvous))
    except KeyboardInterrupt:
        sys.exit(2)
    except (UserError, OSError, Stopped) as error:
        errors.put(error)
        sys.exit(2 if isinstance(error, Echo) else 1)
    dist.destroy_process_group()
