"""Classical clusterings, for comparison and for `refine`."""

import math
from typing import Any

import numpy as np
from sklearn.cluster import BisectingKMeans, KMeans
from torch_geometric.data import Data

from diconet_geo.arrays import shifted
from diconet_geo.data.cells import COLUMNS


def rescaled(points: np.ndarray) -> tuple[np.ndarray, int]:
    """Return `points / 2^e` and `e`, such that squares neither overflow nor vanish."""
    exponent = math.frexp(max(points.max().item(), -points.min().item()))[1]
    return (np.ldexp(points, -exponent), exponent) if abs(exponent) > 100 else (points, 0)


def _points(instance: Data) -> np.ndarray:
    return shifted(rescaled(instance.x.numpy())[0])


def weights_of(instance: Data) -> np.ndarray | None:
    """Return the points' weights `[n]`, if the instance has any."""
    return np.asarray(instance.node_weight, np.float64) if "node_weight" in instance else None


def centers_of(
    points: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return each label's mean `[labels.max() + 1, d]`."""
    weighed = points if weights is None else points * weights[:, None]
    sums = np.stack([np.bincount(labels, column) for column in weighed.T], 1)
    totals = np.bincount(labels, weights)
    return sums / (totals + (totals == 0))[:, None]


def scatter_of(points: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> float:
    """Return the weighted sum of squared distances to the labels' means."""
    total = 0.0
    for first in range(0, points.shape[1], COLUMNS):
        block = shifted(points[:, first : first + COLUMNS])
        squares = np.square(block - centers_of(block, labels, weights)[labels])
        total += squares.sum() if weights is None else squares.sum(1) @ weights
    return total


def _labels(estimator: Any, points: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    return np.unique(estimator.fit(points, sample_weight=weights).labels_, return_inverse=True)[1]


def kmeans(instance: Data, tries: int = 10) -> np.ndarray:
    return _labels(
        KMeans(instance.k, n_init=tries, random_state=0), _points(instance), weights_of(instance)
    )


def bisecting(instance: Data) -> np.ndarray:
    return _labels(
        BisectingKMeans(instance.k, random_state=0), _points(instance), weights_of(instance)
    )


def recursive_lloyd(instance: Data) -> np.ndarray:
    """The paper's baseline: 2-means on every cell, level by level, until there are `k` cells."""
    points = _points(instance)
    labels, queue = np.zeros(len(points), np.int64), [np.arange(len(points))]
    while queue and labels.max() + 1 < instance.k:
        rows = queue.pop(0)
        if np.ptp(points[rows], axis=0).any():
            side = _labels(KMeans(2, n_init=1, random_state=0), points[rows]) == 1
            labels[rows[side]] = labels.max() + 1
            queue += [rows[~side], rows[side]]
    return labels


def lloyd(instance: Data, labels: np.ndarray) -> np.ndarray:
    """Lloyd's steps from the centres of `labels`, until they settle."""
    points = _points(instance)
    centers = centers_of(points, labels, weights_of(instance))
    return _labels(
        KMeans(len(centers), init=centers, n_init=1, tol=1e-6), points, weights_of(instance)
    )
