"""Random point sets of several shapes, to train on."""

import numpy as np


def gaussian_grid(n: int, d: int, k: int, rng: np.random.Generator) -> np.ndarray:
    """The paper's distribution: `k` centres in the unit cube, each with variance 0.001."""
    return rng.random((k, d))[np.arange(n) % k] + rng.normal(scale=0.001**0.5, size=(n, d))


def blobs(n: int, d: int, k: int, rng: np.random.Generator) -> np.ndarray:
    """About `k` blobs of uneven size and spread, which may overlap."""
    count = max(2, round(k * rng.uniform(0.7, 1.5)))
    blob = rng.choice(count, n, p=rng.dirichlet(np.full(count, rng.choice([1.0, 10.0]))))
    spread = rng.uniform(0.05, 0.35) * count ** (-1 / d) * rng.lognormal(sigma=0.3, size=(count, d))
    return rng.random((count, d))[blob] + spread[blob] * rng.normal(size=(n, d))


def cloud(n: int, d: int, k: int, rng: np.random.Generator) -> np.ndarray:
    """No clusters at all: a few long axes and uneven tails, as in natural signals."""
    axes = np.arange(1, d + 1) ** -rng.uniform(0.5, 1.6)
    points = rng.normal(size=(n, d)) * rng.lognormal(sigma=rng.uniform(0, 0.7), size=(n, 1))
    points[:, 0] = rng.uniform(1, 12) * rng.beta(rng.uniform(0.7, 4), rng.uniform(0.7, 4), n)
    return points * axes


def any_shape(n: int, k: int, rng: np.random.Generator) -> np.ndarray:
    shape = (gaussian_grid, blobs, cloud, cloud)[rng.integers(4)]
    return shape(n, rng.choice([2, 6, 12, 20] if shape is cloud else [2, 2, 2, 3, 10]), k, rng)
