"""Seeded instances for each task: one of any size, or a batch to train on."""

from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_array
from torch_geometric.data import Data

from diconet_geo import DiCoNet
from diconet_geo.tasks import cuts as graphs
from diconet_geo.tasks import groups as problems
from diconet_geo.tasks.clustering import gaussian_grid

_DISTINCT_EXAMPLES = 8
_GENERATORS: dict[str, Any] = {
    "communities": lambda n, rng: graphs.as_data(graphs.delaunay(rng.random((n, 2))), n),
    "hypergraph": graphs.netlist,
    "qubo": lambda n, rng: coo_array((rng.normal(size=5 * n), graphs.uniform(n, 10, rng)), (n, n)),
    "dominating set": partial(problems.dominating_set, geometric=False),
    "set cover": problems.set_cover,
    "3-SAT": partial(problems.satisfiability, clauses=4.3),
}


def training_batch(model: DiCoNet, count: int) -> list[Data]:
    """Return instances near the largest training size, with any targets already made."""
    examples = [model.task.example(model.settings.max_size - n) for n in range(_DISTINCT_EXAMPLES)]
    if model.task.has("target"):
        for each in examples:
            each.y = torch.as_tensor(model.task.target(each))
    return [examples[n % _DISTINCT_EXAMPLES] for n in range(count)]


def large(task: str, n: int) -> Any:
    rng = np.random.default_rng(0)
    if task == "partition":
        return graphs.as_data(graphs.delaunay(rng.random((n, 2))), n)
    if task in ("independent_set", "max_cut"):
        return graphs.as_data(graphs.uniform(n, 10, rng), n)
    if task in _GENERATORS:
        return _GENERATORS[task](n, rng)
    if task == "coloring":
        u = rng.integers(n, size=5 * n)
        edges = np.stack([u, (u + rng.integers(1, n, size=5 * n)) % n])
        return Data(edge_index=torch.from_numpy(edges), num_nodes=n)
    if task == "clustering":
        return Data(x=torch.from_numpy(gaussian_grid(n, 10, 64, rng)), k=64)
    if task == "knapsack":
        return Data(x=torch.from_numpy(rng.random((n, 2))), capacity=n / 4)
    return rng.random(n if task == "sorting" else (n, 2))
