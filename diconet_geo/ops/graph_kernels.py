"""The kernels and steps that several rooms share."""

import ctypes
import time
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import Array, kernel, step
from .shared import FOLD_SHIFT, HASH_MULTIPLIERS, KEPT_BITS, STAGE_STRIDE, Graph

# Small steps that several kernels use.


_MONOTONIC = ctypes.CFUNCTYPE(ctypes.c_double)(time.monotonic)
#: The address of `time.monotonic`. It differs between processes, so kernels take it as an argument.
CLOCK = ctypes.cast(_MONOTONIC, ctypes.c_void_p).value


@intrinsic
def now(typing: Any, clock: Any) -> Any:
    """Return the time, given `CLOCK`."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = ir.FunctionType(ir.DoubleType(), [])
        return builder.call(builder.inttoptr(values[0], function.as_pointer()), [])

    return types.float64(types.intp), lowering


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask the cache for `array[index]`, which need not exist."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, every_cache, of_data = flag(0), flag(3), flag(1)
        builder.call(function, [address, for_reading, every_cache, of_data])

    return types.void(array, types.intp), lowering


@step
def staged(seed: int, stage: int) -> int:
    """As `shared.staged`."""
    return seed + (stage * STAGE_STRIDE & (2**62 - 1))


@step
def hashed(key: int) -> Any:
    """As `shared.hashed`."""
    key = (key ^ (key >> FOLD_SHIFT)) * HASH_MULTIPLIERS[0]
    key = (key ^ (key >> FOLD_SHIFT)) * HASH_MULTIPLIERS[1]
    key = (key ^ (key >> FOLD_SHIFT)) * HASH_MULTIPLIERS[2]
    return np.float32(key >> (64 - KEPT_BITS)) * np.float32(2.0 ** (1 - KEPT_BITS))


@step
def sum_of(values: Array) -> float:
    """As `values.sum()` for float64, which Numba would compile again in each caller."""
    total = 0.0
    for at in range(len(values)):
        total += values[at]
    return total


@step
def grouped(group: Array, groups: int) -> tuple[Array, Array]:
    """Return the rows sorted stably by their int32 `group`, and where each group starts."""
    first = np.zeros(groups + 2, np.int64)
    for own in group:
        first[own + 2] += 1
    for own in range(groups):
        first[own + 2] += first[own + 1]
    order = np.empty(len(group), np.int32)
    for row in range(len(group)):
        order[first[group[row] + 1]] = row
        first[group[row] + 1] += 1
    return order, first[:-1]


# The kernel of `Edges.pieces`, and the same search around a pair's changes.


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
            _flood(first_edge, target, labels, seed, piece, queue, 0)
    return piece


@step
def pieces_near(
    graph: Graph, labels: Array, first: int, second: int, near: Array, piece: Array, queue: Array
) -> tuple[int, int]:
    """Count the pieces of either part that hold or touch a vertex in `near`.

    `piece` is -1 for every vertex, before and after.
    """
    first_edge, target, of_first, of_second = graph.first_edge, graph.target, 0, 0
    end = 0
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


# The kernels that copy a graph, or a part of it, and the one that weighs a cut.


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


# The kernel of `segments.nest`.


@kernel
def nest(parent: Array, count: Array, above: Array) -> Array:
    free, start = above.copy(), np.empty(len(parent), parent.dtype)
    for subtree in range(len(parent)):
        start[subtree] = free[parent[subtree]]
        free[parent[subtree]] += count[subtree]
    return start
