"""The one forward path, what it needs of a task, and running it on many instances."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeGuard

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from ..core.networks import Builder, Scorer, built
from ..core.parts import Answers, Merge, Rule
from ..core.run import Chooser, Hooks, Run, share_of
from ..data.cells import Cells, Elements, Packed
from ..data.hierarchy import Hierarchy, Members, PartitionTree, empty_hierarchy, of_tree, undivided
from ..data.schema import Schema
from ..limits import Limits
from ..settings import Settings

# What solving and training need of a task, and how an answer is judged by it.


#: A classical method: instance -> answer.
Baseline = Callable[[Data], Any]


class Problem(Schema, Hooks, Protocol):
    """`Task` documents each member."""

    @property
    def maximize(self) -> bool: ...
    @property
    def sense(self) -> int: ...
    @property
    def refines(self) -> bool: ...
    @property
    def costs_batches(self) -> bool: ...
    @property
    def probe(self) -> Data: ...
    @property
    def arrangement(self) -> Any: ...

    @property
    def own_columns(self) -> int: ...
    @property
    def is_plain_cut(self) -> bool: ...

    def part_count(self, instance: Data) -> int: ...
    def has(self, hook: str) -> bool: ...
    def sample_test(self, size: int, rng: np.random.Generator) -> Any: ...
    def elements(self, instance: Data) -> Elements: ...
    def check(self, instance: Data, answer: Tensor) -> str | None: ...
    def check_form(self, instance: Data, answer: np.ndarray, kind: str) -> str | None: ...
    def checked_cost(self, instance: Data, answer: Any) -> float: ...
    def checked_target(self, instance: Data) -> np.ndarray: ...
    def training_costs(self, instances: Sequence[Data], answers: Sequence[Tensor]) -> Any: ...
    def batch_training_costs(self, batch: Batch, answers: Tensor) -> Tensor: ...
    def refine(self, instance: Data, answer: Tensor) -> Any: ...
    def baselines(self, tries: int) -> dict[str, Baseline]: ...
    def plot(self, solution: Any, ax: Any) -> None: ...
    def plot_levels(self, solution: Any, figure: Any, levels: list[int] | None) -> None: ...
    def plot_history(self, solution: Any, ax: Any) -> None: ...


class Routing(Protocol):
    """A task whose answer is routes from depots. `tasks/cvrp` documents each member."""

    def trips(self, instance: Data, answer: np.ndarray) -> Any: ...
    def routes(self, instance: Data, answer: np.ndarray) -> list[np.ndarray]: ...
    def start_from(self, instance: Data, start: Any) -> Any: ...
    def plot_schedule(self, solution: Any, ax: Any) -> None: ...


def has_routes(task: Any) -> TypeGuard[Routing]:
    return all(hasattr(task, name) for name in ("trips", "routes", "start_from"))


def as_answer(answer: Any) -> Tensor:
    """Return labels or indices in the form that hooks get them."""
    values = answer.numpy() if isinstance(answer, Tensor) else answer
    return torch.from_numpy(np.array(values, np.int64))


def judge(task: Problem, instance: Data, answer: np.ndarray, kind: str) -> tuple[str | None, float]:
    """Return what is wrong with an answer of `kind` labels or indices, and its cost."""
    is_own, problem = task.has("check"), None
    if task.arrangement or not is_own:  # what a cost forbids is never valid
        problem = task.check_form(instance, answer, kind)
    if is_own and problem is None:
        problem = task.check(instance, as_answer(answer))
    if not (problem is None or isinstance(problem, str)):
        raise TypeError(
            f"{task.name}.check must return None or the reason as text, found {problem!r}"
        )
    return problem, task.checked_cost(instance, answer)


# The one forward path: pack, split level by level, merge level by level.


class Engine(nn.Module):
    """A task's split rule, split network and merge.

    `split` and `scorer` build a user's networks, in place of the split's and the merge's own.
    The model may add a `guide`, as `engines/guide` defines it.
    """

    def __init__(
        self,
        task: Problem,
        parts: tuple[type[Rule], type[Merge]],
        settings: Settings,
        split: Builder | None = None,
        scorer: Builder | None = None,
    ) -> None:
        super().__init__()
        rule, merge = parts
        self.task, self.settings, self.rule = task, settings, rule(settings)
        self._has_own_parts = split is not None or scorer is not None
        self._collects = merge.collects
        self.register_buffer("_anchor", torch.zeros(0, dtype=torch.float32), persistent=False)
        self.split: nn.Module | None = None
        self.guide: Any = None
        run = self._plain_run([task.elements(task.probe)])
        probe = Cells.roots(run.batch)
        self.split = self.rule.build_network(split, probe, run)

        scorers: list[nn.Module] = []

        def build_scorer(channels: int) -> nn.Module:
            width = settings.merge_width
            scorers.append(built(scorer, channels) if scorer else Scorer(channels, width))
            return scorers[-1]

        self.merge = merge(settings, probe, run, build_scorer)
        if scorer is not None and not scorers:
            raise ValueError("merge= was given, but this recipe's merge has no scoring network")

    @property
    def device(self) -> torch.device:
        return self.get_buffer("_anchor").device

    @property
    def has_own_networks(self) -> bool:
        """Whether any network is a user's."""
        return self._has_own_parts or (self.guide is not None and self.guide.is_users)

    def on_host(self) -> "Engine":
        """Return the engine itself if it is on the CPU, and otherwise a copy that is."""
        if self.device.type == "cpu":
            return self
        return copy.deepcopy(self, {id(self.task): self.task}).cpu()

    def begin(self, instances: Sequence[Elements], seeds: Tensor, **options: Any) -> Run:
        """Return a run over non-empty `instances`; `options` are fields of `Run`."""
        if (dtype := self.get_buffer("_anchor").dtype) != torch.float32:
            raise TypeError(
                f"the networks run in float32, found {dtype}; call model.float(). Inputs keep "
                "their precision in any case"
            )
        batch = Packed(instances, seeds, self.device)
        return Run(self.task, batch, self.split, collects=self._collects, **options)

    def forward(self, run: Run) -> tuple[Hierarchy, Answers]:
        # Scores must tell near-ties apart, which half precision cannot.
        with torch.autocast(self.device.type, enabled=False):
            hierarchy = self.rule.build_hierarchy(run, self.merge)
            return hierarchy, self.merge(hierarchy, run)

    def embed(self, jobs: Sequence["Job"]) -> Tensor:
        """Return `[N, H]`: the networks' view of each element within its whole instance."""
        with torch.autocast(self.device.type, enabled=False):
            if self.guide is not None and self.guide.is_consulted:
                return self.guide.embed_jobs(self, jobs)
            run = self._plain_run([job.seen for job in jobs])
            return self.rule.embed_elements(Cells.roots(run.batch), run, self.merge)

    def advised(self, jobs: Sequence["Job"], seed: int) -> list["Job"]:
        """Return the jobs, and with those that have elements the guide's advice, if any."""
        filled = [job for job in jobs if len(job.seen)]
        if self.guide is None or not self.guide.is_consulted or not filled:
            return list(jobs)
        with torch.autocast(self.device.type, enabled=False):
            found = iter(self.guide.advised(self, filled, seed))
        return [next(found) if len(job.seen) else job for job in jobs]

    def check_weights(self) -> None:
        """Raise if a weight is not finite: such scores would still give well-formed answers."""
        weights = [parameter.detach().reshape(-1) for parameter in self.parameters()]
        if weights and not bool(torch.cat(weights).isfinite().all()):
            name = next(n for n, each in self.named_parameters() if not each.isfinite().all())
            raise ValueError(f"the model's weights must be finite, found NaN or infinity in {name}")

    def unpack(self, answers: Answers, instances: Sequence[Elements]) -> list[np.ndarray]:
        """Return each instance's answer in terms of its input's rows."""
        values, ptr = answers.values.cpu().numpy(), answers.segments.ptr.tolist()
        unpacked, first = [], 0
        for instance, start, end in zip(instances, ptr, ptr[1:]):
            answer = values[start:end]
            if self.merge.answer == "indices":
                answer = instance.rows_of(answer - first)
                answer = answer if self.merge.ordered else np.sort(answer)
            unpacked.append(answer.astype(np.int64, copy=False))
            first += len(instance)
        return unpacked

    def _plain_run(self, instances: Sequence[Elements]) -> Run:
        return self.begin(instances, torch.zeros(len(instances), dtype=torch.long, device="cpu"))


