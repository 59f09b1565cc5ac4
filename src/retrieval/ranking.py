"""Where each query's matches stand in the gallery, found without sorting the gallery."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

CHUNK_PAIRS = 2**24  # query-gallery distances held at once; each costs about 12 bytes
UNKNOWN = -1

Distances = Callable[[Tensor, Tensor], Tensor]


class Labelled(NamedTuple):
    """Embeddings (N, D) with integer vehicle and camera codes (N,), `UNKNOWN` where missing."""

    embeddings: Tensor
    vehicles: Tensor
    cameras: Tensor

    def take(self, rows: Tensor | slice) -> "Labelled":
        return Labelled(*(values[rows] for values in self))


def match_ranks(query: Labelled, gallery: Labelled, pairwise: Distances | None = None) -> Iterator[Tensor]:
    """Yield, for each chunk of queries, the 1-based ranks of their matches: (queries, M), ascending, padded with inf.

    A gallery image with the query's vehicle and camera is dropped. A wrong image that ties with a match ranks
    before it, so the gallery's order never changes a score. `pairwise` takes the place of the Euclidean distance.
    """
    by_vehicle = gallery.vehicles.argsort()
    sorted_vehicles = gallery.vehicles[by_vehicle]
    squared_norms = torch.linalg.vector_norm(gallery.embeddings, dim=1).square()
    size = max(1, CHUNK_PAIRS // len(by_vehicle))
    for start in range(0, len(query.vehicles), size):
        chunk = query.take(slice(start, start + size))
        with torch.autocast(squared_norms.device.type, enabled=False):
            if pairwise:
                distances = pairwise(chunk.embeddings, gallery.embeddings)
            else:  # The squared distance less the query's own squared norm, which ranks the same.
                distances = torch.addmm(squared_norms, chunk.embeddings, gallery.embeddings.T, alpha=-2)

        first = torch.searchsorted(sorted_vehicles, chunk.vehicles)
        counts = (torch.searchsorted(sorted_vehicles, chunk.vehicles, right=True) - first) * (chunk.vehicles != UNKNOWN)
        slots = torch.arange(max(1, int(counts.max())), device=counts.device)
        same_vehicle = slots < counts[:, None]
        columns = by_vehicle[(first[:, None] + slots).clamp(max=len(by_vehicle) - 1)]
        same_camera = (gallery.cameras[columns] == chunk.cameras[:, None]) & (chunk.cameras[:, None] != UNKNOWN)
        matches = distances.gather(1, columns).masked_fill(~same_vehicle | same_camera, torch.inf).sort(dim=1).values

        # Count the wrong images that fall between each match and the next.
        distances[same_vehicle.nonzero()[:, 0], columns[same_vehicle]] = torch.inf
        gaps = torch.searchsorted(matches, distances)
        wrong = gaps.new_zeros(len(gaps), len(slots) + 1).scatter_add_(1, gaps, gaps.new_ones(1).expand_as(gaps))
        ranks = wrong[:, :-1].cumsum(dim=1) + slots + 1
        yield ranks.double().masked_fill(matches.isinf(), torch.inf)
