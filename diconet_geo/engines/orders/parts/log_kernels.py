"""What every search over ordered parts does, whatever the cost: cut strings, keep, and undo.

The parts lie in a log, each between two copies of the boundary, which is element `n`. A string is
a stretch of the log. A step never overwrites a part. It writes the new one at the top of the log,
so the strings that it has cut stay where they were, and undoing it only moves the parts' starts.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ....ops.jit import Array, inlined
from ....ops.random_kernels import below, uniform


def record(whole: str, real: str) -> np.dtype:
    """Return the type of a record with these int64 and float64 fields."""
    fields = [(name, np.int64) for name in whole.split()]
    return np.dtype(fields + [(name, np.float64) for name in real.split()], align=True)


#: The numbers of one search.
#: `function`, `table`, `sense`: the cost. `failed_part`, `failed_size`: a call that gave NaN.
#: `top`, `limit`: the log's end, and where it is compacted. `touched`, `dirty`, `outs`: lengths.
#: `owed`: a part that was cut, and not yet costed. `spare`, `cursor`, `turn`: the next empty part,
#: centre and move. `seeks`: whether elements left out come first. `insists`: no step is undone.
#: `total`, `faults`: the answer's finite cost, and its infinite terms. `change`: this step's.
#: `slack`: how much cheaper a step may yet become.
#: `heat`: the temperature; below 0, steps only measure the `least` rise, and count their `ties`.
#: `shape`, `level`, `softness`, `load_price`, `packing`, `forbidden`: how costs become values.
#: `work`, `called`: all the work so far, and that of the calls, each by `call_work` and `row_work`.
#: A field that begins with `old` holds its value from before the step.
STATE = record(
    "random function table is_ordered is_alike is_max shape step stamp top limit touched dirty "
    "old_top outs owed spare cursor turn seeks insists faults best_faults failed_size failed_part "
    "calls scores ties proposals",
    "slack sense heat level softness load_price packing forbidden tiny change least total best "
    "work old_work call_work row_work called",
)
#: `value` is what the search makes of `cost`. A load of `fails` was seen to be forbidden.
#: Where a part chooses its vehicle, that is its `kind`.
PART = record(
    "start size old_start old_size is_touched is_pooled is_dirty stamp kind old_kind best_kind",
    "cost value load old_cost old_value old_load fits fails",
)
#: `skip` is the true cost of leaving it out, and `price` the search's. `worth` is for ejecting.
ELEMENT = record("part out_at is_dirty moved_in", "skip price worth priority")
#: A kind of step, with its share of the work and what it has gained. `Move` explains the rest.
MOVE = record(
    "kind ranking is_near is_guided longest reach parts checks listed removed ejections",
    "whole again flips trust opens refits rate cutoff spread share credit work gain",
)
#: The slots from `at` to `last` of a part; or one slot with its score; or a loose string.
SPAN = record("part at last start count is_flipped", "score")

#: The part of an element that is left out.
OUT = -1
#: The kinds of step: one string moves, two change places, or several are cut and merged back.
RELOCATE, EXCHANGE, RUIN = range(3)
#: The most strings that are loose at once. A step writes at most twice as many parts.
MOST_LOOSE = 32
_LEAVING = -2
#: Work, in about nanoseconds: of a step, and of each row that is copied.
_STEP_WORK, _COPY_WORK = 70.0, 0.5


class Arrangement(NamedTuple):
    """The parts, and room for a step's work.

    Attributes:
        trial: the rows that the cost is called on.
        queue: the elements, in the order in which steps take them as their centres.
        touched, dirty, outs: the parts that this step has changed; the parts and, after `k`, the
            elements that have changed since the `best` answer; the elements that are left out.
        ranges, slots, loose: the slots on offer, those to check, and the strings to merge.
        scores: those of one range of slots.
    """

    state: Array
    parts: Array
    elements: Array
    log: Array
    trial: Array
    queue: Array
    touched: Array
    dirty: Array
    outs: Array
    ranges: Array
    slots: Array
    loose: Array
    scores: Array
    best: Array


# The beginning of a step.


@inlined
def next_move(plan: Arrangement, moves: Array) -> Any:
    """Return the move whose turn it is. Each goes on until it has used its share of the work."""
    state = plan.state[0]
    while moves[state.turn].credit <= 0:
        moves[state.turn].credit += moves[state.turn].share
        state.turn = state.turn + 1 if state.turn + 1 < len(moves) else 0
    if state.top > state.limit:
        _compact(plan)
    state.step, state.change = state.step + 1, 0.0
    state.old_top, state.old_work = state.top, state.work
    return moves[state.turn]


@inlined
def next_centre(plan: Arrangement) -> int:
    state = plan.state[0]
    centre = plan.queue[state.cursor]
    state.cursor = state.cursor + 1 if state.cursor + 1 < len(plan.queue) else 0
    if state.seeks and state.outs and below(state, 2):
        centre = plan.outs[below(state, state.outs)]
    return centre


# Writing parts.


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
def splice(
    out: Array, to: int, log: Array, part: Any, at: int, width: int, start: int, count: int
) -> None:
    """Write a part into `out`, with a string in the place of `width` elements."""
    _copy(out, to, log, part.start, at)
    _copy(out, to + at, log, start, count)
    _copy(out, to + at + count, log, part.start + at + width, part.size - at - width)


@inlined
def write(plan: Arrangement, number: int, at: int, width: int, start: int, count: int) -> None:
    """Splice a string into a part. Its cost and its load are left as they were."""
    state, part, log = plan.state[0], plan.parts[number], plan.log
    if not part.is_touched:
        plan.touched[state.touched], part.is_touched = number, True
        state.touched += 1
        part.old_start, part.old_size, part.old_load = part.start, part.size, part.load
        part.old_cost, part.old_value, part.old_kind = part.cost, part.value, part.kind
    splice(log, state.top + 1, log, part, at, width, start, count)
    part.start, part.size, part.is_pooled = state.top + 1, part.size - width + count, False
    log[state.top] = log[part.start + part.size] = len(plan.elements)
    state.top = part.start + part.size + 1
    state.work += _COPY_WORK * part.size


@inlined
def reverse(state: Any, log: Array, start: int, count: int) -> int:
    """Write a string backwards at the top of the log, and return where it starts."""
    for place in range(count):
        log[state.top + place] = log[start + count - 1 - place]
    state.top += count
    return state.top - count


# Cutting.


@inlined
def position(plan: Arrangement, number: int, element: int) -> int:
    """Return an element's place in a part, or -1 if this step has cut it out."""
    part = plan.parts[number]
    for place in range(part.size):
        if plan.log[np.uintp(part.start + place)] == element:
            return place
    return -1


