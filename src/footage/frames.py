"""Reading a clip: a video, or a folder of frames."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from PIL import Image

from rvsl.data.images import MAX_PIXELS, load_rgb, load_thumbnail
from rvsl.errors import UserError, some_of
from rvsl.parallel import parallel_map

USUAL_RATE = 10  # frames a second, for following vehicles where the rate is unknown
_CUT = 5  # grey levels by which most of a picture changes when it shows another scene


class Frame(NamedTuple):
    number: int  # from 0
    seconds: float  # since the first frame; NaN where unknown
    image: Callable[[], Image.Image]  # Most frames are never looked at.


class Video:
    """A video file.

    Attributes:
        count: its frames as the header has them, and once it has been read as they were found; 0 if unknown.
        problem: what was wrong with it, once it has been read.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.problem, self.duration = path, "", 0.0
        try:
            with self._open() as container:
                if not container.streams.video:
                    raise UserError(f"{path} holds no picture")
                stream = container.streams.video[0]
                average = stream.duration and stream.average_rate  # That of a bare stream is only a default.
                self.rate, self.count = float(average or stream.guessed_rate or 25), stream.frames
                ticks = max(stream.duration or 0, self.count * (container.format.name == "avi"))
                whole = (container.duration or 0) / av.time_base - 2 * (len(container.streams) > 1)  # Sound may go on.
                self.promised = float(ticks * stream.time_base) or whole
                if stream.cctx.width * stream.cctx.height > MAX_PIXELS:
                    raise UserError(f"{path} has frames of more than {MAX_PIXELS:,} pixels")
            with closing(self.frames()) as frames:
                first = next(frames, None)
        except av.FFmpegError as error:
            raise UserError(f"{path} cannot be read as a video ({error.strerror})") from error
        if first is None:
            raise UserError(f"{path} has no frame that can be decoded")
        self.size = first.image().size

    def sizes(self, frames: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.size, (len(frames), 2))

    def scenes(self, frames: np.ndarray) -> np.ndarray:
        return np.zeros(len(frames), int)

    def frames(self) -> Generator[Frame]:
        """Upright, at their own timestamps. It reads on past damage."""
        number, seconds, origin, length, damage = -1, 0.0, None, 0.0, list[float]()
        with self._open() as container:
            stream = container.streams.video[0]
            stream.cctx.thread_type = "AUTO"
            untimed = container.format.name == "avi"  # It stores no time for a frame, only the frames' order.
            for frame in _decoded(container, stream):
                if frame is None or frame.is_corrupt:
                    damage.append(seconds)
                if frame is None:
                    continue
                ticks = frame.dts if untimed else frame.pts
                expected = seconds + (number >= 0) / self.rate
                own = None if ticks is None else float(ticks * stream.time_base)
                if own is not None and (origin is None or own - origin < seconds):  # The clock starts, or is reset.
                    origin = own - expected
                seconds = expected if own is None or origin is None else own - origin
                if seconds > expected + 2 / self.rate and self._skips_data:
                    damage.append(expected)
                number = max(number + 1, round(seconds * self.rate)) if damage else number + 1
                length = float((frame.duration or 0) * stream.time_base) or 1 / self.rate
                yield Frame(number, seconds, partial(self._upright, frame))
        self.count, self.duration = number + 1, seconds + length
        if self.duration < self.promised - max(0.5, 3 * length):
            self.problem = f"{self.path} ends after {self.duration:.1f} of its {self.promised:.1f} s"
        elif damage:
            self.problem = f"{self.path} is damaged at {some_of(sorted({round(time) for time in damage}))} s"

    @cached_property
    def _skips_data(self) -> bool:
        """What tells a hole from a variable frame rate is only in FFmpeg's log, which is off by default."""
        level = av.logging.get_level()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            with av.logging.Capture(local=False) as errors, self._open() as container, suppress(av.FFmpegError):
                deque(container.demux(video=0), 0)
                return any(name == container.format.name for _, name, _ in errors)
            return True
        finally:
            av.logging.set_level(level)

    def _open(self) -> Any:
        # A playlist under a video's name must not make us fetch anything.
        return av.open(str(self.path), options={"protocol_whitelist": "file"})

    def _upright(self, frame: av.VideoFrame) -> Image.Image:
        image = Image.fromarray(frame.to_ndarray(format="rgb24")).rotate(frame.rotation, expand=True)
        return image.resize(getattr(self, "size", image.size))  # A stream may change its size.


def _decoded(container: Any, stream: Any) -> Iterator[av.VideoFrame | None]:
    """None stands for damage."""
    try:
        for packet in container.demux(stream):
            try:
                yield from [None] * packet.is_corrupt + packet.decode()
            except av.FFmpegError:
                yield None
    except av.FFmpegError:
        yield None


class Stills:
    """A folder of frames. They may also be photographs of many places, between which no vehicle is followed."""

    def __init__(self, images: list[str], fps: float | None) -> None:
        self.images, self.fps, self.rate, self.count = images, fps or math.nan, fps or USUAL_RATE, len(images)
        self.duration, self._sizes, self._scenes = self.count / self.fps, np.ones((self.count, 2), int), []
        self.failures: dict[int, str] = {}
        scene, last, last_size = 0, np.zeros(1), None
        for number, result in enumerate(parallel_map(_glance, images, "Checking frames")):
            if isinstance(result, str):
                self.failures[number], self._sizes[number] = result, last_size or (1, 1)
            else:
                change, size = result[0] - last, result[1]
                scene += bool(size != last_size or np.median(np.abs(change - np.median(change))) > _CUT)
                last, last_size, self._sizes[number] = *result, size
            self._scenes.append(scene)
        self.problem = some_of(list(self.failures.values()), 3, "; ")

    def sizes(self, frames: np.ndarray) -> np.ndarray:
        return self._sizes[frames]

    def scenes(self, frames: np.ndarray) -> np.ndarray:
        return np.array(self._scenes)[frames]

    def frames(self) -> Iterator[Frame]:
        for number, path in enumerate(self.images):
            if number not in self.failures:
                yield Frame(number, number / self.fps, partial(load_rgb, path))


def _glance(path: str) -> tuple[np.ndarray, tuple[int, int]] | str:
    try:
        thumbnail, size = load_thumbnail(path, 24)
    except UserError as error:
        return str(error)
    return np.asarray(thumbnail.convert("L"), float), size


Footage = Video | Stills
