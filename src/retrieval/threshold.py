"""The distance below which two images count as one vehicle."""

from collections.abc import Iterator

import torch
from scipy.special import betaincinv
from torch import Tensor

from rvsl.retrieval.ranking import UNKNOWN, Distances, Labelled, chunks, plain_distances


def calibrate(query: Labelled, gallery: Labelled, pairwise: Distances | None, false_match_rate: float) -> float | None:
    """The largest threshold that accepts at most this share of the pairs of different vehicles; None without any."""
    most = int(false_match_rate * len(query.vehicles) * len(gallery.vehicles)) + 1
    nearest, pairs = query.embeddings.new_empty(0), 0
    for distances, _, different in _pairs(query, gallery, pairwise):
        candidates = torch.cat([nearest, distances[different]])
        nearest, pairs = candidates.topk(min(most, len(candidates)), largest=False).values, pairs + int(different.sum())
    return float(nearest[int(false_match_rate * pairs)]) if pairs else None


def match_rates(query: Labelled, gallery: Labelled, pairwise: Distances | None, threshold: float) -> dict[str, float]:
    """The shares of different-vehicle and of same-vehicle pairs that fall below the threshold."""
    counts = torch.zeros(2, 2, dtype=torch.long)
    for distances, same, different in _pairs(query, gallery, pairwise):
        accepted = distances < threshold
        counts += torch.tensor(
            [[(accepted & kind).count_nonzero(), kind.count_nonzero()] for kind in (different, same)]
        )
    false, true = (counts[:, 0].double() / counts[:, 1].clamp(min=1)).tolist()
    low, high = rate_interval(query, gallery, false)
    return {"false_match_rate": false, "false_match_low": low, "false_match_high": high, "true_match_rate": true}


def rate_interval(query: Labelled, gallery: Labelled, rate: float) -> tuple[float, float]:
    """A 95 % Clopper-Pearson interval for a false-match rate that was measured on these images.

    All images of the same two vehicles pass or fail together, so each two vehicles count as one trial.
    """
    asking, answering = (set(side.vehicles.tolist()) - {UNKNOWN} for side in (query, gallery))
    others, both = len(answering) + int((gallery.vehicles == UNKNOWN).sum()), len(asking & answering)
    trials = max(1, len(asking) * others - both * (both + 1) // 2)
    passed, failed = rate * trials, (1 - rate) * trials
    low = float(betaincinv(passed, failed + 1, 0.025)) if passed else 0.0
    return low, float(betaincinv(passed + 1, failed, 0.975)) if failed else 1.0


def _pairs(query: Labelled, gallery: Labelled, pairwise: Distances | None) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Distances, and which pairs show one vehicle (under the camera rule) or two. A distractor is another vehicle."""
    measure = plain_distances(query.embeddings, gallery.embeddings, pairwise)
    for rows in chunks(len(query.vehicles), len(gallery.vehicles)):
        vehicles, cameras = query.vehicles[rows, None], query.cameras[rows, None]
        known, equal = vehicles != UNKNOWN, vehicles == gallery.vehicles
        yield measure(rows), known & equal & ((cameras != gallery.cameras) | (cameras == UNKNOWN)), known & ~equal
