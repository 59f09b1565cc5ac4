"""k-reciprocal re-ranking (Zhong et al., CVPR 2017) on sparse neighbour lists, so that memory grows with the images."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rvsl.retrieval.ranking import RowDistances, chunks, squared_distances

K1, K2, ORIGINAL_WEIGHT = 20, 6, 0.3
DESCRIPTION = f"k-reciprocal, k1={K1}, k2={K2}, lambda={ORIGINAL_WEIGHT}"


def reranked_distances(query: Tensor, gallery: Tensor) -> RowDistances:
    """(1 - lambda) Jaccard distance + lambda squared distance, the latter as a share of the query's largest."""
    points = torch.cat([query, gallery])
    neighbours, farthest = _nearest(points, min(K1 + 1, len(points)))
    members = _expanded_sets(neighbours).tocoo()
    first, second = (torch.from_numpy(ends).long().to(points.device) for ends in members.coords)
    squared = [
        (points[first[part]] - points[second[part]]).square().sum(dim=1) for part in chunks(len(first), points.shape[1])
    ]
    weights = sparse.csr_array(((-torch.cat(squared) / farthest[first]).exp().numpy(force=True), members.coords))
    weights = sparse.diags_array(1 / weights.sum(axis=1)) @ weights
    expansion = _links(neighbours[:, :K2])
    encodings = (expansion @ weights / min(K2, len(points))).tocsr()
    holders = encodings[len(query) :].T.tocsr()  # for each image, the gallery images whose encodings hold it
    original = squared_distances(query, gallery)

    def distances(rows: slice) -> Tensor:
        own = encodings[: len(query)][rows]
        shared = holders[own.indices]
        shared.data = np.minimum(shared.data, own.data.repeat(np.diff(shared.indptr)))
        by_query = sparse.csr_array((np.ones_like(own.data), np.arange(own.nnz), own.indptr), (own.shape[0], own.nnz))
        overlap = torch.from_numpy((by_query @ shared).toarray()).to(points)
        jaccard = 1 - overlap / (2 - overlap)
        return jaccard.lerp(original(rows) / farthest[: len(query)][rows, None], ORIGINAL_WEIGHT)

    return distances


def _nearest(points: Tensor, count: int) -> tuple[np.ndarray, Tensor]:
    """Each point's nearest points, itself first, and its squared distance to the farthest."""
    neighbours, farthest = points.new_empty(len(points), count, dtype=torch.long), points.new_empty(len(points))
    measure = squared_distances(points, points)
    for rows in chunks(len(points), len(points)):
        distances = measure(rows)
        farthest[rows] = distances.amax(dim=1).clamp(min=1e-12)
        distances.diagonal(rows.start).fill_(-torch.inf)
        neighbours[rows] = distances.topk(count, dim=1, largest=False).indices
    return neighbours.numpy(force=True), farthest


def _expanded_sets(neighbours: np.ndarray) -> sparse.csr_array:
    """Reciprocal neighbours, joined by the half-size set of each member that shares over two thirds of it."""
    full, half = (
        links.multiply(links.T).tocsr() for links in map(_links, (neighbours, neighbours[:, : round(K1 / 2) + 1]))
    )
    joined = (full @ half.T).multiply(full).tocsr()
    joined.data = (3 * joined.data > 2 * half.sum(axis=1)[joined.indices]).astype(np.float32)
    joined.eliminate_zeros()
    return full + joined @ half


def _links(neighbours: np.ndarray) -> sparse.csr_array:
    count, each = neighbours.shape
    starts = np.arange(count + 1) * each
    return sparse.csr_array((np.ones(count * each, np.float32), neighbours.flatten(), starts), (count, count))
