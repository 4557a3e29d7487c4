"""Random deliveries, varied as the X set of Uchoa et al. is, and with times and fleets too."""

import math
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo import Vehicle

from .. import tsp as cities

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


# Days with times, depots, prizes and fleets.


#: How often a sample has windows, several depots, several sizes of vehicle, prizes and two loads.
_WINDOWS, _DEPOTS, _SIZES, _PRIZES, _TWO_LOADS = 0.6, 0.15, 0.15, 0.12, 0.08
#: How often routes are open, and how often a day with windows limits their duration.
_OPEN, _LIMITED = 0.05, 0.2
#: The stops in a town, and its radius as a share of the distance between towns.
_TOWN_SIZES, _TOWN_RADII = (8, 60), (0.05, 0.15)
#: A service and the time between two, over the way between near stops; a window, over the day.
_SERVICES, _INTERVALS, _WIDTHS = (0.3, 6.0), (1.0, 8.0), (0.01, 0.25)


def _between(low: float, high: float, rng: np.random.Generator) -> float:
    """Return a number whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())


def _villages(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return places as `places` does, but in many small towns."""
    centres = rng.random((max(size // int(rng.integers(*_TOWN_SIZES)), 3), 2))
    radius = rng.uniform(*_TOWN_RADII) / math.sqrt(len(centres))
    offset = rng.gamma(2, radius, size) * np.exp(2j * np.pi * rng.random(size))
    in_towns = rng.choice(centres, size) + np.stack([offset.real, offset.imag], 1)
    points = np.where(
        rng.random((size, 1)) < rng.choice([0, 0.5, 1]), in_towns, rng.random((size, 2))
    )
    points[0] = rng.choice([np.full(2, 0.5), np.full(2, 0.5), np.zeros(2), rng.random(2)])
    return points


def _add_windows(day: Data, way: np.ndarray, stops: float, rng: np.random.Generator) -> float:
    """Add windows that the stops, `way` from a depot, can meet. Returns a fitting duration."""
    size, spacing = len(way), 1 / math.sqrt(len(way))
    service = spacing * _between(*_SERVICES, rng)
    least = 2 * way.max() + service
    end = least + stops * (service + spacing * _between(*_INTERVALS, rng))
    middle = way + (end - 2 * way - service) * rng.random(size)
    width = end * _between(*_WIDTHS, rng) * rng.uniform(0.3, 1.7, size) ** rng.integers(2)
    windows = np.stack([middle - width / 2, middle + width / 2], 1).clip(0, end)
    windows[(rng.random(size) > rng.choice([0.25, 0.5, 0.75, 1, 1, 1])) | (way == 0)] = 0, end
    day.windows, day.service = torch.from_numpy(windows), service
    return max(least * 1.01, end / 2)


def with_windows(size: int, rng: np.random.Generator) -> Data:
    """Return one depot and one kind of vehicle, with windows as in Solomon's instances."""
    stops = _between(8, np.clip(size / 4, 8, 60), rng)
    day = loaded(points := _villages(size, rng), demands(size, rng), stops)
    _add_windows(day, np.hypot(*(points - points[0]).T), stops, rng)
    return day


def varied(size: int, rng: np.random.Generator) -> Data:
    """Return a day with any mixture of the conditions that `cvrp` takes, or with none."""
    chances = _WINDOWS, _DEPOTS, _SIZES, _PRIZES, _TWO_LOADS, _OPEN
    drawn = rng.random(len(chances)) < chances
    has_windows, has_depots, has_sizes, has_prizes, has_two_loads, is_open = drawn
    if not drawn.any() or size < 8:
        return mixed(size, rng)
    depots, stops = (
        int(rng.integers(2, 7)) if has_depots else 1,
        _between(5, np.clip(size / 4, 5, 60), rng),
    )
    points, spacing = _villages(size, rng), 1 / math.sqrt(size)
    points[1:depots] = rng.uniform(0.2, 0.8, (depots - 1, 2))
    way = np.linalg.norm(points[:, None] - points[:depots], axis=2).min(1)
    demand = np.stack([demands(size, rng) for _ in range(1 + has_two_loads)], 1)
    demand[:depots] = 0
    day = Data(pos=torch.from_numpy(points), demand=torch.from_numpy(demand))
    longest = _add_windows(day, way, stops, rng) if has_windows else math.inf
    shared: dict[str, Any] = {"max_duration": longest} if rng.random() < _LIMITED else {}
    shared |= {"end": None} if is_open else {}
    fixed_cost, power = way.mean() * rng.integers(2) * has_sizes, rng.choice([0, 0.8])
    day.fleet = [
        Vehicle(
            capacity=np.maximum(np.ceil(share * stops * demand.mean(0)), demand.max(0)).tolist(),
            depot=depot,
            fixed_cost=float(fixed_cost * share**1.2),
            rate=float(share**power),
            **shared,
        )
        for depot in range(depots)
        for share in (np.geomspace(0.5, 2, rng.integers(2, 6)) if has_sizes else np.ones(1))
    ]
    if has_prizes:
        usual = (1.2 * spacing + 2 * way.mean() / stops) * rng.uniform(0.6, 1.4)
        day.prizes = torch.from_numpy(
            usual * rng.uniform(0.5, 1.5, size) * demand[:, 0] / demand[:, 0].mean()
        )
    return day
