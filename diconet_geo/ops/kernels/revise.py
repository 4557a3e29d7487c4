"""The kernel of `ops.revise`: all pairs of parts of a level, one after another."""

import math

import numpy as np

from .accept import accept
from .basics import hashed, now, salted
from .counts import counted, pair_counts, recount
from .ising import Ising, ising
from .jit import Array, kernel, step
from .meetings import band, borders, ring, sweeps
from .nets import pair_nets
from .pieces import pieces_near
from .rounding import rounded, weight_in_first
from .rounds import positions
from .shared import (
    FIRST_SWEEP_STAGE,
    FRESH_SPREAD,
    SMALL_GRAPH,
    Graph,
    GroupArrays,
    NetArrays,
    RoundWeights,
    Schedule,
)

#: Against a deadline, a pair may take this many times an even share of the time that is left.
_TIME_SHARES = 2


@kernel
def revise(
    graph: Graph,
    groups: GroupArrays | None,
    nets: NetArrays | None,
    network: RoundWeights,
    schedule: Schedule,
    active: Array,
    slack: Array,
    labels: Array,
    scored: Array,
    clock: int,
    begin: int,
    end: int,
) -> None:
    place, last = np.full(len(labels), -1, np.int32), graph.first_vertex[end]
    if groups is not None:
        count, group_place = np.zeros(len(groups.least)), np.full(len(groups.least), -1, np.int32)
        counted(groups, labels, graph.first_vertex[begin], last, count)
    if nets is not None:
        net_place = np.full(len(nets.weight), -1, np.int32)
    for instance in range(begin, end):
        first, stop = graph.first_vertex[instance], graph.first_vertex[instance + 1]
        deadline = _share_of(schedule.deadline, (stop - first) / (last - first), clock)
        if not active[instance] or deadline == -math.inf:
            continue
        own = graph.first_part[instance], graph.first_part[instance + 1]
        low, high, parts = graph.low[own[0] : own[1]], graph.high[own[0] : own[1]], own[1] - own[0]
        held, everyone = np.zeros(low.shape), np.empty(stop - first, np.int32)
        is_uneven = len(graph.loads) > 0
        for vertex in range(first, stop):
            held[labels[vertex], 0] += graph.weight[vertex]
            everyone[vertex - first] = vertex
            is_uneven |= graph.weight[vertex] != graph.weight[first]
        for load in range(1, held.shape[1]):
            for vertex in range(first, stop):
                held[labels[vertex], load] += graph.loads[vertex, load - 1]
        may_enumerate = slack[instance] == 0 and groups is None and nets is None
        grain, is_local = held[:, 0].sum() / (stop - first), graph.is_local[instance]
        is_whole = schedule.fresh or not is_local or stop - first <= SMALL_GRAPH
        kinds = may_enumerate and is_uneven, may_enumerate and parts == 2 and not is_local
        by_border = is_local and (parts > 2 or not is_whole)
        pairs = borders(graph, instance, labels) if by_border else ring(parts)
        order, sweep = sweeps(pairs, parts, graph.salt[instance])
        room = np.empty(stop - first + 1, np.int32)

        for done, pair in enumerate(order):
            until = _share_of(deadline, _TIME_SHARES / (len(order) - done), clock)
            if until == -math.inf:
                break
            one, other = np.int64(pairs.first[pair]), np.int64(pairs.second[pair])
            seeds, depth = (
                pairs.vertices[pairs.bounds[pair] : pairs.bounds[pair + 1]],
                schedule.band,
            )
            if is_whole:
                seeds, depth = everyone, 1
            rows = band(graph, labels, one, other, seeds, depth, place, room)
            if not len(rows):
                continue
            problem = ising(graph, labels, one, other, rows, place, nets is None)
            bounds = _bounds(problem, held, low, high, one, other, slack[instance] * grain, grain)
            if nets is not None:
                own_nets = pair_nets(nets, labels, one, other, rows, place, net_place)

            salt = salted(graph.salt[instance], FIRST_SWEEP_STAGE + sweep[pair])
            keys, start = np.empty(len(rows), np.int64), problem.spin.copy()
            for row in range(len(rows)):
                keys[row], place[rows[row]] = salt + rows[row] - first, -1
                if schedule.fresh:
                    start[row] = FRESH_SPREAD * hashed(~keys[row])
                if parts > 2 and not is_local:
                    start[row] *= 1 - abs(hashed(~keys[row]))
            timed = Schedule(schedule.rounds, schedule.band, schedule.fresh, until)
            inputs = network, timed, start, keys, graph.state, rows, bounds, clock
            if groups is not None:
                counts = pair_counts(groups, count, one, other, rows, group_place)
                y, rounds = positions(problem, counts, None, *inputs)
                offered = rounded(problem, y, bounds, *kinds)
                spin, saved = offered.copy(), recount(counts, groups, count, problem.spin, offered)
                if not schedule.fresh:
                    accept(problem, None, spin, bounds, saved)
                    recount(counts, groups, count, offered, spin)
            if nets is not None:
                y, rounds = positions(problem, None, own_nets, *inputs)
                spin = rounded(problem, y, bounds, *kinds)
                if not schedule.fresh:
                    accept(problem, own_nets, spin, bounds, None)
            if groups is None:  # noqa: SIM102 - Numba drops a branch only on a plain test
                if nets is None:
                    y, rounds = positions(problem, None, None, *inputs)
                    spin = rounded(problem, y, bounds, *kinds)
                    if not schedule.fresh:
                        accept(problem, None, spin, bounds, None)
            scored[instance] += rounds * len(rows)

            changed = _changed(rows, problem.spin, spin)
            if graph.is_connected[instance] and not schedule.fresh:
                if not _flip_unless_split(graph, labels, one, other, changed, place, room):
                    continue
            else:
                _flip(labels, one, other, changed)
            for load in range(held.shape[1]):
                weight = problem.weight[load]
                moved = weight_in_first(weight, spin) - weight_in_first(weight, problem.spin)
                held[one, load] += moved
                held[other, load] -= moved


