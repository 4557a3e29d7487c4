"""Vehicle routing: loads, time windows, fleets, depots and optional stops."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements, Recipe, Solution, Task
from diconet_geo.io import ReadOptions, Record

from ..convex_hull import ConvexHull
from ..tsp import draw_levels
from ..tsp.distances import check_ways
from . import classical, recipes, samples
from .arguments import check_arguments
from .columns import DELIVERIES
from .fleet_tables import take_tables
from .formats import read_deliveries
from .reach import require_reachable
from .starts import start_from
from .trips import Trips, as_routes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class CVRP(Task):
    """Cheap routes from depots, within the vehicles' capacities and the stops' time windows."""

    name = "cvrp"
    noun = "points"
    graph = False
    width = None
    weights = Path(__file__).parent / "weights"
    column_names = ConvexHull.column_names
    table_form = DELIVERIES
    arguments = ("demand", "capacity")
    compound_arguments = ("demand", "windows", "service", "durations", "prizes", "fleet")
    #: The dimensions of one instance's argument. One with more may list a batch's.
    argument_ranks: ClassVar = dict.fromkeys(compound_arguments, 1) | {"windows": 2, "durations": 2}
    #: The attributes of an instance that give way to each keyword of a call.
    replaced_attributes: ClassVar = {
        "demand": ("loads", "load_rounding"),
        "fleet": ("capacity", "vehicles", "vehicle_numbers"),
        "durations": ("speed",),
        "speed": ("durations",),
    }

    @property
    def optional_arguments(self) -> Mapping[str, Any]:
        names = (*self.arguments, "depot", "vehicles", "speed", *self.compound_arguments)
        return dict.fromkeys(names) | {"metric": "euclidean"}

    def recipes(self) -> dict[str, Recipe]:
        return recipes.recipes(self)

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return samples.varied(size, rng)

    def sample_test(self, size: int, rng: np.random.Generator) -> Data:
        return samples.uniform(size, rng)

    def read(self, path: Path, options: ReadOptions) -> list[Record]:
        return [read_deliveries(self, path, options)]

    def validate(self, instance: Data) -> None:
        if not len(instance.x):
            raise ValueError("points is empty; routes need at least the depot")
        check_ways(instance)
        take_tables(self, instance, ReadOptions())
        check_arguments(instance)
        require_reachable(instance)

    def elements(self, instance: Data) -> Elements:
        return recipes.customers(instance)

    def trips(self, instance: Data, answer: np.ndarray) -> Trips:
        """Return a well-formed answer's routes, with their vehicles, loads and times."""
        return Trips.of(instance, np.asarray(answer))

    def routes(self, instance: Data, answer: np.ndarray) -> list[np.ndarray]:
        """Return the rows of each route, without the depot."""
        return self.trips(instance, answer).routes.listed()

    def start_from(self, instance: Data, start: Any) -> Any:
        """Return `indices` for a start that is a solution, its `to_dict()`, or a list of routes."""
        return start_from(instance, start)

    def cost(self, instance: Data, answer: Tensor) -> float:
        return Trips.of(instance, np.asarray(answer)).cost

    def check_form(self, instance: Data, answer: np.ndarray, kind: str) -> str | None:
        return found if isinstance(found := as_routes(instance, answer), str) else None

    def check(self, instance: Data, answer: Tensor) -> str | None:
        found = as_routes(instance, np.asarray(answer))
        return found if isinstance(found, str) else Trips(instance, found).problem()

    def target(self, instance: Data) -> np.ndarray:
        return recipes.target(instance)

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
        return classical.polished(instance, np.asarray(answer))

    def baselines(self, tries: int) -> dict[str, Any]:
        return {"Clarke and Wright": classical.clarke_wright}

    def plot(self, solution: Solution, ax: "Axes") -> None:
        from .pictures import draw_routes  # matplotlib is slow to load

        draw_routes(solution.trips, ax)

    def plot_schedule(self, solution: Solution, ax: "Axes") -> None:
        """Draw each vehicle's day."""
        from .pictures import draw_schedule

        draw_schedule(solution.trips, ax)

    def plot_levels(self, solution: Solution, figure: "Figure", levels: list[int] | None) -> None:
        draw_levels(solution, figure, levels)
