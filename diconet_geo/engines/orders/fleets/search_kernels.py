"""The steps of the search over routes: cut strings and point each stop at a slot, or swap tails."""

import math
from typing import Any

import numpy as np

from ....ops.jit import Array, exact, inlined, kernel
from ....ops.random_kernels import below, uniform
from ..distances_kernels import leg
from ..parts.log_kernels import (
    OUT,
    RUIN,
    Arrangement,
    finish,
    next_centre,
    next_move,
    reverse,
    ruin,
    sort,
    write,
)
from .route_kernels import (
    NONE,
    Roads,
    carries,
    change_kind,
    cheapest_kind,
    cost_of,
    fill_of,
    is_allowed,
    is_in_time,
    node,
    pool,
    start_of,
    travel_time,
)

#: The best slot so far is passed over once in so many times, so that steps differ.
_BLINK = 64
#: The kinds of vehicle that are tried for a new route, at most.
_KINDS_TRIED = 12
#: How often a ruin puts back what it could leave out, and hands back vehicles that are too large.
_INSISTS, _SHRINKS = 0.3, 0.5
#: The share of the ruins whose stops are merged in a random order.
_AT_RANDOM = 0.4
#: Work, in about nanoseconds: of merging a stop, of a link that is looked at, and of a slot.
_MERGE_WORK, _LINK_WORK, _SLOT_WORK = 200.0, 10.0, 14.0
_EXCHANGE_WORK = 40.0


@kernel
def search(
    plan: Arrangement,
    roads: Roads,
    near: Array,
    keys: Array,
    moves: Array,
    until: float,
    steps: int,
) -> None:
    """Let the moves take turns until so much work is done, or so many `steps`.

    A stop's `near` ones are cut with it. Loose stops are sorted by one of their `keys` `[m, P]`.
    """
    state, whole = plan.state[0], np.int64(0)
    while steps and state.work < until:
        move, centre, loose = next_move(plan, moves), next_centre(plan), 0
        allowed = -state.heat * math.log(uniform(state))
        if move.kind == RUIN:
            if uniform(state) < move.refits:
                _refit(plan, roads, near, centre)
            loose = ruin(plan, near, move, centre)
            is_made = _recreated(plan, roads, keys, move, loose, allowed)
        else:
            is_made = _exchanged(plan, roads, move, centre, allowed)
        is_made = is_made and _is_settled(plan, roads) and state.change <= allowed
        touched = 0 if is_made else state.touched
        finish(plan, move, is_made)
        for number in range(0 if is_made else loose):
            if plan.loose[number].part == OUT:
                node(roads, plan.log[plan.loose[number].start]).route = OUT
        for number in range(touched):
            route = plan.touched[number]
            part = plan.parts[route]
            state.work += pool(roads, plan.log, part, route, whole, part.size)
        steps -= 1


@inlined
def _charge(state: Any, roads: Roads, part: Any, route: int) -> None:
    """Count a route's new cost, and what its new fill is worth."""
    cost, end = cost_of(roads, part, route), start_of(roads, route) + 1
    fill = fill_of(roads, part.kind, end, end)
    state.change += cost - part.cost - state.packing * (fill - part.load)
    part.cost, part.load = cost, fill


@inlined
def _shrink(roads: Roads, part: Any, route: int) -> None:
    """Give a route the cheapest free vehicle, among those like its own, that can drive it."""
    kind, end = roads.kinds[part.kind], start_of(roads, route) + 1
    if part.size and kind.last - kind.first > 1:
        cheapest = cheapest_kind(roads, part.kind, end, end)
        if cheapest != NONE:
            change_kind(roads, part, route, cheapest)


@inlined
def _is_settled(plan: Arrangement, roads: Roads) -> bool:
    """Cost the routes that the step has changed, and return whether all are allowed."""
    for number in range(plan.state[0].touched):
        route = plan.touched[number]
        _shrink(roads, plan.parts[route], route)
        _charge(plan.state[0], roads, plan.parts[route], route)
        if not is_allowed(roads, plan.parts[route], route):
            return False
    return True


# Ruin and recreate.


