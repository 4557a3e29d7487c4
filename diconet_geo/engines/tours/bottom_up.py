"""The rule with no split of its own: the hierarchy is the one that `Chain` grows."""

import numpy as np
import torch
from torch import Tensor, nn

from ...core.levels import Level, hierarchy_of
from ...core.rule import GrowingRule
from ...core.run import Run
from ...data.cells import Cells
from ...data.hierarchy import Hierarchy
from ...data.packed import Packed
from ...ops.fragments import Fragments, Stops
from ...ops.join import levels
from ...ops.kernels.shared_tours import JoinSchedule
from ...ops.rings import around, places
from ...ops.segments import Segments
from .chain import Chain
from .costed import Costed, atlas_of

#: Routes are begun far from the depot, as by Clarke and Wright, so that what is left lies near it.
_BY_COST = JoinSchedule(share=0.2, noise=0.1, savings=1.0)


class BottomUp(GrowingRule):
    """Every element starts as a fragment, and is tagged with its place in the answer."""

    def network(self) -> nn.Module:
        return nn.Identity()

    def grow(self, run: Run, merge: Chain) -> Hierarchy:
        batch, instances = run.batch, run.batch.instances
        first, by_cost = _first_fragments(batch), isinstance(batch.members[0], Costed)
        schedule = merge.adapted(_BY_COST if by_cost else merge.first_schedule)
        partner, joins, grown = first.given_partners(), [], list[Level]()
        owner = torch.arange(instances.count, device=partner.device)
        for fine, last, parent, ports in levels(first, merge.network_for(by_cost), schedule):
            subtrees, links = fine.fragments.instances, fine.links.instances
            run.note_work(owner, links.sizes, links.total)
            partner[ports] = ports.flip(1)
            joins.append(ports // 2)
            if len(ports) or not grown:
                grown.append(
                    Level(subtrees, parent, last.instances.sizes < subtrees.sizes, fine.embedding)
                )
            run.limits.enforce("depth", len(grown))
        routes, ports = last.instances, last.closing_ports()
        ports[:, 1] = ports[around(routes, 1), 1]
        partner[ports] = ports.flip(1)
        if not last.is_finished:
            grown.append(Level(routes, routes.index, routes.sizes > 1, last.pooled))
        if first.instances.total < instances.total:
            assert grown[0].state is not None
            is_path = first.instances.sizes < instances.sizes
            grown.insert(
                0, Level(instances, first.fragment, is_path, grown[0].state[first.fragment])
            )
        place = places(partner, instances)
        if first.stops is not None:
            route = torch.arange(routes.total, device=place.device)
            for level in reversed(grown[: len(grown) - (not last.is_finished)]):
                route = level.hand_down(route)
            place = _oriented(place, torch.cat(joins), route, routes, instances, first.stops)
            place = _opened(place, batch, first.stops)
        return hierarchy_of(grown, place)


def _first_fragments(batch: Packed) -> Fragments:
    """A path is a tour in which the link from its last element to its first is given."""
    roots, instances = Cells.roots(batch), batch.instances
    first, is_path = (
        instances.ptr[:-1],
        batch.joined([np.array([e.is_path for e in batch.members])]),
    )
    last = first + is_path * (instances.sizes - 1)
    mate = roots.elements.index_copy(0, first, last).index_copy_(0, last, first)
    if not isinstance(batch.members[0], Costed):
        return Fragments.of(roots.values, instances, mate, batch.salt)
    atlas = atlas_of(batch.members, batch.device)
    site, is_open = instances.ranges(atlas.sites.ptr[:-1]), torch.ones_like(mate, dtype=torch.bool)
    is_open[first] = ~atlas.has_depot
    can_leave, can_enter, is_one_way = is_open.clone(), is_open, is_path & atlas.is_directed
    can_leave[last] &= ~is_one_way
    can_enter[first] &= ~is_one_way
    must_join = instances.spread(~atlas.has_depot)
    stops = Stops(atlas, site, atlas.demand[site], can_leave, can_enter, must_join)
    return Fragments.of_stops(stops, batch.values, instances, mate, batch.salt)


def _oriented(
    place: Tensor, joins: Tensor, route: Tensor, routes: Segments, instances: Segments, stops: Stops
) -> Tensor:
    """Return the places with each route the right way round, and a place for the depot before it.

    `route` `[N]` is each element's. The depot is the first of an instance's `routes`.
    """
    size, has_depot = instances.spread(instances.sizes), stops.atlas.has_depot[stops.owner]
    a, b = joins.T
    is_against = stops.is_directed[a] & ((place[b] - place[a]) % size[a] != 1)
    is_backward = (
        routes.index.new_zeros(routes.total).index_add_(0, route[a], is_against.long()) > 0
    )
    low, high = (
        torch.zeros_like(routes.index).scatter_reduce_(0, route, place, end, include_self=False)
        for end in ("amin", "amax")
    )
    turned = ((low + high)[route] - place).where(has_depot, -place % size)
    depots_before = (route - instances.spread(routes.ptr[:-1]) - 1).clamp(min=0)
    return turned.where(is_backward[route], place) + depots_before


def _opened(place: Tensor, batch: Packed, stops: Stops) -> Tensor:
    """Return the places once each path with a free end has lost the longest link that it may."""
    for seen, first in zip(batch.members, batch.instances.ptr.tolist()):
        if isinstance(seen, Costed) and any(seen.free_ends):
            own, size = place[first : first + len(seen)], len(seen)
            order = stops.site[first + own.argsort()]
            if all(seen.free_ends):
                own.sub_(stops.atlas.costs(order.roll(1), order).argmax()).remainder_(size)
            elif seen.free_ends[0]:
                own.neg_().add_(size - 1)
    return place
