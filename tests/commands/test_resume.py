import os
import resource
import shlex
import shutil
import signal
from types import SimpleNamespace

import psutil
import pytest
import torch
from submitit.core.job_environment import JobEnvironment

from rvsl.training.signals import Signals
from tests.helpers import (
    command,
    edited,
    failure,
    make_tree,
    metrics,
    read_step,
    same_weights,
    stopped_and_resumed,
    stopped_at,
    trained,
    weights,
)
from tests.processes import CPU, ending, started, succeeds, wait_for_step, wait_until

RUN = CPU, "steps=9", "validations=2", "schedule=staged"


def assert_same_run(first, second):
    assert all(same_weights(weights(first, name), weights(second, name)) for name in ("best", "last"))
    assert metrics(first) == metrics(second)
    assert (first / "metrics.csv").read_text() == (second / "metrics.csv").read_text()


@pytest.fixture
def after_step(monkeypatch):
    """Arrange for something to happen, once, as a step of an in-process run ends."""

    def arrange(step, action):
        record, pending = Signals.on_train_batch_end, [action]

        def hook(self, trainer, model, outputs, batch, index):
            record(self, trainer, model, outputs, batch, index)
            if batch[0] + 1 == step and pending:
                pending.pop()()

        monkeypatch.setattr(Signals, "on_train_batch_end", hook)

    return arrange


@pytest.fixture
def stopped(tiny, tmp_path):
    """A run that SIGTERM stopped after 2 of its 4 steps."""
    return stopped_at(tmp_path / "run", 2, *tiny, CPU, "method=baseline", "steps=4")


def test_kills_and_signals_lose_nothing(tiny, tmp_path):
    whole, run = trained(tmp_path / "whole", *tiny, *RUN), tmp_path / "my run"
    with started(*tiny, *RUN, "trainer.checkpoint_minutes=0", f"output_dir={run}") as process:
        wait_for_step(run, 1, process)
        wait_until(lambda: any(run.glob("checkpoints/.*.partial")), process)
        process.kill()  # in the middle of a save
    with started(f"resume={run}", "workers=1") as process:
        wait_for_step(run, read_step(run) + 1, process)
        os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does
        status, output = ending(process)
    assert status == 130
    assert "Traceback" not in output
    assert not (run / "metrics.json").exists()
    python, flag, module, *arguments = shlex.split(output.splitlines()[-1])
    assert (python, flag) == ("python", "-m")
    succeeds(*arguments, module=module)
    assert_same_run(run, whole)
    assert not list(run.rglob("*.partial"))


@pytest.mark.parametrize("method", ["dmt", "vehiclex", "pven", "cal"])
def test_a_compared_method_resumes_exactly_after_sigterm(tiny, tmp_path, method):
    mining = ["method.mining.member_angle=3"] * (method == "dmt")
    overrides = *tiny, CPU, f"method={method}", "steps=6", "validations=2", *mining
    assert_same_run(stopped_and_resumed(tmp_path / "run", 5, *overrides), trained(tmp_path / "whole", *overrides))


@pytest.fixture
def submitit(tmp_path):
    """Submitit's own signal handlers, on a job whose requeues are noted with the step that was saved by then."""
    job = SimpleNamespace(global_rank=0, requeued=[], _usr_sig=lambda: signal.SIGUSR2)
    job._requeue = lambda countdown: job.requeued.append(read_step(tmp_path / "run"))
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGCONT, signal.SIGUSR2)}
    JobEnvironment._handle_signals(job, None, SimpleNamespace(_timeout_min=60, _timeout_countdown=3, function=None))
    yield job
    for number, handler in before.items():
        signal.signal(number, handler)


def test_a_preemptions_sigterm_is_sat_out_and_its_requeue_follows_a_save(tiny, tmp_path, after_step, submitit):
    after_step(1, lambda: signal.raise_signal(signal.SIGTERM))
    after_step(3, lambda: signal.raise_signal(signal.SIGUSR2))
    assert command("train", *tiny, "method=baseline", "steps=5", f"output_dir={tmp_path}/run")[0] != 0
    assert submitit.requeued == [3]


