"""Contraction: the coarser graph that a matching makes."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from .cost_graph import CostGraph
from .dispatch import arrays, runs_kernels, side_by_side
from .edges import Edges
from .segments import Segments, positions_of

_NONE_FLIPPED = np.zeros(0, bool)


def contract(
    graph: CostGraph, leader: Tensor, flipped: Tensor | None
) -> tuple[CostGraph, Tensor, Tensor]:
    """Join each vertex to its `leader` `[N]`, which leads itself.

    Returns the coarse graph, with no state; each vertex's parent; and the leaders. The order of
    a vertex's edges is not defined.
    """
    body = _kernel if runs_kernels(graph.cost) else _twin
    coarse, parent, leaders = body(graph, leader, flipped)
    if (node_cost := graph.node_cost) is not None:
        if flipped is not None:
            column = torch.arange(node_cost.shape[1], device=leader.device)
            node_cost = node_cost.gather(1, column ^ (flipped[:, None] & (column < 2)))
        summed = node_cost.new_zeros(coarse.size, node_cost.shape[1])
        coarse = replace(coarse, node_cost=summed.index_add_(0, parent, node_cost))
    if graph.pinned is not None:
        coarse = replace(coarse, pinned=graph.pinned[leaders])
    if graph.loads is not None:
        loads = graph.loads.new_zeros(coarse.size, graph.loads.shape[1])
        coarse = replace(coarse, loads=loads.index_add_(0, parent, graph.loads))
    if graph.nets is not None:
        coarse = replace(coarse, nets=graph.nets.contracted(parent, coarse.size))
    return coarse, parent, leaders


def _kernel(
    graph: CostGraph, leader: Tensor, flipped: Tensor | None
) -> tuple[CostGraph, Tensor, Tensor]:
    from .kernels import contract as kernel

    fine, parent = graph.arrays, np.empty(graph.size, np.int64)
    leaders, first_vertex, weight = kernel.number(fine, *arrays(leader), parent)
    flips = _NONE_FLIPPED if flipped is None else arrays(flipped)[0]
    degree = np.empty(len(leaders), np.int64)

    def join_edges(begin: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        room = graph.work[end] - graph.work[begin] + 2
        edges = np.empty(room, np.int64), np.empty(room, np.float32)
        count = kernel.join_edges(fine, parent, flips, first_vertex, degree, *edges, begin, end)
        return edges[0][:count], edges[1][:count]

    found = side_by_side(join_edges, graph.work)
    target, cost = found[0] if len(found) == 1 else map(np.concatenate, zip(*found))
    tensors = map(torch.from_numpy, (first_vertex, degree, target, cost, weight))
    return _coarse(graph, *tensors), torch.from_numpy(parent), torch.from_numpy(leaders)


def _twin(
    graph: CostGraph, leader: Tensor, flipped: Tensor | None
) -> tuple[CostGraph, Tensor, Tensor]:
    leads = leader == torch.arange(graph.size, device=leader.device)
    leaders = positions_of(leads)
    parent, size = (leads.cumsum(0) - 1).index_select(0, leader), len(leaders)

    edges, cost = graph.edges, graph.cost
    source, target = edges.by_source.spread(parent), parent.index_select(0, edges.target)
    if flipped is not None:
        cost = torch.where(graph.is_cut(flipped), -cost, cost)
    outer = positions_of(source != target)
    bits = max(size - 1, 1).bit_length()
    both_ends = (source << bits).add_(target).index_select(0, outer)
    both_ends, order = both_ends.sort(stable=True)
    both_ends, merged = both_ends.unique_consecutive(return_inverse=True)
    cost = cost.new_zeros(len(both_ends)).index_add_(0, merged, cost[outer].index_select(0, order))
    degree, target = Segments.of(both_ends >> bits, size).sizes, both_ends & (2**bits - 1)

    weight = graph.weight.new_zeros(size).index_add_(0, parent, graph.weight)
    first_vertex = torch.searchsorted(leaders, graph.instances.ptr)
    return _coarse(graph, first_vertex, degree, target, cost, weight), parent, leaders


def _coarse(
    fine: CostGraph, first_vertex: Tensor, degree: Tensor, target: Tensor, *terms: Tensor
) -> CostGraph:
    instances = Segments.between(first_vertex, degree.shape[0])
    edges, (cost, weight) = Edges(Segments(degree, target.shape[0]), target), terms
    salt, is_local = fine.salt, fine.is_local
    return CostGraph(instances, edges, cost, weight, None, None, fine.parts, salt, is_local)
