"""Erasing strings of links from a plan, and writing the routes that a cell's joins make."""

from typing import NamedTuple

import numpy as np

from .basics import hashed, salted
from .cell import DEPOT
from .jit import Array, inlined, step
from .join_stops import StopCell
from .plan import TOP, Plan, append, append_stretch, close_route, drop, open_route
from .shared_tours import (
    AT_ANY_DEPOT,
    AT_OWN_DEPOT,
    FEWEST_STRINGS,
    MOST_ERASED,
    MOST_STRINGS,
    WIDEST,
    Sites,
)

#: The last string may pass `MOST_ERASED` by its own length.
MOST_LINKS = 2 * MOST_ERASED
_NONE = -1


class Cut(NamedTuple):
    """The `erased` links of a cell, ascending, and what is known of each end that they leave.

    Attributes:
        slot, far: its slot, and the one at the other end of its fragment.
        mate: as in `Cell`, on the first level.
        is_head: whether its fragment starts there.
        joined: `[ends, 2]`, the ends that it is joined to. For directed legs the next comes first.
    """

    erased: Array
    slot: Array
    far: Array
    mate: Array
    is_head: Array
    joined: Array


@step
def new_cut() -> Cut:
    ends = 2 * MOST_LINKS
    return Cut(
        np.zeros(MOST_LINKS, np.int64),
        np.zeros(ends, np.int64),
        np.zeros(ends, np.int64),
        np.zeros(ends, np.int64),
        np.zeros(ends, np.int64),
        np.zeros((ends, 2), np.int64),
    )


@step
def draw(key: int, stage: int) -> float:
    """Return a number in [0, 1)."""
    return (np.float64(hashed(salted(key, stage))) + 1) / 2


