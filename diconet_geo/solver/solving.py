"""From checked instances to `Solution`s: run the engine, keep the best sample, check it."""

from collections.abc import Sequence

import torch
from torch_geometric.data import Data

from ..limits import Limits
from .attempts import Attempt, Job, attempt_all, empty_attempt
from .engine import Engine
from .problem import as_answer, judge
from .solution import Solution, Stats


def solve_all(
    engine: Engine,
    instances: Sequence[Data],
    samples: int = 1,
    seed: int = 0,
    refine: bool = False,
    limits: Limits | None = None,
) -> list[Solution]:
    """Return one solution per instance."""
    engine.check_weights()
    limits, seen = limits or Limits(), [engine.task.elements(each) for each in instances]
    filled = [number for number, each in enumerate(seen) if len(each)]
    attempts = [[] if len(s) else [empty_attempt(engine, i)] for i, s in zip(instances, seen)]

    def add(numbers: range, generator: torch.Generator | None) -> None:
        pairs = [(i, sample) for i in filled for sample in numbers]
        jobs = [Job(instances[i], seen[i], sample) for i, sample in pairs]
        for (i, _), attempt in zip(pairs, attempt_all(engine, jobs, seed, limits, generator)):
            attempts[i].append(attempt)

    # The greedy answers get runs of their own, so more samples never change them.
    add(range(1), generator=None)
    add(range(1, samples), torch.Generator(engine.device).manual_seed(seed))
    return [_best(engine, *pair, refine) for pair in zip(instances, attempts)]


def _best(engine: Engine, instance: Data, attempts: list[Attempt], refine: bool) -> Solution:
    task, kind = engine.task, engine.merge.answer

    def badness(verdict: tuple[str | None, float]) -> tuple[bool, float]:
        return verdict[0] is not None, task.sense * verdict[1]

    verdicts = [judge(task, instance, attempt.answer, kind) for attempt in attempts]
    verdict, best = min(zip(verdicts, attempts), key=lambda pair: badness(pair[0]))
    answer, refined = best.answer, refine and task.refines
    if refined:
        finished = as_answer(task.refine(instance, as_answer(answer))).numpy()
        if badness(new := judge(task, instance, finished, kind)) <= badness(verdict):
            answer, verdict = finished, new
    stats = Stats(
        depth=best.tree.depth,
        split_scores=sum(attempt.split_scores for attempt in attempts),
        pointer_scores=sum(attempt.pointer_scores for attempt in attempts),
    )
    indices, labels = (answer, None) if kind == "indices" else (None, answer)
    problem, cost = verdict
    return Solution(
        indices, labels, cost, problem, refined, stats, best.tree, instance, task, best.hierarchy
    )