def test_other_ranks_outlive_the_requeue_signal(tiny, tmp_path, after_step, submitit):
    submitit.global_rank = 1
    after_step(2, lambda: signal.raise_signal(signal.SIGUSR2))
    assert read_step(trained(tmp_path / "run", *tiny, "method=baseline")) == 3
    assert submitit.requeued == []


@pytest.mark.slow
def test_sigterm_to_the_workers_too_still_saves(tiny, tmp_path):
    with started(*tiny, CPU, "steps=100000", "workers=2", f"output_dir={tmp_path}") as process:
        wait_until((tmp_path / "metrics.csv").exists, process)
        workers = psutil.Process(process.pid).children()
        assert len(workers) == 2
        for each in (*workers, process):
            each.terminate()
        status, output = ending(process)
    assert status == 143, output
    assert "Traceback" not in output
    assert read_step(tmp_path) >= 1


def test_only_our_own_leftovers_are_removed(tiny, tmp_path):
    own, theirs = tmp_path / f".{'5e' * 16}.partial", {".thesis.docx.partial": "a year's work", ".lock": "theirs"}
    own.touch()
    trained(make_tree(tmp_path, theirs), *tiny, "method=baseline")
    assert not own.exists()
    assert {name: (tmp_path / name).read_text() for name in theirs} == theirs


def test_resume_takes_the_saved_config_and_no_other(stopped, tmp_path):
    assert "leave out steps=" in failure("train", f"resume={stopped}", "steps=9")
    assert "not a run's folder" in failure("train", f"resume={tmp_path}")
    moved = stopped.rename(tmp_path / "moved")
    assert command("train", f"resume={moved}") == command("train", f"resume={moved}") == (0, "")
    assert read_step(moved) == 4


def test_a_damaged_checkpoint_is_refused_and_left_alone(stopped, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    last = stopped / "checkpoints/last.ckpt"
    for damage in (lambda: os.truncate(last, 100_000), lambda: torch.save({"rvsl": Payload()}, last)):
        damage()
        before = last.read_bytes()
        assert "last.ckpt is not an rvsl checkpoint" in failure("train", f"resume={stopped}")
        assert last.read_bytes() == before
    assert not (tmp_path / "ran").exists()


def test_a_full_disk_keeps_the_last_good_checkpoint(stopped):
    with started(
        f"resume={stopped}", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
    ) as process:
        status, output = ending(process)
    assert status == 1
    assert "Error: Cannot write" in output
    assert read_step(stopped) == 2
    assert not list(stopped.rglob("*.partial"))


def test_an_unwritable_folder(tiny, tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot write" in failure("train", *tiny, f"output_dir={tmp_path}/file/run")


@pytest.mark.parametrize("workers", [0, 1])
def test_an_image_deleted_mid_run(tiny, manifest, tmp_path, after_step, workers):
    copy = shutil.copytree(manifest.parent, tmp_path / "data") / "manifest.csv"
    after_step(2, lambda: [path.unlink() for path in copy.parent.glob("images/000?_*")])
    root = edited(copy, tmp_path, lambda rows: rows)
    message = failure(
        "train", *tiny, f"data.root={root}", "validations=3", f"workers={workers}", f"output_dir={tmp_path}/run"
    )
    assert message.splitlines()[0].endswith(".jpg does not exist")
    assert read_step(tmp_path / "run") == 2


def test_two_runs_aimed_at_one_folder(tiny, tmp_path):
    with started(*tiny, CPU, "steps=100000", "trainer.checkpoint_minutes=0", f"output_dir={tmp_path}") as process:
        wait_for_step(tmp_path, 1, process)
        assert "never overwritten" in failure("train", *tiny, f"output_dir={tmp_path}")
        assert "Another run is using" in failure("train", f"resume={tmp_path}")
        process.terminate()
        assert ending(process)[0] == 143
    assert read_step(tmp_path) >= 1
