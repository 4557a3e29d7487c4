"""The kernel of k-way annealing: one vertex at a time chooses among all the labels."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...ops.graph_kernels import hashed, now, sum_of
from ...ops.jit import Array, inlined, kernel, step
from ...ops.shared import FREE, NOISE_INCREMENT, NOISE_MULTIPLIER, Graph
from .shared import ROUNDING, Cooling

#: The temperature, the field and the price of excess change in this many stages.
_STAGES = 16
#: Random energies come from a table with this many bits of index.
_ENERGY_BITS = 10
#: The price of a squared mean vertex weight beyond a bound, at first and in the end.
_FIRST_PRICE, _LAST_PRICE = 1.5, 30.0
#: The temperature falls to this share of the first, and in the last stage to zero.
_COOLEST = 0.12
#: The clock is read after this many visits.
_VISITS_PER_READING = 50_000
_index: Any = np.uint64


class _Parts(NamedTuple):
    """What the parts hold and may hold, `[k, L]`, and each vertex's loads `[n, L]`."""

    held: Array
    low: Array
    high: Array
    loads: Array


@kernel
def anneal(
    graph: Graph,
    field: Array,
    cooling: Cooling,
    labels: Array,
    clock: int,
    begin: int,
    end: int,
) -> None:
    energies = np.empty(1 << _ENERGY_BITS, np.float32)
    for at in range(len(energies)):
        energies[at] = -math.log((at + 0.5) / len(energies))
    for instance in range(begin, end):
        first, last = graph.first_vertex[instance], graph.first_vertex[instance + 1]
        if cooling.sweeps[instance]:
            began, share = now(clock), (last - first) / (graph.first_vertex[end] - first)
            seconds = share * (cooling.deadline - began)
            own = field[first:last], labels[first:last]
            _anneal(graph, instance, cooling, energies, *own, began, seconds, clock)


@step
def _parts(graph: Graph, instance: int, labels: Array) -> _Parts:
    """Loads are counted in mean vertex weights."""
    first, part = graph.first_vertex[instance], graph.first_part[instance]
    shape = graph.first_part[instance + 1] - part, graph.low.shape[1]
    held, low, high = np.zeros(shape), np.empty(shape), np.empty(shape)
    loads = np.empty((len(labels), shape[1]))
    grain = sum_of(graph.weight[first : first + len(labels)]) / len(labels) or 1.0
    for load in range(shape[1]):
        for vertex in range(len(labels)):
            own = graph.loads[first + vertex, load - 1] if load else graph.weight[first + vertex]
            loads[vertex, load] = own / grain
            held[labels[vertex], load] += own / grain
        for label in range(shape[0]):
            low[label, load] = graph.low[part + label, load] / grain
            high[label, load] = graph.high[part + label, load] / grain
    return _Parts(held, low, high, loads)


@inlined
def _excess(parts: _Parts, label: int, vertex: int, sign: float) -> float:
    """Return the squared excess of a part, once `vertex` has joined it (1) or left it (-1)."""
    held, low, high, loads = parts
    at, found = _index(label), 0.0
    for load in range(held.shape[1]):
        after = held[at, load] + sign * loads[_index(vertex), load]
        beyond = max(after - high[at, load], low[at, load] - after, 0.0)
        found += beyond * (beyond + 1)
    return found


@inlined
def _next(state: Any) -> Any:
    return (state * NOISE_MULTIPLIER + NOISE_INCREMENT) & 0xFFFFFFFF


