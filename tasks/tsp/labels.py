"""Good tours and routes of small instances, to learn from: by `fast-tsp` and by PyVRP."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from diconet_geo.ops.kernels.shared_tours import Sites
from diconet_geo.ops.legs import Atlas

try:
    import fast_tsp
except ImportError:
    fast_tsp = None  # type: ignore[assignment]
try:
    import pyvrp
except ImportError:
    pyvrp = None  # type: ignore[assignment]

#: `fast-tsp` takes distances of 16 bits.
_LONGEST = 2**16 - 1
#: In this time it comes within about 0.1% of its own best tour of up to 200 cities.
SECONDS_PER_CITY = 2.5e-4
#: PyVRP's time for a tour and for routes.
SECONDS_PER_STOP, SECONDS_PER_CUSTOMER = 2e-3, 8e-3
#: Its penalties suit whole costs up to about the first, and capacities from about the second.
_WHOLE_COST, _WHOLE_CAPACITY = 1e4, 1000
#: An n-by-n matrix is not made for more cities than this, unless the caller asks for it.
MOST_CITIES = 2000
#: Rows of the matrix that are measured at once.
_ROWS = 256


def _blocks(sites: Sites) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield rows of the matrix of costs."""
    atlas, every = (
        Atlas([sites], torch.device("cpu")),
        torch.arange(len(sites.demand), device="cpu"),
    )
    for start in range(0, len(every), _ROWS):
        rows = slice(start, start + _ROWS)
        yield rows, atlas.costs(every[rows, None], every).numpy()


def by_fast_tsp(sites: Sites, seconds: float | None = None) -> np.ndarray:
    """Return the sites in the order that `fast-tsp` finds in `seconds`, once it has its matrix."""
    size = len(sites.demand)
    # No distance is more than twice the longest from one city; a path's ends need as much again.
    bound = 2 * next(_blocks(sites))[1].max() * (3 if sites.is_path else 1)
    factor = (_LONGEST - 2) / bound if bound else 0.0
    matrix = np.empty((size, size), np.uint16)
    for rows, costs in _blocks(sites):
        matrix[rows] = (factor * costs.clip(max=bound / (3 if sites.is_path else 1))).round()
    if sites.is_path:  # every other link of an end costs so much that the tour takes this one
        for end in (0, -1):
            matrix[end] += _LONGEST // 3 * 2
            matrix[:, end] = matrix[end]
        matrix[0, -1] = matrix[-1, 0] = 0
    np.fill_diagonal(matrix, 0)
    cycle = fast_tsp.find_tour(matrix, SECONDS_PER_CITY * size if seconds is None else seconds)
    order = np.roll(np.array(cycle, np.int64), -cycle.index(0))
    return np.roll(order[::-1], 1) if sites.is_path and order[-1] != size - 1 else order


def by_pyvrp(sites: Sites, seconds: float | None = None) -> np.ndarray | None:
    """Return the routes that PyVRP finds in `seconds`, each after site 0; `None` if infeasible."""
    size = len(sites.demand)
    longest = next(_blocks(sites))[1].max()
    factor = 1.0 if sites.legs.rounding else _WHOLE_COST / longest if longest else 0.0
    matrix: Any = np.empty((size, size), np.int64)
    for rows, costs in _blocks(sites):
        matrix[rows] = (factor * costs).round()
    if sites.is_path:  # the way back to the start is the way to the path's end
        matrix, size = np.hstack([matrix[:-1, -1:], matrix[:-1, 1:-1]]), size - 1
    np.fill_diagonal(matrix, 0)
    is_whole = not (sites.demand % 1).any() and sites.capacity >= 1
    unit = max(_WHOLE_CAPACITY // sites.capacity, 1) if is_whole else 1e6 / sites.capacity
    loads = np.ceil(sites.demand * unit).astype(np.int64).tolist()
    problem = pyvrp.ProblemData(
        [pyvrp.Location(0, 0) for _ in range(size)],
        [pyvrp.Client(site, delivery=[loads[site]]) for site in range(1, size)],
        [pyvrp.Depot(0)],
        [pyvrp.VehicleType(min(sites.vehicles, size), [math.floor(sites.capacity * unit)])],
        [matrix],
        [np.zeros_like(matrix)],
    )
    usual = size * (SECONDS_PER_CUSTOMER if sites.has_depot else SECONDS_PER_STOP)
    stop = pyvrp.stop.MaxRuntime(usual if seconds is None else seconds)
    found = pyvrp.solve(problem, stop, collect_stats=False)
    if not found.is_feasible():
        return None
    routes = [[0, *(x.idx + 1 for x in route if x.is_client())] for route in found.best.routes()]
    return np.concatenate([*routes, [size] * sites.is_path]).astype(np.int64)
