"""The kernel of refinement: all pairs of parts of a level, one after another."""

import math
from typing import NamedTuple

import numpy as np

from ...ops.graph_kernels import grouped, hashed, now, pieces_near, staged, sum_of
from ...ops.jit import Array, kernel, step
from ...ops.shared import FREE, Graph
from .refinement_network_kernels import positions
from .shared import (
    CHANCE_STEPS,
    FIRST_SWEEP_STAGE,
    FRESH_SPREAD,
    LONGEST_BORDER,
    MOST_SWEEPS,
    PLATEAU,
    ROUNDING,
    SMALL_GRAPH,
    TINY,
    GroupArrays,
    NetArrays,
    RoundWeights,
    Schedule,
)
from .two_way_kernels import (
    Ising,
    NetTable,
    beyond,
    counted,
    ising,
    kept,
    lean,
    pair_counts,
    pair_nets,
    recount,
    rounded,
    signs,
    weight_in_first,
)

# Which pairs of parts meet, and who takes part.


class Borders(NamedTuple):
    """Pairs of parts `first < second`. Pair `p` has `vertices[bounds[p] : bounds[p + 1]]`."""

    first: Array
    second: Array
    bounds: Array
    vertices: Array


@step
def borders(graph: Graph, instance: int, labels: Array) -> Borders:
    """Return the pairs of parts that touch, in ascending order."""
    first_edge, target = graph.first_edge, graph.target
    begin, end = graph.first_vertex[instance], graph.first_vertex[instance + 1]
    parts = graph.first_part[instance + 1] - graph.first_part[instance]
    room = min(first_edge[end] - first_edge[begin], (end - begin) * (parts - 1))
    vertex, low, high = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.int32)
    last_seen_from, count = np.full(parts, -1), 0
    for u in range(begin, end):
        own = labels[u]
        last_seen_from[own] = u
        for edge in range(np.uint64(first_edge[u]), np.uint64(first_edge[u + 1])):
            other = labels[np.uint64(target[edge])]
            if last_seen_from[np.uint64(other)] != u:
                last_seen_from[other] = vertex[count] = u
                low[count], high[count] = min(own, other), max(own, other)
                count += 1

    by_high, _ = grouped(high[:count], parts)
    ranked = np.empty(count, np.int32)
    for at in range(count):
        ranked[at] = low[by_high[at]]
    by_low, _ = grouped(ranked, parts)
    room = min(count, parts * parts)
    first, second = np.empty(room, np.int32), np.empty(room, np.int32)
    bounds, pairs = np.empty(room + 1, np.int64), 0
    for at in range(count):
        entry = by_high[by_low[at]]
        if at == 0 or low[entry] != first[pairs - 1] or high[entry] != second[pairs - 1]:
            first[pairs], second[pairs], bounds[pairs] = low[entry], high[entry], at
            pairs += 1
        ranked[at] = vertex[entry]
    bounds[pairs] = count
    return Borders(first[:pairs], second[:pairs], bounds, ranked)


@step
def ring(parts: int) -> Borders:
    """Return the pairs of parts whose numbers are near on a ring, with no border between them."""
    reach = MOST_SWEEPS // 2
    first, second = np.empty(parts * reach, np.int32), np.empty(parts * reach, np.int32)
    pairs = 0
    for low in range(parts):
        for high in range(low + 1, min(low + reach + 1, parts)):
            first[pairs], second[pairs], pairs = low, high, pairs + 1
        for high in range(max(low + reach + 1, parts + low - reach), parts):
            first[pairs], second[pairs], pairs = low, high, pairs + 1
    return Borders(first[:pairs], second[:pairs], np.zeros(pairs + 1, np.int64), first[:0])


