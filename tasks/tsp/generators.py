"""Random cities: uniform, clustered, like the holes of a circuit board, or on streets."""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import distance_matrix
from torch_geometric.data import Data


def uniform(size: int, rng: np.random.Generator) -> np.ndarray:
    return rng.random((size, 2))


def clustered(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return towns of unequal size, spread and shape, with some cities between them."""
    towns = int(rng.integers(2, max(size // 12, 3)))
    town = rng.choice(towns, size, p=rng.dirichlet(np.full(towns, 2.0)))
    spread = 0.02 * 18 ** rng.random() / towns**0.5
    shape = spread * rng.lognormal(0, 0.4, (towns, 1, 1)) * rng.normal(size=(towns, 2, 2))
    offset = np.einsum("nij,nj->ni", shape[town], rng.normal(size=(size, 2)))
    is_rural = rng.random((size, 1)) < rng.uniform(-0.2, 0.3)
    return np.where(is_rural, rng.random((size, 2)), rng.random((towns, 2))[town] + offset)


def lattice(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return a grid with holes, its cells not always square and its points not always exact."""
    side = int(np.ceil((size / rng.uniform(0.3, 1)) ** 0.5))
    points = np.stack(np.divmod(rng.choice(side * side, size, replace=False), side), 1)
    stretch = rng.choice([1, rng.uniform(1, 2.5)])
    return (points * [1, stretch] + rng.choice([0, 0, 0.1]) * rng.normal(size=(size, 2))) / side


def drilled(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return rows and blocks of evenly spaced points, and single ones, on a fine grid."""
    side = int(size**0.5 * rng.uniform(1.5, 7)) + 2
    longest, points = rng.integers(4, 30), np.zeros((0, 2), np.int64)
    while len(points) < size:
        parts = [points]
        for _ in range(size // 40 + 1):
            length = rng.choice([1, int(rng.integers(2, longest))], p=[0.4, 0.6])
            rows, pitch = rng.choice([1, 1, 2, 2, 3, 5]), rng.choice([1, 1, 2, 3], 2)
            block = np.indices((length, min(rows, length))).reshape(2, -1).T * pitch
            parts.append(rng.integers(side, size=2) + block[:, :: rng.choice([1, -1])])
        points = np.vstack(parts)
        points = points[np.sort(np.unique(points @ [1, 1j], return_index=True)[1])]
    return points[:size] / side


#: How often each kind is trained on.
MIXTURE = {uniform: 0.5, clustered: 0.2, lattice: 0.1, drilled: 0.2}


def mixed(size: int, rng: np.random.Generator) -> np.ndarray:
    return list(MIXTURE)[rng.choice(len(MIXTURE), p=list(MIXTURE.values()))](size, rng)


#: Crossings for each stop, the most of the streets that are one-way, and a fast road's speed.
_CROSSINGS, _ONE_WAY, _FAST = (2.0, 8.0), (0.3, 0.9), (2.0, 4.0)
_FAST_SHARE = 0.12


def streets(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return `[size, size]` least travel times on a grid with one-way streets and fast roads."""
    side = int((size * rng.uniform(*_CROSSINGS)) ** 0.5) + 2
    crossing, one_way = np.arange(side * side).reshape(side, side), rng.uniform(*_ONE_WAY)
    times = sparse.lil_matrix((side * side, side * side))
    for lines in (crossing, crossing.T):
        blocks = rng.uniform(0.5, 1.5, side - 1)
        for number, line in enumerate(lines):
            is_fast, is_rim = rng.random() < _FAST_SHARE, number in (0, side - 1)
            time = (
                blocks * rng.uniform(0.8, 1.2, side - 1) / (rng.uniform(*_FAST) if is_fast else 1)
            )
            is_two_way = is_fast or is_rim or rng.random() > one_way
            if is_two_way or number % 2:
                times[line[:-1], line[1:]] = time
            if is_two_way or not number % 2:
                times[line[1:], line[:-1]] = time
    stops = rng.choice(side * side, size, replace=False)
    return dijkstra(times.tocsr(), indices=stops)[:, stops]


def by_cost(size: int, rng: np.random.Generator) -> Data:
    """Return a tour or a path on streets, both ways alike or not, in space, or on a matrix."""
    ends = {"ends": [(None, None), (0, None)][rng.integers(2)]} if rng.random() < 0.2 else {}
    if (kind := rng.random()) < 0.15:
        return Data(pos=torch.from_numpy(rng.random((size, rng.choice([3, 3, 5])))), **ends)
    if kind < 0.6:
        matrix = distance_matrix(points := mixed(size, rng), points)
    else:
        matrix = streets(size, rng)
        matrix = matrix + matrix.T * (rng.random() < 0.15)
    return Data(pos=torch.from_numpy(matrix), metric="precomputed", **ends)
