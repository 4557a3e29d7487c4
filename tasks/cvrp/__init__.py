"""Capacitated vehicle routing, learnt from example routes."""

import functools
import math
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements, Limits, Recipe, Settings, Solution, Task, nn
from diconet_geo.arrays import as_matrix
from diconet_geo.base.seeding import Stream
from diconet_geo.data.instances import as_instance
from diconet_geo.engines.orders.distances import Costed, Distances, among, near_sites
from diconet_geo.engines.orders.joining import RouteChain
from diconet_geo.engines.orders.ruin_and_recreate import RuinAndRecreate
from diconet_geo.engines.orders.shared import Sites
from diconet_geo.engines.orders.training import TourLinks
from diconet_geo.io import ReadOptions, Record
from diconet_geo.limits import Infeasible, whole_number

from .. import tsp as cities
from ..convex_hull import ConvexHull
from ..tsp import draw, draw_levels
from ..tsp.classical import MOST_CITIES, Paths, by_pyvrp, improved_order, pyvrp
from ..tsp.distances import by_costs, check_ways, forbidden_leg, lengths
from .formats import DELIVERIES, marked_depot, read_deliveries

# Demands, capacity and vehicles: their checks, and the sites that the network gets.


#: A load may pass the capacity by this share, so that 0.1 and 0.2 fit in 0.3. Whole ones may not.
_ROUNDING = 1e-9
#: The same where the demands or the capacity came as float32.
_SINGLE_ROUNDING = 2.0**-22
#: Sums of whole numbers are exact up to this.
_EXACT = 2**53


def check_loads(instance: Data) -> None:
    """Raise an error unless the vehicles can carry the demands, which become a float64 tensor."""
    size, capacity = len(instance.x), _one_capacity(instance)
    instance.depot = depot = _one_depot(instance)
    demand = as_matrix(instance.demand, "demand", missing=True).astype(np.float64)
    if demand.shape[1] > 1:
        raise ValueError(f"cvrp supports one load, and demand has {demand.shape[1]} columns")
    demand[depot : depot + 1] = np.nan_to_num(demand[depot : depot + 1])
    demand = as_matrix(demand, "demand")[:, 0]
    if len(demand) != size:
        raise ValueError(
            f"demand must have an entry for each of the {size} rows, with 0 for the depot, "
            f"found {len(demand)}"
        )
    if isinstance(capacity, bool) or not isinstance(capacity, Real):
        raise TypeError(f"capacity must be a number, found {capacity!r}")
    if not 0 < float(capacity) < math.inf:
        raise ValueError(f"capacity must be a finite number above 0, found {capacity!r}")
    if demand[row := int(demand.argmin())] < 0:
        raise ValueError(f"demand must not be negative, found {demand[row]:.15g} in row {row}")
    if demand[depot]:
        raise ValueError(
            f"the depot, row {depot}, must have no demand, found {demand[depot]:.15g}; "
            "depot= or --depot names another row"
        )
    is_single = str(getattr(instance.demand, "dtype", "")).endswith("float32")
    if is_single or (capacity % 2.0**-10 and capacity == float(np.float32(capacity))):
        instance.load_rounding = _SINGLE_ROUNDING
    instance.demand = torch.from_numpy(demand)
    if demand[row := int(demand.argmax())] > most_load(instance, 1 / 2):
        raise Infeasible(
            f"row {row} has the demand {demand[row]:.15g}, which is above the capacity "
            f"{capacity:.15g}; split it over several rows"
        )
    if "vehicles" in instance:
        _check_vehicles(whole_number("vehicles", instance.vehicles, 1), demand, most_load(instance))


def _one_capacity(instance: Data) -> Any:
    """A capacity for each vehicle also says how many there are."""
    if isinstance(listed := instance.capacity, list | tuple) and listed:
        if any(each != listed[0] for each in listed):
            raise ValueError(f"cvrp supports vehicles of one size, found the capacities {listed}")
        if instance.get("vehicles", len(listed)) != len(listed):
            raise ValueError(f"capacity lists {len(listed)} vehicles, not {instance.vehicles}")
        instance.capacity, instance.vehicles = listed[0], len(listed)
    return instance.capacity


def _one_depot(instance: Data) -> int:
    marked = marked_depot(instance)
    given = instance.get("depot", marked or 0)
    if isinstance(given, list | tuple) and given:
        if len({*given}) > 1:
            raise ValueError(f"cvrp supports one depot, found the depots {given}")
        given = given[0]
    if marked not in (None, given):
        raise ValueError(f"depot is row {given}, and the table marks row {marked} as the depot")
    return whole_number("depot", given, 0, len(instance.x) - 1)


def _check_vehicles(vehicles: int, demand: np.ndarray, capacity: float) -> None:
    by_total, large = math.ceil(demand.sum() / capacity), int((2 * demand > capacity).sum())
    if vehicles < max(by_total, large):
        reason = f"{large} demands are each above half of the capacity"
        if by_total >= large:
            reason = f"the demands add up to {demand.sum():.15g}, and each carries {capacity:.8g}"
        raise Infeasible(
            f"vehicles={vehicles} is too few: {reason}; it takes at least {max(by_total, large)}"
        )


