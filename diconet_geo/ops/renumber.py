"""Numbering a large graph's vertices so that neighbours lie near each other in memory."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from .cost_graph import CostGraph
from .dispatch import runs_kernels
from .edges import Edges
from .segments import Segments

#: A smaller graph fits the cache in any order.
_FEWEST_VERTICES = 2**15
#: An instance is renumbered if the ends of most edges are further apart than this.
_FAR = 2**12
_SAMPLED_VERTICES = 256


def renumbered(graph: CostGraph) -> tuple[CostGraph, Tensor | None]:
    """Return the graph in breadth-first order, and each vertex's new number, where that pays.

    It pays only for the kernels, so there is no twin: on another device the graph stays as it is.
    """
    if graph.size < _FEWEST_VERTICES or graph.groups or graph.nets or not runs_kernels(graph.cost):
        return graph, None
    old = graph.arrays
    is_scattered = np.zeros(graph.instances.count, bool)
    for instance in np.flatnonzero(np.diff(old.first_vertex) >= _FEWEST_VERTICES):
        first, end = old.first_vertex[instance : instance + 2]
        rows = np.linspace(first, end - 1, _SAMPLED_VERTICES).astype(np.int64)
        rows = rows[old.first_edge[rows] < old.first_edge[rows + 1]]
        is_far = np.abs(old.target[old.first_edge[rows]] - rows) > _FAR
        is_scattered[instance] = 2 * is_far.sum() > len(rows)
    if not is_scattered.any():
        return graph, None
    from .kernels import subgraph as kernel

    edges = np.empty_like(old.target), np.empty_like(old.cost)
    found = kernel.breadth_first(old, is_scattered, *edges)
    order, number, first_edge, target, cost = map(torch.from_numpy, (*found, *edges))
    by_source = Segments.between(first_edge, len(target))
    columns = {name: getattr(graph, name) for name in ("weight", "node_cost", "pinned", "loads")}
    moved = {name: own.index_select(0, order) for name, own in columns.items() if own is not None}
    return replace(graph, edges=Edges(by_source, target), cost=cost, **moved), number.long()
