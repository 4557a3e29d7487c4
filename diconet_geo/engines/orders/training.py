"""Learning from example tours or routes: which links between fragments do they take?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import Data

from ...data.cells import Elements
from ...ops.segments import Segments, positions_of
from ...ops.shared import hashed, staged
from ...solver.engine import as_answer
from ...training.objectives import Loss, Muon, Objective
from .distances import NEAR, Costed, Distances, distances_of, near_sites
from .fragments import CostedEnds, Fragments, around, mates
from .joining import scored, surest
from .shared import JoinSchedule

#: Levels of the merge that one step goes up. Each makes a random share of the joins still needed.
_LEVELS = 3
_SHARES = (0.25, 0.75)
_TURNS = 6
#: How often a tour is erased whole, as for a first merge, and how often around its long edges.
#: Otherwise it is erased in one patch.
_WHOLE, _AT_LONG_EDGES = 0.25, 0.25
#: The share of a tour's cities in a patch, and how many times longer than wide it may be.
_PATCH_SHARES = (0.35, 0.9)
_SLENDEREST = 8.0
#: The share of a tour's cities around its long edges, and how many are taken at each end of one.
_LONG_EDGE_SHARES = (0.15, 0.7)
_WIDTHS = (1, 1, 3, 6, 10)
#: By costs, an example gives this many cells of strings, and now and then is erased whole.
_CELLS, _WHOLE_BY_COST = 7, 0.06


class TourLinks(Objective):
    """`Chain` rebuilds an erased part of the target, and is told which of its links are right.

    From level to level it joins the right links that it is surest of, so it learns on the
    fragments that its own order of joining leaves, and the gradient reaches their embeddings.
    """

    taught = True
    merge_optimizer = Muon

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        seeds = self.seeds(len(seen) + 1)
        rng, losses = np.random.default_rng(seeds.numpy()[-1]), []
        for by_cost, erase in ((False, self._erased), (True, self._cut)):
            if own := [i for i, each in enumerate(seen) if isinstance(each, Costed) == by_cost]:
                targets = [self._target(instances[i]) for i in own]
                left = erase(targets, [seen[i] for i in own], seeds[own], rng)
                losses += self._rebuilt(self.engine.merge, *left, rng)
        loss = torch.stack(losses).mean()
        return Loss(loss, loss.detach(), loss.new_zeros(()), loss.new_full((), _LEVELS))

    def _rebuilt(
        self,
        merge: Any,
        fragments: Fragments,
        place: Tensor,
        following: Tensor,
        rng: np.random.Generator,
    ) -> list[Tensor]:
        """Return the loss of each level. The ends are at `place`, and `following` leads on."""
        network, losses = merge.network_for(fragments.stops is not None), []
        schedule = JoinSchedule(1.0, 0.0, neighbours=merge.neighbours)
        for level in range(_LEVELS):
            fragments, links, scores, embedding = scored(fragments, network, schedule)
            a, b = place[fragments.city[links.a]], place[fragments.city[links.b]]
            is_reversed = following[b] == a
            if fragments.stops is not None:
                is_reversed &= ~fragments.stops.is_directed[links.a]
            is_right = (following[a] == b) | is_reversed
            total = binary_cross_entropy_with_logits(scores, is_right.float(), reduction="sum")
            losses.append(total / max(len(scores), 1))
            if level < _LEVELS - 1:
                share = torch.from_numpy(rng.uniform(*_SHARES, fragments.ends.count))
                count = (share.to(scores.device) * links.instances.sum(is_right)).long()
                best = surest(links, scores.detach().masked_fill(~is_right, -torch.inf), count)
                joins = links.a[best], links.b[best], scores[best]
                fragments, _, _ = fragments.joined(*joins, _TURNS, embedding)
        return losses

    def _cut(
        self,
        targets: Sequence[np.ndarray],
        seen: Sequence[Elements],
        seed: Tensor,
        rng: np.random.Generator,
    ) -> tuple[Fragments, Tensor, Tensor]:
        """Return what `_rebuilt` takes, for cells of routes or of tours by their costs."""
        batch, costed = self.engine.begin(seen, seed).batch, cast(Sequence[Costed], seen)
        distances = distances_of(seen, batch.device)
        firsts = np.cumsum([0, *(len(each.sites.demand) for each in costed)])
        orders = [each.sites_of(target) + at for each, target, at in zip(costed, targets, firsts)]
        places = Segments(batch.joined([np.array([len(each) for each in orders])]))
        tour = GiantTour(distances, batch.joined(orders), places)
        near = [rng.choice(near_sites(each.sites), _CELLS) + at for each, at in zip(costed, firsts)]
        near = [each[:, np.arange(NEAR) % each.shape[1]].astype(np.int64) for each in near]
        seeds = batch.joined([rng.integers(2**28, size=(_CELLS + 1) * len(seen)) << _CELL_SHIFT])
        erased, cells = strings(tour, batch.joined(near), seeds[: _CELLS * len(seen)])
        is_whole = rng.random(len(seen)) < _WHOLE_BY_COST
        counts = np.array([len(order) - e.sites.is_path for order, e in zip(orders, costed)])
        whole = Segments(batch.joined([counts[is_whole]]))
        erased = torch.cat([erased, whole.ranges(places.ptr[:-1][batch.joined([is_whole])])])
        cells = Segments(torch.cat([cells.sizes, whole.sizes]))
        element = distances.sites.ranges(0 * batch.seed).minimum(
            distances.sites.spread(batch.instances.sizes - 1)
        )
        points = batch.values[element + distances.sites.spread(batch.instances.ptr[:-1])]
        left = left_over(tour, erased, cells, points, seeds[: cells.count], ~distances.has_depot)
        return *left, tour.following

    def _erased(
        self,
        targets: Sequence[np.ndarray],
        seen: Sequence[Elements],
        seed: Tensor,
        rng: np.random.Generator,
    ) -> tuple[Fragments, Tensor, Tensor]:
        """Return what `_rebuilt` takes, for tours in a plane."""
        batch = self.engine.begin(seen, seed).batch
        tours = [each.elements_of(target) for each, target in zip(seen, targets)]
        rings = batch.instances
        points = batch.values[batch.joined(tours) + rings.spread(rings.ptr[:-1])]
        erased = batch.joined([_erasure(each, tour, rng) for each, tour in zip(seen, tours)])
        erased_before = erased[around(rings, -1)]
        at = positions_of(erased | erased_before)
        ends = Segments(torch.searchsorted(at, rings.ptr).diff(), len(at))
        mate = mates(ends, ~erased_before[at], ~erased[at])
        fragments = Fragments.of(points[at], ends, mate, batch.seed)
        return fragments, fragments.city, around(ends, 1)

    def _target(self, instance: Data) -> np.ndarray:
        task = self.engine.task
        target = task.checked_target(instance)
        if problem := task.check(instance, as_answer(target)):
            raise ValueError(f"the target is not a valid answer: {problem}")
        return target


def _erasure(seen: Elements, tour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `[m]`: whether the edge from each place of `tour` to the next is erased."""
    points, kind = seen.values[tour] @ [1, 1j], rng.random()
    choose = _at_long_edges if kind < _AT_LONG_EDGES else _patch
    inside = choose(points, rng)
    erased = inside & np.roll(inside, -1)
    if kind > 1 - _WHOLE or not erased[: len(tour) - seen.is_path].any():
        erased[:] = True
    erased[-1] &= not seen.is_path
    return erased


