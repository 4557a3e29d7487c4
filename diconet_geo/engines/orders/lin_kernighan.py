"""Passes over tours: a chained Lin-Kernighan search among the links that the network ranks."""

import time
from collections.abc import Callable, Sequence
from typing import Protocol, cast

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from ...base.seeding import MOST_SEED
from ...data.cells import Elements
from ...limits import Limits
from ...ops.dispatch import arrays, each_of
from ...solver.engine import Engine, Job
from ...solver.resplit import Resplit
from .distances import Costed, ends_of, from_start, near_sites
from .joining import Chain, Scored, levels
from .rule import first_fragments
from .shared import LEAST_SCALE, JoinSchedule, Sites

#: The merge that ranks the links, and how many more neighbours it gives an end than a first merge.
_RANKING, _MORE_NEIGHBOURS = JoinSchedule(share=0.5, noise=0.1, sure=2.0), 4
#: With more sites than this it gives none, as they would set the peak of memory.
_MANY_SITES = 50_000
#: The links are ranked again after so many passes, and whenever their number has doubled.
_FIRST_ROUND = 128
#: That is left out unless there is time for so many merges.
_MERGES_IN_A_ROUND = 4
#: Against the time of a merge, what it takes to find the nearest sites.
_FINDING_NEAREST = 0.2
#: With no network, the score of a link of no length, and its fall for each local spacing.
_SHORTEST_SCORE, _SCORE_PER_SPACING = 5.4, 6.0
#: The links that each site may get. It keeps the first few however low their scores are.
_CANDIDATES, _FEWEST_CANDIDATES = 8, 3
#: Others are dropped below this score, unless legs are directed, which leaves fewer moves.
_LEAST_SCORE = -4.0
#: The score of the link that makes a site a free end of the path.
_TO_ANYWHERE = -2.0
#: The work of a pass, in links tried: for each site, and at least.
_WORK_PER_SITE, _LEAST_WORK = 25, 1000
#: By costs, where a merge takes longer, a small instance gets this much for each site, and at most.
_SMALL_WORK_PER_SITE, _SMALL_WORK = 400, 150_000
#: The work of one call of the kernel, which takes about 20 ms.
_CALL = 200_000
#: The journal has room for so many moves that rewrite as much as a move usually may.
_JOURNAL = 32


def has_choices(sites: Sites) -> bool:
    """Return whether there is more than one way through the sites."""
    return len(sites.demand) > 2 + sites.is_path


