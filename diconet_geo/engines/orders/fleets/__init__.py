"""Fleets: the search over ordered parts, with routes for parts and a built-in cost.

This module holds the rule, the merge and the passes. `stops` reads an instance, and `pointer`
chooses the links that may be made. `savings` or `search` gives the first answer, and `search`
improves it. Its kernels share the log and the ruin of `parts`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from ....core.networks import Builder
from ....core.parts import Answers, GrowingRule, Level, Merge, Option, hierarchy_of
from ....core.run import Run
from ....data.cells import Cells
from ....data.fleets import Routes
from ....data.hierarchy import Hierarchy
from ....ops.dispatch import each_of
from ....ops.segments import Segments
from ....settings import Settings
from ....solver.resplit import Resplit
from ..parts.passes import Annealing, work_of
from .features import StopFeatures
from .pointer import Pointers, StopPointer, by_hand
from .savings import FirstRoutes, by_savings, suits_savings
from .stops import NO_ROUTES, Served, Stops, keep_to

if TYPE_CHECKING:
    from .search import FleetSearch

#: The hierarchy shows the fragments once these shares of the joins are made.
_SHOWN_JOINS = (0.5, 0.8, 1.0)
#: The tag of a depot, and of a stop that is left out.
_NOT_SERVED = -1


class PointAtStops(Merge):
    """Holds the pointer, and hands over the routes.

    Attributes:
        lessons: those that training has made, by their instance's fingerprint.
    """

    pooled = Option[bool]()
    #: The control: the hand-set rule chooses the links, by their lengths and their windows.
    by_length = Option(False)

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__(settings, probe, run, scorer)
        self.pointer = StopPointer(settings.merge_width, self.pooled)
        self.lessons: dict[Any, Any] = {}

    def pointers(self, stops: Stops) -> Pointers:
        """The first answer and the passes of a call share them."""
        if stops.pointers is None:
            is_learnt = stops.breadth.is_learnt and not self.by_length
            stops.pointers = self.pointer.pointers(stops) if is_learnt else by_hand(stops)
        return stops.pointers

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        tags = torch.empty_like(hierarchy.tag).scatter_(0, hierarchy.order, hierarchy.tag)
        members: Any = run.batch.members
        firsts, listed = run.batch.instances.ptr.tolist(), []
        for seen, first, own in zip(members, firsts, np.split(tags.cpu().numpy(), firsts[1:-1])):
            listed.append(first + _routes_in(own, seen.stops).indices(seen.stops.fleet))
        sizes = run.batch.joined([np.array([len(each) for each in listed])])
        return Answers(run.batch.joined(listed), Segments(sizes))


def _tags(routes: Routes, stops: Stops) -> np.ndarray:
    """Return each site's place in the answer, times the number of kinds, plus its route's kind.

    Each route follows one place for its depot.
    """
    route = np.arange(len(routes.sizes)).repeat(routes.sizes)
    tags, place = np.full(len(stops.site_rows), _NOT_SERVED), np.arange(len(route)) + route + 1
    tags[stops.sites[routes.stops]] = place * len(stops.fleet.count) + routes.kinds[route]
    return tags


def _routes_in(tags: np.ndarray, stops: Stops) -> Routes:
    """Return the routes that `_tags` describe, as sites."""
    sites = tags.argsort()[(tags == _NOT_SERVED).sum() :]
    place, kind = np.divmod(tags[sites], len(stops.fleet.count))
    firsts = np.flatnonzero(np.diff(place, prepend=-1) > 1)
    return Routes(sites, np.diff(firsts, append=len(sites)), kind[firsts])


class GrowRoutes(GrowingRule):
    """Stops join into fragments and routes, which are the tree's cells."""

    def network(self) -> nn.Module:
        return nn.Identity()

    def improver(self, merge: PointAtStops) -> Callable[..., Resplit]:
        return partial(RoutePasses, pointers=merge.pointers)

    def embed_elements(self, roots: Cells, run: Run, merge: PointAtStops) -> Tensor:
        """A depot's embedding is 0."""
        members: Any = run.batch.members
        found = []
        for stops in (seen.stops for seen in members):
            x = torch.zeros(
                len(stops.site_rows), self.settings.merge_width, device=run.batch.device
            )
            if len(stops):
                x[run.batch.joined([stops.sites])] = merge.pointer(StopFeatures(stops))[0]
            found.append(x)
        return torch.cat(found)

    def grow(self, run: Run, merge: PointAtStops) -> Hierarchy:
        batch, seeds = run.batch, run.batch.seed.tolist()
        members: Any = batch.members
        all_stops = [seen.stops for seen in members]
        keep_to(run.deadline, all_stops)
        pointers = [merge.pointers(stops) if len(stops) else None for stops in all_stops]
        is_sampled = run.merge_chooser.temperature is not None
        found = each_of(
            lambda n: _first_routes(all_stops[n], pointers[n], seeds[n], is_sampled),
            work_of(len(seeds)),
        )
        scored = [each.candidates.size if len(each) else 0 for each in all_stops]
        run.pointer_scores += batch.joined([np.array(scored)])

        levels, subtrees = [], batch.instances
        below = [np.arange(len(seen)) for seen in members]
        for share in _SHOWN_JOINS:
            above = [_fragments(joined, stops, share) for joined, stops in zip(found, all_stops)]
            fragments = Segments(batch.joined([np.array([each.max() + 1 for each in above])]))
            parents = [new[np.unique(old, return_index=True)[1]] for old, new in zip(below, above)]
            parent = batch.joined(parents) + subtrees.spread(fragments.ptr[:-1])
            levels.append(Level(subtrees, parent, subtrees.sizes > fragments.sizes))
            subtrees, below = fragments, above
        levels.append(Level(subtrees, subtrees.index, subtrees.sizes > 1))
        tags = [_tags(joined.routes, stops) for joined, stops in zip(found, all_stops)]
        return hierarchy_of(levels, batch.joined(tags))