def _patch(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of the complex `points` in a random ellipse."""
    turned = (points - rng.choice(points)) * np.exp(2j * np.pi * rng.random())
    distance = np.hypot(turned.real, turned.imag * _SLENDEREST ** (rng.random() ** 2))
    return distance <= np.sort(distance)[int(rng.uniform(*_PATCH_SHARES) * len(points))]


def _at_long_edges(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of the complex `points` of a tour that are near the ends of its long edges."""
    size, width = len(points), min(int(rng.choice(_WIDTHS)), len(points))
    length = np.abs(points - np.roll(points, -1)) * rng.lognormal(0, 0.5, size)
    longest = np.argsort(-length)[: int(rng.uniform(*_LONG_EDGE_SHARES) * size / (width + 1)) + 1]
    plane = np.stack([points.real, points.imag], 1)
    inside = np.zeros(size, bool)
    inside[KDTree(plane).query(plane[np.append(longest, (longest + 1) % size)], width)[1]] = True
    return inside


# By costs, a cell erases a few strings of links near one site.


#: The fewest and the most strings that a cell erases, and the most links in them all.
_FEWEST_STRINGS, _MOST_STRINGS, _MOST_ERASED = 2, 7, 24
#: A cell's strings lie at this many nearest sites for each string, at most.
_WIDEST = 5.0
#: How often a string is moved to the start or the end of its route, and to any route's.
_AT_OWN_DEPOT, _AT_ANY_DEPOT = 0.08, 0.04
#: The seeds of two cells are further apart than a cell has ends.
_CELL_SHIFT = 32


@dataclass(frozen=True)
class GiantTour:
    """The `site` `[T]` at each of the `places` of some instances.

    Routes are listed one after another, each after the depot, and a tour from site 0. Link `p`
    leads from place `p` to the next, and an instance's last link back to its first place.
    """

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


def strings(tour: GiantTour, near: Tensor, seed: Tensor) -> tuple[Tensor, Segments]:
    """Return the links that `C` cells erase, ascending in each. `near` `[C, K]` lists sites."""
    distances, routes, places = tour.distances, tour.routes, tour.places

    def draw(key: Tensor, stage: int) -> Tensor:
        return (hashed(staged(key, stage)).double() + 1) / 2

    counts = _FEWEST_STRINGS + (draw(seed, 0) * (_MOST_STRINGS + 1 - _FEWEST_STRINGS)).long()
    longest = 2 + (draw(seed, 1) * (2 * _MOST_ERASED // counts - 2)).long()
    reach = (counts * (1 + draw(seed, 2) * (_WIDEST - 1))).clamp(max=near.shape[1])
    cells = Segments(counts)
    key, is_first = cells.ranges(seed), cells.ranges(0 * seed) == 0
    site = near[cells.index, (draw(key, 3) * cells.spread(reach)).long() * ~is_first]
    owner, place, chance = distances.sites.index[site], tour.place[site], draw(key, 4) + is_first
    anywhere = places.ptr[owner] + (draw(key, 5) * places.sizes[owner]).long()
    route = routes.index[anywhere.where(chance < _AT_ANY_DEPOT, place)]
    first, end = routes.ptr[route], routes.ptr[route + 1]
    at_depot = first.where(draw(key, 6) < 0.5, end)
    place = at_depot.where(chance < _AT_ANY_DEPOT + _AT_OWN_DEPOT, place)
    is_path = site.new_tensor([each.is_path for each in distances.members])
    end = end - is_path[owner]
    length = (1 + (draw(key, 7) * cells.spread(longest)).long()).minimum(end - first)
    start = (place - (draw(key, 8) * (length + 1)).long()).clamp(first, end - length)

    links = Segments(length * (cells.cumsum(length) - length < _MOST_ERASED))
    erased = (links.spread(cells.index) * places.total + links.ranges(start)).unique()
    return erased % places.total, Segments.of(erased // places.total, cells.count)


def left_over(
    tour: GiantTour,
    erased: Tensor,
    cells: Segments,
    points: Tensor,
    seed: Tensor,
    must_join: Tensor,
) -> tuple[Fragments, Tensor]:
    """Return what is left of the routes of each cell, and the place `[M]` of each end.

    `points` are those of the sites, and `must_join` has an entry for each instance.
    """
    distances, routes = tour.distances, tour.routes
    owner, is_depot = tour.places.index[erased], tour.is_start
    has_depot, is_directed = distances.has_depot[owner], distances.is_directed[owner]
    # What lies between two erased links is one fragment, or two if the depot lies between.
    head, tail = tour.following[erased], erased[around(cells, 1)]
    is_whole = ~has_depot | (~is_depot[head] & (routes.index[head] == routes.index[tail]))
    is_whole &= ~has_depot | (head <= tail)
    has_rest, has_opening = ~is_whole & ~is_depot[head], ~is_whole & ~is_depot[tail]
    is_lone = is_whole & (head == tail)
    demand = distances.demand[tour.site]
    load_to = routes.cumsum(demand)
    until = tail.where(is_whole, routes.ptr[routes.index[head] + 1] - 1)
    of_head = load_to[until] - load_to[head] + demand[head]
    of_tail = of_head.where(is_whole, load_to[tail])

    depot, never = tour.places.ptr[owner], torch.zeros_like(is_whole)
    exists = [is_whole | has_rest, has_rest, has_opening, (is_whole & ~is_lone) | has_opening]
    at = positions_of(torch.stack(exists, 1).view(-1))

    def of_ends(*four: Tensor) -> Tensor:
        """Take the values of the head, of the depot after it and before the tail, and the tail."""
        return torch.stack(four, 1).take(at)

    place, step = of_ends(head, depot, depot, tail), torch.ones_like(head)
    mate = torch.arange(len(at), device=at.device) + of_ends(step * ~is_lone, -step, step, -step)
    stops = CostedEnds(
        distances,
        site=tour.site[place],
        load=of_ends(of_head, of_head, of_tail, of_tail),
        can_leave=of_ends(is_lone | ~is_directed, never, never, ~never),
        can_enter=of_ends(~never, never, never, ~is_directed),
        must_join=must_join[owner[at // 4]],
    )
    ends = Segments(torch.searchsorted(at, 4 * cells.ptr).diff(), len(at))
    return Fragments.of_stops(stops, points[stops.site], ends, mate, seed), place
