"""Time each command from its start to its exit, on a small input and a large one.

python benchmarks/commands.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import seconds, write_crops

PLAIN_SYNTHESIS = """
import pathlib, sys, numpy as np
from PIL import Image
for number, path in enumerate(pathlib.Path(sys.argv[1]).rglob("*.jpg")):
    clear = np.asarray(Image.open(path).convert("RGB")) / 255
    transmission = np.exp(-np.random.uniform(1, 5) * np.linspace(0.5, 0.25, len(clear)))[:, None, None]
    hazy = clear * transmission + np.random.uniform(0.4, 1) * (1 - transmission)
    Image.fromarray((hazy * 255).round().astype(np.uint8)).save(f"{sys.argv[2]}/{number}.jpg", quality=95)
"""


def run(label: str, command: str, status: int = 0, repeats: int = 1) -> float:
    def call() -> None:
        result = subprocess.run([sys.executable, "-m", *f"rvsl.{command}".split()], capture_output=True, text=True)
        assert result.returncode == status, result.stderr

    taken = seconds(call, repeats=repeats)
    print(f"{command.split()[0]}, {label}: {taken:.2f} s", flush=True)
    return taken


def synthesize(count: int, side: int) -> None:
    source, plain = Path(f"source{side}x{count}"), Path(f"plain{side}x{count}")
    write_crops(source, count, side)
    plain.mkdir()
    ours = run(f"{count:,} images of {side} px", f"synthesize source={source} output_dir=twins{side}x{count}")
    loop = seconds(subprocess.run, [sys.executable, "-c", PLAIN_SYNTHESIS, source, plain], check=True)
    print(f"  {loop / ours:.2f} times as fast as a plain NumPy loop", flush=True)


def with_a_model(count: int) -> None:
    query = write_crops(Path(f"crops{count}"), count)[0]
    data, model = f"data=folder data.root=crops{count}", f"checkpoint=runs/{count}/checkpoints/best.ckpt"
    recipe = "experiment=rvsl steps=3 validations=1 trunk.weights=random"
    run(f"3 quick steps, {count:,} images", f"train {recipe} {data} output_dir=runs/{count}")
    run(f"{count:,} images", f"evaluate {model} {data} data.test_share=1")
    for label in ("new", "indexed"):
        run(f"{count:,} {label} images", f"search {model} gallery=crops{count} query={query}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        os.chdir(scratch)
        run("--help", "train --help", repeats=5)
        run("a misspelt key", "train stpes=3", status=1, repeats=5)
        for count, side in ((20, 256), (4000, 256), (300, 1024)):
            synthesize(count, side)
        for count in (100, 2000):
            with_a_model(count)
        model = "checkpoint=runs/100/checkpoints/best.ckpt"
        run("4 images", f"dehaze {model} source=crops100/crops10000000")
        run("100 images", f"dehaze {model} source=crops100")
        run("float32", f"export {model}")
        run("2 runs", "report runs=runs")