def most_load(instance: Data, share: float = 1) -> float:
    """Return the most that a route may carry, with this `share` of the allowance for rounding."""
    rounding = share * instance.get("load_rounding", _ROUNDING)
    is_exact = instance.capacity < _EXACT and not (instance.demand.numpy() % 1).any()
    return float(instance.capacity) * (1 if is_exact else 1 + rounding)


def customers(instance: Data) -> Costed:
    """Return the depot and then the customers."""
    rows, values, legs = by_costs(instance, instance.depot, fixed=1)
    demand, capacity = instance.demand.numpy()[rows], most_load(instance, 1 / 2)
    unit = float(demand.sum() / max(len(rows) - 1, 1)) or capacity / len(rows)
    vehicles = min(int(instance.get("vehicles", len(rows))), len(rows))
    return Costed(values, rows, sites=Sites(legs, demand, capacity, unit, vehicles, has_depot=True))


# Random deliveries, varied as the X set of Uchoa et al. is, and with longer routes too.


#: The fewest and the most stops on a usual route, and the fewest routes that they may make.
STOPS, _FEWEST_ROUTES = (3, 120), 2.5
#: How often the depot is far outside, as it is for any one district of a large instance.
_FAR_DEPOT, _FARTHEST = 0.2, 3.0
#: How often training gets travel times on streets in place of points.
_ON_STREETS = 0.12


