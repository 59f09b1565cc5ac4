"""What the API takes and gives. OpenAPI describes it from these."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from rvsl.settings import FalseAlarmRate, Top


def _numbers(box: Any) -> Any:
    text = ",".join(map(str, box)) if isinstance(box, list) else box
    return text.strip("[]").split(",") if isinstance(text, str) else text


Box = Annotated[tuple[float, float, float, float], BeforeValidator(_numbers)]


class Filter(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    cameras: list[str] | None = Field(None, description="Keep to these cameras.")
    after: str | None = Field(None, description="Keep to passes from this time on, written as the gallery writes it.")
    before: str | None = None
    top: Top | None = Field(None, description="How many passes. The default is that of `serve`.")
    token: str | None = Field(None, exclude=True, description="In place of the Authorization header.")


class Options(Filter):
    false_alarm_rate: FalseAlarmRate | None = Field(None, description="The default is that of `serve`.")
    box: Box | None = Field(None, description="The vehicle in each image, in pixels: left,top,width,height.")
    one_vehicle: bool = Field(False, description="Whether all images show one vehicle.")
    format: Literal["rows", "csv", "page"] = Field("rows", description="`page` adds each row's id and answers.")


class Facts(BaseModel):
    """Those that the gallery has."""

    path: str
    camera_id: str | None = None
    track_id: str | None = None
    time: str | None = None


class Sighting(Facts):
    id: str


class Match(Facts):
    """A row of matches.csv."""

    query: str
    rank: int
    distance: float
    same_vehicle: bool | None


class Answer(BaseModel):
    number: int
    same: bool
    first: str
    second: str
    vehicle: int
    disputed: bool
    uploaded: bool


class Status(BaseModel):
    model: str
    ready: bool
    images: int
    embedded: int
    waiting: int
    newest: int = Field(description="Grows with every new or changed file.")
    cameras: list[str]
    example_time: str
    no_verdict: str
    skipped: list[str]
    error: str
