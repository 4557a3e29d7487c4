"""The search: a first answer, then annealing over moves that share the work by what they gain."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ....solver.solution import parts_in
from ....solver.solving import deferred_interrupt
from .attributes import FEW, Survey
from .ranking_kernels import (
    ELEMENT,
    HAND_SET,
    MOVE,
    OUT,
    PART,
    SPAN,
    STATE,
    UNRANKED,
    Arrangement,
    Hints,
    PointerArrays,
)
from .search_kernels import (
    EXCHANGE,
    MOST_LOOSE,
    PLAIN,
    RELOCATE,
    RUIN,
    SMOOTH_MAX,
    SQUARED,
    search,
)

#: More than any part has elements, and more slots than any move checks.
_ALL, _MOST_CHECKS = 2**30, 1024
#: Work is counted in about nanoseconds. A call of the cost takes this much, and this for each row.
_COMPILED_CALL, _PYTHON_CALL = (20.0, 4.0), (5000.0, 800.0)
#: Between two looks at the clock and at the moves' gains: the least work, and the fewest calls.
_SLICE_WORK, _SLICE_CALLS = 4e6, 300
#: A slice also has this much work for each element; against the clock, this much at most.
_SLICE_ELEMENT_WORK, _LONGEST_TIMED_SLICE = 100, 2e7
#: The turns that each move gets in a slice.
_ROUNDS_PER_SLICE = 30
#: A forbidden part's value, and a change that may be rounding, over the greatest cost of a part.
_FORBIDDEN, _TINY = 1e6, 1e-11
#: The log of a small instance has this many more entries, so that it is seldom compacted.
_SPARE_LOG = 2**13
#: The first and the last temperature, in units of the `scale`; and how often that is measured.
_HOT, _COLD, _MEASURES = 0.7, 0.045, 5
#: In this last share of the cooling, the temperature falls on to 0.
_QUENCH = 0.2
#: The elements on which it is measured, and the share of their steps that make a cost flat.
_MEASURED, _FLAT = 24, 0.6
#: The share of the work that all moves get alike, and how much of their gains a slice remembers.
_EVEN_SHARE, _MEMORY = 0.25, 0.93
#: A smooth maximum is first as soft as what so many elements add, and in the end as the second.
_SOFTEST, _HARDEST = 1.5, 0.45
#: In each slice, the price of leaving a required element out grows by this factor, and that of
#: one that is still out by this share more. The temperature is then this share of the price.
_URGING, _ABSENCE, _URGENT_HEAT = 1.5, 0.1, 0.03
#: The work of a pass: this much or so many calls, and this much for each element.
_PASS_WORK, _PASS_CALLS, _ELEMENT_WORK = 2e7, 1000, 4e3
#: The slots that a first answer may rank in all, where no points say which are near.
_FIRST_LOOKS = 30_000_000
#: In a first answer, ties go to the fuller part, by this many times a change that may be rounding.
_TIE_BREAK = 1e5
#: The first answer ends with a search that starts this far into the cooling.
_FIRST_PROGRESS = 0.7
_NO_POINTER = PointerArrays._make(
    [*(np.zeros([0] * axes, np.float32) for axes in (3, 3, 3, 2, 2, 2, 3, 2, 3)), False]
)


class Move(NamedTuple):
    """A kind of step.

    Attributes:
        is_near: whether other parts are those of related elements, and not any.
        is_guided: whether the strings are cut so that two near elements come to follow each other.
        longest, removed: the longest string, and the mean number of elements that a ruin cuts.
        reach, parts: slots are on offer this far to either side, in so many other parts.
        checks, listed: the cost is called until so many slots are allowed, on so many at most.
        ejections: how often in a row an element with no slot may take another's place.
        whole, flips: how often a ruin merges whole strings back, and a lone string is reversed.
        rate: the share of the steps that call the cost at all; those whose best slot scores best.
    """

    kind: int
    ranking: int
    is_near: bool = False
    is_guided: bool = False
    longest: int = 1
    reach: int = 64
    parts: int = 1
    checks: int = 1
    listed: int = 0
    removed: int = 0
    ejections: int = 0
    whole: float = 0.0
    flips: float = 0.0
    rate: float = 1.0


def _is_local(survey: Survey) -> bool:
    """Return whether an element's slots are best looked for in the parts of its related ones."""
    is_large = survey.parts > 8 or survey.size > FEW
    return bool(len(survey.attributes.points)) or (survey.leg is not None and is_large)


