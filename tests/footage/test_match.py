import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.filming import film, painted, traffic, write_mot
from rvsl.gallery.pairing import Side, _Reach, pair_passes
from tests.footage.conftest import SIZE
from tests.helpers import command, edited, failure, trained


def cameras(seed, count, shared, noise=0.5):
    """The first `shared` rows of each side are the same vehicles, which crowd around a few models."""
    rng = np.random.default_rng(seed)
    vehicles = rng.normal(size=(12, 32))[rng.integers(12, size=2 * count)] + rng.normal(size=(2 * count, 32))
    seconds, rows = rng.uniform(0, 5 * count, 2 * count), [np.arange(count), np.r_[:shared, count : 2 * count - shared]]
    return [
        Side(
            (vehicles[own] + rng.normal(size=32) + noise * rng.normal(size=(count, 32))).astype(np.float32),
            seconds[own] + delay,
        )
        for own, delay in zip(rows, (0, rng.normal(60, 8, count)), strict=True)
    ]


@pytest.mark.parametrize(
    ("shared", "noise", "least"), [(160, 0.5, 0.95), (40, 0.5, 0.85), (160, 1.0, 0.3), (0, 0.5, 0)]
)
@pytest.mark.parametrize("window", [None, (0, 200)])
def test_the_stated_share_of_false_pairs_holds(shared, noise, least, window):
    found = [pair_passes(*cameras(seed, 200, shared, noise), window, 0.05) for seed in range(10)]
    right = np.array([((pairs.a == pairs.b) & (pairs.a < shared)).sum() for pairs in found])
    counts = np.array(list(map(len, found)))
    assert ((counts - right) / counts.clip(min=1)).mean() <= (0.05 if shared else 0.1)
    assert right.mean() >= least * shared


@given(st.integers(0, 999), st.integers(3, 40), st.floats(-50, 70), st.floats(0, 100))
def test_pairs_are_one_to_one_and_within_the_window(seed, count, low, width):
    first, second = cameras(seed, count, count // 2)
    pairs = pair_passes(first, second, (low, low + width), 1)
    assert pairs.a.is_unique
    assert pairs.b.is_unique
    assert (np.abs(second.seconds[pairs.b] - first.seconds[pairs.a] - low - width / 2) <= width / 2 + 1e-5).all()


def test_open_pairings_by_hand():
    # 0 reaches the first two, 10 the last two, and 20 the last.
    reach = _Reach(np.array([0.0, 10, 20]), np.array([5.0, 15, 25]), (0, 15))
    assert reach.still_open(pd.DataFrame({"a": [1, 0, 2], "b": [1, 0, 2]})).tolist() == [5, 2, 1]


def test_from_two_videos_to_pairs_in_two_commands(cars, tiny_stock, tmp_path):
    """The README's path. Vehicles 0 and 1 pass only north, and 12 and 13 only south."""
    pictures = [Image.open(path) for path in cars[cars.domain == "synthetic"].path[::4]]
    for camera, first, delay in (("north", 0, 1), ("Süd", 2, 31)):
        boxes = traffic([delay + 8 * (first + place) for place in range(12)], SIZE, 20)
        film(tmp_path / f"videos/{camera}.mp4", painted(boxes, pictures[first:], SIZE))
        write_mot(boxes.assign(id=-1), tmp_path / f"boxes/{camera}.txt")
    source = f"source={tmp_path}/videos", f"detections={tmp_path}/boxes"
    assert command("extract", *source, "start=2026-01-31T07:45:00", f"output_dir={tmp_path}/passes") == (0, "")
    given = f"gallery={tmp_path}/passes/manifest.csv", "cameras=[north,Süd]", f"output_dir={tmp_path}/pairs"
    assert command("match", *given, "max_seconds=60") == (0, "")
    pairs = pd.read_csv(tmp_path / "pairs/pairs.csv").sort_values("track_a")
    assert list(pairs)[:4] == ["track_a", "track_b", "seconds", "distance"]
    assert (pairs.track_a.tolist(), pairs.track_b.tolist()) == (list(range(3, 13)), list(range(1, 11)))
    assert pairs.seconds.tolist() == pytest.approx([3] * 10, abs=0.11)
    page = (tmp_path / "pairs/pairs.html").read_text()
    assert (page.count("data:image/jpeg"), page.count("<svg")) == (20, 1)
    assert command("match", *given, "min_seconds=100") == (0, "")
    assert pd.read_csv(tmp_path / "pairs/pairs.csv").empty
    data = "data=manifest", f"data.root={tmp_path}/passes/manifest.csv"
    trained(tmp_path / "run", *data, "trunk.name=test_vit", "image_size=32", "steps=2")


def test_what_cannot_be_matched_is_refused_before_the_model_loads(manifest, tmp_path):
    for overrides, message in [
        (["cameras=[c1,c9]"], "no camera 'c9'. Choose from c1, c2, c3, c4"),
        (["cameras=[c1,c1]"], "c1 twice"),
        (["cameras=[c1,c2]", "max_seconds=9"], "needs times"),
        (["cameras=[c1,c2]", "min_seconds=10", "max_seconds=9"], "more than max_seconds"),
    ]:
        assert message in failure("match", f"gallery={manifest}", *overrides)
    partly = edited(manifest, tmp_path, lambda rows: rows.assign(time=["", *range(1, len(rows))]))
    assert "these have no time" in failure("match", f"gallery={partly}", "cameras=[c1,c2]", "max_seconds=9")
