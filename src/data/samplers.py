"""Which rows each step trains on. Every batch is a function of seed, step and rank alone."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from torch.utils.data import Sampler

from rvsl.schedule import Schedule
from rvsl.settings import Stream


def seeded(*keys: int | str) -> np.random.Generator:
    """A random stream of its own for each combination of keys."""
    return np.random.default_rng(list(repr(keys).encode()))


class GroupSampler:
    """Batches of P groups x K rows. Each pass visits the groups once, in a new order.

    With vehicles as the groups this is the P x K sampler; with each row a group of its own, a plain shuffle.
    A group with fewer than K rows repeats them, as does a set with fewer than P groups.
    """

    def __init__(self, groups: np.ndarray, per_batch: int, rows_per_group: int, seed: tuple[int | str, ...]) -> None:
        self.rows = groups.argsort(kind="stable")
        _, self.starts, self.counts = np.unique(groups[self.rows], return_index=True, return_counts=True)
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


class StepRows(NamedTuple):
    step: int
    rows: dict[Stream, np.ndarray]


class CombinedSampler(Sampler[StepRows]):
    """Interleave the streams: one batch of each that the step needs. Ranks take consecutive batches."""

    def __init__(
        self, samplers: Mapping[Stream, GroupSampler], schedule: Schedule, steps: range, rank: int, world_size: int
    ) -> None:
        self.samplers, self.schedule, self.steps = samplers, schedule, steps
        self.rank, self.world_size = rank, world_size

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[StepRows]:
        for step in self.steps:
            active = self.schedule.streams_at(step)
            # Each real stream is the other's reference for the discriminator, so they load together.
            needed = active if active == ("synthetic",) else self.schedule.streams
            position = step * self.world_size + self.rank
            yield StepRows(step, {stream: self.samplers[stream].batch(position) for stream in needed})
