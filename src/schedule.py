"""Where a step stands in its run: which streams train, how far the learning rate has come, when to validate."""

import math
from bisect import bisect_right
from collections.abc import Collection
from itertools import accumulate

from rvsl.settings import STREAMS, SchedulePlan, Stream

# The released recipe multiplies the rate by 0.6 at epochs 20, 30, 45 and every 15 after, of 200.
_MILESTONES = [epoch / 200 for epoch in (20, *range(30, 200, 15))]


class Schedule:
    """Phases stretched over `steps` batches. It keeps no state: every answer follows from the step."""

    def __init__(self, plan: SchedulePlan, steps: int, streams: Collection[Stream], validations: int) -> None:
        self.plan, self.steps = plan, steps
        self.streams = tuple(stream for stream in STREAMS if stream in streams)
        self.rounds = min(validations, steps)
        shares = list(accumulate(phase.share for phase in plan.phases))
        self.boundaries = [0, *(round(steps * share / shares[-1]) for share in shares)]

    def streams_at(self, step: int) -> tuple[Stream, ...]:
        """The streams that train at `step`. Without the synthetic one there is nothing to wait for, and all do."""
        if "synthetic" not in self.streams:
            return self.streams
        named = self.plan.phases[self._phase(step)].streams
        return tuple(stream for stream in self.streams if stream in named or stream == "synthetic")

    def progress(self, step: int) -> float:
        """How much of the learning-rate cycle is over, in [0, 1)."""
        if not self.plan.restart_learning_rate:
            return step / self.steps
        phase = self._phase(step)
        start, stop = self.boundaries[phase : phase + 2]
        return (step - start) / (stop - start)

    def round_steps(self, index: int) -> range:
        """The steps between one validation and the next. Lightning runs each round as an epoch."""
        return range(index * self.steps // self.rounds, (index + 1) * self.steps // self.rounds)

    def _phase(self, step: int) -> int:
        return bisect_right(self.boundaries, step) - 1


def generator_rate(progress: float, warmup: float, decay: str) -> float:
    """The generators' learning rate as a share of its peak: a linear rise from 1 %, then the decay."""
    if progress < warmup:
        return 0.01 + 0.99 * progress / warmup
    if decay == "cosine":
        return (1 + math.cos(math.pi * (progress - warmup) / (1 - warmup))) / 2
    return 0.6 ** bisect_right(_MILESTONES, progress)


def discriminator_rate(progress: float) -> float:
    """The discriminators' learning rate as a share of its peak: flat, then linearly to zero over the second half."""
    return min(1.0, 2 * (1 - progress))
