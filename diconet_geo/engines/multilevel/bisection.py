"""Labelling a graph by cutting it in two again and again, all cells of a level at once."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from ...data.constraints import FREE
from ...ops.cost_graph import CostGraph, PartBounds
from ...ops.kernels.shared import TINY
from ...ops.segments import Segments, positions_of
from .levels import reseeded

#: Returns sides `[N]` for two-way graphs, given the instance `[C]` that each comes from, and
#: this call's share of the calls that are left.
Bisect = Callable[[CostGraph, Tensor, float], Tensor]
#: Where parts differ in their node costs, a half's is this share of its least, the rest its mean.
_OPTIMISM = 0.5


def bisected(graph: CostGraph, bisect: Bisect) -> Tensor:
    """Return labels `[N]`. The first call of `bisect` has every instance, whole and in order."""
    # A cell holds the vertices `rows` that share the `span` labels from `first`.
    rows, cells = torch.arange(graph.size, device=graph.salt.device), graph.instances
    owner = torch.arange(cells.count, device=rows.device)
    first, span, labels = 0 * owner, graph.parts.segments.sizes, 0 * rows
    own = graph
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
        own = graph.restricted(rows, cells, owner)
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
