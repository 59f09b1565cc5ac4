"""Time the mining of pairs among made-up embeddings, and check it against exact search on a sample.

python benchmarks/mining.py [COUNT]

Vehicles fall into 200 kinds, and each is seen by two of six cameras. As in real fog, most nearest neighbours are
look-alikes.
"""

import sys
import time

import numpy as np
from harness import peak_gigabytes

from rvsl.methods.rvsl_plus.mining import nearest_in_other_views

WIDTH, SAMPLE = 768, 1000


def embeddings(count: int) -> tuple[np.ndarray, np.ndarray]:
    rng, vectors = np.random.default_rng(0), np.empty((count, WIDTH), np.float32)
    spectrum = (10 + np.arange(WIDTH)) ** -0.5
    kinds = rng.standard_normal((200, WIDTH))
    for start in range(0, count, 10_000):
        own = vectors[start : start + 10_000]
        vehicles = kinds[rng.integers(200, size=len(own) // 2)] + 0.5 * rng.standard_normal((len(own) // 2, WIDTH))
        own[:] = (vehicles.repeat(2, axis=0) + rng.standard_normal(own.shape)) * spectrum
        own /= np.linalg.norm(own, axis=1, keepdims=True)
    return vectors, (rng.integers(6, size=count // 2).repeat(2) + np.arange(count) % 2) % 6


if __name__ == "__main__":
    vectors, views = embeddings(int(sys.argv[1]) if len(sys.argv) > 1 else 500_000)
    start = time.perf_counter()
    _, rows = nearest_in_other_views(vectors, views)
    taken, memory = time.perf_counter() - start, peak_gigabytes()
    sample = np.random.default_rng(0).permutation(len(vectors))[:SAMPLE]
    exact = np.vstack(
        [
            np.where(views[part, None] == views, -1, vectors[part] @ vectors.T).argpartition(-4, axis=1)[:, -4:]
            for part in np.array_split(sample, 20)
        ]
    )
    recall = (exact[:, :, None] == rows[sample, None]).any(axis=2).mean()
    print(f"{len(vectors):,} embeddings: {taken:.0f} s, {memory:.1f} GB, {recall:.1%} of exact search's neighbours")
    print(f"The nearest is the vehicle itself for {(rows[:, 0] == np.arange(len(rows)) ^ 1).mean():.0%}")
