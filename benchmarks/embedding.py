"""Time embedding from JPEG files, with ResNet-50 at 384 px, beside a plain float32 loop over batches of 8.

python benchmarks/embedding.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import timm
import torch
from harness import in_fresh_process, seconds, write_crops
from PIL import Image
from torchvision.transforms import Compose, Normalize, Resize, ToTensor

import rvsl
from rvsl.checkpoint import Header, write_checkpoint
from rvsl.hardware import pick_device
from rvsl.settings import Trunk


def plain_embedder():
    device, prepare = pick_device(), Compose([Resize((384, 384)), ToTensor(), Normalize(0.5, 0.25)])
    network = timm.create_model("resnet50", num_classes=0).eval().to(device)

    @torch.no_grad()
    def embed(paths):
        for start in range(0, len(paths), 8):
            network(torch.stack([prepare(Image.open(path)) for path in paths[start : start + 8]]).to(device)).cpu()

    return embed


def rates(model: Path | None, paths: list[Path]) -> list[float]:
    """Images per second, for one image and for all."""
    embed = rvsl.Embedder.load(model) if model else plain_embedder()
    return [len(some) / seconds(embed, some, repeats=repeats) for some, repeats in ((paths[:1], 5), (paths, 2))]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        on_gpu, checkpoint = torch.cuda.is_available(), Path(scratch, "best.ckpt")
        paths, trunk = write_crops(Path(scratch, "crops"), 1024 if on_gpu else 32), Trunk(name="resnet50")
        header = Header(
            method="RVSL", network="rvsl", arguments={"encoder_blocks": 2}, trunk=trunk, image_size=384, vehicles=[]
        )
        write_checkpoint(
            {"rvsl": header.stored(), "state_dict": header.build().state_dict(prefix="descriptor.")}, checkpoint
        )
        models = {"plain": None, "checkpoint": checkpoint}
        for name, options in () if on_gpu else (("onnx", []), ("int8", [f"int8={scratch}/crops"])):
            export = [sys.executable, "-m", "rvsl.export", f"checkpoint={checkpoint}", f"output_dir={scratch}/{name}"]
            subprocess.run([*export, *options], check=True, stdout=subprocess.DEVNULL)
            models[name] = Path(scratch, name, "model.onnx")
        measured = {name: in_fresh_process(rates, model, paths) for name, model in models.items()}
        for name, own in measured.items():
            for count, rate, plain in zip((1, len(paths)), own, measured["plain"], strict=True):
                print(f"{name}, {count} at once: {rate:.1f} images/s, {rate / plain:.2f} times the plain rate")
