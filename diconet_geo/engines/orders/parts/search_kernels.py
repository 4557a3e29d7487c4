"""The steps of the search: cut strings, merge them back, and keep the result or undo it.

A step never overwrites a part. It writes the new one at the top of the log, so the strings that
it has cut stay where they were, and undoing it only moves the parts' starts back.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ....ops.jit import Array, inlined, kernel
from ....ops.random_kernels import below, uniform
from .ranking_kernels import (
    OUT,
    UNRANKED,
    Arrangement,
    Hints,
    PointerArrays,
    gather,
    position,
    rank_slots,
    rank_swaps,
    summed,
    unranked,
)

#: The kinds of step: one string moves, two change places, or several are cut and merged back.
RELOCATE, EXCHANGE, RUIN = range(3)
#: How a part's cost becomes its value: as it is, squared, or as its term in a smooth maximum.
PLAIN, SQUARED, SMOOTH_MAX = range(3)
#: The most strings that are loose at once. A step writes at most twice as many parts.
MOST_LOOSE = 32
_LEAVING = -2
_STEEPEST = 12.0
#: A guided step joins its centre to one of so many nearest elements.
_GUIDES = 6
#: How often a ruin cuts a part twice, puts back what it could leave out, and goes by priority.
_CUTS_AGAIN, _INSISTS, _BY_PRIORITY = 0.2, 0.3, 0.4
#: Work, in about nanoseconds: of a step, of merging a string, and of each row that is copied.
_STEP_WORK, _MERGE_WORK, _COPY_WORK = 70.0, 60.0, 0.5


@kernel
def search(
    plan: Arrangement, hints: Hints, net: PointerArrays, moves: Array, until: float, steps: int
) -> int:
    """Let the moves take turns until so much work is done, or `steps`. Returns the steps left."""
    state = plan.state[0]
    for number in range(len(plan.parts)):
        part = plan.parts[number]
        part.value = _value(plan, part.cost, part.size, part.load)
    while steps and state.work < until and state.failed_part < 0:
        move = moves[state.turn]
        if move.credit <= 0:
            move.credit += move.share
            state.turn = state.turn + 1 if state.turn + 1 < len(moves) else 0
            continue
        if state.top > state.limit:
            _compact(plan)
        work, top = state.work, state.top
        if _step(plan, hints, net, move) and state.failed_part < 0:
            move.gain += min(abs(state.change), state.forbidden)
            _keep(plan)
        else:
            _undo(plan, top)
        state.work += _STEP_WORK
        move.work += state.work - work
        move.credit -= state.work - work
        steps -= 1
    return steps


@inlined
def _step(plan: Arrangement, hints: Hints, net: PointerArrays, move: Any) -> bool:
    """Change the parts around the next centre, and return whether annealing accepts that."""
    state = plan.state[0]
    centre = plan.queue[state.cursor]
    state.cursor = state.cursor + 1 if state.cursor + 1 < len(plan.queue) else 0
    if state.seeks and state.outs and below(state, 2):
        centre = plan.outs[below(state, state.outs)]
    allowed = -state.heat * math.log(uniform(state))
    state.change, state.owed, state.step, insists = 0.0, OUT, state.step + 1, state.insists > 0
    if move.kind == EXCHANGE and plan.elements[centre].part != OUT:
        return _exchanged(plan, hints, net, move, centre, allowed)
    if move.kind == RUIN:
        loose, insists = _ruin(plan, hints, move, centre), uniform(state) < _INSISTS
    else:
        loose = _cut_one(plan, hints, move, centre)
    # A lone string must go somewhere else. If it finds no slot, it may eject an element.
    ejections, width, is_made = move.ejections, 0, loose > 0
    while loose:
        string, limit = plan.loose[loose - 1], allowed if loose == 1 else np.inf
        if _merged(plan, hints, net, move, string, width, limit, insists):
            loose, ejections, width = loose - 1 + width, ejections - width, 0
        elif width or not ejections:
            return False
        else:
            width = 1
    return is_made


# Writing parts, and calling the cost.


@intrinsic
def _call(typing: Any, function: Any, table: Any, rows: Any, size: Any, part: Any) -> Any:
    """Return what the C `function` gives for the first `size` of `rows`."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, table, rows, size, part = values
        first = context.make_array(signature.args[2])(context, builder, rows).data
        kind = ir.FunctionType(ir.DoubleType(), [size.type] * 4).as_pointer()
        arguments = [table, builder.ptrtoint(first, size.type), size, part]
        return builder.call(builder.inttoptr(address, kind), arguments)

    return types.float64(types.int64, types.int64, rows, types.int64, types.int64), lowering


