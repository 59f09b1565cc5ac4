"""Pairing two cameras' passes one-to-one, at a stated share of false pairs.

A pair's score is its distance over the distances that its two passes have to look-alikes. Two passes of one camera are
nearly always two vehicles, so their scores tell how often chance gives a score. Pairs are taken best first, for as long
as chance would explain no more than the stated share of them.

Where the best pairs take about the same time, pairs that do so too need less evidence and others more, as in the
weighted tests of Genovese, Roeder and Wasserman (2006).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from rvsl.retrieval.arrays import Distances, distances_between

FEWEST = 3  # passes of a camera
_SAMPLE = 2048  # passes that stand for a camera
_BACKGROUND, _CANDIDATES, _BLOCK = 2, 16, 512
_BROKEN_TRACK = 10  # seconds within which two passes of one camera may well be one vehicle
_MARGIN = 0.7  # The stated share should hold for most runs, and not only on average.
_USUAL_WEIGHT, _USUAL_FROM = 0.8, 12  # what the usual travel times get of all weight, and the pairs that show them

Window = tuple[float, float]  # the seconds from the first camera to the second
Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Side(NamedTuple):
    """One camera's passes."""

    vectors: np.ndarray
    seconds: np.ndarray


class _Reach:
    """For each pass, the slice of the other camera's passes within a window. Both are in order of time."""

    def __init__(self, first: np.ndarray, second: np.ndarray, window: Window | None) -> None:
        if window:
            bounds = np.add(window, [-1e-6, 1e-6])
            self.forth = second.searchsorted(first[:, None] + bounds)
            self.back = first.searchsorted(second[:, None] - bounds[::-1])
        else:
            self.forth, self.back = (
                np.tile([0, len(second)], (len(first), 1)),
                np.tile([0, len(first)], (len(second), 1)),
            )
        self.count = int(np.diff(self.forth).sum())

    def holds(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (self.forth[a, 0] <= b) & (b < self.forth[a, 1])

    def still_open(self, pairs: pd.DataFrame) -> np.ndarray:
        """Before each pair is taken, how many pairings of free passes are within the window."""
        free_a, free_b, closed = np.ones(len(self.forth), bool), np.ones(len(self.back), bool), [0]
        for a, b in zip(pairs.a, pairs.b, strict=True):
            free_a[a], of_a = False, np.count_nonzero(free_b[slice(*self.forth[a])])
            free_b[b] = False
            closed.append(int(of_a + np.count_nonzero(free_a[slice(*self.back[b])])))
        return self.count - np.cumsum(closed[:-1])


def pair_passes(
    first: Side, second: Side, window: Window | None, rate: float, pairwise: Distances | None = None
) -> pd.DataFrame:
    """The rows `a` and `b` of each pair, and its `distance`, surest first."""
    orders = [side.seconds.argsort(kind="stable") for side in (first, second)]
    first, second = (
        Side(side.vectors[order] if pairwise else _centred(side.vectors[order]), side.seconds[order])
        for side, order in zip((first, second), orders, strict=True)
    )
    measure, samples = partial(distances_between, pairwise=pairwise), [_sample(first), _sample(second)]
    scales = [
        np.concatenate([_scale(measure(side.vectors[part], other.vectors)) for part in _blocks(len(side.vectors))])
        for side, other in zip((first, second), samples[::-1], strict=True)
    ]
    chance, allowed = _chance(samples, measure), _Reach(first.seconds, second.seconds, window)
    candidates, weights = _candidates(first, second, scales, allowed, measure), {allowed: 1.0}
    best = _best_first(candidates, candidates.score.to_numpy())
    if usual := _usual_window((second.seconds[best.b] - first.seconds[best.a])[: len(best) // 2], window):
        likely = _Reach(first.seconds, second.seconds, usual)
        if likely.count < allowed.count / 3 and not np.isnan(first.seconds[-1] + second.seconds[-1]):
            weights = {allowed: 1 - _USUAL_WEIGHT, likely: _USUAL_WEIGHT * allowed.count / likely.count}
            candidates = pd.concat([candidates, _candidates(first, second, scales, likely, measure)])

    a, b = candidates.a.to_numpy(), candidates.b.to_numpy()
    doubt = chance(candidates.score.to_numpy()) / sum(weight * reach.holds(a, b) for reach, weight in weights.items())
    pairs = _best_first(candidates.assign(doubt=doubt), candidates.score.to_numpy(), doubt)
    # Chance can act only on the pairings that surer pairs have left open.
    still_open = sum(weight * reach.still_open(pairs) for reach, weight in weights.items())
    false = np.cumsum(still_open * np.diff(pairs.doubt, prepend=0))
    held = np.flatnonzero((false <= _MARGIN * rate * np.arange(1, len(pairs) + 1)) | (rate == 1))
    pairs = pairs[: held.max(initial=-1) + 1]
    return pd.DataFrame({"a": orders[0][pairs.a], "b": orders[1][pairs.b], "distance": pairs.distance.to_numpy()})


def _centred(vectors: np.ndarray) -> np.ndarray:
    """A camera's own look is in all of its passes. Among few passes, the mean is mostly the vehicles themselves."""
    centred = vectors - vectors.sum(axis=0) / (len(vectors) + 5)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-12)


def _sample(side: Side) -> Side:
    rows = np.random.default_rng(0).permutation(len(side.vectors))[:_SAMPLE]
    return Side(side.vectors[rows], side.seconds[rows])


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]


def _scale(distances: np.ndarray) -> np.ndarray:
    """The root of the mean distance to the passes that follow the nearest, which may be the vehicle itself."""
    following = np.ma.masked_invalid(np.sort(distances, axis=1)[:, 1 : 1 + _BACKGROUND])
    return np.sqrt(following.mean(axis=1).filled(1).clip(min=1e-6))


def _candidates(first: Side, second: Side, scales: list[np.ndarray], reach: _Reach, measure: Measure) -> pd.DataFrame:
    """The best few partners within reach of each pass of the first camera."""
    found = [np.empty((0, 4))]
    for part in _blocks(len(first.vectors)):
        own, columns = np.arange(len(first.vectors))[part], np.arange(reach.forth[part].min(), reach.forth[part].max())
        if len(columns):
            distances = measure(first.vectors[part], second.vectors[columns[0] : columns[-1] + 1])
            scores = distances / scales[0][part, None] / scales[1][columns]
            scores[~reach.holds(own[:, None], columns)] = np.inf
            places = scores.argpartition(min(_CANDIDATES, len(columns)) - 1, axis=1)[:, :_CANDIDATES]
            rows, ranks = np.nonzero(np.isfinite(np.take_along_axis(scores, places, axis=1)))
            kept = rows, places[rows, ranks]
            found.append(np.stack([scores[kept], own[rows], columns[kept[1]], distances[kept]], axis=1))
    return pd.DataFrame(np.vstack(found), columns=["score", "a", "b", "distance"]).astype({"a": int, "b": int})


def _best_first(candidates: pd.DataFrame, *keys: np.ndarray) -> pd.DataFrame:
    """Take each candidate whose passes are both still free, in order of the last key."""
    candidates, taken, used_a, used_b = candidates.iloc[np.lexsort(keys)], [], set(), set()
    for place, (a, b) in enumerate(zip(candidates.a, candidates.b, strict=True)):
        if a not in used_a and b not in used_b:
            taken.append(place)
            used_a.add(a)
            used_b.add(b)
    return candidates.iloc[taken]


def _usual_window(seconds: np.ndarray, within: Window | None) -> Window | None:
    """Three times the shortest stretch that holds half of these travel times, since many may be of false pairs."""
    if len(seconds) < _USUAL_FROM:
        return None
    seconds, half = np.sort(seconds), len(seconds) // 2
    start = (seconds[half:] - seconds[:-half]).argmin()
    low, high = seconds[start], seconds[start + half]
    margin, bounds = max(high - low, 1), within or (-np.inf, np.inf)
    return max(low - margin, bounds[0]), min(high + margin, bounds[1])


def _chance(samples: list[Side], measure: Measure) -> Callable[[np.ndarray], np.ndarray]:
    """The share of pairs of different vehicles that score at least this well."""
    sizes, scored = [len(side.vectors) for side in samples], []
    for vectors, seconds in samples:
        distances = measure(vectors, vectors)
        close = np.abs(seconds[:, None] - seconds) < _BROKEN_TRACK
        distances[np.eye(len(close), dtype=bool) | close & (close.mean() < 0.5)] = np.inf
        # The scales come from as many passes as they do across the cameras.
        scores = distances / _scale(distances[:, : sizes[0]])[:, None] / _scale(distances[:, : sizes[1]])
        scored.append(scores[np.triu(np.isfinite(scores))])
    scores = np.sort(np.concatenate(scored)).astype(float)
    # The very best are few, and some are one vehicle after all. An exponential tail, fitted to the next, stands in.
    best, fitted = max(1, max(sizes) // 10), min(max(sizes), len(scores) // 2)
    edge = scores[best - 1]
    spread = max(1e-6, (scores[fitted] - scores[:fitted].clip(min=edge)).sum() / (fitted - best + 1))

    def chance(own: np.ndarray) -> np.ndarray:
        tail = best * np.exp((own - edge).clip(max=0) / spread)
        return np.where(own < edge, tail, scores.searchsorted(own, "right")) / len(scores)

    return chance
