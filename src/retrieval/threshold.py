"""The distance below which two images count as one vehicle."""

from collections.abc import Iterator

import torch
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
    return {"false_match_rate": false, "true_match_rate": true}


def _pairs(query: Labelled, gallery: Labelled, pairwise: Distances | None) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Distances, and which pairs show one vehicle (under the camera rule) or two. A distractor is another vehicle."""
    measure = plain_distances(query.embeddings, gallery.embeddings, pairwise)
    for rows in chunks(len(query.vehicles), len(gallery.vehicles)):
        vehicles, cameras = query.vehicles[rows, None], query.cameras[rows, None]
        known, equal = vehicles != UNKNOWN, vehicles == gallery.vehicles
        yield measure(rows), known & equal & ((cameras != gallery.cameras) | (cameras == UNKNOWN)), known & ~equal
