"""Projection onto the bounds of the parts' weights, for what revising left unmet."""

import torch
from torch import Tensor

from ...data.constraints import FREE
from ...ops.cost_graph import CostGraph
from ...ops.segments import Segments, positions_of

_MOST_ROUNDS = 256
#: The last resort places one vertex per instance at a time, and so only this many.
_MOST_DEALS = 4096


def projected(graph: CostGraph, labels: Tensor) -> Tensor:
    """Return `labels` with vertices moved out of heavy parts and into light ones, cheapest first.

    With uneven vertex weights this is bin packing, so it can fail; the task's check says so.
    """
    part = graph.part_of(labels)
    offset = part - labels
    is_free = (
        graph.weight > 0 if graph.pinned is None else (graph.weight > 0) & (graph.pinned == FREE)
    )
    for _ in range(_MOST_ROUNDS):
        weights = graph.part_weights(part - offset)
        if not bool(((weights > graph.parts.high) | (weights < graph.parts.low)).any()):
            return part - offset
        rows, destination = _moves(graph, part, weights, is_free)
        if not len(rows):
            break
        part[rows] = destination
    return _repacked(graph, part - offset, is_free)


def _moves(
    graph: CostGraph, part: Tensor, weights: Tensor, is_free: Tensor
) -> tuple[Tensor, Tensor]:
    """Return vertices and their new parts, such that no bound is broken that was met."""
    parts, low, high = graph.parts.segments, graph.parts.low, graph.parts.high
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
    """The last resort: deal out the vertices of failing instances, heaviest to lightest parts."""
    parts, failing = graph.parts.segments, graph.excess(labels) > 0
    rows = positions_of(is_free & graph.instances.spread(failing))
    queue = Segments.of(graph.instances.index[rows], graph.instances.count)
    rows = rows[queue.descending(graph.weight[rows])]
    part, done = graph.part_of(labels), 0 * queue.sizes
    weights = graph.part_weights(labels).index_add_(0, part[rows], -graph.weight[rows])
    first, dealt = parts.ptr[:-1], labels.clone()
    for _ in range(_MOST_DEALS):
        if not len(waiting := positions_of(done < queue.sizes)):
            better = graph.excess(dealt) < graph.excess(labels)
            return dealt.where(graph.instances.spread(better), labels)
        vertex, lightest = rows[queue.ptr[waiting] + done[waiting]], parts.argmax(-weights)[waiting]
        weights[lightest] += graph.weight[vertex]
        dealt[vertex] = lightest - first[waiting]
        done[waiting] += 1
    return labels
