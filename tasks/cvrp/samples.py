"""Random deliveries, varied as the X set of Uchoa et al. is, and with longer routes too."""

import math

import numpy as np
import torch
from torch_geometric.data import Data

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