class TourSearch:
    """The search on one tour through `sites`, from a first `order`. It has no candidates yet."""

    def __init__(self, sites: Sites, order: np.ndarray, seed: int = 0) -> None:
        from . import lin_kernighan_kernels as kernels

        self._kernels, self._sites, size = kernels, sites, len(order)
        place = np.empty(size, np.int32)
        place[order] = np.arange(size)
        self._tour = kernels.Tour(
            sites.legs,
            bool(sites.is_path),
            candidates=np.empty((1 + sites.legs.is_directed, size, _CANDIDATES), kernels.CANDIDATE),
            order=order.astype(np.int32),
            place=place,
            kept_place=place.copy(),
            queue=np.empty(size, np.int32),
            is_queued=np.empty(size, bool),
            cuts=np.empty(2 * kernels.MOST_STEPS + 2, np.int64),
            is_cut=np.zeros(size, bool),
            reversals=np.empty((3 * kernels.MOST_STEPS, 2), np.int64),
            journal=np.empty(size + _JOURNAL * min(size, kernels.MOST_REWRITTEN), np.int32),
        )
        self._state = np.zeros(1, kernels.STATE)
        self._state["random"] = seed
        self._tour.candidates[:] = kernels.NONE, -np.inf, 0.0
        if (count := len(sites.legs.table)) < size:
            self._offer_both_ways(np.arange(count), np.full(count, count), _TO_ANYWHERE)

    @property
    def order(self) -> np.ndarray:
        """The sites from site 0 on. A path ends at the last site."""
        order = np.roll(self._tour.order, -int(self._tour.place[0])).astype(np.int64)
        is_backward = self._tour.is_path and order[-1] != len(order) - 1
        return np.roll(order[::-1], 1) if is_backward else order

    def offer(self, a: np.ndarray, b: np.ndarray, scores: np.ndarray) -> None:
        """Offer the links from the sites `a` to `b` as candidates, with float32 `scores`."""
        self._kernels.offer(self._tour.legs, self._tour.candidates, a, b, scores)

    def offer_nearest(self) -> None:
        """Offer the links to each site's nearest ones, with scores just below 0."""
        own = np.arange(len(self._sites.legs.table))
        for rank, other in enumerate(near_sites(self._sites, _CANDIDATES + 1)[own].T):
            is_apart = own != other
            a, b = own[is_apart], other[is_apart].astype(np.int64)
            self._offer_both_ways(a, b, -rank / _CANDIDATES)

    def _offer_both_ways(self, a: np.ndarray, b: np.ndarray, score: float) -> None:
        scores = np.full(len(a), score, np.float32)
        self.offer(a, b, scores)
        if self._sites.legs.is_directed:
            self.offer(b, a, scores)

    def begin(self) -> None:
        """Drop the unlikely candidates, and have chains tried from every site."""
        tour, state = self._tour, self._state
        if not tour.legs.is_directed:
            spare = tour.candidates[..., _FEWEST_CANDIDATES:]
            spare["site"][spare["score"] < _LEAST_SCORE] = self._kernels.NONE
        tour.queue[:], tour.is_queued[:] = np.arange(len(tour.queue)), True
        state["first"], state["waiting"] = 0, len(tour.queue)
        costs = tour.candidates["cost"][0, :, :_FEWEST_CANDIDATES]
        state["usual"] = np.median(costs[costs > 0]) if costs.any() else 1.0

    def run(self, work: int, deadline: float) -> None:
        """Go on with chains, and then with kicks, for so much `work`."""
        state = self._state
        state["steps"], state["kicks"] = self._kernels.MOST_STEPS, True
        while work > 0 and time.monotonic() < deadline:
            state["work"], work = min(work, _CALL), work - _CALL
            self._kernels.search(self._tour, state)

    def descend(self) -> None:
        """Make single steps from the sites that are waiting, until none is left."""
        state = self._state
        state["steps"], state["kicks"] = 1, False
        while state["waiting"]:
            state["work"] = _CALL
            self._kernels.search(self._tour, state)


def improved_order(sites: Sites, order: np.ndarray) -> np.ndarray:
    """Return `order`, from site 0, once no 2-opt or Or-opt move to a near site shortens it.

    A stretch of any length may be moved. With directed legs, none is reversed.
    """
    if not has_choices(sites):
        return order
    search = TourSearch(sites, order)
    search.offer_nearest()
    while True:
        search.begin()
        search.descend()
        before, order = order, search.order
        if np.array_equal(before, order):
            return order


class Measuring(Protocol):
    """A task that gives the true costs between the elements of a job that lies in a plane."""

    sites_in_a_plane: Callable[[Job], Sites]


