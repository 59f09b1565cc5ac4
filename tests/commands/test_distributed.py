import os
import signal
import socket

import hydra
import pytest
import torch

from tests.helpers import command, edited, failure, metrics, read_step, same_weights, weights
from tests.processes import CPU, ending, started, succeeds, wait_for_step

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}
RUN = CPU, "steps=6", "validations=2", "trainer.devices=2", "trainer.checkpoint_minutes=0"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def watched(folder):
    return {"module": "tests.watched_train", "environment": {"RANK_FILES": str(folder)}}


@pytest.fixture(scope="module")
def two_ranks(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    output = succeeds(*tiny, *RUN, "batch.accumulate=2", f"output_dir={folder}/run", **watched(folder))
    assert output.count("Test scores") == 1
    return folder


def test_two_ranks_see_different_whole_batches_and_end_with_identical_weights(two_ranks):
    (first, first_labels), (second, second_labels) = (torch.load(two_ranks / f"{rank}.pt") for rank in (0, 1))
    assert same_weights(first, second)
    assert same_weights(first, weights(two_ranks / "run"))
    first_labels, second_labels = ([each["synthetic"] for each in own] for own in (first_labels, second_labels))
    assert not any(map(torch.equal, first_labels, second_labels, strict=True))
    assert all(labels.unique(return_counts=True)[1].tolist() == [2] * 3 for labels in first_labels + second_labels)


@pytest.mark.slow
def test_a_dead_rank_ends_the_run_and_it_resumes_exactly(two_ranks, tiny, tmp_path):
    run = tmp_path / "run"
    with started(*tiny, *RUN, "batch.accumulate=2", f"output_dir={run}", **watched(tmp_path)) as process:
        wait_for_step(run, 2, process)
        os.kill(int((tmp_path / "1.pid").read_text()), signal.SIGKILL)
        status, output = ending(process)
    assert status == 1
    assert "Error: Rank 1 was killed by SIGKILL" in output
    assert "Traceback" not in output
    assert 2 <= read_step(run) < 6
    succeeds(f"resume={run}")
    assert same_weights(weights(run), weights(two_ranks / "run"))


@pytest.mark.slow
def test_one_checkpoint_scores_the_same_on_one_two_and_three_processes(run, manifest, tmp_path):
    # 271 images make two batches at this size, so that a third rank has none.
    def enlarge(rows):
        rows = rows[(rows.split == "test") & (rows.domain == "synthetic")]
        return rows.loc[rows.index.repeat(17)].iloc[1:]

    root, scores = edited(manifest, tmp_path, enlarge), []
    for devices in (1, 2, 3):
        arguments = f"checkpoint={run}/checkpoints/best.ckpt", "data=manifest", f"data.root={root}", CPU
        assert command("evaluate", *arguments, f"trainer.devices={devices}", f"output_dir={tmp_path}/{devices}") == (
            0,
            "",
        )
        scores.append(metrics(tmp_path / str(devices))["test"]["synthetic"])
    assert scores[1] == pytest.approx(scores[0]) == scores[2]


@pytest.mark.slow
def test_a_sweep_of_two_jobs_on_two_ranks_makes_exactly_two_runs(tiny, tmp_path):
    output = succeeds("-m", *tiny, CPU, "method=dmt,hrcn", "trainer.devices=2", "steps=4", f"output_dir={tmp_path}")
    assert output.count("Test scores") == 2
    assert sorted(metrics(run)["method"] for run in tmp_path.glob("*/")) == ["DMT", "HRCN"]


@pytest.mark.slow
def test_two_torchrun_nodes_finish_a_sweep_of_the_other_methods(tiny, tmp_path):
    launcher = "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    sweep = "-m", "rvsl.train", "--", "-m", *tiny, CPU, "trainer.num_nodes=2", "steps=2", f"output_dir={tmp_path}"
    sweep = *sweep, "method=vrcf,voc,cal,vehiclex,pven,mprnet"
    options = {"module": "torch.distributed.run", "environment": LOOPBACK}
    with (
        started(*launcher, "--node-rank=0", *sweep, **options) as first,
        started(*launcher, "--node-rank=1", *sweep, **options) as second,
    ):
        for status, output in map(ending, (first, second)):
            assert status == 0, output
    assert len(list(tmp_path.glob("*/metrics.json"))) == 6


@pytest.mark.slow
def test_two_slurm_tasks_share_one_default_folder(tiny, tmp_path):
    job = {
        "SLURM_NTASKS": "2",
        "SLURM_NTASKS_PER_NODE": "2",
        "SLURM_JOB_NAME": "rvsl",
        "SLURM_STEP_ID": "0",
        "SLURM_NODEID": "0",
    }
    job |= LOOPBACK | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    tasks = [job | {"SLURM_PROCID": task, "SLURM_LOCALID": task} for task in "01"]
    arguments = *tiny, CPU, "trainer.devices=2", "method=transreid", "trunk.name=test_vit"
    with (
        started(*arguments, environment=tasks[0], cwd=tmp_path) as first,
        started(*arguments, environment=tasks[1], cwd=tmp_path) as second,
    ):
        for status, output in map(ending, (first, second)):
            assert status == 0, output
    assert [metrics(run)["method"] for run in tmp_path.glob("outputs/*")] == ["TransReID"]


@pytest.mark.slow
def test_submitits_local_launcher_runs_a_sweep(tiny, tmp_path):
    succeeds("-m", *tiny, CPU, "method=baseline", "seed=0,1", "hydra/launcher=submitit_local", f"output_dir={tmp_path}")
    assert sorted(metrics(run)["seed"] for run in tmp_path.glob("baseline*")) == [0, 1]


def test_the_slurm_launcher_asks_for_a_task_per_device():
    with hydra.initialize_config_module("rvsl.conf", version_base="1.3"):
        config = hydra.compose("train", ["hydra/launcher=slurm", "trainer.devices=4"], return_hydra_config=True)
    assert config.hydra.launcher.tasks_per_node == config.hydra.launcher.gpus_per_node == 4


def test_nodes_that_nobody_started_are_refused(tiny, tmp_path):
    assert "torchrun or SLURM" in failure("train", *tiny, "trainer.num_nodes=2", f"output_dir={tmp_path}")
