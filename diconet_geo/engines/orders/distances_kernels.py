"""The cost of one leg, for kernels."""

import math

import numpy as np

from ...ops.jit import Array, exact, inlined
from .shared import (
    ABOVE,
    ARC,
    CHESSBOARD,
    EXACT,
    MANHATTAN,
    MATRIX,
    NEAREST,
    STRAIGHT,
    UP,
    WHOLE_WITHIN,
    DistanceArrays,
)


@inlined
def leg(distances: DistanceArrays, a: int, b: int) -> float:
    """As `Distances.costs`."""
    table, start, end = distances.table, np.uintp(a), np.uintp(b)
    if a == len(table) or b == len(table):
        return distances.to_anywhere
    if distances.norm == MATRIX:
        return table[start, end]
    if distances.norm == STRAIGHT and table.shape[1] == 2:
        east, north = table[start, 0] - table[end, 0], table[start, 1] - table[end, 1]
        length = distances.factor * math.sqrt(east * east + north * north)
    else:
        length = distances.factor * _length(table, distances.norm, start, end)
    if distances.rounding == EXACT:
        return length
    if distances.rounding == NEAREST:
        return np.floor(length + 0.5)
    if distances.rounding == UP:
        return np.ceil(length)
    return distances.grain * np.floor(length + WHOLE_WITHIN + (distances.rounding == ABOVE))


@exact
def _length(table: Array, norm: int, a: int, b: int) -> float:
    length = 0.0
    for axis in range(table.shape[1]):
        along = abs(table[a, axis] - table[b, axis])
        if norm == CHESSBOARD:
            length = along if along > length else length
        else:
            length += along if norm == MANHATTAN else along * along
    if norm in (MANHATTAN, CHESSBOARD):
        return length
    length = math.sqrt(length)
    return 2 * math.asin(length / 2 if length < 2 else 1.0) if norm == ARC else length
