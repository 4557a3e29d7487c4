"""Where a tour starts, and where an open path also stops."""

import numpy as np
from torch_geometric.data import Data

#: Fewer sites have only one tour.
FEWEST = 4


def ends_of(instance: Data) -> tuple[int | None, int | None] | None:
    """Return the first and the last row of an open path, `None` where free; `None` for a tour."""
    if "ends" not in instance:
        return None
    first, last = instance.ends
    return None if first is None else int(first), None if last is None else int(last)


def from_start(instance: Data, cycle: np.ndarray) -> np.ndarray:
    """Return a cycle of rows from row 0, or as a path whose `ends` are neighbours in it."""
    first, last = ends_of(instance) or (0, None)
    cycle = np.roll(cycle, -int(np.argmax(cycle == first)))
    return cycle if last in (None, cycle[-1]) else np.roll(cycle[::-1], 1)
