"""Where a string might go: the slots on offer, ranked by the hand-set rule or by the pointer.

A slot `at` lies before the element at that place.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ....ops.jit import Array, inlined
from ....ops.lanes import filled, load, maximum, minimum, store, total
from ....ops.random_kernels import below
from .log_kernels import OUT, Arrangement, position

UNRANKED, HAND_SET, POINTER = range(3)
#: The rows of an element in `PointerArrays.tables`, of `states`, and of `readout`.
READY, ADD, DUE, WEIGHT, FIRST, LAST = range(6)
BEFORE, AFTER, PRESSURE = range(3)
OF_DETOUR, OF_EXCESS, OF_DELAY, SHARPNESS = range(4)
#: Stands for minus infinity in the pooling.
LOW = -1e4
#: A slot that would be listed is passed over once in so many times, so that steps differ.
_BLINK = 16
#: How fast a move's cutoff follows the scores, and how many parts are tried for an empty one.
_FOLLOWING, _SPARE_TRIES = 0.05, 8
#: Work, in about nanoseconds: a slot by hand; a swap, or a slot between points; and for the
#: pointer, a slot and a row that is pooled.
_SLOT_WORK, _SWAP_WORK, _POINTER_WORK, _POOL_WORK = 3.0, 14.0, 20.0, 20.0


class Hints(NamedTuple):
    """What the hand-set rule reads.

    Attributes:
        near: `[n, K]`, each element's related ones.
        legs, points: `[n + 1, n + 1]`; if that is empty, the distances between the points.
        alone, load: an element's own cost, and its load: `[n, k]`, `[n, 1]`, or `[n, 0]` if none.
    """

    near: Array
    legs: Array
    points: Array
    alone: Array
    load: Array


class PointerArrays(NamedTuple):
    """A `SlotPointer` on one instance. The last axis of all but the inputs holds its channels.

    Attributes:
        tables, states: by element, then the boundary, and last the string that is being merged.
        ends: `[k, 2]` or `[1, 2]`, the states at the start and at the end of a part.
        legs, points, own: the inputs, as in `Attributes`.
    """

    tables: Array
    states: Array
    ends: Array
    leg_weights: Array
    own_weights: Array
    readout: Array
    legs: Array
    points: Array
    own: Array
    is_pooled: bool


@inlined
def summed(table: Array, log: Array, start: int, count: int, part: int) -> float:
    """Return a string's total of `alone` or of `load`, in a part."""
    found, column = 0.0, np.uintp(min(part, table.shape[1] - 1))
    for place in range(start, start + count if table.shape[1] else 0):
        found += table[np.uintp(log[np.uintp(place)]), column]
    return found


@inlined
def _distance(points: Array, a: int, b: int) -> Any:
    if max(a, b) >= len(points):
        return np.float32(0)
    squared = np.float32(0)
    for axis in range(points.shape[1]):
        squared += (points[np.uintp(a), axis] - points[np.uintp(b), axis]) ** 2
    return np.float32(math.sqrt(squared))


@inlined
def _leg(hints: Hints, a: int, b: int) -> float:
    if len(hints.legs):
        return hints.legs[np.uintp(a), np.uintp(b)]
    return _distance(hints.points, a, b)


# The slots on offer.


