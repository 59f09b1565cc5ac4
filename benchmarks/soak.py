"""Long checks of training, on a small network.

python benchmarks/soak.py kills    SIGKILL a run at 20 random moments, and compare it with one never interrupted
python benchmarks/soak.py memory   follow a run's resident memory over 2,000 steps (Linux)
"""

import io
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from harness import resident_gigabytes

SMALL = [
    "experiment=rvsl",
    "image_size=32",
    "trunk.name=resnet10t",
    "trunk.weights=random",
    "batch.vehicles=2",
    "batch.real_images=1",
]


def train(*overrides: str) -> subprocess.Popen:
    command = [sys.executable, "-m", "rvsl.train", "trainer.accelerator=cpu", "trainer.enable_progress_bar=false"]
    return subprocess.Popen([*command, *overrides], stdout=subprocess.PIPE, text=True)


def checkpoint(run: Path, name: str = "last") -> dict:
    return torch.load(io.BytesIO((run / "checkpoints" / f"{name}.ckpt").read_bytes()), weights_only=True)


def kills(folder: Path) -> None:
    whole, run, rng = folder / "whole", folder / "run", random.Random(0)
    train(*SMALL, "steps=80", f"output_dir={whole}").communicate()
    overrides, steps, during_save = [*SMALL, "steps=80", "trainer.checkpoint_minutes=0", f"output_dir={run}"], [], 0
    for number in range(20):
        process = train(*overrides)
        began = time.time()
        while not ((last := run / "checkpoints/last.ckpt").exists() and last.stat().st_mtime > began):
            assert process.poll() is None, "The run ended before its last kill."
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 1))
        while number % 3 == 0 and not any(run.glob("checkpoints/.*.partial")):
            time.sleep(0.001)
        process.kill()
        process.communicate()
        during_save += any(run.glob("checkpoints/.*.partial"))
        steps.append(checkpoint(run)["rvsl"]["step"])
        overrides = [f"resume={run}"]
    train(*overrides).communicate()
    for name in ("best", "last"):
        torch.testing.assert_close(*(checkpoint(each, name)["state_dict"] for each in (whole, run)), rtol=0, atol=0)
    assert (whole / "metrics.csv").read_text() == (run / "metrics.csv").read_text()
    print(f"Identical weights and curves after kills at steps {steps}; {during_save} fell in a save.")


def memory(folder: Path) -> None:
    process = train(*SMALL, "steps=2000", "validations=10", f"output_dir={folder}")
    for line in process.stdout:
        if line.startswith("Step"):
            print(f"{line.partition(':')[0]}: {resident_gigabytes(process.pid):.3f} GB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"kills": kills, "memory": memory}[sys.argv[1]](Path(scratch))
