"""Good tours of small instances, to learn from."""

import numpy as np
from torch_geometric.data import Data

from diconet_geo.engines.tours.ends import ends_of, from_start

from .metrics import METRICS
from .sites import coordinates

try:
    import fast_tsp
except ImportError:
    fast_tsp = None  # type: ignore[assignment]

#: `fast-tsp` takes distances of 16 bits.
_LONGEST = 2**16 - 1
#: In this time it comes within about 0.1% of its own best tour of up to 200 cities.
SECONDS_PER_CITY = 2.5e-4
#: Its n-by-n matrix is not made for more cities than this, unless the caller asks for it.
MOST_CITIES = 2000
#: Rows of the matrix that are measured at once.
_ROWS = 256


def by_fast_tsp(instance: Data, seconds: float | None = None) -> np.ndarray:
    """Return the answer that `fast-tsp` finds in `seconds`, once it has its matrix."""
    points, measure, ends = coordinates(instance), METRICS[instance.metric], ends_of(instance)
    size = len(points)
    # No distance is more than twice the longest from one city; a path's ends need as much again.
    bound = 2 * measure(points[:1], points).numpy().max() * (1 if ends is None else 3)
    factor = (_LONGEST - 2) / bound if bound else 0.0
    matrix = np.empty((size, size), np.uint16)
    for start in range(0, size, _ROWS):
        lengths = measure(points[start : start + _ROWS, None], points).numpy()
        matrix[start : start + _ROWS] = (factor * lengths).round()
    if ends is not None:  # every other link of an end costs so much that the tour takes this one
        for end in ends:
            matrix[end] += _LONGEST // 3 * 2
            matrix[:, end] = matrix[end]
        matrix[ends, ends[::-1]] = 0
    np.fill_diagonal(matrix, 0)
    cycle = fast_tsp.find_tour(matrix, SECONDS_PER_CITY * size if seconds is None else seconds)
    return from_start(instance, np.array(cycle, np.int64))
