"""Classical ways to plan routes."""

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo.engines.orders.distances import Distances, among, near_sites
from diconet_geo.engines.orders.shared import Sites

from ..tsp.classical import Paths, improved_order
from .recipes import customers
from .trips import Trips

_NEIGHBOURS = 100


def clarke_wright(instance: Data, neighbours: int = _NEIGHBOURS) -> np.ndarray:
    """Join routes by falling savings, between customers among each other's nearest.

    The rule sees only the first load and the first kind of vehicle, so other conditions may fail.
    """
    seen = customers(instance)
    paths, stops = Paths(seen.sites), ~seen.deliveries.is_depot[seen.input_rows]
    if len(seen) > 1:
        pairs = _by_savings(seen.sites, neighbours)
        paths.join_all(pairs[stops[pairs].all(1)])
    routes = [path for path in paths.listed() if stops[path[0]]]
    return seen.answer_of(np.array([site for path in routes for site in (0, *path)] or [0]))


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
    """Return the routes, each after 2-opt and Or-opt within it, where it stays allowed."""
    seen, trips = customers(instance), Trips.of(instance, answer)
    site_of, routes = seen.input_rows.argsort(), trips.routes.listed()
    for number, (rows, kind) in enumerate(zip(routes, trips.routes.kinds)):
        sites = site_of[np.append(trips.fleet.depot[kind], rows)]
        order = improved_order(among(seen.sites, sites), np.arange(len(sites)))
        routes[number] = rows[order[1:] - 1]
    stops = np.concatenate([trips.routes.stops[:0], *routes])
    new = Trips(instance, trips.routes._replace(stops=stops))
    is_broken = np.any([is_broken for is_broken, _ in new.faults()], 0)
    is_kept = (~is_broken & (new.costs <= trips.costs)).repeat(trips.routes.sizes)
    return trips.routes._replace(stops=np.where(is_kept, stops, trips.routes.stops)).indices(
        trips.fleet
    )
