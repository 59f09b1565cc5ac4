"""The rule that RVSL and RVSL+ share: the real streams' labels are not read unless `real_labels` asks for it."""

from pydantic import NonNegativeFloat

from rvsl.settings import MethodSettings, Stream, Train


class SemiSupervisedSettings(MethodSettings):
    takes_setting = False
    streams: tuple[Stream, ...]
    real_labels: bool
    weights: dict[str, NonNegativeFloat]

    def trained_streams(self, run: Train) -> tuple[Stream, ...]:
        return self.streams

    def labelled_streams(self, run: Train) -> tuple[Stream, ...]:
        return tuple(stream for stream in self.streams if self.real_labels or stream == "synthetic")

    def recipe_problems(self, run: Train) -> list[str]:
        return run.loss_problems(self.weights, compares_pairs=True)