@step
def sweeps(pairs: Borders, parts: int, seed: int) -> tuple[Array, Array]:
    """Return the pairs that meet, in the order in which they do, and each pair's sweep."""
    rank = np.empty(len(pairs.first), np.int32)
    for pair in range(len(rank)):
        length = min(pairs.bounds[pair + 1] - pairs.bounds[pair], LONGEST_BORDER)
        chance = hashed(seed + pairs.first[pair] + (np.int64(pairs.second[pair]) << 32))
        rank[pair] = (LONGEST_BORDER - length) * CHANCE_STEPS + int(
            abs(chance) * (CHANCE_STEPS - 1)
        )
    busy, sweep = np.zeros(parts, np.int64), np.empty(len(rank), np.int32)
    for pair in grouped(rank, (LONGEST_BORDER + 1) * CHANCE_STEPS)[0]:
        first, second, turn = pairs.first[pair], pairs.second[pair], 0
        while (busy[first] | busy[second]) >> turn & 1:
            turn += 1
        sweep[pair] = turn
        if turn < MOST_SWEEPS:
            busy[first] |= 1 << turn
            busy[second] |= 1 << turn
    order, first_of_sweep = grouped(sweep, MOST_SWEEPS + 1)
    return order[: first_of_sweep[MOST_SWEEPS]], sweep


@step
def band(
    graph: Graph,
    labels: Array,
    first: int,
    second: int,
    border: Array,
    depth: int,
    place: Array,
    rows: Array,
) -> Array:
    """Return the free vertices of two parts within `depth - 1` edges of their `border`.

    They are written into `rows`, and `place` gets the position of each. It is -1 for the others.
    """
    first_edge, target, pinned, count = graph.first_edge, graph.target, graph.pinned, 0
    for vertex in border:
        takes_part = (labels[vertex] == first) | (labels[vertex] == second)
        if takes_part and (len(pinned) == 0 or pinned[vertex] == FREE):
            rows[count], place[vertex] = vertex, count
            count += 1
    done = 0
    for _ in range(depth - 1):
        front, done = rows[done:count], count
        for u in front:
            for edge in range(np.uint64(first_edge[u]), np.uint64(first_edge[u + 1])):
                vertex = np.uint64(target[edge])
                takes_part = (labels[vertex] == first) | (labels[vertex] == second)
                is_new = takes_part & (place[vertex] < 0)
                is_new &= len(pinned) == 0 or pinned[vertex] == FREE
                rows[np.uint64(count)] = vertex  # kept only if new: a branch would be slower
                place[vertex] += is_new * (count + 1)
                count += is_new
    return rows[:count]


# The kernel's side of `IsingProblem.accepted`: which of a pair's changes are kept.


@step
def _regions(problem: Ising, nets: NetTable | None, spin: Array) -> tuple[Array, Array]:
    """Return each vertex's region of changes or -1, and each region's gain."""
    first_edge, neighbour, coupling, old = problem[0], problem[1], problem[2], problem.spin
    region, stack = np.full(len(spin), -1, np.int32), np.empty(len(spin), np.int32)
    gain, count = np.empty(len(spin)), 0
    if nets is not None:
        is_counted = np.zeros(len(nets.first_pin), np.bool_)
    for origin in range(len(spin)):
        if spin[origin] == old[origin] or region[origin] >= 0:
            continue
        stack[0], region[origin], gain[count], waiting = origin, count, 0, 1
        while waiting:
            waiting -= 1
            row = stack[waiting]
            held = np.float64(problem.field[row])
            for edge in range(first_edge[row], first_edge[row + 1]):
                other = neighbour[edge]
                if spin[other] == old[other]:
                    held += coupling[edge] * old[other]
                elif region[other] < 0:
                    stack[waiting], region[other] = other, count
                    waiting += 1
            gain[count] += spin[row] * held
            if nets is not None:
                for at in range(nets.first_net[row], nets.first_net[row + 1]):
                    net = np.int64(nets.net[at])
                    if nets.is_real[at] and not is_counted[net]:
                        is_counted[net] = True
                        gain[count] += kept(nets, net, spin) - kept(nets, net, old)
                        for other in nets.row[nets.first_pin[net] : nets.first_pin[net + 1]]:
                            if spin[other] != old[other] and region[other] < 0:
                                stack[waiting], region[other] = other, count
                                waiting += 1
        count += 1
    return region, gain[:count]


