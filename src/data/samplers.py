"""Which rows each step trains on. Every batch is a function of seed, step and rank alone."""

from typing import NamedTuple

import numpy as np
import pandas as pd


def seeded(*keys: int | str) -> np.random.Generator:
    """A random stream of its own for each combination of keys."""
    return np.random.default_rng(list(repr(keys).encode()))


def evenly_spaced(length: int, count: int) -> slice:
    """At most `count` of `length` items, spread over them all."""
    stride = max(1, length // count)
    return slice(0, stride * count, stride)


class GroupSampler:
    """Batches of P groups x K rows. Each pass visits the groups once, in a new order.

    With vehicles as the groups this is the P x K sampler; with each row a group of its own, a plain shuffle.
    A group with fewer than K rows repeats them, as does a set with fewer than P groups.
    """

    def __init__(self, groups: pd.Series, per_batch: int, rows_per_group: int, seed: tuple[int | str, ...]) -> None:
        """`groups` gives the group of each row number in its index."""
        groups = groups.sort_values(kind="stable")
        self.rows = groups.index.to_numpy()
        _, self.starts, self.counts = np.unique(groups, return_index=True, return_counts=True)
        self.per_batch, self.rows_per_group, self.seed = per_batch, rows_per_group, seed
        self.batches_per_pass = max(1, len(self.counts) // per_batch)
        self._shuffled: tuple[int, np.ndarray] | None = None

    def batch(self, position: int) -> np.ndarray:
        lap, index = divmod(position, self.batches_per_pass)
        if self._shuffled is None or self._shuffled[0] != lap:
            self._shuffled = lap, seeded(*self.seed, "order", lap).permutation(len(self.counts))
        groups = self._shuffled[1].take(index * self.per_batch + np.arange(self.per_batch), mode="wrap")
        rng = seeded(*self.seed, "rows", position)
        picks = [np.resize(rng.permutation(self.counts[group]), self.rows_per_group) for group in groups]
        return self.rows[(self.starts[groups, None] + picks).ravel()]


class BatchRows(NamedTuple):
    step: int
    slot: int  # which of the step's batches, over all ranks and accumulation
    rows: dict[str, np.ndarray]
