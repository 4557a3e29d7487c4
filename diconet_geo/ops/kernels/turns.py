"""Which way three points turn, for the hull's pointer and for its check."""

import numpy as np

from .jit import Array, exact, kernel

#: A float determinant larger than this share of its two products has the right sign.
_ROUNDING, _UNDERFLOW = 2.0**-50, 1e-290
#: Multiplying by this splits a float64 into halves whose products are exact.
_SPLITTER = 2.0**27 + 1
#: The room that `turn` needs for the terms of a determinant.
TERMS = 32


@exact
def sure_turn(ax: float, ay: float, bx: float, by: float, cx: float, cy: float) -> int:
    """Return 1 if `c` is surely left of the line from `a` to `b`, -1 if surely right, or else 0."""
    left, right = (bx - ax) * (cy - ay), (by - ay) * (cx - ax)
    doubt = _ROUNDING * (abs(left) + abs(right)) + _UNDERFLOW
    return int(left - right > doubt) - int(right - left > doubt)


@exact
def _pieces(x: float, y: float) -> tuple[float, float, float, float]:
    """Return four numbers of at most 26 bits whose sum is exactly `x - y`."""
    rounded = x - y
    taken = x - rounded
    rest = (x - (rounded + taken)) + (taken - y)
    high = rounded * _SPLITTER - (rounded * _SPLITTER - rounded)
    low = rest * _SPLITTER - (rest * _SPLITTER - rest)
    return high, rounded - high, low, rest - low


@exact
def turn(ax: float, ay: float, bx: float, by: float, cx: float, cy: float, terms: Array) -> int:
    """As `sure_turn`, but 0 only on the line. The sum is kept as one of Shewchuk's expansions."""
    sure, count = sure_turn(ax, ay, bx, by, cx, cy), 0
    if sure:
        return sure
    for us, vs in ((_pieces(bx, ax), _pieces(cy, ay)), (_pieces(ay, by), _pieces(cx, ax))):
        for u in us:
            for v in vs:
                carry, kept = u * v, 0
                for index in range(count):
                    total = carry + terms[index]
                    taken = total - carry
                    terms[kept] = (carry - (total - taken)) + (terms[index] - taken)
                    carry, kept = total, kept + (terms[kept] != 0)
                terms[kept] = carry
                count = kept + (carry != 0)
    return 0 if count == 0 else 1 if terms[count - 1] > 0 else -1


@kernel
def is_clearly_hull(points: Array, rows: Array) -> bool:
    """Return whether `rows` is the hull beyond any doubt from rounding or from ties in x."""
    size, top, is_vertex = len(rows), 0, np.zeros(len(points), np.bool_)
    x, y = np.empty(size + 2), np.empty(size + 2)
    for index in range(size + 2):
        row = rows[index % size]
        if not 0 <= row < len(points):
            return False
        x[index], y[index], is_vertex[row] = points[row, 0], points[row, 1], True
        top = index if x[index] > x[top] else top
    for at in range(size):
        if not (x[at] < x[at + 1] if at < top else x[at] > x[at + 1]):
            return False
        if sure_turn(x[at], y[at], x[at + 1], y[at + 1], x[at + 2], y[at + 2]) <= 0:
            return False
    for row in range(len(points)):
        if is_vertex[row]:
            continue
        px, py = points[row, 0], points[row, 1]
        if not x[0] < px < x[top]:
            return False
        for at, edges, way in ((0, top, 1.0), (top, size - top, -1.0)):
            while edges > 1:  # the edge below the point, or above it
                half = edges // 2
                at, edges = at + half * (way * x[at + half] <= way * px), edges - half
            if sure_turn(x[at], y[at], x[at + 1], y[at + 1], px, py) <= 0:
                return False
    return True