@step
def accept(
    problem: Ising, nets: NetTable | None, spin: Array, bounds: Array, saved: float | None
) -> None:
    """Undo the changes in `spin` that `IsingProblem.accepted` does not keep.

    `saved` is what they save on groups, if there are any.
    """
    region, gain = _regions(problem, nets, spin)
    if saved is not None:
        gain = np.full(1, sum_of(gain) + saved)
        for row in range(len(region)):
            region[row] = min(region[row], 0)
    weight, low, high = problem.weight, bounds[0], bounds[1]
    shift = np.zeros((len(weight), len(gain)))
    for row in range(len(region)):
        for load in range(len(weight) * (region[row] >= 0)):
            shift[load, region[row]] += spin[row] * weight[load, row]
    lightest = weight_in_first(weight[0], problem.spin)
    worth, size = np.empty(len(gain), np.float32), np.empty(len(gain))
    for own, shifted in enumerate(shift[0]):
        size[own], lightest = abs(shifted), lightest + min(shifted, 0.0)
        worth[own] = (gain[own] + PLATEAU) / (size[own] + TINY) * (-1 if shifted < 0 else 1)
    picked = signs(worth)
    lean(worth, size, picked, low[0] - lightest, high[0] - lightest)
    whole_gain = partial_gain = 0.0
    for own in range(len(gain)):
        picked[own] = (picked[own] > 0) != (shift[0, own] < 0)
        whole_gain, partial_gain = whole_gain + gain[own], partial_gain + picked[own] * gain[own]

    excess = whole = partial = best = 0.0
    for load in range(len(weight)):
        before = after_all = after_picked = weight_in_first(weight[load], problem.spin)
        for own in range(len(gain)):
            after_all += shift[load, own]
            after_picked += picked[own] * shift[load, own]
        excess += beyond(before, low[load], high[load])
        whole += beyond(after_all, low[load], high[load])
        partial += beyond(after_picked, low[load], high[load])
    noise = ROUNDING * sum_of(weight[0])
    takes_whole = whole < excess - noise or (whole <= excess + noise and whole_gain >= best)
    if takes_whole:
        excess, best = whole, whole_gain
    takes_picked = partial < excess - noise or (partial <= excess + noise and partial_gain >= best)
    for row in range(len(spin)):
        if region[row] >= 0 and not (picked[region[row]] > 0 if takes_picked else takes_whole):
            spin[row] = -spin[row]


# All pairs of parts of a level, one after another.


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
        grain, is_local = sum_of(held[:, 0]) / (stop - first), graph.is_local[instance]
        is_whole = schedule.fresh or not is_local or stop - first <= SMALL_GRAPH
        kinds = may_enumerate and is_uneven, may_enumerate and parts == 2 and not is_local
        by_border = is_local and (parts > 2 or not is_whole)
        pairs = borders(graph, instance, labels) if by_border else ring(parts)
        order, sweep = sweeps(pairs, parts, graph.seed[instance])
        room = np.empty(stop - first + 1, np.int32)

        for done, pair in enumerate(order):
            until = _share_of(deadline, _TIME_SHARES / (len(order) - done), clock)
            if until == -math.inf:
                break
            one, other = np.int64(pairs.first[pair]), np.int64(pairs.second[pair])
            border, depth = (
                pairs.vertices[pairs.bounds[pair] : pairs.bounds[pair + 1]],
                schedule.band,
            )
            if is_whole:
                border, depth = everyone, 1
            rows = band(graph, labels, one, other, border, depth, place, room)
            if not len(rows):
                continue
            problem = ising(graph, labels, one, other, rows, place, nets is None)
            bounds = _bounds(problem, held, low, high, one, other, slack[instance] * grain, grain)
            if nets is not None:
                own_nets = pair_nets(nets, labels, one, other, rows, place, net_place)

            seed = staged(graph.seed[instance], FIRST_SWEEP_STAGE + sweep[pair])
            keys, start = np.empty(len(rows), np.int64), np.empty(len(rows), np.float32)
            for row in range(len(rows)):
                keys[row], place[rows[row]] = seed + rows[row] - first, -1
                start[row] = problem.spin[row]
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
