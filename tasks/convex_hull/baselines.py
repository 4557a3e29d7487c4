"""Classical hulls to stand beside the network's."""

import numpy as np
from scipy.spatial import ConvexHull, QhullError
from torch_geometric.data import Data

from .geometry import exact_hull


def qhull(instance: Data) -> np.ndarray:
    """SciPy's Qhull, its answer put in the task's form."""
    points = instance.x.numpy()
    try:
        rows = ConvexHull(points).vertices
    except (QhullError, ValueError):  # it refuses degenerate input
        return exact_hull(points)
    return np.roll(rows, -np.lexsort(points[rows].T[::-1])[0])


def smallest_turn(instance: Data) -> np.ndarray:
    """The pointer's best single feature with no learning: gift wrapping with no rule for ties."""
    points = instance.x.numpy().astype(np.float64)
    rows, heading = [int(np.lexsort(points.T[::-1])[0])], np.array([0.0, -1.0])
    while len(rows) <= len(points):
        offset = points - points[rows[-1]]
        turn = np.arctan2(np.abs(offset @ [-heading[1], heading[0]]), offset @ heading)
        pick = int(np.where(offset.any(1), turn, np.inf).argmin())
        if pick in rows:
            break
        rows.append(pick)
        heading = offset[pick]
    return np.array(rows)
