"""The interface of a re-split: how a pass makes new instances out of a finished answer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch_geometric.data import Data

from ..base.seeding import MOST_SEED, Stream
from ..core.run import Chooser, Run
from ..data.cells import Elements
from ..limits import Limits
from ..ops.edges import Edges
from ..ops.segments import Segments
from .engine import Engine, Job

# Cutting parts out of an instance, as instances of their own.


class Cutter:
    """The elements `seen` of one instance. Positions count these; rows count the input's."""

    def __init__(self, seen: Elements) -> None:
        self.seen = seen

    @cached_property
    def adjacency(self) -> csr_array:
        """The graph as a sparse matrix of ones, with the edges in their own order."""
        assert self.seen.edge_index is not None
        (source, target), size = self.seen.edge_index, len(self.seen)
        bounds = np.searchsorted(source, np.arange(size + 1))
        return csr_array((np.ones(len(target), np.float32), target, bounds), (size, size))

    def mask(self, rows: np.ndarray) -> np.ndarray:
        """Return which elements are among the input's `rows`."""
        return np.isin(self.seen.input_rows, rows)

    def part(self, positions: np.ndarray, budget: int = 0) -> Elements:
        """Return the elements at the ascending `positions`, and the edges between them.

        A selection from the part lists such positions.
        """
        seen, edge_index, edge_attr = self.seen, None, None
        if seen.edge_index is not None:
            edge_index, edges = self.edges_among(positions)
            edge_attr = None if seen.edge_attr is None else seen.edge_attr[edges]
        load, mass = (None if each is None else each[positions] for each in (seen.load, seen.mass))
        values = seen.values[positions]
        return Elements(values, positions, edge_index, edge_attr, budget, load, mass)

    def edges_among(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the edges `[2, E]` between `positions`, renumbered, and their old numbers."""
        inner = self._edges.among(torch.from_numpy(positions.astype(np.int64)))
        assert inner.attr is not None
        return inner.index.numpy(), inner.attr.numpy()

    def neighbors(self, positions: np.ndarray) -> np.ndarray:
        """Return the neighbours of `positions`, with repeats."""
        return self.adjacency[positions].indices

    @cached_property
    def _edges(self) -> Edges:
        """Each edge has its own number for an attribute."""
        assert self.seen.edge_index is not None
        source, target = torch.from_numpy(np.ascontiguousarray(self.seen.edge_index, np.int64))
        numbers = torch.arange(len(target), device="cpu")
        return Edges(Segments.of(source, len(self.seen)), target, numbers)


# The interface of a re-split: how a pass makes new instances out of a finished answer.


class Resplit(ABC):
    """Cuts the answers to `jobs` into parts, and has the network solve those again.

    One object serves all passes over its jobs, so it may remember what it has tried. The engine
    checks and costs every proposal with the task's own hooks, and keeps it if it is no worse.

    Attributes:
        deadline: by `time.monotonic`, when the passes are to end. Runs from `begin` carry it.
        has_starts: whether any first answer came from the caller.
        planned: the number of passes that was asked for, if any.
        rngs: one per job. Only `sampled` choices depend on the rest of the batch.
        split_scores, pointer_scores: the scores computed so far for each job.
    """

    def __init__(self, engine: Engine, jobs: Sequence[Job], seed: int, limits: Limits) -> None:
        self.engine, self.settings, self.task = engine, engine.settings, engine.task
        self.jobs, self.limits, self.deadline = jobs, limits, math.inf
        self.has_starts = False
        self.planned: int | None = None
        self.rngs = [Stream.PASSES.rng(seed) for _ in jobs]
        self.split_scores = np.zeros(len(jobs), np.int64)
        self.pointer_scores = np.zeros(len(jobs), np.int64)
        self._generator = torch.Generator(engine.device).manual_seed(seed)

    @classmethod
    def over(cls, engine: Engine, jobs: Sequence[Job], seed: int, limits: Limits) -> "Resplit":
        """Return the passes of one call."""
        return cls(engine, jobs, seed, limits)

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
        seeds = np.array([self.rngs[owner].integers(MOST_SEED) for owner in owners], np.int64)
        options: dict[str, Any] = {"limits": self.limits, "deadline": self.deadline}
        if sampled:
            heat = torch.full((len(parts),), self.settings.temperature, device=self.engine.device)
            chooser = Chooser(heat.float(), self._generator)
            options |= {"split_chooser": chooser, "merge_chooser": chooser}
        return self.engine.begin(parts, torch.from_numpy(seeds), **options)

    def count(self, run: Run, owners: Sequence[int]) -> None:
        """Add the scores of a finished run to its `owners`' counts."""
        jobs = np.asarray(owners, np.int64)
        np.add.at(self.split_scores, jobs, run.split_scores.cpu().numpy())
        np.add.at(self.pointer_scores, jobs, run.pointer_scores.cpu().numpy())


class RoomPasses(Resplit):
    """Stands in a recipe for its rule's own passes. A rule with none gets `propose`."""

    @classmethod
    def over(cls, engine: Engine, jobs: Sequence[Job], seed: int, limits: Limits) -> Resplit:
        return (engine.rule.improver(engine.merge) or cls)(engine, jobs, seed, limits)

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        """Answer afresh."""
        return self.solve([job.seen for job in self.jobs], range(len(answers)), sampled=True)
