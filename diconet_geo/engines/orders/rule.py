"""The rule for tours and routes: the hierarchy that `Chain` grows."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from ...core.parts import GrowingRule, Level, hierarchy_of
from ...core.run import Run
from ...data.cells import Cells, Packed
from ...data.hierarchy import Hierarchy
from ...ops.segments import Segments
from .distances import Costed, distances_of
from .fragments import CostedEnds, Fragments, around, places
from .joining import Chain, levels, sweep
from .shared import POOLED, JoinSchedule

#: Routes are begun far from the depot, as by Clarke and Wright, so that what is left lies near it.
_BY_COST = JoinSchedule(share=0.2, noise=0.1, savings=1.0)
_IN_A_SWEEP = _BY_COST._replace(share=0.5, turns=5)
_SWEPT_LEVELS = 6


class BottomUp(GrowingRule):
    """Every element starts as a fragment, and is tagged with its place in the answer."""

    def network(self) -> nn.Module:
        return nn.Identity()

    def grow(self, run: Run, merge: Chain) -> Hierarchy:
        batch, instances, seen = run.batch, run.batch.instances, run.batch.members[0]
        first = first_fragments(batch)
        is_swept = isinstance(seen, Costed) and seen.is_swept and merge.rescore
        grown, ports, routes, place = (_swept if is_swept else _merged)(first, run, merge)
        if first.instances.total < instances.total:
            assert grown[0].state is not None
            is_path = first.instances.sizes < instances.sizes
            leaves = grown[0].state[first.fragment]
            grown.insert(0, Level(instances, first.fragment, is_path, leaves))
        route = torch.arange(routes.total, device=place.device)
        if first.stops is not None:
            for level in reversed(grown):
                route = level.hand_down(route)
            place = _oriented(place, ports // 2, route, routes, instances, first.stops)
            place = _opened(place, batch, first.stops)
        if routes.total > routes.count:
            assert grown[-1].state is not None
            state = scatter(grown[-1].state, grown[-1].parent, 0, routes.total, "mean")
            grown.append(Level(routes, routes.index, routes.sizes > 1, state))
        return hierarchy_of(grown, place)


class _Grown(NamedTuple):
    """The `levels` up to the `routes`, the `ports` joined, and each element's `place` in them."""

    levels: list[Level]
    ports: Tensor
    routes: Segments
    place: Tensor


def _merged(first: Fragments, run: Run, merge: Chain) -> _Grown:
    by_cost, grown, joins = first.stops is not None, list[Level](), []
    schedule = merge.adapted(_BY_COST if by_cost else merge.first_schedule)
    for level in levels(first, merge.network_for(by_cost), schedule):
        fine, last = level.fine, level.coarse
        subtrees, links = fine.fragments.instances, fine.links.instances
        run.note_work(torch.arange(links.count, device=first.mate.device), links.sizes, links.total)
        joins.append(level.ports)
        if len(level.ports) or not grown:
            is_active = last.instances.sizes < subtrees.sizes
            grown.append(Level(subtrees, level.parent, is_active, fine.embedding))
        run.limits.enforce("depth", len(grown))
    ports = torch.cat(joins)
    return _Grown(
        grown, ports, last.instances, _placed(first, ports, last.closing_ports(), last.instances)
    )


def _swept(first: Fragments, run: Run, merge: Chain) -> _Grown:
    """A sweep has many small levels. In the hierarchy they are gathered into a few."""
    size, joins, finished = first.ends.total, [], []
    state = first.points.new_zeros(size, POOLED, dtype=torch.float32)
    for level, ports in sweep(
        first, merge.network_for(True), merge.adapted(_IN_A_SWEEP), run.deadline
    ):
        band, links = level.fine.fragments, level.fine.links.instances
        run.note_work(0 * links.sizes, links.sizes, links.total)
        state[band.city] = level.fine.embedding[band.fragment]
        joins.append(level.ports)
        finished.append(ports)
    ports, closing = torch.cat(joins), torch.cat(finished)
    routes = Segments(closing.new_tensor([len(closing)]))
    place = _placed(first, ports, closing, routes)
    is_start, subtree, grown = torch.ones_like(place), first.rows, []
    for made in ports.tensor_split(_SWEPT_LEVELS):
        subtrees = Segments(place.new_tensor([len(state)]))
        above = is_start.index_fill_(0, place[made // 2].amax(1), 0).cumsum(0)[place] - 1
        parent = above.new_empty(len(state)).index_put_((subtree,), above)
        grown.append(Level(subtrees, parent, place.new_tensor([len(made)]) > 0, state))
        subtree, state = above, scatter(state, parent, 0, reduce="mean")
    return _Grown(grown, ports, routes, place)


def _placed(first: Fragments, ports: Tensor, closing: Tensor, routes: Segments) -> Tensor:
    """Return each element's place, with each instance's `routes` in a ring, in their order."""
    ports = torch.cat([ports, torch.stack([closing[:, 0], closing[around(routes, 1), 1]], 1)])
    return places(first.given_partners().index_put_((ports,), ports.flip(1)), first.ends)


def first_fragments(batch: Packed) -> Fragments:
    """A path is a tour in which the link from its last element to its first is given."""
    roots, instances = Cells.roots(batch), batch.instances
    first = instances.ptr[:-1]
    is_path = batch.joined([np.array([each.is_path for each in batch.members])])
    last = first + is_path * (instances.sizes - 1)
    mate = roots.elements.index_copy(0, first, last).index_copy_(0, last, first)
    if not isinstance(batch.members[0], Costed):
        return Fragments.of(roots.values, instances, mate, batch.seed)
    distances = distances_of(batch.members, batch.device)
    site = instances.ranges(distances.sites.ptr[:-1])
    is_open = torch.ones_like(mate, dtype=torch.bool)
    is_open[first] = ~distances.has_depot
    can_leave, can_enter, is_one_way = is_open.clone(), is_open, is_path & distances.is_directed
    can_leave[last] &= ~is_one_way
    can_enter[first] &= ~is_one_way
    must_join = instances.spread(~distances.has_depot)
    stops = CostedEnds(distances, site, distances.demand[site], can_leave, can_enter, must_join)
    return Fragments.of_stops(stops, batch.values, instances, mate, batch.seed)


def _oriented(
    place: Tensor,
    joins: Tensor,
    route: Tensor,
    routes: Segments,
    instances: Segments,
    stops: CostedEnds,
) -> Tensor:
    """Return the places with each route the right way round, and a place for the depot before it.

    `route` `[N]` is each element's. The depot is the first of an instance's `routes`.
    """
    size, has_depot = instances.spread(instances.sizes), stops.distances.has_depot[stops.owner]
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


def _opened(place: Tensor, batch: Packed, stops: CostedEnds) -> Tensor:
    """Return the places once each path with a free end has lost the longest link that it may."""
    for seen, first in zip(batch.members, batch.instances.ptr.tolist()):
        if isinstance(seen, Costed) and any(seen.free_ends):
            own, size = place[first : first + len(seen)], len(seen)
            order = stops.site[first + own.argsort()]
            if all(seen.free_ends):
                own.sub_(stops.distances.costs(order.roll(1), order).argmax()).remainder_(size)
            elif seen.free_ends[0]:
                own.neg_().add_(size - 1)
    return place