@step
def _changed(rows: Array, old: Array, new: Array) -> Array:
    changed, count = np.empty(len(rows) + 1, np.int32), 0
    for row in range(len(rows)):
        changed[count] = rows[row]
        count += old[row] != new[row]
    return changed[:count]


@step
def _flip(labels: Array, first: int, second: int, changed: Array) -> None:
    for vertex in changed:
        labels[vertex] = first + second - labels[vertex]


@step
def _flip_unless_split(
    graph: Graph, labels: Array, first: int, second: int, changed: Array, place: Array, room: Array
) -> bool:
    """Make the changes, unless a part would have more pieces than now. Returns whether it did."""
    before = pieces_near(graph, labels, first, second, changed, place, room)
    _flip(labels, first, second, changed)
    after = pieces_near(graph, labels, first, second, changed, place, room)
    if is_split := after[0] > before[0] or after[1] > before[1]:
        _flip(labels, first, second, changed)
    return not is_split


@step
def _share_of(deadline: float, share: float, clock: int) -> float:
    """Return when `share` of the time until `deadline` is used; minus infinity if it has passed."""
    if deadline == math.inf:
        return deadline
    time = now(clock)
    return time + min(share, 1.0) * (deadline - time) if time < deadline else -math.inf


@step
def _bounds(
    problem: Ising,
    held: Array,
    low: Array,
    high: Array,
    first: int,
    second: int,
    slack: float,
    grain: float,
) -> Array:
    """Return `[2, L]`: the least and the most of the problem's loads that `first` may get."""
    bounds = np.empty((2, held.shape[1]))
    for load in range(held.shape[1]):
        both = held[first, load] + held[second, load]
        least = max(low[first, load], both - high[second, load]) - slack
        most = min(high[first, load], both - low[second, load]) + slack
        if least > most:
            middle, width = (least + most) / 2, min(grain, least - most)
            least, most = middle - width / 2, middle + width / 2
        if high[first, 0] == math.inf:
            least, most = -math.inf, math.inf
        staying = held[first, load] - weight_in_first(problem.weight[load], problem.spin)
        bounds[0, load], bounds[1, load] = least - staying, most - staying
    return bounds
