"""Images in, vectors out."""

import hashlib
import os
from collections.abc import Iterable, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rvsl.checkpoint import Header, load_network
from rvsl.data.datasets import Decoded, ImageRows, inference_batch_size, stack_pixels
from rvsl.data.images import ImageSource, as_images, load_pixels, load_rgb
from rvsl.errors import UserError
from rvsl.inference.model import Model
from rvsl.inference.onnx_file import load_onnx
from rvsl.inference.stock import load_stock
from rvsl.labels import label_text
from rvsl.nets.base import Network
from rvsl.parallel import usable_cores
from rvsl.settings import Haze


class Embedder(Model):
    """Embed vehicle crops, so that the distance between two is small when they show one vehicle.

    Example:
        embed = Embedder.load("best.ckpt")
        vectors = embed(["a.jpg", "b.jpg"])

    Attributes:
        distances: None where the Euclidean distance ranks. For VOC-ReID and PVEN, their own: pass it to `rvsl.score`.
    """

    def __init__(
        self, network: Network, header: Header, device: str | torch.device, precision: str, workers: int | None = None
    ) -> None:
        if network.restores:
            raise UserError(
                "This checkpoint is a dehazer, and gives no embeddings. Use that of a run with setting=dehaze."
            )
        super().__init__(network, header, device, precision, workers)
        self.distances = network.distances

    @classmethod
    def load(
        cls, checkpoint: str | os.PathLike | None = None, device: str | torch.device = "auto", precision: str = "auto"
    ) -> Self:
        """Load a run's checkpoint or a `model.onnx`. It needs no config, data or download.

        Args:
            checkpoint: None gives the stock model, whose backbone is downloaded once.
            device: "auto" takes a GPU if there is one. An ONNX file always runs on the CPU in float32.
            precision: "bf16-mixed", "16-mixed", "32-true", or "auto" for bfloat16 where the hardware has it.
        """
        if checkpoint is None:
            header, network = load_stock()
            return cls(network, header, device, precision)
        path = Path(checkpoint).expanduser()
        if path.suffix.lower() == ".onnx" and path.is_file():
            header, network = load_onnx(path)
            return cls(network, header, "cpu", "32-true")
        header, network = load_network(path)
        return cls(network, header, device, precision)

    @cached_property
    def identity(self) -> str:
        """A hash of all that decides the vectors."""
        settings = (
            self.header.model_dump(include={"network", "arguments", "image_size", "dehazer"}),
            self.header.trunk.last_stride,
        )
        precision = (
            self.dtype if self.dtype == torch.float16 else self.dtype == torch.bfloat16
        )  # as stored indexes have it
        digest = hashlib.sha256(f"{settings} {precision}".encode())
        for weight in self.network.state_dict().values():
            digest.update(weight.numpy(force=True).tobytes())
        return digest.hexdigest()

    def __call__(
        self,
        images: ImageSource | Iterable[ImageSource],
        cameras: Iterable[Any] | None = None,
        views: Iterable[Any] | None = None,
    ) -> Tensor:
        """Embed paths, PIL images, (H, W, 3) arrays or (3, H, W) tensors: float32 (N, D), on the CPU.

        Pixels are RGB, as uint8 or as floats in [0, 1].

        Only TransReID reads `cameras` and `views`, one label per image. Any that it did not train on count as unknown.
        """
        remaining = as_images(images)
        labels = [
            None if given is None else iter(given.tolist() if hasattr(given, "tolist") else given)
            for given in (cameras, views)
        ]
        size, vectors = self.header.image_size, []
        count = inference_batch_size(size, self.device)
        with ThreadPoolExecutor(min(16, usable_cores())) as pool:

            def next_batch() -> list[Future[np.ndarray]]:
                # Pixels are copied before the iterable moves on, since a video reader fills one buffer again and again.
                own = (
                    each if isinstance(each, str | os.PathLike) else load_rgb(each) for each in islice(remaining, count)
                )
                return [pool.submit(load_pixels, image, size) for image in own]

            # The next batch is decoded while the network runs, and no more than that is held.
            decoding = next_batch()
            while decoding:
                pixels = stack_pixels([job.result() for job in decoding])
                decoding = next_batch()
                side = [[""] * len(pixels) if given is None else list(islice(given, len(pixels))) for given in labels]
                vectors.append(self.embed_batch(pixels.to(self.device) / 255, *side).cpu())
        if any(isinstance(given, Sized) and len(given) > sum(map(len, vectors)) for given in (cameras, views)):
            raise UserError("There are more cameras or views than images. Give one for each image.")
        if not vectors:
            return self([np.zeros((1, 1), np.uint8)])[:0]
        return torch.cat(vectors)

    def embed_batch(self, images: Tensor, cameras: list[Any], views: list[Any]) -> Tensor:
        """Embed (B, 3, H, W) in [0, 1], already on the device and at the checkpoint's size."""
        if not len(cameras) == len(views) == len(images):
            raise UserError("There are fewer cameras or views than images. Give one for each image.")
        if not self.network.takes_cameras:
            return self.run(images)
        numbers = []
        for given, known in ((cameras, self.header.cameras), (views, self.header.views)):
            places = {label_text(label): place for place, label in enumerate(known)}
            numbers.append(torch.tensor([places.get(label_text(label), -1) for label in given], device=self.device))
        return self.run(images, *numbers)

    def embed_rows(self, rows: pd.DataFrame, haze: Haze) -> Tensor:
        """Embed rows of the table, synthetic ones in their fixed haze."""

        def embed(batch: Decoded) -> Tensor:
            own = rows.iloc[batch.rows.tolist()]
            return self.embed_batch(batch.as_seen(), own.camera_id.tolist(), own.view.tolist())

        return self.map_rows(embed, ImageRows(rows, self.header.image_size, haze))