@inlined
def _refit(plan: Arrangement, roads: Roads, near: Array, centre: int) -> None:
    """Give the centre's route any free vehicle, or else exchange it for that of a near route."""
    state, route = plan.state[0], node(roads, centre).route
    kind, other = below(state, len(roads.kinds)), OUT
    if roads.kinds[kind].used >= roads.kinds[kind].count:
        other = node(roads, near[centre, below(state, near.shape[1])]).route
        kind = NONE if other == OUT else plan.parts[other].kind
    if route == OUT or kind == NONE or kind == plan.parts[route].kind:
        return
    for _ in range(1 + (other != OUT)):
        none = np.int64(0)
        write(plan, route, none, none, none, none)
        plan.parts[route].kind, kind, route = kind, plan.parts[route].kind, other


@inlined
def _recreated(
    plan: Arrangement, roads: Roads, keys: Array, move: Any, loose: int, allowed: float
) -> bool:
    """Merge the loose stops back, one by one. Returns false once that is sure to cost too much."""
    state, log, holes = plan.state[0], plan.log, _opened(plan, roads, keys, loose)
    insists, opens = uniform(state) < _INSISTS, uniform(state) < move.opens
    for number in range(loose - 1, -1, -1):
        string = plan.loose[number]
        stop, score, after, kind = log[string.start], np.inf, NONE, NONE
        if not (opens and number == loose - 1):
            score, after, kind = _best_slot(plan, roads, move, stop, holes)
        if score > plan.elements[stop].worth:
            alone, own_kind = _best_vehicle(state, roads, stop, after == NONE and opens)
            if alone < score and _finds_spare(state, plan.parts):
                score, after, kind = alone, start_of(roads, state.spare), own_kind
        price = plan.elements[stop].price
        if after == NONE or (score > price and not insists):
            state.change += price
        else:
            route, at = state.spare, 0
            if after != start_of(roads, route):
                route, at = node(roads, after).route, node(roads, after).place + 1
            part = plan.parts[route]
            write(plan, route, at, np.int64(0), string.start, string.count)
            part.kind = kind
            state.work += pool(roads, log, part, route, at, at)
            _charge(state, roads, part, route)
        if state.change > allowed + state.slack and not state.packing:
            return False
    return True


@inlined
def _opened(plan: Arrangement, roads: Roads, keys: Array, loose: int) -> int:
    """Sort the loose stops, and pool the routes that they left. Returns the number of `holes`.

    Those are the links to the slots where the stops were, and to the ends of their routes.
    """
    state, log, holes, count = plan.state[0], plan.log, plan.trial, 0
    key = NONE if uniform(state) < _AT_RANDOM else below(state, keys.shape[1])
    over_first = state.seeks and below(state, 2)
    for number in range(loose):
        stop = log[plan.loose[number].start]
        node(roads, stop).route = OUT
        plan.loose[number].score = uniform(state) if key == NONE else keys[stop, key]
        plan.loose[number].score += 2 * (over_first and plan.loose[number].part == OUT)
    for number in range(loose):
        own = node(roads, log[plan.loose[number].start])
        for side in range(0 if plan.loose[number].part == OUT else 2):
            other = own.after if side else own.before
            if other < len(keys) and node(roads, other).route != OUT:
                holes[count], count = 2 * other + side, count + 1
    sort(plan.loose, loose)
    shrinks = uniform(state) < _SHRINKS
    for number in range(state.touched):
        route = plan.touched[number]
        part, start = plan.parts[route], start_of(roads, route)
        state.work += pool(roads, log, part, route, np.int64(0), part.size)
        if shrinks and part.kind == part.old_kind:
            _shrink(roads, part, route)
        _charge(state, roads, part, route)
        holes[count], holes[count + 1], count = 2 * start, 2 * (start + 1) + 1, count + 2
    return count


@inlined
def _show(roads: Roads, stop: int, factor: float) -> None:
    """Write a stop's affinities, times `factor`, into `shown`."""
    for rank in range(roads.links.shape[1]):
        at = np.uintp(stop), np.uintp(rank)
        roads.shown[np.uintp(roads.links[at])] = factor * roads.affinities[at]


