"""The kernels' side of a two-way choice: its problem, groups, nets and rounding."""

from typing import Any, NamedTuple

import numpy as np

from ...ops.graph_kernels import sum_of
from ...ops.jit import Array, step
from ...ops.lanes import (
    LANES,
    ROW,
    load,
    load_row,
    maximum,
    minimum,
    store,
    store_columns,
    where_below,
)
from ...ops.shared import Graph
from .shared import (
    CHUNK,
    COUNT_ROUNDING,
    HARD_MARKUP,
    ROUNDING,
    UNSURE,
    VIOLATED,
    GroupArrays,
    NetArrays,
)

# A pair's problem.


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
        for which in range(1, len(weight)):
            weight[which, row] = graph.loads[vertex, which - 1]
        spin[row] = 2 * (labels[vertex] == first) - 1
    return Ising(first_edge, neighbour[:count], coupling[:count], field, weight, spin)


# One pair's groups.


#: The fields of `CountTable.table` `[blocks, fields, LANES]`.
_COUNT, _LEAST, _MOST, _PRICE, _IS_HARD, _MULTIPLIER, _FIELDS = range(7)


class CountTable(NamedTuple):
    """Memberships are padded to whole chunks, as edges are. The `groups` are numbered afresh.

    Attributes:
        slot: for each membership, its group; plus the padded number of groups if `size` counts in
            the second part.
        size: its weight's magnitude; 0 for padding.
    """

    first_membership: Array
    slot: Array
    size: Array
    groups: Array
    table: Array


@step
def counted(whole: GroupArrays, labels: Array, begin: int, end: int, count: Array) -> None:
    """Add to `count` what the vertices from `begin` to `end` count for."""
    for vertex in range(begin, end):
        for at in range(whole.first_membership[vertex], whole.first_membership[vertex + 1]):
            count[whole.group[at]] += whole.weight[at] * (whole.label[at] == labels[vertex])


@step
def pair_counts(
    whole: GroupArrays, count: Array, first: int, second: int, rows: Array, place: Array
) -> CountTable:
    """`place` has an entry for every group, and is -1 before and after."""
    bounds, room = whole.first_membership, 0
    for vertex in rows:
        room += bounds[vertex + 1] - bounds[vertex] + CHUNK
    slot, size = np.zeros(room, np.uint32), np.zeros(room, np.float32)
    first_membership, groups, found = np.zeros(len(rows) + 1, np.int64), np.empty(room, np.int64), 0
    for row in range(len(rows)):
        end = first_membership[row]
        for at in range(bounds[rows[row]], bounds[rows[row] + 1]):
            if whole.label[at] == first or whole.label[at] == second:
                group = whole.group[at]
                if place[group] < 0:
                    groups[found], place[group], found = group, found, found + 1
                slot[end] = place[group]
                size[end] = whole.weight[at] if whole.label[at] == first else -whole.weight[at]
                end += 1
        first_membership[row + 1] = max((end + CHUNK - 1) & -CHUNK, first_membership[row] + CHUNK)

    blocks = found // LANES + 1
    table = np.zeros((blocks, _FIELDS, LANES), np.float32)
    for own in range(found):
        group, block, lane = groups[own], own // LANES, own % LANES
        table[block, _COUNT, lane], table[block, _PRICE, lane] = count[group], whole.price[group]
        table[block, _LEAST, lane], table[block, _MOST, lane] = (
            whole.least[group],
            whole.most[group],
        )
        table[block, _IS_HARD, lane], table[block, _MULTIPLIER, lane] = whole.is_hard[group], 1
        place[group] = -1
    for at in range(first_membership[-1]):
        slot[at], size[at] = slot[at] + (size[at] < 0) * blocks * LANES, abs(size[at])
    end = first_membership[-1]
    return CountTable(first_membership, slot[:end], size[:end], groups[:found], table)


