"""How routes are searched for, and the examples that the networks learn from."""

import functools
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo import Hierarchy, Limits, Recipe, Settings, Task, nn
from diconet_geo.base.seeding import Stream
from diconet_geo.data.instances import as_instance
from diconet_geo.engines.orders.fleets import GrowRoutes, PointAtStops, RoutePasses
from diconet_geo.engines.orders.fleets.stops import Served
from diconet_geo.engines.orders.fleets.training import LikelyLinks, searched
from diconet_geo.engines.orders.joining import RouteChain
from diconet_geo.engines.orders.shared import Sites
from diconet_geo.engines.orders.training import TourLinks
from diconet_geo.solver.resplit import RoomPasses

from ..tsp.distances import by_costs
from . import samples
from .arguments import deliveries_of

#: A lesson costs more to make than to learn, so training goes round this many samples of each size.
_SAMPLES_PER_SIZE = 3
_KEPT_EXAMPLES = 1 << 12


def customers(instance: Data) -> Served:
    """Return all rows, from the first vehicle's depot."""
    given = deliveries_of(instance)
    fleet = given.fleet
    rows, values, legs = by_costs(
        instance, int(fleet.depot[0]), fixed=1 if given.is_plain else None
    )
    demand = given.demand[rows, 0]
    capacity = float(fleet.capacity[0, 0] * (1 + given.load_rounding[0] / 2))
    capacity = capacity if 0 < capacity < np.inf else 2 * float(demand.sum()) or 1.0
    unit = float(demand.sum() / max(len(rows) - 1, 1)) or capacity / len(rows)
    sites = Sites(legs, demand, capacity, unit, int(fleet.count[0]), has_depot=True)
    return Served(values, rows, sites=sites, deliveries=given)


def recipes(task: Task) -> dict[str, Recipe]:
    settings = Settings(
        merge_width=32, min_size=100, max_size=400, batch_size=4, steps=4000, lr=1e-2
    )
    parts = GrowRoutes, PointAtStops, settings, functools.partial(_recurring, task), LikelyLinks
    default = Recipe(*parts, RoomPasses, passes=8, hand_set={"by_length": True})
    settings = Settings(
        merge_width=16, layers=2, min_size=60, max_size=300, batch_size=12, steps=3000, lr=1e-2
    )
    linked = PlainBottomUp, RouteChain, settings, functools.partial(_solved, task), TourLinks
    links = Recipe(*linked, RoutePasses, passes=8, hand_set={"by_length": True})
    return {"default": default, "links": links}


def _recurring(task: Task, size: int, rng: np.random.Generator) -> Data:
    return task.sample(size, Stream.TRAINING.rng(size, int(rng.integers(_SAMPLES_PER_SIZE))))


def target(instance: Data) -> np.ndarray:
    """Return a good answer, not a proven best: that of a search with the hand-set rule."""
    stops = customers(instance).stops
    return stops.indices_of(searched(stops)[-1])


# The recipe `links`, whose first answer is that of the network for tours.


class PlainBottomUp(nn.BottomUp):
    """`BottomUp`, which sees one load and one kind of vehicle, and so refuses all else."""

    def grow(self, run: nn.Run, merge: Any) -> Hierarchy:
        members: Any = run.batch.members
        if not all(seen.deliveries.is_plain for seen in members):
            raise ValueError(
                "the recipe links plans for one load, one depot and one kind of vehicle, with no "
                'times or prizes; use the default recipe, as in DiCoNet.from_pretrained("cvrp")'
            )
        return super().grow(run, merge)


def _solved(task: Task, size: int, rng: np.random.Generator) -> Data:
    return _solved_example(task, size, int(rng.integers(_SAMPLES_PER_SIZE)))


@functools.lru_cache(_KEPT_EXAMPLES)
def _solved_example(task: Task, size: int, number: int) -> Data:
    """Return a plain sample with its routes in `y`. A subclass's own samples are taken as plain."""
    is_stock = type(task).sample.__module__ == __package__
    example = (samples.mixed if is_stock else task.sample)(size, Stream.TRAINING.rng(size, number))
    example.y = torch.from_numpy(task.target(as_instance(task, example, {}, Limits())))
    return example
