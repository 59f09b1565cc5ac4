"""The types and ranges of the settings. Their meanings and the recipes' values are in `conf/`."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    model_serializer,
)

from rvsl.errors import UserError
from rvsl.registry import find
from rvsl.run_files import checkpoint_file

if TYPE_CHECKING:
    from pandas import DataFrame

Stream = Literal["synthetic", "real_clear", "real_hazy"]
Domain = Literal[Stream, "rendered"]
Weather = Literal["clear", "hazy"]
AdversarialLoss = Literal["saturating", "non_saturating", "least_squares"]
AveragePrecision = Literal["step", "trapezoid"]
Labels = Literal["auto", "folders", "names", "none"]
Idle = Iterator[tuple[str, str]]  # keys, separated by spaces, and why they do nothing
ONE_POOL = "batch.real_images", "it is for RVSL, whereas this method draws all of its images as batch.vehicles"
STREAMS: tuple[Stream, ...] = get_args(Stream)
DOMAINS: tuple[Domain, ...] = get_args(Domain)


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("give the lower bound first")
    return bounds


def _not_blank(text: Any) -> Any:
    if isinstance(text, str) and not text.strip():
        raise ValueError("it is empty, as an unset shell variable leaves it. Give a path, or leave the key out")
    return text


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
Cameras = Annotated[tuple[Text, ...], BeforeValidator(_listed)]
Top = Annotated[int, Field(ge=1, le=10_000)]
FalseAlarmRate = Annotated[float, Field(ge=0.001, le=0.5)]
Share = Annotated[float, Field(ge=0, le=1)]
Warmup = Annotated[float, Field(ge=0, lt=1)]
Range = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], AfterValidator(_ascending)]
UnitRange = Annotated[tuple[Share, Share], AfterValidator(_ascending)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
UserPath = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(lambda path: path.expanduser().resolve())]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Protocol(Settings):
    same_camera: Literal["dropped", "kept"] = "dropped"
    average_precision: AveragePrecision = "step"
    one_per_vehicle: Literal["query", "gallery"] = "query"
    trials: Annotated[int, Field(ge=1, le=1000)] = 1


class Haze(Settings):
    beta: Range = (1, 5)
    airlight: UnitRange = (0.4, 1)
    ramp: UnitRange = (0.25, 0.5)


class Columns(Settings):
    """A manifest's own name for each of our columns."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: str | None = None
    vehicle_id: str | None = None
    camera_id: str | None = None
    domain: str | None = None
    split: str | None = None
    hazy_path: str | None = None
    depth_path: str | None = None
    mask_path: str | None = None
    view: str | None = None
    track_id: str | None = None
    time: str | None = None

    def named(self) -> dict[str, str]:
        return self.model_dump(exclude_none=True)


class Data(Settings):
    name: str
    root: UserPath | None
    domain: Domain | None
    real_clear: UserPath | None
    real_hazy: UserPath | None
    labels: Labels
    real_labels: Labels
    columns: Columns = Columns()
    shared_ids: bool | None = None
    test_size: PositiveInt | None
    test_share: Share
    validation_share: Annotated[float, Field(gt=0, lt=1)]
    seed: Seed
    protocol: Protocol
    asked: frozenset[str] = Field(frozenset(), exclude=True)  # the overridden keys, some of which only data can refuse

    def refuse(self, key: str, reason: str) -> None:
        """Stop if the user set `key`, or a key below it, which on this data has no effect."""
        if given := sorted(own for own in self.asked if f"{own}.".startswith(f"{key}.")):
            raise UserError(f"{given[0]} has no effect: {reason}. Leave it out.")


class Trunk(Settings):
    name: str
    weights: Annotated[str, BeforeValidator(_not_blank)] = "pretrained"
    blocks: Literal[4, 5] = 5
    last_stride: Literal[1, 2] = 2
    ibn: bool = False

    def with_random_weights(self) -> Self:
        return self.model_copy(update={"weights": "random"})


