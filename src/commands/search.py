"""`search`."""

import logging
from contextlib import suppress
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from rvsl import run_folder
from rvsl.data.file_checks import inspect_images
from rvsl.data.guesses import look_like_frames
from rvsl.data.images import load_rgb
from rvsl.data.readers.listing import survey
from rvsl.data.spreadsheet import write_spreadsheet
from rvsl.errors import UserError, stop_on
from rvsl.gallery.gallery import Gallery
from rvsl.inference.embedder import Embedder
from rvsl.reporting.figures import look_alike_plot
from rvsl.reporting.pages import write_page
from rvsl.reporting.strips import Shown
from rvsl.settings import Search

log = logging.getLogger(__name__)

_PRINTED, _PICTURED, _PICTURED_RANKS = 10, 100, 20  # matches.csv holds the rest


def run(settings: Search) -> None:
    output = settings.output_dir
    queries = [str(settings.query)]
    left_out: list[str] = []
    if settings.query.is_dir():
        listed, left_out = survey(settings.query)
        queries = listed.path.tolist()
    sizes, failures = inspect_images(queries)
    stop_on(failures, "The query")
    run_folder.require_replaceable(output, "search", ("matches.csv", "matches.html"))
    embedder = Embedder.load(settings.checkpoint, settings.trainer.accelerator, settings.trainer.precision)
    gallery = Gallery(settings.gallery, embedder, settings.approximate, settings.index_dir)
    matches = gallery.judge(queries, settings.top, settings.false_alarm_rate)

    header, rate = embedder.header, settings.false_alarm_rate
    notes = [
        f"Searched {len(gallery.stamps):,} images, of which {gallery.embedded:,} were new or changed.",
        *left_out,
        gallery.why_no_verdict(rate)
        or f"The verdict rests on this gallery's own look-alikes: {gallery.passes:,} of its passes were each searched "
        f"for among the others, and same_vehicle must stand out more than all but {rate:.1%} of their finds. So about "
        "that share of absent vehicles get one, or fewer. A vehicle with no sure match may still be in the gallery.",
    ]
    if not gallery.holds_frames and look_like_frames(list(sizes.values())):
        notes.append("The query is as large as a whole frame. If it shows more than the vehicle, crop it.")
    if not settings.checkpoint:
        notes.append("The stock model has not seen these cameras. `train` adapts it to them, and needs no labels.")
    by_query = [rows for _, rows in matches.groupby("query", sort=False)]
    for rows in by_query[:_PRINTED]:
        log.info(f"\n{rows['query'].iloc[0]!r}{_verdict(rows)}\n{_printable(rows, gallery.folder)}")
    if len(by_query) > _PICTURED:
        notes.append(f"The page shows the first {_PICTURED} of {len(by_query):,} queries; matches.csv has them all.")

    run_folder.mark(output, "search")
    write_spreadsheet(matches.drop(columns="limit"), output / "matches.csv")
    strips = ((f"{Path(rows['query'].iloc[0]).name}{_verdict(rows)}", _strip(rows)) for rows in by_query[:_PICTURED])
    write_page(
        output / "matches.html",
        "matches.html",
        title=f"Matches by {header.title}",
        notes=notes,
        strips=strips,
        look_alikes=None if gallery.why_no_verdict(rate) else _evidence_plot(gallery, by_query[:_PICTURED]),
        skipped=gallery.skipped,
    )
    log.info("\n".join(["", *notes, f"Wrote {output / 'matches.csv'} and {output / 'matches.html'}"]))


def _verdict(rows: pd.DataFrame) -> str:
    if rows.same_vehicle.isna().all():
        return ""
    return f": {'same vehicle' if rows.same_vehicle.any() else 'no sure match'} below {rows.limit.iloc[0]:.3f}"


def _evidence_plot(gallery: Gallery, by_query: list[pd.DataFrame]) -> Figure:
    assert gallery.look_alikes is not None
    best = pd.DataFrame([rows.iloc[0] for rows in by_query], columns=["distance", "same_vehicle"])
    return look_alike_plot(gallery.look_alikes.distances, gallery.look_alikes.weights, best)


def _printable(rows: pd.DataFrame, gallery: Path) -> str:
    names = [repr(str(Path(path).relative_to(gallery)))[1:-1] for path in rows.path]
    return (
        rows.drop(columns=["query", "limit"])
        .assign(path=names)
        .dropna(axis=1)
        .to_string(index=False, float_format="%.3f")
    )


def _strip(rows: pd.DataFrame) -> list[Shown]:
    matches = rows.head(_PICTURED_RANKS).fillna({"same_vehicle": False})[["path", "distance", "same_vehicle"]]
    images = [(rows["query"].iloc[0], 0.0, False), *matches.itertuples(index=False)]
    strip = []
    for path, distance, same in images:
        image = Image.new("RGB", (1, 1), "white")
        with suppress(UserError):  # The file has gone since it was found.
            image = load_rgb(path)
        strip.append(Shown(image, path, Path(path).name, distance, same))
    return strip
