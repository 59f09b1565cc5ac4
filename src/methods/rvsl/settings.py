"""RVSL's settings, and what it needs of the data."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from rvsl.errors import UserError, some_of
from rvsl.methods.semi_supervised import SemiSupervisedSettings
from rvsl.registry import find
from rvsl.settings import AdversarialLoss, Idle, Train

if TYPE_CHECKING:
    from pandas import DataFrame

# Each stream's terms, with the released code's weights.
_REAL = {"render_consistency": 1, "embedding_consistency": 0.1, "adversarial": 0.05}
STREAM_TERMS: dict[str, dict[str, float]] = {
    "synthetic": {"identity": 1, "triplet": 1, "domain_transformation": 1, "pair_consistency": 0},
    "real_clear": _REAL | {"midc": 0.001, "colinear": 0.001},
    "real_hazy": _REAL | {"dark_channel": 0.0005, "total_variation": 0.002},
}
WEIGHTS = {name: weight for terms in STREAM_TERMS.values() for name, weight in terms.items()}
# STREAM_TERM, as in real_hazy_adversarial, multiplies a term's weight in one stream.
OWN_WEIGHTS = {*WEIGHTS, *(f"{stream}_{name}" for stream, terms in STREAM_TERMS.items() for name in terms)}
Embedding = Literal["after_neck", "before_neck"]


class RVSLSettings(SemiSupervisedSettings):
    phase_fields = ("streams",)
    encoder_blocks: Literal[1, 2, 3, 4]
    decoder_width: PositiveInt
    decoder: Literal["text", "figure"]
    loss_embedding: Embedding
    consistency_embedding: Embedding | None = None
    adversarial: AdversarialLoss
    discriminator_lr: PositiveFloat
    discriminator_width: PositiveInt = 64
    triplet_margin: NonNegativeFloat

    def build(self, run: Train, table: "DataFrame") -> tuple[Any, Any]:
        from rvsl.methods.rvsl.data import StreamsDataModule
        from rvsl.methods.rvsl.module import RVSL

        data = StreamsDataModule(table, streams=self.streams, real_labels=self.real_labels, **run.data_arguments())
        missing = " or ".join(stream.replace("_", " ") for stream in self.streams if stream not in data.present)
        options = self.model_dump(exclude={"kind", "streams", "real_labels"})
        options["name"] += f", no {missing} images" if missing else ""
        return RVSL(data.vehicles, **options, **run.module_arguments()), data

    def recipe_problems(self, run: Train) -> list[str]:
        problems = [f"method.weights.{name} is missing" for name in WEIGHTS if name not in self.weights]
        for name in self.weights.keys() - OWN_WEIGHTS:
            try:
                find("term", name)
            except UserError:
                problems.append(f"method.weights.{name} is neither a plugin's term nor one of {', '.join(WEIGHTS)}")
        return problems + super().recipe_problems(run)

    def idle_keys(self, run: Train) -> Idle:
        trained = {"synthetic"}.union(*(phase.streams for phase in run.schedule.phases)) & set(self.streams)
        used = {"identity", "triplet"} if self.real_labels else set()
        for name in WEIGHTS.keys() - used.union(*(STREAM_TERMS[stream] for stream in trained)):
            yield f"method.weights.{name}", "its stream is left out"
        for stream in STREAM_TERMS.keys() - trained:
            yield " ".join(f"method.weights.{stream}_{name}" for name in STREAM_TERMS[stream]), "its stream is left out"
        if trained == {"synthetic"}:
            yield "batch.real_images method.real_labels", "no real stream is trained on"
        if trained == {"synthetic"} or not self.weights.get("adversarial"):
            yield (
                "method.adversarial method.discriminator_lr method.discriminator_width",
                "there is no adversarial term",
            )
        if not self.weights.get("triplet"):
            yield "method.triplet_margin", "its term has the weight 0"

    def data_problems(self, run: Train, table: "DataFrame") -> list[str]:
        """Labelled streams that cannot fill a batch."""
        problems, labelled = [], self.labelled_streams(run)
        training = table[(table.split == "train") & table.domain.isin(labelled)]
        unlabelled = training.path[(training.vehicle_id == "") & (training.domain == "synthetic")].tolist()
        vehicles = training[training.vehicle_id != ""].groupby("domain").vehicle_id.nunique()
        if unlabelled:
            problems.append(f"Synthetic images need a vehicle_id: {some_of(unlabelled, 3)}. Or make them real_clear.")
        if vehicles.empty:
            problems.append(
                "No labelled clear images (domain 'synthetic') are left to train on. Add some or, if your labelled "
                "images are hazy, run experiment=rvsl_f, which learns from their labels."
            )
        elif set(vehicles.index) == {"synthetic"} != set(labelled):
            problems.append("This method learns from labelled real images, and there are none. Run experiment=rvsl.")
        for stream, count in vehicles.items():
            leads = stream == "synthetic" or "synthetic" not in vehicles
            if count < (needed := run.batch.vehicles if leads else 2):
                problems.append(
                    f"Too few identities: a batch takes {needed} {stream} vehicles, and {count} are left for training "
                    f"after validation and test. Add vehicles{' or lower batch.vehicles' * leads}."
                )
        return problems
