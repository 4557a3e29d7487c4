"""Projection onto connected parts: a part keeps one piece, and its neighbours get the others."""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from ...data.constraints import FREE
from ...ops.cost_graph import CostGraph
from ...ops.kernels.shared import TINY
from ...ops.segments import Segments, positions_of

#: The length of a step within the part, beside 1 for a step into another.
_OWN_LENGTH = 1e-3


def reconnected(graph: CostGraph, labels: Tensor) -> Tensor:
    """Return `labels` with stray pieces handed to the part to which they are most strongly tied.

    A part keeps its heaviest piece; if it has pins, their pieces, with paths between them. The
    bounds are left to revising.
    """
    if not bool(graph.parts.is_connected.any()):
        return labels
    part = graph.part_of(labels)
    offset, part = part - labels, part if graph.pinned is None else _bridged(graph, part)
    piece = graph.edges.pieces(part)
    is_stray = ~_is_kept(graph, part, piece) & graph.instances.spread(graph.parts.is_connected)
    count = graph.parts.segments.total
    while len(rows := positions_of(is_stray)):
        leaving, by_source = graph.edges.by_source.take(rows)
        target = graph.edges.target[leaving]
        ties = positions_of(~is_stray[target])
        if not len(ties):  # whole components are left
            break
        keys = by_source.spread(piece[rows])[ties] * count + part[target[ties]]
        keys, offer = keys.unique(return_inverse=True)
        strength = graph.cost.new_zeros(len(keys)).index_add_(0, offer, graph.cost[leaving[ties]])
        movers, offers = (keys // count).unique_consecutive(return_counts=True)
        taker = torch.full_like(part, -1)
        taker[movers] = keys[Segments(offers, len(keys)).argmax(strength)] % count
        is_moved = taker[piece] >= 0
        part, is_stray = taker[piece].where(is_moved, part), is_stray & ~is_moved
    return part - offset


def refilled(graph: CostGraph, labels: Tensor) -> Tensor:
    """Give each empty connected part a vertex to grow from: the loosest of the largest part."""
    parts, part = graph.parts.segments, graph.part_of(labels)
    offset, sizes = part - labels, part.bincount(minlength=parts.total)
    is_free = part >= 0 if graph.pinned is None else graph.pinned == FREE
    for empty in positions_of((sizes == 0) & parts.spread(graph.parts.is_connected)).tolist():
        giver = parts.argmax(sizes.double())[parts.index[empty]]
        if sizes[giver] > 1 and len(rows := positions_of(is_free & (part == giver))):
            part[rows[graph.edges.degree[rows].argmin()]] = empty
            sizes[giver] -= 1
    return part - offset


def _bridged(graph: CostGraph, part: Tensor) -> Tensor:
    """Join the pins of a part by shortest paths, which avoid other pins and earlier paths."""
    assert graph.pinned is not None
    pins = positions_of((graph.pinned != FREE) & graph.instances.spread(graph.parts.is_connected))
    if len(graph.edges.pieces(part)[pins].unique()) == len(part[pins].unique()):
        return part
    inputs = part.clone(), pins, graph.edges.target, graph.edges.by_source.ptr
    label, pin, target, first_edge = (each.numpy(force=True) for each in inputs)
    is_fixed = np.isin(np.arange(graph.size), pin)
    for own in np.flatnonzero(np.bincount(label[pin]) > 1):
        is_open = ~is_fixed | (label == own)
        length = np.where(label == own, _OWN_LENGTH, np.where(is_open, 1, np.inf))[target]
        first, *others = pin[label[pin] == own]
        matrix = csr_array((length, target, first_edge), (graph.size,) * 2)
        before = dijkstra(matrix, indices=first, return_predecessors=True)[1]
        for vertex in others:
            while (vertex := before[vertex]) >= 0:
                label[vertex], is_fixed[vertex] = own, True
    return torch.from_numpy(label).to(part.device)


def _is_kept(graph: CostGraph, part: Tensor, piece: Tensor) -> Tensor:
    """Return `[N]`: whether a vertex lies in a piece that its part keeps."""
    claim = graph.weight + TINY
    claim = torch.zeros_like(claim).index_add_(0, piece, claim)
    if graph.pinned is not None:
        claim[piece[positions_of(graph.pinned != FREE)]] = torch.inf
    best = claim.new_zeros(graph.parts.segments.total).scatter_reduce_(0, part, claim, "amax")
    is_best = claim == best[part]
    last = part.new_zeros(len(best)).scatter_reduce_(0, part, piece * is_best, "amax")
    return (piece == last[part]) | claim[piece].isinf()
