"""The kernel of ruin and recreate, with its log of routes and its erased strings."""

from typing import NamedTuple

import numpy as np

from ...ops.graph_kernels import hashed, now, staged
from ...ops.jit import Array, inlined, kernel, step
from .distances_kernels import leg
from .joining_kernels import StopCell, join_stops, measure, new_stop_cell
from .network_kernels import DEPOT
from .shared import (
    AT_ANY_DEPOT,
    AT_OWN_DEPOT,
    CELL_SHIFT,
    FEWEST_STRINGS,
    LEAST_GAIN,
    MOST_ERASED,
    MOST_STRINGS,
    WIDEST,
    JoinSchedule,
    LinkWeights,
    RuinEffort,
    Sites,
)

# Routes in a log that only grows, so that replacing some costs their length, and can be undone.
#
# Each route is written between two copies of site 0. Link `p` leads from slot `p` to the next.


#: The entries of `RouteLog.counts`.
TOP, ROUTES, DROPPED = range(3)
#: The log has room for this many times the routes, and so many more slots.
_COPIES, _SPARE = 4, 1 << 16


class RouteLog(NamedTuple):
    """The routes, and those that they replaced.

    Attributes:
        site, load_to, first, last: by slot: the site, the load up to it, and its route's bounds.
        slot: by site, where it now is.
        dropped: the first slots of the routes that were replaced since the last `settle`.
        counts: the slots used, the routes, and the entries of `dropped`.
    """

    site: Array
    load_to: Array
    first: Array
    last: Array
    slot: Array
    dropped: Array
    counts: Array


@step
def new_log(sites: int) -> RouteLog:
    size = 3 * _COPIES * sites + _SPARE
    return RouteLog(
        np.empty(size, np.int32),
        np.empty(size, np.float64),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
        np.zeros(sites, np.int32),
        np.empty(size, np.int32),
        np.zeros(3, np.int64),
    )


@inlined
def has_room(log: RouteLog) -> bool:
    """Return whether all routes could be written once more."""
    return log.counts[TOP] + 3 * len(log.slot) < len(log.site)


@inlined
def write_all(log: RouteLog, sites: Sites, order: Array, size: int) -> None:
    """Start the log afresh with the routes in `order[:size]`, each after site 0."""
    log.counts[TOP] = log.counts[ROUTES] = log.counts[DROPPED] = 0
    first = open_route(log)
    for place in range(1, size):
        if order[place]:
            append(log, order[place])
        else:
            close_route(log, sites, first)
            first = open_route(log)
    close_route(log, sites, first)


@inlined
def read_all(log: RouteLog, order: Array) -> int:
    """Write the routes into `order`, and return how much of it they fill."""
    size = first = 0
    while first < log.counts[TOP]:
        if log.slot[log.site[first + 1]] == first + 1:
            for slot in range(first, log.last[first]):
                order[size], size = log.site[slot], size + 1
        first = log.last[first] + 1
    return size


@inlined
def append(log: RouteLog, site: int) -> None:
    log.site[log.counts[TOP]] = site
    log.counts[TOP] += 1


@inlined
def append_stretch(log: RouteLog, start: int, stop: int) -> None:
    """Append the slots from `start` to `stop`, both included, forwards or backwards."""
    top, way = log.counts[TOP], 1 if start <= stop else -1
    for taken in range(abs(stop - start) + 1):
        log.site[top + taken] = log.site[start + way * taken]
    log.counts[TOP] = top + abs(stop - start) + 1


@inlined
def open_route(log: RouteLog) -> int:
    append(log, 0)
    return log.counts[TOP] - 1


@inlined
def close_route(log: RouteLog, sites: Sites, first: int) -> float:
    """End the route that was opened at `first`, and return its load."""
    last, load = log.counts[TOP], 0.0
    append(log, 0)
    for slot in range(first, last + 1):
        load += sites.demand[log.site[slot]]
        log.load_to[slot], log.first[slot], log.last[slot] = load, first, last
        log.slot[log.site[slot]] = slot
    log.counts[ROUTES] += 1
    return load


@inlined
def drop(log: RouteLog, first: int) -> float:
    """Note that a route is being replaced, and return its load."""
    log.dropped[log.counts[DROPPED]] = first
    log.counts[DROPPED] += 1
    log.counts[ROUTES] -= 1
    return log.load_to[log.last[first]]


@inlined
def settle(log: RouteLog) -> tuple[int, int]:
    """Return the mark by which `undo` comes back to the routes as they are."""
    log.counts[DROPPED] = 0
    return log.counts[TOP], log.counts[ROUTES]


@inlined
def undo(log: RouteLog, mark: tuple[int, int]) -> None:
    for entry in range(log.counts[DROPPED]):
        first = log.dropped[entry]
        if first < mark[0]:
            for slot in range(first + 1, log.last[first]):
                log.slot[log.site[slot]] = slot
    log.counts[TOP], log.counts[ROUTES] = mark


# Erasing strings of links from a log, and writing the routes that a cell's joins make.


