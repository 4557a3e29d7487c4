"""The kernel that lets weight flow between connected parts, and never leaves one in pieces."""

import math
from typing import Any

import numpy as np

from ...ops.graph_kernels import hashed
from ...ops.jit import Array, inlined, kernel
from ...ops.shared import FREE, Graph
from .shared import ROUNDING

_whole: Any = np.int64


@inlined
def _excess(graph: Graph, held: Array, part: int, added: Array, sign: float) -> float:
    """Return a part's squared weight beyond its bounds, with `sign` times `added`."""
    total = 0.0
    for load in range(len(added)):
        weight = held[part, load] + sign * added[load]
        beyond = max(weight - graph.high[part, load], graph.low[part, load] - weight)
        total += beyond * beyond * (beyond > ROUNDING * weight)
    return total


@inlined
def _flood(graph: Graph, labels: Array, seen: Array, queue: Array, mark: int, wanted: int) -> int:
    """Mark the piece of `queue[0]`, and return its size; or less, once `wanted` vertices are met.

    Those have the mark before this one.
    """
    done, end = 0, 1
    while done < end and wanted:
        vertex, done = queue[done], done + 1
        for other in graph.target[graph.first_edge[vertex] : graph.first_edge[vertex + 1]]:
            if labels[other] == labels[vertex] and seen[other] != mark:
                wanted -= seen[other] == mark - 1
                queue[end], seen[other], end = other, mark, end + 1
    return end if wanted else -end


@kernel
def flow(
    graph: Graph, weights: Array, labels: Array, price: float, heat: float, visits: int, seed: int
) -> bool:
    """Anneal one instance's cut plus `price` times its squared excess. Return whether none is left.

    A vertex joins a neighbour's part, and takes along whatever it alone held to its own.
    """
    first_edge, target, pinned, size = graph.first_edge, graph.target, graph.pinned, len(labels)
    held, moved = np.zeros(graph.low.shape), np.zeros(weights.shape[1])
    seen, queue, mark, broken = np.zeros(size, np.int64), np.empty(size, np.int64), 0, 0
    for vertex in range(size):
        for load in range(len(moved)):
            held[labels[vertex], load] += weights[vertex, load]
    for part in range(len(held)):
        broken += _excess(graph, held, part, moved, 0.0) > 0
    while visits > 0 and broken:
        visits, seed = visits - 1, seed + 3
        edge = int((hashed(seed) + 1) / 2 * len(target)) % len(target)
        vertex = _whole(target[edge])
        first, degree = first_edge[vertex], first_edge[vertex + 1] - first_edge[vertex]
        own, label = (
            labels[vertex],
            labels[target[first + int(abs(hashed(seed + 1)) * degree) % degree]],
        )
        if own == label or (len(pinned) and pinned[vertex] != FREE):
            continue
        rise, others, mark = 0.0, -1, mark + 3
        for at in range(degree):
            other = target[first + (at + visits) % degree]
            rise += _whole(labels[other] == own) - _whole(labels[other] == label)
            if labels[other] == own:
                queue[0], seen[other], others = other, mark - 1, others + 1
        allowed = -heat * math.log(abs(hashed(seed + 2)) + ROUNDING)
        before = _excess(graph, held, own, moved, 0.0), _excess(graph, held, label, moved, 0.0)
        if others < 0 or rise - price * (before[0] + before[1]) > allowed:
            continue

        seen[vertex] = seen[queue[0]] = mark
        reached = _flood(graph, labels, seen, queue, mark, others)
        queue[0], count, visits = vertex, 1, visits - abs(reached)
        if reached > 0:  # only the piece that was marked stays
            count = _flood(graph, labels, seen, queue, mark, -size)
            rise, visits = rise - others, visits - count
        is_free = True
        for load in range(len(moved)):
            moved[load] = 0
            for row in queue[:count]:
                moved[load] += weights[row, load]
                is_free &= len(pinned) == 0 or pinned[row] == FREE
        after = _excess(graph, held, own, moved, -1.0), _excess(graph, held, label, moved, 1.0)
        if is_free and rise + price * (after[0] + after[1] - before[0] - before[1]) <= allowed:
            for row in queue[:count]:
                labels[row] = label
            for load in range(len(moved)):
                held[own, load] -= moved[load]
                held[label, load] += moved[load]
            for side in range(2):
                broken += _whole(after[side] > 0) - _whole(before[side] > 0)
    return not broken
