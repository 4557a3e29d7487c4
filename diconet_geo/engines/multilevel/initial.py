"""Initial labelling of the coarsest level: by recursive bisection, or exactly if it is tiny."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ...data.cells import Elements
from ...data.constraints import FREE, ROUNDING
from ...data.groups import GroupTerms
from ...ops.segments import Segments, positions_of
from .coarsening import reseeded
from .cost_graph import CostGraph, PartBounds
from .shared import TINY

# Labelling a graph by cutting it in two again and again, all cells of a level at once.


#: Returns sides `[N]` for two-way graphs, given the instance `[C]` that each comes from, and
#: this call's share of the calls that are left.
Bisect = Callable[[CostGraph, Tensor, float], Tensor]
#: Where parts differ in their node costs, a half's is this share of its least, the rest its mean.
_OPTIMISM = 0.5


def bisected(graph: CostGraph, bisect: Bisect) -> Tensor:
    """Return labels `[N]`. The first call of `bisect` has every instance, whole and in order."""
    # A cell holds the vertices `rows` that share the `span` labels from `first`.
    rows, cells = torch.arange(graph.size, device=graph.seed.device), graph.instances
    owner = torch.arange(cells.count, device=rows.device)
    first, span, labels = 0 * owner, graph.parts.segments.sizes, 0 * rows
    # A cell gets its bounds from `_halved`. A copy of all parts for each would be quadratic.
    first_parts, bounds = graph.parts.segments.ptr[:-1], graph.parts
    one_each = Segments(torch.ones_like(span)), bounds.low[first_parts], bounds.high[first_parts]
    own, bare = graph, replace(graph, parts=PartBounds(*one_each, bounds.is_connected))
    for calls_left in range(max((int(span.max()) - 1).bit_length(), 1), 0, -1):
        left = span - span // 2
        side = bisect(_halved(graph.parts, own, owner, first, span), owner, 1 / calls_left)
        labels[rows] = cells.spread(first) + side * cells.spread(left)
        if calls_left == 1:
            break
        child, order = (2 * cells.index + side).sort(stable=True)
        cells = Segments.of(child, 2 * cells.count)
        first = torch.stack([first, first + left], 1).view(-1)
        span = torch.stack([left, span - left], 1).view(-1)
        going_on = positions_of((span > 1) & (cells.sizes > 0))
        at, cells = cells.take(going_on)
        rows, owner, first, span = (
            rows[order[at]],
            owner[going_on // 2],
            first[going_on],
            span[going_on],
        )
        if not cells.count:
            break
        own = bare.restricted(rows, cells, owner)
    return labels


def _halved(
    whole: PartBounds, own: CostGraph, owner: Tensor, first: Tensor, span: Tensor
) -> CostGraph:
    """Return the cells `own` with two parts each: the first half of their labels, and the rest."""
    cells, left = own.instances, span - span // 2
    first_part = whole.segments.ptr[owner] + first
    halves = Segments(torch.stack([left, span - left], 1).view(-1))
    rows = halves.ranges(torch.stack([first_part, first_part + left], 1).view(-1))
    low, high = (halves.sum(own[rows]).view(len(span), 2, -1) for own in (whole.low, whole.high))
    # A half's target lies as far between its bounds as the cell's weight does between its own.
    # The room around it is spread over the cuts that are still to come.
    total, is_bounded = cells.sum(own.weights).unsqueeze(1), whole.is_bounded[owner, None, None]
    reach = (high - low).where((high > low).any(1, keepdim=True), high + TINY)
    target = low + (total - low.sum(1, keepdim=True)) * reach / reach.sum(1, keepdim=True)
    cuts = span.double().log2().ceil().clamp(min=1)[:, None, None]
    low = (target - (target - low).clamp(min=0) / cuts).where(is_bounded, 0)
    high = (target + (high - target).clamp(min=0) / cuts).where(is_bounded, torch.inf)
    is_connected = whole.is_connected[owner]
    if bool(is_connected.any()):  # the halves of a cell in pieces may each need several
        is_connected = is_connected & (cells.sum(own.leads_piece(cells.index)) == 1)
    two_each = Segments(torch.full_like(span, 2), 2 * len(span))
    parts = PartBounds(two_each, low.flatten(0, 1), high.flatten(0, 1), is_connected)
    own = reseeded(own, first + (span << 32))

    start, middle, end = (cells.spread(each) for each in (first, first + left, first + span))
    pinned, node_cost = own.pinned, own.node_cost
    if pinned is not None:
        pinned = (pinned >= middle).long().masked_fill(pinned == FREE, FREE)
    if node_cost is not None:
        node_cost = torch.stack(
            [_cost_of(node_cost, start, middle), _cost_of(node_cost, middle, end)], 1
        )
    return replace(own, parts=parts, pinned=pinned, node_cost=node_cost)


def _cost_of(node_cost: Tensor, start: Tensor, end: Tensor) -> Tensor:
    """Return `[M]`: what a vertex may expect to pay for one of the labels from `start` to `end`."""
    label = torch.arange(node_cost.shape[1], device=start.device)
    among = (label >= start[:, None]) & (label < end[:, None])
    mean = (node_cost * among).sum(1) / (end - start).clamp(min=1)
    least = node_cost.masked_fill(~among, torch.inf).amin(1)
    return mean.lerp(least.minimum(mean), _OPTIMISM)


# The exact answer for an instance that is small enough to enumerate.
#
# Every term of the cost belongs to one part. So the best labelling of a set of vertices with j
# parts is the best subset for part j, together with the best labelling of the rest.


#: A set of n vertices has 3^n pairs of a subset and a subset of that.
MOST_VERTICES = 12
#: A group that counts several labels belongs to no one part. Then all labellings are tried, if
#: their number times that of the groups and parts is at most this.
_MOST_COUNTS = 30_000_000


def is_tiny(seen: Elements) -> bool:
    if max(len(seen), seen.budget) > MOST_VERTICES:
        return False
    if seen.groups is None:
        return True
    terms = seen.groups()
    subsets = (2 if _part_of_groups(terms) is not None else seen.budget) ** len(seen)
    return subsets * (len(terms.least) + seen.budget) <= _MOST_COUNTS


def exact(seen: Elements) -> np.ndarray | None:
    """Return the cheapest labels `[n]` that meet the constraints, or `None` if none do."""
    alone = _costs_of_parts(seen)
    if seen.groups is not None:
        terms = seen.groups()
        counted = np.zeros((len(seen), seen.budget, len(terms.least)))
        np.add.at(counted, (terms.member, terms.label, terms.group), terms.weight)
        if (part_of := _part_of_groups(terms)) is None:
            return _enumerated(alone, counted, terms)
        np.add.at(alone, part_of, terms.costs(_members(len(seen)) @ counted.sum(1)).T)
    (rest, chosen, first), everyone = _splits(len(seen)), alone.shape[1] - 1
    best = [alone[0]]
    for own in alone[1:-1]:
        best.append(np.minimum.reduceat(best[-1][rest] + own[chosen], first[:-1]))
    labels, left = np.zeros(len(seen), np.int64), everyone
    for part in range(seen.budget - 1, 0, -1):
        options = chosen[first[left] : first[left + 1]]
        taken = options[(best[part - 1][left ^ options] + alone[part, options]).argmin()]
        if np.isinf(alone[part, taken]):
            return None
        labels[_members(len(seen))[taken]], left = part, left ^ taken
    return labels if np.isfinite(alone[0, left]) else None


def _part_of_groups(terms: GroupTerms) -> np.ndarray | None:
    """Return `[G]`, the one label that each group counts; `None` if any counts several."""
    label = np.zeros(len(terms.least), np.int64)
    label[terms.group] = terms.label
    return label if (label[terms.group] == terms.label).all() else None


def _enumerated(alone: np.ndarray, counted: np.ndarray, terms: GroupTerms) -> np.ndarray | None:
    """Return the best of all labellings, where `counted` `[n, parts, G]` adds up to the counts."""
    size, parts, groups = counted.shape
    subsets, counts = np.zeros((1, parts), np.int16), np.zeros((1, groups))
    for vertex in range(size):
        subsets = (subsets[:, None] + (np.eye(parts, dtype=np.int16) << vertex)).reshape(-1, parts)
        counts = (counts[:, None] + counted[vertex]).reshape(-1, groups)
    cost = alone[np.arange(parts), subsets].sum(1)
    for first in range(0, len(cost), 2**MOST_VERTICES):  # in blocks, which need little memory
        block = slice(first, first + 2**MOST_VERTICES)
        cost[block] += terms.costs(counts[block]).sum(1)
    best = np.array(np.unravel_index(cost.argmin(), (parts,) * size))
    return best if np.isfinite(cost.min()) else None


@cache
def _members(n: int) -> np.ndarray:
    """`[2^n, n]`: whether each subset holds each vertex."""
    return (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)


@cache
def _splits(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return all pairs of disjoint subsets, by their union, and where each union's start."""
    rest = chosen = np.zeros(1, np.int64)
    for bit in 1 << np.arange(n):
        rest = np.concatenate([rest, rest | bit, rest])
        chosen = np.concatenate([chosen, chosen, chosen | bit])
    order = (rest | chosen).argsort(kind="stable")
    return rest[order], chosen[order], np.append(0, np.bincount(rest | chosen).cumsum())