@inlined
def gather(
    plan: Arrangement, near: Array, move: Any, centre: int, origin: int, at: int, width: int
) -> int:
    """Fill `ranges` with slots around the origin, and in other parts. Returns their number.

    A slot takes the place of `width` elements.
    """
    state, parts, ranges = plan.state[0], len(plan.parts), 0
    state.stamp += 1
    if origin != OUT:
        plan.parts[origin].stamp = state.stamp
        if state.is_ordered or (move.ranking != UNRANKED and not width):
            ranges = _add_range(plan, ranges, origin, at, move.reach, width)
    most, sources = ranges + move.parts, near.shape[1] if move.is_near else parts
    source = below(state, sources) if move.parts == 1 or not move.is_near else 0
    if state.is_alike and not move.is_near:  # many parts may be empty
        source = max(plan.elements[below(state, len(plan.elements))].part, 0)
    for _ in range(sources):
        if ranges >= most:
            break
        number = plan.elements[near[centre, source]].part if move.is_near else source
        if number != OUT and plan.parts[number].stamp != state.stamp:
            size, middle, reach = plan.parts[number].size, 0, move.reach
            if size > 2 * reach and move.is_near:
                middle, reach = position(plan, number, near[centre, source]), 1
            elif size > 2 * reach:
                middle = below(state, size)
            if size or not state.is_alike:
                ranges = _add_range(plan, ranges, number, middle, reach, width)
        source = source + 1 if source + 1 < sources else 0
    for _ in range(0 if width or move.parts < 2 else _SPARE_TRIES):
        spare = plan.parts[state.spare]
        if not spare.size and spare.stamp != state.stamp:
            ranges = _add_range(plan, ranges, state.spare, 0, move.reach, width)
        if not spare.size and state.is_alike:
            break
        state.spare = state.spare + 1 if state.spare + 1 < parts else 0
    return ranges


@inlined
def _add_range(
    plan: Arrangement, ranges: int, number: int, middle: int, reach: int, width: int
) -> int:
    state, part, span = plan.state[0], plan.parts[number], plan.ranges[ranges]
    span.part, span.at, span.last = number, 0, part.size - width
    if not (state.is_ordered or width):
        span.at = span.last
    elif part.size > 2 * reach:
        span.at, span.last = max(middle - reach, 0), min(middle + reach, span.last)
    part.stamp = state.stamp if part.size <= 2 * reach or not state.is_ordered else 0
    return ranges + (span.at <= span.last)


@inlined
def unranked(plan: Arrangement, move: Any, ranges: int) -> int:
    """List all `slots` if the move checks so many, and else random ones. Returns their number."""
    state, offered = plan.state[0], 0
    for number in range(ranges):
        offered += plan.ranges[number].last + 1 - plan.ranges[number].at
    number = at = 0
    for listed in range(min(offered, move.checks)):
        if offered > move.checks:
            number = below(state, ranges)
            at = below(state, plan.ranges[number].last + 1 - plan.ranges[number].at)
        span, slot = plan.ranges[number], plan.slots[listed]
        slot.part, slot.at = span.part, span.at + at
        number, at = (number + 1, 0) if slot.at == span.last else (number, at + 1)
    return min(offered, move.checks)


@inlined
def _offer(
    plan: Arrangement, move: Any, listed: int, score: float, part: int, at: int
) -> tuple[int, float]:
    """Keep the best few `slots`, in order. Returns their number, and the score to beat."""
    slots = plan.slots
    if plan.state[0].insists or below(plan.state[0], _BLINK):
        place, listed = min(listed, move.listed - 1), min(listed + 1, move.listed)
        while place and slots[place - 1].score > score:
            slot, above = slots[place], slots[place - 1]
            slot.score, slot.part, slot.at, place = above.score, above.part, above.at, place - 1
        slots[place].score, slots[place].part, slots[place].at = score, part, at
    return listed, slots[listed - 1].score if listed == move.listed else np.inf


@inlined
def _promising(plan: Arrangement, move: Any, listed: int, present: float) -> int:
    """Return how many slots score within the move's cutoff of the `present` one.

    The cutoff drifts so that the share `rate` of the steps have such a slot.
    """
    if move.rate >= 1 or not listed or present == np.inf:
        return listed
    margin = plan.slots[0].score - present
    move.spread += _FOLLOWING * (abs(margin - move.cutoff) - move.spread)
    move.cutoff += _FOLLOWING * move.spread * (move.rate - (margin <= move.cutoff))
    while listed and plan.slots[listed - 1].score - present > move.cutoff:
        listed -= 1
    return listed


# The hand-set rule: the detour, and the elements' own costs, in parts that have room.


@inlined
def _slope(plan: Arrangement, number: int) -> float:
    """Return how much a part's cost counts: under `max`, more as it nears the greatest."""
    state = plan.state[0]
    return abs(plan.parts[number].value) / state.softness if state.softness else 1.0


