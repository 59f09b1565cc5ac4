"""The types and ranges of the settings. Their values and meanings are in `conf/`."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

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


Share = Annotated[float, Field(ge=0, le=1)]
Range = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], AfterValidator(_ascending)]
UnitRange = Annotated[tuple[Share, Share], AfterValidator(_ascending)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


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


class Data(Settings):
    name: str
    root: UserPath | None
    domain: Domain | None
    real_clear: UserPath | None
    real_hazy: UserPath | None
    labels: Labels
    real_labels: Labels
    test_size: PositiveInt | None
    test_share: Share
    validation_share: Annotated[float, Field(gt=0, lt=1)]
    seed: Seed
    protocol: Protocol


class Trunk(Settings):
    name: str
    weights: str
    blocks: Literal[4, 5]
    last_stride: Literal[1, 2]


class BatchShape(Settings):
    vehicles: Annotated[int, Field(ge=2)]
    images_per_vehicle: Annotated[int, Field(ge=2, le=1024)]
    real_images: PositiveInt

    def vehicles_of(self, stream: str, streams: Collection[str]) -> int:
        """P, for one of the training `streams` whose labels are used."""
        leads = stream == "synthetic" or "synthetic" not in streams
        return self.vehicles if leads else max(2, self.real_images // self.images_per_vehicle)


class Augmentation(Settings):
    zoom: Annotated[float, Field(ge=1)]
    flip: Share
    erase: Share
    brightness: Share
    colour_cast: Share
    blur: NonNegativeFloat


class Phase(Settings):
    share: PositiveFloat
    streams: tuple[Stream, ...]


class SchedulePlan(Settings):
    phases: Annotated[tuple[Phase, ...], Field(min_length=1)]
    restart_learning_rate: bool


class Optimizer(Settings):
    lr: PositiveFloat
    new_layer_factor: PositiveFloat
    weight_decay: NonNegativeFloat
    warmup: Annotated[float, Field(ge=0, lt=1)]
    decay: Literal["stepwise", "cosine"]


class Method(Settings):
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

    @property
    def labelled_streams(self) -> tuple[Stream, ...]:
        return tuple(stream for stream in self.streams if self.real_labels or stream == "synthetic")


class Execution(Settings):
    accelerator: Literal["auto", "cpu", "cuda", "gpu"]
    devices: Literal[1]
    num_nodes: Literal[1]
    precision: Literal["auto", "bf16-mixed", "32-true"]
    enable_progress_bar: bool


class Train(Settings):
    seed: Seed
    output_dir: UserPath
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
    method: Method
    schedule: SchedulePlan
    optimizer: Optimizer
    trainer: Execution
    logger: dict[str, Any]


class Evaluate(Settings):
    checkpoint: UserPath
    output_dir: UserPath
    data: Data
    haze: Haze
    trainer: Execution


class Synthesize(Settings):
    source: UserPath
    output_dir: UserPath
    depth: UserPath | None
    labels: Labels
    seed: Seed
    haze: Haze


class AssembleFVRID(Settings):
    index: UserPath
    veriwild: UserPath
    vehicle1m: UserPath
    output_dir: UserPath
