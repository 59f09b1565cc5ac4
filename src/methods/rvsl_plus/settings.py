"""The settings of RVSL+, and what it needs of the data."""

import logging
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveFloat

from rvsl.methods.semi_supervised import SemiSupervisedSettings
from rvsl.run_files import checkpoint_file
from rvsl.settings import ONE_POOL, Idle, Share, Train, training_vehicles

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)

_FEWEST_PASSES = 20


class PlusSettings(SemiSupervisedSettings):
    adapts, phase_fields = True, ("mined",)
    temperature: PositiveFloat
    proxy_scale: PositiveFloat
    proxy_margin: NonNegativeFloat
    cluster_distance: Share
    whitening: Annotated[float, Field(ge=0, lt=1)]
    hazy_share: Share
    rank: Annotated[int, Field(ge=0, le=256)] = 0
    bands: bool = False
    stock: bool = False

    def build(self, run: Train, table: "DataFrame") -> tuple[Any, Any]:
        from rvsl.checkpoint import read_checkpoint
        from rvsl.methods.rvsl_plus.data import PlusDataModule
        from rvsl.methods.rvsl_plus.module import RVSLPlus

        of_data = {"streams", "real_labels", "hazy_share"}
        data = PlusDataModule(table, **self.model_dump(include=of_data), **run.data_arguments())
        options = self.model_dump(exclude={"kind", "stock", *of_data})
        reduced = self.cluster_distance and data.unlabelled.empty and not self.real_labels
        options["name"] += ", real labels" * self.real_labels + ", no unlabelled images" * bool(reduced)
        options["name"] += ", reviewed pairs" if data.is_reviewed else ", no labels" * (not data.vehicles)
        source = checkpoint_file(run.output_dir, "last") if run.resumes_from_checkpoint else run.init
        if source and (header := read_checkpoint(source).header).network == "plus":
            options |= {"rank": 0, "bands": False} | header.arguments
        elif run.trunk.weights == "random":  # There is nothing to keep frozen.
            options["rank"] = 0
        model = RVSLPlus(data.vehicles, len(data.unlabelled), **options, **run.module_arguments())
        if not source and self.stock and model.start_from_stock():
            log.info("Starting from the stock model.")
        elif not source and not data.vehicles:
            log.warning("This recipe does not start from the stock model, and with no labels it will learn far less.")
        elif not source and self.stock:
            log.info("The stock model has another network, so this starts from the backbone alone.")
        return model, data

    def recipe_problems(self, run: Train) -> list[str]:
        odd = sorted(self.weights.keys() ^ {"contrastive", "proxy"})
        problems = [f"method.weights.{name}: {self.name} has just the terms contrastive and proxy" for name in odd]
        return problems + super().recipe_problems(run)

    def idle_keys(self, run: Train) -> Idle:
        yield ONE_POOL
        for term, keys in (("contrastive", "method.temperature"), ("proxy", "method.proxy_scale method.proxy_margin")):
            if not self.weights.get(term):
                yield keys, "its term has the weight 0"
        if run.init:
            yield "method.rank method.bands method.stock", "init= gives the network and its weights"
        if self.cluster_distance and not any(phase.mined for phase in run.schedule.phases):
            yield "method.cluster_distance", "no phase has `mined: true`"

    def data_problems(self, run: Train, table: "DataFrame") -> list[str]:
        """It repeats vehicles to fill a batch, so it needs only two."""
        from rvsl.data.table import is_reviewed

        labelled = self.labelled_streams(run)
        if (real := set(labelled) - {"synthetic"}) and not training_vehicles(table, real):
            return ["method.real_labels=true, but no real training image has a label. Leave it out, or label some."]
        rows, vehicles = (
            table[(table.split == "train") & table.domain.isin(self.streams)],
            training_vehicles(table, labelled),
        )
        # Labels under data.root were meant to be learnt from. Those of a further folder are a guess from its names.
        overlooked = run.data.root and training_vehicles(table, self.streams) and not is_reviewed(table)
        if len(rows) and not vehicles and not overlooked:
            return self._adaptation_problems(rows)
        if vehicles >= 2:
            return []
        return [
            f"Fewer than 2 labelled vehicles are left for training in {' and '.join(labelled)}. Add labelled clear "
            "images or, if your labelled images are hazy, set method.real_labels=true."
        ]

    def _adaptation_problems(self, rows: "DataFrame") -> list[str]:
        from rvsl.data.table import pass_numbers

        if (passes := pass_numbers(rows).max() + 1) < _FEWEST_PASSES:
            return [
                f"There are no labels and only {passes} passes, where adapting takes {_FEWEST_PASSES} or more. Add "
                "images, or search with the stock model as it is."
            ]
        return [] if self.weights.get("contrastive") else ["With no labels, method.weights.contrastive cannot be 0."]
