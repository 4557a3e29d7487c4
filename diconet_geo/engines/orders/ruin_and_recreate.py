"""Passes over tours and routes: links are erased within cells, and the network joins them again."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, cast

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from ...core.run import Run
from ...limits import Limits
from ...ops.dispatch import side_by_side
from ...ops.neighbours import nearest
from ...ops.segments import Segments, positions_of
from ...ops.shared import hashed, staged
from ...solver.engine import Engine, Job
from ...solver.resplit import Resplit, RoomPasses
from .distances import FEWEST, Costed, ends_of, from_start, near_sites
from .fragments import Fragments, around, cycles, mates, places
from .joining import Chain, join
from .packing import packed
from .shared import CELL_SHIFT, JoinSchedule, RuinEffort

# By costs: one small cell after another, in a kernel on the host.


_BY_COST = JoinSchedule(share=0.4, noise=1.5, sure=4.5)
#: A pass has a cell at every so many sites; in a small instance, so many at each, up to a number.
_STRIDE, _CELLS_PER_SITE, _SMALL_PASS = 5, 16, 6000
#: Detours start once each site has had the first number of cells, and grow up to the second.
_FIRST_DETOURS, _FULL_DETOURS = 60, 2500
#: The share of the centres at which one starts, at most; its patience at first, and in the end.
_DETOURS, _PATIENCE = 0.7, (35, 120)
#: The work on a cell, counted in edges visited.
_WORK = 20_000
_MOST_SEED = 2**60


class RuinByCost(Resplit):
    """The network joins each cell anew, with noise, and the result is kept if it is no longer."""

    def __init__(
        self, merge: Chain, engine: Engine, jobs: Sequence[Job], seed: int, limits: Limits
    ) -> None:
        super().__init__(engine, jobs, seed, limits)
        seen = [job.seen for job in jobs]
        self._costed = [
            (owner, each)
            for owner, each in enumerate(seen)
            if isinstance(each, Costed) and len(each.sites.demand) > 2 + each.sites.is_path
        ]
        self._near: dict[int, np.ndarray] = {}
        #: Routes that are still too many. They may be longer than the answer, yet nearer to valid.
        self._too_many: dict[int, np.ndarray] = {}
        if self._costed:
            self._joining = merge.network_for(True).on_host(), merge.adapted(_BY_COST)

    def shortest_pass(self, first_answer: float, last_pass: float) -> float:
        return 0.0 if self._costed else last_pass

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        proposals = list(answers)

        def job(first: int, end: int) -> None:
            for owner, seen in self._costed[first:end]:
                proposals[owner] = self._improved(owner, seen, answers[owner], number)

        cells = [_effort(len(seen), number).cells for _, seen in self._costed]
        side_by_side(job, _WORK * np.cumsum([0, *cells]))
        return proposals

    def _improved(self, owner: int, seen: Costed, answer: np.ndarray, number: int) -> np.ndarray:
        from ...ops.graph_kernels import CLOCK
        from .ruin_and_recreate_kernels import ruin_and_recreate

        if owner not in self._near:
            self._near[owner] = near_sites(seen.sites)
        near, order = self._near[owner], self._too_many.pop(owner, None)
        order = seen.sites_of(answer) if order is None else order
        # Rejoining often saves a route by itself, so packing waits, and is tried ever less often.
        if number.bit_count() == 1 and (order == 0).sum() > seen.sites.vehicles:
            fewer = packed(seen.sites, near, order, self.rngs[owner], self.deadline)
            order = order if fewer is None else fewer
        seed, effort = int(self.rngs[owner].integers(_MOST_SEED)), _effort(len(near), number)
        order, scored = ruin_and_recreate(
            *self._joining, seen.sites, near, order, effort, seed, CLOCK, self.deadline
        )
        self.pointer_scores[owner] += scored
        if (order == 0).sum() > seen.sites.vehicles:
            self._too_many[owner] = order
        return seen.answer_of(order)


def _effort(sites: int, number: int) -> RuinEffort:
    cells = max(sites // _STRIDE, min(_CELLS_PER_SITE * sites, _SMALL_PASS))
    stride = _STRIDE
    while math.gcd(stride, sites) > 1:
        stride += 1
    grown = float(np.interp(number * cells / sites, (_FIRST_DETOURS, _FULL_DETOURS), (0, 1)))
    patience = int(np.interp(grown, (0, 1), _PATIENCE))
    return RuinEffort(cells, number * cells * stride % sites, stride, _DETOURS * grown, patience)


# The cells of a pass in a plane: sets of cities among which the tour's edges are erased.


#: The cell of a city that keeps its edges.
NO_CELL = -1
#: An edge is ranked by its length less this many local spacings, times a random factor whose
#: logarithm is at most `_SHUFFLE`.
_USUAL_LENGTH, _SHUFFLE = 0.5, 1.0
#: Neighbouring stops share most of their cities, so this many times too many are looked up.
_OVERLAP = 8
#: In a small instance, corridors may take this many cities whatever their share.
_FEWEST_IN_CORRIDORS = 40


@dataclass(frozen=True)
class Tours:
    """The `N` cities of some tours, numbered along them.

    Attributes:
        cities: grouped by tour.
        points: `[N, 2]` float64, within [-1, 1].
        spacing: `[N]`, each city's mean distance from its nearest ones.
        seed: `[B]`, seeds the pass.
    """

    cities: Segments
    points: Tensor
    spacing: Tensor
    seed: Tensor


@dataclass(frozen=True)
class Patches:
    """Cells that cover the instance: the cities nearest to every `size`-th city of the tour."""

    size: int

    def __call__(self, tours: Tours) -> Tensor:
        """Return each city's cell `[N]`."""
        cities, points = tours.cities, tours.points
        centres = Segments((cities.sizes // self.size).clamp(min=1))
        phase = centres.spread((hashed(staged(tours.seed, 5)).double() + 1) / 2)
        along = (centres.ranges(0 * centres.sizes) + phase) / centres.spread(centres.sizes)
        at = centres.spread(cities.ptr[:-1]) + (along * centres.spread(cities.sizes)).long()
        return nearest(points[at], centres.index, points, cities.index, 1)[1].view(-1)


@dataclass(frozen=True)
class Corridors:
    """Cells along the edges that are longest for their place, which a merge's last joins leave.

    Attributes:
        width: the cities taken at each stop along an edge. With 1, only its two ends are.
        share: of the cities, how many are taken in all.
        region: the corridors that start in one patch of this size are one cell, so that long
            edges can trade their ends.
    """

    width: int
    share: float
    region: int = 1500

    def __call__(self, tours: Tours) -> Tensor:
        """Return each city's cell `[N]`, or `NO_CELL`."""
        cities = tours.cities
        room = (self.share * cities.sizes).clamp(min=_FEWEST_IN_CORRIDORS)
        edges, stops, at = self._stops(tours, _OVERLAP * room)
        asker = stops.spread(cities.index[edges])
        distance, near = nearest(tours.points, cities.index, at, asker, self.width)
        found = positions_of(distance.isfinite().view(-1))
        # A city goes to the first corridor that wants it.
        corridor = torch.full_like(cities.index, len(edges))
        corridor.scatter_reduce_(0, near.take(found), stops.index[found // self.width], "amin")
        sizes = corridor.bincount(minlength=len(edges) + 1)[:-1]
        by_tour = Segments.of(cities.index[edges], cities.count)
        is_surplus = by_tour.cumsum(sizes) - sizes >= by_tour.spread(room)
        cell = Patches(self.region)(tours)[edges].masked_fill(is_surplus, NO_CELL)
        return torch.cat([cell, cell.new_full((1,), NO_CELL)])[corridor]

    def _stops(self, tours: Tours, most: Tensor) -> tuple[Tensor, Segments, Tensor]:
        """Return the longest edges by their first cities, their stops, and the stops' points.

        The stops are about one spacing apart, and take `most` `[B]` cities.
        """
        cities, points, following = tours.cities, tours.points, around(tours.cities, 1)
        way = points[following] - points
        length, spacing = torch.hypot(*way.T), (tours.spacing + tours.spacing[following]) / 2
        factor = (_SHUFFLE * hashed(staged(cities.ranges(tours.seed), 6))).exp()
        unit = cities.spread(cities.max(length)).clamp(min=torch.finfo(length.dtype).tiny)
        edges = cities.descending((length - _USUAL_LENGTH * spacing) / unit * factor)
        across = cities.spread(cities.sizes.double().sqrt()) * (self.width > 1)
        counts = (length / spacing).nan_to_num().minimum(across).long()[edges] + 2
        taken = positions_of((cities.cumsum(counts) - counts) * self.width < cities.spread(most))
        edges, stops = edges[taken], Segments(counts[taken])
        along = stops.ranges(0 * edges).double() / stops.spread(stops.sizes - 1)
        return edges, stops, stops.spread(points[edges]) + along[:, None] * stops.spread(way[edges])


Neighbourhood = Patches | Corridors


# Keeping the shorter of two tours piece by piece, so that the whole stays one cycle.
#
# Cities are numbered along the old tours, and a tour is each city's two neighbours `[N, 2]`. The
# edges in which two tours differ form alternating cycles. Taking the edges of one from either tour
# leaves every city with two neighbours, but may cut the tour into rings.


#: Two lists of cities -> the float64 lengths of the edges between them.
Lengths = Callable[[Tensor, Tensor], Tensor]

#: An alternating cycle that had to be set back may fit once the others are settled.
_TRIES = 3


def old_neighbours(tours: Segments) -> Tensor:
    return torch.stack([around(tours, -1), around(tours, 1)], 1)


def partners(neighbours: Tensor) -> Tensor:
    """Return the partner `[2N]` of each port, for tours of three cities or more."""
    other = neighbours.view(-1)
    own = torch.arange(len(other), device=other.device) // 2
    return 2 * other + (other.index_select(0, 2 * other) != own)


def shorter(tours: Segments, new: Tensor, cell: Tensor, lengths: Lengths) -> Tensor:
    """Return tours no longer than the old ones, made of their edges and those of `new`.

    Every changed edge lies within one `cell` `[N]`. Whole cells are chosen first, since their
    alternating cycles may need each other to keep one ring, and then single ones.
    """
    old = old_neighbours(tours)
    new = new.where(~(new == old.flip(1)).any(1, keepdim=True), new.flip(1))
    ports = positions_of((new != old).view(-1))
    if not len(ports):
        return old
    changes = _Changes(tours, ports, partners(old)[ports], partners(new)[ports])
    city, old_city, new_city = ports // 2, old.take(ports), new.take(ports)
    gain = lengths(city, old_city) - lengths(city, new_city)
    is_new = torch.zeros_like(ports, dtype=torch.bool)
    alternating = cycles(changes.old, changes.new)
    for group in (cell[city].unique(return_inverse=True)[1], *[alternating] * _TRIES):
        is_new = changes.flipped(is_new, group, gain.where(~is_new, -gain))
    return old.view(-1).index_copy(0, ports, new_city.where(is_new, old_city)).view(-1, 2)


class _Changes:
    """The `P` ports at which two tours differ. All that lies between them is contracted.

    Attributes:
        old, new: `[P]`, each port's partner in the two tours.
        across: `[P]`, the port at the other end of the stretch that both tours share.
    """

    def __init__(self, tours: Segments, ports: Tensor, old: Tensor, new: Tensor) -> None:
        self.old, self.new = torch.searchsorted(ports, old), torch.searchsorted(ports, new)
        own = Segments(torch.searchsorted(ports, 2 * tours.ptr).diff(), len(ports))
        self.across = around(own, 1).where(ports % 2 == 0, around(own, -1))

    def flipped(self, is_new: Tensor, group: Tensor, gain: Tensor) -> Tensor:
        """Return `is_new` `[P]`, flipped in the groups of ports whose total `gain` is positive.

        While that leaves several rings, each ring has one flip set back: the least gainful of
        those that also touch another ring. `is_new` itself gives one cycle, so this ends.
        """
        gain = torch.zeros_like(gain).index_add_(0, group, gain)
        by_gain = gain.argsort(stable=True)
        rank, is_flipped, none = by_gain.argsort()[group], (gain > 0)[group], len(group)
        while True:
            ring = cycles(self.new.where(is_new ^ is_flipped, self.old), self.across)
            first_ring = _least(ring, group)[group]
            is_divided = _least((ring == first_ring).long(), group)[group] == 0
            suspect = rank.masked_fill(~(is_flipped & is_divided), none)
            if bool((suspect == none).all()):
                return is_new ^ is_flipped
            is_kept = is_flipped.new_ones(none + 1).index_fill_(0, _least(suspect, ring), False)
            is_flipped = is_flipped & is_kept[rank]


def _least(values: Tensor, group: Tensor) -> Tensor:
    """Return `[P]`: the least of the `values` `[P]` in each group, or `P` for an empty one."""
    return torch.full_like(values, len(values)).scatter_reduce_(0, group, values, "amin")


# In a plane: large cells, all at once.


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
_IN_A_PLANE = JoinSchedule(share=0.3, noise=0.5, sure=3.0)
#: Cities joined at once on a CPU, so that the network's activations stay in the cache.
BLOCK = 1 << 13
_SPACING_NEIGHBOURS = 5


class Measuring(Protocol):
    """A task that measures legs between the elements of some jobs, as numbered in their batch."""

    ruler: Callable[[Sequence[Job], torch.device], Lengths]


class RuinInPlane(RuinByCost):
    """Each cell is an instance of its own, in which the rest of the tour is a few fragments.

    The jobs that lie in no plane are left to `RuinByCost`.
    """

    def __init__(
        self, merge: Chain, engine: Engine, jobs: Sequence[Job], seed: int, limits: Limits
    ) -> None:
        super().__init__(merge, engine, jobs, seed, limits)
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
            self._in_a_plane = merge.network, merge.adapted(_IN_A_PLANE), merge.network.for_kernel()

    def shortest_pass(self, first_answer: float, last_pass: float) -> float:
        return last_pass if self._owners else super().shortest_pass(first_answer, last_pass)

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
        tours = Tours(by_tour, batch.values[element], self._spacing[element], batch.seed)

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
            seed = staged(tours.seed[owner], 7) + ((leader - by_tour.ptr[owner]) << CELL_SHIFT)
            before, after = is_open[city].T
            fragments = Fragments.of(tours.points[city], ends, mates(ends, ~before, ~after), seed)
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


# What recipes name.


class RuinAndRecreate(RoomPasses):
    """The passes of `BottomUp`."""


class TourRuinAndRecreate(RuinAndRecreate):
    """The passes of `BottomUp` over one tour or path."""

    @classmethod
    def adopted(cls, instance: Data, start: np.ndarray) -> np.ndarray:
        """A tour may start at any row, and a path at either end."""
        ends = ends_of(instance)
        if ends is None:
            return from_start(instance, start) if len(start) else start
        is_backward = tuple(start[-1:]) == ends[:1] or tuple(start[:1]) == ends[1:]
        return start[::-1].copy() if is_backward else start
