"""The travelling salesman, learnt from example tours."""

import functools
import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements, Recipe, Settings, Solution, Task, nn
from diconet_geo.base.seeding import Stream
from diconet_geo.engines.tours.ends import ends_of
from diconet_geo.engines.tours.rejoin import Rejoin
from diconet_geo.engines.tours.tour_links import TourLinks
from diconet_geo.io import ReadOptions, Record
from diconet_geo.io.columns import refuse_conditions
from diconet_geo.limits import whole_number
from diconet_geo.tasks.convex_hull import ConvexHull

from . import baselines, generators, labels
from .local_search import improved
from .metrics import LATITUDE_FIRST, METRICS, ROUNDING, SPHERICAL
from .ruler import Ruler
from .sites import coordinates, sites

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A label costs several times what learning from it does, so training goes round this many
#: instances of each size, each time turned and erased in another way.
EXAMPLES_PER_SIZE = 32
_KEPT_EXAMPLES = 1 << 14
#: Columns of routing problems with loads or time windows.
_CONDITIONS = {"demand", "demands", "readytime", "duedate", "duetime", "earliest", "latest"}
_CONDITIONS |= {"timewindow", "twstart", "twend", "windowstart", "windowend", "deadline"}


class TSP(Task):
    """A short tour of `[n, 2]` points from row 0, or with `ends=(i, j)` a path from i to j."""

    name = "tsp"
    noun = "points"
    graph = False
    width = 2
    weights = Path(__file__).parent / "weights"
    column_names = ConvexHull.column_names
    compound_arguments = ("ends",)
    #: How the passes measure legs.
    ruler = Ruler

    @property
    def optional_arguments(self) -> Mapping[str, Any]:
        return {"metric": "euclidean", "ends": None}

    def recipes(self) -> dict[str, Recipe]:
        settings = Settings(
            merge_width=32, layers=9, min_size=60, max_size=200, batch_size=16, steps=6000, lr=5e-3
        )
        recipe = Recipe(
            nn.BottomUp, nn.Chain, settings, self.sample_solved, TourLinks, resplit=Rejoin, passes=8
        )
        return {"default": recipe}

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return generators.mixed(size, rng)

    def sample_test(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return generators.uniform(size, rng)

    def sample_solved(self, size: int, rng: np.random.Generator) -> Data:
        """Return a training instance with its tour in `y`."""
        return _solved_example(self, size, int(rng.integers(EXAMPLES_PER_SIZE)))

    def validate(self, instance: Data) -> None:
        size, metric = len(instance.x), instance.metric
        if not size:
            raise ValueError("points is empty; a tour needs at least one city")
        if not isinstance(metric, str) or metric not in METRICS:
            raise ValueError(f"metric must be one of {', '.join(METRICS)}, found {metric!r}")
        if "ends" in instance:
            _check_ends(instance.ends, size)
        points = coordinates(instance)
        if metric in ("haversine", "GEOM"):
            _check_degrees(points.numpy(), metric)
        if metric in ROUNDING:
            _warn_of_rounding(points.numpy(), metric)
        corners = METRICS[metric](points.amin(0), points.amax(0))
        if not math.isfinite(float(corners.numpy()) * size):
            raise ValueError("the points are too far apart to add up a tour's length; scale them")

    def read(self, path: Path, options: ReadOptions) -> list[Record]:
        records = super().read(path, options)
        if options.columns is None:
            refuse_conditions(records[0], _CONDITIONS)
        return records

    def elements(self, instance: Data) -> Elements:
        return sites(instance)

    def cost(self, instance: Data, answer: Tensor) -> float:
        points = coordinates(instance)[answer]
        lengths = METRICS[instance.metric](points, points.roll(-1, 0))
        has_way_back = "ends" not in instance and len(points) > 1
        return float((lengths if has_way_back else lengths[:-1]).numpy().sum())

    def check(self, instance: Data, answer: Tensor) -> str | None:
        rows, size, ends = np.asarray(answer), len(instance.x), ends_of(instance)
        if len(rows) != size or not np.array_equal(np.sort(rows), np.arange(size)):
            return f"a tour must list each of the rows 0 to {size - 1} once"
        if ends is not None and (rows[0], rows[-1]) != ends:
            return f"the path must lead from row {ends[0]} to row {ends[1]}"
        return None

    def target(self, instance: Data) -> np.ndarray:
        """Return a good answer, not a proven best: by `fast-tsp`, or else by `refine`."""
        if labels.fast_tsp is not None and 3 < len(instance.x) <= labels.MOST_CITIES:
            return labels.by_fast_tsp(instance)
        return baselines.local_search(instance)

    def refine(self, instance: Data, answer: Tensor) -> np.ndarray:
        return improved(instance, np.asarray(answer))

    def baselines(self, tries: int) -> dict[str, Any]:
        return {
            "nearest neighbour": baselines.nearest_neighbour,
            "greedy edge": baselines.greedy_edge,
            "2-opt and Or-opt": baselines.local_search,
        }

    def plot(self, solution: Solution, ax: "Axes") -> None:
        instance, answer = solution.instance, solution.answer
        places = coordinates(instance) if instance.metric in SPHERICAL else instance.x
        points = places.numpy()[answer if "ends" in instance else np.append(answer, answer[0])]
        x, y = points.T[::-1] if instance.metric in LATITUDE_FIRST else points.T
        thinness = max(len(answer) / 300, 1) ** 0.3
        ax.plot(x, y, "o-", markersize=3 / thinness**2, linewidth=1 / thinness)
        names = ("longitude", "latitude") if instance.metric in SPHERICAL else ("x", "y")
        ax.set(xlabel=names[0], ylabel=names[1])
        ax.set_aspect("equal", "datalim")


@functools.lru_cache(_KEPT_EXAMPLES)
def _solved_example(task: TSP, size: int, number: int) -> Data:
    points = torch.from_numpy(task.sample(size, Stream.TRAINING.rng(size, number)))
    tour = task.target(Data(x=points, pos=points, metric="euclidean"))
    return Data(pos=points, y=torch.from_numpy(tour))


def _check_ends(ends: Any, size: int) -> None:
    if not isinstance(ends, tuple | list | np.ndarray) or np.shape(ends) != (2,):
        raise TypeError(f"ends must be two rows, such as (0, {size - 1}), found {ends!r}")
    first, last = (whole_number("each of ends", end, 0, size - 1) for end in ends)
    if first == last and size > 1:
        raise ValueError(
            f"ends must be two different rows, found {first} twice; omit it for a tour"
        )


def _check_degrees(points: np.ndarray, metric: str) -> None:
    axes = [("longitude", 360), ("latitude", 90)][:: -1 if metric in LATITUDE_FIRST else 1]
    for (name, most), degrees in zip(axes, points.T):
        if (outside := np.flatnonzero(np.abs(degrees) > most)).size:
            raise ValueError(
                f"{metric} takes ({axes[0][0]}, {axes[1][0]}) in degrees, "
                f"found the {name} {degrees[outside[0]]:g} in row {outside[0]}"
            )


def _warn_of_rounding(points: np.ndarray, metric: str) -> None:
    usual_leg = np.hypot(*np.ptp(points, 0)) / math.sqrt(len(points))
    if 0 < usual_leg < 1 and (points % 1).any():
        warnings.warn(
            f"most legs are shorter than 1, and {metric} rounds them to 0 or 1; "
            '--metric euclidean, or metric="euclidean", measures them exactly',
            stacklevel=2,
        )
