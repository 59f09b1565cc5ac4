"""One clip, from its frames and boxes to the crops of its passes."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from rvsl.footage.box_files import CORNERS
from rvsl.footage.crops import best_boxes, cut, possible_returns, with_quality
from rvsl.footage.frames import Footage, Frame, Stills
from rvsl.footage.tracking import follow, vehicles_only
from rvsl.progress import progress_bar


def shown_frames(footage: Footage, label: str) -> Iterable[Frame]:
    return progress_bar(footage.frames(), label, total=footage.count or None, unit="frame")


def detected_tracks(footage: Footage, detector: Callable, rate: float, journal: Path, name: str) -> pd.DataFrame:
    """`rate` is the looks a second. Frames without times may be far apart, and so are all looked at."""
    from rvsl.footage.detector import detect  # With boxes given, nothing waits for torch.

    interval = 1 if np.isnan(footage.duration) else max(1, int(footage.rate / rate + 0.5))
    boxes = detect(shown_frames(footage, f"{name}: detecting"), detector, interval, journal)
    boxes = vehicles_only(_tracked(boxes, footage, interval))
    return boxes.assign(track=(pd.factorize(boxes.track)[0] + 1).astype(str), followed=True)


def given_tracks(boxes: pd.DataFrame, footage: Footage) -> pd.DataFrame:
    """The user's ids stand. Beside them, a box without an id is one that their tracker passed over."""
    if (boxes.track != "").mean() >= 0.5 or boxes.empty:
        return boxes[boxes.track != ""].assign(followed=False)
    gaps = np.diff(boxes.frame.unique())
    interval = min(np.median(gaps), max(1, footage.rate)) if len(gaps) else 1
    return _tracked(boxes.assign(step=boxes.frame / interval), footage, interval).assign(followed=True)


def save_passes(boxes: pd.DataFrame, footage: Footage, count: int, folder: Path, name: str) -> pd.DataFrame:
    """Up to `count` crops of each pass: its `track`, `frame`, `seconds`, `file` and corners."""
    boxes = with_quality(boxes.reset_index(drop=True), footage.sizes(boxes.frame.to_numpy()))
    ours = boxes[boxes.followed]
    returns = possible_returns(ours, footage.scenes(ours.frame.to_numpy()), footage.rate)
    saved = cut(shown_frames(footage, f"{name}: cropping"), best_boxes(boxes, count), returns, folder)
    kept = best_boxes(saved, count)
    for file in saved.file.drop(kept.index):
        (folder / file).unlink()
    kept = kept.iloc[pd.factorize(kept.track)[0].argsort(kind="stable")][
        ["track", "frame", "seconds", "file", *CORNERS]
    ]
    return kept.assign(source=[footage.images[frame] for frame in kept.frame]) if isinstance(footage, Stills) else kept


def _tracked(boxes: pd.DataFrame, footage: Footage, interval: float) -> pd.DataFrame:
    frames = boxes.frame.to_numpy()
    tracks = follow(boxes, footage.scenes(frames), footage.sizes(frames), interval / footage.rate)
    return boxes.assign(track=tracks.astype(str))
