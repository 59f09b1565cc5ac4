"""`search`."""

import logging
import os
from pathlib import Path

import pandas as pd
from PIL import Image

from rvsl import run_folder
from rvsl.data.file_checks import inspect_images
from rvsl.data.guesses import look_like_frames
from rvsl.data.images import cropped
from rvsl.data.readers.listing import survey
from rvsl.data.spreadsheet import write_spreadsheet
from rvsl.data.times import clock_time
from rvsl.errors import stop_on
from rvsl.gallery.gallery import COLUMNS, Gallery
from rvsl.gallery.indexing import list_gallery
from rvsl.gallery.sightings import Sightings
from rvsl.inference.quick import embedder_for
from rvsl.reporting.pages import bars, write_page
from rvsl.reporting.strips import Shown, load_or_blank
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
    columns, filters = settings.columns.named(), settings.model_dump(include={"cameras", "after", "before"})
    if any(filters.values()):
        Sightings(list_gallery(settings.gallery, columns)[0]).chosen(**filters)
    for query in queries if settings.box else ():
        _query_image(query, settings)
    embedder = embedder_for(settings)
    gallery = Gallery(settings.gallery, embedder, settings.approximate, settings.index_dir, columns)
    options = settings.model_dump(include={*filters, "box", "one_vehicle"})
    matches = gallery.judge(queries, settings.top, settings.false_alarm_rate, **options)

    header, rate = embedder.header, settings.false_alarm_rate
    notes = [
        f"Searched {len(gallery):,} images, of which {gallery.embedded:,} were new or changed.",
        *left_out,
        gallery.why_no_verdict(rate)
        or f"The verdict rests on this gallery's own look-alikes: {gallery.passes:,} of its passes were each searched "
        f"for among the others, and same_vehicle must stand out more than all but {rate:.1%} of their finds. So about "
        "that share of absent vehicles get one, or fewer. A vehicle with no sure match may still be in the gallery.",
    ]
    if matches.empty:
        notes.append("No other pass is at those cameras and times.")
    if not (gallery.holds_frames or settings.box) and look_like_frames(list(sizes.values())):
        notes.append("The query is as large as a whole frame. If it shows more, give box=[left,top,width,height].")
    if not settings.checkpoint:
        notes.append("The stock model has not seen these cameras. `train` adapts it to them, and needs no labels.")
    by_query = [rows for _, rows in matches.groupby("query", sort=False)]
    for rows in by_query[:_PRINTED]:
        log.info(f"\n{rows['query'].iloc[0]!r}{_verdict(rows)}\n{_printable(rows, gallery.source)}")
    if len(by_query) > _PICTURED:
        notes.append(f"The page shows the first {_PICTURED} of {len(by_query):,} queries; matches.csv has them all.")

    run_folder.mark(output, "search")
    write_spreadsheet(matches.filter(COLUMNS), output / "matches.csv")
    strips = (
        (f"{Path(rows['query'].iloc[0]).name}{_verdict(rows)}", _strip(rows, settings)) for rows in by_query[:_PICTURED]
    )
    best = [(rows.distance.iloc[0], rows.same_vehicle.iloc[0]) for rows in by_query[:_PICTURED]]
    evidence = None if gallery.why_no_verdict(rate) else gallery.catalogue.look_alikes
    write_page(
        output / "matches.html",
        "matches.html",
        title=f"{header.title}: matches",
        notes=notes,
        strips=strips,
        look_alikes=evidence and bars(evidence.distances, evidence.weights, (distance for distance, _ in best)),
        best=best,
        skipped=gallery.skipped,
    )
    log.info("\n".join(["", *notes, f"Wrote {output / 'matches.csv'} and {output / 'matches.html'}"]))


def _verdict(rows: pd.DataFrame) -> str:
    if rows.same_vehicle.isna().all():
        return ""
    return f": {'same vehicle' if rows.same_vehicle.any() else 'no sure match'} below {rows.limit.iloc[0]:.3f}"


def _printable(rows: pd.DataFrame, gallery: Path) -> str:
    root = f"{gallery if gallery.is_dir() else gallery.parent}{os.sep}"
    rows = rows.filter(COLUMNS[1:]).assign(path=[path.removeprefix(root) for path in rows.path]).dropna(axis=1)
    plain = rows.map(lambda cell: repr(cell)[1:-1] if isinstance(cell, str) else cell)
    return plain.to_string(index=False, float_format="%.3f")


def _query_image(path: str, settings: Search) -> Image.Image:
    return cropped(path, settings.box) if settings.box else load_or_blank(path)


def _strip(rows: pd.DataFrame, settings: Search) -> list[Shown]:
    query = rows["query"].iloc[0]
    strip = [Shown(_query_image(query, settings), query, Path(query).name, 0.0, False)]
    for match in rows.head(_PICTURED_RANKS).fillna({"same_vehicle": False}).to_dict("records"):
        path, where, when = match["path"], match.get("camera_id"), match.get("time")
        label = "\n".join(filter(None, [where, when and clock_time(when)])) or Path(path).name
        strip.append(
            Shown(load_or_blank(path), f"{path} {when or ''}", label, match["distance"], match["same_vehicle"])
        )
    return strip