@inlined
def take_in(plan: Arrangement, loose: int, element: int) -> None:
    """Make an element that is left out the `loose`-th string."""
    state, string = plan.state[0], plan.loose[loose]
    string.part, string.at, string.start, string.count = OUT, 0, state.top, 1
    plan.log[state.top], plan.elements[element].moved_in = element, state.step
    state.top += 1
    state.change -= plan.elements[element].price


@inlined
def ruin(plan: Arrangement, near: Array, move: Any, centre: int) -> int:
    """Cut strings at elements that are related to the centre. Returns the number of strings."""
    state, loose = plan.state[0], 0
    left, is_whole = 2 + below(state, 2 * move.removed - 2), uniform(state) < move.whole
    for rank in range(near.shape[1] + 1):
        element = near[centre, rank - 1] if rank else centre
        if rank and not move.is_near:
            element = below(state, len(plan.elements))
        number = plan.elements[element].part
        if number == OUT:
            if plan.elements[element].moved_in != state.step:
                take_in(plan, loose, element)
                loose, left = loose + 1, left - 1
        elif not (rank and plan.parts[number].is_touched) or uniform(state) < move.again:
            at, size = position(plan, number, element), plan.parts[number].size
            if at < 0:
                continue
            count = 1 + below(state, min(move.longest, size, left))
            at = min(max(at - below(state, count), 0), size - count)
            start, pieces = plan.parts[number].start + at, 1 if is_whole else count
            write(plan, number, at, count, 0, 0)
            for piece in range(pieces):
                string = plan.loose[loose + piece]
                string.part, string.at = number, at
                string.start, string.count = start + piece, count // pieces
            loose, left = loose + pieces, left - count
        if not left:
            break
    return loose


@inlined
def sort(strings: Array, count: int) -> None:
    """Sort the loose strings by their scores. The last is merged first."""
    held = strings[MOST_LOOSE]
    for place in range(count):
        strings[MOST_LOOSE] = strings[place]
        while place and strings[place - 1].score > held.score:
            strings[place] = strings[place - 1]
            place -= 1
        strings[place] = held


# The end of a step.


@inlined
def finish(plan: Arrangement, move: Any, is_accepted: bool) -> None:
    """Keep or undo the step, and charge its work to the move."""
    state = plan.state[0]
    if is_accepted:
        move.gain += min(abs(state.change), state.forbidden)
        _keep(plan)
    else:
        undo(plan)
    state.work += _STEP_WORK
    move.work += state.work - state.old_work
    move.credit -= state.work - state.old_work


@inlined
def undo(plan: Arrangement) -> None:
    state = plan.state[0]
    for number in range(state.touched):
        part = plan.parts[plan.touched[number]]
        part.start, part.size, part.load = part.old_start, part.old_size, part.old_load
        part.cost, part.value, part.kind = part.old_cost, part.old_value, part.old_kind
        part.is_touched = part.is_pooled = False
    state.top, state.touched = state.old_top, 0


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
            part.is_dirty, part.best_kind = False, part.kind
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
