"""Passes over ordered parts: one annealing for each job, which cools over all of them."""

import math
import time
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ....limits import Limits
from ....ops.dispatch import each_of
from ....solver.engine import Engine, Job
from ....solver.resplit import Resplit

#: The work on an instance, counted in edges visited.
_WORK = 10**6
#: A search counts its own work in about nanoseconds.
_WORK_PER_SECOND = 1e9


def work_of(count: int, is_compiled: bool = True) -> list[int]:
    """Return the work of `count` searches, for `each_of`. Python's own gains nothing by threads."""
    return [_WORK * is_compiled] * count


class Annealing(Resplit):
    """Each pass goes on with the jobs' `Annealer`s, and proposes their best answers so far."""

    is_compiled = True

    def __init__(self, engine: Engine, jobs: Sequence[Job], seed: int, limits: Limits) -> None:
        super().__init__(engine, jobs, seed, limits)
        self.seed, self._began = seed, time.monotonic()
        self._searches: list[Any] = []

    @abstractmethod
    def begun(self, answers: Sequence[np.ndarray]) -> list[Any]:
        """Return a search from each of the first `answers`; `None` if there is nothing to do."""

    @abstractmethod
    def answer_of(self, owner: int, search: Any) -> np.ndarray:
        """Return the best answer of a job's search."""

    def shortest_pass(self, first_answer: float, last_pass: float) -> float:
        return 0.0

    def expected_work(self, search: Any) -> float:
        """Return the work that one job's search will get in all the passes."""
        by_time = _WORK_PER_SECOND * max(self.deadline - self._began, 0) / len(self.jobs)
        return float(min(by_time, search.pass_work * (self.planned or math.inf)))

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        def job(owner: int) -> np.ndarray:
            if (search := self._searches[owner]) is None:
                return answers[owner]
            progress = partial(self._progress, number)
            search.anneal(search.pass_work, progress, self.deadline < math.inf)
            self.pointer_scores[owner] = search.state.scores
            return self.answer_of(owner, search)

        if not number:
            self._searches, self._began = self.begun(answers), time.monotonic()
        return each_of(job, work_of(len(answers), self.is_compiled))

    def _progress(self, number: int, done: float) -> float:
        if self.deadline <= self._began:
            return 1.0
        by_time = (time.monotonic() - self._began) / (self.deadline - self._began)
        return max(by_time, (number + done) / (self.planned or math.inf))
