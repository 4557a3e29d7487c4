"""The kernel's side of `ops.ising`: a pair's problem, and which of its changes are kept."""

from typing import NamedTuple

import numpy as np

from .jit import Array, step
from .shared import PLATEAU, ROUNDING, TINY, Graph

#: A vertex's edges are padded to whole chunks of this many, so that a round needs no branch.
CHUNK = 4


class Ising(NamedTuple):
    """One pair's `IsingProblem`. Padding has a coupling of 0."""

    first_edge: Array
    neighbour: Array
    coupling: Array
    field: Array
    weight: Array
    spin: Array


@step
def ising(graph: Graph, labels: Array, first: int, second: int, rows: Array, place: Array) -> Ising:
    edges, target, cost, size = graph.first_edge, graph.target, graph.cost, len(rows)
    room = CHUNK * (size + 1)
    for vertex in rows:
        room += edges[vertex + 1] - edges[vertex]
    neighbour, coupling = np.empty(room, np.uint32), np.empty(room, np.float32)
    first_edge, count = np.zeros(size + 1, np.int64), 0
    field, weight, spin = np.empty(size, np.float32), np.empty(size), np.empty(size, np.float32)
    for row in range(size):
        vertex, outside = rows[row], np.float32(0)
        for edge in range(np.uint64(edges[vertex]), np.uint64(edges[vertex + 1])):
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
        first_edge[row + 1], field[row], weight[row] = count, outside, graph.weight[vertex]
        spin[row] = 2 * (labels[vertex] == first) - 1
    return Ising(first_edge, neighbour[:count], coupling[:count], field, weight, spin)


@step
def weight_in_first(weight: Array, spin: Array) -> float:
    total = 0.0
    for row in range(len(weight)):
        total += weight[row] * (spin[row] > 0)
    return total


@step
def rounded(y: Array, weight: Array, low: float, high: float) -> Array:
    spin = np.empty(len(weight), np.float32)
    for row in range(len(spin)):
        spin[row] = 2 * (y[row] > 0) - 1
    taken = weight_in_first(weight, spin)
    if low <= taken <= high:
        return spin
    # The side that has too much gives up its least sure members, which a heap yields in order.
    giving = 1 if taken > high else -1
    heap, sureness, size = np.empty(len(spin), np.int32), np.empty(len(spin), np.float32), 0
    for row in range(len(spin)):
        heap[size], sureness[size] = row, abs(y[row])
        size += spin[row] == giving
    for at in range(size // 2 - 1, -1, -1):
        _sift_down(heap, sureness, at, size)
    while size and (taken > high if giving > 0 else taken < low):
        taken -= giving * weight[heap[0]]
        if giving < 0 and taken > high:
            break
        spin[heap[0]], size = -giving, size - 1
        heap[0], sureness[0] = heap[size], sureness[size]
        _sift_down(heap, sureness, np.int64(0), size)
    return spin


@step
def _sift_down(heap: Array, key: Array, at: int, size: int) -> None:
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and key[child + 1] < key[child]
        if key[at] <= key[child]:
            break
        heap[at], heap[child], key[at], key[child] = heap[child], heap[at], key[child], key[at]
        at = child


@step
def _regions(problem: Ising, spin: Array) -> tuple[Array, Array, Array]:
    """Return each vertex's region of changes or -1, and each region's gain and shift of weight."""
    first_edge, neighbour, coupling, old = problem[0], problem[1], problem[2], problem.spin
    region, stack = np.full(len(spin), -1, np.int32), np.empty(len(spin), np.int32)
    gain, shift, count = np.empty(len(spin)), np.empty(len(spin)), 0
    for seed in range(len(spin)):
        if spin[seed] == old[seed] or region[seed] >= 0:
            continue
        stack[0], region[seed], gain[count], shift[count], waiting = seed, count, 0, 0, 1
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
            shift[count] += spin[row] * problem.weight[row]
        count += 1
    return region, gain[:count], shift[:count]


@step
def accept(problem: Ising, spin: Array, low: float, high: float, saved: float | None) -> None:
    """Undo the changes in `spin` that `IsingProblem.accepted` does not keep.

    `saved` is what they save on groups, if there are any.
    """
    region, gain, shift = _regions(problem, spin)
    if saved is not None:
        gain, shift = np.full(1, gain.sum() + saved), np.full(1, shift.sum())
        for row in range(len(region)):
            region[row] = min(region[row], 0)
    before = lightest = weight_in_first(problem.weight, problem.spin)
    worth, size = np.empty(len(gain), np.float32), np.empty(len(gain))
    for own in range(len(gain)):
        size[own], lightest = abs(shift[own]), lightest + min(shift[own], 0.0)
        worth[own] = (gain[own] + PLATEAU) / (size[own] + TINY) * (-1 if shift[own] < 0 else 1)
    picked = rounded(worth, size, low - lightest, high - lightest)

    whole, partial, whole_gain, partial_gain = before, before, 0.0, 0.0
    for own in range(len(gain)):
        picked[own] = (picked[own] > 0) != (shift[own] < 0)
        whole, whole_gain = whole + shift[own], whole_gain + gain[own]
        partial += picked[own] * shift[own]
        partial_gain += picked[own] * gain[own]
    noise = ROUNDING * problem.weight.sum()
    excess, best = max(before - high, low - before, 0.0), 0.0
    whole, partial = max(whole - high, low - whole, 0.0), max(partial - high, low - partial, 0.0)
    takes_whole = whole < excess - noise or (whole <= excess + noise and whole_gain >= best)
    if takes_whole:
        excess, best = whole, whole_gain
    takes_picked = partial < excess - noise or (partial <= excess + noise and partial_gain >= best)
    for row in range(len(spin)):
        if region[row] >= 0 and not (picked[region[row]] > 0 if takes_picked else takes_whole):
            spin[row] = -spin[row]