# Running the engine on instances, as many at once as memory allows.


#: Elements plus edges in one run of the engine; more instances or samples take further runs.
RUN_SIZE = 1 << 22
#: Seeds are spaced further apart than an instance has elements, modulo a Mersenne prime.
_SAMPLES_PER_SEED, _SEED_SPACING, _SEED_MODULUS = 1_000_003, 2**32, 2**61 - 1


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
    numbers = [
        (seed * _SAMPLES_PER_SEED + job.sample) * _SEED_SPACING % _SEED_MODULUS for job in jobs
    ]
    seeds = torch.from_numpy(np.array(numbers, np.int64))
    choosers = {"split_chooser": chooser, "merge_chooser": chooser}
    run = engine.begin(batch, seeds, limits=limits, deadline=deadline, **choosers)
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
        with torch.no_grad():
            hierarchy.x = hierarchy.pooled(engine.embed([job]).cpu())
    return hierarchy


def under_parts(
    engine: Engine, job: Job, attempt: Attempt, labels: np.ndarray
) -> tuple[Callable[[], PartitionTree], Callable[[], Hierarchy]]:
    """Return what builds the attempt's tree, and its hierarchy, with the parts as level 1."""
    tree = partial(attempt.tree.under, labels)
    return tree, lambda: _own_hierarchy(engine, Members(of_tree(tree(), labels)), 0, job)


def _empty_hierarchy(engine: Engine) -> Hierarchy:
    task = engine.task
    if engine.guide is not None and engine.guide.is_consulted:
        return empty_hierarchy(engine.guide.heads[0].in_features, task.graph)
    (probe,) = attempt_all(engine, [Job(task.probe, task.elements(task.probe))], 0, Limits())
    return empty_hierarchy(probe.hierarchy().x.shape[1], task.graph)
