"""`search`."""

import logging
from pathlib import Path

import pandas as pd

from rvsl.data.file_checks import inspect_images
from rvsl.data.images import load_rgb
from rvsl.data.readers.listing import list_images
from rvsl.data.spreadsheet import write_spreadsheet
from rvsl.errors import stop_on
from rvsl.inference.embedder import Embedder
from rvsl.inference.gallery import Gallery
from rvsl.reporting.pages import write_page
from rvsl.reporting.run_report import Shown
from rvsl.runs import folder
from rvsl.settings import Search

log = logging.getLogger(__name__)

_PRINTED, _PICTURED, _PICTURED_RANKS = 10, 100, 20  # matches.csv holds the rest


def run_search(settings: Search) -> None:
    output = settings.output_dir
    queries = list_images(settings.query).path.tolist() if settings.query.is_dir() else [str(settings.query)]
    stop_on(inspect_images(queries)[1], "The query")
    folder.require_replaceable(output, "search", ("matches.csv", "matches.html"))
    embedder = Embedder.load(settings.checkpoint, settings.trainer.accelerator, settings.trainer.precision)
    gallery = Gallery(settings.gallery, embedder, settings.approximate, settings.index_dir)
    matches = gallery.search(queries, settings.top)

    header, notes = (
        embedder.header,
        [f"Searched {len(gallery.stamps):,} images, of which {gallery.embedded:,} were new or changed."],
    )
    if header.threshold:
        rate = header.threshold.false_match_rate
        notes.append(
            f"Below {header.threshold.distance:.3g} counts as the same vehicle. In validation, so did {rate:.2%} "
            "of pairs of different vehicles."
        )
    else:
        notes.append(
            f"{header.method} has no threshold, so these are only the nearest images. A trained checkpoint ranks "
            "better, and has one."
        )
    by_query = [rows for _, rows in matches.groupby("query", sort=False)]
    for rows in by_query[:_PRINTED]:
        log.info(f"\n{rows['query'].iloc[0]!r}{_verdict(rows)}\n{_printable(rows, gallery.folder)}")
    if len(by_query) > _PICTURED:
        notes.append(f"The page shows the first {_PICTURED} of {len(by_query):,} queries; matches.csv has them all.")

    folder.mark(output, "search")
    write_spreadsheet(matches, output / "matches.csv")
    strips = ((f"{Path(rows['query'].iloc[0]).name}{_verdict(rows)}", _strip(rows)) for rows in by_query[:_PICTURED])
    write_page(
        output / "matches.html",
        "matches.html",
        title=f"Matches by {header.title}",
        notes=notes,
        strips=strips,
        skipped=gallery.skipped,
    )
    log.info("\n".join(["", *notes, f"Wrote {output / 'matches.csv'} and {output / 'matches.html'}"]))


def _verdict(rows: pd.DataFrame) -> str:
    return "" if rows.same_vehicle.isna().all() or rows.same_vehicle.any() else ": not in the gallery"


def _printable(rows: pd.DataFrame, gallery: Path) -> str:
    names = [repr(str(Path(path).relative_to(gallery)))[1:-1] for path in rows.path]
    return rows.drop(columns="query").assign(path=names).dropna(axis=1).to_string(index=False, float_format="%.3f")


def _strip(rows: pd.DataFrame) -> list[Shown]:
    matches = rows.head(_PICTURED_RANKS).fillna({"same_vehicle": False})[["path", "distance", "same_vehicle"]]
    images = [(rows["query"].iloc[0], 0.0, False), *matches.itertuples(index=False)]
    return [Shown(load_rgb(path), path, Path(path).name, distance, same) for path, distance, same in images]