@inlined
def _best_slot(
    plan: Arrangement, roads: Roads, move: Any, stop: int, holes: int
) -> tuple[float, int, int]:
    """Return what the best slot for a stop costs, the node before it, and its route's new kind.

    The slots on offer are the holes, and those that the stop's links point at. In a route of at
    most `move.reach` stops, all are. If none is allowed, `move.parts` more routes are searched.
    """
    state, own, stops = plan.state[0], node(roads, stop), len(roads.links)
    best, best_cost, best_after, best_kind = np.inf, np.inf, NONE, NONE
    linked, checked = holes + roads.links.shape[1], 0
    state.stamp += 1
    if move.trust:
        _show(roads, stop, 1.0)
    for number in range(linked + move.parts):
        if number < linked:
            link = plan.trial[number] if number < holes else roads.links[stop, number - holes]
            route = node(roads, link >> 1).route
        elif number == linked and (best_after != NONE or plan.elements[stop].skip < np.inf):
            break
        else:
            link, route = 0, (state.step + number) % len(plan.parts)
        if route == OUT or plan.parts[np.uintp(route)].stamp == state.stamp:
            continue
        part, start = plan.parts[np.uintp(route)], start_of(roads, route)
        kind, length = part.kind, node(roads, start + 1).travelled
        if not carries(roads, kind, start + 1, stop):
            is_alone = roads.kinds[kind].last - roads.kinds[kind].first == 1
            kind = NONE if is_alone else cheapest_kind(roads, kind, start + 1, stop)
        if kind == NONE or not part.size:
            part.stamp = state.stamp
            continue
        vehicle, after, slots = roads.kinds[np.uintp(kind)], start, part.size + 1
        if part.size <= move.reach or number >= linked:
            part.stamp = state.stamp
        else:
            after, slots = node(roads, link >> 1).before if link & 1 else link >> 1, 1
        base = vehicle.fixed_cost + vehicle.rate * length - part.cost
        if state.packing:
            base -= state.packing * (fill_of(roads, kind, start + 1, stop) - part.load)
        for _ in range(slots):
            a, here = node(roads, after), after
            b, after = node(roads, a.after), a.after
            if roads.is_timed and (a.leaves > own.closes or own.opens + own.service > b.latest):
                continue
            to, on = leg(roads.legs, a.site, own.site), leg(roads.legs, own.site, b.site)
            cost, checked = base + vehicle.rate * (to + on - a.leg), checked + 1
            gained = own.as_first if here >= stops else roads.shown[np.uintp(2 * here)]
            gained += own.as_last if after >= stops else roads.shown[np.uintp(2 * after + 1)]
            score = cost - move.trust * (gained - a.bond)
            if score >= best or length + to + on - a.leg > vehicle.max_distance:
                continue
            if roads.is_timed:
                to = travel_time(roads, a.site, own.site, to)
                on = travel_time(roads, own.site, b.site, on)
                if not is_in_time(a, own, b, to, on, vehicle.max_duration):
                    continue
            if best_after == NONE or below(state, _BLINK):
                best, best_cost, best_after, best_kind = score, cost, here, kind
    if move.trust:
        _show(roads, stop, 0.0)
    state.work += _MERGE_WORK + _LINK_WORK * linked + _SLOT_WORK * checked
    state.scores += checked
    return best_cost, best_after, best_kind


@exact
def _best_vehicle(state: Any, roads: Roads, stop: int, is_any: bool) -> tuple[float, int]:
    """Return what a new route for a stop costs, and its kind: the cheapest free one, or any."""
    own, count, least, best = node(roads, stop), len(roads.kinds), np.inf, NONE
    first = below(state, count)
    for turn in range(count):
        number = (first + turn) % count
        kind = roads.kinds[number]
        if kind.used >= kind.count or not carries(roads, number, len(roads.links), stop):
            continue
        to, on = leg(roads.legs, kind.depot, own.site), leg(roads.legs, own.site, kind.end)
        cost, is_able = kind.fixed_cost + kind.rate * (to + on), to + on <= kind.max_distance
        state.work += _SLOT_WORK
        if roads.is_timed and is_able:
            to, on = (
                travel_time(roads, kind.depot, own.site, to),
                travel_time(roads, own.site, kind.end, on),
            )
            begins = kind.opens + to if kind.opens + to > own.opens else own.opens
            is_able = begins <= own.closes and begins + own.service + on <= kind.closes
            is_able &= to + own.service + on <= kind.max_duration
        if is_able and cost < least:
            least, best = cost, number
        if best != NONE and (is_any or turn >= _KINDS_TRIED):
            break
    return least, best


