"""`dehaze`: remove the haze from a folder of images."""

import logging
from pathlib import Path

from rvsl import run_folder
from rvsl.data.file_checks import inspect_images
from rvsl.data.images import save_image
from rvsl.data.readers.listing import list_images
from rvsl.errors import stop_on
from rvsl.inference.dehazer import MAX_PIXELS, Dehazer
from rvsl.progress import progress_bar
from rvsl.reporting.contact_sheet import write_contact_sheet
from rvsl.settings import Dehaze

log = logging.getLogger(__name__)


def run(settings: Dehaze) -> None:
    output = settings.output_dir
    run_folder.require_unused(output, ("dehazed", "contact_sheet.jpg"))
    run_folder.require_outside(output, settings.source)
    dehazer = Dehazer(settings.checkpoint, settings.trainer.device, settings.trainer.precision)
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
