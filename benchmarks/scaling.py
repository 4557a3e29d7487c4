"""Time and peak memory from 100,000 to 1,000,000 elements, each size in a process of its own."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo.tasks.clustering.generators import gaussian_grid

from .measure import Bench, isolated, peak_megabytes

HEADER = ["task", "small, s", "large, s", "time ratio", "small, MB", "large, MB", "memory ratio"]
HEADER += ["the same, above the loaded process"]


def _instance(task: str, n: int) -> Any:
    rng = np.random.default_rng(0)
    if task == "coloring":
        u = rng.integers(n, size=5 * n)
        edges = np.stack([u, (u + rng.integers(1, n, size=5 * n)) % n])
        return Data(edge_index=torch.from_numpy(edges), num_nodes=n)
    if task == "clustering":
        return Data(x=torch.from_numpy(gaussian_grid(n, 10, 64, rng)), k=64)
    if task == "knapsack":
        return Data(x=torch.from_numpy(rng.random((n, 2))), capacity=n / 4)
    return rng.random(n if task == "sorting" else (n, 2))


def _run(bench: Bench, task: str, n: int, repeats: int) -> tuple[float, float, float]:
    model = bench.model(task)
    model.solve(_instance(task, 100))
    loaded = peak_megabytes(bench.device)
    instance = _instance(task, n)
    seconds = bench.time(lambda: model.solve(instance).valid, repeats)[0]
    return seconds, peak_megabytes(bench.device), loaded


def rows(bench: Bench) -> Iterator[list[str]]:
    for task in ("convex_hull", "sorting", "knapsack", "clustering", "coloring"):
        fast, low, idle = isolated(_run, bench, task, bench.size(100_000), bench.repeats)
        slow, high, loaded = isolated(_run, bench, task, bench.size(1_000_000), 1)
        figures = (
            fast,
            slow,
            slow / fast,
            low,
            high,
            high / low,
            (high - loaded) / max(low - idle, 1),
        )
        yield [task, *(f"{x:.0f}" if x > 99 else f"{x:.3g}" for x in figures)]
