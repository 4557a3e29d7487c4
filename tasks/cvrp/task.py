"""Capacitated vehicle routing, learnt from example routes."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements, Limits, Recipe, Settings, Solution, Task, nn
from diconet_geo.base.seeding import Stream
from diconet_geo.data.instances import as_instance
from diconet_geo.engines.tours.chain import RouteChain
from diconet_geo.engines.tours.reroute import Reroute
from diconet_geo.engines.tours.tour_links import TourLinks
from diconet_geo.io import ReadOptions, Record
from diconet_geo.tasks.convex_hull import ConvexHull
from diconet_geo.tasks.tsp import labels, pictures
from diconet_geo.tasks.tsp.ways import check_ways, forbidden_leg, lengths

from . import baselines, generators
from .formats import read_deliveries
from .loads import check_loads, customers, most_load

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: A label takes a second or two, and gives thousands of cells: training goes round this many
#: instances of each size.
EXAMPLES_PER_SIZE = 2
_KEPT_EXAMPLES = 1 << 12


class CVRP(Task):
    """Short routes from a depot that serve each row's `demand` within a vehicle's `capacity`."""

    name = "cvrp"
    noun = "points"
    graph = False
    width = None
    weights = Path(__file__).parent / "weights"
    column_names = ConvexHull.column_names
    arguments = ("demand", "capacity")
    compound_arguments = ("demand",)

    @property
    def optional_arguments(self) -> Mapping[str, Any]:
        return {"depot": 0, "vehicles": None, "metric": "euclidean"}

    def recipes(self) -> dict[str, Recipe]:
        settings = Settings(
            merge_width=16, layers=2, min_size=60, max_size=300, batch_size=12, steps=3000, lr=1e-2
        )
        parts = nn.BottomUp, RouteChain, settings, self.sample_solved, TourLinks
        return {"default": Recipe(*parts, resplit=Reroute, passes=8)}

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return generators.mixed(size, rng)

    def sample_test(self, size: int, rng: np.random.Generator) -> Data:
        return generators.uniform(size, rng)

    def sample_solved(self, size: int, rng: np.random.Generator) -> Data:
        """Return a training instance with its routes in `y`."""
        return _solved_example(self, size, int(rng.integers(EXAMPLES_PER_SIZE)))

    def read(self, path: Path, options: ReadOptions) -> list[Record]:
        return [read_deliveries(self, path, options)]

    def validate(self, instance: Data) -> None:
        if not len(instance.x):
            raise ValueError("points is empty; routes need at least the depot")
        check_ways(instance)
        check_loads(instance)

    def elements(self, instance: Data) -> Elements:
        return customers(instance)

    def routes(self, instance: Data, answer: np.ndarray) -> list[np.ndarray]:
        """Return the rows of each route, without the depot."""
        found = np.split(answer, np.flatnonzero(answer == instance.depot))
        return [route[1:] for route in found[1:] if len(route) > 1]

    def start_from(self, instance: Data, start: Any) -> Any:
        """Return `indices` for a start that is a list of routes, or a solution's `to_dict()`."""
        depot = instance.depot
        if isinstance(start, Mapping):
            places = sorted((place, row) for row, place in start.items() if row != depot)
            before = [-2, *(place for place, _ in places)]
            start = [
                [depot, row][place == last + 1 :] for (place, row), last in zip(places, before)
            ]
            return [row for rows in start for row in rows] or [depot]
        if isinstance(start, list | tuple) and all(np.ndim(route) == 1 for route in start):
            rows = [[depot, *np.asarray(route).tolist()] for route in start if len(route)]
            return [row for route in rows for row in route] or [depot]
        return start

    def cost(self, instance: Data, answer: Tensor) -> float:
        rows = np.asarray(answer)
        return float(lengths(instance, rows, np.roll(rows, -1)).sum())

    def check_form(self, instance: Data, answer: np.ndarray, kind: str) -> str | None:
        size, depot = len(instance.x), instance.depot
        is_start = answer == depot
        served = answer[~is_start]
        is_known = not len(served) or (served.min() >= 0 and served.max() < size)
        if len(served) != size - 1 or not is_known or np.bincount(served).max(initial=0) > 1:
            return f"the routes must list each of the rows 0 to {size - 1} once, but for the depot"
        if not is_start[:1].any() or (size > 1 and (is_start & np.roll(is_start, -1)).any()):
            return f"each route must follow the depot, row {depot}, and serve a customer"
        return None

    def check(self, instance: Data, answer: Tensor) -> str | None:
        rows = np.asarray(answer)
        if problem := self.check_form(instance, rows, "indices"):
            return problem
        loads = np.add.reduceat(
            instance.demand.numpy()[rows], np.flatnonzero(rows == instance.depot)
        )
        if loads[route := int(loads.argmax())] > most_load(instance):
            capacity = f"{instance.capacity:.15g}"
            return f"route {route} carries {loads[route]:.15g}, above the capacity {capacity}"
        if len(loads) > instance.get("vehicles", len(loads)):
            return (
                f"there are {len(loads)} routes for {instance.vehicles} vehicles: the demands were "
                "not packed into so few; more passes may do it"
            )
        return forbidden_leg(instance, rows, np.roll(rows, -1))

    def target(self, instance: Data) -> np.ndarray:
        """Return a good answer, not a proven best: by PyVRP, or else by Clarke and Wright."""
        seen, order = customers(instance), None
        if labels.pyvrp is not None and 2 < len(seen) <= labels.MOST_CITIES:
            order = labels.by_pyvrp(seen.sites)
        if order is None:
            return baselines.polished(instance, baselines.clarke_wright(instance))
        return seen.answer_of(order)

    def checked_target(self, instance: Data) -> np.ndarray:
        """The depot is listed for each route. A label takes seconds, so the instance keeps it."""
        if instance.y is None:
            instance.y = torch.from_numpy(self.target(instance))
        rows = np.asarray(instance.y)
        if rows.ndim != 1 or rows.dtype.kind not in "iu":
            raise ValueError(
                "Data.y must list the routes in one integer array, each after the depot"
            )
        return rows.astype(np.int64)

    def refine(self, instance: Data, answer: Tensor) -> np.ndarray:
        return baselines.polished(instance, np.asarray(answer))

    def baselines(self, tries: int) -> dict[str, Any]:
        return {"Clarke and Wright": baselines.clarke_wright}

    def plot(self, solution: Solution, ax: "Axes") -> None:
        pictures.draw(solution, ax, solution.instance.depot)

    def plot_levels(self, solution: Solution, figure: "Figure", levels: list[int] | None) -> None:
        pictures.draw_levels(solution, figure, levels)


@functools.lru_cache(_KEPT_EXAMPLES)
def _solved_example(task: CVRP, size: int, number: int) -> Data:
    example = task.sample(size, Stream.TRAINING.rng(size, number))
    example.y = torch.from_numpy(task.target(as_instance(task, example, {}, Limits())))
    return example
