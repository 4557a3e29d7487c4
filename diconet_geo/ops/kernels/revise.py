"""The kernel of `ops.revise`: all pairs of parts of a level, one after another."""

import math

import numpy as np

from .basics import hashed, now, salted
from .counts import counted, pair_counts, recount
from .ising import accept, ising, rounded, weight_in_first
from .jit import Array, kernel, step
from .meetings import band, borders, ring, sweeps
from .rounds import positions
from .shared import (
    FIRST_SWEEP_STAGE,
    FRESH_SPREAD,
    SMALL_GRAPH,
    Graph,
    GroupArrays,
    RoundWeights,
    Schedule,
)

#: Against a deadline, a pair may take this many times an even share of the time that is left.
_TIME_SHARES = 2


@kernel
def revise(
    graph: Graph,
    groups: GroupArrays | None,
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
    for instance in range(begin, end):
        first, stop = graph.first_vertex[instance], graph.first_vertex[instance + 1]
        deadline = _share_of(schedule.deadline, (stop - first) / (last - first), clock)
        if not active[instance] or deadline == -math.inf:
            continue
        own = graph.first_part[instance], graph.first_part[instance + 1]
        low, high, parts = graph.low[own[0] : own[1]], graph.high[own[0] : own[1]], own[1] - own[0]
        held, everyone = np.zeros(parts), np.empty(stop - first, np.int32)
        for vertex in range(first, stop):
            held[labels[vertex]] += graph.weight[vertex]
            everyone[vertex - first] = vertex
        grain, is_local = held.sum() / (stop - first), graph.is_local[instance]
        is_whole = schedule.fresh or not is_local or stop - first <= SMALL_GRAPH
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
            problem = ising(graph, labels, one, other, rows, place)
            least, most = _bounds(held, low, high, one, other, slack[instance] * grain, grain)
            staying = held[one] - weight_in_first(problem.weight, problem.spin)
            least, most = least - staying, most - staying

            salt = salted(graph.salt[instance], FIRST_SWEEP_STAGE + sweep[pair])
            keys, start = np.empty(len(rows), np.int64), problem.spin.copy()
            for row in range(len(rows)):
                keys[row], place[rows[row]] = salt + rows[row] - first, -1
                if schedule.fresh:
                    start[row] = FRESH_SPREAD * hashed(~keys[row])
                if parts > 2 and not is_local:
                    start[row] *= 1 - abs(hashed(~keys[row]))
            timed = Schedule(schedule.rounds, schedule.band, schedule.fresh, until)
            inputs = network, timed, start, keys, graph.state, rows, least, most, clock
            if groups is None:
                y, rounds = positions(problem, None, *inputs)
                spin = rounded(y, problem.weight, least, most)
                if not schedule.fresh:
                    accept(problem, spin, least, most, None)
            else:
                counts = pair_counts(groups, count, one, other, rows, group_place)
                y, rounds = positions(problem, counts, *inputs)
                offered = rounded(y, problem.weight, least, most)
                spin, saved = offered.copy(), recount(counts, groups, count, problem.spin, offered)
                if not schedule.fresh:
                    accept(problem, spin, least, most, saved)
                    recount(counts, groups, count, offered, spin)
            scored[instance] += rounds * len(rows)

            moved = staying + weight_in_first(problem.weight, spin) - held[one]
            held[one], held[other] = held[one] + moved, held[other] - moved
            for row in range(len(rows)):
                labels[rows[row]] = one if spin[row] > 0 else other


@step
def _share_of(deadline: float, share: float, clock: int) -> float:
    """Return when `share` of the time until `deadline` is used; minus infinity if it has passed."""
    if deadline == math.inf:
        return deadline
    time = now(clock)
    return time + min(share, 1.0) * (deadline - time) if time < deadline else -math.inf


@step
def _bounds(
    held: Array, low: Array, high: Array, first: int, second: int, slack: float, grain: float
) -> tuple[float, float]:
    """Return the least and the most that the part `first` may weigh."""
    if high[first] == math.inf:
        return -math.inf, math.inf
    both = held[first] + held[second]
    least = max(low[first], both - high[second]) - slack
    most = min(high[first], both - low[second]) + slack
    if least > most:
        return (least + most - grain) / 2, (least + most + grain) / 2
    return least, most
