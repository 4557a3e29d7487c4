"""Projection onto the bounds of the parts' weights, for what revising left unmet."""

import torch
from torch import Tensor

from ...data.constraints import FREE
from ...ops.cost_graph import CostGraph
from ...ops.segments import Segments, positions_of
from .packing import packings

_MOST_ROUNDS = 256


def projected(graph: CostGraph, labels: Tensor) -> Tensor:
    """Return `labels` with vertices moved out of heavy parts and into light ones, cheapest first.

    With uneven vertex weights this is bin packing, so it can fail; the task's check says so.
    Parts that must be connected are left as they are.
    """
    part = graph.part_of(labels)
    offset = part - labels
    is_free = (graph.weight > 0) & ~graph.instances.spread(graph.parts.is_connected)
    if graph.pinned is not None:
        is_free &= graph.pinned == FREE
    for _ in range(_MOST_ROUNDS):
        weights = graph.part_weights(part - offset)
        if not bool(((weights > graph.parts.high) | (weights < graph.parts.low)).any()):
            return part - offset
        rows, destination = _moves(graph, part, weights[:, 0], is_free)
        if not len(rows):
            break
        part[rows] = destination
    return _repacked(graph, part - offset, is_free)


def _moves(
    graph: CostGraph, part: Tensor, weights: Tensor, is_free: Tensor
) -> tuple[Tensor, Tensor]:
    """Return vertices and their new parts, such that no bound is broken that was met."""
    parts, low, high = graph.parts.segments, graph.parts.low[:, 0], graph.parts.high[:, 0]
    over, under = (weights - high).clamp(min=0), (low - weights).clamp(min=0)
    # Heavy parts are relieved first. Then any part with weight to spare fills the light ones.
    relieving = parts.spread(parts.sum(over) > 0)
    spare, room = weights - low, high - weights
    giving = over.where(relieving, spare * parts.spread(parts.sum(under) > 0))
    taking = room.where(relieving, under)

    # A vertex may go to a neighbour's part, or to the one that has its rank in need.
    rows = positions_of(is_free & (giving[part] > 0))
    leaving, by_source = graph.edges.by_source.take(rows)
    ranked = parts.descending(taking)
    takers = parts.sum(taking > 0).clamp(min=1)[graph.instances.index[rows]]
    first = parts.ptr[graph.instances.index[rows]]
    roomiest = ranked[first]
    fallback = ranked[first + (part[rows] - first) % takers]
    fallback = fallback.where(room[fallback] >= graph.weight[rows], roomiest)
    mover = torch.cat([by_source.spread(rows), rows])
    to = torch.cat([part[graph.edges.target[leaving]], fallback])
    keys, option = (mover * parts.total + to).unique(return_inverse=True)
    gain = graph.cost.new_zeros(len(keys)).index_add_(
        0, option[: len(leaving)], graph.cost[leaving]
    )
    mover, to = keys // parts.total, keys % parts.total
    if graph.node_cost is not None:
        first = parts.ptr[graph.instances.index[mover]]
        change = graph.node_cost[mover, part[mover] - first] - graph.node_cost[mover, to - first]
    else:
        change = 0 * gain
    held = gain.new_zeros(graph.size).index_add_(0, mover, gain * (to == part[mover]))
    gain, weight = (gain + change - held[mover]), graph.weight[mover]
    able = positions_of((to != part[mover]) & (taking[to] > 0) & (weight <= room[to]))
    mover, to, gain = mover[able], to[able], gain[able] / weight[able].float()

    best = _leading(mover, graph.size, gain, torch.ones_like(gain), gain.new_ones(graph.size))
    mover, to, gain = mover[best], to[best], gain[best]
    sent = _leading(part[mover], parts.total, gain, graph.weight[mover], giving, spare)
    mover, to, gain = mover[sent], to[sent], gain[sent]
    taken = _leading(to, parts.total, gain, graph.weight[mover], taking, room)
    return mover[taken], to[taken]


def _leading(
    group: Tensor,
    groups: int,
    gain: Tensor,
    weight: Tensor,
    goal: Tensor,
    limit: Tensor | None = None,
) -> Tensor:
    """Return each group's best entries, until their weight reaches `goal`, within any `limit`."""
    group, by_group = group.sort(stable=True)
    segments = Segments.of(group, groups)
    order = by_group[segments.descending(gain[by_group])]
    weight = weight[order].double()
    total = segments.cumsum(weight)
    wanted = total - weight < goal[group]
    return order[positions_of(wanted if limit is None else wanted & (total <= limit[group]))]


def _repacked(graph: CostGraph, labels: Tensor, is_free: Tensor) -> Tensor:
    """Give each instance that still fails the first packing that meets its bounds, if any does."""
    failing = (graph.excess(labels) > 0) & ~graph.parts.is_connected
    for instance in positions_of(failing).tolist():
        rows = slice(*graph.instances.ptr[instance : instance + 2].tolist())
        parts = slice(*graph.parts.segments.ptr[instance : instance + 2].tolist())
        inputs = graph.weights[rows], labels[rows], is_free[rows], graph.parts.high[parts]
        for packing in packings(*(each.numpy(force=True) for each in inputs)):
            packed = labels.clone()
            packed[rows] = torch.from_numpy(packing).to(labels.device)
            if graph.excess(packed)[instance] == 0:
                labels = packed
                break
    return labels