#: The last string may pass `MOST_ERASED` by its own length.
MOST_LINKS = 2 * MOST_ERASED
_NONE = -1


class Erased(NamedTuple):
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
def new_erased() -> Erased:
    ends = 2 * MOST_LINKS
    return Erased(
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
    return (np.float64(hashed(staged(key, stage))) + 1) / 2


@inlined
def strings(cut: Erased, log: RouteLog, sites: Sites, near: Array, seed: int) -> int:
    """As `training.strings`, for one cell. Returns the number of links erased."""
    count = FEWEST_STRINGS + int(draw(seed, 0) * (MOST_STRINGS + 1 - FEWEST_STRINGS))
    longest = 2 + int(draw(seed, 1) * (2 * MOST_ERASED // count - 2))
    reach = min(count * (1 + draw(seed, 2) * (WIDEST - 1)), len(near))
    links = drawn = 0
    for string in range(count):
        key = seed + string
        site, chance = near[int(draw(key, 3) * reach) * (string > 0)], draw(key, 4) + (string == 0)
        if chance < AT_ANY_DEPOT:
            site = 1 + int(draw(key, 5) * (len(log.slot) - 1))
        slot = log.slot[site] if site else log.slot[1]
        first, end = log.first[slot], log.last[slot]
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
def left_over(cut: Erased, stops: StopCell, log: RouteLog, sites: Sites, links: int) -> int:
    """As `training.left_over`, with no ends at the depot. Returns the number of ends."""
    cell, ends = stops.cell, 0
    for number in range(links):
        head, tail = cut.erased[number] + 1, cut.erased[number + 1 if number + 1 < links else 0]
        is_whole = not sites.has_depot or head <= tail < log.last[head]
        is_lone = is_whole and log.site[head] == log.site[tail]
        for is_head in (True, False):
            slot = head if is_head else tail
            if (sites.has_depot and not log.site[slot]) or (is_lone and not is_head):
                continue
            if is_whole:
                far, mate = head + tail - slot, ends if is_lone else ends + 2 * is_head - 1
            else:
                far, mate = log.last[slot] - 1 if is_head else log.first[slot] + 1, DEPOT
            cut.slot[ends], cut.far[ends], cut.is_head[ends] = slot, far, is_head
            cut.mate[ends] = cell.mate[ends] = mate
            stops.site[ends] = log.site[slot]
            cell.load[ends] = log.load_to[max(slot, far)] - log.load_to[max(min(slot, far) - 1, 0)]
            cell.can_enter[ends] = is_head or not sites.legs.is_directed
            cell.can_leave[ends] = is_lone or not is_head or not sites.legs.is_directed
            ends += 1
    return ends


@inlined
def rewrite(
    cut: Erased, stops: StopCell, log: RouteLog, sites: Sites, links: int, ends: int, joins: int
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
        if not number or log.first[cut.erased[number]] > cut.erased[number - 1]:
            growth -= drop(log, log.first[cut.erased[number]]) ** 2
    if not sites.has_depot:
        _write_tour(cut, log, sites, links, ends)
        return growth
    top = open_route(log)
    for end in range(ends):
        is_at_depot = (joined[end, 0] == _NONE) + (joined[end, 1] == _NONE) > (cut.mate[end] != end)
        if sites.legs.is_directed:
            is_at_depot = cut.is_head[end] and joined[end, 1] == _NONE
        is_anchored = cut.mate[end] == DEPOT and not (sites.legs.is_directed and cut.is_head[end])
        if log.slot[stops.site[end]] != cut.slot[end] or not (is_at_depot or is_anchored):
            continue
        if is_anchored:
            append_stretch(log, cut.far[end], cut.slot[end])
        _follow(cut, log, _next(joined, end) if is_anchored else end, _NONE)
        growth += close_route(log, sites, top) ** 2
        top = open_route(log)
    log.counts[TOP] = top
    return growth


@inlined
def _write_tour(cut: Erased, log: RouteLog, sites: Sites, links: int, ends: int) -> None:
    """The last fragment is the one that holds site 0."""
    before, after, top = cut.erased[0], cut.erased[links - 1] + 1, open_route(log)
    for slot in range(log.first[before] + 1, before + 1):
        append(log, log.site[slot])
    _follow(cut, log, _next(cut.joined, ends - 1), cut.mate[ends - 1])
    for slot in range(after, log.last[before]):
        append(log, log.site[slot])
    close_route(log, sites, top)


@inlined
def _follow(cut: Erased, log: RouteLog, entry: int, last: int) -> None:
    """Append fragment after fragment, from the end `entry` on, until the end `last` or none."""
    while entry != last:
        append_stretch(log, cut.slot[entry], cut.far[entry])
        entry = _NONE if cut.mate[entry] == DEPOT else _next(cut.joined, cut.mate[entry])


@inlined
def _next(joined: Array, end: int) -> int:
    """Return an end that `end` is joined to, if any, and forget that join."""
    side = int(joined[end, 0] == _NONE)
    other, joined[end, side] = joined[end, side], _NONE
    if other != _NONE:
        joined[other, int(joined[other, 1] == end)] = _NONE
    return other


# A pass over routes: cell after cell is erased and joined again, and kept if it is no longer.


_CELLS_PER_LOOK_AT_THE_CLOCK = 64
#: The most sites that a detour remembers as changed.
_CHANGED = 256


@kernel
def ruin_and_recreate(
    weights: LinkWeights,
    schedule: JoinSchedule,
    sites: Sites,
    near: Array,
    given: Array,
    effort: RuinEffort,
    seed: int,
    clock: int,
    deadline: float,
) -> tuple[Array, int]:
    """Return routes that are no worse than those `given`, each after site 0, and the links scored.

    Too many routes are worse than any length.
    """
    size = len(sites.demand)
    log, cut, order = new_log(size), new_erased(), np.empty(2 * size, np.int64)
    stops = new_stop_cell(weights, 2 * MOST_LINKS, schedule.neighbours)
    changed, changes = np.zeros(_CHANGED, np.int64), 0
    write_all(log, sites, given, len(given))
    centre, patience, debt, mark = effort.first_centre, 0, 0.0, settle(log)
    for number in range(effort.cells):
        if not number % _CELLS_PER_LOOK_AT_THE_CLOCK and now(clock) > deadline:
            break
        key, is_over = seed + (number << CELL_SHIFT), log.counts[ROUTES] > sites.vehicles
        if patience:
            site, is_forced = changed[int(draw(key, 9) * min(changes, _CHANGED))], False
        else:
            if not has_room(log):
                write_all(log, sites, order, read_all(log, order))
            site = centre = (centre + effort.stride) % size
            is_forced = draw(key, 9) < effort.detours and not is_over
            debt, changes, mark = 0.0, 0, settle(log)
        links = strings(cut, log, sites, near[site], key)
        ends = left_over(cut, stops, log, sites, links)
        for end in range(ends):
            stops.cell.key[end] = key + end
        measure(stops, sites.legs, ends)
        joins = join_stops(stops, sites, weights, schedule, ends, is_over or not sites.has_depot)
        growth, more_routes, fresh = _compared(cut, stops, log, sites, links, ends, joins)
        is_allowed = more_routes <= max(sites.vehicles - log.counts[ROUTES], 0)
        is_wanted = growth <= 0 or is_over or (is_forced and more_routes <= 0)
        patience = max(patience - 1, 0)
        if is_allowed and is_wanted and (fresh or more_routes):
            for join in range(fresh):
                for side in range(2):
                    changed[changes % _CHANGED] = stops.site[stops.cell.joins[join, side] // 2]
                    changes += 1
            packing = rewrite(cut, stops, log, sites, links, ends, joins)
            # With too many routes, loads are to gather in few, until one is left empty.
            if is_over and not more_routes and (packing < 0 or (not packing and growth > 0)):
                undo(log, mark)
            debt += 0.0 if is_over else growth
            if debt <= 0 or not has_room(log):
                patience = 0
            elif growth:
                patience = effort.patience
        if debt > 0 and not patience:
            undo(log, mark)
            debt = 0.0
    if debt > 0:
        undo(log, mark)
    return order[: read_all(log, order)], stops.scored[0]


@inlined
def _compared(
    cut: Erased, stops: StopCell, log: RouteLog, sites: Sites, links: int, ends: int, joins: int
) -> tuple[float, int, int]:
    """Return the growth in cost and in routes, and the number of new joins, which are put first."""
    old, new, routes, fresh, made = 0.0, 0.0, -joins, 0, stops.cell.joins
    for number in range(links):
        tail, head = log.site[cut.erased[number]], log.site[cut.erased[number] + 1]
        old += leg(sites.legs, tail, head)
        routes += not sites.has_depot or (tail != 0 and head != 0)
    for end in range(ends if sites.has_depot else 0):
        new += stops.way_out[end] if cut.is_head[end] else stops.way_home[end]
        new += stops.way_home[end] * (cut.mate[end] == end)
    for join in range(joins):
        a, b = made[join, 0] // 2, made[join, 1] // 2
        new += stops.cost[a, b] - (stops.way_home[a] + stops.way_out[b]) * sites.has_depot
        is_reversed = not sites.legs.is_directed and _follows(cut, stops, log, b, a)
        if not (is_reversed or _follows(cut, stops, log, a, b)):
            for side in range(2):
                made[fresh, side], made[join, side] = made[join, side], made[fresh, side]
            fresh += 1
    return new - old if abs(new - old) > LEAST_GAIN * old else 0.0, routes, fresh


@inlined
def _follows(cut: Erased, stops: StopCell, log: RouteLog, a: int, b: int) -> bool:
    """Return whether the end `b` came right after `a`."""
    if stops.site[a]:
        return log.site[cut.slot[a] + 1] == stops.site[b]
    return log.site[cut.slot[b] - 1] == 0