@inlined
def _is_too_heavy(plan: Arrangement, number: int, added: float) -> bool:
    known = plan.parts[0 if plan.state[0].is_alike else number]
    return plan.parts[number].load + added >= known.fails


@inlined
def _by_load(plan: Arrangement, number: int, added: float) -> float:
    """Return what more load adds to a part's value, apart from its cost."""
    state = plan.state[0]
    return added * (state.load_price - state.packing * (2 * plan.parts[number].load + added))


@inlined
def _detours(
    hints: Hints, log: Array, start: int, slots: int, first: int, last: int, out: Array
) -> None:
    legs, a = hints.legs, np.uintp(log[start - 1])
    if len(legs):  # the commonest case has a loop of its own
        for slot in range(slots):
            b = np.uintp(log[np.uintp(start + slot)])
            out[np.uintp(slot)] = legs[a, np.uintp(first)] + legs[np.uintp(last), b] - legs[a, b]
            a = b
        return
    for slot in range(slots):
        left, right = log[start + slot - 1], log[start + slot]
        detour = _distance(hints.points, left, first) + _distance(hints.points, last, right)
        out[slot] = detour - _distance(hints.points, left, right)


@inlined
def rank_slots(
    plan: Arrangement,
    hints: Hints,
    net: PointerArrays,
    move: Any,
    ranges: int,
    string: Any,
    at: int,
) -> int:
    """List the best `slots` for a loose string, bar the slot `at` of the part that it left."""
    state, log, scores = plan.state[0], plan.log, plan.scores
    listed, to_beat, present = 0, np.inf, np.inf
    first, last, is_composed = log[string.start], log[string.start + string.count - 1], False
    for number in range(ranges):
        span = plan.ranges[number]
        part, slots = plan.parts[span.part], span.last + 1 - span.at
        added = summed(hints.load, log, string.start, string.count, span.part)
        state.work += _SWAP_WORK
        if _is_too_heavy(plan, span.part, added):
            continue
        start, slope, base = part.start + span.at, 1.0, 0.0
        if move.ranking == POINTER:
            if not is_composed or net.own.shape[2]:
                compose(net, log, string.start, string.count, span.part)
            enter(net, log, part.start, 0 if part.is_pooled else part.size, span.part)
            for slot in range(slots):
                a, b = log[np.uintp(start + slot - 1)], log[np.uintp(start + slot)]
                scores[slot] = point(net, a, first, last, b)
            state.work += _POINTER_WORK * slots + _POOL_WORK * part.size * (not part.is_pooled)
            state.scores += slots
            part.is_pooled = is_composed = True
        else:
            _detours(hints, log, start, slots, first, last, scores)
            slope = _slope(plan, span.part)
            base = slope * summed(hints.alone, log, string.start, string.count, span.part)
            base += _by_load(plan, span.part, added)
            state.work += (_SWAP_WORK if len(hints.points) else _SLOT_WORK) * slots
        if span.part == string.part and span.at <= at <= span.last:
            present, scores[at - span.at] = base + slope * scores[at - span.at], np.inf
        for slot in range(slots):
            score = base + slope * scores[np.uintp(slot)]
            if score < to_beat:
                listed, to_beat = _offer(plan, move, listed, score, span.part, span.at + slot)
    return _promising(plan, move, listed, present)


@inlined
def _point_at_swaps(
    plan: Arrangement, net: PointerArrays, span: Any, string: Any, width: int
) -> None:
    """Fill `scores` for a range: each string in the other's place, less each in its own."""
    state, log, slots = plan.state[0], plan.log, span.last + 1 - span.at
    for side in range(4):
        is_own_string, is_own_place = side % 2 == 0, side < 2
        number = string.part if is_own_place else span.part
        part, sign = plan.parts[number], -1 if is_own_string == is_own_place else 1
        enter(net, log, part.start, 0 if part.is_pooled else part.size, number)
        state.work += _POOL_WORK * part.size * (not part.is_pooled) + _POINTER_WORK * slots
        part.is_pooled, score = True, np.float32(0)
        for slot in range(slots):
            own, other = (
                (string.start, string.count),
                (plan.parts[span.part].start + span.at + slot, width),
            )
            (start, count), (hole, length) = (
                own if is_own_string else other,
                own if is_own_place else other,
            )
            if not (slot and is_own_string):
                compose(net, log, start, count, number)
            if not slot or side:
                score = point(
                    net, log[hole - 1], log[start], log[start + count - 1], log[hole + length]
                )
            plan.scores[slot] = (plan.scores[slot] if side else 0) + sign * score
    state.scores += 3 * slots


