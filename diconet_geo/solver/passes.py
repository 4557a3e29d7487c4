"""Passes: better answers for more time."""

import itertools
import math
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ..base.interrupts import deferred_interrupt
from ..limits import whole_number
from .attempts import Job
from .engine import Engine
from .problem import judge
from .resplit import Resplit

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
        self.problem, self.cost = self._verdict(answer)
        self.history = [self.cost]

    @property
    def badness(self) -> tuple[bool, float]:
        return self.problem is not None, self._engine.task.sense * self.cost

    def offer(self, answer: np.ndarray) -> None:
        """Take `answer` if it is no worse. Ties are taken, so that passes can cross a plateau."""
        if np.array_equal(answer, self.answer):
            return
        problem, cost = self._verdict(answer)
        if (problem is not None, self._engine.task.sense * cost) <= self.badness:
            self.answer, self.problem, self.cost = answer, problem, cost

    def _verdict(self, answer: np.ndarray) -> tuple[str | None, float]:
        return judge(self._engine.task, self.job.instance, answer, self._engine.merge.answer)


def improve(
    resplit: Resplit, incumbents: Sequence[Incumbent], passes: Passes, began: float
) -> bool:
    """Run passes over the jobs of `resplit`, timed from `began`. Returns whether Ctrl-C came."""
    never = nullcontext(threading.Event())
    guard = deferred_interrupt([signal.SIGINT]) if passes.interruptible else never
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
