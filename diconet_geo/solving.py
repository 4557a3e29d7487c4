"""From checked instances to `Solution`s: run the engine, keep the best sample, check it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch_geometric.data import Data

from .batch import Elements
from .engine import Engine
from .limits import Limits
from .nn.chooser import Chooser
from .solution import Solution, Stats
from .task import Task, as_answer
from .tree import PartitionTree

#: Elements plus edges in one pass; more instances or samples take further passes.
PASS_SIZE = 1 << 22


@dataclass(frozen=True)
class _Attempt:
    answer: np.ndarray
    tree: PartitionTree
    split_scores: int = 0
    pointer_scores: int = 0


def solve_all(
    engine: Engine,
    instances: Sequence[Data],
    samples: int = 1,
    seed: int = 0,
    refine: bool = False,
    limits: Limits | None = None,
) -> list[Solution]:
    """Return one solution per instance."""
    task, none = engine.task, np.zeros(0, np.int64)
    seen = [task.elements(instance) for instance in instances]
    attempts: list[list[_Attempt]] = [[] for _ in instances]
    generator = torch.Generator(engine.device).manual_seed(seed)
    # The greedy answers get passes of their own, so more samples never change them.
    for copies in (range(1), range(1, samples)):
        jobs = [(i, copy) for i, each in enumerate(seen) if len(each) for copy in copies]
        for chunk in _passes(jobs, seen):
            salt = np.array([(seed * 1_000_003 + copy) * 2**32 % (2**61 - 1) for _, copy in chunk])
            sampler = generator if copies.start else None
            found = _attempt(engine, instances, seen, chunk, salt, sampler, limits or Limits())
            for (i, _), attempt in zip(chunk, found):
                attempts[i].append(attempt)
    for instance, tried in zip(instances, attempts):
        if not tried:
            tried.append(_Attempt(none, PartitionTree(instance.num_nodes, none, none, none)))
    return [_best(engine, *pair, refine) for pair in zip(instances, attempts)]


def _passes(jobs: list[tuple[int, int]], seen: list[Elements]) -> Iterator[list[tuple[int, int]]]:
    start, size = 0, 0
    for end, (i, _) in enumerate(jobs, 1):
        edges = seen[i].edge_index
        size += len(seen[i]) + (0 if edges is None else edges.shape[1])
        if size >= PASS_SIZE or end == len(jobs):
            yield jobs[start:end]
            start, size = end, 0


@torch.inference_mode()
def _attempt(
    engine: Engine,
    instances: Sequence[Data],
    seen: list[Elements],
    jobs: list[tuple[int, int]],
    salt: np.ndarray,
    generator: torch.Generator | None,
    limits: Limits,
) -> list[_Attempt]:
    """Run one pass, greedy unless there is a `generator`."""
    batch, chooser = [seen[i] for i, _ in jobs], Chooser()
    if generator is not None:
        temperature = torch.full((len(jobs),), engine.settings.temperature, device=engine.device)
        chooser = Chooser(temperature.float(), generator)
    run = engine.begin(
        batch, torch.from_numpy(salt), limits=limits, split_chooser=chooser, merge_chooser=chooser
    )
    forest, answers = engine(run)
    order, cut, reach = (x.cpu().numpy() for x in (forest.order, forest.cut, forest.reach))
    scores = zip(run.split_scores.tolist(), run.pointer_scores.tolist())
    attempts, first = [], 0
    for (i, _), answer, counts in zip(jobs, engine.unpack(answers, batch), scores):
        span, rows = slice(first, first + len(seen[i])), seen[i].rows
        local = order[span] - first
        local = local if rows is None else rows[local]
        size = len(local) if rows is None else instances[i].num_nodes
        tree = PartitionTree(size, local, cut[span], reach[order[span]])
        attempts.append(_Attempt(answer, tree, *counts))
        first = span.stop
    return attempts


def judge(task: Task, instance: Data, answer: np.ndarray) -> tuple[str | None, float]:
    """Return what is wrong with an answer, if anything, and its cost."""
    problem = task.check(instance, as_answer(answer))
    if not (problem is None or isinstance(problem, str)):
        raise TypeError(
            f"{task.name}.check must return None or the reason as text, found {problem!r}"
        )
    return problem, task.checked_cost(instance, answer)


def _best(engine: Engine, instance: Data, attempts: list[_Attempt], refine: bool) -> Solution:
    task = engine.task

    def badness(verdict: tuple[str | None, float]) -> tuple[bool, float]:
        return verdict[0] is not None, task.sense * verdict[1]

    verdicts = [judge(task, instance, attempt.answer) for attempt in attempts]
    verdict, best = min(zip(verdicts, attempts), key=lambda pair: badness(pair[0]))
    answer = best.answer
    if refine:
        finished = as_answer(task.refine(instance, as_answer(answer))).numpy()
        if badness(new := judge(task, instance, finished)) <= badness(verdict):
            answer, verdict = finished, new
    stats = Stats(
        depth=best.tree.depth,
        split_scores=sum(attempt.split_scores for attempt in attempts),
        pointer_scores=sum(attempt.pointer_scores for attempt in attempts),
    )
    indices, labels = (answer, None) if engine.merge.answer == "indices" else (None, answer)
    return Solution(
        indices, labels, verdict[1], verdict[0], refine, stats, best.tree, instance, task
    )
