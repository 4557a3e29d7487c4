"""The search: a first answer, then annealing over moves that share the work by what they gain."""

import math
import signal
import time
from collections.abc import Callable, Iterator

import numpy as np

from ....solver.solution import parts_in
from ....solver.solving import deferred_interrupt
from .annealer import MOST_CHECKS, SLICE_WORK, Annealer, Move, records_of
from .attributes import FEW, Survey
from .log_kernels import EXCHANGE, OUT, RELOCATE, RUIN
from .ranking_kernels import HAND_SET, UNRANKED, Hints, PointerArrays
from .search_kernels import PLAIN, SMOOTH_MAX, SQUARED, search

#: More than any part has elements.
_ALL = 2**30
#: How often a ruin cuts a part once more, where there are others.
_CUTS_AGAIN = 0.2
#: Work is counted in about nanoseconds. A call of the cost takes this much, and this for each row.
_COMPILED_CALL, _PYTHON_CALL = (20.0, 4.0), (5000.0, 800.0)
#: The fewest calls between two looks at the clock and at the moves' gains.
_SLICE_CALLS = 300
#: The turns that each move gets in a slice.
_ROUNDS_PER_SLICE = 30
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
        move = Move(RELOCATE, ranking, is_near, parts=parts, again=_CUTS_AGAIN if several else 1)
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
                yield move._replace(kind=RUIN, longest=4, removed=3, checks=MOST_CHECKS)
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


class Search(Annealer):
    """The search on one instance.

    It minimises the parts' values: their costs, or under `max` their terms in a smooth maximum.
    Where most steps change no cost, fuller parts are worth more. A required element that is left
    out has a price, which grows until it is placed.

    Attributes:
        hints, net, moves: what the kernel takes besides the plan.
        scale: the cost of a usual small step uphill. Temperatures are multiples of it.
    """

    def __init__(
        self, survey: Survey, net: PointerArrays | None, rankings: list[int], seed: int
    ) -> None:
        super().__init__(survey.sweep, survey.parts, survey.skip, seed)
        self.survey, self.net = survey, net or _NO_POINTER
        is_informed = survey.leg is not None or survey.load is not None or not survey.is_alike
        self.rankings = [each for each in rankings if each != HAND_SET or is_informed] or [UNRANKED]
        self.has_load, cost = survey.load is not None, survey.cost
        self.moves = records_of(list(moves_for(survey, self.rankings)), 2 * self.has_load)
        self.plan, self.hints = self.plan._replace(trial=cost.trial()), _hints(survey)
        self.plan.parts["fails"], state = np.inf, self.state
        self.plan.elements["priority"] = (self.hints.load if self.has_load else survey.alone).min(1)
        state.failed_part = -1
        state.function, state.table, state.sense = cost.function, cost.table, cost.sense
        state.is_ordered, state.is_alike = survey.is_ordered, survey.is_alike
        state.is_max = survey.is_max
        state.call_work, state.row_work = _COMPILED_CALL if cost.is_compiled else _PYTHON_CALL
        self.scale, self._measured_at, self._urgency = 0.0, -1.0, 0.0
        self._absences, self._opening = np.ones(survey.size), float(np.median(abs(survey.alone)))

    # The answer.

    def place(self, answer: np.ndarray) -> None:
        """Start from an `answer`."""
        rows, parts, state = self.lay_out(answer), self.plan.parts, self.state
        k, part, load = len(parts), self.plan.elements["part"][rows], self.hints.load
        bounds = np.append(0, parts["size"].cumsum())
        parts["cost"] = self.survey.cost.of_joined(rows, bounds, range(k))
        if load.size:
            parts["load"] = np.bincount(part, load[rows, part % load.shape[1]], k)
        self.count()
        state.best_faults, state.best = state.faults, state.total + self._greatest()

    def usual_value(self, greatest: float) -> float:
        usual = max(greatest, self._opening) or 1.0
        return usual * max(usual, 1) if self.state.shape == SQUARED else usual

    def _recount(self) -> None:
        """Cost the best answer anew, if huge penalties have come and gone and spoilt the sums."""
        state, survey, running = self.state, self.survey, self.state.total
        self.count()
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
        checks = int(np.clip(work / (survey.size * self.call), 3, 8 if ranking else MOST_CHECKS))
        slots = survey.length if survey.is_ordered else 1
        parts = min(_FIRST_LOOKS // (survey.size * slots) + 2, survey.parts + 1)
        is_near = survey.size > FEW and bool(len(survey.attributes.points))
        move = Move(RELOCATE, ranking, is_near, reach=FEW, checks=checks, listed=checks + 24)
        move = move._replace(parts=8 if is_near else parts)
        everywhere = move._replace(is_near=False, parts=survey.parts, listed=MOST_CHECKS)
        everywhere = everywhere._replace(checks=checks if ranking else max(checks, 64))
        for each in move, everywhere:
            waiting = order[elements["part"][order] == OUT]
            self.plan.queue[: len(waiting)], state.cursor = waiting, 0
            moves, steps = records_of([each], 0), len(waiting)
            moves["share"] = np.inf
            while steps:
                steps = self._run(moves, 25 * SLICE_WORK, steps)
        self.plan.queue[:] = survey.sweep
        state.insists, state.shape, state.packing = False, PLAIN, 0

    # Annealing.

    def anneal(
        self, work: float, progress: Callable[[float], float], is_timed: bool = False
    ) -> None:
        self._recount()
        super().anneal(work, progress, is_timed)

    @property
    def slice_work(self) -> float:
        return max(SLICE_WORK, _SLICE_CALLS * self.call)

    def search(self, progress: float, work: float, is_timed: bool) -> None:
        """If it `is_timed`, calls of the cost count as much work as they take time."""
        state, usual = self.state, self.slice_work
        self._steer(progress)
        self._share_out(usual / _ROUNDS_PER_SLICE, _MEMORY ** (work / usual))
        clock, before, called = time.monotonic(), state.work, state.called
        self._run(self.moves, work)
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
        probes = [records_of([move._replace(kind=kind)], 4) for kind in (RELOCATE, EXCHANGE)]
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
