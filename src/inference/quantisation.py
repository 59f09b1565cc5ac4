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

# The median shift of an embedding, as a share of the median distance between two images.
TOLERANCE = 0.2


def quantise(model: bytes, images: Tensor) -> tuple[bytes, float]:
    """Set the ranges on every other one of (N, 3, H, W) images. Returns the model, and its shift on the rest."""
    batches = ({"images": image[None].contiguous().numpy()} for image in images[::2])
    proto = onnx.load_from_string(model)
    convs, products = ([node.name for node in proto.graph.node if node.op_type == kind] for kind in ("Conv", "MatMul"))
    is_vit = len(convs) == 1
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "model.onnx")
        logging.disable(logging.WARNING)  # It advises, on the root logger, to optimise a model that is optimised.
        try:
            quantize_static(
                proto,
                file,
                SimpleNamespace(get_next=lambda: next(batches, None)),
                op_types_to_quantize=["MatMul"] if is_vit else ["Conv", "Add", "Relu", "MaxPool"],
                nodes_to_exclude=convs[:1] + products[-1:],  # Haze leaves the input few levels; the output ranks.
                extra_options={"MatMulConstBOnly": True, "OpTypesToExcludeOutputQuantization": ["MatMul"]},
                activation_type=QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # Full-range weights overflow on processors without VNNI.
            )
        finally:
            logging.disable(logging.NOTSET)
        quantised = file.read_bytes()
    exact, rounded = (torch.cat(list(map(OnnxNetwork(each), images[1::2].split(1)))) for each in (model, quantised))
    shift = float((rounded - exact).norm(dim=1).median() / torch.pdist(exact).median())
    if not shift <= TOLERANCE:
        raise UserError(
            f"In int8, embeddings shift by {shift:.0%} of the distance between two images, over "
            f"{TOLERANCE:.0%}, so the model was not written. Export it without int8=."
        )
    return quantised, shift
