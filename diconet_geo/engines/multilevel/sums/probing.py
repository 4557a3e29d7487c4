"""Measuring the terms of a plain `cost` on one instance, by changing a few labels at a time."""

from dataclasses import dataclass

import numpy as np
from torch_geometric.data import Data

from .declared import Summed

#: The terms are measured for at most this many vertices, and about this many of their edges.
_MOST_VERTICES, _MOST_EDGES = 32, 250
#: Fresh labellings on which the terms must give the cost.
_TRIALS = 12
#: Rounding, as a share of the cost; float32 sums are common.
_ROUNDING = 2e-6
#: How far the terms may miss the cost, as a share of how much it varies.
_TOLERANCE = 0.01


class NoSum(Exception):
    """Why a cost cannot be taken for a sum over edges and vertices."""


@dataclass(frozen=True)
class Measured:
    """The terms of some `edges` (columns of `edge_index`), and of the `vertices` that they leave.

    Attributes:
        node_cost: `[V, parts]`, less the cost of label 0.
    """

    instance: Data
    edges: np.ndarray
    edge_cost: np.ndarray
    vertices: np.ndarray
    node_cost: np.ndarray


def measured(
    task: Summed, instance: Data, rng: np.random.Generator, whole: bool = False
) -> Measured:
    """Return the terms of an instance with two parts or more, or raise `NoSum`.

    Unless the `whole` is asked for, they are those of a few vertices.
    """
    n, parts = instance.num_nodes, task.part_count(instance)
    base, (source, target) = rng.permutation(n) % parts, instance.edge_index.numpy()
    vertices = rng.permutation(n)
    if not whole:
        reached = np.bincount(source, minlength=n)[vertices[:_MOST_VERTICES]].cumsum()
        vertices = vertices[
            : min(int(np.searchsorted(reached, 2 * _MOST_EDGES)) + 1, _MOST_VERTICES)
        ]
    is_probed = np.isin(np.arange(n), vertices)
    edges = np.flatnonzero(is_probed[source] & ((source < target) | ~is_probed[target]))
    ends = np.stack([source[edges], target[edges]], 1)

    def relabelled(rows: np.ndarray, labels: object) -> np.ndarray:
        changed = base.copy()
        changed[rows] = labels
        return changed

    def cost(labels: np.ndarray) -> float:
        return task.checked_cost(instance, labels)

    def edge_term(pair: np.ndarray) -> float:
        apart = cost(relabelled(pair, (0, 1))) + cost(relabelled(pair, (1, 0)))
        return (apart - cost(relabelled(pair, 0)) - cost(relabelled(pair, 1))) / 2

    def rest(labels: np.ndarray) -> float:
        return cost(labels) - edge_cost[labels[ends[:, 0]] != labels[ends[:, 1]]].sum()

    edge_cost = np.array([edge_term(pair) for pair in ends], np.float64)
    node_cost = np.array([[rest(relabelled(v, label)) for label in range(parts)] for v in vertices])
    node_cost = node_cost - node_cost[:, :1]

    trials = [relabelled(vertices, rng.integers(parts, size=len(vertices))) for _ in range(_TRIALS)]
    costs = np.array([cost(labels) for labels in trials])
    own = np.arange(len(vertices))
    unexplained = [rest(labels) - node_cost[own, labels[vertices]].sum() for labels in trials]
    noise = _ROUNDING * np.abs(costs).max()
    if not np.std(unexplained) <= _TOLERANCE * costs.std() + noise:
        raise NoSum("the cost is not a sum over cut edges and labelled vertices")
    node_cost[np.abs(node_cost) <= noise * np.sqrt(1 + len(edges) / len(vertices))] = 0
    return Measured(instance, edges, edge_cost, vertices, node_cost)
