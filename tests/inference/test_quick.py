import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import rvsl
from rvsl.config import compose
from rvsl.inference.quick import QuickEmbedder, embedder_for
from rvsl.settings import Serve
from tests.helpers import command, failure


def settings(checkpoint, *overrides):
    return compose("serve", Serve, "gallery=x", f"checkpoint={checkpoint}", "trainer.accelerator=cpu", *overrides)


def test_the_copy_gives_the_checkpoints_vectors_and_follows_its_changes(run, cars, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    file = shutil.copy(run / "checkpoints/best.ckpt", tmp_path)
    for _ in range(2):
        exact = rvsl.Embedder.load(file, "cpu", "32-true")
        for damaged in (False, True):
            quick = embedder_for(settings(file, "trainer.precision=32-true"))
            assert (type(quick), quick.identity) == (QuickEmbedder, exact.identity)
            np.testing.assert_allclose(quick(cars.path[:70]), exact(cars.path[:70]), atol=1e-4)
            for copy in () if damaged else tmp_path.rglob("*.onnx"):
                copy.write_bytes(copy.read_bytes()[:999])
        contents = torch.load(file, weights_only=True)
        contents["state_dict"]["descriptor.reid_decoder.neck.running_mean"] += 1
        torch.save(contents, file)


def test_a_repeated_search_imports_no_torch(run, tracks, tmp_path):
    given = [f"checkpoint={run}/checkpoints/best.ckpt", f"gallery={tracks}", f"query={tracks.parent}/north_1_1.png"]
    given += ["trainer.accelerator=cpu", "false_alarm_rate=0.2", f"output_dir={tmp_path}"]
    assert command("search", *given) == (0, "")
    first = (tmp_path / "matches.csv").read_text()
    again = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rvsl.search", *given], capture_output=True, check=True
    )
    imported = {line.split()[-1].decode() for line in again.stderr.splitlines()}
    assert imported & {"faiss", "torch", "matplotlib"} == {"faiss"}
    assert (tmp_path / "matches.csv").read_text() == first


@pytest.mark.parametrize("name", ["search", "dehaze"])
def test_a_list_of_devices_names_the_gpu(run, tracks, name):
    given = [f"gallery={tracks}", f"query={tracks.parent}"] if name == "search" else [f"source={tracks.parent}"]
    message = failure(name, f"checkpoint={run}/checkpoints/best.ckpt", *given, "trainer.devices=[63]")
    assert "'cuda:63' was asked for" in message or "no GPU 63" in message
