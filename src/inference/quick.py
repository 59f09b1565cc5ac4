"""The commands' embedder. It runs a cached ONNX copy of the model on a few images, and so starts without torch."""

import hashlib
import json
import os
import platform
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from itertools import batched, chain, islice
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from platformdirs import user_cache_path

from rvsl.data.images import ImageSource, as_images, load_pixels
from rvsl.errors import UserError
from rvsl.files import atomic_write, stamp
from rvsl.inference.session import open_session
from rvsl.settings import GallerySettings

if TYPE_CHECKING:
    from rvsl.inference.embedder import Embedder

STOCK_FILE = Path(__file__).with_name("stock.safetensors")
_FEW = 64  # images, past which a GPU or bfloat16 repays the wait for torch
_BATCH, _KEPT_COPIES = 16, 4


class QuickEmbedder:
    """It offers what a `Gallery` needs of an `Embedder`, and has the same `identity`."""

    distances = None

    def __init__(self, settings: GallerySettings, copy: Path, loaded: "Embedder | None" = None) -> None:
        self.settings, self.session, self._loaded = settings, open_session(str(copy)), loaded
        about = json.loads(self.session.get_modelmeta().custom_metadata_map["embedder"])
        self.header, self.identity = SimpleNamespace(**about["header"]), about["identity"]
        self.width, self.torch_is_faster = about["width"], about["torch_is_faster"]

    def __call__(self, images: ImageSource | Iterable[ImageSource]) -> np.ndarray:
        pixels = (load_pixels(image, self.header.image_size) for image in as_images(images))
        first = list(islice(pixels, _FEW + 1))
        pixels, vectors = chain(first, pixels), [np.empty((0, self.width), np.float32)]  # type: ignore[assignment]
        if len(first) > _FEW and self.torch_is_faster:
            return self._original(pixels).numpy()
        for batch in batched(pixels, _BATCH, strict=False):
            vectors += self.session.run(None, {"images": np.stack(batch).transpose(0, 3, 1, 2) / np.float32(255)})
        return np.concatenate(vectors)

    @cached_property
    def _original(self) -> "Embedder":
        embedder = self._loaded or _load(self.settings)
        if embedder.identity != self.identity:
            raise UserError(f"{self.settings.checkpoint} has changed since the command started. Start it again.")
        return embedder


def embedder_for(settings: GallerySettings) -> Any:
    """A `QuickEmbedder`, or an `Embedder` where a GPU or a mixed precision was asked for, or where ONNX fails."""
    source, trainer = settings.checkpoint or STOCK_FILE, settings.trainer
    if trainer.device not in ("auto", "cpu") or trainer.precision.endswith("mixed"):
        return _load(settings)
    # Whatever decides the weights, the device and the precision. A driver's file tells of a GPU without asking torch.
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES"), Path("/dev/nvidiactl").exists()
    software = [version(name) for name in ("rvsl", "torch", "onnxruntime")]
    key = source, stamp(str(source)), trainer.device, trainer.precision, platform.node(), gpus, software
    copy = user_cache_path("rvsl") / "models" / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.onnx"
    if copy.exists():
        with suppress(Exception):  # A damaged copy is made again. ONNX Runtime's errors share no base class.
            return QuickEmbedder(settings, copy)
    embedder = _load(settings)
    return QuickEmbedder(settings, copy, embedder) if _write_copy(embedder, copy) else embedder


def _load(settings: GallerySettings) -> "Embedder":
    from rvsl.inference.embedder import Embedder

    return Embedder.load(settings.checkpoint, settings.trainer.device, settings.trainer.precision)


def _write_copy(embedder: "Embedder", copy: Path) -> bool:
    import torch

    from rvsl.inference.onnx_file import traced_onnx

    header, network = embedder.header, embedder.network
    if network.distances or network.takes_cameras:
        return False
    about = {
        "header": {"method": header.method, "title": header.title, "image_size": header.image_size},
        "identity": embedder.identity,
        "width": embedder([]).shape[1],
        "torch_is_faster": embedder.device.type != "cpu" or embedder.dtype != torch.float32,
    }
    if not (model := traced_onnx(network, header.image_size, {"embedder": json.dumps(about)})):
        return False
    with atomic_write(copy, sync=False) as file:
        file.write(model)
    with suppress(OSError):  # Another process may be tidying too.
        for older in sorted(copy.parent.glob("*.onnx"), key=os.path.getmtime)[:-_KEPT_COPIES]:
            older.unlink()
    return True
