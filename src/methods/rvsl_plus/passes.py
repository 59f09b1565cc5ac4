"""What unlabelled rows tell without any network: their passes, and the views between which a vehicle may recur."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rvsl.data.file_checks import inspect_images
from rvsl.data.table import pass_numbers
from rvsl.data.times import seconds_of

_FRAMES = 4  # of a pass that are embedded


class Passes(NamedTuple):
    of_row: np.ndarray  # each row's pass
    embedded: np.ndarray  # the rows that stand for their passes
    views: np.ndarray  # each pass's view
    hazy: np.ndarray  # whether each pass is of the real hazy stream
    spans: np.ndarray  # (passes, 2): the first and last second, where two passes may share a camera unawares; else NaN
    known: np.ndarray  # (M, 2): passes that a reviewer found to be one vehicle, each after its vehicle's first


def passes_of(rows: pd.DataFrame) -> Passes:
    """The views are the cameras. Within one view the nearest image is a look-alike far more often than a match.

    Where the cameras are unknown, or are one with no tracks, far and near crops stand in as two views.
    """
    rows = rows.assign(number=pass_numbers(rows), seconds=seconds_of(rows.time)).reset_index(drop=True)
    frames = rows.sort_values("seconds", kind="stable").groupby("number")
    stretch = (frames.cumcount() * _FRAMES // frames.path.transform("size")).sort_index()
    embedded = np.flatnonzero(~pd.DataFrame({"number": rows.number, "stretch": stretch}).duplicated())
    first, spans = (
        frames.first().assign(vehicle_id=frames.vehicle_id.max()),
        frames.seconds.agg(["min", "max"]).to_numpy(),
    )
    views, cameras = pd.factorize(first.camera_id)
    unknown = (first.camera_id == "").to_numpy() | (len(cameras) == 1 and (rows.track_id == "").all())
    if unknown.any():
        sizes, _ = inspect_images(first.path[unknown].tolist())
        areas = np.array([np.prod(sizes.get(path, 0)) for path in first.path[unknown]])
        order = np.lexsort((np.random.default_rng(0).random(len(areas)), areas))
        views[unknown] = len(cameras) + 2 * order.argsort() // len(areas)
    spans = np.where((unknown & (first.track_id != "").to_numpy())[:, None], spans, np.nan)
    labelled = first.index[first.vehicle_id != ""].to_series()
    known = np.stack([labelled.groupby(first.vehicle_id).transform("first"), labelled], axis=1)
    hazy = (first.domain == "real_hazy").to_numpy(copy=True)
    return Passes(rows.number.to_numpy(copy=True), embedded, views, hazy, spans, known[known[:, 0] != known[:, 1]])
