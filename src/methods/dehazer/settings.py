"""A dehazer's settings. It is a compared method that learns from the synthetic pairs, and embeds nothing."""

from typing import TYPE_CHECKING, Any

from rvsl.methods.supervised.settings import SupervisedSettings
from rvsl.settings import Idle, Stream, Train

if TYPE_CHECKING:
    from pandas import DataFrame


class DehazerSettings(SupervisedSettings):
    takes_setting, retrieves, phase_fields = False, False, ()

    def trained_streams(self, run: Train) -> tuple[Stream, ...]:
        return ("synthetic",)

    def build(self, run: Train, table: "DataFrame") -> tuple[Any, Any]:
        from rvsl.methods.dehazer.module import DehazerModule, PairsDataModule

        data = PairsDataModule(table, images=["synthetic_hazy"], **run.data_arguments())
        options = self.model_dump(include={"name", "network", "arguments", "losses"})
        return DehazerModule(data.vehicles, **options, **run.module_arguments()), data

    def idle_keys(self, run: Train) -> Idle:
        yield from super().idle_keys(run)
        keys = "trunk.name trunk.blocks trunk.last_stride trunk.ibn false_match_rate"
        yield keys + " trunk.weights" * (run.trunk.weights != "random"), f"{self.name} has no backbone to embed with"

    def data_problems(self, run: Train, table: "DataFrame") -> list[str]:
        problems = super().data_problems(run, table)
        if not (table.split.str.startswith("val") & table.domain.isin(["synthetic", "real_clear"])).any():
            problems.append("A dehazer validates on clear images, and none could be held out. Add labelled ones.")
        return problems