def _first_routes(
    stops: Stops, pointers: Pointers | None, seed: int, is_sampled: bool
) -> FirstRoutes:
    """Join fragments by savings where that suits, and insert the stops that are left."""
    if pointers is None:
        return FirstRoutes.at_once(NO_ROUTES)
    routes = NO_ROUTES
    if suits_savings(stops):
        joined = by_savings(stops, pointers, np.random.default_rng(seed) if is_sampled else None)
        routes = joined.routes
        if len(routes.sizes) <= stops.fleet.count[0]:
            return joined
    return FirstRoutes.at_once(_search(stops, pointers, routes, seed).best)


def _search(stops: Stops, pointers: Pointers, routes: Routes, seed: int) -> "FleetSearch":
    from .search import FleetSearch

    return FleetSearch(stops, pointers, routes, seed)


def _fragments(joined: FirstRoutes, stops: Stops, share: float) -> np.ndarray:
    """Return each site's fragment once this `share` of the joins is made."""
    turn = joined.turn
    last = np.quantile(turn[turn >= 0], share) if (turn >= 0).any() else 0
    is_first, fragment = (turn < 0) | (turn > last), np.full(len(stops.site_rows), -1)
    fragment[stops.sites[joined.routes.stops]] = is_first.cumsum() - 1
    fragment[fragment < 0] = is_first.sum() + np.arange((fragment < 0).sum())
    return fragment


class RoutePasses(Annealing):
    """Anneals routes along the links that `pointers` chooses; by default, the hand-set rule's."""

    def __init__(self, *given: Any, pointers: Callable[[Stops], Pointers] = by_hand) -> None:
        super().__init__(*given)
        self._pointers = pointers

    def begun(self, answers: Sequence[np.ndarray]) -> list[Any]:
        all_stops = [self._stops(owner) for owner in range(len(answers))]
        keep_to(self.deadline, all_stops)
        pointers = [self._pointers(stops) if len(stops) else None for stops in all_stops]

        def begin(owner: int) -> "FleetSearch | None":
            stops, own = all_stops[owner], pointers[owner]
            if own is None:
                return None
            search = _search(stops, own, stops.routes_of(answers[owner]), self.seed)
            search.expect(self.expected_work(search), self.has_starts)
            return search

        return each_of(begin, work_of(len(answers)))

    def answer_of(self, owner: int, search: Any) -> np.ndarray:
        return self._stops(owner).indices_of(search.best)

    def _stops(self, owner: int) -> Stops:
        seen = self.jobs[owner].seen
        assert isinstance(seen, Served)
        return seen.stops