def moves_for(survey: Survey, rankings: list[int]) -> Iterator[Move]:
    """Yield the moves that may suit an instance. The search finds out which ones do."""
    has_legs, is_ordered, several = survey.leg is not None, survey.is_ordered, survey.parts > 1
    is_near = _is_local(survey)
    parts = 6 if is_near else 8 if is_ordered else 64
    for ranking in rankings:
        move = Move(RELOCATE, ranking, is_near, parts=parts)
        if ranking == UNRANKED:
            for longest in (1, 3, 8) if is_ordered else (1, 2):
                yield Move(RELOCATE, ranking, is_near, longest=longest, flips=0.3 * has_legs)
                yield Move(EXCHANGE, ranking, is_near, longest=longest)
                if is_ordered and longest < 8:
                    yield Move(RELOCATE, ranking, longest=longest, reach=4, parts=0)
                    yield Move(EXCHANGE, ranking, longest=longest, reach=4, parts=0)
            if several and not is_near:
                yield Move(EXCHANGE, ranking, is_near=True)
            if len(rankings) == 1 and not survey.is_whole:
                yield move._replace(kind=RUIN, longest=4, removed=3, checks=_MOST_CHECKS)
            if several or np.isfinite(survey.skip).any():
                yield move._replace(ejections=2, checks=4)
            continue
        for checks, rate in ((1, 0.1), (2, 0.4), (6, 1.0)) if is_ordered else ((2, 0.4),):
            for longest in (1, 5, 16) if is_ordered else (1,):
                yield move._replace(longest=longest, checks=checks, rate=rate)
        if has_legs:
            yield move._replace(is_guided=True, longest=30, checks=2, rate=0.3)
            yield move._replace(is_guided=True, longest=_ALL, flips=1.0, reach=2, parts=0)
        for removed, checks, whole in ((3, 1, 0.5), (3, 4, 0.5), (10, 2, 0.2), (10, 6, 0.2)):
            if not survey.is_whole:
                longest = 10 if is_ordered else 2
                yield move._replace(
                    kind=RUIN, longest=longest, removed=removed, checks=checks, whole=whole
                )
        for longest, rate in (1, 0.15), (1, 1.0), (4 if is_ordered else 2, 0.3):
            yield move._replace(kind=EXCHANGE, longest=longest, checks=2, rate=rate)
        if has_legs:
            yield move._replace(kind=EXCHANGE, is_guided=True, longest=6, rate=0.3)
        if several or np.isfinite(survey.skip).any():
            yield move._replace(ejections=2, checks=2)
            yield move._replace(ejections=12, checks=1)


def _records(moves: list[Move], spare: int) -> np.ndarray:
    """`spare` more slots are listed than are checked, as some may be forbidden."""
    records = np.zeros(len(moves), MOVE)
    for name, values in zip(Move._fields, zip(*moves)):
        records[name] = values
    records["listed"] = np.maximum(records["listed"], records["checks"] + spare).clip(
        max=_MOST_CHECKS
    )
    records["share"] = 1
    return records


def _arrangement(survey: Survey, limit: int) -> Arrangement:
    """Return room for a search. Past its `limit`, the log has room for the longest step."""
    n, k = survey.size, survey.parts
    return Arrangement(
        state=np.zeros(1, STATE),
        parts=np.zeros(k, PART),
        elements=np.zeros(n, ELEMENT),
        log=np.empty(limit + (2 * MOST_LOOSE + 2) * (n + 3) + 2 * k, np.int64),
        trial=survey.cost.trial(),
        queue=survey.sweep.astype(np.int64),
        touched=np.zeros(k, np.int64),
        dirty=np.zeros(n + k, np.int64),
        outs=np.zeros(n, np.int64),
        ranges=np.zeros(k + _MOST_CHECKS, SPAN),
        slots=np.zeros(_MOST_CHECKS, SPAN),
        loose=np.zeros(MOST_LOOSE + 1, SPAN),
        scores=np.zeros(n + 1, np.float32),
        best=np.zeros(n, np.int64),
    )


