"""The package of docs/extending.md, installed beside rvsl and run as its users would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import failure, metrics, same_weights, weights
from tests.processes import CPU, ending, started, succeeds, wait_for_step

EXAMPLE = Path(__file__).parents[1] / "docs/example"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(EXAMPLE, folder / "source")
    pip = "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target"
    subprocess.run([sys.executable, *pip, folder / "site", source], check=True, capture_output=True)
    return {"environment": {"PYTHONPATH": os.pathsep.join([str(folder / "site"), os.environ.get("PYTHONPATH", "")])}}


@pytest.mark.slow
def test_an_outside_method_trains_resumes_exports_and_is_reported(installed, tiny, tmp_path):
    assert len((EXAMPLE / "my_reid/method.py").read_text().splitlines()) < 60
    run, overrides = tmp_path / "runs/a", (*tiny, CPU, "method=contrastive", "steps=40", "trainer.checkpoint_minutes=0")
    succeeds(*overrides, f"output_dir={tmp_path}/whole", **installed)
    with started(*overrides, f"output_dir={run}", **installed) as process:
        wait_for_step(run, 1, process)
        process.terminate()
        assert ending(process)[0] == 143
    succeeds(f"resume={run}", **installed)
    assert same_weights(weights(run), weights(tmp_path / "whole"))

    checkpoint = f"checkpoint={run}/checkpoints/best.ckpt"
    succeeds(checkpoint, *tiny[:2], CPU, f"output_dir={tmp_path}/scores", module="rvsl.evaluate", **installed)
    assert metrics(tmp_path / "scores")["test"] == metrics(run)["test"]
    succeeds(checkpoint, f"output_dir={tmp_path}", module="rvsl.export", **installed)
    assert (tmp_path / "model.onnx").exists()
    assert "| Contrastive |" in succeeds(f"runs={tmp_path}/runs", f"output_dir={tmp_path}/tables", module="rvsl.report")
    # Without the package, a checkpoint that names its network imports nothing.
    assert "There is no network 'projected'" in failure("export", checkpoint, f"output_dir={tmp_path}/other")


def test_a_named_package_adds_a_term_and_a_reader(tiny, manifest, tmp_path):
    rows = pd.read_csv(manifest, dtype=str).fillna("").drop(columns=["depth_path", "mask_path"])
    rows.assign(path=f"{manifest.parent}/" + rows.path).to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    own = "data=json_lines", f"data.root={tmp_path}/rows.jsonl", "+method.weights.same_colour=0.1"
    named = {"PYTHONPATH": str(EXAMPLE), "RVSL_PLUGINS": "my_reid.parts"}
    succeeds(*tiny, *own, f"output_dir={tmp_path}/run", environment=named)
    curves = pd.read_csv(tmp_path / "run/metrics.csv").filter(like="same_colour")
    assert curves.count().to_dict() == {"real_hazy/same_colour": 2}
