"""The kernel's side of `ops.rounding`: from positions to spins that meet the bounds."""

import numpy as np

from .ising import Ising
from .jit import Array, step
from .shared import ROUNDING, UNSURE


@step
def weight_in_first(weight: Array, spin: Array) -> float:
    total = 0.0
    for row in range(len(weight)):
        total += weight[row] * (spin[row] > 0)
    return total


@step
def beyond(weight: float, low: float, high: float) -> float:
    return max(weight - high, low - weight, 0.0)


@step
def signs(y: Array) -> Array:
    spin = np.empty(len(y), np.float32)
    for row in range(len(spin)):
        spin[row] = 2 * (y[row] > 0) - 1
    return spin


@step
def rounded(problem: Ising, y: Array, bounds: Array, is_uneven: bool, is_frustrated: bool) -> Array:
    spin, is_met = signs(y), True
    for load in range(len(problem.weight)):
        is_met &= lean(y, problem.weight[load], spin, bounds[0, load], bounds[1, load])
    if is_frustrated or (is_uneven and not is_met):
        _enumerate(problem, y, spin, bounds)
    return spin


@step
def lean(y: Array, weight: Array, spin: Array, low: float, high: float) -> bool:
    """Flip the least sure spins of the side that has too much. Returns whether neither had."""
    taken = weight_in_first(weight, spin)
    if low <= taken <= high:
        return True
    giving = 1 if taken > high else -1
    heap, sureness, size = np.empty(len(spin), np.int32), np.empty(len(spin), np.float32), 0
    for row in range(len(spin)):
        heap[size], sureness[size] = row, abs(y[row])
        size += (spin[row] == giving) & (weight[row] > 0)
    for at in range(size // 2 - 1, -1, -1):
        _sift_down(heap, sureness, at, size)
    while size and (taken > high if giving > 0 else taken < low):
        taken -= giving * weight[heap[0]]
        if giving < 0 and taken > high:
            break
        spin[heap[0]], size = -giving, size - 1
        heap[0], sureness[0] = heap[size], sureness[size]
        _sift_down(heap, sureness, np.int64(0), size)
    return False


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
def _least_sure(y: Array) -> Array:
    rows, count = np.empty(UNSURE + 1, np.int64), 0
    for row in range(len(y)):
        at = count
        while at and abs(y[rows[at - 1]]) > abs(y[row]):
            rows[at], at = rows[at - 1], at - 1
        rows[at], count = row, min(count + 1, UNSURE)
    return rows[:count]


@step
def _doubled(table: Array, bit: int, added: float) -> None:
    """Fill in the subsets whose highest member is `bit`: each has `added` more than without it."""
    lower, upper = table[: 1 << bit], table[1 << bit :]
    for subset in range(len(lower)):
        upper[subset] = lower[subset] + added


@step
def _enumerate(problem: Ising, y: Array, spin: Array, bounds: Array) -> None:
    """Flip the subset of the least sure spins that is nearest to the bounds, and then cheapest."""
    rows = _least_sure(y)
    subsets = 1 << len(rows)
    cost, excess, table = np.zeros(subsets), np.zeros(subsets), np.empty(subsets)
    for bit, row in enumerate(rows):
        edges = range(problem.first_edge[row], problem.first_edge[row + 1])
        table[0] = problem.field[row] * spin[row]
        for edge in edges:
            table[0] += problem.coupling[edge] * spin[problem.neighbour[edge]] * spin[row]
        for earlier in range(bit):
            between = 0.0
            for edge in edges:
                between += problem.coupling[edge] * (problem.neighbour[edge] == rows[earlier])
            _doubled(table, earlier, -2 * between * spin[row] * spin[rows[earlier]])
        for subset in range(1 << bit):
            cost[subset + (1 << bit)] = cost[subset] + table[subset]
    for load in range(len(problem.weight)):
        table[0] = weight_in_first(problem.weight[load], spin)
        for bit, row in enumerate(rows):
            _doubled(table, bit, -spin[row] * problem.weight[load, row])
        for subset in range(subsets):
            excess[subset] += beyond(table[subset], bounds[0, load], bounds[1, load])

    least, best, cheapest = np.inf, 0, np.inf
    for missed in excess:
        least = min(least, missed)
    least += ROUNDING * problem.weight[0].sum()
    for subset in range(subsets):
        if excess[subset] <= least and cost[subset] < cheapest:
            best, cheapest = subset, cost[subset]
    for bit, row in enumerate(rows):
        spin[row] *= 1 - 2 * (best >> bit & 1)
