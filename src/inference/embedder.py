"""Images in, vectors out."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from rvsl.checkpoint import Header, load_descriptor
from rvsl.data.datasets import inference_batch_size
from rvsl.data.images import ImageSource, load_pixels, stack_pixels
from rvsl.hardware import pick_device, usable_cores, uses_bfloat16


class Embedder:
    """Embed vehicle crops, so that the Euclidean distance between two is small when they show one vehicle.

    Example:
        embed = Embedder.load("best.ckpt")
        vectors = embed(["a.jpg", "b.jpg"])
    """

    def __init__(self, network: nn.Module, header: Header, device: torch.device, bfloat16: bool) -> None:
        self.network = network.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.header, self.device, self.bfloat16 = header, device, bfloat16

    @classmethod
    def load(cls, checkpoint: str | os.PathLike, device: str | torch.device = "auto", precision: str = "auto") -> Self:
        """Load a run's checkpoint. It needs no config, data or download.

        Args:
            device: "auto" takes a GPU if there is one.
            precision: "bf16-mixed", "32-true", or "auto" for bfloat16 where the hardware has it.
        """
        header, network = load_descriptor(Path(checkpoint).expanduser())
        chosen = pick_device(device)
        return cls(network, header, chosen, uses_bfloat16(precision, chosen))

    def __call__(self, images: ImageSource | Iterable[ImageSource]) -> Tensor:
        """Embed paths, PIL images or RGB arrays (uint8, or floats in [0, 1]): float32 (N, D), on the CPU."""
        is_array = isinstance(images, np.ndarray | Tensor)
        single = images.ndim < 4 if is_array else isinstance(images, str | os.PathLike | Image.Image)  # type: ignore[union-attr]
        remaining: Iterator[Any] = iter([images] if single else images)  # type: ignore[arg-type]
        size = self.header.image_size
        count = inference_batch_size(size, self.device)
        vectors = []
        with ThreadPoolExecutor(min(16, usable_cores())) as pool:
            # The next batch is decoded while the network runs, and no more than that is held.
            decoding = [pool.submit(load_pixels, image, size) for image in islice(remaining, count)]
            while decoding:
                pixels = stack_pixels([job.result() for job in decoding])
                decoding = [pool.submit(load_pixels, image, size) for image in islice(remaining, count)]
                vectors.append(self.embed_batch(pixels.to(self.device) / 255).cpu())
        return (
            torch.cat(vectors)
            if vectors
            else self.embed_batch(torch.zeros(1, 3, size, size, device=self.device)).cpu()[:0]
        )

    @torch.no_grad()
    def embed_batch(self, images: Tensor) -> Tensor:
        """Embed (B, 3, H, W) in [0, 1], already on the device and at the checkpoint's size."""
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            return self.network(images).float()