@kernel
def costs_of(
    function: int, table: int, trial: Array, rows: Array, bounds: Array, parts: Array, out: Array
) -> int:
    """Fill `out` with the cost of each list of `rows`. Returns the first that fails, or -1."""
    for number in range(len(parts)):
        size = bounds[number + 1] - bounds[number]
        for place in range(size):
            trial[place] = rows[bounds[number] + place]
        out[number] = _call(function, table, trial, size, parts[number])
        if math.isnan(out[number]):
            return number
    return -1


@intrinsic
def _copy(typing: Any, out: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """Copy `count` entries of `source` from `start` into `out` at `to`."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(place: int) -> Any:
            array = context.make_array(signature.args[place])(context, builder, values[place])
            return builder.gep(array.data, [values[place + 1]])

        cgutils.raw_memmove(builder, address(0), address(2), values[4], values[4].type(8))

    return types.void(out, types.int64, source, types.int64, types.int64), lowering


@inlined
def _splice(
    out: Array, to: int, log: Array, part: Any, at: int, width: int, start: int, count: int
) -> None:
    """Write a part into `out`, with a string in the place of `width` elements."""
    _copy(out, to, log, part.start, at)
    _copy(out, to + at, log, start, count)
    _copy(out, to + at + count, log, part.start + at + width, part.size - at - width)


@inlined
def _value(plan: Arrangement, cost: float, size: int, load: float) -> float:
    """Return what the search minimises. A forbidden part is drawn towards the mean size."""
    state = plan.state[0]
    if cost == np.inf:
        return state.forbidden * (1 + abs(size / len(plan.elements) - 1 / len(plan.parts)))
    if state.shape == SMOOTH_MAX:
        cost = state.softness * math.exp(min((cost - state.level) / state.softness, _STEEPEST))
    elif state.shape == SQUARED:
        cost *= abs(cost)
    return cost + load * (state.load_price - state.packing * load)


@inlined
def _tried(
    plan: Arrangement, hints: Hints, number: int, at: int, width: int, start: int, count: int
) -> tuple[float, float]:
    """Return the cost of a part with a string spliced in, and how much its value would grow.

    The growth is infinite if that would make the part a forbidden one.
    """
    state, part = plan.state[0], plan.parts[number]
    if state.failed_part >= 0:
        return np.inf, np.inf
    size = part.size - width + count
    _splice(plan.trial, 0, plan.log, part, at, width, start, count)
    cost = state.sense * _call(state.function, state.table, plan.trial, size, number)
    work = state.call_work + state.row_work * size
    state.calls, state.called, state.work = state.calls + 1, state.called + work, state.work + work
    if math.isnan(cost):
        state.failed_part, state.failed_size = number, size
        return np.inf, np.inf
    load = part.load + summed(hints.load, plan.log, start, count, number)
    load -= summed(hints.load, plan.log, part.start + at, width, number)
    known = plan.parts[0 if state.is_alike else number]
    if abs(cost) < np.inf:
        known.fits = max(known.fits, load)
        known.fails = known.fails if load < known.fails else np.inf
        return cost, _value(plan, cost, size, load) - part.value
    known.fails = min(known.fails, load) if load > known.fits else known.fails
    if part.cost < np.inf and count:
        return np.inf, np.inf
    return np.inf, _value(plan, np.inf, size, load) - part.value


@inlined
def _write(
    plan: Arrangement, hints: Hints, number: int, at: int, width: int, start: int, count: int
) -> None:
    """Splice a string into a part. Its cost is left as it was."""
    state, part, log = plan.state[0], plan.parts[number], plan.log
    if not part.is_touched:
        plan.touched[state.touched], part.is_touched = number, True
        state.touched += 1
        part.old_start, part.old_size, part.old_load = part.start, part.size, part.load
        part.old_cost, part.old_value = part.cost, part.value
    part.load += summed(hints.load, log, start, count, number)
    part.load -= summed(hints.load, log, part.start + at, width, number)
    _splice(log, state.top + 1, log, part, at, width, start, count)
    part.start, part.size, part.is_pooled = state.top + 1, part.size - width + count, False
    log[state.top] = log[part.start + part.size] = len(plan.elements)
    state.top = part.start + part.size + 1
    state.work += _COPY_WORK * part.size


@inlined
def _charge(plan: Arrangement, number: int, cost: float, growth: float) -> None:
    state, part = plan.state[0], plan.parts[number]
    part.cost, part.value, state.change = cost, part.value + growth, state.change + growth
    state.owed = OUT if state.owed == number else state.owed


@inlined
def _settle(plan: Arrangement, hints: Hints) -> None:
    """Call the cost on the part that was cut last. A string that stays in it spares that call."""
    owed = plan.state[0].owed
    if owed != OUT:
        cost, growth = _tried(plan, hints, owed, 0, 0, 0, 0)
        _charge(plan, owed, cost, growth)


@inlined
def _note(plan: Arrangement, change: float) -> None:
    """Record a finished proposal, for the choice of the temperature."""
    state = plan.state[0]
    if state.heat < 0 and change < state.forbidden / 2:
        state.proposals += 1
        state.ties += abs(change) <= state.tiny
        state.least = min(state.least, change) if change > state.tiny else state.least


# Cutting.


@inlined
def _cut(plan: Arrangement, hints: Hints, loose: int, number: int, at: int, count: int) -> None:
    """Make a stretch of a part the `loose`-th string."""
    string = plan.loose[loose]
    string.part, string.at = number, at
    string.start, string.count = plan.parts[number].start + at, count
    _write(plan, hints, number, at, count, 0, 0)
    plan.state[0].owed = number


@inlined
def _take_in(plan: Arrangement, loose: int, element: int) -> None:
    """Make an element that is left out the `loose`-th string."""
    state, string = plan.state[0], plan.loose[loose]
    string.part, string.at, string.start, string.count = OUT, 0, state.top, 1
    plan.log[state.top], plan.elements[element].moved_in = element, state.step
    state.top += 1
    state.change -= plan.elements[element].price


@inlined
def _guide(state: Any, hints: Hints, centre: int) -> int:
    return hints.near[centre, below(state, min(_GUIDES, hints.near.shape[1]))]


@inlined
def _cut_one(plan: Arrangement, hints: Hints, move: Any, centre: int) -> int:
    """Cut a string at the centre, and perhaps reverse it. Returns the number of strings."""
    state, number = plan.state[0], plan.elements[centre].part
    if number == OUT:
        _take_in(plan, 0, centre)
        return 1
    at, size = position(plan, number, centre), plan.parts[number].size
    is_flipped = uniform(state) < move.flips
    if move.is_guided:  # the string ends so that the centre comes next to a near element
        other = _guide(state, hints, centre)
        to = position(plan, number, other) if plan.elements[other].part == number else at
        at, count = (at + 1, to - at - 1 + is_flipped) if to > at else (to, (at - to) * is_flipped)
        if not is_flipped < count <= move.longest:
            return 0
    else:
        count = 1 + below(state, min(move.longest, size))
        at = min(max(at - below(state, count), 0), size - count)
    _cut(plan, hints, 0, number, at, count)
    string = plan.loose[0]
    plan.elements[centre].moved_in = state.step
    string.is_flipped = is_flipped and count > 1
    if string.is_flipped:
        for place in range(count):
            plan.log[state.top + place] = plan.log[string.start + count - 1 - place]
        string.start, state.top = state.top, state.top + count
    return 1


@inlined
def _ruin(plan: Arrangement, hints: Hints, move: Any, centre: int) -> int:
    """Cut strings at elements that are related to the centre. Returns the number of strings."""
    state, loose = plan.state[0], 0
    left, is_whole = 2 + below(state, 2 * move.removed - 2), uniform(state) < move.whole
    again = _CUTS_AGAIN if len(plan.parts) > 1 else 1.0
    for rank in range(hints.near.shape[1] + 1):
        element = hints.near[centre, rank - 1] if rank else centre
        if rank and not move.is_near:
            element = below(state, len(plan.elements))
        number = plan.elements[element].part
        if number == OUT:
            if plan.elements[element].moved_in != state.step:
                _take_in(plan, loose, element)
                loose, left = loose + 1, left - 1
        elif not plan.parts[number].is_touched or uniform(state) < again:
            at, size = position(plan, number, element), plan.parts[number].size
            if at < 0:
                continue
            count = 1 + below(state, min(move.longest, size, left))
            at = min(max(at - below(state, count), 0), size - count)
            if state.owed != number:
                _settle(plan, hints)
            _cut(plan, hints, loose, number, at, count)
            start, pieces = plan.loose[loose].start, 1 if is_whole else count
            for piece in range(pieces):
                string = plan.loose[loose + piece]
                string.part, string.at = number, at
                string.start, string.count = start + piece, count // pieces
            loose, left = loose + pieces, left - count
        if not left:
            break
    _shuffle(plan, loose)
    return loose


@inlined
def _shuffle(plan: Arrangement, loose: int) -> None:
    """Sort the loose strings at random, or so that the weightiest is merged first."""
    state, strings, held = plan.state[0], plan.loose, plan.loose[MOST_LOOSE]
    by_priority = uniform(state) < _BY_PRIORITY
    for place in range(loose):
        first = plan.elements[plan.log[strings[place].start]]
        strings[place].score = first.priority if by_priority else uniform(state)
        strings[MOST_LOOSE] = strings[place]
        while place and strings[place - 1].score > held.score:
            strings[place] = strings[place - 1]
            place -= 1
        strings[place] = held


# Merging.


@inlined
def _merged(
    plan: Arrangement,
    hints: Hints,
    net: PointerArrays,
    move: Any,
    string: Any,
    width: int,
    limit: float,
    insists: bool,
) -> bool:
    """Put a string into the best slot that is checked, or leave it out, within `limit` in all.

    With a `width` of 1 it takes the place of an element, which then becomes the string.
    """
    state, log = plan.state[0], plan.log
    is_lone = move.kind != RUIN
    barred = string.at if is_lone and not string.is_flipped and not width else -1
    if barred >= 0 and string.part != OUT and not state.is_ordered:
        barred = plan.parts[string.part].size
    ranges = gather(plan, hints.near, move, log[string.start], string.part, string.at, width)
    if move.ranking == UNRANKED:
        listed = unranked(plan, move, ranges)
    elif width:
        listed = rank_swaps(plan, hints, net, move, ranges, string, width, True)
    else:
        listed = rank_slots(plan, hints, net, move, ranges, string, barred)
    state.work += _MERGE_WORK

    price = np.inf if width or (is_lone and string.part == OUT) else 0.0
    for place in range(string.start, string.start + string.count):
        price += plan.elements[log[place]].price
    leaves = price < np.inf
    for number in range(listed):
        leaves |= plan.slots[number].part != state.owed
    if leaves:
        _settle(plan, hints)
    best, chosen, best_cost, best_growth, checks = np.inf, -1, 0.0, 0.0, move.checks
    for number in range(listed):
        slot = plan.slots[number]
        if slot.part == string.part and slot.at == barred:
            continue
        cost, growth = _tried(plan, hints, slot.part, slot.at, width, string.start, string.count)
        worth = plan.elements[log[plan.parts[slot.part].start + slot.at]].worth if width else 0.0
        if growth + worth < best:
            best, chosen, best_cost, best_growth = growth + worth, number, cost, growth
        _note(plan, state.change + growth)
        checks -= growth < np.inf
        if not checks:
            break
    if price < best and not (insists and chosen >= 0):
        if state.change + price > limit:
            return False
        state.change += price
        return True
    if chosen < 0 or (state.change + best > limit and not state.insists):
        return False
    slot = plan.slots[chosen]
    replaced = plan.parts[slot.part].start + slot.at
    _write(plan, hints, slot.part, slot.at, width, string.start, string.count)
    _charge(plan, slot.part, best_cost, best_growth)
    if width:
        plan.elements[log[replaced]].moved_in = state.step
        string.part, string.at, string.start, string.count = slot.part, slot.at, replaced, 1
        string.is_flipped = False
    return True


@inlined
def _exchanged(
    plan: Arrangement, hints: Hints, net: PointerArrays, move: Any, centre: int, allowed: float
) -> bool:
    """Let a string at the centre change places with the first other one for which that pays."""
    state, string, home = plan.state[0], plan.loose[0], plan.elements[centre].part
    at, size, top = position(plan, home, centre), plan.parts[home].size, state.top
    count, width = 1 + below(state, min(move.longest, size)), 1 + below(state, move.longest)
    if move.is_guided:  # a near element comes to follow the centre, often with all behind it
        span, other = plan.ranges[0], _guide(state, hints, centre)
        span.part, at, ranges = plan.elements[other].part, at + 1, 1
        if span.part == OUT or at == size:
            return False
        span.at = span.last = position(plan, span.part, other)
        most = len(plan.elements) if span.part != home and below(state, 2) else 0
        count = min(max(count, most), size - at)
        width = min(max(width, most), plan.parts[span.part].size - span.at)
    else:
        at = min(at, size - count)
        ranges = gather(plan, hints.near, move, centre, home, at, width)
    string.part, string.at = home, at
    string.start, string.count = plan.parts[home].start + at, count
    if move.ranking == UNRANKED:
        listed = unranked(plan, move, ranges)
    else:
        listed = rank_swaps(plan, hints, net, move, ranges, string, width, False)
    for number in range(listed):
        away, to = plan.slots[number].part, plan.slots[number].at
        first = away, to, width, string.start, count
        second = home, at, count, plan.parts[away].start + to, width
        if away == home:
            if at - width < to < at + count:
                continue
            if to < at:  # the later stretch goes first, so that the other keeps its place
                first, second = second, first
            _write(plan, hints, *first)
            cost, growth = plan.parts[home].cost, 0.0
        else:
            cost, growth = _tried(plan, hints, *first)
            if growth == np.inf:
                continue
        other_cost, other_growth = _tried(plan, hints, *second)
        _note(plan, growth + other_growth)
        if growth + other_growth <= allowed:
            if away != home:
                _write(plan, hints, *first)
            _write(plan, hints, *second)
            _charge(plan, away, cost, growth)
            _charge(plan, home, other_cost, other_growth)
            return True
        _undo(plan, top)
    return False


# The end of a step.


@inlined
def _undo(plan: Arrangement, top: int) -> None:
    state = plan.state[0]
    for number in range(state.touched):
        part = plan.parts[plan.touched[number]]
        part.start, part.size, part.load = part.old_start, part.old_size, part.old_load
        part.cost, part.value = part.old_cost, part.old_value
        part.is_touched = part.is_pooled = False
    state.top, state.touched = top, 0


@inlined
def _count(state: Any, cost: float, sign: int, adds: bool) -> None:
    """Add a part or an element left out to the answer's cost, or take it away."""
    if cost == np.inf:
        state.faults += sign
    elif adds:
        state.total += sign * cost


@inlined
def _keep(plan: Arrangement) -> None:
    """Bring the elements, the answer's cost, and perhaps the best answer up to date."""
    state, elements, log, parts = plan.state[0], plan.elements, plan.log, len(plan.parts)
    for number in range(state.touched):
        part = plan.parts[plan.touched[number]]
        for place in range(part.old_start, part.old_start + part.old_size):
            elements[np.uintp(log[np.uintp(place)])].part = _LEAVING
        _count(state, part.old_cost, -1, not state.is_max)
        _count(state, part.cost, 1, not state.is_max)
        if not part.is_dirty:
            plan.dirty[state.dirty], part.is_dirty = plan.touched[number], True
            state.dirty += 1
        state.work += 3 * part.size
    for number in range(state.touched):
        part = plan.parts[plan.touched[number]]
        for place in range(part.start, part.start + part.size):
            element = elements[np.uintp(log[np.uintp(place)])]
            if element.part == OUT:
                state.outs -= 1
                plan.outs[element.out_at] = plan.outs[state.outs]
                elements[plan.outs[state.outs]].out_at = element.out_at
                _count(state, element.skip, -1, True)
            element.part = plan.touched[number]
    for number in range(state.touched):
        part = plan.parts[plan.touched[number]]
        part.is_touched = False
        for place in range(part.old_start, part.old_start + part.old_size):
            element = elements[np.uintp(log[np.uintp(place)])]
            if element.part == _LEAVING:
                plan.outs[state.outs], element.out_at, element.part = log[place], state.outs, OUT
                state.outs += 1
                _count(state, element.skip, 1, True)
                if not element.is_dirty:
                    plan.dirty[state.dirty], element.is_dirty = parts + log[place], True
                    state.dirty += 1
    state.touched, greatest = 0, -np.inf if state.is_max else 0.0
    for number in range(parts if state.is_max else 0):
        cost = plan.parts[number].cost
        greatest = max(greatest, cost) if cost < np.inf else greatest
    cost = state.total + greatest
    if (state.faults, cost + state.tiny) < (state.best_faults, state.best):
        state.best_faults, state.best = state.faults, cost
        _remember(plan)


@inlined
def _remember(plan: Arrangement) -> None:
    """Write what has changed into `best`: each element's part, plus `k` times its place."""
    state, parts = plan.state[0], len(plan.parts)
    for entry in range(state.dirty):
        number = plan.dirty[entry]
        if number < parts:
            part = plan.parts[number]
            part.is_dirty = False
            for place in range(part.size):
                plan.best[plan.log[part.start + place]] = number + parts * place * state.is_ordered
        else:
            plan.elements[number - parts].is_dirty = False
            if plan.elements[number - parts].part == OUT:
                plan.best[number - parts] = OUT
    state.dirty = 0


@inlined
def _compact(plan: Arrangement) -> None:
    """Gather the parts at the top of the log, and move them back to its start."""
    state, size = plan.state[0], 0
    for number in range(len(plan.parts)):
        part = plan.parts[number]
        _copy(plan.log, state.top + size, plan.log, part.start - 1, part.size + 2)
        part.start, size = size + 1, size + part.size + 2
    _copy(plan.log, 0, plan.log, state.top, size)
    state.top = size
