"""The settings of RVSL+, and what it needs of the data."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveFloat

from rvsl.methods.semi_supervised import SemiSupervisedSettings
from rvsl.settings import ONE_POOL, Idle, Share, Train, training_vehicles

if TYPE_CHECKING:
    from pandas import DataFrame


class PlusSettings(SemiSupervisedSettings):
    phase_fields = ("mined",)
    temperature: PositiveFloat
    proxy_scale: PositiveFloat
    proxy_margin: NonNegativeFloat
    cluster_distance: Share
    whitening: Annotated[float, Field(ge=0, lt=1)]
    hazy_share: Share

    def build(self, run: Train, table: "DataFrame") -> tuple[Any, Any]:
        from rvsl.methods.rvsl_plus.data import PlusDataModule
        from rvsl.methods.rvsl_plus.module import RVSLPlus

        of_data = {"streams", "real_labels", "hazy_share"}
        data = PlusDataModule(table, **self.model_dump(include=of_data), **run.data_arguments())
        options = self.model_dump(exclude={"kind", *of_data})
        reduced = self.cluster_distance and data.unlabelled.empty and not self.real_labels
        options["name"] += ", real labels" * self.real_labels + ", no unlabelled images" * bool(reduced)
        return RVSLPlus(data.vehicles, len(data.unlabelled), **options, **run.module_arguments()), data

    def recipe_problems(self, run: Train) -> list[str]:
        odd = sorted(self.weights.keys() ^ {"contrastive", "proxy"})
        problems = [f"method.weights.{name}: {self.name} has just the terms contrastive and proxy" for name in odd]
        return problems + super().recipe_problems(run)

    def idle_keys(self, run: Train) -> Idle:
        yield ONE_POOL
        for term, keys in (("contrastive", "method.temperature"), ("proxy", "method.proxy_scale method.proxy_margin")):
            if not self.weights.get(term):
                yield keys, "its term has the weight 0"
        if self.cluster_distance and not any(phase.mined for phase in run.schedule.phases):
            yield "method.cluster_distance", "no phase has `mined: true`"

    def data_problems(self, run: Train, table: "DataFrame") -> list[str]:
        """It repeats vehicles to fill a batch, so it needs only two."""
        labelled = self.labelled_streams(run)
        if (real := set(labelled) - {"synthetic"}) and not training_vehicles(table, real):
            return ["method.real_labels=true, but no real training image has a label. Leave it out, or label some."]
        if training_vehicles(table, labelled) >= 2:
            return []
        return [
            f"Fewer than 2 labelled vehicles are left for training in {' and '.join(labelled)}. Add labelled clear "
            "images or, if your labelled images are hazy, set method.real_labels=true."
        ]
