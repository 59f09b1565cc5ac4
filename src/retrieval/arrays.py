"""Distances between NumPy vectors, a bounded number at a time. Searching a stored gallery need not wait for torch."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

CHUNK_PAIRS = 2**24  # query-gallery distances held at once; each costs 4 bytes, and 16 on a GPU

Distances = Callable[["Tensor", "Tensor"], "Tensor"]  # a method's own: (Q, D), (G, D) -> (Q, G)


def chunks(rows: int, width: int) -> list[slice]:
    """Cut rows of `width` values into slices of a bounded size."""
    size = max(1, CHUNK_PAIRS // width)
    return [slice(start, start + size) for start in range(0, rows, size)]


def distances_between(left: np.ndarray, right: np.ndarray, pairwise: Distances | None) -> np.ndarray:
    """(L, R): by a method's own distance, or else Euclidean."""
    if pairwise:
        import torch

        return pairwise(torch.from_numpy(left), torch.from_numpy(right)).numpy()
    squared = -2 * left @ right.T
    squared += np.vecdot(left, left)[:, None]
    squared += np.vecdot(right, right)
    return np.sqrt(squared.clip(min=0, out=squared), out=squared)
