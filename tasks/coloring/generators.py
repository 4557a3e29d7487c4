"""Random graphs of several families, to train on."""

import numpy as np
import torch
from torch_geometric.data import Data


def uniform(n: int, rng: np.random.Generator) -> np.ndarray:
    return rng.random((n, n)) < rng.uniform(0.05, 0.8)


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


_FAMILIES = (uniform, uniform, planted, planted, geometric, power_law, power_law, cliques, cliques)


def any_family(n: int, rng: np.random.Generator) -> Data:
    adjacency = _FAMILIES[rng.integers(len(_FAMILIES))](n, rng)
    return Data(edge_index=torch.from_numpy(np.stack(np.triu(adjacency, 1).nonzero())), num_nodes=n)


def random_graph(n: int, p: float, rng: np.random.Generator) -> Data:
    """G(n, p), in memory that grows with its edges."""
    pairs = n * (n - 1) // 2
    number = rng.choice(pairs, rng.binomial(pairs, p), replace=False, shuffle=False)
    v = ((1 + np.sqrt(1 + 8.0 * number)) // 2).astype(np.int64)
    return Data(edge_index=torch.from_numpy(np.stack([number - v * (v - 1) // 2, v])), num_nodes=n)