def _hints(survey: Survey) -> Hints:
    """Return the legs in units of the cost, and the loads in units of their mean."""
    seen, none = survey.attributes, np.zeros((survey.size, 0))
    legs = points = np.zeros((0, 0), np.float32)
    if survey.leg is not None and survey.leg < len(seen.matrices):
        legs = np.float32(survey.slope) * seen.matrices[survey.leg]
    elif survey.leg is not None:
        points = np.ascontiguousarray(abs(survey.slope) * seen.points, np.float32)
    alone = survey.alone if survey.alone.shape[1] > 1 else none
    load = none if survey.load is None else survey.load / (survey.load.mean() or 1)
    return Hints(survey.near, legs, points, alone, np.ascontiguousarray(load))


class Search:
    """The search on one instance.

    It minimises the parts' values: their costs, or under `max` their terms in a smooth maximum.
    Where most steps change no cost, fuller parts are worth more. A required element that is left
    out has a price, which grows until it is placed.

    Attributes:
        plan, hints, net, moves: what the kernel takes. `state` is the plan's.
        scale: the cost of a usual small step uphill. Temperatures are multiples of it.
    """

    def __init__(
        self, survey: Survey, net: PointerArrays | None, rankings: list[int], seed: int
    ) -> None:
        self.survey, self.net, self.rng = survey, net or _NO_POINTER, np.random.default_rng(seed)
        is_informed = survey.leg is not None or survey.load is not None or not survey.is_alike
        self.rankings = [each for each in rankings if each != HAND_SET or is_informed] or [UNRANKED]
        self.has_load, cost = survey.load is not None, survey.cost
        self.moves = _records(list(moves_for(survey, self.rankings)), 2 * self.has_load)
        limit = 3 * (survey.size + 2 * survey.parts) + _SPARE_LOG
        self.plan, self.hints = _arrangement(survey, limit), _hints(survey)
        self.plan.parts["fails"], self.plan.elements["skip"] = np.inf, survey.skip
        self.plan.elements["priority"] = (self.hints.load if self.has_load else survey.alone).min(1)
        self.state = state = self.plan.state.view(np.recarray)[0]
        state.random, state.limit, state.failed_part = self.rng.integers(2**62), limit, -1
        state.function, state.table, state.sense = cost.function, cost.table, cost.sense
        state.is_ordered, state.is_alike = survey.is_ordered, survey.is_alike
        state.is_max = survey.is_max
        state.call_work, state.row_work = _COMPILED_CALL if cost.is_compiled else _PYTHON_CALL
        self.scale, self._measured_at, self._urgency = 0.0, -1.0, 0.0
        self._absences, self._opening = np.ones(survey.size), float(np.median(abs(survey.alone)))

    # The answer.

    def place(self, answer: np.ndarray) -> None:
        """Start from an `answer`: each element's part plus `k` times its place, or -1."""
        plan, state, (n, k) = self.plan, self.state, (self.survey.size, self.survey.parts)
        part = np.where(answer < 0, OUT, answer % k)
        placed, outs = np.flatnonzero(answer >= 0), np.flatnonzero(answer < 0)
        rows = placed[np.lexsort((answer[placed], part[placed]))]
        sizes = np.bincount(part[rows], minlength=k)
        bounds = np.append(0, sizes.cumsum())
        state.top, state.outs, state.dirty = len(rows) + 2 * k, len(outs), 0
        plan.log[: state.top] = n
        plan.log[np.arange(len(rows)) + 2 * part[rows] + 1] = rows
        parts, elements, load = plan.parts, plan.elements, self.hints.load
        parts["start"], parts["size"] = bounds[:-1] + 2 * np.arange(k) + 1, sizes
        parts["cost"] = self.survey.cost.of_joined(rows, bounds, range(k))
        if load.size:
            parts["load"] = np.bincount(part[rows], load[rows, part[rows] % load.shape[1]], k)
        parts["is_pooled"] = parts["is_dirty"] = elements["is_dirty"] = False
        plan.outs[: len(outs)], elements["part"], plan.best[:] = outs, part, answer
        elements["out_at"][outs] = np.arange(len(outs))
        self._count()
        state.best_faults, state.best = state.faults, state.total + self._greatest()

    def _count(self) -> None:
        """Sum the cost anew, so that rounding does not add up."""
        state, costs = self.state, self.plan.parts["cost"]
        skips = self.survey.skip[self.plan.outs[: state.outs]]
        state.faults = np.isinf(costs).sum() + np.isinf(skips).sum()
        costs, skips = costs[np.isfinite(costs)], skips[np.isfinite(skips)]
        state.total = skips.sum() + (0 if state.is_max else costs.sum())
        usual = max(np.abs(np.r_[costs, skips]).max(initial=0), self._opening) or 1.0
        usual *= max(usual, 1) if state.shape == SQUARED else 1
        state.forbidden, state.tiny = _FORBIDDEN * usual, _TINY * usual

    def _recount(self) -> None:
        """Cost the best answer anew, if huge penalties have come and gone and spoilt the sums."""
        state, survey, running = self.state, self.survey, self.state.total
        self._count()
        if abs(state.total - running) > state.tiny * survey.size:
            costs = survey.cost.of(parts_in(self.plan.best, survey.parts), range(survey.parts))
            costs, skips = costs[np.isfinite(costs)], survey.skip[self.plan.best < 0]
            combined = costs.max(initial=-np.inf) if survey.is_max else costs.sum()
            state.best = combined + skips[np.isfinite(skips)].sum()

    def _greatest(self) -> float:
        costs = self.plan.parts["cost"]
        return float(costs.max(initial=-np.inf, where=costs < np.inf)) if self.state.is_max else 0.0

    def _run(self, moves: np.ndarray, work: float = math.inf, steps: int = -1) -> int:
        """Call the kernel, and raise what the cost raised. Returns the `steps` that are left."""
        cost, state = self.survey.cost, self.state
        arguments = self.plan, self.hints, self.net, moves, state.work + work, steps
        state.turn %= len(moves)
        if cost.is_compiled:
            steps = search(*arguments)
        else:  # ctypes would swallow a KeyboardInterrupt on its way into the cost
            with deferred_interrupt([signal.SIGINT]) as interrupt:
                steps = search(*arguments)
            if interrupt.is_set():
                signal.raise_signal(signal.SIGINT)
        if state.failed_part >= 0:
            cost.fail(self.plan.trial[: state.failed_size].copy(), state.failed_part)
        return steps

    @property
    def call(self) -> float:
        """The work of a call of the cost on a part of the usual length."""
        return float(self.state.call_work + self.state.row_work * self.survey.length)

    @property
    def pass_work(self) -> float:
        return max(_PASS_WORK, _PASS_CALLS * self.call) + _ELEMENT_WORK * self.survey.size

    # The first answer.

    def first_answer(self, deadline: float = math.inf) -> np.ndarray:
        """Build an answer, and mend it by one cool pass, which ends by the `deadline`."""

        def progress(done: float) -> float:
            is_late = time.monotonic() > deadline
            return 1.0 if is_late else _FIRST_PROGRESS + (1 - _FIRST_PROGRESS) * done

        self.begin(self.pass_work, deadline)
        self.anneal(self.pass_work, progress, deadline < math.inf)
        return self.plan.best

    def begin(self, work: float, deadline: float) -> None:
        """Build answers in a few orders, for about `work`, and go on from the best.

        The elements are inserted one by one. Where order counts, or no part may be empty, they are
        first dealt out as they come: that takes one call for each part, and shows the best orders.
        """
        survey, state, orders = self.survey, self.state, list(self._orders())
        until, found = state.work + work, []
        if (
            (survey.is_ordered and len(orders) > 1)
            or survey.parts == 1
            or np.isinf(survey.empty).any()
        ):
            for order in orders:
                dealt = np.empty_like(order)
                dealt[order] = np.arange(len(order)) % (_ALL if survey.is_ordered else survey.parts)
                self.place(dealt)
                found.append((state.best_faults, state.best, dealt))
            orders = [orders[i] for i in sorted(range(len(orders)), key=lambda i: found[i][:2])]
        for order in [] if survey.is_whole else orders:
            self._insert(order, work)
            found.append((state.faults, state.total + self._greatest(), self.present()))
            if state.work > until or time.monotonic() > deadline:
                break
        self.place(min(found, key=lambda each: each[:2])[2])

    def _orders(self) -> Iterator[np.ndarray]:
        """Yield orders of the elements: the weightiest first, and then by each attribute."""
        survey = self.survey
        if survey.size > FEW and len(survey.attributes.points):
            yield survey.sweep
            return
        yield np.argsort(-self.plan.elements["priority"], kind="stable")
        for column in survey.attributes.x.T[:4]:
            yield np.argsort(column, kind="stable")
            yield np.argsort(-column, kind="stable")

    def _insert(self, order: np.ndarray, work: float) -> None:
        """Merge the elements into empty parts. Those that find no slot then look everywhere."""
        survey, state, elements = self.survey, self.state, self.plan.elements
        state.shape, state.softness = SQUARED if survey.is_max else PLAIN, 0
        self.place(np.full(survey.size, OUT))
        state.heat, state.seeks, state.insists, elements["price"] = 0, False, True, 0
        state.packing = _TIE_BREAK * state.tiny
        ranking = UNRANKED if survey.is_max else max(self.rankings)
        checks = int(np.clip(work / (survey.size * self.call), 3, 8 if ranking else _MOST_CHECKS))
        slots = survey.length if survey.is_ordered else 1
        parts = min(_FIRST_LOOKS // (survey.size * slots) + 2, survey.parts + 1)
        is_near = survey.size > FEW and bool(len(survey.attributes.points))
        move = Move(RELOCATE, ranking, is_near, reach=FEW, checks=checks, listed=checks + 24)
        move = move._replace(parts=8 if is_near else parts)
        everywhere = move._replace(is_near=False, parts=survey.parts, listed=_MOST_CHECKS)
        everywhere = everywhere._replace(checks=checks if ranking else max(checks, 64))
        for each in move, everywhere:
            waiting = order[elements["part"][order] == OUT]
            self.plan.queue[: len(waiting)], state.cursor = waiting, 0
            moves, steps = _records([each], 0), len(waiting)
            moves["share"] = np.inf
            while steps:
                steps = self._run(moves, 25 * _SLICE_WORK, steps)
        self.plan.queue[:] = survey.sweep
        state.insists, state.shape, state.packing = False, PLAIN, 0

    def present(self) -> np.ndarray:
        """Return the answer at which the search stands, which need not be its best."""
        parts, k = self.plan.parts, self.survey.parts
        part = np.arange(k).repeat(parts["size"])
        place = np.arange(len(part)) - (parts["size"].cumsum() - parts["size"])[part]
        answer, rows = np.full(self.survey.size, OUT), self.plan.log[parts["start"][part] + place]
        answer[rows] = part + k * place * self.survey.is_ordered
        return answer

    # Annealing.

    def anneal(
        self, work: float, progress: Callable[[float], float], is_timed: bool = False
    ) -> None:
        """Search for `work`. `progress` turns the share of that done into the share of the whole.

        If it `is_timed`, calls of the cost count as much work as they take time.
        """
        state, survey, began = self.state, self.survey, float(self.state.work)
        self._recount()
        while (done := (state.work - began) / work) < 1 and (now := progress(done)) < 1:
            self._steer(now)
            usual = max(_SLICE_WORK, _SLICE_CALLS * self.call)
            budget = min(usual, work / 4, _LONGEST_TIMED_SLICE if is_timed else math.inf)
            budget += _SLICE_ELEMENT_WORK * survey.size
            self._share_out(usual / _ROUNDS_PER_SLICE, _MEMORY ** (budget / usual))
            clock, before, called = time.monotonic(), state.work, state.called
            self._run(self.moves, budget)
            if is_timed and state.called > called:
                others = (state.work - before) - (state.called - called)
                self._correct((1e9 * (time.monotonic() - clock) - others) / (state.called - called))

    def _correct(self, error: float) -> None:
        """Go halfway towards counting calls at `error` times their present work."""
        factor = max(float(np.clip(error, 0.5, 100)) ** 0.5, 1 / self.state.row_work)
        self.state.call_work *= factor
        self.state.row_work *= factor

    def _steer(self, progress: float) -> None:
        """Set the temperature, the prices, and the shape of the parts' values."""
        survey, state, elements = self.survey, self.state, self.plan.elements
        if survey.is_max:
            self._smooth(progress)
        if state.faults and (is_missing := (elements["part"] == OUT) & np.isinf(survey.skip)).any():
            self._urge(is_missing)
            return
        if self._urgency or self._measured_at < 0:
            state.load_price, state.packing, state.seeks = 0.0, 0.0, False
            least = survey.alone.min(1) * (not survey.is_max and self.hints.alone.size > 0)
            elements["price"], elements["worth"] = survey.skip, np.minimum(survey.skip, least)
            self._urgency, self._measured_at, self.moves["gain"] = 0.0, -1.0, 0
        if abs(progress - self._measured_at) > 1 / _MEASURES:
            self._measure()
            self._measured_at = progress
        quench = min((1 - progress) / _QUENCH, 1)
        state.heat = self.scale * _HOT * (_COLD / _HOT) ** progress * quench

    def _smooth(self, progress: float) -> None:
        """Set the smooth maximum, so that the parts' slopes add up to 1."""
        state, is_allowed = self.state, np.isfinite(self.plan.parts["cost"])
        if is_allowed.any():
            costs, empty = self.plan.parts["cost"][is_allowed], self.survey.empty[is_allowed]
            added = np.abs(costs - np.nan_to_num(empty, posinf=0)).sum() / self.survey.size
            softness = (added or 1) * _SOFTEST * (_HARDEST / _SOFTEST) ** progress
            state.shape, state.softness = SMOOTH_MAX, softness
            state.level = softness * np.logaddexp.reduce(costs / softness)

    def _urge(self, is_missing: np.ndarray) -> None:
        """Raise the price of leaving a required element out, most for those that stay out.

        Room is made by lowering the total load or, where that is fixed, by gathering it.
        """
        survey, state, elements = self.survey, self.state, self.plan.elements
        usual = self._urgency or max(self._opening, abs(state.total) / survey.size) or 1.0
        self._urgency = urgency = min(_URGING * usual, state.forbidden / 1000)
        self._absences += _ABSENCE * is_missing
        weight = (1 + elements["priority"] * self.has_load) * self._absences / self._absences.mean()
        elements["price"] = np.where(np.isinf(survey.skip), urgency * weight, survey.skip)
        elements["worth"], state.seeks, state.heat = elements["price"], True, _URGENT_HEAT * urgency
        is_fixed = self.hints.load.shape[1] == 1
        state.load_price = urgency * (not is_fixed)
        state.packing = urgency * is_fixed / (5 * survey.length)

    def _measure(self) -> None:
        """Set `scale`: the median over some elements of the least cost of moving one uphill."""
        state, ranking = self.state, min(max(self.rankings), HAND_SET)
        move = Move(RELOCATE, ranking, _is_local(self.survey), parts=8, checks=8 if ranking else 24)
        probes = [_records([move._replace(kind=kind)], 4) for kind in (RELOCATE, EXCHANGE)]
        state.heat, state.ties, state.proposals, found = -np.inf, 0, 0, []
        for centre in self.rng.integers(
            self.survey.size, size=_MEASURED // (1 if self.survey.cost.is_compiled else 2)
        ):
            state.least = np.inf
            for probe in probes:
                state.cursor = centre
                self._run(probe, steps=1)
            found += [state.least] * bool(state.least < np.inf)
        if self.has_load and not state.packing and state.ties > _FLAT * state.proposals:
            fullest = self.plan.parts["load"].max() or 1
            state.packing, self.scale = (self._opening or 1) / fullest**2, 0.0
            self._measure()
        elif found:
            measured = float(np.median(found))
            self.scale = math.sqrt(self.scale * measured) if self.scale else measured

    def _share_out(self, work: float, memory: float) -> None:
        """Share out `work` by how far each move's kept steps changed the value, for their work."""
        moves = self.moves
        merit = (moves["gain"] / (moves["work"] + 10 * self.call)) ** 2
        merited = merit / merit.sum() if merit.sum() > 0 else 1 / len(moves)
        moves["share"] = work * (_EVEN_SHARE / len(moves) + (1 - _EVEN_SHARE) * merited)
        moves["gain"] *= memory
        moves["work"] *= memory