@inlined
def rank_swaps(
    plan: Arrangement,
    hints: Hints,
    net: PointerArrays,
    move: Any,
    ranges: int,
    string: Any,
    width: int,
    ejects: bool,
) -> int:
    """List the best `slots` in which a string may take the place of `width` elements.

    Those take the string's own place, unless it `ejects` them.
    """
    state, log, listed, to_beat, home = plan.state[0], plan.log, 0, np.inf, max(string.part, 0)
    first, last = log[string.start], log[string.start + string.count - 1]
    left, right = log[string.start - 1], log[string.start + string.count]
    home_slope, is_pointed = _slope(plan, home), move.ranking == POINTER and not ejects
    home_load = summed(hints.load, log, string.start, string.count, home)
    present = summed(hints.alone, log, string.start, string.count, home)
    present += 0.0 if ejects else _leg(hints, left, first) + _leg(hints, last, right)
    for number in range(ranges):
        span = plan.ranges[number]
        part, slope = plan.parts[span.part], _slope(plan, span.part)
        added = summed(hints.load, log, string.start, string.count, span.part)
        own = summed(hints.alone, log, string.start, string.count, span.part)
        is_home = span.part == string.part and not ejects
        state.work += _SWAP_WORK * (span.last + 2 - span.at)
        if is_pointed:
            _point_at_swaps(plan, net, span, string, width)
        for at in range(span.at, span.last + 1):
            start = part.start + at
            if is_home and string.at - width < at < string.at + string.count:
                continue
            gained = added - summed(hints.load, log, start, width, span.part)
            if not is_home and _is_too_heavy(plan, span.part, gained):
                continue
            a, b = log[np.uintp(start - 1)], log[np.uintp(start + width)]
            head, tail = log[np.uintp(start)], log[np.uintp(start + width - 1)]
            legs = _leg(hints, a, first) + _leg(hints, last, b)
            legs -= _leg(hints, a, head) + _leg(hints, tail, b)
            score = slope * (legs + own - summed(hints.alone, log, start, width, span.part))
            score += _by_load(plan, span.part, gained)
            if ejects:
                if plan.elements[head].moved_in == state.step:
                    continue
                score += plan.elements[head].worth
            else:
                gained = summed(hints.load, log, start, width, home) - home_load
                if not is_home and _is_too_heavy(plan, home, gained):
                    continue
                back = _leg(hints, left, head) + _leg(hints, tail, right)
                back += summed(hints.alone, log, start, width, home)
                score += home_slope * (back - present) + _by_load(plan, home, gained)
            score = plan.scores[at - span.at] if is_pointed else score
            if score < to_beat:
                listed, to_beat = _offer(plan, move, listed, score, span.part, at)
    return listed if ejects else _promising(plan, move, listed, 0.0)


# The pointer, as `SlotPointer` defines it.


@inlined
def _way(net: PointerArrays, a: int, b: int) -> Any:
    """Return what the leg from `a` to `b` adds to each channel."""
    way, boundary = filled(0), len(net.tables) - 2
    for kind in range(len(net.legs)):
        way += net.legs[kind, np.uintp(a), np.uintp(b)] * load(net.leg_weights, (kind, 0))
    if len(net.points):
        way += _distance(net.points, a, b) * load(net.leg_weights, (len(net.legs), 0))
    if a == boundary:
        way += load(net.tables, (b, FIRST, 0))
    if b == boundary:
        way += load(net.tables, (a, LAST, 0))
    return way


