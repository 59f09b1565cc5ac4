"""How near a match must be to count as the query's vehicle, judged from the gallery's own look-alikes.

A gallery image, searched for without its own pass, is a query whose vehicle is absent. A match must stand
out from its query's background more than all but `false_alarm_rate` of what those find. Its plain distance must beat
all but twice that share, since an odd query stands out with whatever is least unlike it.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import torch

from rvsl.gallery.index import VectorIndex
from rvsl.gallery.passes import find_passes
from rvsl.retrieval.ranking import Distances, chunks, plain_distances

PROBES = 4096  # images that stand for a larger gallery
_BACKGROUND = 8  # passes


def passes_needed(false_alarm_rate: float) -> int:
    """Look-alikes come in pairs, so a rate cannot be told from zero until it amounts to two passes."""
    return max(2 * _BACKGROUND, math.ceil(2 / false_alarm_rate))


class LookAlikes(NamedTuple):
    """For each probed image, what a search finds outside the image's own pass."""

    distances: np.ndarray  # to the nearest image
    backgrounds: np.ndarray
    weights: np.ndarray  # the images of a pass add up to 1
    passes: np.ndarray  # a row of the index for each pass

    @classmethod
    def measure(cls, index: VectorIndex, order: np.ndarray, pairwise: Distances | None) -> Self:
        """`order` lists the index's rows by file name."""
        probes = order[np.sort(np.random.default_rng(0).permutation(len(order))[:PROBES])]
        passes = find_passes(index, order, probes)
        _, members, sizes = np.unique(passes[probes], return_inverse=True, return_counts=True)
        middles = probes[members.argsort(kind="stable")[sizes.cumsum() - (sizes + 1) // 2]]
        vectors, nearest, backgrounds = torch.from_numpy(index.vectors()), [], []
        measure = plain_distances(vectors[probes], vectors, pairwise)
        for rows in chunks(len(probes), len(vectors)):
            distances = measure(rows).numpy()
            distances[passes[probes[rows], None] == passes] = np.inf
            nearest.append(distances.min(axis=1))
            backgrounds.append(_background(distances[:, middles]))
        return cls(np.concatenate(nearest), np.concatenate(backgrounds), 1 / sizes[members], middles)

    def limits(
        self, index: VectorIndex, queries: np.ndarray, pairwise: Distances | None, false_alarm_rate: float
    ) -> np.ndarray:
        """Each query's distance below which an image is its vehicle. The gallery must have `passes_needed`."""
        measure = plain_distances(torch.from_numpy(queries), torch.from_numpy(index.vectors()[self.passes]), pairwise)
        backgrounds = [_background(measure(rows).numpy()) for rows in chunks(len(queries), len(self.passes))]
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
