"""`export` and `dehaze`."""

import logging
from pathlib import Path

from torch import Tensor

from rvsl.data.datasets import stack_pixels
from rvsl.data.file_checks import inspect_images
from rvsl.data.images import load_pixels, save_image
from rvsl.data.readers.listing import list_images
from rvsl.data.samplers import evenly_spaced
from rvsl.errors import UserError, stop_on
from rvsl.files import atomic_write
from rvsl.inference.dehazer import MAX_PIXELS, Dehazer
from rvsl.inference.embedder import Embedder
from rvsl.inference.onnx_file import export_onnx, sealed
from rvsl.progress import progress_bar
from rvsl.reporting.contact_sheet import write_contact_sheet
from rvsl.runs import folder
from rvsl.settings import Dehaze, Export

log = logging.getLogger(__name__)


def run_export(settings: Export) -> None:
    file = settings.output_dir / "model.onnx"
    folder.require_unused(settings.output_dir, (file.name,))
    if settings.checkpoint.suffix.lower() == ".onnx":
        raise UserError(f"{settings.checkpoint} is exported already. Give a .ckpt file.")
    embedder = Embedder.load(settings.checkpoint, "cpu", "32-true")
    examples = _examples(settings.int8, embedder.header.image_size) if settings.int8 else None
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


def run_dehazing(settings: Dehaze) -> None:
    output = settings.output_dir
    folder.require_unused(output, ("dehazed", "contact_sheet.jpg"))
    folder.require_outside(output, settings.source)
    dehazer = Dehazer(settings.checkpoint, settings.trainer.accelerator, settings.trainer.precision)
    rows = list_images(settings.source)
    sizes, problems = inspect_images(rows.path.tolist())
    problems += [
        f"{path} has more than {MAX_PIXELS:,} pixels"
        for path, (width, height) in sizes.items()
        if width * height > MAX_PIXELS
    ]
    stop_on([f"{problem}. Fix it, or move it out of the folder." for problem in problems], "The source")
    pairs = [(path, str(output / "dehazed" / name), "") for path, name in rows.itertuples(index=False)]
    for source, target, _ in progress_bar(pairs, "Dehazing", unit="image"):
        save_image(dehazer(source), Path(target))
    write_contact_sheet(pairs, output / "contact_sheet.jpg")
    log.info(f"Wrote {len(pairs):,} images to {output / 'dehazed'}\nContact sheet: {output / 'contact_sheet.jpg'}")
