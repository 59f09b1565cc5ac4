"""The settings of a compared method: a network, and the losses on its outputs."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from rvsl.settings import ONE_POOL, Idle, MethodSettings, Settings, Share, Train

if TYPE_CHECKING:
    from pandas import DataFrame


class LossTerm(Settings):
    loss: Literal["identity", "triplet", "triplet_on_distances", "squared_norm", "mask", "charbonnier", "edge"]
    output: str
    target: Literal["vehicles", "cameras", "views", "masks", "clear"] = "vehicles"
    weight: NonNegativeFloat = 1
    smoothing: Share = 0
    margin: NonNegativeFloat | None = None


class Mining(Settings):
    anchor_angle: PositiveFloat
    member_angle: PositiveFloat
    limit: PositiveInt


class SupervisedSettings(MethodSettings):
    network: str
    arguments: dict[str, bool | int | float]
    losses: dict[str, LossTerm]
    side_inputs: tuple[Literal["cameras", "views", "masks", "renders", "unlabelled images"], ...]
    rendered_vehicles: PositiveInt | None
    mining: Mining | None

    @property
    def phase_fields(self) -> tuple[str, ...]:  # type: ignore[override]
        return "freeze", *["rendered"] * ("renders" in self.side_inputs), *["mined"] * bool(self.mining)

    def build(self, run: Train, table: "DataFrame") -> tuple[Any, Any]:
        from rvsl.methods.supervised.data import PoolDataModule
        from rvsl.methods.supervised.module import Supervised

        wanted = self.model_dump(include={"side_inputs", "rendered_vehicles"})
        data = PoolDataModule(table, images=run.setting.images, **wanted, **run.data_arguments())
        options = self.model_dump(include={"network", "arguments", "losses", "mining"}) | run.module_arguments()
        options |= {"name": self.name + (f", no {' or '.join(data.missing)}" if data.missing else "")}
        options |= {"cameras": data.cameras, "views": data.views, "masks": data.masks, "reduced": bool(data.missing)}
        return Supervised(data.vehicles, unlabelled=len(data.unlabelled), setting=run.setting.name, **options), data

    def recipe_problems(self, run: Train) -> list[str]:
        weights = {name: term.weight for name, term in self.losses.items()}
        return run.loss_problems(weights, compares_pairs=any("triplet" in term.loss for term in self.losses.values()))

    def idle_keys(self, run: Train) -> Idle:
        yield ONE_POOL
        for name, term in self.losses.items():
            for key, loss in (("smoothing", "identity"), ("margin", "triplet")):
                if loss not in term.loss:
                    yield f"method.losses.{name}.{key}", f"it is for the {loss} loss"
        if "renders" not in self.side_inputs:
            yield "method.rendered_vehicles", f"{self.name} reads no rendered vehicles"
        if not any(phase.mined for phase in run.schedule.phases):
            yield "method.mining", "no phase has `mined: true`"
