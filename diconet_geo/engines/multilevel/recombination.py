"""Projection onto the bounds of connected parts, where revising their borders is stuck.

Two parts are cut apart again at one edge of a random spanning tree, which leaves both connected.
That is the step of ReCom (DeFord, Duchin and Solomon). It looks at the bounds, and not at the cost.
"""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from torch import Tensor

from ...ops.cost_graph import CostGraph
from ...ops.noise import hashed
from ...ops.pointing import handshakes
from ...ops.segments import Segments, positions_of

#: Added to the random length, from 1 to 3, of a cut edge: so a tree crosses the border seldom.
_CROSSING = 0.25
_ROUNDING = 1e-9


def recombined(graph: CostGraph, labels: Tensor, active: Tensor) -> Tensor:
    """Return labels that are no further from the bounds, for the `active` `[B]` instances."""
    part, held = graph.part_of(labels), graph.part_weights(labels)
    missed = _missed(graph, held, torch.arange(len(held), device=part.device))
    first, second = _pairs(graph, part, (missed > 0) & graph.parts.segments.spread(active))
    pair = part.new_full((len(held),), -1)
    pair[first] = pair[second] = torch.arange(len(first), device=part.device)
    ranked, rows = pair[part].sort(stable=True)
    rows, by_pair = rows[ranked >= 0], Segments.of(ranked[ranked >= 0], len(first))
    if not len(rows):
        return labels

    ends = by_pair.spread(first), by_pair.spread(second)
    is_second = part[rows] == ends[1]
    is_pinned = is_second & False if graph.pinned is None else graph.pinned[rows] >= 0
    kinds = torch.stack([~is_second, is_second], 1)
    own = torch.cat([kinds, kinds & is_pinned[:, None], graph.weights[rows]], 1)
    parent = _spanning_trees(graph, part, rows, by_pair)
    below = _subtree_sums(own, parent)
    above = by_pair.spread(by_pair.sum(own)) - below

    # A subtree may become the first part, or the second.
    misses, moves = [], []
    for one, other in (below, above), (above, below):
        miss = _missed(graph, one[:, 4:], ends[0]) + _missed(graph, other[:, 4:], ends[1])
        is_allowed = (parent < len(rows)) & (one[:, 3] + other[:, 2] == 0)
        misses.append(miss.where(is_allowed, torch.inf))
        moves.append(one[:, 1] + other[:, 0])
    options, miss = Segments(2 * by_pair.sizes), torch.stack(misses, 1).view(-1)
    least = options.min(miss)
    is_least = miss <= options.spread(least) * (1 + _ROUNDING)
    best = options.argmax(-torch.stack(moves, 1).view(-1).where(is_least, torch.inf))

    is_root = torch.zeros_like(is_second).index_fill_(0, best // 2, True)
    is_first = _descends(is_root, parent) == by_pair.spread(best % 2 == 0)
    is_taken = by_pair.spread(least <= (missed[first] + missed[second]) * (1 + _ROUNDING))
    moved = (ends[0].where(is_first, ends[1]) - part[rows]) * is_taken
    return labels.index_add(0, rows, moved)


def _missed(graph: CostGraph, weights: Tensor, parts: Tensor) -> Tensor:
    """Return the squared excess, so that sharing it with a neighbour counts as progress."""
    return (
        (weights - weights.clamp(graph.parts.low[parts], graph.parts.high[parts])).square().sum(1)
    )


def _pairs(graph: CostGraph, part: Tensor, is_out: Tensor) -> tuple[Tensor, Tensor]:
    """Return adjacent parts, each at most once, at or beside those that are out of bounds."""
    count, parts = len(is_out), graph.parts.segments
    a, b = graph.edges.by_source.spread(part), part[graph.edges.target]
    keys = (a * count + b)[positions_of(a < b)].unique()
    a, b = keys // count, keys % count
    is_near = is_out.index_fill(0, a[is_out[b]], True).index_fill_(0, b[is_out[a]], True)
    at = positions_of(is_near[a] | is_near[b])
    a, b, instance = a[at], b[at], parts.index[a[at]]
    chance = hashed(graph.salt[instance] + a - parts.ptr[instance] + ((b - a) << 32))
    met = handshakes(a, b, chance + (is_out[a] | is_out[b]), count)[0]
    return a[met], b[met]


def _spanning_trees(graph: CostGraph, part: Tensor, rows: Tensor, by_pair: Segments) -> Tensor:
    """Return each row's parent among `rows`; for a root, their number."""
    size, (u, v) = len(rows), graph.edges.among(rows, by_pair.index).index
    length = 2 + hashed(graph.keys(0, rows)[u] + ((rows[v] - rows[u]) << 32))
    length += _CROSSING * (part[rows[u]] != part[rows[v]])
    # The roots hang from one more vertex, by edges that are longer than any other.
    ends = torch.stack([u, v])[:, u < v].numpy(force=True)
    ends = np.hstack([ends, [np.arange(size), np.full(size, size)]])
    lengths = np.append(length[u < v].numpy(force=True), 4.0 + np.arange(size))
    matrix = coo_array((lengths, ends.astype(np.int32)), (size + 1,) * 2)  # SciPy 1.15 needs int32
    parent = breadth_first_order(minimum_spanning_tree(matrix), size, directed=False)[1]
    return torch.from_numpy(parent[:size]).to(rows)


def _jumps(parent: Tensor) -> list[Tensor]:
    """Return the ancestors 1, 2, 4 and so on levels up, with a last row for above the roots."""
    jumps, top = [torch.cat([parent, parent.new_full((1,), len(parent))])], len(parent)
    while bool((jumps[-1] < top).any()):
        jumps.append(jumps[-1][jumps[-1]])
    return jumps[:-1]


def _subtree_sums(values: Tensor, parent: Tensor) -> Tensor:
    sums = torch.cat([values, 0 * values[:1]])
    for ancestor in _jumps(parent):
        sums = sums.index_add(0, ancestor[:-1], sums[:-1])
    return sums[:-1]


def _descends(is_root: Tensor, parent: Tensor) -> Tensor:
    inside = torch.cat([is_root, is_root.new_zeros(1)])
    for ancestor in _jumps(parent):
        inside = inside | inside[ancestor]
    return inside[:-1]
