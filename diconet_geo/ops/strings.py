"""The cells of a pass over routes: strings of links are erased near a site.

Routes are listed one after another, each after the depot, and a tour from site 0. Link `p` leads
from place `p` to the next, and an instance's last link back to its first place.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .fragments import Fragments, Stops
from .kernels.shared_tours import (
    AT_ANY_DEPOT,
    AT_OWN_DEPOT,
    FEWEST_STRINGS,
    MOST_ERASED,
    MOST_STRINGS,
    WIDEST,
)
from .legs import Atlas
from .noise import hashed, salted
from .rings import around
from .segments import Segments, positions_of


@dataclass(frozen=True)
class Rounds:
    """The `site` `[T]` at each of the `places` of an atlas's instances."""

    atlas: Atlas
    site: Tensor
    places: Segments

    @cached_property
    def following(self) -> Tensor:
        return around(self.places, 1)

    @cached_property
    def is_start(self) -> Tensor:
        return self.site == self.places.spread(self.atlas.sites.ptr[:-1])

    @cached_property
    def routes(self) -> Segments:
        """The places, grouped by route."""
        starts = positions_of(self.is_start)
        total = self.places.total
        return Segments.between(torch.constant_pad_nd(starts, (0, 1), total), total)

    @cached_property
    def place(self) -> Tensor:
        """`[S]`: each site's first place."""
        every, none = self.places.ranges(self.places.ptr[:-1]), 0 * self.atlas.sites.index
        return none.scatter_reduce_(0, self.site, every, "amin", include_self=False)


def strings(rounds: Rounds, near: Tensor, salt: Tensor) -> tuple[Tensor, Segments]:
    """Return the links that `C` cells erase, ascending in each. `near` `[C, K]` lists sites."""
    atlas, routes, places = rounds.atlas, rounds.routes, rounds.places

    def draw(key: Tensor, stage: int) -> Tensor:
        return (hashed(salted(key, stage)).double() + 1) / 2

    counts = FEWEST_STRINGS + (draw(salt, 0) * (MOST_STRINGS + 1 - FEWEST_STRINGS)).long()
    longest = 2 + (draw(salt, 1) * (2 * MOST_ERASED // counts - 2)).long()
    reach = (counts * (1 + draw(salt, 2) * (WIDEST - 1))).clamp(max=near.shape[1])
    cells = Segments(counts)
    key, is_first = cells.ranges(salt), cells.ranges(0 * salt) == 0
    site = near[cells.index, (draw(key, 3) * cells.spread(reach)).long() * ~is_first]
    owner, place, chance = atlas.sites.index[site], rounds.place[site], draw(key, 4) + is_first
    anywhere = places.ptr[owner] + (draw(key, 5) * places.sizes[owner]).long()
    route = routes.index[anywhere.where(chance < AT_ANY_DEPOT, place)]
    first, end = routes.ptr[route], routes.ptr[route + 1]
    at_depot = first.where(draw(key, 6) < 0.5, end)
    place = at_depot.where(chance < AT_ANY_DEPOT + AT_OWN_DEPOT, place)
    is_path = site.new_tensor([each.is_path for each in atlas.members])
    end = end - is_path[owner]
    length = (1 + (draw(key, 7) * cells.spread(longest)).long()).minimum(end - first)
    start = (place - (draw(key, 8) * (length + 1)).long()).clamp(first, end - length)

    links = Segments(length * (cells.cumsum(length) - length < MOST_ERASED))
    erased = (links.spread(cells.index) * places.total + links.ranges(start)).unique()
    return erased % places.total, Segments.of(erased // places.total, cells.count)


def left_over(
    rounds: Rounds, erased: Tensor, cells: Segments, points: Tensor, salt: Tensor, must_join: Tensor
) -> tuple[Fragments, Tensor]:
    """Return what is left of the routes of each cell, and the place `[M]` of each end.

    `points` are those of the sites, and `must_join` has an entry for each instance.
    """
    atlas, routes = rounds.atlas, rounds.routes
    owner, is_depot = rounds.places.index[erased], rounds.is_start
    has_depot, is_directed = atlas.has_depot[owner], atlas.is_directed[owner]
    # What lies between two erased links is one fragment, or two if the depot lies between.
    head, tail = rounds.following[erased], erased[around(cells, 1)]
    is_whole = ~has_depot | (~is_depot[head] & (routes.index[head] == routes.index[tail]))
    is_whole &= ~has_depot | (head <= tail)
    has_rest, has_opening = ~is_whole & ~is_depot[head], ~is_whole & ~is_depot[tail]
    is_lone = is_whole & (head == tail)
    demand = atlas.demand[rounds.site]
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
        atlas,
        site=rounds.site[place],
        load=of_ends(of_head, of_head, of_tail, of_tail),
        can_leave=of_ends(is_lone | ~is_directed, never, never, ~never),
        can_enter=of_ends(~never, never, never, ~is_directed),
        must_join=must_join[owner[at // 4]],
    )
    ends = Segments(torch.searchsorted(at, 4 * cells.ptr).diff(), len(at))
    return Fragments.of_stops(stops, points[stops.site], ends, mate, salt), place
