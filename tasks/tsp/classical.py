"""Classical tours: baselines, the finish by local search, and examples to learn from."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo.engines.orders.distances import Distances, among, near_sites
from diconet_geo.engines.orders.lin_kernighan import improved_order
from diconet_geo.engines.orders.shared import Sites

from .distances import costed

# Paths that grow by one link at a time, for the classical greedy rules.


_NONE = -1
#: Pairs that are turned into Python's numbers at once.
_PAIRS = 1 << 16


class Paths:
    """Every site starts as a path. A path's `mate` and its load are known at its two ends."""

    def __init__(self, sites: Sites) -> None:
        size, self.is_directed = len(sites.demand), sites.legs.is_directed
        self.mate, self._load, self._capacity = (
            list(range(size)),
            sites.demand.tolist(),
            sites.capacity,
        )
        self._next, self._last = [_NONE] * size, [_NONE] * size

    def join_all(self, pairs: np.ndarray) -> None:
        """Link each of the `pairs` `[P, 2]` in turn, if both are ends and their paths fit."""
        mate, load, ahead, behind = self.mate, self._load, self._next, self._last
        for block in np.array_split(pairs, len(pairs) // _PAIRS + 1):
            for a, b in block.tolist():
                if mate[a] in (b, _NONE) or mate[b] == _NONE or load[a] + load[b] > self._capacity:
                    continue
                if a == b or (self.is_directed and (ahead[a], behind[b]) != (_NONE, _NONE)):
                    continue
                (ahead if ahead[a] == _NONE else behind)[a] = b
                (behind if behind[b] == _NONE else ahead)[b] = a
                first, last, total = mate[a], mate[b], load[a] + load[b]
                mate[a] = mate[b] = _NONE
                mate[first], mate[last], load[first], load[last] = last, first, total, total

    def listed(self) -> list[list[int]]:
        """Return the sites of each path in order."""
        found = []
        for start, mate in enumerate(self.mate):
            if mate != _NONE and (
                self._last[start] == _NONE if self.is_directed else start <= mate
            ):
                path = [_NONE, start]
                while path[-1] != mate:
                    path.append(self._next[path[-1]] + self._last[path[-1]] - path[-2])
                found.append(path[1:])
        return found


def improved(instance: Data, answer: np.ndarray) -> np.ndarray:
    """Return `answer` after 2-opt and Or-opt moves that shorten it, until none is left."""
    seen = costed(instance)
    return seen.answer_of(improved_order(seen.sites, seen.sites_of(answer)))


# Classical ways to build a tour.


_GREEDY_NEIGHBOURS = 10


def _cheapest_first(distances: Distances, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return distances.costs(torch.from_numpy(a), torch.from_numpy(b)).numpy().argsort(kind="stable")


def nearest_neighbour(instance: Data) -> np.ndarray:
    """Go on to the nearest city not yet visited."""
    seen = costed(instance)
    sites, distances = seen.sites, Distances([seen.sites], torch.device("cpu"))
    size, near = len(sites.demand), near_sites(sites, _GREEDY_NEIGHBOURS).astype(np.int64)
    near = np.take_along_axis(near, _cheapest_first(distances, near[:, :1], near), 1).tolist()
    is_waiting, tour = np.ones(size, bool), [0]
    has_last = sites.is_path or size > len(seen)
    is_waiting[[0, -1 * has_last]] = False
    for _ in range(is_waiting.sum()):
        city = next((other for other in near[tour[-1]] if is_waiting[other]), None)
        if city is None:
            waiting = np.flatnonzero(is_waiting)
            city = waiting[_cheapest_first(distances, np.array(tour[-1:]), waiting)[0]]
        is_waiting[city] = False
        tour.append(city)
    return seen.answer_of(np.array(tour + [size - 1] * has_last))


def greedy_edge(instance: Data) -> np.ndarray:
    """Take the edges to near open ends from the shortest up, unless one would close a cycle."""
    seen = costed(instance)
    sites, size = seen.sites, len(seen.sites.demand)
    paths, neighbours, before = Paths(sites), _GREEDY_NEIGHBOURS, 0
    paths.join_all(np.array([[size - 1, 0]])[: sites.is_path])
    while (
        len(ends := np.flatnonzero(np.array(paths.mate) >= 0)) > 2
        or paths.mate[ends[0]] != ends[-1]
    ):
        neighbours, before = (
            2 * neighbours if len(ends) == before else _GREEDY_NEIGHBOURS,
            len(ends),
        )
        paths.join_all(_near_pairs(sites, ends, neighbours))
    (path,) = paths.listed()
    order = np.roll(path, -path.index(0))
    is_backward = sites.is_path and order[-1] != size - 1
    return seen.answer_of(np.roll(order[::-1], 1) if is_backward else order)


def _near_pairs(sites: Sites, ends: np.ndarray, neighbours: int) -> np.ndarray:
    """Return `[P, 2]`: the edges between near `ends`, from the shortest up."""
    if len(ends) <= neighbours + 1:
        near = np.tile(ends, (len(ends), 1))
    else:
        ends = ends[ends < len(sites.legs.table)]
        near = ends[near_sites(among(sites, ends), neighbours + 1)]
    pairs = np.stack([ends.repeat(near.shape[1]), near.reshape(-1)], 1)
    if sites.legs.is_directed:
        pairs = np.vstack([pairs, pairs[:, ::-1]])
    return pairs[_cheapest_first(Distances([sites], torch.device("cpu")), *pairs.T)]


def local_search(instance: Data) -> np.ndarray:
    return improved(instance, greedy_edge(instance))


# Good tours to learn from, and routes to compare with: by `fast-tsp` and by PyVRP.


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
#: PyVRP's time for a tour.
SECONDS_PER_STOP = 2e-3
#: Its penalties suit whole costs up to about the first, and capacities from about the second.
_WHOLE_COST, _WHOLE_CAPACITY = 1e4, 1000
#: An n-by-n matrix is not made for more cities than this, unless the caller asks for it.
MOST_CITIES = 2000
#: Rows of the matrix that are measured at once.
_ROWS = 256


def _blocks(sites: Sites) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield rows of the matrix of costs."""
    distances, every = (
        Distances([sites], torch.device("cpu")),
        torch.arange(len(sites.demand), device="cpu"),
    )
    for start in range(0, len(every), _ROWS):
        rows = slice(start, start + _ROWS)
        yield rows, distances.costs(every[rows, None], every).numpy()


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


def by_pyvrp(sites: Sites, seconds: float | None = None, seed: int = 0) -> np.ndarray | None:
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
    stop = pyvrp.stop.MaxRuntime(size * SECONDS_PER_STOP if seconds is None else seconds)
    found = pyvrp.solve(problem, stop, seed, collect_stats=False)
    if not found.is_feasible():
        return None
    routes = [[0, *(x.idx + 1 for x in route if x.is_client())] for route in found.best.routes()]
    return np.concatenate([*routes, [size] * sites.is_path]).astype(np.int64)
