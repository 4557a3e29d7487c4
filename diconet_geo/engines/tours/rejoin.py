"""A pass over a tour: erase its edges within cells, and have the network join them again."""

from collections.abc import Callable, Sequence
from typing import Protocol, cast

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from ...core.run import Run
from ...limits import Limits
from ...ops.fragments import Fragments, mates
from ...ops.join import join
from ...ops.kernels.shared_tours import CELL_SHIFT, JoinSchedule
from ...ops.neighbours import nearest
from ...ops.noise import salted
from ...ops.rings import around, places
from ...ops.segments import Segments, positions_of
from ...solver.attempts import Job
from ...solver.engine import Engine
from .cells import NO_CELL, Corridors, Neighbourhood, Patches, Tours
from .chain import Chain
from .costed import Costed
from .ends import FEWEST, ends_of, from_start
from .reroute import Reroute
from .switches import Lengths, old_neighbours, partners, shorter

#: The cells of the first passes. Most of a first answer's excess is in a few long edges.
_OPENING = [Corridors(10, 0.3), Corridors(1, 0.05), Corridors(10, 0.3), Corridors(10, 0.3)]
#: The later passes go round these, so that no city stays near the border of its cell.
_ROUND: list[Neighbourhood] = [
    Corridors(10, 0.4),
    Patches(100),
    Corridors(16, 0.5, region=400),
    Patches(50),
    Corridors(1, 0.1),
    Patches(150),
    Corridors(6, 0.3),
    Patches(70),
]
_SCHEDULE = JoinSchedule(share=0.3, noise=0.5, sure=3.0)
#: Cities joined at once on a CPU, so that the network's activations stay in the cache.
BLOCK = 1 << 13
_SPACING_NEIGHBOURS = 5


class Measuring(Protocol):
    """A task that measures legs between the elements of some jobs, as numbered in their batch."""

    ruler: Callable[[Sequence[Job], torch.device], Lengths]


class Rejoin(Reroute):
    """Each cell is an instance of its own, in which the rest of the tour is a few fragments.

    In a plane the cells are large, and all are joined at once. Other tours are `Reroute`'s.
    """

    def __init__(self, engine: Engine, jobs: Sequence[Job], seed: int, limits: Limits) -> None:
        super().__init__(engine, jobs, seed, limits)
        self._owners = [
            number
            for number, job in enumerate(jobs)
            if len(job.seen) >= FEWEST and not isinstance(job.seen, Costed)
        ]
        self._seen = [jobs[owner].seen for owner in self._owners]
        self._spacing: Tensor | None = None
        if self._owners:
            own_jobs = [jobs[owner] for owner in self._owners]
            self._ruler = cast(Measuring, self.task).ruler(own_jobs, engine.device)
            merge = cast(Chain, engine.merge)
            self._in_a_plane = merge.network, merge.adapted(_SCHEDULE), merge.network.for_kernel()

    def shortest_pass(self, first_answer: float, last_pass: float) -> float:
        return last_pass if self._owners else super().shortest_pass(first_answer, last_pass)

    @classmethod
    def adopted(cls, instance: Data, start: np.ndarray) -> np.ndarray:
        """A tour may start at any row, and a path at either end."""
        ends = ends_of(instance)
        if ends is None:
            return from_start(instance, start) if len(start) else start
        is_backward = tuple(start[-1:]) == ends[:1] or tuple(start[:1]) == ends[1:]
        return start[::-1].copy() if is_backward else start

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        proposals = super().propose(answers, number)
        if not self._owners:
            return proposals
        run = self.begin(self._seen, self._owners)
        batch, by_tour = run.batch, run.batch.instances
        first = by_tour.spread(by_tour.ptr[:-1])
        listed = [seen.elements_of(answers[i]) for i, seen in zip(self._owners, self._seen)]
        element = batch.joined(listed) + first
        if self._spacing is None:
            self._spacing = _spacing(batch.values, by_tour)
        tours = Tours(by_tour, batch.values[element], self._spacing[element], batch.salt)

        later = number - len(_OPENING)
        neighbourhood = _OPENING[number] if later < 0 else _ROUND[later % len(_ROUND)]
        cell = neighbourhood(tours)
        is_erased = (cell == cell[around(by_tour, 1)]) & (cell != NO_CELL)
        is_path = batch.joined([np.array([seen.is_path for seen in self._seen])])
        is_erased[by_tour.ptr[1:] - 1] &= ~is_path
        new = self._rejoined(tours, cell, is_erased, run)
        kept = shorter(by_tour, new, cell, lambda a, b: self._ruler(element[a], element[b]))
        self.count(run, self._owners)

        place = first + places(partners(kept), by_tour)
        order = torch.empty_like(element).scatter_(0, place, element - first).cpu().numpy()
        found = np.split(order, np.cumsum([len(seen) for seen in self._seen])[:-1])
        for owner, seen, cycle in zip(self._owners, self._seen, found):
            proposals[owner] = from_start(self.jobs[owner].instance, seen.rows_of(cycle))
        return proposals

    def _rejoined(self, tours: Tours, cell: Tensor, is_erased: Tensor, run: Run) -> Tensor:
        """Return each city's neighbours `[N, 2]` once the network has joined every cell.

        `is_erased` `[N]` is about the edge from each city to the next.
        """
        by_tour = tours.cities
        neighbours = old_neighbours(by_tour)
        is_open = torch.stack([is_erased[neighbours[:, 0]], is_erased], 1)
        cities = positions_of(is_open.any(1))
        numbers, ranked = cell[cities].sort(stable=True)
        cells = Segments(numbers.unique_consecutive(return_counts=True)[1], len(cities))
        for block in filter(len, cells.blocks(BLOCK)):
            rows, ends = cells.take(block)
            city = cities[ranked[rows]]
            leader = city[ends.ptr[:-1]]
            owner = by_tour.index[leader]
            salt = salted(tours.salt[owner], 7) + ((leader - by_tour.ptr[owner]) << CELL_SHIFT)
            before, after = is_open[city].T
            fragments = Fragments.of(tours.points[city], ends, mates(ends, ~before, ~after), salt)
            partner, work = join(fragments, *self._in_a_plane)
            run.note_work(owner, work, int(work.sum()))
            joined = city[partner // 2].view(-1, 2)
            # A city that lost one edge was joined by its even port, whichever edge that was.
            joined[:, 1] = joined[:, 1].where(before, joined[:, 0])
            neighbours[city] = joined.where(is_open[city], neighbours[city])
        return neighbours


def _spacing(points: Tensor, by_tour: Segments) -> Tensor:
    distance, _ = nearest(points, by_tour.index, points, by_tour.index, _SPACING_NEIGHBOURS + 1)
    return distance.nan_to_num(posinf=0).sum(1) / _SPACING_NEIGHBOURS
