"""The kernel's side of `ops.meetings`: which pairs of parts meet, and who takes part."""

from typing import NamedTuple

import numpy as np

from .basics import grouped, hashed
from .jit import Array, step
from .shared import CHANCE_STEPS, FREE, LONGEST_BORDER, MOST_SWEEPS, Graph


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
def sweeps(pairs: Borders, parts: int, salt: int) -> tuple[Array, Array]:
    """Return the pairs that meet, in the order in which they do, and each pair's sweep."""
    rank = np.empty(len(pairs.first), np.int32)
    for pair in range(len(rank)):
        length = min(pairs.bounds[pair + 1] - pairs.bounds[pair], LONGEST_BORDER)
        chance = hashed(salt + pairs.first[pair] + (np.int64(pairs.second[pair]) << 32))
        rank[pair] = (LONGEST_BORDER - length) * CHANCE_STEPS + int(
            abs(chance) * (CHANCE_STEPS - 1)
        )
    busy, sweep = np.zeros(parts, np.int64), np.empty_like(rank)
    for pair in grouped(rank, (LONGEST_BORDER + 1) * CHANCE_STEPS)[0]:
        first, second, turn = pairs.first[pair], pairs.second[pair], 0
        while (busy[first] | busy[second]) >> turn & 1:
            turn += 1
        sweep[pair] = turn
        if turn < MOST_SWEEPS:
            busy[first] |= 1 << turn
            busy[second] |= 1 << turn
    order, first_of_sweep = grouped(sweep, np.int64(MOST_SWEEPS + 1))
    return order[: first_of_sweep[MOST_SWEEPS]], sweep


@step
def band(
    graph: Graph,
    labels: Array,
    first: int,
    second: int,
    seeds: Array,
    depth: int,
    place: Array,
    rows: Array,
) -> Array:
    """Return the free vertices of two parts within `depth - 1` edges of their `seeds`.

    They are written into `rows`, and `place` gets the position of each. It is -1 for the others.
    """
    first_edge, target, pinned, count = graph.first_edge, graph.target, graph.pinned, 0
    for vertex in seeds:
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
