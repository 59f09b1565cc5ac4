"""The types and ranges of the settings. Their values and meanings are in `conf/`."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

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
    model_validator,
)

from rvsl.errors import UserError
from rvsl.run_files import checkpoint_file

Stream = Literal["synthetic", "real_clear", "real_hazy"]
Domain = Literal[Stream, "rendered"]
Weather = Literal["clear", "hazy"]
AdversarialLoss = Literal["saturating", "non_saturating", "least_squares"]
AveragePrecision = Literal["step", "trapezoid"]
Labels = Literal["auto", "folders", "names", "none"]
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


Share = Annotated[float, Field(ge=0, le=1)]
Range = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], AfterValidator(_ascending)]
UnitRange = Annotated[tuple[Share, Share], AfterValidator(_ascending)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
UserPath = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(lambda path: path.expanduser().resolve())]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Protocol(Settings):
    same_camera: Literal["dropped", "kept"]
    average_precision: AveragePrecision
    one_per_vehicle: Literal["query", "gallery"]
    trials: Annotated[int, Field(ge=1, le=1000)]


class Haze(Settings):
    beta: Range
    airlight: UnitRange
    ramp: UnitRange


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
    weights: Annotated[str, BeforeValidator(_not_blank)] = "random"
    blocks: Literal[4, 5] = 5
    last_stride: Literal[1, 2] = 2
    ibn: bool = False


class BatchShape(Settings):
    vehicles: Annotated[int, Field(ge=2)]
    images_per_vehicle: Annotated[int, Field(ge=1, le=1024)]
    real_images: PositiveInt
    accumulate: PositiveInt

    def vehicles_of(self, stream: str, streams: Collection[str]) -> int:
        """P, for one of RVSL's training `streams` whose labels are used."""
        leads = stream == "synthetic" or "synthetic" not in streams
        return self.vehicles if leads else max(2, self.real_images // self.images_per_vehicle)


class Augmentation(Settings):
    zoom: Annotated[float, Field(ge=1)]
    shift: Share
    flip: Share
    erase: Share
    brightness: Share
    contrast: Share
    colour_cast: Share
    blur: NonNegativeFloat


class Phase(Settings):
    share: PositiveFloat
    streams: tuple[Stream, ...] = STREAMS  # RVSL's
    lr: PositiveFloat = 1  # multiplies the learning rate
    freeze: NonNegativeInt = 0  # how many of the trunk's blocks
    rendered: bool = False  # whether rendered vehicles join in
    mined: bool = False  # whether identities are mined as it starts, and join in


class SchedulePlan(Settings):
    phases: Annotated[tuple[Phase, ...], Field(min_length=1)]
    restart_learning_rate: bool


class Optimizer(Settings):
    name: Literal["adam", "sgd", "nesterov"]
    lr: PositiveFloat
    new_layer_factor: PositiveFloat
    weight_decay: NonNegativeFloat
    warmup: Annotated[float, Field(ge=0, lt=1)]
    decay: Literal["stepwise", "cosine"]
    milestones: tuple[Share, ...]
    gamma: Share


class RVSLMethod(Settings):
    kind: Literal["rvsl"]
    name: str
    streams: tuple[Stream, ...]
    real_labels: bool
    encoder_blocks: Literal[1, 2, 3, 4]
    decoder_width: PositiveInt
    decoder: Literal["text", "figure"]
    loss_embedding: Literal["after_neck", "before_neck"]
    adversarial: AdversarialLoss
    discriminator_lr: PositiveFloat
    triplet_margin: NonNegativeFloat
    weights: dict[str, NonNegativeFloat]


class PlusMethod(Settings):
    kind: Literal["plus"]
    name: str
    streams: tuple[Stream, ...]
    real_labels: bool
    weights: dict[str, NonNegativeFloat]
    temperature: PositiveFloat
    proxy_scale: PositiveFloat
    proxy_margin: NonNegativeFloat
    cluster_distance: Share
    whitening: Annotated[float, Field(ge=0, lt=1)]
    hazy_share: Share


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


class SupervisedMethod(Settings):
    kind: Literal["supervised", "dehazer"]
    name: str
    network: str
    arguments: dict[str, bool | int | float]
    losses: dict[str, LossTerm]
    side_inputs: tuple[Literal["cameras", "views", "masks", "renders", "unlabelled images"], ...]
    rendered_vehicles: PositiveInt | None
    mining: Mining | None


class TrainingSetting(Settings):
    name: str
    images: tuple[Literal["synthetic_clear", "synthetic_hazy", "real_clear", "real_hazy"], ...]
    dehaze: bool


class Execution(Settings):
    accelerator: Literal["auto", "cpu", "cuda", "gpu"]
    devices: Annotated[int, Field(ge=1, le=64)]
    num_nodes: PositiveInt
    precision: Literal["auto", "bf16-mixed", "32-true"]
    compile: bool = False
    activation_checkpointing: bool
    checkpoint_minutes: NonNegativeFloat
    enable_progress_bar: bool


class Train(Settings):
    seed: Seed
    output_dir: UserPath
    resume: UserPath | None
    init: UserPath | None
    false_match_rate: Annotated[float, Field(gt=0, le=0.1)]
    sweep: bool
    study: str | None
    scale_name: str
    steps: PositiveInt | None
    epochs: PositiveInt
    validations: PositiveInt
    image_size: Annotated[int, Field(ge=32, le=2048, multiple_of=16)]
    workers: NonNegativeInt | None
    data: Data
    haze: Haze
    batch: BatchShape
    augmentation: Augmentation
    trunk: Trunk
    method: Annotated[RVSLMethod | PlusMethod | SupervisedMethod, Field(discriminator="kind")]
    setting: TrainingSetting
    schedule: SchedulePlan
    optimizer: Optimizer
    trainer: Execution
    logger: dict[str, Any]

    @property
    def resumes_from_checkpoint(self) -> bool:
        return self.resume is not None and checkpoint_file(self.resume, "last").exists()

    @property
    def streams(self) -> tuple[Stream, ...]:
        """The domains that the run trains on, where the data has them."""
        if not isinstance(self.method, SupervisedMethod):
            return self.method.streams
        if self.method.kind == "dehazer":
            return ("synthetic",)
        return tuple(stream for stream in STREAMS if any(images.startswith(stream) for images in self.setting.images))

    @property
    def labelled_streams(self) -> tuple[Stream, ...]:
        """Those of `streams` whose labels it may read."""
        reads_all = isinstance(self.method, SupervisedMethod) or self.method.real_labels
        return tuple(stream for stream in self.streams if reads_all or stream == "synthetic")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        method = self.method
        if method.kind != "supervised" and self.setting.name != "all":
            raise ValueError(f"setting={self.setting.name} is for the compared methods; leave it out for {method.name}")
        pairs = not isinstance(method, SupervisedMethod) or any(
            "triplet" in term.loss for term in method.losses.values()
        )
        if pairs and self.batch.images_per_vehicle < 2:
            raise ValueError(
                f"{method.name} compares a vehicle's images, so batch.images_per_vehicle must be 2 or more"
            )
        return self


class Search(Settings):
    checkpoint: UserPath | None
    gallery: UserPath
    query: UserPath
    output_dir: UserPath
    top: Annotated[int, Field(ge=1, le=10_000)]
    false_alarm_rate: Annotated[float, Field(ge=0.001, le=0.5)]
    approximate: bool
    index_dir: UserPath | None
    trainer: Execution


class Export(Settings):
    checkpoint: UserPath
    int8: UserPath | None
    output_dir: UserPath


class Dehaze(Settings):
    checkpoint: UserPath
    source: UserPath
    output_dir: UserPath
    trainer: Execution


class Evaluate(Settings):
    checkpoint: UserPath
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