def _costs_of_parts(seen: Elements) -> np.ndarray:
    """Return `[parts, 2^n]`: what each subset costs as each part; infinite if it may not be it."""
    assert seen.costs and seen.constraints and seen.edge_index is not None
    (edge_cost, node_cost), rules, inside = seen.costs(), seen.constraints, _members(len(seen))
    u, v = seen.edge_index
    cost, links = (inside[:, u] & ~inside[:, v]) @ (edge_cost / 2), (1 << u) | (1 << v)
    if (nets := seen.nets) is not None:
        masks = np.bincount(nets.net, 1 << nets.pin, len(nets.weight)).astype(np.int64)
        links, kind = np.unique(masks, return_inverse=True)
        weight, shared = np.bincount(kind, nets.weight), np.arange(len(inside))[:, None] & links
        is_whole = (shared == links) & (links > 0)
        cost = (shared > 0) @ weight if seen.counts_parts else -(is_whole @ weight)
    cost = cost + (np.zeros((seen.budget, 1)) if node_cost is None else (inside @ node_cost).T)

    held, (low, high) = inside @ rules.loads, (own[: seen.budget, None] for own in rules.bounds)
    allowed = ((low * (1 - ROUNDING) <= held) & (held <= high * (1 + ROUNDING))).all(2)
    allowed[:, 0] &= not rules.is_filled
    if rules.pinned is not None:
        is_foreign = (rules.pinned != FREE) & (rules.pinned != np.arange(seen.budget)[:, None])
        allowed &= ~(is_foreign @ inside.T)
    if rules.pieces is not None:
        allowed &= _is_connected(len(seen), np.unique(links))
    return np.where(allowed, cost, np.inf)


def _is_connected(n: int, links: np.ndarray) -> np.ndarray:
    """Return `[2^n]`, given the subsets that edges or nets join."""
    subset, inside = np.arange(2**n), _members(n)
    adjacent = inside[links].T @ inside[links]
    around = (inside @ adjacent) @ (1 << np.arange(n))
    reached = subset & -subset
    for _ in range(n):
        reached |= around[reached] & subset
    return reached == subset
