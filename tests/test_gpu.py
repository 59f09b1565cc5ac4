"""What only a CUDA device can show. On such a machine the other tests run there too, unless they name the CPU."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import rvsl
from tests.helpers import command, same_weights, stopped_and_resumed, trained, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def uses_the_gpu(name, *overrides):
    def allocations():
        return torch.cuda.memory_stats().get("allocation.all.allocated", 0)

    before = allocations()
    assert command(name, *overrides) == (0, "")
    return allocations() > before


@pytest.fixture
def deterministic(monkeypatch):
    """Lightning sets this for the whole process."""
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    yield "+trainer.deterministic=true"
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("experiment", ["rvsl", "rvsl_plus", "baseline"])
def test_a_resumed_run_is_the_uninterrupted_one(tiny, tmp_path, deterministic, experiment, precision):
    overrides = *tiny, f"experiment={experiment}", "steps=12", "max_epochs=null", f"trainer.precision={precision}"
    whole = trained(tmp_path / "whole", *overrides, deterministic)
    assert same_weights(weights(whole), weights(stopped_and_resumed(tmp_path / "run", 6, *overrides, deterministic)))
    # The loss scale falls until the gradients fit, and steps are skipped meanwhile.
    optimizers = torch.load(whole / "checkpoints/last.ckpt", "cpu", weights_only=True)["optimizer_states"]
    assert all(optimizer["state"] for optimizer in optimizers)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_vectors_are_those_of_the_cpu(run, cars, precision):
    exact, own = (
        rvsl.Embedder.load(run / "checkpoints/best.ckpt", *how)(cars.path)
        for how in (("cpu", "32-true"), ("cuda", precision))
    )
    assert ((own - exact).norm(dim=1) / exact.norm(dim=1)).max() < (0.05 if precision == "bf16-mixed" else 0.01)


def test_search_waits_for_the_gpu_only_when_it_is_named_or_has_many_images(run, tracks, tmp_path):
    given = [f"checkpoint={run}/checkpoints/best.ckpt", f"gallery={tracks}", f"output_dir={tmp_path}"]
    one, many = f"query={tracks.parent}/north_1_1.png", f"query={tracks.parent}"
    found = []
    for own, expected in (([one], True), ([one], False), ([one, "trainer.devices=[0]"], True), ([many], True)):
        assert uses_the_gpu("search", *given, f"index_dir={tmp_path}/index", *own) == expected
        found.append(pd.read_csv(tmp_path / "matches.csv"))
    np.testing.assert_allclose(found[2].distance, found[1].distance, atol=0.05 * found[1].distance.max())


def test_dehaze_gives_the_pictures_of_the_cpu(run, tracks, tmp_path):
    given = f"checkpoint={run}/checkpoints/best.ckpt", f"source={tracks.parent}"
    assert uses_the_gpu("dehaze", *given, "trainer.devices=[0]", f"output_dir={tmp_path}/gpu")
    assert not uses_the_gpu("dehaze", *given, "trainer.accelerator=cpu", f"output_dir={tmp_path}/cpu")
    gpu, cpu = (np.asarray(Image.open(tmp_path / own / "dehazed/north_1_1.png"), int) for own in ("gpu", "cpu"))
    assert np.abs(gpu - cpu).max() <= 4
