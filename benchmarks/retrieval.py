"""Time scoring, re-ranking and approximate search on made-up embeddings.

python benchmarks/retrieval.py score|rerank|search

Vehicles and their images are Gaussian, and the variance of dimension i is 1 / i.
"""

import resource
import sys
import time

import numpy as np

import rvsl
from rvsl.retrieval.index import VectorIndex


def embeddings(count: int, width: int, per_vehicle: int) -> tuple[np.ndarray, np.ndarray]:
    rng, ids = np.random.default_rng(0), np.arange(count) % (count // per_vehicle)
    vectors = 0.7 * rng.standard_normal((count, width), np.float32)
    centres = rng.standard_normal((count // per_vehicle, width), np.float32)
    for start in range(0, count, 10_000):
        vectors[start : start + 10_000] += centres[ids[start : start + 10_000]]
    vectors /= np.sqrt(np.arange(1, width + 1, dtype=np.float32))
    return vectors, ids


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def score() -> None:
    vectors, ids = embeddings(14_218, 2048, 14)
    arguments = vectors[:1000], vectors[1000:], ids[:1000], ids[1000:]

    def full_sort() -> float:
        distances = (vectors[1000:] ** 2).sum(axis=1) - 2 * vectors[:1000] @ vectors[1000:].T
        hits = ids[1000:][distances.argsort(axis=1)] == ids[:1000, None]
        return float(
            ((hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1) * hits).sum(axis=1) / hits.sum(axis=1)).mean()
        )

    ours, plain = (min(timed(*call)[1] for _ in range(3)) for call in ((rvsl.score, *arguments), (full_sort,)))
    print(f"1,000 x 13,218 x 2,048: {ours:.2f} s, {plain / ours:.1f} times as fast as a full sort in NumPy")


def rerank() -> None:
    vectors, ids = embeddings(130_000, 256, 13)
    scores, seconds = timed(rvsl.score, vectors[:10_000], vectors[10_000:], ids[:10_000], ids[10_000:], rerank=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"re-rank 10,000 + 120,000 x 256: {seconds:.0f} s, peak {peak:.1f} GB, mAP {scores['mAP']:.3f}")


def search() -> None:
    vectors, _ = embeddings(1_001_000, 256, 13)
    index, queries = VectorIndex(256), vectors[:1000]
    index.add(vectors[1000:])
    print(f"1,000,000 x 256: learning the approximate index took {timed(index.prepare_approximate)[1]:.0f} s")
    (_, exact), slow = timed(index.search, queries, 10)
    (_, found), fast = min(
        (timed(index.search, queries, 10, approximate=True) for _ in range(3)), key=lambda run: run[1]
    )
    recall = (found[:, :, None] == exact[:, None]).any(axis=2).mean()
    print(
        f"1,000 queries at once: exact {slow:.2f} s, approximate {slow / fast:.0f} times as fast, recall@10 "
        f"{recall:.3f}"
    )
    slow, fast = (
        sum(timed(index.search, query[None], 10, flag)[1] for query in queries[:20]) for flag in (False, True)
    )
    print(f"one query at a time: exact {slow / 20 * 1000:.0f} ms, approximate {slow / fast:.0f} times as fast")


if __name__ == "__main__":
    {"score": score, "rerank": rerank, "search": search}[sys.argv[1]]()