@step
def mean_square(counts: CountTable, row: int) -> float:
    """Return the mean square of what is at stake in each of a vertex's groups."""
    padded, total, number = len(counts.table) * LANES, 0.0, 0
    for at in range(counts.first_membership[row], counts.first_membership[row + 1]):
        group = counts.slot[at] - padded * (counts.slot[at] >= padded)
        stake = counts.size[at] * counts.table[group // LANES, _PRICE, group % LANES]
        total, number = total + stake * stake, number + (counts.size[at] > 0)
    return total / max(number, 1)


@step
def note_flips(counts: CountTable, block: int, change: Array) -> None:
    """Update the table's counts, given the `change` in a block's spins: -2, 0 or 2."""
    first, slot, size, table = counts.first_membership, counts.slot, counts.size, counts.table
    padded = len(table) * LANES
    for lane in range(min(LANES, len(first) - 1 - block * LANES)):
        if change[lane]:
            row, half = block * LANES + lane, change[lane] * np.float32(0.5)
            for at in range(np.uint64(first[row]), np.uint64(first[row + 1])):
                is_second = slot[at] >= padded
                group = np.uint32(slot[at] - padded * is_second)
                shift = -size[at] if is_second else size[at]
                table[group // np.uint32(LANES), _COUNT, group % np.uint32(LANES)] += half * shift


@step
def _beyond(count: Any, least: Any, most: Any) -> Any:
    return maximum(maximum(least - count, count - most), 0)


@step
def tell(table: Array, rates: Array, progress: float, told: Array) -> None:
    """Advance the multipliers, and write what a step towards either part would cost each member."""
    soft_rise = rates[0, 0] * max(1 - rates[0, 1] * progress, 0.0)
    hard_rise = rates[1, 0] * max(1 - rates[1, 1] * progress, 0.0)
    for block in range(len(table)):
        count, is_hard = load(table, (block, _COUNT, 0)), load(table, (block, _IS_HARD, 0))
        least, most = load(table, (block, _LEAST, 0)), load(table, (block, _MOST, 0))
        here, multiplier = _beyond(count, least, most), load(table, (block, _MULTIPLIER, 0))
        decay = where_below(0, is_hard, rates[1, 2], rates[0, 2])
        rest = where_below(0, is_hard, rates[1, 3], rates[0, 3])
        rise = where_below(VIOLATED, here, where_below(0, is_hard, hard_rise, soft_rise), 0)
        multiplier += minimum(decay, 1) * (rest - multiplier) + rise
        store(table, (block, _MULTIPLIER, 0), multiplier)

        price = multiplier * load(table, (block, _PRICE, 0))
        above, below = _beyond(count + 1, least, most), _beyond(count - 1, least, most)
        up, up_again = price * (above - here), price * (_beyond(count + 2, least, most) - above)
        down, down_again = price * (below - here), price * (_beyond(count - 2, least, most) - below)
        store_columns(told, block * LANES * ROW, (up, down, up_again, down_again))
        store_columns(told, (len(table) + block) * LANES * ROW, (down, up, down_again, up_again))


@step
def recount(counts: CountTable, whole: GroupArrays, count: Array, old: Array, new: Array) -> float:
    """Update the batch's `count` for spins that go from `old` to `new`, and return the saving."""
    padded, saved = len(counts.table) * LANES, _paid(counts.groups, whole, count)
    for row in range(len(old)):
        if old[row] != new[row]:
            for at in range(counts.first_membership[row], counts.first_membership[row + 1]):
                if counts.size[at] > 0:
                    is_second = counts.slot[at] >= padded
                    group = counts.groups[counts.slot[at] - padded * is_second]
                    count[group] += new[row] * counts.size[at] * (1 - 2 * is_second)
    return saved - _paid(counts.groups, whole, count)


@step
def _paid(groups: Array, whole: GroupArrays, count: Array) -> float:
    total = 0.0
    for group in groups:
        missed = max(whole.least[group] - count[group], count[group] - whole.most[group])
        if missed > COUNT_ROUNDING:
            total += missed * whole.price[group] * (HARD_MARKUP if whole.is_hard[group] else 1)
    return total


# The nets that one pair of parts can cut or mend.


#: Keeps a product of many small chances from turning subnormal, which is slow.
_LEAST_PRODUCT = 1e-25
_UNSEEN, _CLOSED = -1, -2


class NetTable(NamedTuple):
    """Each row's nets are padded to whole chunks, as edges are.

    Attributes:
        is_real: for each entry of `net`, 1; or 0 for padding.
        worth: `[H * ROW]`, twice what a net saves if it is wholly in the first part, and twice
            what in the second.
    """

    first_pin: Array
    row: Array
    first_net: Array
    net: Array
    is_real: Array
    worth: Array


@step
def pair_nets(
    whole: NetArrays, labels: Array, first: int, second: int, rows: Array, place: Array, seen: Array
) -> NetTable:
    """`place` gives the position in `rows`. `seen` is -1 for every net, before and after."""
    room = 1
    for vertex in rows:
        room += whole.first_net[vertex + 1] - whole.first_net[vertex] + CHUNK
    first_pin, row, worth = (
        np.zeros(room, np.int64),
        np.empty(room, np.uint32),
        np.zeros(room * ROW, np.float32),
    )
    net, is_real = np.zeros(room, np.uint32), np.zeros(room, np.float32)
    first_net, count = np.zeros(len(rows) + 1, np.int64), 0
    for own in range(len(rows)):
        end = first_net[own]
        for each in whole.net[whole.first_net[rows[own]] : whole.first_net[rows[own] + 1]]:
            if seen[each] == _UNSEEN:
                pins, in_first, in_second, is_lost = first_pin[count], False, False, False
                for at in range(whole.first_pin[each], whole.first_pin[each + 1]):
                    pin = whole.pin[at]
                    if place[pin] >= 0:
                        row[pins], pins = place[pin], pins + 1
                    else:
                        in_first |= labels[pin] == first
                        in_second |= labels[pin] == second
                        is_lost |= labels[pin] != first and labels[pin] != second
                is_lost = (is_lost and not whole.counts_parts[each]) or (in_first and in_second)
                seen[each] = _CLOSED
                if not is_lost and pins - first_pin[count] + in_first + in_second > 1:
                    at, weight = count * ROW, whole.weight[each]
                    worth[at] = worth[at + 1] = weight * (not in_second)
                    worth[at + 2] = worth[at + 3] = weight * (not in_first)
                    seen[each], first_pin[count + 1], count = count, pins, count + 1
            if seen[each] >= 0:
                net[end], is_real[end], end = seen[each], 1, end + 1
        first_net[own + 1] = max((end + CHUNK - 1) & -CHUNK, first_net[own] + CHUNK)
    for vertex in rows:
        for at in range(whole.first_net[vertex], whole.first_net[vertex + 1]):
            seen[whole.net[at]] = _UNSEEN
    end = first_net[-1]
    return NetTable(first_pin[: count + 1], row, first_net, net[:end], is_real[:end], worth)


@step
def stakes(nets: NetTable, row: int) -> tuple[float, float]:
    """Return the total weight of a vertex's nets, and that of the weights' squares."""
    total = square = 0.0
    for at in range(nets.first_net[row], nets.first_net[row + 1]):
        own = nets.net[at] * ROW
        weight = nets.is_real[at] * max(nets.worth[own], nets.worth[own + 2])
        total, square = total + weight, square + weight * weight
    return total, square


@step
def multiply(nets: NetTable, chances: Array, products: Array) -> None:
    """Write each net's worth, times the rows of its pins in the flat table `chances`."""
    first_pin, row, worth = nets.first_pin, nets.row, nets.worth
    for net in range(len(first_pin) - 1):
        product = load_row(worth, net * ROW)
        for at in range(np.uint64(first_pin[net]), np.uint64(first_pin[net + 1])):
            product = product * load_row(chances, row[at] * ROW) + _LEAST_PRODUCT
        store(products, net * ROW, product)


@step
def kept(nets: NetTable, net: int, spin: Array) -> float:
    """Return a net's weight if `spin` leaves it whole, or else 0."""
    pins, total = nets.row[nets.first_pin[net] : nets.first_pin[net + 1]], 0.0
    for row in pins:
        total += spin[row]
    return nets.worth[net * ROW + 2 * (total < 0)] * (abs(total) == len(pins))


# From positions to spins that meet the bounds.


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
    for which in range(len(problem.weight)):
        is_met &= lean(y, problem.weight[which], spin, bounds[0, which], bounds[1, which])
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
        _sift_down(heap, sureness, 0, size)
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
    for which in range(len(problem.weight)):
        table[0] = weight_in_first(problem.weight[which], spin)
        for bit, row in enumerate(rows):
            _doubled(table, bit, -spin[row] * problem.weight[which, row])
        for subset in range(subsets):
            excess[subset] += beyond(table[subset], bounds[0, which], bounds[1, which])

    least, best, cheapest = np.inf, 0, np.inf
    for missed in excess:
        least = min(least, missed)
    least += ROUNDING * sum_of(problem.weight[0])
    for subset in range(subsets):
        if excess[subset] <= least and cost[subset] < cheapest:
            best, cheapest = subset, cost[subset]
    for bit, row in enumerate(rows):
        spin[row] *= 1 - 2 * (best >> bit & 1)
