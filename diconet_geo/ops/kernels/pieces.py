"""The kernel of `Edges.pieces`, and the same search around a pair's changes."""

from typing import Any

import numpy as np

from .jit import Array, kernel, step
from .shared import Graph


@step
def _flood(
    first_edge: Array, target: Array, labels: Array, seed: int, piece: Array, queue: Array, end: int
) -> int:
    """Mark the piece of `seed`, and append it to the `queue` of `end` vertices."""
    done, queue[end], piece[seed], end = end, seed, seed, end + 1
    while done < end:
        for other in target[first_edge[queue[done]] : first_edge[queue[done] + 1]]:
            if piece[other] < 0 and labels[other] == labels[seed]:
                queue[end], piece[other], end = other, seed, end + 1
        done += 1
    return end


@kernel
def pieces(first_edge: Array, target: Array, labels: Array) -> Array:
    piece, queue = np.full(len(labels), -1, np.int32), np.empty(len(labels), np.int32)
    for seed in range(len(labels)):
        if piece[seed] < 0:
            _flood(first_edge, target, labels, seed, piece, queue, np.int64(0))
    return piece


@step
def pieces_near(
    graph: Graph, labels: Array, first: int, second: int, near: Array, piece: Array, queue: Array
) -> tuple[int, int]:
    """Count the pieces of either part that hold or touch a vertex in `near`.

    `piece` is -1 for every vertex, before and after.
    """
    first_edge, target, of_first, of_second = graph.first_edge, graph.target, 0, 0
    end: Any = np.int64(0)
    for vertex in near:
        for edge in range(first_edge[vertex] - 1, first_edge[vertex + 1]):
            seed = target[edge] if edge >= first_edge[vertex] else np.int64(vertex)
            if piece[seed] < 0 and (labels[seed] == first or labels[seed] == second):
                end = _flood(first_edge, target, labels, seed, piece, queue, end)
                of_first += labels[seed] == first
                of_second += labels[seed] == second
    for vertex in queue[:end]:
        piece[vertex] = -1
    return of_first, of_second
