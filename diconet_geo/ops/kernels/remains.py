"""A kernel's own copy of a graph, which shrinks in place as vertices leave."""

import numpy as np

from .jit import Array, inlined, step


@step
def copied(first_edge: Array, target: Array, first: int, end: int) -> tuple[Array, Array]:
    """Return `first_edge` and an int32 `target` for the instance on vertices `first` to `end`."""
    start = first_edge[first]
    bounds, own = np.empty(end - first + 1, np.int64), np.empty(first_edge[end] - start, np.int32)
    for vertex in range(len(bounds)):
        bounds[vertex] = first_edge[first + vertex] - start
    for edge in range(len(own)):
        own[edge] = target[np.uint64(start + edge)] - first
    return bounds, own


@inlined
def shrink(first_edge: Array, target: Array, place: Array) -> None:
    """Renumber each vertex to its `place`, which rises, and drop those whose place is -1."""
    count, start = np.uint64(0), 0
    for vertex in range(len(place)):
        end = first_edge[vertex + 1]
        if place[vertex] >= 0:
            for edge in range(np.uint64(start), np.uint64(end)):
                other = place[np.uint32(target[edge])]
                target[count] = other
                count += np.uint64(other >= 0)
            first_edge[place[vertex] + 1] = count
        start = end


@inlined
def around(first_edge: Array, target: Array, values: Array, vertex: int) -> np.float32:
    """Return the sum of the float32 `values` of a vertex's neighbours."""
    total = np.float32(0)
    for edge in range(np.uint64(first_edge[vertex]), np.uint64(first_edge[vertex + 1])):
        total += values[np.uint32(target[edge])]
    return total
