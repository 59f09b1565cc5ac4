import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rvsl.data.table import make_table
from rvsl.methods.rvsl_plus import mining
from rvsl.methods.rvsl_plus.adaptation import adapt
from rvsl.methods.rvsl_plus.passes import passes_of


def random(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def passes(count, **columns):
    return passes_of(make_table(pd.DataFrame({"path": ["none.jpg"] * count, "domain": "real_hazy", **columns})))


@given(st.integers(10, 60), st.integers(2, 5))
def test_pairs_equal_those_of_a_dense_search(count, cameras):
    vectors, views = F.normalize(random(count, 6, seed=count)), np.arange(count) % cameras
    cosines = (vectors @ vectors.T).masked_fill(torch.tensor(views[:, None] == views), -9)
    near, rows = cosines.topk(4)
    best = rows.gather(1, (2 * near - near.mean(dim=1)[rows]).argmax(dim=1, keepdim=True))[:, 0].tolist()
    expected = [[one, other] for one, other in enumerate(best) if one < other and best[other] == one]
    assert mining.mine_pairs(vectors.numpy(), views, 2).tolist() == expected


@pytest.mark.parametrize(("views", "distance", "pairs"), [([0, 1], 0.5, [[0, 1]]), ([0, 1], 0.3, []), ([0, 0], 1, [])])
def test_a_pair_needs_two_views_and_the_distance(views, distance, pairs):
    assert mining.mine_pairs(np.float32([[1, 0], [0.6, 0.8]]), np.array(views), distance).tolist() == pairs


def test_shortlists_find_what_exact_search_does(monkeypatch):
    vectors, views = F.normalize(random(600, 32).repeat(2, 1) + 0.5 * random(1200, 32, seed=1)), np.arange(1200) // 200
    exact = mining.nearest_in_other_views(vectors.numpy(), views)[1]
    monkeypatch.setattr(mining, "_EXACT_UP_TO", 0)
    rows = mining.nearest_in_other_views(vectors.numpy(), views)[1]
    assert (views[rows] != views[:, None]).all()
    assert (rows == exact).mean() > 0.95


def test_a_cameras_own_look_neither_misleads_the_pairs_nor_survives_the_whitening():
    look = torch.zeros(200, 16)
    look[100:, 0] = 8
    vectors = F.normalize(random(100, 16).repeat(2, 1) + 0.1 * random(200, 16, seed=1) + look - look.mean(dim=0))
    groups, pairs, covariance = adapt(vectors, passes(200, camera_id=["a"] * 100 + ["b"] * 100), torch.eye(16), 0.6, 1)
    assert (pairs[:, 1] - pairs[:, 0] == 100).sum() >= 95
    assert (groups[pairs[:, 0]] == groups[pairs[:, 1]]).all()
    assert covariance[0, 0] > 10 * covariance[1, 1]


def test_a_tracks_frames_are_one_group_and_one_cameras_tracks_are_never_paired():
    own = passes(23, camera_id="a", track_id=["1"] * 20 + ["2", "2", "3"], time=[str(22 - n) for n in range(23)])
    assert own.embedded.tolist() == [0, 5, 10, 15, 20, 21, 22]
    groups, pairs, _ = adapt(F.normalize(random(7, 8)), own, torch.eye(8), 0.6, 1)
    assert (groups.tolist(), len(pairs)) == ([0, 1, -1], 0)


def test_a_track_id_is_unique_only_within_its_camera():
    assert passes(4, camera_id=list("aabb"), track_id=["1", "1", "1", ""]).of_row.tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize(("times", "pairs"), [(["0", "5", "4", "9"], 0), (["0", "3", "4", "9"], 1), ([""] * 4, 1)])
def test_two_tracks_in_view_at_once_are_different_vehicles(times, pairs):
    own = passes(4, track_id=list("1122"), time=times)
    assert len(adapt(F.normalize(torch.ones(4, 8)), own, torch.eye(8), 0.6, 1).pairs) == pairs


@pytest.mark.parametrize("camera", ["", "gate"])
def test_without_two_cameras_far_and_near_crops_are_the_views(tmp_path, camera):
    paths = [str(tmp_path / f"{side}.png") for side in (90, 20, 30, 70)]
    for path, side in zip(paths, (90, 20, 30, 70), strict=True):
        Image.new("RGB", (side, side)).save(path)
    views = passes(4, path=paths, camera_id=camera).views
    assert views[0] == views[3] != views[1] == views[2]
