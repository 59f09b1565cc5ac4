"""Nearest-neighbour search over stored vectors, with FAISS."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rvsl.retrieval.arrays import Distances, chunks, distances_between
from rvsl.retrieval.faiss import faiss

APPROXIMATE_FROM = 10_000  # With fewer vectors, exact search is fast enough and a quantiser has little to learn from.
_LINKS, _HOPS = 10, 2


class VectorIndex:
    """Vectors in insertion order.

    Approximate search shortlists with `coarse`, inverted lists of 4-bit codes. That finds some of a vehicle's images
    but misses those filed in far lists, so it then follows `links` to reach the rest. A vector links to its own
    nearest, and back to some that count it among theirs.
    """

    coarse: Any
    filed: np.ndarray  # the row of each of its entries; -1 once that is removed, and for the empty place at the end
    links: np.ndarray

    def __init__(self, width: int) -> None:
        self.exact: Any = faiss.IndexFlatL2(width)
        self.forget_approximate()

    def add(self, vectors: np.ndarray) -> None:
        self.exact.add(vectors)

    def remove(self, rows: np.ndarray) -> None:
        """Later rows move up."""
        if len(rows):
            self.exact.remove_ids(faiss.IDSelectorBatch(rows))
            self._unlink(~np.isin(np.arange(len(self.links)), rows))

    def search(
        self,
        queries: np.ndarray,
        count: int,
        approximate: bool = False,
        pairwise: Distances | None = None,
        allowed: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distances and rows (Q, count) of each query's nearest vectors. A row of -1 is an empty place.

        Among `allowed` rows alone, search is always exact.
        """
        count, queries = min(count, self.exact.ntotal), np.ascontiguousarray(queries, np.float32)
        if pairwise:
            return self._search_pairwise(queries, count, pairwise, allowed)
        if allowed is not None:
            bits, options = np.packbits(allowed, bitorder="little"), faiss.SearchParameters()
            selector = options.sel = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))  # noqa: F841
            return self._nearest_of(queries, self.exact.search(queries, count, params=options)[1], count)
        if not approximate or self.exact.ntotal < APPROXIMATE_FROM:
            # FAISS's own distances come from a matrix product, which is coarse for near-identical vectors.
            return self._nearest_of(queries, self.exact.search(queries, count)[1], count)
        self.prepare_approximate()
        kept = max(count, _LINKS)
        distances, rows = self._nearest_of(queries, self._shortlist(queries, 2 * kept), kept)
        for _ in range(_HOPS):
            distances, rows = self._nearest_of(
                queries, np.hstack([rows, self.links[rows].reshape(len(rows), -1)]), kept
            )
        return distances[:, :count], rows[:, :count]

    def lengths(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The Euclidean distance of each pair of rows."""
        vectors, parts = self.vectors(), chunks(len(first), self.exact.d)
        pairs = (np.linalg.norm(vectors[first[part]] - vectors[second[part]], axis=1) for part in parts)
        return np.concatenate([np.empty(0), *pairs])

    def prepare_approximate(self) -> None:
        """File and link the vectors that are new.

        The lists are learnt again once the vectors have quadrupled, or half of those filed have been removed.
        """
        vectors = self.vectors()
        lists, width = round(2 * math.sqrt(len(vectors))), vectors.shape[1]
        if 2 * len(self.links) < len(self.filed) or 2 * faiss.extract_index_ivf(self.coarse).nlist < lists:
            self.forget_approximate()
            padded = -(-width // 4) * 4
            self.coarse = faiss.index_factory(width, f"RR{padded},IVF{lists},PQ{padded // 2}x4fs")
            inverted = faiss.extract_index_ivf(self.coarse)
            inverted.nprobe, inverted.cp.min_points_per_centroid = max(16, lists // 28), 1
            self.coarse.train(vectors[np.random.default_rng(0).permutation(len(vectors))[: 50 * lists]])
        new = vectors[len(self.links) :]
        if len(new):
            parts = chunks(len(new), 4 * width)
            for part in parts:
                self.coarse.add(new[part])
            self.filed = np.concatenate([self.filed[:-1], np.arange(len(self.links), len(vectors)), [-1]])
            nearest = (self._nearest_of(new[part], self._shortlist(new[part], 3 * _LINKS), _LINKS)[1] for part in parts)
            self.links = _with_back_links(np.vstack([self.links[:, :_LINKS], *nearest], dtype=np.int32))

    def forget_approximate(self) -> None:
        self.coarse, self.filed = None, np.array([-1])
        self.links = np.empty((0, 2 * _LINKS), np.int32)

    def vectors(self) -> np.ndarray:
        """A view of the stored vectors, valid until they change."""
        return faiss.rev_swig_ptr(self.exact.get_xb(), self.exact.ntotal * self.exact.d).reshape(-1, self.exact.d)

    def approximate_arrays(self) -> dict[str, Any]:
        return {"coarse": faiss.serialize_index(self.coarse), "filed": self.filed[:-1], "links": self.links}

    def restore_approximate(self, arrays: Mapping[str, np.ndarray], kept: np.ndarray) -> None:
        """`kept` tells which of the rows of that time are the first ones now."""
        self.coarse, self.links = faiss.deserialize_index(arrays["coarse"]), arrays["links"]
        self.filed = np.append(arrays["filed"], -1)
        self._unlink(kept)

    def _unlink(self, kept: np.ndarray) -> None:
        moved = np.append(np.where(kept, kept.cumsum() - 1, -1), -1).astype(np.int32)
        self.filed, self.links = moved[self.filed], moved[self.links[kept]]

    def _shortlist(self, queries: np.ndarray, count: int) -> np.ndarray:
        return self.filed[self.coarse.search(queries, count * len(self.filed) // (self.filed >= 0).sum().item())[1]]

    def _nearest_of(self, queries: np.ndarray, candidates: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The nearest of each query's own candidate rows, by their exact distances and without repeats."""
        rows = np.sort(candidates, axis=1).astype(np.int64)
        rows[:, 1:][rows[:, 1:] == rows[:, :-1]] = -1
        squared = np.empty(rows.shape, np.float32)
        pointer = faiss.swig_ptr
        self.exact.compute_distance_subset(len(rows), pointer(queries), rows.shape[1], pointer(squared), pointer(rows))
        squared[rows < 0] = np.inf
        order = squared.argsort(axis=1, kind="stable")[:, :count]
        return np.sqrt(np.take_along_axis(squared, order, axis=1)), np.take_along_axis(rows, order, axis=1)

    def _search_pairwise(
        self, queries: np.ndarray, count: int, pairwise: Distances, allowed: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = np.arange(self.exact.ntotal) if allowed is None else np.flatnonzero(allowed)
        gallery, found = self.vectors() if allowed is None else self.vectors()[rows], []
        for part in chunks(len(queries), len(gallery)):
            distances = distances_between(queries[part], gallery, pairwise)
            places = distances.argsort(axis=1)[:, :count]
            found.append((np.take_along_axis(distances, places, axis=1), rows[places]))
        return np.vstack([distances for distances, _ in found]), np.vstack([own for _, own in found])


def _with_back_links(nearest: np.ndarray) -> np.ndarray:
    """Add to each row up to as many rows again that link to it one way only, those that rank it highest first."""
    count, each = nearest.shape
    back, filled = np.full_like(nearest, -1), np.zeros(count, np.int64)
    sources = np.arange(count, dtype=nearest.dtype)
    for targets in nearest.T:
        one_way = sources[(targets >= 0) & (nearest[targets] != sources[:, None]).all(axis=1)]
        one_way = one_way[targets[one_way].argsort(kind="stable")]
        own = targets[one_way]
        places = filled[own] + np.arange(len(own)) - own.searchsorted(own)
        fits = places < each
        back[own[fits], places[fits]] = one_way[fits]
        filled += np.bincount(own, minlength=count)
    return np.hstack([nearest, back])
