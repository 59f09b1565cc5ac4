"""Made-up footage, for the benchmarks and the tests: pictures of vehicles drive across a road."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pandas as pd
from PIL import Image

LANES = 3


def road(size: tuple[int, int]) -> Image.Image:
    grain = np.random.default_rng(0).integers(120, 150, (size[1] // 8, size[0] // 8), dtype=np.uint8)
    return Image.fromarray(grain).resize(size).convert("RGB")


def traffic(arrivals: Iterable[int], size: tuple[int, int], frames_across: int) -> pd.DataFrame:
    """MOT rows, with frames from 1, of vehicles that arrive at those frames. They use the lanes in turn."""
    side, rows = size[1] // LANES - 8, []
    for vehicle, (arrival, lane) in enumerate(
        zip(arrivals, pd.Series(arrivals).rank(method="first") % LANES, strict=True)
    ):
        lefts = np.linspace(-side / 2, size[0] - side / 2, frames_across).round().astype(int)
        rows += [
            (arrival + step, vehicle, left, 4 + int(lane) * (side + 8), side, side) for step, left in enumerate(lefts)
        ]
    return pd.DataFrame(rows, columns=["frame", "id", "left", "top", "width", "height"]).sort_values(["frame", "id"])


def painted(
    boxes: pd.DataFrame, pictures: list[Image.Image], size: tuple[int, int], count: int = 0
) -> Iterator[Image.Image]:
    ground, by_frame = road(size), boxes.groupby("frame").indices
    for frame in range(1, 1 + (count or boxes.frame.max() + 2)):
        image = ground.copy()
        for box in boxes.iloc[by_frame.get(frame, [])].itertuples():
            image.paste(pictures[box.id].resize((box.width, box.height)), (box.left, box.top))
        yield image


def film(
    file: Path, images: Iterable[Image.Image], rate: int = 10, seconds: list[float] | None = None, rotation: int = 0
) -> Path:
    """H.264, at a constant `rate` or at the given `seconds`. A player turns it by `rotation`, anticlockwise."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(file), "w", options={"movflags": "faststart"} if file.suffix == ".mp4" else {}) as container:
        stream = container.add_stream("libx264", rate, {"preset": "veryfast", "crf": "20"})
        tick = stream.cctx.time_base = Fraction(1, 1000 if seconds else rate)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_image(image.rotate(-rotation, expand=True))
            if not number:
                stream.cctx.width, stream.cctx.height = frame.width, frame.height
            frame.pts, frame.time_base = round(1000 * seconds[number]) if seconds else number, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file


def write_mot(boxes: pd.DataFrame, file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    boxes.assign(score=1, x=-1, y=-1, z=-1).to_csv(file, header=False, index=False)
    return file
