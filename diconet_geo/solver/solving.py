"""From checked instances to `Solution`s: a first answer, passes over it, and any finish."""

import itertools
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from tqdm import tqdm

from ..data.hierarchy import PartitionTree
from ..limits import Limits, whole_number
from .engine import (
    Attempt,
    Engine,
    Job,
    as_answer,
    attempt_all,
    empty_attempt,
    given_attempt,
    has_routes,
    judge,
    under_parts,
)
from .resplit import Resplit
from .solution import Solution, Stats

# Stopping at a point of our choosing.


#: Ctrl-C, and what a scheduler sends.
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
#: After Ctrl-C, a pass has so many seconds in which to end by itself.
_GRACE = 0.3


class _Overdue(KeyboardInterrupt):
    """A step that was asked to stop has had its time."""


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Raise an interrupt that came during a kernel as itself. Numba wraps it in `SystemError`."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise


@contextmanager
def deferred_interrupt(
    signals: Sequence[int] = _SIGNALS, grace: float | None = None
) -> Iterator[threading.Event]:
    """Turn the first request to stop into an event, so that a step can end; a second interrupts.

    With `grace`, a block that has not ended so many seconds later is left, without an error.
    """
    event, is_overdue = threading.Event(), threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield event
        return

    def expire() -> None:
        is_overdue.set()
        signal.raise_signal(signals[0])

    def handle(*_: object) -> None:
        if event.is_set():
            raise _Overdue if is_overdue.is_set() else KeyboardInterrupt
        event.set()
        if grace is not None:
            timer.start()

    timer = threading.Timer(grace or 0, expire)
    before = [signal.signal(number, handle) for number in signals]
    try:
        with suppress(_Overdue), plain_interrupts():
            try:
                yield event
            finally:
                timer.cancel()
                if timer.is_alive():
                    timer.join()
    finally:
        for number, handler in zip(signals, before):
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextmanager
def endings_as_interrupts() -> Iterator[None]:
    """Let SIGTERM and SIGHUP do whatever Ctrl-C does at that moment, unless they are ignored."""

    def handle(_: int, frame: FrameType | None) -> None:
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    taken = [each for each in known if is_main and signal.getsignal(each) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


# Passes: better answers for more time.


_BAR = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
#: No pass is begun that would end after this many times `seconds`.
_OVERTIME = 1.05


@dataclass(frozen=True)
class Passes:
    """How an answer is re-split, and for how long: `count` passes or `seconds`, the first to end.

    Attributes:
        interruptible: whether Ctrl-C only ends the passes. It does for those that were asked for.
    """

    resplit: type[Resplit] | None = None
    count: int | None = 0
    seconds: float | None = None
    progress: bool = False
    interruptible: bool = False

    @classmethod
    def of(
        cls, resplit: type[Resplit] | None, usual: int, passes: Any, seconds: Any, progress: Any
    ) -> "Passes":
        """Return what a caller's options ask for, where the recipe has `usual` passes."""
        if seconds is not None:
            is_number = isinstance(seconds, Real) and not isinstance(seconds, bool)
            if not (is_number and 0 <= float(seconds) < math.inf):
                raise ValueError(f"seconds must be a finite number, 0 or more, found {seconds!r}")
        count = usual if seconds is None else None
        if passes is not None:
            count = whole_number("passes", passes, 0)
        asked = passes is not None or seconds is not None or bool(progress)
        return cls(resplit, count, seconds, bool(progress), asked)

    def deadline(self, began: float, taken_in: float) -> float:
        """Return when the networks are to stop, given when the instances were `taken_in`.

        Checking and handing back an answer takes about as long as that did.
        """
        if self.seconds is None:
            return math.inf
        return began + self.seconds - (taken_in - began)

    def share_done(self, passes: int, seconds: float) -> float:
        """Return how near the end is, from 0 to 1."""
        spent = ((passes, self.count), (seconds, self.seconds))
        shares = [used / most if most else 1.0 for used, most in spent if most is not None]
        return min(max(shares), 1.0)


class Incumbent:
    """A job's best answer so far, with its verdict and the `history` of its cost."""

    def __init__(self, engine: Engine, job: Job, answer: np.ndarray) -> None:
        self._engine, self.job, self.answer = engine, job, answer
        self.problem, self.cost, self.badness = self._verdict(answer)
        self.history = [self.cost]

    def offer(self, answer: np.ndarray) -> None:
        """Take `answer` if it is no worse. Ties are taken, so that passes can cross a plateau."""
        if np.array_equal(answer, self.answer):
            return
        problem, cost, badness = self._verdict(answer)
        if badness <= self.badness:
            self.answer, self.problem, self.cost, self.badness = answer, problem, cost, badness

    def _verdict(self, answer: np.ndarray) -> tuple[str | None, float, tuple[int, float]]:
        """Of routes that are not valid, those that leave the fewest stops over are the best."""
        task, instance = self._engine.task, self.job.instance
        problem, cost = judge(task, instance, answer, self._engine.merge.answer)
        faults = int(problem is not None)
        if faults and has_routes(routing := task):
            faults += routing.trips(instance, answer).shortfall
        return problem, cost, (faults, task.sense * cost)


def improve(
    resplit: Resplit, incumbents: Sequence[Incumbent], passes: Passes, began: float
) -> bool:
    """Run passes over the jobs of `resplit`, timed from `began`. Returns whether Ctrl-C came."""
    never = nullcontext(threading.Event())
    guard = deferred_interrupt([signal.SIGINT], _GRACE) if passes.interruptible else never
    bar = tqdm(total=1.0, bar_format=_BAR, disable=not passes.progress)
    first_answer, last_pass = time.monotonic() - began, 0.0
    latest = math.inf if passes.seconds is None else began + passes.seconds * _OVERTIME
    with bar, guard as interrupt:
        for number in itertools.count():
            now = time.monotonic()
            done = passes.share_done(number, now - began)
            earliest_end = now + resplit.shortest_pass(first_answer, last_pass)
            if now >= resplit.deadline or earliest_end > latest:
                done = 1
            if passes.progress:
                cost = np.mean([each.cost for each in incumbents])
                bar.set_postfix(passes=number, cost=f"{cost:.8g}", refresh=False)
                bar.update(done - bar.n)
            if done == 1 or interrupt.is_set():
                break
            proposals = _proposals(resplit, [each.answer for each in incumbents], number)
            for incumbent, proposal in zip(incumbents, proposals, strict=True):
                incumbent.offer(proposal)
                incumbent.history.append(incumbent.cost)
            last_pass = time.monotonic() - now
    return interrupt.is_set()


@torch.inference_mode()
def _proposals(resplit: Resplit, answers: list[np.ndarray], number: int) -> list[np.ndarray]:
    with torch.autocast(resplit.engine.device.type, enabled=False):
        return [np.asarray(each, np.int64) for each in resplit.propose(answers, number)]


# From checked instances to `Solution`s: a first answer, passes over it, and any finish.


@dataclass(frozen=True)
class Effort:
    """The options of `DiCoNet.solve`, checked."""

    samples: int = 1
    seed: int = 0
    refine: bool = False
    limits: Limits = field(default_factory=Limits)
    passes: Passes = field(default_factory=Passes)


@plain_interrupts()
def solve_all(
    engine: Engine,
    instances: Sequence[Data],
    effort: Effort | None = None,
    starts: Sequence[np.ndarray | None] | None = None,
    began: float | None = None,
) -> list[Solution]:
    """Return one solution per instance. A time limit counts from `began`, by default from now."""
    began, effort = time.monotonic() if began is None else began, effort or Effort()
    engine.check_weights()
    jobs = [Job(instance, engine.task.elements(instance)) for instance in instances]
    deadline = effort.passes.deadline(began, time.monotonic())
    jobs = engine.advised(jobs, effort.seed)
    if effort.passes.seconds is not None and engine.rule.owns_network:
        # Against the clock, a device that waits for each round would make fewer than the kernels.
        engine = engine.on_host()
    attempts = _first_attempts(engine, jobs, effort, starts or [None] * len(jobs), deadline)
    found = [_Found(engine, job, own) for job, own in zip(jobs, attempts)]

    passes, interrupted = effort.passes, False
    has_starts = any(each is not None for each in starts or ())
    if has_starts and passes.count == 0 and not passes.interruptible:
        passes = replace(passes, count=1)  # unless the caller says otherwise, a start is improved
    filled = [each for each in found if len(each.incumbent.job.seen)]
    if filled and passes.resplit is not None and passes.count != 0:
        incumbents = [each.incumbent for each in filled]
        own_jobs = [each.job for each in incumbents]
        resplit = passes.resplit.over(engine, own_jobs, effort.seed, effort.limits)
        resplit.deadline, resplit.has_starts = deadline, has_starts
        resplit.planned = passes.count
        interrupted = improve(resplit, incumbents, passes, began)
        for each, split, pointer in zip(filled, resplit.split_scores, resplit.pointer_scores):
            each.stats["split_scores"] += int(split)
            each.stats["pointer_scores"] += int(pointer)
    solutions = []
    for each in found:
        solutions.append(each.solution(effort.refine and not interrupted, interrupted))
        interrupted = solutions[-1].interrupted
    return solutions


def _first_attempts(
    engine: Engine,
    jobs: Sequence[Job],
    effort: Effort,
    starts: Sequence[np.ndarray | None],
    deadline: float,
) -> list[list[Attempt]]:
    """Return each job's candidates for a first answer: its start, or else its samples."""
    attempts: list[list[Attempt]] = [[] for _ in jobs]
    for own, job, start in zip(attempts, jobs, starts):
        if not len(job.seen):
            own.append(empty_attempt(engine, job.instance))
        elif start is not None:
            own.append(given_attempt(engine, job, start))
    unsolved = [number for number, own in enumerate(attempts) if not own]

    def add(samples: range, generator: torch.Generator | None) -> None:
        pairs = [(i, sample) for i in unsolved for sample in samples]
        tries = [Job(jobs[i].instance, jobs[i].seen, sample) for i, sample in pairs]
        found = attempt_all(engine, tries, effort.seed, effort.limits, generator, deadline)
        for (i, _), attempt in zip(pairs, found):
            attempts[i].append(attempt)

    # The greedy answers get runs of their own, so more samples never change them.
    add(range(1), generator=None)
    add(range(1, effort.samples), torch.Generator(engine.device).manual_seed(effort.seed))
    return attempts


class _Found:
    """The best of a job's attempts, on its way to a `Solution`."""

    def __init__(self, engine: Engine, job: Job, attempts: Sequence[Attempt]) -> None:
        judged = [(Incumbent(engine, job, attempt.answer), attempt) for attempt in attempts]
        self.incumbent, self.attempt = min(judged, key=lambda pair: pair[0].badness)
        self.engine = engine
        self.task, self.kind = engine.task, engine.merge.answer
        self.ordered = self.kind == "indices" and engine.merge.ordered
        self.stats = Stats(
            depth=self.attempt.tree.depth,
            split_scores=sum(attempt.split_scores for attempt in attempts),
            pointer_scores=sum(attempt.pointer_scores for attempt in attempts),
        )

    def solution(self, refine: bool, interrupted: bool) -> Solution:
        task, best, instance = self.task, self.incumbent, self.incumbent.job.instance
        if refined := refine and task.refines:
            try:
                best.offer(as_answer(task.refine(instance, as_answer(best.answer))).numpy())
            except KeyboardInterrupt:
                refined, interrupted = False, True
        tree: PartitionTree | Callable[[], PartitionTree] = self.attempt.tree
        hierarchy = self.attempt.hierarchy
        if self.engine.rule.shows_parts and len(best.answer):
            tree, hierarchy = under_parts(self.engine, best.job, self.attempt, best.answer)
        return Solution(
            indices=best.answer if self.kind == "indices" else None,
            labels=best.answer if self.kind == "labels" else None,
            cost=best.cost,
            problem=best.problem,
            refined=refined,
            stats=self.stats,
            _tree=tree,
            instance=instance,
            task=task,
            _build_hierarchy=hierarchy,
            history=best.history,
            interrupted=interrupted,
            ordered=self.ordered,
        )
