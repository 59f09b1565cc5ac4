"""An ONNX model with 8-bit weights and activations, for faster search on a CPU."""

import logging
import tempfile
from pathlib import Path
from types import SimpleNamespace

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_static
from torch import Tensor

from rvsl.errors import UserError
from rvsl.inference.onnx_file import OnnxNetwork

# The median shift of an embedding, as a share of the median distance to the nearest other image.
TOLERANCE = 0.5


def quantise(model: bytes, images: Tensor) -> tuple[bytes, float]:
    """Set the ranges on every other one of (N, 3, H, W) images. Returns the model, and its shift on the rest."""
    batches = ({"images": image[None].contiguous().numpy()} for image in images[::2])
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "model.onnx")
        logging.disable(logging.WARNING)  # It advises, on the root logger, to optimise a model that is optimised.
        try:
            quantize_static(
                onnx.load_from_string(model),
                file,
                SimpleNamespace(get_next=lambda: next(batches, None)),
                op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
                activation_type=QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # Full-range weights overflow on processors without VNNI.
            )
        finally:
            logging.disable(logging.NOTSET)
        quantised = file.read_bytes()
    exact, rounded = (torch.cat(list(map(OnnxNetwork(each), images[1::2].split(1)))) for each in (model, quantised))
    distances = torch.cdist(exact, exact, compute_mode="donot_use_mm_for_euclid_dist")
    nearest = distances.masked_fill(distances == 0, torch.inf).amin(dim=1)
    shift = float((rounded - exact).norm(dim=1).median() / nearest.median())
    if not shift <= TOLERANCE:
        raise UserError(
            f"In int8, embeddings shift by {shift:.0%} of the distance to the nearest other image, over "
            f"{TOLERANCE:.0%}, so the model was not written. Export it without int8=."
        )
    return quantised, shift
