"""Hardware and clusters that the tests do not run on, as far as one machine can stand in for them."""

import os
import subprocess
import sys
from functools import partial

import pytest
import torch
import torch.distributed as dist

from rvsl import distributed
from rvsl.errors import UserError
from rvsl.hardware import pick_device
from rvsl.training.launch import launch
from tests.helpers import train_settings

TWO = train_settings("trainer.devices=2", "trainer.accelerator=cpu").trainer


@pytest.mark.parametrize(
    ("gpu", "built", "usable"),
    [((7, 0), "sm_75 sm_90", False), ((8, 9), "sm_86", True), ((12, 0), "sm_90", False), ((12, 0), "compute_90", True)],
)
def test_a_gpu_without_kernels_is_not_picked(monkeypatch, gpu, built, usable):
    answers = {"is_available": True, "current_device": 0, "get_device_capability": gpu, "get_arch_list": built.split()}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    assert pick_device().type == ("cuda" if usable else "cpu")
    if not usable:
        with pytest.raises(UserError, match="no kernels for the GPU"):
            pick_device("cuda")


@pytest.mark.parametrize(("bound", "cores"), [(True, 8), (False, 1)])
def test_each_rank_counts_its_own_cores(monkeypatch, bound, cores):
    def gather(own):
        return [(own[0], {core + 8 * task * bound for core in range(8)}) for task in range(8)] + [("other", own[1])]

    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(8)), raising=False)
    for name in ("init_process_group", "new_group"):
        monkeypatch.setattr(dist, name, lambda *_, **__: None)
    monkeypatch.setattr(distributed, "gather", gather)
    monkeypatch.setattr(distributed, "_cores_shared_by", 1)
    distributed.join("gloo", "", 9, 0)
    assert distributed.own_cores() == cores


def test_workers_do_not_run_the_users_script_again(tmp_path):
    (tmp_path / "script.py").write_text("""
import torch
from rvsl.data.datasets import batch_loader
print("started", flush=True)
print(*batch_loader([5, 6], [1, 0], 2, torch.device("cpu"), workers=1))
""")
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True) == "started\n6 5\n"


@pytest.mark.parametrize(("cause", "shown_by_rank"), [("NCCL cannot find a GPU", True), ("Timed out on /data", False)])
@pytest.mark.slow
def test_the_first_real_error_is_shown(cause, shown_by_rank, capfd):
    with pytest.raises(UserError) as stop:
        launch(partial(exec, f"raise RuntimeError({cause!r})"), TWO)
    assert cause in (capfd.readouterr().err if shown_by_rank else str(stop.value))


@pytest.mark.slow
def test_other_ranks_wait_for_a_slow_first_one():
    job = """
import datetime, time, torch.distributed as dist
from rvsl.distributed import on_first_rank
dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=0.2))
assert on_first_rank(lambda: time.sleep(1.5) or 7) == 7
"""
    assert launch(partial(exec, job, {}), TWO) is None
