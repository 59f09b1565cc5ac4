"""Following boxes from frame to frame."""

import math

import numpy as np
import pandas as pd

from rvsl.errors import UserError
from rvsl.footage.box_files import CORNERS

_LOST_FOR = 1  # seconds
_CALLED_VEHICLE, _CALLED_SHARE, _SURE_ALONE = 0.7, 0.1, 0.9


def follow(boxes: pd.DataFrame, scenes: np.ndarray, sizes: np.ndarray, step_seconds: float) -> np.ndarray:
    """Number each box's track from 1, by SORT (Bewley et al., 2016) with buffered overlaps (Yang et al., 2023).

    The boxes are in order of their `step`, which counts the frames that were looked at. `sizes` are their frames'.
    """
    try:
        from supervision import Detections
        from trackers import BIoU, SORTTracker
    except ModuleNotFoundError:
        raise
    except ImportError as error:
        raise UserError(f"The tracker cannot load OpenCV ({error}). Run: apt install libgl1 libglib2.0-0") from error

    # The tracker counts in thirtieths of a second, and so a step is given as one of those.
    tracker = SORTTracker(
        lost_track_buffer=max(3, math.ceil(_LOST_FOR / step_seconds)),
        minimum_consecutive_frames=1,
        minimum_iou_threshold=0.2,
        iou=BIoU(min(0.6, 0.1 + 2 * step_seconds)),
    )
    corners, steps, tracks, count = boxes[CORNERS].to_numpy(), boxes.step.to_numpy(), np.zeros(len(boxes), int), 0
    starts = np.flatnonzero(np.diff(steps, prepend=-1))
    for start, end in zip(starts, [*starts[1:], len(steps)], strict=False):
        if scenes[start] != scenes[start - 1]:
            tracker.reset()
        found = np.array(tracker.update(Detections(corners[start:end]), timestamp=steps[start] / 30).tracker_id)
        # It would name a track only at its second box, and so lose the first.
        new = [track for track in tracker.tracks if track.tracker_id == -1]
        for place, track in zip(np.flatnonzero(found == -1), new, strict=True):
            count = found[place] = track.tracker_id = count + 1
        tracks[start:end] = found
        # A vehicle that has driven out must not be taken for the next one to drive in.
        tracker.tracks = [
            track
            for track in tracker.tracks
            if not track.time_since_update or _is_within(track.get_state_bbox(), sizes[start])
        ]
    return tracks


def vehicles_only(boxes: pd.DataFrame) -> pd.DataFrame:
    """The detector's tracks that it called a vehicle now and then. One that it saw just once must be sure."""
    scores = boxes.score.groupby(boxes.track)
    called = (boxes.score >= _CALLED_VEHICLE).groupby(boxes.track).transform("mean") >= _CALLED_SHARE
    return boxes[called & ((scores.transform("size") > 1) | (boxes.score >= _SURE_ALONE))]


def _is_within(box: np.ndarray, size: np.ndarray) -> bool:
    return bool(0 < box[0] + box[2] < 2 * size[0] and 0 < box[1] + box[3] < 2 * size[1] and all(box[2:] > box[:2]))
