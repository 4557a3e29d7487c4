"""Running the engine on instances, as many at once as memory allows."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch_geometric.data import Data

from ..core.chooser import Chooser
from ..core.run import share_of
from ..data.elements import Elements
from ..data.hierarchy import Hierarchy
from ..data.members import Members, empty_hierarchy, undivided
from ..data.tree import PartitionTree
from ..limits import Limits
from .engine import Engine

#: Elements plus edges in one run of the engine; more instances or samples take further runs.
RUN_SIZE = 1 << 22
#: Salts are spaced further apart than an instance has elements, modulo a Mersenne prime.
_SAMPLES_PER_SEED, _SALT_SPACING, _SALT_MODULUS = 1_000_003, 2**32, 2**61 - 1


@dataclass(frozen=True)
class Job:
    """One try at an instance. `sample` 0 is the greedy one."""

    instance: Data
    seen: Elements
    sample: int = 0


@dataclass(frozen=True)
class Attempt:
    """A job's answer, not yet judged. `hierarchy` builds the instance's own when it is called."""

    answer: np.ndarray
    tree: PartitionTree
    hierarchy: Callable[[], Hierarchy]
    split_scores: int = 0
    pointer_scores: int = 0


def attempt_all(
    engine: Engine,
    jobs: Sequence[Job],
    seed: int,
    limits: Limits,
    generator: torch.Generator | None = None,
    deadline: float = math.inf,
) -> Iterator[Attempt]:
    """Yield an attempt for each job, which must have elements; greedy without a `generator`."""
    sizes = [len(job.seen) + _edge_count(job.seen) for job in jobs]
    start, size, left = 0, 0, sum(sizes)
    for end, own in enumerate(sizes, 1):
        size += own
        if size >= RUN_SIZE or end == len(jobs) or jobs[end].seen.kind != jobs[start].seen.kind:
            until = share_of(deadline, size / left)
            yield from _run(engine, jobs[start:end], seed, limits, generator, until)
            start, size, left = end, 0, left - size


def _edge_count(seen: Elements) -> int:
    return 0 if seen.edge_index is None else seen.edge_index.shape[1]


def empty_attempt(engine: Engine, instance: Data) -> Attempt:
    """Return the answer to an instance with no elements."""
    none = np.zeros(0, np.int64)
    tree = PartitionTree(instance.num_nodes, none, none, none)
    return Attempt(none, tree, partial(_empty_hierarchy, engine))


def given_attempt(engine: Engine, job: Job, answer: np.ndarray) -> Attempt:
    """Return an answer from elsewhere. No recursion is behind it, so its tree is one cell."""
    members = Members(undivided(len(job.seen)))
    tree = members.tree(0, job.seen, job.instance)
    return Attempt(answer, tree, partial(_own_hierarchy, engine, members, 0, job))


@torch.inference_mode()
def _run(
    engine: Engine,
    jobs: Sequence[Job],
    seed: int,
    limits: Limits,
    generator: torch.Generator | None,
    deadline: float,
) -> list[Attempt]:
    batch, chooser = [job.seen for job in jobs], Chooser()
    if generator is not None:
        temperature = torch.full((len(jobs),), engine.settings.temperature, device=engine.device)
        chooser = Chooser(temperature.float(), generator)
    salts = [
        (seed * _SAMPLES_PER_SEED + job.sample) * _SALT_SPACING % _SALT_MODULUS for job in jobs
    ]
    salt = torch.from_numpy(np.array(salts, np.int64))
    choosers = {"split_chooser": chooser, "merge_chooser": chooser}
    run = engine.begin(batch, salt, limits=limits, deadline=deadline, **choosers)
    hierarchy, answers = engine(run)
    members = Members(hierarchy)
    found = zip(jobs, engine.unpack(answers, batch), run.split_scores.tolist())
    pointer_scores = run.pointer_scores.tolist()
    return [
        Attempt(
            answer,
            members.tree(number, job.seen, job.instance),
            partial(_own_hierarchy, engine, members, number, job),
            split_scores,
            pointer_scores[number],
        )
        for number, (job, answer, split_scores) in enumerate(found)
    ]


def _own_hierarchy(engine: Engine, members: Members, number: int, job: Job) -> Hierarchy:
    with torch.device("cpu"):
        hierarchy = members.hierarchy(number, job.seen, job.instance)
    if "x" not in hierarchy:  # the merge pooled nothing for these cells
        hierarchy.x = hierarchy.pooled(engine.embed([job.seen]).cpu())
    return hierarchy


def _empty_hierarchy(engine: Engine) -> Hierarchy:
    task = engine.task
    (probe,) = attempt_all(engine, [Job(task.probe, task.elements(task.probe))], 0, Limits())
    return empty_hierarchy(probe.hierarchy().x.shape[1], task.graph)
