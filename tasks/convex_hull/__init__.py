"""The planar convex hull, learnt from input-output pairs."""

import math
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import spatial
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements, Recipe, Solution, Task
from diconet_geo.arrays import first_rows
from diconet_geo.engines.tree.splits import in_the_plane
from diconet_geo.ops.dispatch import kernels_are_on

from .recipes import all_recipes, turn_features

# Exact plane geometry, for targets, the check and `refine`. The network never calls it.


# A float determinant larger than this share of its two products has the right sign.
_ROUNDING = 2.0**-50
_UNDERFLOW = 1e-290


def _turn(a: Any, b: Any, c: Any) -> int:
    """Return 1, 0 or -1 as `c` lies left of, on or right of the line from `a` to `b`."""
    left, right = (b[0] - a[0]) * (c[1] - a[1]), (b[1] - a[1]) * (c[0] - a[0])
    if isinstance(left, float) and not (
        abs(left - right) > _ROUNDING * (abs(left) + abs(right)) + _UNDERFLOW
    ):
        return _turn(*([Fraction(x) for x in point] for point in (a, b, c)))
    return int(left > right) - int(left < right)


def turns(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Return the exact turn `[n]` for each row of three `[n, 2]` arrays."""
    if a.dtype.kind != "f":
        small = all(np.abs(x.astype(np.float64)).max(initial=0) < 2**30 for x in (a, b, c))
        a, b, c = (x.astype(np.int64 if small else object) for x in (a, b, c))
        u, v = b - a, c - a
        return np.sign(u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0]).astype(np.int64)
    with np.errstate(all="ignore"):
        (ux, uy), (vx, vy) = (b - a).T, (c - a).T
        left, right = ux * vy, uy * vx
        sure = np.abs(left - right) > _ROUNDING * (np.abs(left) + np.abs(right)) + _UNDERFLOW
        sign = np.where(sure, np.sign(left - right), 0)
    rows = np.flatnonzero(~sure)
    flat = ((ux[rows] == 0) | (vy[rows] == 0)) & ((uy[rows] == 0) | (vx[rows] == 0))
    for row in rows[~flat & (b[rows] != c[rows]).any(1)]:
        sign[row] = _turn(a[row].tolist(), b[row].tolist(), c[row].tolist())
    return sign


def exact_hull(points: np.ndarray) -> np.ndarray:
    """Return the hull's rows by the monotone chain, in the form that the task asks for."""
    order = np.lexsort((points[:, 1], points[:, 0]))
    ranked = points[order]
    order = order[np.concatenate([[True], (ranked[1:] != ranked[:-1]).any(1)])]
    if len(order) == 1:
        return order
    return np.array(_chain(points, order)[:-1] + _chain(points, order[::-1])[:-1])


def _chain(points: np.ndarray, rows: np.ndarray) -> list[int]:
    while len(rows) > 200:  # thin out in bulk, for as long as that pays
        line, before = points[rows], len(rows)
        rows = rows[np.concatenate([[True], turns(line[:-2], line[1:-1], line[2:]) > 0, [True]])]
        if len(rows) > 0.9 * before:
            break
    kept: list[int] = []
    corners: list[Any] = []
    for row, point in zip(rows.tolist(), points[rows].tolist()):
        while len(kept) > 1 and _turn(corners[-2], corners[-1], point) <= 0:
            del kept[-1], corners[-1]
        kept.append(row)
        corners.append(point)
    return kept


def hull_problem(points: np.ndarray, rows: np.ndarray) -> str | None:
    """Return why `rows` is not the hull of `points`, or `None` if it is."""
    if _is_clearly_hull(points, rows):
        return None
    listed = rows.tolist()
    if not listed or min(listed) < 0 or max(listed) >= len(points):
        return "the vertices must be rows of the input"
    ring = points[rows].tolist()
    top = ring.index(max(ring))
    lower, upper = ring[: top + 1], [ring[0], *ring[: top - 1 : -1]] if top else ring
    if any(a >= b for chain in (lower, upper) for a, b in pairwise(chain)):
        return "the vertices do not go once around from the lowest (x, y)"
    if len(ring) > 2 and any(_turn(ring[i - 2], ring[i - 1], c) <= 0 for i, c in enumerate(ring)):
        return "the polygon is not strictly convex and counter-clockwise"

    x, y = points.T
    outside = (x < ring[0][0]) | (x > ring[top][0])
    if ring[0][0] == ring[top][0]:
        outside |= (y < ring[0][1]) | (y > ring[top][1])
    else:
        # Vertical edges are left out: the range of x and the other chain cover them.
        lower = lower[:-1] if lower[-2][0] == lower[-1][0] else lower
        upper = upper[1:] if upper[0][0] == upper[1][0] else upper
        for chain, inward in ((lower, 1), (upper, -1)):
            corners = np.array(chain, points.dtype)
            edge = np.searchsorted(corners[1:-1, 0], x)
            start, end = corners.take(edge, 0), corners.take(edge + 1, 0)
            outside |= turns(start, end, points) == -inward
    return f"point {outside.argmax()} lies outside the polygon" if outside.any() else None


def _is_clearly_hull(points: np.ndarray, rows: np.ndarray) -> bool:
    """A short cut, for an answer that is right and has no close call."""
    if len(rows) < 3 or points.dtype != np.float64 or not kernels_are_on():
        return False
    from .kernels import is_clearly_hull

    return is_clearly_hull(np.ascontiguousarray(points), np.ascontiguousarray(rows, np.int64))


def area(ring: np.ndarray) -> float:
    """Return the area of a polygon `[h, 2]`, as a fan from its first vertex."""
    corners = ring.tolist()
    spokes = [(x - corners[0][0], y - corners[0][1]) for x, y in corners]
    twice = abs(sum(ax * by - ay * bx for (ax, ay), (bx, by) in pairwise(spokes)))
    return math.inf if math.isnan(twice) else twice / 2


# Classical hulls to stand beside the network's.


def qhull(instance: Data) -> np.ndarray:
    """SciPy's Qhull, its answer put in the task's form."""
    points = instance.x.numpy()
    try:
        rows = spatial.ConvexHull(points).vertices
    except (spatial.QhullError, ValueError):  # it refuses degenerate input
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


# The planar convex hull, learnt from input-output pairs.


if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ConvexHull(Task):
    """The hull of `[n, 2]` points: its vertices counter-clockwise from the lowest (x, y)."""

    name = "convex_hull"
    noun = "points"
    graph = False
    width = 2
    maximize = True
    weights = Path(__file__).parent / "weights"
    column_names = (
        ("x", "lon", "long", "lng", "longitude", "easting", "east", "xcoord", "posx", "pointx"),
        ("y", "lat", "latitude", "northing", "north", "ycoord", "posy", "pointy"),
    )

    def recipes(self) -> dict[str, Recipe]:
        return all_recipes(self.sample_test)

    def sample_test(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random((size, 2))

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        kind, points = rng.random(), rng.random((size, 2))
        if kind < 0.2:  # collinear and repeated points
            return rng.integers(rng.integers(2, 13), size=(size, 2))
        if kind < 0.24:
            return rng.integers(40, size=(size, 1)) * rng.integers(-2, 3, size=2)
        if kind < 0.32:
            return rng.normal(size=(size, 2)) ** rng.choice([1, 3])
        if kind < 0.4:
            angle = 2 * np.pi * points[:, :1]
            return np.hstack([np.cos(angle), np.sin(angle)]) * points[:, 1:] ** rng.uniform(
                0.2, 0.5
            )
        if kind < 0.6:  # triangles, like the cells deep in a large tree
            points = np.sort(points, 1)
        if kind < 0.8:
            points = (points * [1, 10 ** -rng.exponential(1)]) @ rng.normal(size=(2, 2))
        return points

    def validate(self, instance: Data) -> None:
        if not len(instance.x):
            raise ValueError("points is empty; a hull needs at least one point")

    def elements(self, instance: Data) -> Elements:
        points = instance.x.numpy()
        rows = first_rows(points)
        points = points if rows is None else points[rows]
        if points.dtype.kind == "f":
            # Scaling an axis by a power of two changes neither the hull nor any rounding.
            axes = points.T.copy()
            ends = zip(axes.min(1).tolist(), axes.max(1).tolist())
            shifts = [-math.frexp(high / 2 - low / 2)[1] for low, high in ends]
            points = np.ldexp(points, shifts) if max(map(abs, shifts)) > 8 else points
        return Elements(points, rows)

    features = staticmethod(in_the_plane)
    pair_features = staticmethod(turn_features)

    def target(self, instance: Data) -> np.ndarray:
        return exact_hull(instance.x.numpy())

    def cost(self, instance: Data, answer: Tensor) -> float:
        return area(instance.x.numpy().take(_rows(answer), 0))

    def check(self, instance: Data, answer: Tensor) -> str | None:
        return hull_problem(instance.x.numpy(), _rows(answer))

    def baselines(self, tries: int) -> dict[str, Any]:
        return {"Qhull": qhull, "smallest turn": smallest_turn}

    def plot(self, solution: Solution, ax: "Axes") -> None:
        points = solution.instance.x.numpy()
        ring = points[np.append(solution.answer, solution.answer[0])]
        cells = solution.tree.labels(min(solution.tree.depth, 3))
        ax.scatter(points[:, 0], points[:, 1], c=cells, s=4, cmap="tab10", alpha=0.6, linewidths=0)
        ax.plot(*ring.T, "o-", color="black", markersize=3, linewidth=1, label="hull")
        ax.set(xlabel="x", ylabel="y")
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _rows(answer: Any) -> np.ndarray:
    """On a small hull, NumPy's way to a tensor's values takes as long as the check."""
    return answer.numpy() if isinstance(answer, Tensor) else np.asarray(answer)
