from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import binomtest

import rvsl
from rvsl.gallery.index import VectorIndex
from rvsl.retrieval.ranking import Labelled
from rvsl.retrieval.reranking import reranked_distances
from rvsl.retrieval.scoring import QueryResults, bootstrap_interval
from rvsl.retrieval.threshold import calibrate, match_rates, rate_interval


def dense_reranking(points, queries):
    """The paper's formulas, with sets and full matrices."""
    distances = cdist(points, points, "sqeuclidean")
    distances /= distances.max(axis=1, keepdims=True)
    order = distances.argsort(axis=1)

    def reciprocal(i, k):
        return {j for j in order[i, : k + 1] if i in order[j, : k + 1]}

    encodings = np.zeros_like(distances)
    for i in range(len(points)):
        own = reciprocal(i, 20)
        halves = [reciprocal(j, 10) for j in own]
        members = list(own.union(*(half for half in halves if 3 * len(half & own) > 2 * len(half))))
        encodings[i, members] = np.exp(-distances[i, members]) / np.exp(-distances[i, members]).sum()
    encodings = encodings[order[:, :6]].mean(axis=1)
    first, second = encodings[:queries, None], encodings[None, queries:]
    jaccard = 1 - np.minimum(first, second).sum(axis=2) / np.maximum(first, second).sum(axis=2)
    return 0.7 * jaccard + 0.3 * distances[:queries, queries:]


@given(st.integers(0, 999), st.integers(1, 8), st.integers(1, 70), st.integers(50, 2000))
def test_sparse_reranking_equals_the_dense_formula(seed, queries, gallery, chunk):
    points = np.random.default_rng(seed).normal(size=(queries + gallery, 4))
    with mock.patch("rvsl.retrieval.arrays.CHUNK_PAIRS", chunk):
        measure = reranked_distances(*torch.from_numpy(points).split([queries, gallery]))
    sparse = torch.cat([measure(slice(row, row + 3)) for row in range(0, queries, 3)])
    assert sparse.numpy() == pytest.approx(dense_reranking(points, queries), abs=1e-6)


def test_score_reranks_only_on_request():
    rng = np.random.default_rng(0)
    ids = np.arange(120) % 12
    points = rng.normal(size=(12, 8))[ids] + 0.8 * rng.normal(size=(120, 8))
    arguments = points[:12], points[12:], ids[:12], ids[12:]
    dense = torch.from_numpy(dense_reranking(points, 12))
    assert rvsl.score(*arguments, rerank=True) == pytest.approx(
        rvsl.score(*arguments, distances=lambda *_: dense.clone())
    )
    assert rvsl.score(*arguments)["mAP"] != rvsl.score(*arguments, rerank=True)["mAP"]


@pytest.mark.parametrize("chunk", [1, 1000])
def test_the_threshold_by_hand(chunk, monkeypatch):
    monkeypatch.setattr("rvsl.retrieval.arrays.CHUNK_PAIRS", chunk)
    query = Labelled(torch.tensor([[0.0], [100.0]]), torch.tensor([0, 0]), torch.tensor([0, 0]))
    places = torch.tensor([0.1, 0.5, 2.5, 1, 2, 3, 4, 5])[:, None]
    gallery = Labelled(places, torch.tensor([0, 0, 0, 1, 2, 3, 4, -1]), torch.tensor([0, 1, 1, 0, 0, 0, 0, 0]))
    # Ten pairs show different vehicles, at 1, 2, 3, 4, 5 and 95 to 99. The camera rule leaves four true pairs.
    assert [calibrate(query, gallery, None, rate) for rate in (0.01, 0.1, 0.25)] == [1, 2, 3]
    rates = match_rates(query, gallery, None, 2)
    assert (rates["false_match_rate"], rates["true_match_rate"]) == (0.1, 0.25)


def test_a_rates_interval_counts_pairs_of_vehicles():
    def interval(vehicles, images, rate):
        side = Labelled(None, torch.arange(vehicles).repeat(images), None)
        return rate_interval(side, side, rate)

    assert interval(2, 30, 0) == pytest.approx((0, 0.975))  # one trial
    assert interval(5, 1, 0.2) == interval(5, 9, 0.2) == pytest.approx(binomtest(2, 10).proportion_ci())


def test_the_interval_counts_vehicles_and_not_queries():
    def interval(repeats):
        vehicles = torch.arange(400).repeat(repeats)
        return bootstrap_interval([QueryResults((vehicles % 2).double(), None, None, vehicles, len(vehicles))])

    assert interval(1) == pytest.approx((0.5 - 1.96 * 0.5 / 20, 0.5 + 1.96 * 0.5 / 20), abs=0.005)
    assert interval(9) == pytest.approx(interval(1))


def test_approximate_search_survives_saving_adding_and_removing():
    rng = np.random.default_rng(0)
    vectors = (
        (rng.normal(size=(1100, 1, 15)) + 0.2 * rng.normal(size=(1100, 10, 15))).reshape(-1, 15).astype(np.float32)
    )
    saved, index = VectorIndex(15), VectorIndex(15)
    saved.add(vectors[:10_500])
    saved.prepare_approximate()
    index.add(vectors[50:])
    index.restore_approximate(saved.approximate_arrays(), np.arange(10_500) >= 50)
    coarse = index.coarse
    for kept in (vectors[50:], vectors[300:]):
        index.remove(np.arange(index.exact.ntotal - len(kept)))
        expected = cdist(kept[::100], kept).argsort(axis=1)[:, :5]
        assert (index.search(kept[::100], 5)[1] == expected).all()
        assert (index.search(kept[::100], 5, approximate=True)[1] == expected).mean() > 0.95
        assert index.coarse is coarse
        assert len(index.links) == len(kept)
