"""`match`."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from rvsl import run_folder
from rvsl.data.spreadsheet import write_spreadsheet
from rvsl.data.times import clock_time
from rvsl.errors import UserError, some_of
from rvsl.gallery.indexing import Indexer, list_gallery
from rvsl.gallery.pairing import FEWEST, Side, pair_passes
from rvsl.gallery.sightings import Sightings
from rvsl.gallery.whitening import learn_whitening, whitened
from rvsl.inference.quick import embedder_for
from rvsl.labels import label_text
from rvsl.reporting.pages import bars, write_page
from rvsl.reporting.strips import load_or_blank
from rvsl.settings import Match

log = logging.getLogger(__name__)

_PICTURED = 500


def run(settings: Match) -> None:
    output, cameras, window = settings.output_dir, list(map(label_text, settings.cameras)), _window(settings)
    _check(Sightings(list_gallery(settings.gallery, settings.columns.named())[0]), cameras, window)
    run_folder.require_replaceable(output, "match", ("pairs.csv", "pairs.html"))
    embedder = embedder_for(settings)
    indexer = Indexer(settings.gallery, embedder, settings.index_dir, settings.columns.named())
    sightings = Sightings(indexer.update(cameras).sort_values("path"))
    if missing := [camera for camera in cameras if camera not in sightings.cameras]:
        raise UserError(f"No image of the camera '{missing[0]}' could be decoded. {indexer.skipped[-1]}.")

    passes, vectors = _passes(sightings, indexer)
    first, second = (passes[passes.camera_id == camera] for camera in cameras)
    found = pd.DataFrame({"a": [], "b": [], "distance": []})
    if enough := min(len(first), len(second)) >= FEWEST:
        sides = (Side(vectors[own.index], own.seconds.to_numpy()) for own in (first, second))
        found = pair_passes(next(sides), next(sides), window, settings.false_pair_rate, embedder.distances)
    a, b = first.iloc[found.a].reset_index(drop=True), second.iloc[found.b].reset_index(drop=True)
    pairs = pd.DataFrame(
        {"track_a": a.track_id, "track_b": b.track_id, "seconds": (b.seconds - a.seconds).round(3)}
        | {"distance": found.distance, "time_a": a.time, "time_b": b.time, "path_a": a.path, "path_b": b.path}
    )

    timed = pairs.seconds.dropna()
    notes = [f"Paired {len(pairs):,} of {len(first):,} passes at {cameras[0]} and {len(second):,} at {cameras[1]}."]
    if not enough:
        notes.append(f"That is too little evidence: telling a pair from chance takes {FEWEST} passes at each camera.")
    elif settings.false_pair_rate < 1:
        notes.append(
            f"About {settings.false_pair_rate:.1%} of the pairs, or fewer, are two vehicles, going by how alike each "
            "camera's own passes are. An unpaired vehicle may still have passed both. More pairs become sure with "
            "min_seconds and max_seconds close together, and with a model that `train` has adapted to these cameras. "
            "false_pair_rate=1 gives every best guess."
        )
    if len(timed):
        low, middle, high = timed.quantile([0.1, 0.5, 0.9])
        notes.append(f"The median travel time is {middle:.1f} s, and 80 % lie between {low:.1f} and {high:.1f} s.")
    if window is None and (timed < 0).any():
        notes.append(f"{(timed < 0).sum():,} passed {cameras[1]} first. min_seconds=0 leaves them out.")
    if len(pairs) > _PICTURED:
        notes.append(f"The page shows {_PICTURED} of them, from the surest to the least sure; pairs.csv has all.")

    run_folder.mark(output, "match")
    write_spreadsheet(pairs, output / "pairs.csv")
    shown = np.unique(np.linspace(0, len(pairs) - 1, min(len(pairs), _PICTURED)).round().astype(int))
    write_page(
        output / "pairs.html",
        "pairs.html",
        title=f"From {cameras[0]} to {cameras[1]}",
        notes=notes,
        travel_times=bars(timed.to_numpy()) if len(timed) else None,
        pairs=((_caption(pairs.iloc[row]), [_pictured(side.iloc[row]) for side in (a, b)]) for row in shown),
        skipped=indexer.skipped,
    )
    log.info("\n".join([*notes, f"Wrote {output / 'pairs.csv'} and {output / 'pairs.html'}"]))


def _window(settings: Match) -> tuple[float, float] | None:
    low, high = settings.min_seconds, settings.max_seconds
    if low is None and high is None:
        return None
    if high is not None and (low or 0) > high:
        raise UserError(f"min_seconds is {low or 0:g}, which is more than max_seconds={high:g}. Lower it.")
    return low or 0, np.inf if high is None else high


def _check(listed: Sightings, cameras: list[str], window: tuple[float, float] | None) -> None:
    if cameras[0] == cameras[1]:
        raise UserError(f"cameras names {cameras[0]} twice. Give two cameras.")
    own = listed.of_cameras(cameras)
    if window:
        listed.require_times("min_seconds or max_seconds")
        if untimed := listed.rows.path[own & np.isnan(listed.spans[listed.passes, 0])].tolist():
            raise UserError(f"Travel times are bounded, but these have no time: {some_of(untimed, 3)}. Give them one.")


def _passes(sightings: Sightings, indexer: Indexer) -> tuple[pd.DataFrame, np.ndarray]:
    """Each pass's middle row and second, and its mean vector. An image without a track is named by its file."""
    rows = sightings.rows
    whitening = np.empty(0) if indexer.embedder.distances else learn_whitening(indexer.store, rows)
    sizes, pass_of = np.bincount(sightings.passes), pd.Series(sightings.passes, rows.number)
    sums = np.zeros((len(sizes), indexer.embedder([]).shape[1]), np.float32)
    for numbers, vectors in indexer.store.vectors(rows.number.to_numpy()):
        np.add.at(sums, pass_of[numbers], whitened(vectors, whitening))
    passes = rows.iloc[sightings.middles].reset_index(drop=True).assign(seconds=sightings.spans.mean(axis=1))
    names = passes.track_id.mask(passes.track_id == "", passes.path.map(lambda path: Path(path).name))
    return passes.assign(track_id=names), sums / sizes[:, None].astype(np.float32)


def _caption(pair: pd.Series) -> str:
    return f"{'' if np.isnan(pair.seconds) else f'{pair.seconds:.1f} s, '}distance {pair.distance:.2f}"


def _pictured(row: pd.Series) -> tuple[Image.Image, str]:
    return load_or_blank(row.path), f"{row.camera_id} {row.track_id}\n{row.time and clock_time(row.time)}"