@inlined
def strings(cut: Cut, plan: Plan, sites: Sites, near: Array, salt: int) -> int:
    """As `ops.strings.strings`, for one cell. Returns the number of links erased."""
    count = FEWEST_STRINGS + int(draw(salt, 0) * (MOST_STRINGS + 1 - FEWEST_STRINGS))
    longest = 2 + int(draw(salt, 1) * (2 * MOST_ERASED // count - 2))
    reach = min(count * (1 + draw(salt, 2) * (WIDEST - 1)), len(near))
    links = drawn = 0
    for string in range(count):
        key = salt + string
        site, chance = near[int(draw(key, 3) * reach) * (string > 0)], draw(key, 4) + (string == 0)
        if chance < AT_ANY_DEPOT:
            site = 1 + int(draw(key, 5) * (len(plan.slot) - 1))
        slot = plan.slot[site] if site else plan.slot[1]
        first, end = plan.first[slot], plan.last[slot]
        if chance < AT_ANY_DEPOT + AT_OWN_DEPOT or not site:
            slot = first if draw(key, 6) < 0.5 else end
        end -= sites.is_path
        length = min(1 + int(draw(key, 7) * longest), end - first)
        start = min(max(slot - int(draw(key, 8) * (length + 1)), first), end - length)
        for link in range(start, start + length):
            links = _inserted(cut.erased, links, link)
        drawn += length
        if drawn >= MOST_ERASED:
            break
    return links


@inlined
def _inserted(ascending: Array, size: int, value: int) -> int:
    place = size
    while place and ascending[place - 1] > value:
        place -= 1
    if place and ascending[place - 1] == value:
        return size
    for later in range(size, place, -1):
        ascending[later] = ascending[later - 1]
    ascending[place] = value
    return size + 1


@inlined
def left_over(cut: Cut, stops: StopCell, plan: Plan, sites: Sites, links: int) -> int:
    """As `ops.strings.left_over`, with no ends at the depot. Returns the number of ends."""
    cell, ends = stops.cell, 0
    for number in range(links):
        head, tail = cut.erased[number] + 1, cut.erased[number + 1 if number + 1 < links else 0]
        is_whole = not sites.has_depot or head <= tail < plan.last[head]
        is_lone = is_whole and plan.site[head] == plan.site[tail]
        for is_head in (True, False):
            slot = head if is_head else tail
            if (sites.has_depot and not plan.site[slot]) or (is_lone and not is_head):
                continue
            if is_whole:
                far, mate = head + tail - slot, ends if is_lone else ends + 2 * is_head - 1
            else:
                far, mate = plan.last[slot] - 1 if is_head else plan.first[slot] + 1, DEPOT
            cut.slot[ends], cut.far[ends], cut.is_head[ends] = slot, far, is_head
            cut.mate[ends] = cell.mate[ends] = mate
            stops.site[ends] = plan.site[slot]
            cell.load[ends] = (
                plan.load_to[max(slot, far)] - plan.load_to[max(min(slot, far) - 1, 0)]
            )
            cell.can_enter[ends] = is_head or not sites.legs.is_directed
            cell.can_leave[ends] = is_lone or not is_head or not sites.legs.is_directed
            ends += 1
    return ends


@inlined
def rewrite(
    cut: Cut, stops: StopCell, plan: Plan, sites: Sites, links: int, ends: int, joins: int
) -> float:
    """Replace the cell's routes. Returns the growth in the sum of the squared loads."""
    joined, growth = cut.joined, 0.0
    for end in range(ends):
        joined[end, 0] = joined[end, 1] = _NONE
    for join in range(joins):
        tail, head = stops.cell.joins[join, 0] // 2, stops.cell.joins[join, 1] // 2
        joined[tail, int(joined[tail, 0] != _NONE)] = head
        joined[head, int(joined[head, 1] == _NONE)] = tail
    for number in range(links):
        if not number or plan.first[cut.erased[number]] > cut.erased[number - 1]:
            growth -= drop(plan, plan.first[cut.erased[number]]) ** 2
    if not sites.has_depot:
        _write_tour(cut, plan, sites, links, ends)
        return growth
    top = open_route(plan)
    for end in range(ends):
        is_at_depot = (joined[end, 0] == _NONE) + (joined[end, 1] == _NONE) > (cut.mate[end] != end)
        if sites.legs.is_directed:
            is_at_depot = cut.is_head[end] and joined[end, 1] == _NONE
        is_anchored = cut.mate[end] == DEPOT and not (sites.legs.is_directed and cut.is_head[end])
        if plan.slot[stops.site[end]] != cut.slot[end] or not (is_at_depot or is_anchored):
            continue
        if is_anchored:
            append_stretch(plan, cut.far[end], cut.slot[end])
        _follow(cut, plan, _next(joined, end) if is_anchored else end, _NONE)
        growth += close_route(plan, sites, top) ** 2
        top = open_route(plan)
    plan.counts[TOP] = top
    return growth


@inlined
def _write_tour(cut: Cut, plan: Plan, sites: Sites, links: int, ends: int) -> None:
    """The last fragment is the one that holds site 0."""
    before, after, top = cut.erased[0], cut.erased[links - 1] + 1, open_route(plan)
    for slot in range(plan.first[before] + 1, before + 1):
        append(plan, plan.site[slot])
    _follow(cut, plan, _next(cut.joined, ends - 1), cut.mate[ends - 1])
    for slot in range(after, plan.last[before]):
        append(plan, plan.site[slot])
    close_route(plan, sites, top)


@inlined
def _follow(cut: Cut, plan: Plan, entry: int, last: int) -> None:
    """Append fragment after fragment, from the end `entry` on, until the end `last` or none."""
    while entry != last:
        append_stretch(plan, cut.slot[entry], cut.far[entry])
        entry = _NONE if cut.mate[entry] == DEPOT else _next(cut.joined, cut.mate[entry])


@inlined
def _next(joined: Array, end: int) -> int:
    """Return an end that `end` is joined to, if any, and forget that join."""
    side = int(joined[end, 0] == _NONE)
    other, joined[end, side] = joined[end, side], _NONE
    if other != _NONE:
        joined[other, int(joined[other, 1] == end)] = _NONE
    return other
