"""Clustering points of 768 dimensions: time and peak memory, each in a process of its own."""

from collections.abc import Iterator

import numpy as np
from sklearn.cluster import KMeans

from .measure import Bench, isolated, peak_megabytes

HEADER = ["points", "ours, s", "`KMeans(n_init=10)`, s", "ratio", "ours, MB", "KMeans, MB", "ratio"]
HEADER += ["cost ratio"]
DIMENSIONS, K = 768, 20


def _run(bench: Bench, spread: float, is_ours: bool) -> tuple[float, float, float]:
    rng, model = np.random.default_rng(0), bench.model("clustering")
    points = rng.normal(size=(bench.size(10_000), DIMENSIONS))
    for cluster in range(K):
        points[cluster::K] += spread * rng.normal(size=DIMENSIONS)
    peer = KMeans(K, n_init=10, random_state=0)
    seconds, cost = bench.time(
        lambda: model.solve(points, k=K).cost if is_ours else peer.fit(points).inertia_, 1
    )
    return seconds, peak_megabytes("cpu"), cost


def rows(bench: Bench) -> Iterator[list[str]]:
    for name, spread in (("20 distinct Gaussians", 1.0), ("20 overlapping Gaussians", 0.2)):
        ours, theirs = (isolated(_run, bench, spread, is_ours) for is_ours in (True, False))
        seconds, memory, cost = zip(ours, theirs, np.divide(ours, theirs))
        figures = [f"{x:.0f}" if x > 99 else f"{x:.3g}" for x in (*seconds, *memory)]
        yield [name, *figures, f"{cost[-1]:.3f}"]
