"""Passes over routes and tours by their costs: strings are erased and joined again."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...limits import Limits
from ...ops.dispatch import side_by_side
from ...ops.segments import Segments, positions_of
from ...ops.shared import hashed, staged
from ...solver.engine import Engine, Job
from ...solver.resplit import Resplit
from .distances import Costed, Distances, near_sites
from .fragments import Fragments, Stops, around
from .joining import Chain, levels
from .network import EndNetwork
from .shared import (
    AT_ANY_DEPOT,
    AT_OWN_DEPOT,
    CELL_SHIFT,
    FEWEST_STRINGS,
    LEAST_GAIN,
    MOST_ERASED,
    MOST_STRINGS,
    WIDEST,
    JoinSchedule,
    LinkWeights,
    RuinEffort,
    Sites,
)

# The cells of a pass over routes: strings of links are erased near a site.
#
# Routes are listed one after another, each after the depot, and a tour from site 0. Link `p` leads
# from place `p` to the next, and an instance's last link back to its first place.


@dataclass(frozen=True)
class GiantTour:
    """The `site` `[T]` at each of the `places` of an distances's instances."""

    distances: Distances
    site: Tensor
    places: Segments

    @cached_property
    def following(self) -> Tensor:
        return around(self.places, 1)

    @cached_property
    def is_start(self) -> Tensor:
        return self.site == self.places.spread(self.distances.sites.ptr[:-1])

    @cached_property
    def routes(self) -> Segments:
        """The places, grouped by route."""
        starts = positions_of(self.is_start)
        total = self.places.total
        return Segments.between(torch.constant_pad_nd(starts, (0, 1), total), total)

    @cached_property
    def place(self) -> Tensor:
        """`[S]`: each site's first place."""
        every, none = self.places.ranges(self.places.ptr[:-1]), 0 * self.distances.sites.index
        return none.scatter_reduce_(0, self.site, every, "amin", include_self=False)