@inlined
def _finds_spare(state: Any, parts: Array) -> bool:
    """Move `state.spare` on to a route with no stops, and return whether there is one."""
    for _ in range(len(parts)):
        if not parts[state.spare].size:
            return True
        state.spare = state.spare + 1 if state.spare + 1 < len(parts) else 0
    return False


# Exchanging tails.


@inlined
def _exchanged(plan: Arrangement, roads: Roads, move: Any, centre: int, allowed: float) -> bool:
    """Make one of the centre's links, and join the two ends that it leaves loose.

    Two routes exchange their tails (2-opt*). With a flip, a stretch is reversed instead (2-opt).
    """
    state, log = plan.state[0], plan.log
    state.work += _EXCHANGE_WORK
    link = roads.links[centre, below(state, roads.links.shape[1])]
    first, second = (centre, link >> 1) if link & 1 else (link >> 1, centre)
    home, away = node(roads, first).route, node(roads, second).route
    is_flipped = uniform(state) < (move.flips * 2 if home == away else move.flips)
    if home == OUT or away == OUT or first == second or (home == away and not is_flipped):
        return False
    # The links after `a` and after `b` are broken.
    a, b = node(roads, first), node(roads, second)
    if not is_flipped or below(state, 2):
        first, second = a.before if is_flipped else first, b.before
        a, b = node(roads, first), node(roads, second)
    if home == away and a.place > b.place:
        a, b = b, a
    c, d = node(roads, a.after), node(roads, b.after)
    one, other = (b, d) if is_flipped else (d, b)
    made = leg(roads.legs, a.site, one.site)
    also = leg(roads.legs, c.site, d.site) if is_flipped else leg(roads.legs, other.site, c.site)
    own, theirs, cut, their_cut = plan.parts[home], plan.parts[away], a.place + 1, b.place + 1
    is_emptied = not is_flipped and not their_cut and cut == own.size
    if roads.kinds[own.kind].rate * (made + also - a.leg - b.leg) > allowed and not is_emptied:
        return False
    if roads.is_timed and not is_flipped and (a.leaves > d.latest or b.leaves > c.latest):
        return False
    if home == away:
        count = their_cut - cut
        write(plan, home, cut, count, reverse(state, log, own.start + cut, count), count)
    else:
        tail, size = own.start + cut, own.size - cut
        at, count = (0, their_cut) if is_flipped else (their_cut, theirs.size - their_cut)
        taken = theirs.start + at
        if not _may_carry(roads, first, second, is_flipped):
            return False
        if is_flipped:
            taken, tail = reverse(state, log, taken, count), reverse(state, log, tail, size)
        write(plan, home, cut, size, taken, count)
        write(plan, away, at, count, tail, size)
    for number in range(state.touched):
        route = plan.touched[number]
        part = plan.parts[route]
        state.work += pool(roads, log, part, route, np.int64(0), part.size)
    return True


@inlined
def _may_carry(roads: Roads, a: int, b: int, is_flipped: bool) -> bool:
    """Return false if two routes that are cut after `a` and `b` surely cannot trade their loads."""
    if len(roads.kinds) > 1:
        return True
    carried = roads.carried
    total = carried[start_of(roads, node(roads, a).route) + 1, 0]
    their_total = carried[start_of(roads, node(roads, b).route) + 1, 0]
    load = carried[a, 0] + (carried[b, 0] if is_flipped else their_total - carried[b, 0])
    return load <= roads.capacity[0, 0] and total + their_total - load <= roads.capacity[0, 0]