def places(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return `[size, 2]`: the depot, then customers that are uniform, in towns, or half of each."""
    in_towns = rng.random((size, 1)) < rng.choice([0, 0.5, 1])
    points = np.where(in_towns, _towns(size, rng), cities.uniform(size, rng))
    points[0] = rng.choice([np.full(2, 0.5), np.zeros(2), rng.random(2)])
    if rng.random() < _FAR_DEPOT:
        points[0] = -rng.uniform(0, _FARTHEST, 2)
    return points


def _towns(size: int, rng: np.random.Generator) -> np.ndarray:
    centres = rng.random((rng.integers(3, 9), 2))
    offset = rng.gamma(2, 0.04, size) * np.exp(2j * np.pi * rng.random(size))
    return rng.choice(centres, size) + np.stack([offset.real, offset.imag], 1)


def demands(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return `[size]` whole demands: equal, within some range, or many small and a few large."""
    ranges = [(1, 1), (1, 3), (1, 10), (5, 10), (1, 100), (50, 100)]
    if (kind := rng.integers(len(ranges) + 1)) < len(ranges):
        return rng.integers(*ranges[kind], size, endpoint=True)
    is_small = rng.random(size) < rng.uniform(0.7, 0.95)
    return np.where(is_small, rng.integers(1, 11, size), rng.integers(50, 101, size))


def loaded(x: np.ndarray, demand: np.ndarray, stops: float, metric: str = "euclidean") -> Data:
    """Return an instance with its depot in row 0, whose routes have about so many `stops`."""
    demand = np.append(0, demand[1:])
    capacity = max(math.ceil(stops * demand.sum() / max(len(x) - 1, 1)), int(demand.max()), 1)
    given = {"demand": torch.from_numpy(demand), "capacity": capacity, "metric": metric}
    return Data(pos=torch.from_numpy(x), **given)


def uniform(size: int, rng: np.random.Generator, stops: float = 10) -> Data:
    """Return uniform customers with demands from 1 to 9, and a depot in the middle."""
    points = cities.uniform(size, rng)
    points[0] = 0.5
    return loaded(points, rng.integers(1, 10, size), stops)


def mixed(size: int, rng: np.random.Generator, on_streets: float = _ON_STREETS) -> Data:
    most = np.clip(size / _FEWEST_ROUTES, *STOPS)
    stops = STOPS[0] * (most / STOPS[0]) ** (rng.random() ** 1.3)
    if rng.random() < on_streets:
        return loaded(cities.streets(size, rng), demands(size, rng), stops, "precomputed")
    return loaded(places(size, rng), demands(size, rng), stops)


# Classical ways to plan routes.


_NEIGHBOURS = 100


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


if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: A label takes a second or two, and gives thousands of cells: training goes round this many
#: instances of each size.
EXAMPLES_PER_SIZE = 2
_KEPT_EXAMPLES = 1 << 12


class CVRP(Task):
    """Short routes from a depot that serve each row's `demand` within a vehicle's `capacity`."""

    name = "cvrp"
    noun = "points"
    graph = False
    width = None
    weights = Path(__file__).parent / "weights"
    column_names = ConvexHull.column_names
    table_form = DELIVERIES
    arguments = ("demand", "capacity")
    compound_arguments = ("demand",)

    @property
    def optional_arguments(self) -> Mapping[str, Any]:
        return {"depot": None, "vehicles": None, "metric": "euclidean"}

    def recipes(self) -> dict[str, Recipe]:
        settings = Settings(
            merge_width=16, layers=2, min_size=60, max_size=300, batch_size=12, steps=3000, lr=1e-2
        )
        parts = nn.BottomUp, RouteChain, settings, self.sample_solved, TourLinks
        return {
            "default": Recipe(
                *parts, resplit=RuinAndRecreate, passes=8, hand_set={"by_length": True}
            )
        }

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return mixed(size, rng)

    def sample_test(self, size: int, rng: np.random.Generator) -> Data:
        return uniform(size, rng)

    def sample_solved(self, size: int, rng: np.random.Generator) -> Data:
        """Return a training instance with its routes in `y`."""
        return _solved_example(self, size, int(rng.integers(EXAMPLES_PER_SIZE)))

    def read(self, path: Path, options: ReadOptions) -> list[Record]:
        return [read_deliveries(self, path, options)]

    def validate(self, instance: Data) -> None:
        if not len(instance.x):
            raise ValueError("points is empty; routes need at least the depot")
        check_ways(instance)
        check_loads(instance)

    def elements(self, instance: Data) -> Elements:
        return customers(instance)

    def routes(self, instance: Data, answer: np.ndarray) -> list[np.ndarray]:
        """Return the rows of each route, without the depot."""
        found = np.split(answer, np.flatnonzero(answer == instance.depot))
        return [route[1:] for route in found[1:] if len(route) > 1]

    def start_from(self, instance: Data, start: Any) -> Any:
        """Return `indices` for a start that is a list of routes, or a solution's `to_dict()`."""
        depot = instance.depot
        if isinstance(start, Mapping):
            places = sorted((place, row) for row, place in start.items() if row != depot)
            before = [-2, *(place for place, _ in places)]
            start = [
                [depot, row][place == last + 1 :] for (place, row), last in zip(places, before)
            ]
            return [row for rows in start for row in rows] or [depot]
        if isinstance(start, list | tuple) and all(np.ndim(route) == 1 for route in start):
            rows = [[depot, *np.asarray(route).tolist()] for route in start if len(route)]
            return [row for route in rows for row in route] or [depot]
        return start

    def cost(self, instance: Data, answer: Tensor) -> float:
        rows = np.asarray(answer)
        return float(lengths(instance, rows, np.roll(rows, -1)).sum())

    def check_form(self, instance: Data, answer: np.ndarray, kind: str) -> str | None:
        size, depot = len(instance.x), instance.depot
        is_start = answer == depot
        served = answer[~is_start]
        is_known = not len(served) or (served.min() >= 0 and served.max() < size)
        if len(served) != size - 1 or not is_known or np.bincount(served).max(initial=0) > 1:
            return f"the routes must list each of the rows 0 to {size - 1} once, but for the depot"
        if not is_start[:1].any() or (size > 1 and (is_start & np.roll(is_start, -1)).any()):
            return f"each route must follow the depot, row {depot}, and serve a customer"
        return None

    def check(self, instance: Data, answer: Tensor) -> str | None:
        rows = np.asarray(answer)
        if problem := self.check_form(instance, rows, "indices"):
            return problem
        loads = np.add.reduceat(
            instance.demand.numpy()[rows], np.flatnonzero(rows == instance.depot)
        )
        if loads[route := int(loads.argmax())] > most_load(instance):
            capacity = f"{instance.capacity:.15g}"
            return f"route {route} carries {loads[route]:.15g}, above the capacity {capacity}"
        if len(loads) > instance.get("vehicles", len(loads)):
            return (
                f"there are {len(loads)} routes for {instance.vehicles} vehicles: the demands were "
                "not packed into so few; more passes may do it"
            )
        return forbidden_leg(instance, rows, np.roll(rows, -1))

    def target(self, instance: Data) -> np.ndarray:
        """Return a good answer, not a proven best: by PyVRP, or else by Clarke and Wright."""
        seen, order = customers(instance), None
        if pyvrp is not None and 2 < len(seen) <= MOST_CITIES:
            order = by_pyvrp(seen.sites)
        if order is None:
            return polished(instance, clarke_wright(instance))
        return seen.answer_of(order)

    def checked_target(self, instance: Data) -> np.ndarray:
        """The depot is listed for each route. A label takes seconds, so the instance keeps it."""
        if instance.y is None:
            instance.y = torch.from_numpy(self.target(instance))
        rows = np.asarray(instance.y)
        if rows.ndim != 1 or rows.dtype.kind not in "iu":
            raise ValueError(
                "Data.y must list the routes in one integer array, each after the depot"
            )
        return rows.astype(np.int64)

    def refine(self, instance: Data, answer: Tensor) -> np.ndarray:
        return polished(instance, np.asarray(answer))

    def baselines(self, tries: int) -> dict[str, Any]:
        return {"Clarke and Wright": clarke_wright}

    def plot(self, solution: Solution, ax: "Axes") -> None:
        draw(solution, ax, solution.instance.depot)

    def plot_levels(self, solution: Solution, figure: "Figure", levels: list[int] | None) -> None:
        draw_levels(solution, figure, levels)


@functools.lru_cache(_KEPT_EXAMPLES)
def _solved_example(task: CVRP, size: int, number: int) -> Data:
    example = task.sample(size, Stream.TRAINING.rng(size, number))
    example.y = torch.from_numpy(task.target(as_instance(task, example, {}, Limits())))
    return example
