"""The kernels that copy a graph, or a part of it, and the one that weighs a cut."""

import numpy as np

from .basics import prefetch
from .jit import Array, kernel
from .shared import Graph

#: How many places ahead in its queue a search asks the cache for what it will need.
_AHEAD = 8


@kernel
def among(first_edge: Array, target: Array, rows: Array, cell: Array) -> tuple[Array, Array, Array]:
    """Return the degrees of `rows`, their edges' new targets, and those edges' old numbers."""
    place, room = np.full(len(first_edge) - 1, -1, np.int32), 1
    for row in range(len(rows)):
        place[rows[row]] = row
        room += first_edge[rows[row] + 1] - first_edge[rows[row]]
    degree, count = np.empty(len(rows), np.int64), 0
    inner, numbers = np.empty(room, np.int64), np.empty(room, np.int64)
    for row in range(len(rows)):
        start = count
        for edge in range(first_edge[rows[row]], first_edge[rows[row] + 1]):
            other = place[target[edge]]
            inner[count], numbers[count] = other, edge
            count += (other >= 0) & (len(cell) == 0 or cell[other] == cell[row])
        degree[row] = count - start
    return degree, inner[:count], numbers[:count]


@kernel
def cut(first_edge: Array, target: Array, cost: Array, labels: Array) -> Array:
    totals = np.empty(len(labels))
    for vertex in range(len(labels)):
        total, own = 0.0, labels[vertex]
        for edge in range(np.uint64(first_edge[vertex]), np.uint64(first_edge[vertex + 1])):
            total += cost[edge] * (labels[np.uint64(target[edge])] != own)
        totals[vertex] = total
    return totals


@kernel
def copies(graph: Graph, instances: Array, target: Array, cost: Array) -> None:
    """Fill in the edges of the listed instances."""
    vertices = count = 0
    for instance in instances:
        first, end = graph.first_vertex[instance], graph.first_vertex[instance + 1]
        edges = slice(graph.first_edge[first], graph.first_edge[end])
        old_target, old_cost = graph.target[edges], graph.cost[edges]
        new_target, new_cost = target[count:], cost[count:]
        for edge in range(len(old_target)):
            new_target[edge], new_cost[edge] = old_target[edge] + vertices - first, old_cost[edge]
        vertices, count = vertices + end - first, count + len(old_target)


@kernel
def breadth_first(
    graph: Graph, chosen: Array, target: Array, cost: Array
) -> tuple[Array, Array, Array]:
    """Renumber the `chosen` instances, and fill in the edges.

    Returns the vertices in their new order, each one's new number, and where their edges start.
    """
    old_edge, old_target, old_cost = graph.first_edge, graph.target, graph.cost
    size = len(graph.weight)
    order, number = np.zeros(size + 3 * _AHEAD, np.int64), np.full(size, -1, np.int32)
    first_edge, found, count = np.zeros(size + 1, np.int64), 0, 0
    for instance in range(len(chosen)):
        seed, end = graph.first_vertex[instance], graph.first_vertex[instance + 1]
        for at in range(seed, end):
            while found == at or (found < end and not chosen[instance]):
                if number[seed] < 0:
                    order[found], number[seed], found = seed, found, found + 1
                seed += 1
            prefetch(old_edge, order[at + 3 * _AHEAD])
            prefetch(old_target, old_edge[order[at + 2 * _AHEAD]])
            prefetch(old_target, old_edge[order[at + 2 * _AHEAD] + 1] - 1)
            prefetch(old_cost, old_edge[order[at + 2 * _AHEAD]])
            if at + _AHEAD < found:
                for edge in range(old_edge[order[at + _AHEAD]], old_edge[order[at + _AHEAD] + 1]):
                    prefetch(number, old_target[edge])
            for edge in range(old_edge[order[at]], old_edge[order[at] + 1]):
                other = old_target[edge]
                if number[other] < 0:
                    order[found], number[other], found = other, found, found + 1
                target[count], cost[count], count = number[other], old_cost[edge], count + 1
            first_edge[at + 1] = count
    return order[:size], number, first_edge
