"""Checking what names and sizes suggest against a sample of the images themselves."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from rvsl.data.file_checks import Size
from rvsl.data.images import load_thumbnail
from rvsl.data.likeness import SIDE, is_featureless
from rvsl.errors import UserError

_SAMPLE = 400  # images
# On real photographs, clear or hazy, true vehicles agree from 0.79 up, and days, cameras and classes up to 0.54.
_VEHICLES_AGREE = 0.66
_VIDEO_SHAPES = (4 / 3, 16 / 9, 11 / 9, 3 / 2, 5 / 4)


class Agreement(NamedTuple):
    """How often an image is more like one of its own group than like another's. Chance gives 0.5."""

    share: float
    error: float

    @property
    def confirms(self) -> bool:
        return self.share >= _VEHICLES_AGREE and self.share - 2 * self.error > 0.5

    @property
    def refutes(self) -> bool:
        return self.share + 2 * self.error < _VEHICLES_AGREE


def agreement(paths: pd.Series, groups: pd.Series, sides: pd.Series | None = None) -> Agreement:
    """Whether the groups look like one vehicle each. With `sides`, only images of different sides are compared."""
    rows = pd.DataFrame({"path": paths, "group": groups, "side": range(len(paths)) if sides is None else sides})
    rows = rows[(rows.group != "") & (rows.groupby("group").side.transform("nunique") > 1)]
    rows = rows.sample(frac=1, random_state=0)
    chosen = rows.group.drop_duplicates().head(_SAMPLE // 4)
    rows = rows[rows.group.isin(chosen)]
    rows = rows.iloc[rows.groupby(["group", "side"]).cumcount().argsort(kind="stable")]  # every side comes early
    rows = rows.groupby("group").head(_SAMPLE // max(1, len(chosen)))
    thumbnails = _thumbnails(rows.path.tolist())
    rows = rows[rows.path.isin(thumbnails.keys())]
    if rows.group.nunique() < 2:
        return Agreement(0.5, np.inf)
    colours = np.stack([_colour(thumbnails[path]) for path in rows.path])
    distances = np.linalg.norm(colours[:, None] - colours, axis=2)
    group, side = (pd.factorize(rows[column])[0] for column in ("group", "side"))
    shares = []
    for row, own in enumerate(distances):
        same, others = (own[(side != side[row]) & mask] for mask in (group == group[row], group != group[row]))
        if len(same) and len(others):
            shares.append((np.sign(others - same[:, None]).mean() + 1) / 2)
    if not shares:
        return Agreement(0.5, np.inf)
    # By chance a share is uniform, with a deviation of 0.29, and the two images of a pair tell the same.
    return Agreement(float(np.mean(shares)), 0.29 / (len(shares) / 2) ** 0.5)


def look_hazy(paths: pd.Series) -> bool:
    """Haze leaves a vehicle no dark tyres or shadows, and little contrast."""
    thumbnails = _thumbnails(paths.sample(min(len(paths), 64), random_state=0).tolist()).values()
    hazy = [np.quantile(image.min(axis=2), 0.05) > 70 and image.mean(axis=2).std() < 30 for image in thumbnails]
    return len(hazy) >= 8 and np.mean(hazy) > 0.5


def look_like_frames(sizes: Sequence[Size]) -> bool:
    """Whether most images are whole frames: large and wide, or all of one size and shaped like a video."""
    same_size = pd.Series(sizes).duplicated(keep=False)
    frames = []
    for size, repeated in zip(sizes, same_size, strict=True):
        long, shape = max(size), max(size) / min(size)
        is_video = long >= 320 and any(abs(shape - known) < 0.01 for known in _VIDEO_SHAPES)
        frames.append((repeated and is_video) or (long >= 640 and shape >= 1.3))
    return sum(frames) > len(frames) / 2


def _thumbnails(paths: list[str]) -> Mapping[str, np.ndarray]:
    """Those that can tell anything. The check before a run reports the unreadable ones."""
    thumbnails = {}
    for path in paths:
        with suppress(UserError):
            thumbnails[path] = np.asarray(load_thumbnail(path, SIDE)[0], np.float32)
    return {path: image for path, image in thumbnails.items() if not is_featureless(image)}


def _colour(thumbnail: np.ndarray) -> np.ndarray:
    """The tint and lightness of a crop's middle against the whole crop, which haze and exposure leave alone."""
    middle = thumbnail[4:-4, 4:-4].reshape(6, 4, 6, 4, 3).mean(axis=(1, 3)).reshape(-1, 3)
    middle = (middle - thumbnail.mean(axis=(0, 1))) / thumbnail.std(axis=(0, 1)).mean()
    tint = middle - middle.mean(axis=1, keepdims=True)
    return np.concatenate([3 * tint.mean(axis=0), 2 * tint.std(axis=0), [middle.mean()]])
