"""`export`: a checkpoint as model.onnx."""

import logging
from pathlib import Path

from torch import Tensor

from rvsl import run_folder
from rvsl.data.datasets import stack_pixels
from rvsl.data.images import load_pixels
from rvsl.data.readers.listing import list_images
from rvsl.data.samplers import evenly_spaced
from rvsl.errors import UserError
from rvsl.files import atomic_write
from rvsl.inference.embedder import Embedder
from rvsl.inference.onnx_file import export_onnx, sealed
from rvsl.nets.adapter import merge_adapters
from rvsl.settings import Export

log = logging.getLogger(__name__)


def run(settings: Export) -> None:
    file = settings.output_dir / "model.onnx"
    run_folder.require_unused(settings.output_dir, (file.name,))
    if settings.checkpoint.suffix.lower() == ".onnx":
        raise UserError(f"{settings.checkpoint} is exported already. Give a .ckpt file.")
    embedder = Embedder.load(settings.checkpoint, "cpu", "32-true")
    examples = _examples(settings.int8, embedder.header.image_size) if settings.int8 else None
    merge_adapters(embedder.network, embedder.dtype)
    model, difference = export_onnx(embedder.network, embedder.header)
    verdict = f"At batch sizes 1 and 3 it is within {difference:.1e} of PyTorch."
    if examples is not None:
        from rvsl.inference.quantisation import quantise

        model, shift = quantise(model, examples)
        verdict = f"In int8, embeddings shift by {shift:.0%} of the distance between two images."
    with atomic_write(file) as stream:
        stream.write(sealed(model))
    log.info(f"Wrote {file}. {verdict}")


def _examples(source: Path, size: int, least: int = 16, most: int = 128) -> Tensor:
    paths = list_images(source).path
    if len(paths) < least:
        raise UserError(f"int8={source} holds {len(paths)} images. Give {least} or more, like those to be searched.")
    return stack_pixels([load_pixels(path, size) for path in paths.iloc[evenly_spaced(len(paths), most)]]) / 255
