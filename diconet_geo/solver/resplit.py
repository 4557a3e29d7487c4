"""The interface of a re-split: how a pass makes new instances out of a finished answer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from ..base.seeding import Stream
from ..core.chooser import Chooser
from ..core.run import Run
from ..data.elements import Elements
from ..limits import Limits
from .attempts import Job
from .cutter import Cutter
from .engine import Engine

_MOST_SALT = 2**60


class Resplit(ABC):
    """Cuts the answers to `jobs` into parts, and has the network solve those again.

    One object serves all passes over its jobs, so it may remember what it has tried. The engine
    checks and costs every proposal with the task's own hooks, and keeps it if it is no worse.

    Attributes:
        deadline: by `time.monotonic`, when the passes are to end. Runs from `begin` carry it.
        rngs: one per job. Only `sampled` choices depend on the rest of the batch.
        split_scores, pointer_scores: the scores computed so far for each job.
    """

    def __init__(self, engine: Engine, jobs: Sequence[Job], seed: int, limits: Limits) -> None:
        self.engine, self.settings, self.task = engine, engine.settings, engine.task
        self.jobs, self.limits, self.deadline = jobs, limits, math.inf
        self.rngs = [Stream.PASSES.rng(seed) for _ in jobs]
        self.split_scores = np.zeros(len(jobs), np.int64)
        self.pointer_scores = np.zeros(len(jobs), np.int64)
        self._generator = torch.Generator(engine.device).manual_seed(seed)

    @cached_property
    def cutters(self) -> list[Cutter]:
        """One per job, to cut parts out of its elements."""
        return [Cutter(job.seen) for job in self.jobs]

    @classmethod
    def adopted(cls, instance: Data, start: np.ndarray) -> np.ndarray:
        """Return a well-formed `start` from elsewhere as the engine would have written it."""
        return start

    @abstractmethod
    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        """Return a new answer for each job in pass `number`, from 0. `answers` must not change."""

    def shortest_pass(self, first_answer: float, last_pass: float) -> float:
        """Return the seconds that the next pass needs at least, given what those two took."""
        return last_pass

    def solve(
        self, parts: Sequence[Elements], owners: Sequence[int], sampled: bool = False
    ) -> list[np.ndarray]:
        """Return the answers to non-empty `parts` of the jobs `owners`, solved as one batch."""
        if not parts:
            return []
        run = self.begin(parts, owners, sampled)
        _, answers = self.engine(run)
        self.count(run, owners)
        return self.engine.unpack(answers, parts)

    def begin(self, parts: Sequence[Elements], owners: Sequence[int], sampled: bool = False) -> Run:
        """Return a run over `parts` with fresh noise, to drive a rule or a merge directly."""
        salts = np.array([self.rngs[owner].integers(_MOST_SALT) for owner in owners], np.int64)
        options: dict[str, Any] = {"limits": self.limits, "deadline": self.deadline}
        if sampled:
            heat = torch.full((len(parts),), self.settings.temperature, device=self.engine.device)
            chooser = Chooser(heat.float(), self._generator)
            options |= {"split_chooser": chooser, "merge_chooser": chooser}
        return self.engine.begin(parts, torch.from_numpy(salts), **options)

    def count(self, run: Run, owners: Sequence[int]) -> None:
        """Add the scores of a finished run to its `owners`' counts."""
        jobs = np.asarray(owners, np.int64)
        np.add.at(self.split_scores, jobs, run.split_scores.cpu().numpy())
        np.add.at(self.pointer_scores, jobs, run.pointer_scores.cpu().numpy())
