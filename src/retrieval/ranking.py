"""Where each query's matches stand in the gallery, found without sorting the gallery."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rvsl.retrieval.arrays import Distances, chunks

UNKNOWN = -1

RowDistances = Callable[[slice], Tensor]  # some of the queries -> their distances to the whole gallery


class Labelled(NamedTuple):
    """Embeddings (N, D) with integer vehicle and camera codes (N,), `UNKNOWN` where missing."""

    embeddings: Tensor
    vehicles: Tensor
    cameras: Tensor

    def take(self, rows: Tensor | slice) -> "Labelled":
        return Labelled(*(values[rows] for values in self))


def squared_distances(query: Tensor, gallery: Tensor, ranking_only: bool = False) -> RowDistances:
    """Squared Euclidean distances. `ranking_only` leaves out the query's own squared norm, which ranks the same."""
    squared_norms = torch.linalg.vector_norm(gallery, dim=1).square()

    def distances(rows: slice) -> Tensor:
        if not gallery.is_cpu or len(query[rows]) * gallery.numel() < 2**30:
            with torch.autocast(gallery.device.type, enabled=False):
                partial = torch.addmm(squared_norms, query[rows], gallery.T, alpha=-2)
        else:  # On AMD processors a large product takes NumPy two thirds of torch's time.
            partial = torch.from_numpy(-2 * query[rows].numpy(force=True) @ gallery.numpy(force=True).T)
            partial += squared_norms
        return partial if ranking_only else partial.add_(query[rows].square().sum(dim=1, keepdim=True)).clamp_(min=0)

    return distances


def plain_distances(query: Tensor, gallery: Tensor, pairwise: Distances | None) -> RowDistances:
    """The distances that users see: a method's own, or else Euclidean."""
    if pairwise:
        return lambda rows: pairwise(query[rows], gallery)
    squared = squared_distances(query, gallery)
    return lambda rows: squared(rows).sqrt_()


def match_ranks(
    query: Labelled, gallery: Labelled, measure: RowDistances, may_overlap: bool = False
) -> Iterator[Tensor]:
    """Yield, for each chunk of queries, the 1-based ranks of their matches: (queries, M), ascending, padded with inf.

    A gallery image with the query's vehicle and camera is dropped. A wrong image that ties with a match ranks
    before it, so the gallery's order never changes a score. If the two sides `may_overlap`, a query's own row is
    dropped too, where no cameras tell it apart.
    """
    by_vehicle = gallery.vehicles.argsort()
    sorted_vehicles = gallery.vehicles[by_vehicle]
    for rows in chunks(len(query.vehicles), len(by_vehicle)):
        chunk, distances = query.take(rows), measure(rows)
        first = torch.searchsorted(sorted_vehicles, chunk.vehicles)
        counts = (torch.searchsorted(sorted_vehicles, chunk.vehicles, right=True) - first) * (chunk.vehicles != UNKNOWN)
        slots = torch.arange(max(1, int(counts.max())), device=counts.device)
        same_vehicle = slots < counts[:, None]
        columns = by_vehicle[(first[:, None] + slots).clamp(max=len(by_vehicle) - 1)]
        same_camera = (gallery.cameras[columns] == chunk.cameras[:, None]) & (chunk.cameras[:, None] != UNKNOWN)
        matches, order = distances.gather(1, columns).masked_fill(~same_vehicle | same_camera, torch.inf).sort(dim=1)

        distances[same_vehicle.nonzero()[:, 0], columns[same_vehicle]] = torch.inf
        ranks = _count_up_to(distances, matches) + slots + 1
        ranks = ranks.double().masked_fill(matches.isinf(), torch.inf)
        if may_overlap:
            own = (ranks[:, 0] == 1) & _is_itself(chunk, gallery.take(columns.gather(1, order[:, :1])[:, 0]))
            ranks[own] = F.pad(ranks[own, 1:] - 1, (0, 1), value=torch.inf)
        yield ranks


def _is_itself(query: Labelled, nearest: Labelled) -> Tensor:
    """One image's vectors differ by rounding at most."""
    gap, length = (query.embeddings - nearest.embeddings).norm(dim=1), query.embeddings.norm(dim=1)
    return (gap <= 1e-5 * length) & ((query.cameras == UNKNOWN) | (nearest.cameras == UNKNOWN))


def _count_up_to(values: Tensor, limits: Tensor) -> Tensor:
    """How many of each row's (Q, G) values are at most each of its (Q, M) limits. An infinite limit is padding."""
    if not values.is_cpu:
        return torch.searchsorted(values.sort(dim=1).values, limits, right=True)
    # Only what lies before a query's last match needs sorting, and for a trained model that is little.
    last = limits.nan_to_num(posinf=-torch.inf).amax(dim=1)
    rows = zip(values.numpy(), last.numpy(), limits.numpy(), strict=True)
    return torch.from_numpy(np.stack([np.sort(row[row <= end]).searchsorted(own, "right") for row, end, own in rows]))
