"""Where a step stands in its run: which phase it is in, how far the learning rate has come, when to validate."""

import math
from bisect import bisect_right
from itertools import accumulate

from rvsl.settings import Optimizer, Phase, SchedulePlan


class Schedule:
    """Phases stretched over `steps` batches. It keeps no state: every answer follows from the step."""

    def __init__(self, plan: SchedulePlan, steps: int, validations: int) -> None:
        self.plan, self.steps = plan, steps
        shares = list(accumulate(phase.share for phase in plan.phases))
        self.boundaries = [0, *(round(steps * share / shares[-1]) for share in shares)]
        self.mining_steps = {start for start, phase in zip(self.boundaries, plan.phases, strict=False) if phase.mined}
        marks = {index * steps // validations for index in range(validations + 1)}
        self.validation_steps = sorted((marks | self.mining_steps) - {0})

    def phase_index(self, step: int) -> int:
        return bisect_right(self.boundaries, step) - 1

    def phase(self, step: int) -> Phase:
        return self.plan.phases[self.phase_index(step)]

    def progress(self, step: int) -> float:
        """How much of the learning-rate cycle is over, in [0, 1)."""
        if not self.plan.restart_learning_rate:
            return step / self.steps
        index = self.phase_index(step)
        start, stop = self.boundaries[index : index + 2]
        return (step - start) / (stop - start)

    def epoch_from(self, step: int) -> range:
        """The steps from this one to the next validation."""
        return range(step, next((stop for stop in self.validation_steps if stop > step), step))


def learning_rate(progress: float, optimizer: Optimizer, phase: Phase) -> float:
    """The learning rate as a share of its peak: a linear rise from 1 %, then the decay."""
    warmup = optimizer.warmup if phase.warmup is None else phase.warmup
    if progress < warmup:
        return phase.lr * (0.01 + 0.99 * progress / warmup)
    if optimizer.decay == "cosine":
        start = max(warmup, optimizer.hold)
        cosine = (1 + math.cos(math.pi * max(0, progress - start) / (1 - start))) / 2
        return phase.lr * (optimizer.floor + (1 - optimizer.floor) * cosine)
    milestones = optimizer.milestones if phase.milestones is None else phase.milestones
    return phase.lr * optimizer.gamma ** sum(progress >= milestone for milestone in milestones)