class BatchShape(Settings):
    vehicles: Annotated[int, Field(ge=2)] = 16
    images_per_vehicle: Annotated[int, Field(ge=1, le=1024)] = 4
    real_images: PositiveInt = 18
    accumulate: PositiveInt = 1

    def vehicles_of(self, stream: str, streams: Collection[str]) -> int:
        """The most vehicles that a batch takes from one of RVSL's training `streams` whose labels are used."""
        leads = stream == "synthetic" or "synthetic" not in streams
        return self.vehicles if leads else max(2, self.real_images // self.images_per_vehicle)


class Augmentation(Settings):
    zoom: Annotated[float, Field(ge=1)] = 1
    shift: Share = 0.04
    flip: Share = 0.5
    erase: Share = 0.5
    brightness: Share = 0
    contrast: Share = 0
    colour_cast: Share = 0
    blur: NonNegativeFloat = 0
    downscale: Annotated[float, Field(ge=1, le=32)] = 1


class Phase(Settings):
    share: PositiveFloat
    streams: tuple[Stream, ...] = STREAMS  # RVSL's
    lr: PositiveFloat = 1  # multiplies the learning rate
    freeze: NonNegativeInt = 0  # how many of the backbone's blocks
    rendered: bool = False  # whether rendered vehicles join in
    mined: bool = False  # whether identities are mined as it starts, and join in
    rate_factors: dict[str, PositiveFloat] | None = None  # multiply the rate of weights whose names match, as "*.bias"
    warmup: Warmup | None = None  # in place of the optimiser's
    milestones: tuple[Share, ...] | None = None  # likewise

    @model_serializer(mode="wrap")
    def _without_unset(self, dump: Any) -> dict[str, Any]:
        """A run's key hashes its phases, so an unused field must leave no trace."""
        return {name: value for name, value in dump(self).items() if value is not None}


class SchedulePlan(Settings):
    phases: Annotated[tuple[Phase, ...], Field(min_length=1)] = (Phase(share=1),)
    restart_learning_rate: bool = False


class Optimizer(Settings):
    name: Literal["adam", "adamw", "sgd", "nesterov"] = "adam"
    lr: PositiveFloat = 3.5e-4
    new_layer_factor: PositiveFloat = 1
    weight_decay: NonNegativeFloat = 5e-4
    clip_norm: PositiveFloat | None = None
    warmup: Warmup = 0
    decay: Literal["stepwise", "cosine"] = "stepwise"
    milestones: tuple[Share, ...] = ()
    gamma: Share = 0.1
    hold: Warmup = 0
    floor: Share = 0


class MethodSettings(Settings):
    """The `method` keys, and all that shared code needs to know of a method. By default it reads every label."""

    takes_setting: ClassVar[bool] = True  # whether `setting=` chooses its images
    retrieves: ClassVar[bool] = True  # whether it is scored by ranking a gallery
    adapts: ClassVar[bool] = False  # whether it can train with no labels at all
    phase_fields: ClassVar[tuple[str, ...]] = ()  # which it follows, of streams, freeze, rendered and mined
    kind: str
    name: str

    def build(self, run: "Train", table: "DataFrame") -> tuple[Any, Any]:
        """The LightningModule and its data module. Import them here, so that a misspelt key need not wait for torch."""
        raise NotImplementedError

    def trained_streams(self, run: "Train") -> tuple[Stream, ...]:
        """The domains that it trains on, where the data has them."""
        return tuple(stream for stream in STREAMS if any(images.startswith(stream) for images in run.setting.images))

    def labelled_streams(self, run: "Train") -> tuple[Stream, ...]:
        """Those of them whose labels it may read."""
        return self.trained_streams(run)

    def recipe_problems(self, run: "Train") -> list[str]:
        return []

    def idle_keys(self, run: "Train") -> Idle:
        yield ONE_POOL

    def data_problems(self, run: "Train", table: "DataFrame") -> list[str]:
        labelled, needed = self.labelled_streams(run), run.batch.vehicles if run.batch.images_per_vehicle > 1 else 2
        if (vehicles := training_vehicles(table, labelled)) >= needed:
            return []
        return [
            f"Too few identities: a batch takes {needed} vehicles, and {vehicles} are left for training in "
            f"{' and '.join(labelled)} after validation and test. Add vehicles or lower batch.vehicles."
        ]


def training_vehicles(table: "DataFrame", streams: Collection[str]) -> int:
    return len(set(table.vehicle_id[(table.split == "train") & table.domain.isin(streams)]) - {""})


def _by_kind(values: Any) -> Any:
    return find("method", values.get("kind", "")).model_validate(values) if isinstance(values, dict) else values


class TrainingSetting(Settings):
    name: str
    images: tuple[Literal["synthetic_clear", "synthetic_hazy", "real_clear", "real_hazy"], ...]
    dehaze: bool


class Execution(Settings):
    accelerator: Literal["auto", "cpu", "cuda", "gpu"]
    devices: Annotated[int, Field(ge=1, le=64)]
    num_nodes: PositiveInt
    precision: Literal["auto", "bf16-mixed", "16-mixed", "32-true"]
    compile: bool = False
    activation_checkpointing: bool
    checkpoint_minutes: NonNegativeFloat
    enable_progress_bar: bool


class OneDevice(Execution):
    devices: PositiveInt | tuple[NonNegativeInt]  # type: ignore[assignment]

    @property
    def device(self) -> str:
        """As in Lightning, a list holds a GPU's number."""
        return f"cuda:{self.devices[0]}" if isinstance(self.devices, tuple) else self.accelerator


class TrainerFlags(Execution):
    model_config = ConfigDict(extra="allow")

    @property
    def flags(self) -> dict[str, Any]:
        """The further keys, which are Lightning's own."""
        return self.model_extra or {}


class Train(Settings):
    seed: Seed
    output_dir: UserPath
    resume: UserPath | None
    init: UserPath | None
    false_match_rate: Annotated[float, Field(gt=0, le=0.1)]
    sweep: bool
    study: str | None
    scale_name: str
    control_name: str | None = None
    steps: PositiveInt | None
    epochs: PositiveInt
    max_epochs: PositiveInt | None = None
    validations: PositiveInt
    image_size: Annotated[int, Field(ge=32, le=2048, multiple_of=16)]
    workers: NonNegativeInt | None
    data: Data
    haze: Haze
    batch: BatchShape
    augmentation: Augmentation
    trunk: Trunk
    method: Annotated[SerializeAsAny[MethodSettings], BeforeValidator(_by_kind)]
    setting: TrainingSetting
    schedule: SchedulePlan
    optimizer: Optimizer
    trainer: TrainerFlags
    logger: dict[str, Any]
    callbacks: dict[str, dict[str, Any]] = {}

    @property
    def resumes_from_checkpoint(self) -> bool:
        return self.resume is not None and checkpoint_file(self.resume, "last").exists()

    @property
    def is_dry_run(self) -> bool:
        return bool(self.trainer.flags.get("fast_dev_run"))

    def data_arguments(self) -> dict[str, Any]:
        """What every data module takes."""
        names = "image_size steps epochs max_epochs validations schedule batch haze augmentation seed workers"
        return {name: getattr(self, name) for name in names.split()} | {"protocol": self.data.protocol}

    def module_arguments(self) -> dict[str, Any]:
        """What every LightningModule takes."""
        trunk = self.trunk.with_random_weights() if self.init or self.resumes_from_checkpoint else self.trunk
        return {"trunk": trunk} | {
            name: getattr(self, name) for name in ("image_size", "optimizer", "false_match_rate")
        }

    def loss_problems(self, weights: Mapping[str, float], compares_pairs: bool) -> list[str]:
        problems = [] if any(weights.values()) else ["every loss term has the weight 0, so nothing would be learnt"]
        if compares_pairs and self.batch.images_per_vehicle < 2:
            problems.append("this method compares a vehicle's images, so batch.images_per_vehicle must be 2 or more")
        return problems


class GallerySettings(Settings):
    checkpoint: UserPath | None
    gallery: UserPath
    columns: Columns = Columns()
    index_dir: UserPath | None
    output_dir: UserPath
    trainer: OneDevice


class Search(GallerySettings):
    query: UserPath
    box: tuple[float, float, PositiveFloat, PositiveFloat] | None
    one_vehicle: bool
    cameras: Annotated[Cameras, Field(min_length=1)] | None
    after: Text | None
    before: Text | None
    top: Top
    false_alarm_rate: FalseAlarmRate
    approximate: bool


class Match(GallerySettings):
    cameras: Annotated[Cameras, Field(min_length=2, max_length=2)]
    min_seconds: float | None
    max_seconds: float | None
    false_pair_rate: Annotated[float, Field(ge=0.001, le=1)]


class Serve(GallerySettings):
    output_dir: UserPath | None  # type: ignore[assignment]
    host: Annotated[Text, Field(min_length=1)]
    port: Annotated[int, Field(ge=0, le=65535)]
    token: Annotated[Text, Field(pattern=r"^[A-Za-z0-9_.~-]+$")] | None
    top: Top
    false_alarm_rate: FalseAlarmRate


class Extract(Settings):
    source: UserPath
    detections: UserPath | None
    classes: Annotated[tuple[Text, ...], BeforeValidator(_listed), Field(min_length=1)] | None
    first_frame: Literal[0, 1] | None
    detector: Annotated[str, BeforeValidator(_not_blank)]
    detector_size: Annotated[int, Field(ge=128, le=2160)]
    looks_per_second: Annotated[float, Field(gt=0, le=240)]
    start: Text | dict[Text, Text] | None
    fps: Annotated[float, Field(gt=0, le=1000)] | None
    crops: Annotated[int, Field(ge=1, le=1000)]
    output_dir: UserPath
    trainer: OneDevice


class Export(Settings):
    checkpoint: UserPath
    int8: UserPath | None
    output_dir: UserPath


class Dehaze(Settings):
    checkpoint: UserPath
    source: UserPath
    output_dir: UserPath
    trainer: OneDevice


class Evaluate(Settings):
    checkpoint: UserPath | None
    rerank: bool
    workers: NonNegativeInt | None
    output_dir: UserPath
    data: Data
    haze: Haze
    trainer: Execution


class Synthesize(Settings):
    source: UserPath
    output_dir: UserPath
    depth: UserPath | None
    labels: Labels
    columns: Columns = Columns()
    seed: Seed
    haze: Haze


class AssembleFVRID(Settings):
    index: UserPath
    veriwild: UserPath
    vehicle1m: UserPath
    output_dir: UserPath


class Report(Settings):
    runs: UserPath
    output_dir: UserPath


class Dashboard(Settings):
    entity: str
    project: str
    output_dir: UserPath
