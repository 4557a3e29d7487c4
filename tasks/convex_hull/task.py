"""The planar convex hull, learnt from input-output pairs."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements, Recipe, Solution, Task
from diconet_geo.arrays import first_rows
from diconet_geo.engines.tree.split.frames import in_the_plane

from . import baselines
from .geometry import area, exact_hull, hull_problem
from .recipes import all_recipes
from .turns import turn_features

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
        return {"Qhull": baselines.qhull, "smallest turn": baselines.smallest_turn}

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
