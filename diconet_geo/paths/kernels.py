"""The kernels of shortest paths. Vertices are numbered in the elimination tree's postorder."""

import math
from typing import NamedTuple

import numpy as np

from ..ops.jit import Array, exact, kernel, step

#: An edge of the index has a length in each direction.
UP, DOWN = 0, 1
_NONE = -1


class Index(NamedTuple):
    """The graph with its fill. Each edge leads from a vertex up to an ancestor, its `head`.

    Attributes:
        parent, size, depth: `[n]`, of the elimination tree. A root has the parent -1.
        first_edge: `[n + 1]`, where each vertex's edges start. Their heads ascend.
        length: `[2, E]`, of the shortest way `UP` or `DOWN` an edge that keeps below both ends.
        via: `[2, E]`, the highest vertex on that way, or -1 for an edge of the graph.
    """

    parent: Array
    size: Array
    depth: Array
    first_edge: Array
    head: Array
    length: Array
    via: Array


@kernel
def filled(parent: Array, size: Array, degree: Array, first: Array, neighbors: Array) -> Index:
    """Return the index with no lengths, given how many edges it has from each vertex."""
    n, first_edge = len(parent), np.append(0, degree.cumsum())
    head, depth = np.empty(first_edge[-1], np.uint32), np.zeros(n, np.uint32)
    free, mark = first_edge.copy(), np.arange(n)
    for vertex in range(n):
        for lower in neighbors[first[vertex] : first[vertex + 1]]:
            while lower < vertex and mark[lower] != vertex:
                head[free[lower]], mark[lower] = vertex, vertex
                free[lower], lower = free[lower] + 1, parent[lower]
    for vertex in range(n - 1, -1, -1):
        depth[vertex] = 0 if parent[vertex] == _NONE else depth[parent[vertex]] + 1
    return Index(parent, size, depth, first_edge, head, None, None)


@exact
def _edge(index: Index, tail: int, head: int) -> tuple[int, int]:
    """Return the direction and the number of the edge between two vertices; -1 if there is none."""
    lower, upper = min(tail, head), max(tail, head)
    for edge in range(index.first_edge[lower], index.first_edge[lower + 1]):
        if index.head[edge] == upper:
            return UP if tail < head else DOWN, edge
    return UP, _NONE


@kernel
def set_lengths(index: Index, ends: Array, lengths: Array) -> int:
    """Keep the shortest of the graph's edges. Returns one that the index lacks, or -1."""
    for listed in range(len(lengths)):
        if ends[0, listed] != ends[1, listed]:
            direction, edge = _edge(index, ends[0, listed], ends[1, listed])
            if edge == _NONE:
                return listed
            index.length[direction, edge] = min(index.length[direction, edge], lengths[listed])
    return _NONE


@kernel
def relax(index: Index, begin: int, end: int) -> None:
    """Shorten the edges between the upper neighbours of each of these vertices, by way of it."""
    first_edge, head, length, via = index.first_edge, index.head, index.length, index.via
    for vertex in range(begin, end):
        last = np.uint64(first_edge[vertex + 1])
        for near in range(np.uint64(first_edge[vertex]), last):
            edge, one = np.uint64(first_edge[head[near]]), np.uint64(1)
            down_in, up_out = length[DOWN, near], length[UP, near]
            for far in range(near + one, last):
                while head[edge] != head[far]:
                    edge += one
                up, down = down_in + length[UP, far], length[DOWN, far] + up_out
                if up < length[UP, edge]:
                    length[UP, edge], via[UP, edge] = up, vertex
                if down < length[DOWN, edge]:
                    length[DOWN, edge], via[DOWN, edge] = down, vertex


@step
def _climb(index: Index, vertex: int, direction: int) -> tuple[Array, Array]:
    """Return the distances to or from a vertex's ancestors, and the ancestors, both by depth."""
    _, _, depth, first_edge, head, length, _ = index
    label, chain = np.full(depth[vertex] + 1, math.inf), np.empty(depth[vertex] + 1, np.int64)
    label[-1] = 0
    while vertex != _NONE:
        so_far, chain[depth[vertex]] = label[depth[vertex]], vertex
        for edge in range(np.uint64(first_edge[vertex]), np.uint64(first_edge[vertex + 1])):
            at = depth[head[edge]]
            label[at] = min(label[at], so_far + length[direction, edge])
        vertex = index.parent[vertex]
    return label, chain


@exact
def _meet(index: Index, chain: Array, up: Array, target: int, down: Array) -> tuple[float, int]:
    """Return the distance by way of a common ancestor, and its depth. `chain` is the source's."""
    least, best = math.inf, 0
    for level in range(len(chain)):
        if not 0 <= chain[level] - target < index.size[chain[level]]:
            break
        if up[level] + down[level] < least:
            least, best = up[level] + down[level], level
    return least, best


@kernel
def distances(index: Index, sources: Array, targets: Array, found: Array) -> None:
    """Fill in the tables `found` `[B, S, T]` for `sources` `[B, S]` and `targets` `[B, T]`."""
    for table in range(len(found)):
        ups = [_climb(index, source, UP) for source in sources[table]]
        for column, target in enumerate(targets[table]):
            down = _climb(index, target, DOWN)[0]
            for row, (up, chain) in enumerate(ups):
                found[table, row, column] = _meet(index, chain, up, target, down)[0]


@step
def _way_down(index: Index, chain: Array, label: Array, level: int, direction: int) -> Array:
    """Return the ancestors through which a climb came to `level`, from there to its start."""
    way = [chain[level]]
    for lower in range(level + 1, len(chain)):
        edge = _edge(index, chain[lower], chain[level])[1]
        if edge != _NONE and label[lower] + index.length[direction, edge] == label[level]:
            way.append(chain[lower])
            level = lower
    return way


@kernel
def path(index: Index, source: int, target: int) -> Array:
    """Return the vertices of a shortest walk, or none."""
    (up, chain), (down, other) = _climb(index, source, UP), _climb(index, target, DOWN)
    least, level = _meet(index, chain, up, target, down)
    if least == math.inf:
        return chain[:0]
    waiting = _way_down(index, other, down, level, DOWN)[:0:-1]
    waiting.extend(_way_down(index, chain, up, level, UP))
    walk = [waiting.pop()]
    while waiting:
        via = index.via[_edge(index, walk[-1], waiting[-1])]
        if via == _NONE:
            walk.append(waiting.pop())
        else:
            waiting.append(np.int64(via))
    return np.array(walk)
