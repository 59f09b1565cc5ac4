"""Time scoring, re-ranking and approximate search on made-up embeddings.

python benchmarks/retrieval.py [score|large|rerank|search ...]

Vehicles and their images are Gaussian, and the variance of dimension i is 1 / i.
"""

import sys

import numpy as np
import torch
from harness import in_fresh_process, peak_gigabytes, resident_gigabytes, seconds

import rvsl
from rvsl.gallery.index import VectorIndex


def embeddings(count: int, width: int, per_vehicle: int) -> tuple[np.ndarray, np.ndarray]:
    rng, ids = np.random.default_rng(0), np.arange(count) % (count // per_vehicle)
    vectors = rng.standard_normal((count, width), np.float32)
    vectors *= 0.7
    centres = rng.standard_normal((count // per_vehicle, width), np.float32)
    for start in range(0, count, 10_000):
        vectors[start : start + 10_000] += centres[ids[start : start + 10_000]]
    vectors /= np.sqrt(np.arange(1, width + 1, dtype=np.float32))
    return vectors, ids


def score() -> None:
    for queries, gallery, width in ((100, 1000, 256), (1000, 13_218, 2048)):
        vectors, ids = embeddings(queries + gallery, width, 14)
        for label, own in (("a good model", ids), ("a useless one", np.random.default_rng(0).permutation(ids))):
            arguments = vectors[:queries], vectors[queries:], own[:queries], own[queries:]
            product, ours, metric, plain = (
                seconds(function, *arguments, repeats=5) for function in (multiply, rvsl.score, as_metric, full_sort)
            )
            print(
                f"{queries:,} x {gallery:,} x {width:,}, {label}: {ours:.3f} s (as a Metric {metric:.3f} s), "
                f"{ours / product:.2f} times the product alone, {plain / ours:.2f} times as fast as a full sort"
            )


def multiply(query, gallery, *ids):
    return query @ gallery.T


def full_sort(query, gallery, query_ids, gallery_ids) -> float:
    hits = gallery_ids[((gallery**2).sum(axis=1) - 2 * query @ gallery.T).argsort(axis=1)] == query_ids[:, None]
    return ((hits.cumsum(axis=1) / np.arange(1, len(gallery) + 1) * hits).sum(axis=1) / hits.sum(axis=1)).mean()


def as_metric(query, gallery, query_ids, gallery_ids) -> None:
    metric = rvsl.RetrievalScores()
    for vectors, ids in ((query, query_ids), (gallery, gallery_ids)):
        metric.update(torch.from_numpy(vectors), torch.from_numpy(ids), torch.full((len(ids),), vectors is query))
    metric.compute()


def large() -> None:
    vectors, ids = embeddings(138_517, 2048, 14)
    rvsl.score(vectors[:2], vectors[:2], ids[:2], ids[:2])
    before = resident_gigabytes()
    taken = seconds(rvsl.score, vectors[:10_000], vectors[10_000:], ids[:10_000], ids[10_000:])
    print(f"10,000 x 128,517 x 2,048: {taken:.0f} s, {peak_gigabytes() - before:.2f} GB above the embeddings")


def rerank() -> None:
    vectors, ids = embeddings(130_000, 256, 13)
    taken = seconds(rvsl.score, vectors[:10_000], vectors[10_000:], ids[:10_000], ids[10_000:], rerank=True)
    print(f"re-rank 10,000 + 120,000 x 256: {taken:.0f} s, peak {peak_gigabytes():.1f} GB")


def search() -> None:
    vectors, _ = embeddings(1_001_000, 256, 13)
    index, queries = VectorIndex(256), vectors[:1000]
    index.add(vectors[1000:])
    print(f"1,000,000 x 256: learning the approximate index took {seconds(index.prepare_approximate):.0f} s")
    exact, found = (index.search(queries, 10, approximate)[1] for approximate in (False, True))
    print(f"recall@10 {(found[:, :, None] == exact[:, None]).any(axis=2).mean():.3f}")
    for some in (queries, queries[:1]):
        slow, fast = (seconds(index.search, some, 10, approximate, repeats=3) for approximate in (False, True))
        print(f"{len(some):,} queries at once: exact {slow:.3f} s, approximate {slow / fast:.0f} times as fast")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (score, large, rerank, search)}
    for name in sys.argv[1:] or parts:
        in_fresh_process(parts[name])
