"""Random graphs of several families, with and without vertex weights, to train on."""

import numpy as np
import torch
from torch_geometric.data import Data

from ..coloring.generators import geometric, graph_from, power_law

_WEIGHTED_SHARE = 0.3


def uniform(n: int, rng: np.random.Generator) -> np.ndarray:
    """A mean degree from 4 to a third of the vertices."""
    return rng.random((n, n)) < np.exp(rng.uniform(*np.log([4 / n, 1 / 3 + 4 / n])))


def planted(n: int, rng: np.random.Generator) -> np.ndarray:
    """A hidden independent set, whose vertices have about the usual degree."""
    share, chance = rng.uniform(0.15, 0.35), rng.uniform(0.08, 0.3)
    hidden = (rng.random(n) < share).astype(int)
    by_hidden_ends = np.array([1 - share / (1 - share), 1, 0]) * chance / (1 - share)
    return rng.random((n, n)) < by_hidden_ends[hidden[:, None] + hidden]


def formula(n: int, rng: np.random.Generator) -> np.ndarray:
    """3-SAT: a vertex per literal, joined to the rest of its clause and to its negations."""
    variable = rng.integers(max(round(n / 3 / rng.uniform(3.8, 5)), 1), size=n)
    sign, clause = rng.integers(2, size=n), np.arange(n) // 3
    return (clause[:, None] == clause) | (variable[:, None] == variable) & (sign[:, None] != sign)


def options(n: int, rng: np.random.Generator) -> np.ndarray:
    """Groups of which one vertex can be chosen, and random conflicts between the groups."""
    group = np.arange(n) // rng.integers(3, 9)
    return (group[:, None] == group) | (rng.random((n, n)) < rng.uniform(3, 16) / n)


def near(n: int, rng: np.random.Generator) -> np.ndarray:
    """Labels on a map, which overlap when their places are near."""
    places = rng.random((n, 2))
    return np.linalg.norm(places[:, None] - places, axis=2) ** 2 < rng.uniform(2, 6) / n


_FAMILIES = (*[uniform] * 6, planted, formula, formula, options, near, geometric, power_law)


def any_family(n: int, rng: np.random.Generator) -> Data:
    graph = graph_from(_FAMILIES[rng.integers(len(_FAMILIES))](n, rng))
    if rng.random() < _WEIGHTED_SHARE:
        weights = [
            rng.uniform(rng.choice([0.01, 0.5]), 1, n),
            rng.lognormal(size=n),
            (np.bincount(graph.edge_index.view(-1), minlength=n) + 1) * rng.uniform(0.5, 1, n),
        ]
        graph.node_weight = torch.from_numpy(weights[rng.integers(len(weights))])
    return graph
