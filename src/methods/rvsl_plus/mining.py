"""Finding the same vehicle in two views, with no labels."""

import math
from typing import Any

import numpy as np

from rvsl.retrieval.arrays import chunks
from rvsl.retrieval.faiss import faiss

NEIGHBOURS = 4
_EXACT_UP_TO = 30_000  # vectors
_CODED_WIDTH, _SHORTLIST, _PROBED_SHARE = 256, 96, 0.2


def mine_pairs(vectors: np.ndarray, views: np.ndarray, distance: float) -> np.ndarray:
    """(M, 2) rows of unit vectors that are each other's best match in any other view, within a cosine `distance`.

    A match counts for less where its neighbourhood is crowded (CSLS: Conneau et al., ICLR 2018). Otherwise a few
    nondescript vehicles would be everyone's nearest.
    """
    similarities, rows = nearest_in_other_views(vectors, views)
    found, own = rows >= 0, np.arange(len(rows))
    crowding = np.where(found, similarities, 0).sum(axis=1) / found.sum(axis=1).clip(min=1)
    place = np.where(found, similarities - crowding[rows] / 2, -np.inf).argmax(axis=1)
    best = rows[own, place]
    return np.stack([own, best], axis=1)[
        (own < best) & (best[best] == own) & (1 - similarities[own, place] <= distance)
    ]


def nearest_in_other_views(vectors: np.ndarray, views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cosines and rows (N, NEIGHBOURS), nearest first. A row of -1 is an empty place."""
    similarities = np.full((len(vectors), NEIGHBOURS), -np.inf, np.float32)
    rows = np.full(similarities.shape, -1)
    shortlists = _Shortlists(vectors) if len(vectors) > _EXACT_UP_TO else None
    for view in np.unique(views):
        own, others = np.flatnonzero(views == view), np.flatnonzero(views != view)
        if shortlists:
            for part in chunks(len(own), _SHORTLIST * vectors.shape[1]):
                similarities[own[part]], rows[own[part]] = shortlists.search(own[part], views != view)
        elif len(others):
            similarities[own], found = faiss.knn(vectors[own], vectors[others], NEIGHBOURS, faiss.METRIC_INNER_PRODUCT)
            rows[own] = np.where(found >= 0, others[found], -1)
    return similarities, rows


class _Shortlists:
    """4-bit codes of the widest directions, in inverted lists, propose neighbours. Exact cosines then rank those."""

    def __init__(self, vectors: np.ndarray) -> None:
        width, lists = min(_CODED_WIDTH, vectors.shape[1] // 2 * 2), round(math.sqrt(len(vectors)))
        sample = vectors[np.random.default_rng(0).permutation(len(vectors))[: 50 * lists]]
        widest = np.linalg.eigh(sample.T @ sample).eigenvectors[:, -width:]
        # A rotation spreads the variance evenly over the codes.
        self.basis = widest @ np.linalg.qr(np.random.default_rng(0).normal(size=(width, width))).Q.astype(np.float32)
        self.index: Any = faiss.index_factory(width, f"IVF{lists},PQ{width // 2}x4fs", faiss.METRIC_INNER_PRODUCT)
        faiss.extract_index_ivf(self.index).cp.min_points_per_centroid = 1
        self.index.train(sample @ self.basis)
        for part in chunks(len(vectors), vectors.shape[1]):
            self.index.add(vectors[part] @ self.basis)
        self.vectors, self.probes = vectors, max(32, round(_PROBED_SHARE * lists))

    def search(self, rows: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bits, queries = np.packbits(allowed, bitorder="little"), self.vectors[rows]
        selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
        options = faiss.SearchParametersIVF()
        options.sel, options.nprobe = selector, self.probes
        found = self.index.search(queries @ self.basis, _SHORTLIST, params=options)[1]
        cosines = np.where(found >= 0, (self.vectors[found] @ queries[:, :, None])[..., 0], -np.inf)
        order = (-cosines).argsort(axis=1)[:, :NEIGHBOURS]
        return np.take_along_axis(cosines, order, axis=1), np.take_along_axis(found, order, axis=1)