class ChainedLinKernighan(Resplit):
    """A merge scores links on all its levels, and the search may add only each site's best few.

    The upper levels offer the long links between clusters, which no nearest neighbours do. Where
    a time limit leaves no room for that merge, the nearest sites are the candidates.
    """

    def __init__(self, engine: Engine, jobs: Sequence[Job], seed: int, limits: Limits) -> None:
        super().__init__(engine, jobs, seed, limits)
        in_a_plane = cast(Measuring, self.task).sites_in_a_plane
        every = (x.seen.sites if isinstance(x.seen, Costed) else in_a_plane(x) for x in jobs)
        self._sites = {owner: sites for owner, sites in enumerate(every) if has_choices(sites)}
        self._searches: dict[int, TourSearch] = {}
        self._merge, self._merge_seconds = cast(Chain, engine.merge), 0.0

    @classmethod
    def adopted(cls, instance: Data, start: np.ndarray) -> np.ndarray:
        """A tour may start at any row, and a path at either end."""
        ends = ends_of(instance)
        if ends is None:
            return from_start(instance, start) if len(start) else start
        is_backward = tuple(start[-1:]) == ends[:1] or tuple(start[:1]) == ends[1:]
        return start[::-1].copy() if is_backward else start

    def shortest_pass(self, first_answer: float, last_pass: float) -> float:
        self._merge_seconds = first_answer
        return 0.0 if self._searches else _FINDING_NEAREST * first_answer

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        seconds_left = self.deadline - time.monotonic()
        is_due = number >= _FIRST_ROUND and number.bit_count() == 1
        if not number or (is_due and seconds_left > _MERGES_IN_A_ROUND * self._merge_seconds):
            self._begin_round(answers, seconds_left)
        work = [_work(job.seen) * (owner in self._searches) for owner, job in enumerate(self.jobs)]

        def proposal(owner: int) -> np.ndarray:
            if (search := self._searches.get(owner)) is None:
                return answers[owner]
            search.run(work[owner], self.deadline)
            seen = self.jobs[owner].seen
            answer_of = seen.answer_of if isinstance(seen, Costed) else seen.rows_of
            return answer_of(search.order)

        return each_of(proposal, work)

    def _begin_round(self, answers: Sequence[np.ndarray], seconds_left: float) -> None:
        """Start every search afresh from its answer, with the candidates of a new merge."""
        self._searches.clear()
        kinds: dict[tuple[bool, int], list[int]] = {}
        for owner, sites in self._sites.items():
            seen = self.jobs[owner].seen
            order_of = seen.sites_of if isinstance(seen, Costed) else seen.elements_of
            seed = int(self.rngs[owner].integers(MOST_SEED))
            self._searches[owner] = TourSearch(sites, order_of(answers[owner]), seed)
            neighbours = self._merge.neighbours + _MORE_NEIGHBOURS * (len(seen) <= _MANY_SITES)
            kinds.setdefault((isinstance(seen, Costed), neighbours), []).append(owner)
        if seconds_left > self._merge_seconds:
            latest = self.deadline - min(seconds_left, self._merge_seconds) / 2
            for (by_cost, neighbours), owners in kinds.items():
                self._rank(owners, by_cost, neighbours, latest)
        else:
            for search in self._searches.values():
                search.offer_nearest()
        for search in self._searches.values():
            search.begin()

    def _rank(self, owners: list[int], by_cost: bool, neighbours: int, deadline: float) -> None:
        """Offer to the searches of `owners` the links of a merge's levels, at least its first."""
        merge = self._merge
        run = self.begin([self.jobs[owner].seen for owner in owners], owners)
        firsts = run.batch.instances.ptr.tolist()
        every = torch.arange(len(owners), device=run.batch.device)
        schedule = merge.adapted(_RANKING)._replace(neighbours=neighbours)
        for level in levels(first_fragments(run.batch), merge.network_for(by_cost), schedule):
            fine, groups = level.fine, level.fine.links.instances
            run.note_work(every, groups.sizes, groups.total)
            scores = _by_length(fine) if merge.by_length else fine.scores
            city, bounds = fine.fragments.city, groups.ptr.tolist()
            a, b, ranked = arrays(city[fine.links.a], city[fine.links.b], scores.float())
            for owner, first, own in zip(owners, firsts, map(slice, bounds, bounds[1:])):
                self._searches[owner].offer(a[own] - first, b[own] - first, ranked[own])
            if time.monotonic() > deadline:
                break
        self.count(run, owners)


def _work(seen: Elements) -> int:
    small = min(_SMALL_WORK_PER_SITE * len(seen), _SMALL_WORK) if isinstance(seen, Costed) else 0
    return max(_WORK_PER_SITE * len(seen), small, _LEAST_WORK)


def _by_length(level: Scored) -> Tensor:
    """Return the control's scores: how short each link is, against the spacing on its level."""
    links, points = level.links, level.fragments.points
    cost = (points[links.a] - points[links.b]).norm(dim=1) if links.cost is None else links.cost
    spacing = ((links.scale[links.a] + links.scale[links.b]) / 2).clamp(min=LEAST_SCALE)
    return _SHORTEST_SCORE - _SCORE_PER_SPACING * cost / spacing
