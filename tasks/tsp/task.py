"""The travelling salesman, learnt from example tours."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements, Limits, Recipe, Settings, Solution, Task, nn
from diconet_geo.base.seeding import Stream
from diconet_geo.data.instances import as_instance
from diconet_geo.engines.tours.chain import TourChain
from diconet_geo.engines.tours.ends import ends_of
from diconet_geo.engines.tours.rejoin import Rejoin
from diconet_geo.engines.tours.tour_links import TourLinks
from diconet_geo.io import ReadOptions, Record
from diconet_geo.limits import whole_number
from diconet_geo.tasks.convex_hull import ConvexHull

from . import baselines, generators, labels, pictures
from .formats import read_places
from .local_search import improved
from .ruler import Ruler
from .sites import costed, sites
from .ways import check_ways, forbidden_leg, lengths

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: A label costs several times what learning from it does, so training goes round this many
#: instances of each size, each time turned and erased in another way.
EXAMPLES_PER_SIZE = 24
#: More examples of each size are known by their costs. They are drawn this often.
_BY_COST, _SHARE_BY_COST = 3, 0.2
_KEPT_EXAMPLES = 1 << 14


class TSP(Task):
    """A short tour of points or a matrix from row 0, or with `ends=(i, j)` a path from i to j."""

    name = "tsp"
    noun = "points"
    graph = False
    width = None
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
        planar = Recipe(
            nn.BottomUp, nn.Chain, settings, self.sample_solved, TourLinks, resplit=Rejoin, passes=8
        )
        small = settings.updated(merge_width=16, layers=6, batch_size=14, steps=4000, lr=1e-2)
        changes: dict[str, Any] = {"merge": TourChain, "sample": self._sample_any, "passes": 20}
        return {
            "default": replace(planar, settings=small, supersedes=("planar", planar), **changes)
        }

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return generators.mixed(size, rng)

    def sample_test(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return generators.uniform(size, rng)

    def sample_solved(self, size: int, rng: np.random.Generator) -> Data:
        """Return a training instance with its tour in `y`."""
        return _solved_example(self, size, int(rng.integers(EXAMPLES_PER_SIZE)))

    def _sample_any(self, size: int, rng: np.random.Generator) -> Data:
        if rng.random() < _SHARE_BY_COST:
            return _solved_example(self, size, EXAMPLES_PER_SIZE + int(rng.integers(_BY_COST)))
        return self.sample_solved(size, rng)

    def validate(self, instance: Data) -> None:
        if not (size := len(instance.x)):
            raise ValueError("points is empty; a tour needs at least one city")
        check_ways(instance)
        if "ends" in instance:
            _check_ends(instance.ends, size)

    def read(self, path: Path, options: ReadOptions) -> list[Record]:
        return [read_places(self, path, options)]

    def elements(self, instance: Data) -> Elements:
        return sites(instance)

    def cost(self, instance: Data, answer: Tensor) -> float:
        return float(lengths(instance, *_legs(instance, answer)).sum())

    def check(self, instance: Data, answer: Tensor) -> str | None:
        rows, size, ends = np.asarray(answer), len(instance.x), ends_of(instance)
        if len(rows) != size or not np.array_equal(np.sort(rows), np.arange(size)):
            return f"a tour must list each of the rows 0 to {size - 1} once"
        if ends is not None and any(
            end not in (None, row) for end, row in zip(ends, rows[[0, -1]])
        ):
            first, last = ("any row" if end is None else f"row {end}" for end in ends)
            return f"the path must lead from {first} to {last}"
        return forbidden_leg(instance, *_legs(instance, answer))

    def target(self, instance: Data) -> np.ndarray:
        """Return a good answer, not a proven best: by `fast-tsp`, PyVRP, or else `refine`."""
        order, seen = None, costed(instance)
        if 3 < len(seen) <= labels.MOST_CITIES:
            if labels.fast_tsp is not None and not seen.sites.legs.is_directed:
                order = labels.by_fast_tsp(seen.sites)
            elif labels.pyvrp is not None and seen.sites.legs.is_directed:
                order = labels.by_pyvrp(seen.sites)
        return baselines.local_search(instance) if order is None else seen.answer_of(order)

    def refine(self, instance: Data, answer: Tensor) -> np.ndarray:
        return improved(instance, np.asarray(answer))

    def baselines(self, tries: int) -> dict[str, Any]:
        return {
            "nearest neighbour": baselines.nearest_neighbour,
            "greedy edge": baselines.greedy_edge,
            "2-opt and Or-opt": baselines.local_search,
        }

    def plot(self, solution: Solution, ax: "Axes") -> None:
        pictures.draw(solution, ax)

    def plot_levels(self, solution: Solution, figure: "Figure", levels: list[int] | None) -> None:
        pictures.draw_levels(solution, figure, levels)


def _legs(instance: Data, answer: Tensor) -> tuple[np.ndarray, np.ndarray]:
    rows = np.asarray(answer)
    return (rows[:-1], rows[1:]) if "ends" in instance else (rows, np.roll(rows, -1))


@functools.lru_cache(_KEPT_EXAMPLES)
def _solved_example(task: TSP, size: int, number: int) -> Data:
    rng = Stream.TRAINING.rng(size, number)
    if number < EXAMPLES_PER_SIZE:
        example = Data(pos=torch.from_numpy(task.sample(size, rng)))
    else:
        example = generators.by_cost(size, rng)
    example.y = torch.from_numpy(task.target(as_instance(task, example, {}, Limits())))
    return example


def _check_ends(ends: Any, size: int) -> None:
    if not isinstance(ends, tuple | list | np.ndarray) or np.shape(ends) != (2,):
        raise TypeError(
            f"ends must be two rows, such as (0, {size - 1}), or None if free, found {ends!r}"
        )
    first, last = (
        None if end is None else whole_number("each of ends", end, 0, size - 1) for end in ends
    )
    if first is not None and first == last and size > 1:
        raise ValueError(
            f"ends must be two different rows, found {first} twice; omit it for a tour"
        )
