"""Nearest-neighbour search over stored vectors, with FAISS."""

import math
from collections.abc import Mapping
from typing import Any

import faiss
import numpy as np
import torch

from rvsl.retrieval.ranking import Distances, chunks

APPROXIMATE_FROM = (
    10_000  # Below this many vectors, exact search is fast enough and a quantiser has too few to learn from.
)


class VectorIndex:
    """Vectors in insertion order. `coarse` is a compressed copy that shortlists for approximate search."""

    def __init__(self, width: int) -> None:
        self.exact: Any = faiss.IndexFlatL2(width)
        self.coarse: faiss.Index | None = None

    def add(self, vectors: np.ndarray) -> None:
        self.exact.add(vectors)
        if self.coarse:
            self.coarse.add(vectors)

    def remove(self, rows: np.ndarray) -> None:
        """Later rows move up."""
        if len(rows):
            self.exact.remove_ids(faiss.IDSelectorBatch(rows))
            self.coarse = None

    def search(
        self, queries: np.ndarray, count: int, approximate: bool = False, pairwise: Distances | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distances and rows (Q, count) of each query's nearest vectors. A row of -1 is an empty place."""
        count = min(count, self.exact.ntotal)
        if pairwise:
            return self._search_pairwise(queries, count, pairwise)
        index = self.exact
        if approximate and self.exact.ntotal >= APPROXIMATE_FROM:
            index = faiss.IndexRefine(self.prepare_approximate(), self.exact)
            index.k_factor = 8
        _, rows = index.search(queries, count)
        # FAISS's own distances come from a matrix product, which is coarse for near-identical vectors.
        vectors = self.vectors()
        parts = chunks(len(queries), count * queries.shape[1])
        distances = np.concatenate(
            [np.linalg.norm(vectors[rows[part]] - queries[part, None], axis=2) for part in parts]
        )
        order = np.where(rows < 0, np.inf, distances).argsort(axis=1, kind="stable")
        return np.take_along_axis(distances, order, axis=1), np.take_along_axis(rows, order, axis=1)

    def prepare_approximate(self) -> faiss.Index:
        """Learn inverted lists of 4-bit codes, unless those at hand were learnt from a similar number of vectors."""
        vectors = self.vectors()
        lists, width = round(2 * math.sqrt(len(vectors))), vectors.shape[1]
        if self.coarse is None or 2 * faiss.extract_index_ivf(self.coarse).nlist < lists:
            padded = -(-width // 4) * 4
            self.coarse = faiss.index_factory(width, f"RR{padded},IVF{lists},PQ{padded // 2}x4fs")
            inverted = faiss.extract_index_ivf(self.coarse)
            inverted.nprobe, inverted.cp.min_points_per_centroid = max(16, lists // 50), 1
            self.coarse.train(vectors[np.random.default_rng(0).permutation(len(vectors))[: 50 * lists]])
            for part in chunks(len(vectors), width):
                self.coarse.add(vectors[part])
        return self.coarse

    def vectors(self) -> np.ndarray:
        """A view of the stored vectors, valid until they change."""
        return faiss.rev_swig_ptr(self.exact.get_xb(), self.exact.ntotal * self.exact.d).reshape(-1, self.exact.d)

    def to_arrays(self) -> dict[str, Any]:
        indexes = {"exact": self.exact, "coarse": self.coarse}
        return {name: faiss.serialize_index(index) for name, index in indexes.items() if index}

    def load_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.exact = faiss.deserialize_index(arrays["exact"])
        self.coarse = faiss.deserialize_index(arrays["coarse"]) if "coarse" in arrays else None

    def _search_pairwise(self, queries: np.ndarray, count: int, pairwise: Distances) -> tuple[np.ndarray, np.ndarray]:
        gallery = torch.from_numpy(self.vectors())
        found = [
            pairwise(torch.from_numpy(queries[rows]), gallery).topk(count, largest=False)
            for rows in chunks(len(queries), len(gallery))
        ]
        return torch.cat([part.values for part in found]).numpy(), torch.cat([part.indices for part in found]).numpy()
