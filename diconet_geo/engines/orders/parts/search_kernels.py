"""The steps of the search under a user's cost: cut strings, and merge them back."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ....ops.jit import Array, inlined, kernel
from ....ops.random_kernels import below, uniform
from .log_kernels import (
    EXCHANGE,
    OUT,
    RUIN,
    Arrangement,
    finish,
    next_centre,
    next_move,
    position,
    reverse,
    ruin,
    sort,
    splice,
    take_in,
    undo,
    write,
)
from .ranking_kernels import (
    UNRANKED,
    Hints,
    PointerArrays,
    gather,
    rank_slots,
    rank_swaps,
    summed,
    unranked,
)

#: How a part's cost becomes its value: as it is, squared, or as its term in a smooth maximum.
PLAIN, SQUARED, SMOOTH_MAX = range(3)
_STEEPEST = 12.0
#: A guided step joins its centre to one of so many nearest elements.
_GUIDES = 6
#: How often a ruin puts back what it could leave out, and how often it goes by priority.
_INSISTS, _BY_PRIORITY = 0.3, 0.4
#: The work of merging a string, in about nanoseconds.
_MERGE_WORK = 60.0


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
        move = next_move(plan, moves)
        finish(plan, move, _step(plan, hints, net, move) and state.failed_part < 0)
        steps -= 1
    return steps


@inlined
def _step(plan: Arrangement, hints: Hints, net: PointerArrays, move: Any) -> bool:
    """Change the parts around the next centre, and return whether annealing accepts that."""
    state, centre = plan.state[0], next_centre(plan)
    allowed = -state.heat * math.log(uniform(state))
    state.owed, insists = OUT, state.insists > 0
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
    splice(plan.trial, 0, plan.log, part, at, width, start, count)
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
    added = summed(hints.load, plan.log, start, count, number)
    added -= summed(hints.load, plan.log, plan.parts[number].start + at, width, number)
    write(plan, number, at, width, start, count)
    plan.parts[number].load += added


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
def _guide(state: Any, hints: Hints, centre: int) -> int:
    return hints.near[centre, below(state, min(_GUIDES, hints.near.shape[1]))]


@inlined
def _cut_one(plan: Arrangement, hints: Hints, move: Any, centre: int) -> int:
    """Cut a string at the centre, and perhaps reverse it. Returns the number of strings."""
    state, number = plan.state[0], plan.elements[centre].part
    if number == OUT:
        take_in(plan, 0, centre)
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
    string = plan.loose[0]
    string.part, string.at = number, at
    string.start, string.count = plan.parts[number].start + at, count
    _write(plan, hints, number, at, count, 0, 0)
    state.owed, plan.elements[centre].moved_in = number, state.step
    string.is_flipped = is_flipped and count > 1
    if string.is_flipped:
        string.start = reverse(state, plan.log, string.start, count)
    return 1


@inlined
def _ruin(plan: Arrangement, hints: Hints, move: Any, centre: int) -> int:
    """Cut several strings, and sort them at random or by priority. Returns their number."""
    state, loose = plan.state[0], ruin(plan, hints.near, move, centre)
    by_priority = uniform(state) < _BY_PRIORITY
    for number in range(loose):
        string = plan.loose[number]
        first = plan.elements[plan.log[string.start]]
        string.score = first.priority if by_priority else uniform(state)
        if string.part != OUT:
            load = summed(hints.load, plan.log, string.start, string.count, string.part)
            plan.parts[string.part].load -= load
    sort(plan.loose, loose)
    for number in range(state.touched):
        _settle(plan, hints)
        state.owed = plan.touched[number]
    return loose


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
    at, size = position(plan, home, centre), plan.parts[home].size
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
        undo(plan)
    return False