def strings(rounds: GiantTour, near: Tensor, seed: Tensor) -> tuple[Tensor, Segments]:
    """Return the links that `C` cells erase, ascending in each. `near` `[C, K]` lists sites."""
    distances, routes, places = rounds.distances, rounds.routes, rounds.places

    def draw(key: Tensor, stage: int) -> Tensor:
        return (hashed(staged(key, stage)).double() + 1) / 2

    counts = FEWEST_STRINGS + (draw(seed, 0) * (MOST_STRINGS + 1 - FEWEST_STRINGS)).long()
    longest = 2 + (draw(seed, 1) * (2 * MOST_ERASED // counts - 2)).long()
    reach = (counts * (1 + draw(seed, 2) * (WIDEST - 1))).clamp(max=near.shape[1])
    cells = Segments(counts)
    key, is_first = cells.ranges(seed), cells.ranges(0 * seed) == 0
    site = near[cells.index, (draw(key, 3) * cells.spread(reach)).long() * ~is_first]
    owner, place, chance = distances.sites.index[site], rounds.place[site], draw(key, 4) + is_first
    anywhere = places.ptr[owner] + (draw(key, 5) * places.sizes[owner]).long()
    route = routes.index[anywhere.where(chance < AT_ANY_DEPOT, place)]
    first, end = routes.ptr[route], routes.ptr[route + 1]
    at_depot = first.where(draw(key, 6) < 0.5, end)
    place = at_depot.where(chance < AT_ANY_DEPOT + AT_OWN_DEPOT, place)
    is_path = site.new_tensor([each.is_path for each in distances.members])
    end = end - is_path[owner]
    length = (1 + (draw(key, 7) * cells.spread(longest)).long()).minimum(end - first)
    start = (place - (draw(key, 8) * (length + 1)).long()).clamp(first, end - length)

    links = Segments(length * (cells.cumsum(length) - length < MOST_ERASED))
    erased = (links.spread(cells.index) * places.total + links.ranges(start)).unique()
    return erased % places.total, Segments.of(erased // places.total, cells.count)


def left_over(
    rounds: GiantTour,
    erased: Tensor,
    cells: Segments,
    points: Tensor,
    seed: Tensor,
    must_join: Tensor,
) -> tuple[Fragments, Tensor]:
    """Return what is left of the routes of each cell, and the place `[M]` of each end.

    `points` are those of the sites, and `must_join` has an entry for each instance.
    """
    distances, routes = rounds.distances, rounds.routes
    owner, is_depot = rounds.places.index[erased], rounds.is_start
    has_depot, is_directed = distances.has_depot[owner], distances.is_directed[owner]
    # What lies between two erased links is one fragment, or two if the depot lies between.
    head, tail = rounds.following[erased], erased[around(cells, 1)]
    is_whole = ~has_depot | (~is_depot[head] & (routes.index[head] == routes.index[tail]))
    is_whole &= ~has_depot | (head <= tail)
    has_rest, has_opening = ~is_whole & ~is_depot[head], ~is_whole & ~is_depot[tail]
    is_lone = is_whole & (head == tail)
    demand = distances.demand[rounds.site]
    load_to = routes.cumsum(demand)
    until = tail.where(is_whole, routes.ptr[routes.index[head] + 1] - 1)
    of_head = load_to[until] - load_to[head] + demand[head]
    of_tail = of_head.where(is_whole, load_to[tail])

    depot, never = rounds.places.ptr[owner], torch.zeros_like(is_whole)
    exists = [is_whole | has_rest, has_rest, has_opening, (is_whole & ~is_lone) | has_opening]
    at = positions_of(torch.stack(exists, 1).view(-1))

    def of_ends(*four: Tensor) -> Tensor:
        """Take the values of the head, of the depot after it and before the tail, and the tail."""
        return torch.stack(four, 1).take(at)

    place, step = of_ends(head, depot, depot, tail), torch.ones_like(head)
    mate = torch.arange(len(at), device=at.device) + of_ends(step * ~is_lone, -step, step, -step)
    stops = Stops(
        distances,
        site=rounds.site[place],
        load=of_ends(of_head, of_head, of_tail, of_tail),
        can_leave=of_ends(is_lone | ~is_directed, never, never, ~never),
        can_enter=of_ends(~never, never, never, ~is_directed),
        must_join=must_join[owner[at // 4]],
    )
    ends = Segments(torch.searchsorted(at, 4 * cells.ptr).diff(), len(at))
    return Fragments.of_stops(stops, points[stops.site], ends, mate, seed), place


# A pass over routes or a tour: erase strings of links, join again, keep the better.


#: The twin joins this many batches of cells in a pass. A batch has a cell for so many sites.
_BATCHES, _SITES_PER_CELL, _FEWEST_CELLS, _MOST_CELLS = 2, 4, 16, 1 << 14
Link = tuple[int, int]


def reroute(
    sites: Sites,
    near: np.ndarray,
    order: np.ndarray,
    network: EndNetwork,
    weights: LinkWeights | None,
    schedule: JoinSchedule,
    effort: RuinEffort,
    seed: int,
    deadline: float,
) -> tuple[np.ndarray, int]:
    """Return routes that are no worse than `order`, each after site 0, and the links scored.

    Too many routes are worse than any length. With the network's `weights` the kernel takes one
    cell after another. The twin takes batches of them, fewer in all, and makes no detours.
    """
    if weights is not None:
        from ...ops import graph_kernels as basics
        from . import ruin_and_recreate_kernels as kernel

        when = basics.CLOCK, deadline
        return kernel.reroute(weights, schedule, sites, near, order, effort, seed, *when)
    distances, scored = Distances([sites], network.score.weight.device), 0
    count = int(np.clip(len(near) // _SITES_PER_CELL, _FEWEST_CELLS, _MOST_CELLS))
    for number in np.arange(_BATCHES * count).reshape(_BATCHES, count):
        if time.monotonic() < deadline:
            centres = np.random.default_rng([seed, number[0]]).integers(len(near), size=count)
            listed, nearby, seeds = (
                torch.from_numpy(x).long().to(distances.demand.device)
                for x in (order, near[centres], seed + (number << CELL_SHIFT))
            )
            cells, work = rejoined(distances, listed, nearby, seeds, network, schedule)
            order, scored = _Routes(sites, order).with_best(cells), scored + work
    return order, scored


def rejoined(
    distances: Distances,
    order: Tensor,
    near: Tensor,
    seed: Tensor,
    network: EndNetwork,
    schedule: JoinSchedule,
) -> tuple[list[tuple[float, list[Link], list[Link]]], int]:
    """Return each cell's growth in cost, old links and new links; and the links scored in all."""
    (sites,) = distances.members
    rounds = GiantTour(distances, order, Segments(order.new_tensor([len(order)])))
    erased, cells = strings(rounds, near, seed)
    must_join = ~distances.has_depot | (rounds.routes.count > sites.vehicles)
    points = distances.demand.new_zeros(len(distances.demand), 1)
    first, _ = left_over(rounds, erased, cells, points, seed, must_join)
    assert first.stops is not None
    joins, work = [], 0
    for level in levels(first, network, schedule):
        joins.append(level.ports // 2)
        work += len(level.fine.scores)
    made, stops, size = torch.cat(joins), first.stops, first.ends.total
    left, entered = (each.bincount(minlength=size) for each in made.T)
    free = stops.is_open * (1 + (first.mate == first.rows)) - left - entered
    leaving = (stops.can_leave.long() - left).where(stops.is_directed, free)
    tails, heads = (first.rows.repeat_interleave(each) for each in (leaving, free - leaving))
    if sites.has_depot:
        ends = torch.cat([made[:, 0], tails, heads])
        a = torch.cat([stops.site[made[:, 0]], stops.site[tails], 0 * heads])
        b = torch.cat([stops.site[made[:, 1]], 0 * tails, stops.site[heads]])
    else:
        closing = torch.stack([tails, heads], 1) if sites.legs.is_directed else tails.view(-1, 2)
        made = torch.cat([made, closing])
        ends, (a, b) = made[:, 0], stops.site[made].T
    old = cells.index, order[erased], order[rounds.following[erased]]
    links: list[list[list[Link]]] = [[[] for _ in seed] for _ in range(2)]
    costs = distances.demand.new_zeros(2, len(seed))
    for side, (cell, tail, head) in enumerate((old, (first.ends.index[ends], a, b))):
        costs[side].index_add_(0, cell, distances.costs(tail, head))
        for number, one, other in torch.stack([cell, tail, head], 1).tolist():
            links[side][number].append((one, other))
    growth = (costs[1] - costs[0]) * ((costs[1] - costs[0]).abs() > LEAST_GAIN * costs[0])
    return list(zip(growth.tolist(), *links)), work


class _Routes:
    """Routes as lists, on the host. Cells were joined side by side, so they may not all fit."""

    def __init__(self, sites: Sites, order: np.ndarray) -> None:
        self.sites, self.routes = sites, list[list[int]]()
        self.route_of: dict[int, int] = {}
        self._add([each.tolist() for each in np.split(order, np.flatnonzero(order == 0))[1:]])
        self.count = len(self.routes)

    def with_best(self, cells: list[tuple[float, list[Link], list[Link]]]) -> np.ndarray:
        for growth, old, new in sorted(cells):
            is_over = self.count > self.sites.vehicles
            if growth >= 0 and not is_over:
                break
            numbers = {self.route_of[max(link)] for link in old}
            before = [self.routes[number] for number in numbers]
            if (after := self._relinked(before, old, new)) is None:
                continue
            more = len(after) - len(before)
            packing = sum(self._loads(after) ** 2) - sum(self._loads(before) ** 2)
            fits = self.count + more <= self.sites.vehicles
            if fits or (is_over and (more, -packing, growth) < (0, 0, 0)):
                for number in numbers:
                    self.routes[number] = []
                self._add(after)
                self.count += more
        return np.array([site for route in self.routes for site in route], np.int64)

    def _add(self, routes: list[list[int]]) -> None:
        for route in routes:
            self.route_of |= dict.fromkeys(route, len(self.routes))
            self.routes.append(route)

    def _loads(self, routes: list[list[int]]) -> np.ndarray:
        return np.array([self.sites.demand[route].sum() for route in routes])

    def _relinked(
        self, routes: list[list[int]], old: list[Link], new: list[Link]
    ) -> list[list[int]] | None:
        """Return the routes with the `new` links for the `old`, if that is still feasible."""
        ahead: dict[int, list[int]] = defaultdict(list)
        ways = (1,) if self.sites.legs.is_directed else (1, -1)
        present = [link for route in routes for link in zip(route, [*route[1:], 0])]
        for tail, head in (link[::way] for link in present + new for way in ways):
            ahead[tail].append(head)
        for tail, head in (link[::way] for link in old for way in ways):
            if head not in ahead[tail]:
                return None
            ahead[tail].remove(head)
        found = []
        while ahead[0]:
            route = [0]
            while True:
                site = ahead[route[-1]].pop()
                if not self.sites.legs.is_directed:
                    ahead[site].remove(route[-1])
                if not site:
                    break
                route.append(site)
            is_backward = self.sites.is_path and route[1] == routes[0][-1]
            found.append([0, *route[:0:-1]] if is_backward else route)
        is_feasible = not any(ahead.values()) and self._loads(found).max() <= self.sites.capacity
        return found if is_feasible else None


# A pass over routes, or over a tour by its costs: strings of links are erased and joined again.


_SCHEDULE = JoinSchedule(share=0.4, noise=1.5, sure=4.5)
#: A pass has a cell at every so many sites; in a small instance, so many at each, up to a number.
_STRIDE, _CELLS_PER_SITE, _SMALL_PASS = 5, 16, 6000
#: Detours start once each site has had the first number of cells, and grow up to the second.
_FIRST_DETOURS, _FULL_DETOURS = 60, 2500
#: The share of the centres at which one starts, at most; its patience at first, and in the end.
_DETOURS, _PATIENCE = 0.7, (35, 120)
#: The work on a cell, counted in edges visited.
_WORK = 20_000
_MOST_SEED = 2**60


class RuinAndRecreate(Resplit):
    """The network joins each cell anew, with noise, and the result is kept if it is no longer."""

    def __init__(self, engine: Engine, jobs: Sequence[Job], seed: int, limits: Limits) -> None:
        super().__init__(engine, jobs, seed, limits)
        merge, seen = engine.merge, [job.seen for job in jobs]
        assert isinstance(merge, Chain)
        self._costed = [
            (owner, each)
            for owner, each in enumerate(seen)
            if isinstance(each, Costed) and len(each.sites.demand) > 2 + each.sites.is_path
        ]
        self._near: dict[int, np.ndarray] = {}
        #: Routes that are still too many. They may be longer than the answer, yet nearer to valid.
        self._too_many: dict[int, np.ndarray] = {}
        if self._costed:
            self._network, self._schedule = merge.network_for(True), merge.adapted(_SCHEDULE)
            self._weights = self._network.for_kernel()

    def shortest_pass(self, first_answer: float, last_pass: float) -> float:
        return 0.0 if self._costed and self._weights is not None else last_pass

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        proposals = list(answers)

        def job(first: int, end: int) -> None:
            for owner, seen in self._costed[first:end]:
                proposals[owner] = self._improved(owner, seen, answers[owner], number)

        if self._costed and self._weights is not None:
            cells = [_effort(len(seen), number).cells for _, seen in self._costed]
            side_by_side(job, _WORK * np.cumsum([0, *cells]))
        else:
            job(0, len(self._costed))
        return proposals

    def _improved(self, owner: int, seen: Costed, answer: np.ndarray, number: int) -> np.ndarray:
        if owner not in self._near:
            self._near[owner] = near_sites(seen.sites)
        near, order = self._near[owner], self._too_many.pop(owner, None)
        order = seen.sites_of(answer) if order is None else order
        joining = self._network, self._weights, self._schedule
        seed, effort = int(self.rngs[owner].integers(_MOST_SEED)), _effort(len(near), number)
        order, scored = reroute(seen.sites, near, order, *joining, effort, seed, self.deadline)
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
