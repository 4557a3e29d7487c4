"""From checked instances to `Solution`s: a first answer, passes over it, and any finish."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch_geometric.data import Data

from ..limits import Limits
from .attempts import Attempt, Job, attempt_all, empty_attempt, given_attempt
from .engine import Engine
from .passes import Incumbent, Passes, improve
from .problem import as_answer
from .solution import Solution, Stats


@dataclass(frozen=True)
class Effort:
    """The options of `DiCoNet.solve`, checked."""

    samples: int = 1
    seed: int = 0
    refine: bool = False
    limits: Limits = field(default_factory=Limits)
    passes: Passes = field(default_factory=Passes)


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
    attempts = _first_attempts(engine, jobs, effort, starts or [None] * len(jobs), deadline)
    found = [_Found(engine, job, own) for job, own in zip(jobs, attempts)]

    passes, interrupted = effort.passes, False
    filled = [each for each in found if len(each.incumbent.job.seen)]
    if filled and passes.resplit is not None and passes.count != 0:
        incumbents = [each.incumbent for each in filled]
        resplit = passes.resplit(engine, [s.job for s in incumbents], effort.seed, effort.limits)
        resplit.deadline = deadline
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
        return Solution(
            indices=best.answer if self.kind == "indices" else None,
            labels=best.answer if self.kind == "labels" else None,
            cost=best.cost,
            problem=best.problem,
            refined=refined,
            stats=self.stats,
            tree=self.attempt.tree,
            instance=instance,
            task=task,
            _build_hierarchy=self.attempt.hierarchy,
            history=best.history,
            interrupted=interrupted,
            ordered=self.ordered,
        )
