"""A pass over routes or a tour: erase strings of links, join again, keep the better."""

import time
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from .join import levels
from .kernels.shared_tours import CELL_SHIFT, LEAST_GAIN, Effort, JoinSchedule, LinkWeights, Sites
from .legs import Atlas
from .link_network import EndNetwork
from .segments import Segments
from .strings import Rounds, left_over, strings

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
    effort: Effort,
    salt: int,
    deadline: float,
) -> tuple[np.ndarray, int]:
    """Return routes that are no worse than `order`, each after site 0, and the links scored.

    Too many routes are worse than any length. With the network's `weights` the kernel takes one
    cell after another. The twin takes batches of them, fewer in all, and makes no detours.
    """
    if weights is not None:
        from .kernels import basics
        from .kernels import reroute as kernels

        when = basics.CLOCK, deadline
        return kernels.reroute(weights, schedule, sites, near, order, effort, salt, *when)
    atlas, scored = Atlas([sites], network.score.weight.device), 0
    count = int(np.clip(len(near) // _SITES_PER_CELL, _FEWEST_CELLS, _MOST_CELLS))
    for number in np.arange(_BATCHES * count).reshape(_BATCHES, count):
        if time.monotonic() < deadline:
            seeds = np.random.default_rng([salt, number[0]]).integers(len(near), size=count)
            listed, nearby, salts = (
                torch.from_numpy(x).long().to(atlas.demand.device)
                for x in (order, near[seeds], salt + (number << CELL_SHIFT))
            )
            cells, work = rejoined(atlas, listed, nearby, salts, network, schedule)
            order, scored = _Routes(sites, order).with_best(cells), scored + work
    return order, scored


def rejoined(
    atlas: Atlas,
    order: Tensor,
    near: Tensor,
    salt: Tensor,
    network: EndNetwork,
    schedule: JoinSchedule,
) -> tuple[list[tuple[float, list[Link], list[Link]]], int]:
    """Return each cell's growth in cost, old links and new links; and the links scored in all."""
    (sites,) = atlas.members
    rounds = Rounds(atlas, order, Segments(order.new_tensor([len(order)])))
    erased, cells = strings(rounds, near, salt)
    must_join = ~atlas.has_depot | (rounds.routes.count > sites.vehicles)
    points = atlas.demand.new_zeros(len(atlas.demand), 1)
    first, _ = left_over(rounds, erased, cells, points, salt, must_join)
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
    links: list[list[list[Link]]] = [[[] for _ in salt] for _ in range(2)]
    costs = atlas.demand.new_zeros(2, len(salt))
    for side, (cell, tail, head) in enumerate((old, (first.ends.index[ends], a, b))):
        costs[side].index_add_(0, cell, atlas.costs(tail, head))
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
