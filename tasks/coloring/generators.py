"""Random graphs of several families, to train on."""

import numpy as np
import torch
from torch_geometric.data import Data


def uniform(n: int, rng: np.random.Generator) -> np.ndarray:
    return rng.random((n, n)) < rng.uniform(0.05, 0.8)


def any_density(n: int, rng: np.random.Generator) -> np.ndarray:
    """As `uniform`, but as often of a density near 0.1 as of one near 0.5."""
    return rng.random((n, n)) < np.exp(rng.uniform(*np.log([0.05, 0.9])))


def planted(n: int, rng: np.random.Generator) -> np.ndarray:
    """A hidden colouring, with even or uneven degrees."""
    color = rng.integers(rng.integers(3, 4 + n // 8), size=n)
    activity = rng.lognormal(sigma=rng.choice([0, 0.3, 0.7]), size=n)
    chance = rng.uniform(0.15, 0.7) * np.outer(activity, activity)
    return (rng.random((n, n)) < chance) & (color[:, None] != color)


def geometric(n: int, rng: np.random.Generator) -> np.ndarray:
    """Points joined when they are near."""
    points = rng.random((n, rng.integers(1, 4))) ** rng.choice([1, 2])
    distance = np.linalg.norm(points[:, None] - points, axis=2)
    return distance < np.quantile(distance, rng.uniform(0.08, 0.55))


def power_law(n: int, rng: np.random.Generator) -> np.ndarray:
    activity = rng.pareto(rng.uniform(1.2, 3), n) + 1
    return (
        rng.random((n, n))
        < rng.uniform(0.05, 0.4) * np.outer(activity, activity) / activity.mean() ** 2
    )


def cliques(n: int, rng: np.random.Generator) -> np.ndarray:
    """Overlapping cliques, as in a timetable; half the time they respect a hidden colouring."""
    largest = rng.integers(3, 5 + n // 6)
    popularity = rng.lognormal(sigma=rng.choice([0, 0.5, 1]), size=n)
    count = max(2, int(rng.uniform(0.2, 1.5) * n * n / largest**2))
    count = min(count, 3 * n)
    chance = rng.uniform(2, largest, (count, 1)) * popularity / popularity.sum()
    member = (rng.random((count, n)) < chance).astype(np.float32)
    color = rng.integers(largest, size=n) if rng.random() < 0.5 else np.arange(n)
    return (member.T @ member > 0) & (color[:, None] != color)


def timetable(n: int, rng: np.random.Generator) -> np.ndarray:
    """Exams that share a student. A student follows a programme, and adds popular electives."""
    programmes = rng.integers(2, 4 + int(n**0.5))
    home = rng.integers(programmes, size=n)
    popularity = rng.lognormal(sigma=rng.uniform(0.6, 1.5), size=n)
    students = int(n * rng.uniform(1, 6))
    is_own = home[rng.integers(n, size=(students, 1))] == home
    appeal = popularity * np.where(is_own, 1, 10 ** rng.uniform(-2, -0.7))
    load = rng.uniform(1, rng.uniform(4, 9), (students, 1))
    sits = rng.random((students, n)) < load * appeal / appeal.sum(1, keepdims=True)
    return sits.T.astype(np.float32) @ sits.astype(np.float32) > 0


def sparse(n: int, rng: np.random.Generator) -> np.ndarray:
    """A mean degree of 2 to 9; two times in three around a hidden colouring."""
    color = rng.integers(rng.choice([2, 3, n]), size=n)
    chance = rng.uniform(2, 9) / n / max(np.mean(color[:, None] != color), 0.5)
    return (rng.random((n, n)) < chance) & (color[:, None] != color)


def tree(n: int, rng: np.random.Generator) -> np.ndarray:
    """From a path, where each vertex hangs on the last, to a few hubs that hold all the others."""
    adjacency, degree = np.zeros((n, n), bool), np.ones(n)
    chain, attraction = rng.choice([0, 0, 0.5, 0.9, 1]), rng.choice([0, 1, 1.5])
    for vertex in range(1, n):
        pull = (degree[:vertex] ** attraction).cumsum()
        parent = np.searchsorted(pull, rng.random() * pull[-1])
        parent = vertex - 1 if rng.random() < chain else parent
        adjacency[parent, vertex] = True
        degree[parent] += 1
    return _shuffled(adjacency, rng)


def grid(n: int, rng: np.random.Generator) -> np.ndarray:
    """A ring, or a lattice of two or three dimensions; some have holes or diagonals."""
    sides = rng.integers(2, 2 + int(n ** (1 / (dimensions := rng.choice([1, 2, 2, 3])))), 2)
    strides = np.cumprod([1, *sides[: dimensions - 1]])
    place = np.arange(n)[:, None] // strides % [*sides[: dimensions - 1], n]
    offset = place[:, None] - place
    adjacency = np.abs(offset).sum(2) == 1
    if dimensions == 1:
        adjacency[0, -1] = True
    elif rng.random() < 0.25:
        adjacency |= (offset == 1).all(2)
    return _shuffled(adjacency & (rng.random((n, n)) < rng.choice([0.6, 1, 1])), rng)


def _shuffled(adjacency: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    order = rng.permutation(len(adjacency))
    return (adjacency | adjacency.T)[np.ix_(order, order)]


_DENSE = (uniform, uniform, planted, planted, geometric, power_law, power_law, cliques, cliques)
_ALL = (*_DENSE, uniform, timetable, timetable, timetable, sparse, tree, tree, grid)
_TANGLED = (*_DENSE, *[any_density] * 4, *[timetable] * 5, sparse)


def graph_from(adjacency: np.ndarray) -> Data:
    """Return the graph of the entries above the diagonal."""
    edge_index = torch.from_numpy(np.stack(np.triu(adjacency, 1).nonzero()))
    return Data(edge_index=edge_index, num_nodes=len(adjacency))


def dense_family(n: int, rng: np.random.Generator) -> Data:
    return graph_from(_DENSE[rng.integers(len(_DENSE))](n, rng))


def any_family(n: int, rng: np.random.Generator) -> Data:
    return graph_from(_ALL[rng.integers(len(_ALL))](n, rng))


def tangled_family(n: int, rng: np.random.Generator) -> Data:
    """Any family but trees and grids, which teach nothing to a set that grows at its rim."""
    return graph_from(_TANGLED[rng.integers(len(_TANGLED))](n, rng))


def random_graph(n: int, p: float, rng: np.random.Generator) -> Data:
    """G(n, p), in memory that grows with its edges."""
    pairs = n * (n - 1) // 2
    number = rng.choice(pairs, rng.binomial(pairs, p), replace=False, shuffle=False)
    v = ((1 + np.sqrt(1 + 8.0 * number)) // 2).astype(np.int64)
    return Data(edge_index=torch.from_numpy(np.stack([number - v * (v - 1) // 2, v])), num_nodes=n)
