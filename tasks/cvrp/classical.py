"""Classical ways to plan routes."""

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo.engines.orders.distances import Costed, Distances, among, near_sites
from diconet_geo.engines.orders.shared import Sites

from ..tsp.classical import Paths, improved_order
from ..tsp.distances import by_costs
from .arguments import deliveries_of

_NEIGHBOURS = 100


def customers(instance: Data) -> Costed:
    """Return the depot and then the customers."""
    if not (given := deliveries_of(instance)).is_plain:
        raise ValueError("the search takes one kind of vehicle, one load and no times")
    fleet = given.fleet
    rows, values, legs = by_costs(instance, int(fleet.depot[0]), fixed=1)
    demand = given.demand[rows, 0]
    capacity = float(fleet.capacity[0, 0] * (1 + given.load_rounding[0] / 2))
    unit = float(demand.sum() / max(len(rows) - 1, 1)) or capacity / len(rows)
    sites = Sites(legs, demand, capacity, unit, int(fleet.count[0]), has_depot=True)
    return Costed(values, rows, sites=sites)


def clarke_wright(instance: Data, neighbours: int = _NEIGHBOURS) -> np.ndarray:
    """Join routes by falling savings, between customers among each other's nearest."""
    seen = customers(instance)
    paths = Paths(seen.sites)
    if len(seen) > 1:
        paths.join_all(_by_savings(seen.sites, neighbours))
    return seen.answer_of(
        np.array([site for path in paths.listed()[1:] for site in (0, *path)] or [0])
    )


def _by_savings(sites: Sites, neighbours: int) -> np.ndarray:
    """Return the pairs `[P, 2]` that save anything, the most first."""
    size, distances = len(sites.demand), Distances([sites], torch.device("cpu"))
    near = near_sites(sites, neighbours + 1)[1:]
    a, b = np.arange(1, size).repeat(near.shape[1]), near.reshape(-1)
    keys = np.unique((np.minimum(a, b) * size + np.maximum(a, b))[a != b])
    a, b = np.divmod(keys, size)
    if sites.legs.is_directed:
        a, b = np.append(a, b), np.append(b, a)
    tail, head = torch.from_numpy(a), torch.from_numpy(b)
    saving = (
        distances.costs(tail, 0 * tail)
        + distances.costs(0 * head, head)
        - distances.costs(tail, head)
    )
    order = (-saving.numpy()).argsort(kind="stable")[: int((saving >= 0).sum())]
    return np.stack([a, b], 1)[order]


def polished(instance: Data, answer: np.ndarray) -> np.ndarray:
    """Return the routes, each after 2-opt and Or-opt within it."""
    seen = customers(instance)
    order, routes = seen.sites_of(answer), []
    for route in np.split(order, np.flatnonzero(order == 0)[1:]):
        routes.append(route[improved_order(among(seen.sites, route), np.arange(len(route)))])
    return seen.answer_of(np.concatenate(routes))
