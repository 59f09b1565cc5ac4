from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, euclidean_distances

import rvsl

LINE = np.arange(1.0, 13.0)[:, None]


def test_hits_at_ranks_one_and_three():
    arguments = [[0.0]], LINE[:4], ["a"], ["a", "b", "a", "c"]
    expected = {"mAP": 5 / 6, "rank1": 1, "rank5": 1, "rank10": 1, "mINP": 2 / 3, "queries": 1}
    assert rvsl.score(*arguments) == pytest.approx(expected | {"queries_without_match": 0})
    assert rvsl.score(*arguments, average_precision="trapezoid")["mAP"] == pytest.approx(0.7917, abs=5e-5)


def test_cmc_and_queries_without_a_match():
    scores = rvsl.score(np.zeros((5, 1)), LINE, [1, 5, 6, 11, 99], range(1, 13))
    assert [scores[f"rank{rank}"] for rank in (1, 5, 10)] == [0.25, 0.5, 0.75]
    assert scores["mAP"] == pytest.approx((1 + 1 / 5 + 1 / 6 + 1 / 11) / 4)
    assert (scores["queries"], scores["queries_without_match"]) == (5, 1)


def test_the_camera_rule_drops_only_the_same_vehicle_on_the_same_known_camera():
    assert rvsl.score([[0.0]], LINE[:3], ["a"], ["a", "b", "a"], [1], [1, 1, 2])["mAP"] == 0.5
    assert rvsl.score([[0.0]], LINE[:3], ["a"], ["a", "b", "a"], [""], ["", "", "2"])["mAP"] == pytest.approx(5 / 6)


def test_ids_are_text_and_unknown_ones_match_nothing():
    scores = rvsl.score([[0.0], [0.0]], LINE[:3], ["007", ""], ["7", "", "007"])
    assert (scores["mAP"], scores["queries_without_match"]) == (pytest.approx(1 / 3), 1)


def test_collapsed_embeddings_gain_nothing_from_the_gallerys_order():
    assert rvsl.score(np.ones((1, 4)), np.ones((10, 4)), [0], range(10))["mAP"] == pytest.approx(0.1)


@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 40), st.integers(1, 200))
def test_scores_equal_scikit_learn_for_any_chunk_size(seed, queries, gallery_size, chunk):
    rng = np.random.default_rng(seed)
    query, gallery = rng.normal(size=(queries, 6)), rng.normal(size=(gallery_size, 6))
    query_ids, query_cameras = rng.integers(4, size=(2, queries))
    gallery_ids, gallery_cameras = rng.integers(4, size=(2, gallery_size))
    gallery_ids[0], gallery_cameras[0] = query_ids[0], 9
    expected = []
    for point, vehicle, camera in zip(query, query_ids, query_cameras, strict=True):
        kept = (gallery_ids != vehicle) | (gallery_cameras != camera)
        hits, distances = gallery_ids[kept] == vehicle, np.linalg.norm(gallery[kept] - point, axis=1)
        if hits.any():
            ranks = np.flatnonzero(hits[distances.argsort()]) + 1
            expected.append([average_precision_score(hits, -distances), ranks[0] <= 5, len(ranks) / ranks[-1]])
    with mock.patch("rvsl.retrieval.arrays.CHUNK_PAIRS", chunk):
        scores = rvsl.score(query, gallery, query_ids, gallery_ids, query_cameras, gallery_cameras)
    assert [scores["mAP"], scores["rank5"], scores["mINP"]] == pytest.approx(np.mean(expected, axis=0))
    assert scores["queries_without_match"] == queries - len(expected)


def test_autocast_does_not_round_the_distances():
    query, gallery = torch.tensor([[1.0, 0.0]]), torch.tensor([[1.0, 0.51], [1.0, 0.5]])
    with torch.autocast("cpu", torch.bfloat16):
        assert rvsl.score(query, gallery, list(torch.tensor([1])), torch.tensor([0, 1]))["mAP"] == 1


def test_the_metric_equals_one_call():
    embeddings = torch.randn(40, 8, generator=torch.Generator().manual_seed(0))
    vehicles, cameras, is_query = torch.arange(40) % 7 - 1, torch.arange(40) % 3, torch.arange(40) < 9
    metric = rvsl.RetrievalScores()
    for rows in torch.arange(40).split(6):
        metric.update(embeddings[rows], vehicles[rows], is_query[rows], cameras[rows])
    ids = [None if vehicle < 0 else vehicle for vehicle in vehicles.tolist()]
    expected = rvsl.score(embeddings[:9], embeddings[9:], ids[:9], ids[9:], cameras[:9], cameras[9:])
    assert {name: value.item() for name, value in metric.compute().items()} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0.0]], [[1.0]], [1], [2]), "No query has a match"),
        (([[0.0]], [[1.0]], [1], [1], [0], [0]), "No query has a match"),
        (([[0.0]], [[1.0]], [1], [1], [0]), "both query_cameras and gallery_cameras"),
        (([[0.0]], [[1.0]], [1, 2], [1]), "query_ids has shape"),
        (([[0.0]], [[1.0, 2.0]], [1], [1]), "dimensions"),
        (([0.0], [[1.0]], [1], [1]), "one embedding per row"),
        (([[0.0]], [[1.0], [np.nan]], [1], [1, 1]), "Row 1 of the gallery"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(rvsl.UserError, match=message):
        rvsl.score(*arguments)


def test_a_product_large_enough_for_numpy_scores_as_scikit_learn_does():
    rng, ids = np.random.default_rng(0), np.arange(4352) % 256
    vectors = (rng.normal(size=(256, 1024))[ids] + 4 * rng.normal(size=(4352, 1024))).astype(np.float32)
    distances = euclidean_distances(vectors[:256].astype(float), vectors[256:].astype(float))
    expected = np.mean([average_precision_score(ids[256:] == row, -distances[row]) for row in range(256)])
    assert 0.05 < expected < 0.95
    assert rvsl.score(vectors[:256], vectors[256:], ids[:256], ids[256:])["mAP"] == pytest.approx(expected, abs=1e-4)


def test_no_row_matches_itself():
    vectors, ids = np.random.default_rng(0).normal(size=(40, 8)), np.arange(40) // 4
    # With a camera for each row, the camera rule drops just that row.
    expected = rvsl.score(vectors, vectors, ids, ids, range(40), range(40))
    assert expected["rank1"] < 0.3
    assert rvsl.score(vectors, vectors, ids, ids) == pytest.approx(expected)
    assert rvsl.score(vectors, vectors[::-1] * (1 + 1e-7), ids, ids[::-1]) == pytest.approx(expected)


@pytest.mark.parametrize(
    "written",
    [["1", "2", "7"], [1.0, 2.0, 7.0], ["1.0", "2.0", "7.0"], np.array([b"1", b"2", b"7"]), pd.array([1, 2, 7])],
)
def test_a_label_is_the_same_in_any_type(written):
    query, gallery = [[0.0]], [[1.0], [2.0], [3.0]]
    # The first image is the query's own camera, and the second another vehicle.
    assert rvsl.score(query, gallery, [7], [7, 0, 7], [1], written)["mAP"] == 0.5
    assert rvsl.score(query, gallery, [7], written)["mAP"] == pytest.approx(1 / 3)
    assert rvsl.score(query, gallery, [7], pd.array(["007", pd.NA, "7"]))["mAP"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("ids", [["2.02618E+11"], [2.0261812345678e17], np.array([20261812345], np.float32)])
def test_rounded_ids_are_refused(ids):
    with pytest.raises(rvsl.UserError, match="round"):
        rvsl.score([[0.0]], [[1.0]], ids, ids)
