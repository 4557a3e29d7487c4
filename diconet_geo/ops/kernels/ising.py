"""The kernel's side of `ops.ising`: a pair's problem."""

from typing import NamedTuple

import numpy as np

from .jit import Array, step
from .shared import CHUNK, Graph


class Ising(NamedTuple):
    """One pair's `IsingProblem`. Padding has a coupling of 0, and `weight` is `[L, M]`."""

    first_edge: Array
    neighbour: Array
    coupling: Array
    field: Array
    weight: Array
    spin: Array


@step
def ising(
    graph: Graph, labels: Array, first: int, second: int, rows: Array, place: Array, is_paid: bool
) -> Ising:
    """The edges are left out unless their cost `is_paid`."""
    edges, target, cost, size = graph.first_edge, graph.target, graph.cost, len(rows)
    room = CHUNK * (size + 1)
    for vertex in rows:
        room += is_paid * (edges[vertex + 1] - edges[vertex])
    neighbour, coupling = np.empty(room, np.uint32), np.empty(room, np.float32)
    first_edge, count = np.zeros(size + 1, np.int64), 0
    field, spin = np.empty(size, np.float32), np.empty(size, np.float32)
    weight = np.empty((graph.low.shape[1], size))
    for row in range(size):
        vertex, outside = rows[row], np.float32(0)
        for edge in range(np.uint64(edges[vertex]), np.uint64(edges[vertex + is_paid])):
            other = np.uint64(target[edge])
            is_inner = place[other] >= 0
            side = np.int32(labels[other] == first) - np.int32(labels[other] == second)
            outside += cost[edge] * np.float32(side * (1 - is_inner))
            neighbour[np.uint64(count)], coupling[np.uint64(count)] = place[other], cost[edge]
            count += is_inner
        for padding in range(CHUNK):
            neighbour[np.uint64(count + padding)], coupling[np.uint64(count + padding)] = row, 0
        count = max((count + CHUNK - 1) & -CHUNK, first_edge[row] + CHUNK)
        if len(graph.node_cost):
            outside += graph.node_cost[vertex, second] - graph.node_cost[vertex, first]
        first_edge[row + 1], field[row], weight[0, row] = count, outside, graph.weight[vertex]
        for load in range(1, len(weight)):
            weight[load, row] = graph.loads[vertex, load - 1]
        spin[row] = 2 * (labels[vertex] == first) - 1
    return Ising(first_edge, neighbour[:count], coupling[:count], field, weight, spin)
