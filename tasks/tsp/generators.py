"""Random cities: uniform, clustered, and laid out like the holes of a circuit board."""

import numpy as np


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
