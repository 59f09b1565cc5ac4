"""Choosing each pass's best few boxes, and cutting them out."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from rvsl.data.images import save_image
from rvsl.footage.box_files import CORNERS
from rvsl.footage.frames import Frame

_GOOD = 0.5  # of a pass's best quality
_AT_EDGE = 0.3  # The vehicle is probably cut off.
_SAME_PLACE, _SAME_LOOK = 0.7, 0.85  # an overlap, and a correlation of edges
_HIDDEN_FOR = 600  # seconds for which a standing vehicle may go unseen


def with_quality(boxes: pd.DataFrame, sizes: np.ndarray) -> pd.DataFrame:
    """A good box is large, whole, and clear of other vehicles."""
    corners, covered = boxes[CORNERS].to_numpy(), np.zeros(len(boxes))
    areas = (corners[:, 2:] - corners[:, :2]).prod(axis=1)
    for step in range(1, int(np.bincount(boxes.frame).max(initial=0))):  # Each box meets the others of its frame.
        first = np.flatnonzero(boxes.frame.to_numpy()[step:] == boxes.frame.to_numpy()[:-step])
        shared = _intersection(corners[first], corners[first + step])
        for own in (first, first + step):
            covered[own] = np.maximum(covered[own], shared / areas[own])
    margin = np.maximum(1, sizes / 200)
    at_edge = ((corners[:, :2] < margin) | (corners[:, 2:] > sizes - margin)).any(axis=1)
    return boxes.assign(quality=np.sqrt(areas) * (1.01 - covered) * np.where(at_edge, _AT_EDGE, 1))


def best_boxes(boxes: pd.DataFrame, count: int) -> pd.DataFrame:
    """Of each track's good boxes, the best in each of `count` stretches, so that they show it from several angles."""
    good = boxes[boxes.quality >= _GOOD * boxes.groupby("track").quality.transform("max")]
    tracks = good.groupby("track")
    stretch = tracks.cumcount() * count // tracks.frame.transform("size")
    return boxes.loc[np.sort(good.groupby(["track", stretch]).quality.idxmax().to_numpy(int))]


def possible_returns(boxes: pd.DataFrame, scenes: np.ndarray, rate: float) -> pd.DataFrame:
    """Tracks that begin where an `earlier` one ended, as when a parked vehicle was hidden or missed for a while."""
    boxes = boxes.assign(scene=scenes)
    starts, ends = boxes.drop_duplicates("track"), boxes.drop_duplicates("track", keep="last")
    places, frames, found = ends[CORNERS].to_numpy(), ends.frame.to_numpy(), []
    areas = (places[:, 2:] - places[:, :2]).prod(axis=1)
    for track, frame, scene, *box in starts[["track", "frame", "scene", *CORNERS]].itertuples(index=False):
        near = np.arange(*frames.searchsorted([frame - _HIDDEN_FOR * rate, frame]))
        shared = _intersection(places[near], np.array([box]))
        overlaps = shared / (areas[near] + (box[2] - box[0]) * (box[3] - box[1]) - shared)
        for end in near[(overlaps > _SAME_PLACE) & (ends.scene.to_numpy()[near] == scene)][-1:]:
            found.append((track, frame, ends.track.iloc[end], frames[end], *places[end]))
    return pd.DataFrame(found, columns=["track", "frame", "earlier", "last_frame", *CORNERS])


def cut(frames: Iterable[Frame], chosen: pd.DataFrame, returns: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Save the chosen boxes, and give those whose frames came their `file` and `seconds`.

    A return joins the earlier track if the picture in that place is still the same.
    """
    corners, seconds = chosen[CORNERS].round().to_numpy(int), np.full(len(chosen), -1.0)
    files = [
        f"{frame + 1:06d}_{place}.jpg"
        for frame, place in zip(chosen.frame, chosen.groupby("frame").cumcount(), strict=True)
    ]
    crops, ends, starts = (
        rows.groupby(key).indices for rows, key in ((chosen, "frame"), (returns, "last_frame"), (returns, "frame"))
    )
    places, before, joined = returns[CORNERS].to_numpy(), dict[int, np.ndarray](), dict[str, str]()
    for frame in frames:
        if not any(frame.number in wanted for wanted in (crops, ends, starts)):
            continue
        image = frame.image()
        for row in crops.get(frame.number, ()):
            save_image(image.crop(corners[row].tolist()), folder / files[row])
            seconds[row] = frame.seconds
        for row in starts.get(frame.number, ()):
            if row in before and before.pop(row) @ _edges(image, places[row]) > _SAME_LOOK:
                joined[returns.track[row]] = joined.get(returns.earlier[row], returns.earlier[row])
        before |= {row: _edges(image, places[row]) for row in ends.get(frame.number, ())}
    saved = chosen.assign(**dict(zip(CORNERS, corners.T, strict=True)), file=files, seconds=seconds)
    return saved.assign(track=[joined.get(track, track) for track in saved.track])[seconds != -1]


def _intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])).clip(min=0).prod(axis=1)


def _edges(image: Image.Image, box: np.ndarray) -> np.ndarray:
    """A unit vector that exposure and haze leave alone."""
    pixels = np.asarray(image.crop(box.tolist()).resize((24, 24), Image.Resampling.BILINEAR), np.float32)
    edges = np.concatenate([np.diff(pixels, axis=axis).ravel() for axis in (0, 1)]) + 0.01  # Blanks are alike too.
    return edges / np.linalg.norm(edges)
