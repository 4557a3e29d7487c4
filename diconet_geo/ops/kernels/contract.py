"""The kernels of `ops.contract`."""

import numpy as np

from .basics import grouped
from .jit import Array, kernel
from .shared import Graph


@kernel
def number(graph: Graph, leader: Array, parent: Array) -> tuple[Array, Array, Array]:
    """Fill in `parent`. Returns the leaders, where instances start among them, and the weights."""
    leaders, first_vertex = np.empty(len(leader) + 1, np.int64), np.zeros_like(graph.first_vertex)
    count = 0
    for instance in range(len(first_vertex) - 1):
        for vertex in range(graph.first_vertex[instance], graph.first_vertex[instance + 1]):
            parent[vertex], leaders[count] = count, vertex
            count += leader[vertex] == vertex
        first_vertex[instance + 1] = count
    weight = np.zeros(count)
    for vertex in range(len(leader)):
        parent[vertex] = parent[leader[vertex]]
        weight[parent[vertex]] += graph.weight[vertex]
    return leaders[:count], first_vertex, weight


@kernel
def join_edges(
    graph: Graph,
    parent: Array,
    flipped: Array,
    first_coarse: Array,
    degree: Array,
    target: Array,
    cost: Array,
    begin: int,
    end: int,
) -> int:
    """Fill in the coarse vertices' `degree`, and their edges. Returns the number of those.

    `target` and `cost` have room for the fine edges and one more, where inner edges are dumped.
    """
    first, offset = graph.first_vertex[begin], first_coarse[begin]
    size, first_edge = first_coarse[end] - offset, graph.first_edge[first:]
    own = np.empty(graph.first_vertex[end] - first, np.int32)
    for vertex in range(len(own)):
        own[vertex] = parent[first + vertex] - offset
    children, first_child = grouped(own, size)
    fine_target, fine_cost, has_flips = graph.target, graph.cost, len(flipped) > 0
    slot, dump, count = np.full(size, -1, np.int32), len(target) - 1, 0
    for coarse in range(size):
        start, slot[coarse] = count, dump
        for child in children[first_child[coarse] : first_child[coarse + 1]]:
            for edge in range(np.uint64(first_edge[child]), np.uint64(first_edge[child + 1])):
                other, value = fine_target[edge], fine_cost[edge]
                if has_flips:
                    value *= np.float32(1 - 2 * (flipped[first + child] != flipped[other]))
                joined = np.uint32(own[np.uint64(other - first)])
                is_new = slot[joined] < start
                at = np.uint64(count if is_new else slot[joined])
                cost[np.uint64(count)] = 0  # the next free slot; a branch would be slower
                cost[at] += value
                slot[joined], target[at] = at, joined + offset
                count += is_new
        degree[offset + coarse], slot[coarse] = count - start, -1
    return count
