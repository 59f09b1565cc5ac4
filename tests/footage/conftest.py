import numpy as np
import pytest
from PIL import Image

from benchmarks.filming import film, painted, traffic, write_mot

SIZE = (240, 144)


@pytest.fixture(scope="session")
def pictures():
    rng = np.random.default_rng(0)
    return [Image.fromarray(rng.integers(256, size=(3, 3, 3), dtype=np.uint8)).resize((40, 40)) for _ in range(8)]


@pytest.fixture(scope="session")
def boxes():
    """Three vehicles, two of them at once."""
    return traffic([1, 4, 30], SIZE, 20)


@pytest.fixture(scope="session")
def frames(boxes, pictures):
    return list(painted(boxes, pictures, SIZE))


@pytest.fixture
def video(frames, boxes, tmp_path):
    write_mot(boxes, tmp_path / "cam1.txt")
    return film(tmp_path / "videos/cam1.mp4", frames)
