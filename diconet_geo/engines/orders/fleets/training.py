"""How the pointer learns: from the links of example routes, or of the search's own."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from ....data.cells import Elements
from ....data.fleets import Routes
from ....solver.engine import Engine
from ....training.loop import fingerprint
from ....training.objectives import Loss, Objective
from .features import StopFeatures
from .pointer import DEPOT, ELSEWHERE, by_hand
from .stops import NO_ROUTES, Stops

#: The search behind a lesson has this much work for each stop.
_STOP_WORK = 1e6
#: It shows its routes at the end of each of these stretches of its cooling.
_STAGES = (0, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
#: The stops whose lessons are remembered.
_KEPT_STOPS = 400_000


class LikelyLinks(Objective):
    """Teaches each stop its neighbours in the routes of `y`, or else in a hand-set search's."""

    @classmethod
    def check(cls, engine: Engine, instance: Data) -> None:
        if instance.y is not None:
            _example(engine, instance)

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        served: Any = seen
        pairs = [(instance, each.stops) for instance, each in zip(instances, served)]
        losses = [self._loss(*self._lesson(*pair)) for pair in pairs if len(pair[1])]
        loss = torch.stack(losses).mean() if losses else self.zero()
        return Loss(loss, loss.detach(), loss.new_zeros(()), loss.new_ones(()))

    def _loss(self, features: StopFeatures, shares: np.ndarray) -> Tensor:
        merge: Any = self.engine.merge
        log_chances = torch.cat(list(merge.pointer(features)[1]))
        wanted = torch.from_numpy(shares).to(log_chances.device)
        return -(wanted * log_chances).sum() / max(float(shares.sum()), 1)

    def _lesson(self, instance: Data, stops: Stops) -> tuple[StopFeatures, np.ndarray]:
        """A lesson does not depend on the weights, so it is kept."""
        merge: Any = self.engine.merge
        given, kept = stops.given, merge.lessons
        key = (
            fingerprint([instance, given._asdict(), given.fleet._asdict()]),
            str(instance.get("metric")),
        )
        if key not in kept:
            if instance.y is None:
                examples = searched(stops)
            else:
                examples = [stops.routes_of(_example(self.engine, instance))]
            kept[key] = StopFeatures(stops), _shares(stops, examples)
            while sum(len(shares) for _, shares in kept.values()) > _KEPT_STOPS + len(stops):
                del kept[next(iter(kept))]
        return kept[key]


def _example(engine: Engine, instance: Data) -> np.ndarray:
    indices = engine.task.checked_target(instance)
    if problem := engine.task.check_form(instance, indices, "indices"):
        raise ValueError(f"Data.y is not an answer: {problem}")
    return indices


def searched(stops: Stops) -> list[Routes]:
    """Return the routes of a search with the hand-set rule, at several stages of its cooling."""
    from .search import FleetSearch

    if not len(stops):
        return [NO_ROUTES]
    search, work, found = (
        FleetSearch(stops, by_hand(stops), NO_ROUTES, 0),
        _STOP_WORK * len(stops),
        [],
    )
    search.expect(work)
    for begin, end in pairwise(_STAGES):
        search.anneal(work * (end - begin), partial(np.interp, xp=(0, 1), fp=(begin, end)))
        found.append(search.current)
    return found


def _shares(stops: Stops, examples: Sequence[Routes]) -> np.ndarray:
    """Return `[m, C + 2, 2]`: how often each of the pointer's choices is right."""
    shares = np.zeros((len(stops), stops.candidates.shape[1] + 2, 2), np.float32)
    for routes in examples:
        listed = routes.stops
        for side, ends in enumerate((routes.firsts, routes.firsts + routes.sizes - 1)):
            is_right = stops.candidates[listed] == np.roll(listed, 1 - 2 * side)[:, None]
            column = np.where(is_right.any(1), is_right.argmax(1), ELSEWHERE)
            column[ends] = DEPOT
            shares[listed, column, side] += 1 / len(examples)
    is_reversible = not (stops.is_timed or stops.legs.is_directed)
    if is_reversible and (stops.fleet.depot == stops.fleet.end).all():
        shares[:] = shares.mean(2, keepdims=True)
    return shares
