"""Telling which of a gallery's images are frames of one pass, with no labels."""

import numpy as np
import scipy

from rvsl.gallery.index import VectorIndex

_NEIGHBOURS = 64
# Distances, as shares of the spacing: the median distance from a pass to the nearest other one.
_FRAME = 0.72  # few look-alikes come this near
_COPY = 0.05
_NAME_PLACES = 2  # Files this close in name order are joined anywhere within the spacing.
_SPLINTERED = 1.25  # how many times more passes the names alone must leave, for distances to overrule them


def find_passes(index: VectorIndex, order: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """Number each image's pass.

    Frames chain together by their distance. The spacing and the passes define each other, so this takes the widest
    spacing that its own passes bear out. Joining two look-alikes would hide a false alarm, whereas splitting a pass
    only makes the verdict stricter, so doubt splits.

    Args:
        order: the rows in the order of their file names, where a tracker leaves a pass's frames side by side.
        probes: the rows whose neighbours are looked up.
    """
    vectors, count = index.vectors(), len(order)
    distances, rows = index.search(vectors[probes], _NEIGHBOURS)
    # The spanning tree holds the shortest way out of every group. A zero would count as no edge.
    edges = distances.ravel() + 1e-9, (probes.repeat(rows.shape[1]).astype(np.int32), rows.ravel().astype(np.int32))
    tree = scipy.sparse.csgraph.minimum_spanning_tree(scipy.sparse.csr_array(edges, shape=(count, count))).tocoo()
    first = np.concatenate([tree.row, *(order[:-step] for step in range(1, _NAME_PLACES + 1))])
    second = np.concatenate([tree.col, *(order[step:] for step in range(1, _NAME_PLACES + 1))])
    lengths, by_name = index.lengths(first, second), np.arange(len(first)) >= tree.nnz

    def joined(kept: np.ndarray) -> np.ndarray:
        graph = scipy.sparse.coo_array((kept[kept], (first[kept], second[kept])), shape=(count, count))
        return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]

    for spacing in (distances.max() + 1e-6) * 0.97 ** np.arange(200):
        passes = joined(lengths < spacing * np.where(by_name, 1, _FRAME))
        _, members, sizes = np.unique(passes[probes], return_inverse=True, return_counts=True)
        if len(sizes) < (40 if sizes.max() > len(probes) / 2 else 8):
            continue  # one blob and its outliers
        nearest = np.full(len(sizes), np.inf)
        outside = np.where(passes[rows] != passes[probes, None], distances, distances[:, -1:])
        np.minimum.at(nearest, members, outside.min(axis=1))
        if np.median(nearest) >= spacing:
            break
    # A kind of join is believed where it is the rule. Where it is the exception, it may as well be look-alikes.
    close = lengths < _FRAME * spacing
    are_long = (np.bincount(passes)[np.unique(passes[probes])] > 1).mean() >= 1 / 3
    sure = (lengths < _COPY * spacing) | by_name & (lengths < spacing if are_long else close)
    cautious, bold = joined(sure), joined(sure | close)
    return bold if len(np.unique(cautious[probes])) > _SPLINTERED * len(np.unique(bold[probes])) else cautious
