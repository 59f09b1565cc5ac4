"""How near a match must be to count as the query's vehicle, judged from the gallery's own look-alikes.

A gallery image, searched for without its own pass, is a query whose vehicle is absent. A match must stand
out from its query's background more than all but `false_alarm_rate` of what those find. Its plain distance must beat
all but twice that share, since an odd query stands out with whatever is least unlike it.

Where cameras are known, a vehicle may well pass several. Then only the image's own camera is searched, and each find
counts for as many more as the other cameras would add.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from rvsl.gallery.index import VectorIndex
from rvsl.gallery.passes import find_passes
from rvsl.retrieval.arrays import Distances, chunks, distances_between

PROBES = 4096  # images that stand for a larger gallery
_BACKGROUND = 8  # passes


def passes_needed(false_alarm_rate: float) -> int:
    """Look-alikes come in pairs, so a rate cannot be told from zero until it amounts to two passes."""
    return max(2 * _BACKGROUND, math.ceil(2 / false_alarm_rate))


class LookAlikes(NamedTuple):
    """For each probed image, what a search finds outside the image's own pass."""

    distances: np.ndarray  # to the nearest image
    backgrounds: np.ndarray
    weights: np.ndarray  # the images of a pass add up to 1, or to more where they stand for other cameras too
    passes: np.ndarray  # a vector for each pass

    @classmethod
    def measure(
        cls, index: VectorIndex, order: np.ndarray, pairwise: Distances | None, tracks: np.ndarray, cameras: np.ndarray
    ) -> Self:
        """`order` lists the index's rows by file name. `tracks` and `cameras` number each row's, or are -1."""
        probes = order[np.sort(np.random.default_rng(0).permutation(len(order))[:PROBES])]
        passes = tracks if tracks.min() >= 0 else np.where(tracks >= 0, tracks, -1 - find_passes(index, order, probes))
        _, members, sizes = np.unique(passes[probes], return_inverse=True, return_counts=True)
        middles = probes[members.argsort(kind="stable")[sizes.cumsum() - (sizes + 1) // 2]]
        counts = np.bincount(cameras[middles] + 1, minlength=cameras.max() + 2)[cameras[probes] + 1]
        confined = (cameras[probes] >= 0) & (counts > 2 * _BACKGROUND)
        vectors, nearest, backgrounds, at_home = index.vectors(), [], [], []
        for rows in chunks(len(probes), len(vectors)):
            distances, own = distances_between(vectors[probes[rows]], vectors, pairwise), cameras[probes[rows], None]
            distances[passes[probes[rows], None] == passes] = np.inf
            backgrounds.append(_background(distances[:, middles]))
            if confined.any():
                following = distances[:, middles].argsort(axis=1)[:, 1 : 1 + _BACKGROUND]
                at_home.append((cameras[middles][following] == own).mean(axis=1))
                distances[confined[rows, None] & (own != cameras)] = np.inf
            nearest.append(distances.min(axis=1))
        share = max(np.concatenate(at_home)[confined].mean(), 0.01) if at_home else 1
        weights = np.where(confined, 1 / share, 1) / sizes[members]
        return cls(np.concatenate(nearest), np.concatenate(backgrounds), weights, index.vectors()[middles])

    def limits(self, queries: np.ndarray, pairwise: Distances | None, false_alarm_rate: float) -> np.ndarray:
        """Each query's distance below which an image is its vehicle. The gallery must have `passes_needed`."""
        parts = (queries[rows] for rows in chunks(len(queries), len(self.passes)))
        backgrounds = [_background(distances_between(part, self.passes, pairwise)) for part in parts]
        allowed = 0.9 * false_alarm_rate * len(self.passes) - 0.5  # a margin, since the passes are only a sample

        def quantile(values: np.ndarray, passes: float) -> float:
            order = values.argsort()
            return float(np.interp(passes, self.weights[order].cumsum(), values[order]))

        share = quantile(self.distances / self.backgrounds, allowed)
        # Short of the limit by more than rounding, so that the look-alike that sets it stays out.
        return 0.9999 * np.minimum(quantile(self.distances, 2 * allowed), share * np.concatenate(backgrounds))


def _background(distances: np.ndarray) -> np.ndarray:
    """The mean distance to the passes that come next after the nearest, which may be the query's own vehicle."""
    following = np.sort(distances, axis=1)[:, 1 : 1 + _BACKGROUND]
    return (following.sum(axis=1) / _BACKGROUND).clip(min=1e-9)
