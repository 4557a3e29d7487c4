"""What steers every search over ordered parts: its moves, its answer, and its slices of work."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .log_kernels import ELEMENT, MOST_LOOSE, MOVE, OUT, PART, SPAN, STATE, Arrangement

#: More slots than any move checks.
MOST_CHECKS = 1024
#: Work is counted in about nanoseconds. This much lies between two looks at the clock.
SLICE_WORK = 4e6
#: A slice also has this much work for each element; against the clock, this much at most.
_SLICE_ELEMENT_WORK, _LONGEST_TIMED_SLICE = 100, 2e7
#: A forbidden part's value, and a change that may be rounding, over the greatest cost of a part.
_FORBIDDEN, _TINY = 1e6, 1e-11
#: The log of a small instance has this many more entries, so that it is seldom compacted.
_SPARE_LOG = 2**13


class Move(NamedTuple):
    """A kind of step.

    Attributes:
        is_near: whether other parts are those of related elements, and not any.
        is_guided: whether the strings are cut so that two near elements come to follow each other.
        longest, removed: the longest string, and the mean number of elements that a ruin cuts.
        reach, parts: slots are on offer this far to either side, in so many other parts.
        checks, listed: the cost is called until so many slots are allowed, on so many at most.
        ejections: how often in a row an element with no slot may take another's place.
        whole, again: how often a ruin merges whole strings back, and cuts a part once more.
        flips: how often a lone string is reversed.
        rate: the share of the steps that call the cost at all; those whose best slot scores best.
        trust: for fleets, what a unit of the pointer's affinity is worth against the cost.
        opens, refits: how often a ruin begins a new route, and gives one another vehicle.
    """

    kind: int
    ranking: int = 0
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
    again: float = 0.0
    flips: float = 0.0
    rate: float = 1.0
    trust: float = 0.0
    opens: float = 0.0
    refits: float = 0.0


def records_of(moves: Sequence[Move], spare: int = 0) -> np.ndarray:
    """`spare` more slots are listed than are checked, as some may be forbidden."""
    records = np.zeros(len(moves), MOVE)
    for name, values in zip(Move._fields, zip(*moves)):
        records[name] = values
    records["listed"] = np.maximum(records["listed"], records["checks"] + spare).clip(
        max=MOST_CHECKS
    )
    records["share"] = 1
    return records


class Annealer(ABC):
    """A search that takes the elements in the order `queue`, and puts them into so many `parts`.

    An answer gives each element its part plus `parts` times its place there, or -1.

    Attributes:
        plan: what the kernels work on. `state` is the plan's.
    """

    def __init__(self, queue: np.ndarray, parts: int, skip: np.ndarray, seed: int) -> None:
        n, k = len(queue), parts
        limit = 3 * (n + 2 * k) + _SPARE_LOG
        self.plan = Arrangement(
            state=np.zeros(1, STATE),
            parts=np.zeros(k, PART),
            elements=np.zeros(n, ELEMENT),
            # Past its limit, the log has room for the longest step.
            log=np.empty(limit + (2 * MOST_LOOSE + 2) * (n + 3) + 2 * k, np.int64),
            trial=np.zeros(0, np.int64),
            queue=queue.astype(np.int64),
            touched=np.zeros(k, np.int64),
            dirty=np.zeros(n + k, np.int64),
            outs=np.zeros(n, np.int64),
            ranges=np.zeros(k + MOST_CHECKS, SPAN),
            slots=np.zeros(MOST_CHECKS, SPAN),
            loose=np.zeros(MOST_LOOSE + 1, SPAN),
            scores=np.zeros(n + 1, np.float32),
            best=np.zeros(n, np.int64),
        )
        self.rng, self.state = np.random.default_rng(seed), self.plan.state.view(np.recarray)[0]
        self.state.random, self.state.limit = self.rng.integers(2**62), limit
        self.plan.elements["skip"] = skip

    # The answer.

    def lay_out(self, answer: np.ndarray) -> np.ndarray:
        """Write an answer into the log, and return its elements part by part. Nothing is costed."""
        plan, state, n, k = self.plan, self.state, len(answer), len(self.plan.parts)
        part = np.where(answer < 0, OUT, answer % k)
        placed, outs = np.flatnonzero(answer >= 0), np.flatnonzero(answer < 0)
        rows = placed[np.lexsort((answer[placed], part[placed]))]
        sizes = np.bincount(part[rows], minlength=k)
        state.top, state.outs, state.dirty = len(rows) + 2 * k, len(outs), 0
        plan.log[: state.top] = n
        plan.log[np.arange(len(rows)) + 2 * part[rows] + 1] = rows
        parts, elements = plan.parts, plan.elements
        parts["start"], parts["size"] = sizes.cumsum() - sizes + 2 * np.arange(k) + 1, sizes
        parts["is_pooled"] = parts["is_dirty"] = elements["is_dirty"] = False
        plan.outs[: len(outs)], elements["part"], plan.best[:] = outs, part, answer
        elements["out_at"][outs] = np.arange(len(outs))
        return rows

    def present(self) -> np.ndarray:
        """Return the answer at which the search stands, which need not be its best."""
        parts, k = self.plan.parts, len(self.plan.parts)
        part = np.arange(k).repeat(parts["size"])
        place = np.arange(len(part)) - (parts["size"].cumsum() - parts["size"])[part]
        answer, rows = np.full_like(self.plan.best, OUT), parts["start"][part] + place
        answer[self.plan.log[rows]] = part + k * place * self.state.is_ordered
        return answer

    def count(self) -> None:
        """Sum the cost anew, so that rounding does not add up."""
        state, costs = self.state, self.plan.parts["cost"]
        skips = self.plan.elements["skip"][self.plan.outs[: state.outs]]
        state.faults = np.isinf(costs).sum() + np.isinf(skips).sum()
        costs, skips = costs[np.isfinite(costs)], skips[np.isfinite(skips)]
        state.total = skips.sum() + (0 if state.is_max else costs.sum())
        usual = self.usual_value(np.abs(np.r_[costs, skips]).max(initial=0))
        state.forbidden, state.tiny = _FORBIDDEN * usual, _TINY * usual

    @abstractmethod
    def usual_value(self, greatest: float) -> float:
        """Return the size of a part's value, given the greatest finite term of the cost."""

    # Annealing.

    @property
    @abstractmethod
    def pass_work(self) -> float:
        """The work of a pass."""

    @property
    def slice_work(self) -> float:
        return SLICE_WORK

    def anneal(
        self, work: float, progress: Callable[[float], float], is_timed: bool = False
    ) -> None:
        """Search for `work`. `progress` turns the share of that done into that of the whole."""
        state, began = self.state, float(self.state.work)
        longest = min(work / 4, _LONGEST_TIMED_SLICE if is_timed else math.inf)
        while (done := (state.work - began) / work) < 1 and (now := progress(done)) < 1:
            budget = min(self.slice_work, longest) + _SLICE_ELEMENT_WORK * len(self.plan.best)
            self.search(now, budget, is_timed)

    @abstractmethod
    def search(self, progress: float, work: float, is_timed: bool) -> None:
        """Do one slice of `work`, at the temperature that belongs to so much `progress`."""
