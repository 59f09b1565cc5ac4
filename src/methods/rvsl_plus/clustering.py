"""Grouping unlabelled images into pseudo-labels, for RVSL+."""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

_PART = 4096  # images that are compared all against all


def cluster(vectors: np.ndarray, distance: float) -> np.ndarray:
    """Number groups of (N, D) unit vectors from 0; -1 marks a vector that stays alone.

    Two groups merge while their mean cosine distance is at most `distance`.
    """
    groups = np.arange(len(vectors))
    for rows in _parts(vectors, np.arange(len(vectors))):
        if len(rows) > 1:
            distances = squareform((1 - vectors[rows] @ vectors[rows].T).clip(min=0), checks=False)
            groups[rows] = rows[fcluster(linkage(distances, "average"), distance, "distance") - 1]
    together = np.bincount(groups)[groups] > 1
    groups[together], groups[~together] = np.unique(groups[together], return_inverse=True)[1], -1
    return groups


def _parts(vectors: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the rows across their widest direction until they are few, so that memory grows only with their number."""
    if len(rows) <= _PART:
        yield rows
        return
    centred = vectors[rows] - vectors[rows].mean(axis=0)
    widest = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
    for half in np.array_split(rows[(centred @ widest).argsort()], 2):
        yield from _parts(vectors, half)
