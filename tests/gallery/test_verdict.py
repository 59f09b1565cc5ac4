"""The verdict on made-up embeddings, where the truth is known."""

import numpy as np
import pytest

from rvsl.gallery import verdict
from rvsl.gallery.index import VectorIndex
from rvsl.gallery.verdict import LookAlikes


def measured(gallery, order=None, tracks=None, cameras=None):
    index = VectorIndex(gallery.shape[1])
    index.add(gallery.astype(np.float32))
    known = (np.full(len(gallery), -1) if own is None else own for own in (tracks, cameras))
    return index, LookAlikes.measure(index, np.arange(len(gallery)) if order is None else order, None, *known)


def vehicles(rng, count):
    """They crowd around a few models, as real ones do."""
    return np.random.default_rng(0).normal(size=(12, 32))[rng.integers(12, size=count)] + rng.normal(size=(count, 32))


def rates(seed, count, frames, shuffled, rate):
    rng = np.random.default_rng(seed)
    present = vehicles(rng, count)
    gallery = present.repeat(frames, axis=0) + 0.3 * rng.normal(size=(count * frames, 32))
    index, look_alikes = measured(gallery, rng.permutation(len(gallery)) if shuffled else None)
    shares = []
    for sought in (vehicles(rng, 400), present):
        queries = (sought + 0.3 * rng.normal(size=sought.shape)).astype(np.float32)
        shares.append((index.search(queries, 1)[0][:, 0] < look_alikes.limits(queries, None, rate)).mean())
    return *shares, len(look_alikes.passes)


@pytest.mark.parametrize("rate", [0.05, 0.2])
@pytest.mark.parametrize(
    ("count", "frames", "shuffled"), [(50, 1, False), (800, 1, False), (80, 12, False), (80, 12, True)]
)
def test_the_rate_holds_for_each_query_and_present_vehicles_are_found(count, frames, shuffled, rate):
    flagged, found, passes = np.mean([rates(seed, count, frames, shuffled, rate) for seed in range(8)], axis=0)
    assert rate / 4 < flagged < 1.2 * rate
    assert found > 0.95
    assert passes == pytest.approx(count, rel=0.1)


def test_a_sample_stands_for_a_large_gallery(monkeypatch):
    monkeypatch.setattr(verdict, "PROBES", 200)
    flagged, found, _ = np.mean([rates(seed, 400, 10, False, 0.05) for seed in range(5)], axis=0)
    assert flagged < 0.06 < 0.95 < found


def test_copies_and_a_parked_vehicle_count_once():
    rng = np.random.default_rng(0)
    single = vehicles(rng, 100)
    parked = vehicles(rng, 1) + 0.05 * rng.normal(size=(300, 32))
    assert len(measured(np.vstack([single, single[:7]]))[1].passes) == 100
    assert len(measured(np.vstack([single, parked]))[1].passes) == pytest.approx(101, abs=5)


@pytest.mark.parametrize("count", [1, 2, 9, 100])
def test_identical_images_are_one_pass(count):
    assert len(measured(np.ones((count, 4)))[1].passes) == 1


def test_the_limit_by_hand():
    # 0.9 x 0.1 x 50 - 0.5 allows 4 false alarms: the fourth is at 0.4 of its background, and the eighth at 8.
    look_alikes = LookAlikes(np.arange(1.0, 51), np.full(50, 10.0), np.ones(50), np.zeros((50, 1), np.float32))
    assert look_alikes.limits(np.float32([[5], [100]]), None, 0.1) == pytest.approx([2, 8], rel=1e-3)


@pytest.mark.parametrize("cameras", [2, 5])
def test_vehicles_that_pass_every_camera_are_not_taken_for_look_alikes(cameras):
    shares = []
    for rng in map(np.random.default_rng, range(6)):
        sides = [vehicles(rng, 60 * cameras) for _ in range(cameras)]
        present = vehicles(rng, 100)
        gallery = np.vstack([np.vstack([present, own]) for own in sides])
        gallery += 0.3 * rng.normal(size=gallery.shape)
        tracks = np.arange(len(gallery))
        index, look_alikes = measured(gallery, None, tracks, tracks * cameras // len(gallery))
        queries = np.vstack([vehicles(rng, 400), present]) + 0.3 * rng.normal(size=(500, 32))
        flagged = index.search(queries, 1)[0][:, 0] < look_alikes.limits(queries.astype(np.float32), None, 0.05)
        shares.append((flagged[:400].mean(), flagged[400:].mean()))
    false_alarms, found = np.mean(shares, axis=0)
    assert false_alarms < 0.06
    assert found > 0.9