@inlined
def _added(net: PointerArrays, element: int, part: int) -> Any:
    added = load(net.tables, (element, ADD, 0))
    for kind in range(net.own.shape[2]):
        added += net.own[element, part, kind] * load(net.own_weights, (kind, 0))
    return added


@inlined
def compose(net: PointerArrays, log: Array, start: int, count: int, part: int) -> None:
    """Pool a string into the last row of `tables`."""
    tables, string = net.tables, len(net.tables) - 1
    ready, added, due, weight, mass = filled(LOW), filled(0), filled(0), filled(0), filled(0)
    for place in range(start, start + count):
        element = log[place]
        if place > start:
            added += _way(net, log[place - 1], element)
        ready = maximum(ready, load(tables, (element, READY, 0)) - added)
        added += _added(net, element, part)
        own = load(tables, (element, WEIGHT, 0))
        share = maximum(own, 0 - own) + 1e-6
        due += share * (added + load(tables, (element, DUE, 0)))
        weight, mass = weight + own, mass + share
    store(tables, (string, READY, 0), ready)
    store(tables, (string, ADD, 0), added)
    store(tables, (string, DUE, 0), due / mass)
    store(tables, (string, WEIGHT, 0), weight)


@inlined
def enter(net: PointerArrays, log: Array, start: int, size: int, part: int) -> None:
    """Set the boundary's states to a part's, and pool its `size` elements; 0 if they still are."""
    tables, states, boundary = net.tables, net.states, len(net.tables) - 2
    before = load(net.ends, (min(part, len(net.ends) - 1), 0, 0))
    after = load(net.ends, (min(part, len(net.ends) - 1), 1, 0))
    store(states, (boundary, BEFORE, 0), before)
    store(states, (boundary, AFTER, 0), after)
    if not size:
        return
    for place in range(start, start + size):
        element = log[np.uintp(place)]
        way = _way(net, log[np.uintp(place - 1)], element)
        before = before + way if net.is_pooled else filled(LOW)
        before = maximum(before, load(tables, (element, READY, 0))) + _added(net, element, part)
        store(states, (element, BEFORE, 0), before)
        store(states, (element, AFTER, 0), way)
    way, pressure = _way(net, log[start + size - 1], boundary), filled(0)
    for place in range(start + size - 1, start - 1, -1):
        element = log[np.uintp(place)]
        due, before = load(tables, (element, DUE, 0)), load(states, (element, BEFORE, 0))
        is_late = minimum(maximum((before + due) * load(net.readout, (SHARPNESS, 0)) + 0.5, 0), 1)
        own = is_late * load(tables, (element, WEIGHT, 0))
        pressure = pressure + own if net.is_pooled else own
        after = (maximum(after + way, due) if net.is_pooled else due) + _added(net, element, part)
        way = load(states, (element, AFTER, 0))
        store(states, (element, AFTER, 0), after)
        store(states, (element, PRESSURE, 0), pressure)


@inlined
def point(net: PointerArrays, a: int, first: int, last: int, b: int) -> Any:
    """Return the score of the composed string between `a` and `b`. The lowest is the best."""
    tables, states, string = net.tables, net.states, len(net.tables) - 1
    before, after = load(states, (a, BEFORE, 0)), load(states, (b, AFTER, 0))
    to, on, skipped = _way(net, a, first), _way(net, last, b), _way(net, a, b)
    begun = maximum(before + to, load(tables, (string, READY, 0)))
    added, ready = load(tables, (string, ADD, 0)), load(tables, (b, READY, 0))
    new, old = begun + added + on, before + skipped
    score = load(tables, (string, WEIGHT, 0)) * maximum(begun + load(tables, (string, DUE, 0)), 0)
    score += load(net.readout, (OF_DETOUR, 0)) * (to + added + on - skipped)
    score += load(net.readout, (OF_EXCESS, 0)) * (maximum(new + after, 0) - maximum(old + after, 0))
    pressure = load(states, (b, PRESSURE, 0)) + load(net.readout, (OF_DELAY, 0))
    return total(score + pressure * (maximum(new, ready) - maximum(old, ready)))