@step
def _anneal(
    graph: Graph,
    instance: int,
    cooling: Cooling,
    energies: Array,
    field: Array,
    best: Array,
    began: float,
    seconds: float,
    clock: int,
) -> None:
    """Leave in `best` the cheapest labels on the way, among those nearest to the bounds."""
    first, size, parts = graph.first_vertex[instance], len(best), _parts(graph, instance, best)
    first_edge, target, cost = graph.first_edge[first:], graph.target, graph.cost
    node_cost, pinned, count = graph.node_cost[first:], graph.pinned[first:], len(parts.held)
    is_local = graph.is_local[instance]
    is_bounded = parts.high[0, 0] < math.inf
    # `gap` is at most what a vertex's best move costs, so most visits look at no edge.
    labels, gap = np.empty(size, np.int32), np.empty(size, np.float32)
    lists, flags = np.empty((2, 2 * size + 1), np.int32), np.zeros((2, size), np.bool_)
    awake, changed, is_awake, is_changed = lists[0], lists[1], flags[0], flags[1]
    link, options = np.zeros(count, np.float32), np.empty(count + 1, np.int32)
    is_listed, waking, changes = np.zeros(count, np.bool_), 0, 0
    for row in range(size):
        labels[row], awake[row], is_awake[row] = best[row], row, True
    for label in range(count):
        options[label] = label
    total = least = excess = 0.0
    for label in range(count):
        excess += _excess(parts, np.int32(label), _index(0), 0.0)
    least_excess, waking, visits = excess, size, 0
    state = np.int64(abs(hashed(graph.seed[instance])) * 2**24)

    sweep, stage, progress = 0, -1, 0.0
    heat = price = pull = 0.0
    while progress < 1:
        if int(progress * _STAGES) > stage:
            stage = int(progress * _STAGES)
            left = 1 - stage / (_STAGES - 1)
            heat = cooling.heat[instance] * (_COOLEST + (1 - _COOLEST) * left) * (left > 0)
            price, pull = _LAST_PRICE * (_FIRST_PRICE / _LAST_PRICE) ** left, max(2 * left - 1, 0.0)
            for row in awake[:waking]:
                gap[row] = -np.inf
        done = kept = 0
        while done < waking:
            vertex, done, state = _index(awake[done]), done + 1, _next(state)
            awake[kept], kept, own = vertex, kept + 1, labels[vertex]
            allowed, relief = heat * energies[state >> (32 - _ENERGY_BITS)], 0.0
            if is_bounded and (excess > 0 or gap[vertex] <= allowed):
                relief = _excess(parts, own, vertex, 0.0) - _excess(parts, own, vertex, -1.0)
            if gap[vertex] > allowed + price * relief:
                continue

            listed = 0 if is_local else count
            edges = _index(first_edge[vertex]), _index(first_edge[vertex + _index(1)])
            for edge in range(*edges):
                theirs = _index(labels[_index(target[edge] - first)])
                link[theirs] += cost[edge]
                if is_local:
                    options[listed], listed = theirs, listed + 1 - is_listed[theirs]
                    is_listed[theirs] = True
            stay, chosen, offer = link[own], own, np.inf
            change = burden = 0.0
            gap[vertex] = np.inf
            for label in options[:listed]:
                rise = np.float64(stay - link[label])
                link[label], is_listed[label] = 0, False
                if len(node_cost):
                    rise += node_cost[vertex, label] - node_cost[vertex, own]
                if label == own:
                    continue
                felt = rise
                if len(field):
                    felt += pull * (field[vertex, own] - field[vertex, label])
                gap[vertex] = min(gap[vertex], felt)
                if felt <= allowed + price * relief or excess > 0:
                    added, state = -relief, _next(state)
                    if is_bounded:
                        added += _excess(parts, label, vertex, 1.0)
                        added -= _excess(parts, label, vertex, 0.0)
                    felt += price * added
                    bid = felt - heat * energies[state >> (32 - _ENERGY_BITS)]
                    if felt <= allowed and bid < offer:
                        chosen, offer, change, burden = label, bid, rise, added
            if gap[vertex] == np.inf or (len(pinned) and pinned[vertex] != FREE):
                kept, is_awake[vertex] = kept - 1, False
                continue
            if chosen == own:
                continue

            labels[vertex], gap[vertex] = chosen, -np.inf
            for load in range(parts.held.shape[1]):
                parts.held[own, load] -= parts.loads[vertex, load]
                parts.held[chosen, load] += parts.loads[vertex, load]
            for edge in range(*edges):
                other = _index(target[edge] - first)
                gap[other] -= 2 * abs(cost[edge])
                if is_local and labels[other] != chosen:  # it may have a new label to choose
                    gap[other] = min(gap[other], np.float32(0))
                if not is_awake[other] and waking < 2 * size:
                    awake[waking], waking, is_awake[other] = other, waking + 1, True
            changed[changes], changes = vertex, changes + 1 - is_changed[vertex]
            is_changed[vertex], total, excess = True, total + change, excess + burden
            excess = excess if excess > ROUNDING else 0.0
            if excess < least_excess - ROUNDING or (excess <= least_excess and total <= least):
                for other in changed[:changes]:
                    best[other], is_changed[other] = labels[other], False
                least, least_excess, changes = total, excess, 0
        sweep, waking, visits = sweep + 1, kept, visits + done + 1
        progress = max(progress, sweep / cooling.sweeps[instance])
        if visits > _VISITS_PER_READING and seconds < math.inf:
            visits, progress = 0, max(progress, (now(clock) - began) / max(seconds, ROUNDING))
