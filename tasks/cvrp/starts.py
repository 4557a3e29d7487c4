"""Routes from elsewhere, as an answer that the search can go on from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from torch_geometric.data import Data

from diconet_geo import Solution
from diconet_geo.data.fleets import Routes
from diconet_geo.data.row_names import key_for, names_of, rows_named
from diconet_geo.solver.engine import has_routes

from .arguments import deliveries_of
from .trips import Trips, kinds_of_vehicles

_UNKNOWN = -1


def start_from(instance: Data, start: Any) -> Any:
    """Return `indices` for routes in any form, and anything else as it is.

    A mapping is a solution's `to_dict()`, or holds `routes` and perhaps their `vehicles`, as the
    JSON output does, or the `numbers` of their vehicles, as a `.sol` file does.
    """
    fleet, is_depot = deliveries_of(instance)[:2]
    kinds = None
    if isinstance(start, Solution) and has_routes(start.task):
        is_same_fleet = all(map(np.array_equal, fleet, deliveries_of(start.instance).fleet))
        start, kinds = start.routes, start.vehicles if is_same_fleet else None
    elif isinstance(start, Mapping) and "routes" in start:
        numbers, kinds = start.get("numbers"), start.get("vehicles")
        if numbers is not None and len(fleet.count) > 1:
            kinds = kinds_of_vehicles(instance, numbers)
        start = start["routes"]
    elif isinstance(start, Mapping):
        stops = _rows(instance, sorted(start, key=start.__getitem__))
        places = np.sort(list(start.values()))[~is_depot[stops]]
        start = np.split(stops[~is_depot[stops]], np.flatnonzero(np.diff(places) > 1) + 1)
    if not isinstance(start, list | tuple) or not all(np.ndim(route) == 1 for route in start):
        return start
    if kinds is not None and len(kinds) != len(start):
        raise ValueError(f"start has {len(start)} routes and {len(kinds)} vehicles")
    return _indices(instance, [_rows(instance, route) for route in start], kinds)


def _rows(instance: Data, route: Any) -> np.ndarray:
    rows, keys = np.asarray(route), names_of(instance)
    if rows.dtype.kind in "OU" and keys:
        rows = np.array(rows_named(route, key_for(pd.Index(route), keys)))
    is_known = np.zeros(len(rows), bool)
    if rows.dtype.kind in "iuf":
        is_known = (rows >= 0) & (rows < len(instance.x)) & (rows == rows.round())
    elif rows.dtype.kind == "O":
        is_known = np.array([isinstance(row, int) and 0 <= row < len(instance.x) for row in rows])
    if not is_known.all():
        stranger = np.asarray(route, object)[is_known.argmin()]
        raise ValueError(f"start lists {stranger!r}, which the instance does not have")
    return rows.astype(np.int64)


def _indices(instance: Data, listed: list[np.ndarray], kinds: Sequence[Any] | None) -> np.ndarray:
    """A route may be written with its depot at either end."""
    fleet, is_depot = deliveries_of(instance)[:2]
    stops, known, depots = [], [], []
    for route, kind in zip(listed, [None] * len(listed) if kinds is None else kinds):
        if not len(places := np.flatnonzero(~is_depot[route])):
            continue
        if places[-1] - places[0] >= len(places):
            raise ValueError(f"start has a depot within the route {route.tolist()[:12]}")
        stops.append(route[places])
        known.append(kind if kind in range(len(fleet.count)) else _UNKNOWN)
        depots.append(route[0] if places[0] else _UNKNOWN)
    sizes = np.array(list(map(len, stops)), np.int64)
    routes = Routes(np.concatenate([sizes[:0], *stops]), sizes, np.array(known, np.int64))
    if len(fleet.count) == 1:
        routes.kinds[:] = 0
    elif _UNKNOWN in known:
        routes = routes._replace(kinds=_best_kinds(instance, routes, np.array(depots)))
    return routes.indices(fleet)


def _best_kinds(instance: Data, routes: Routes, depots: np.ndarray) -> np.ndarray:
    """Give vehicles to routes so that the fewest break a bound, and then at the least cost.

    A route keeps any kind that it has, and otherwise any of the `depots` that it starts at.
    """
    fleet, count = deliveries_of(instance).fleet, len(routes.sizes)
    costs, faults = np.zeros((2, count, len(fleet.count)))
    for kind, depot in enumerate(fleet.depot):
        trips = Trips(instance, routes._replace(kinds=np.full(count, kind)))
        costs[:, kind] = np.nan_to_num(trips.costs, posinf=0)
        faults[:, kind] = np.any([is_broken for is_broken, _ in trips.faults()], 0)
        is_other = ~np.isin(routes.kinds, (kind, _UNKNOWN)) | ~np.isin(depots, (depot, _UNKNOWN))
        faults[:, kind] += 2 * is_other
    costs = costs / (costs.max() or 1) + (count + 1) * faults
    cheapest = costs.argmin(1)
    if (np.bincount(cheapest, minlength=len(fleet.count)) <= fleet.count).all():
        return cheapest

    from scipy.optimize import linprog  # slow to load

    room = fleet.count + max(count - fleet.count.sum(), 0)
    of_route = sparse.kron(sparse.eye(count), np.ones((1, len(room))))
    of_kind = sparse.kron(np.ones((1, count)), sparse.eye(len(room)))
    shares = linprog(costs.ravel(), of_kind, room, of_route, np.ones(count), method="highs-ds").x
    return shares.reshape(costs.shape).argmax(1)
