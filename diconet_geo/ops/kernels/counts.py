"""The kernel's side of `ops.memberships` and `ops.multipliers`: one pair's groups."""

from typing import Any, NamedTuple

import numpy as np

from .jit import Array, step
from .lanes import LANES, ROW, load, maximum, minimum, store, store_columns, where_below
from .shared import CHUNK, COUNT_ROUNDING, HARD_MARKUP, VIOLATED, GroupArrays

#: The fields of `PairCounts.table` `[blocks, fields, LANES]`.
_COUNT, _LEAST, _MOST, _PRICE, _IS_HARD, _MULTIPLIER, _FIELDS = range(7)


class PairCounts(NamedTuple):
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
) -> PairCounts:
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
    return PairCounts(first_membership, slot[:end], size[:end], groups[:found], table)


@step
def mean_square(counts: PairCounts, row: int) -> float:
    """Return the mean square of what is at stake in each of a vertex's groups."""
    padded, total, number = len(counts.table) * LANES, 0.0, 0
    for at in range(counts.first_membership[row], counts.first_membership[row + 1]):
        group = counts.slot[at] - padded * (counts.slot[at] >= padded)
        stake = counts.size[at] * counts.table[group // LANES, _PRICE, group % LANES]
        total, number = total + stake * stake, number + (counts.size[at] > 0)
    return total / max(number, 1)


@step
def note_flips(counts: PairCounts, block: int, change: Array) -> None:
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
def recount(counts: PairCounts, whole: GroupArrays, count: Array, old: Array, new: Array) -> float:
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
