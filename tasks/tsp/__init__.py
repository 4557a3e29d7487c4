"""The travelling salesman, learnt from example tours."""

import functools
import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import distance_matrix
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements, Limits, Recipe, Settings, Solution, Task, nn
from diconet_geo.base.seeding import Stream
from diconet_geo.data.instances import as_instance
from diconet_geo.data.tables import PRECOMPUTED, WINDOWS, TableForm
from diconet_geo.engines.orders.distances import ends_of
from diconet_geo.engines.orders.joining import Chain, TourChain
from diconet_geo.engines.orders.lin_kernighan import ChainedLinKernighan
from diconet_geo.engines.orders.training import TourLinks
from diconet_geo.io import ReadOptions, Record, read_rows
from diconet_geo.io.source import Source, format_of
from diconet_geo.io.tables import POINTS, WEIGHTS, Sections
from diconet_geo.limits import whole_number

from ..convex_hull import ConvexHull
from .classical import (
    MOST_CITIES,
    by_fast_tsp,
    by_pyvrp,
    fast_tsp,
    greedy_edge,
    improved,
    local_search,
    nearest_neighbour,
    pyvrp,
)
from .distances import (
    LATITUDE_FIRST,
    SPHERICAL,
    check_ways,
    coordinates,
    costed,
    forbidden_leg,
    lengths,
    rounding_error,
    sites,
    sites_in_a_plane,
)

# Random cities: uniform, clustered, like the holes of a circuit board, or on streets.


def uniform(size: int, rng: np.random.Generator) -> np.ndarray:
    return rng.random((size, 2))


def clustered(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return towns of unequal size, spread and shape, with some cities between them."""
    towns = int(rng.integers(2, max(size // 12, 3)))
    town = rng.choice(towns, size, p=rng.dirichlet(np.full(towns, 2.0)))
    spread = 0.02 * 18 ** rng.random() / towns**0.5
    shape = spread * rng.lognormal(0, 0.4, (towns, 1, 1)) * rng.normal(size=(towns, 2, 2))
    offset = np.einsum("nij,nj->ni", shape[town], rng.normal(size=(size, 2)))
    is_rural = rng.random((size, 1)) < rng.uniform(-0.2, 0.3)
    return np.where(is_rural, rng.random((size, 2)), rng.random((towns, 2))[town] + offset)


def lattice(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return a grid with holes, its cells not always square and its points not always exact."""
    side = int(np.ceil((size / rng.uniform(0.3, 1)) ** 0.5))
    points = np.stack(np.divmod(rng.choice(side * side, size, replace=False), side), 1)
    stretch = rng.choice([1, rng.uniform(1, 2.5)])
    return (points * [1, stretch] + rng.choice([0, 0, 0.1]) * rng.normal(size=(size, 2))) / side


def drilled(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return rows and blocks of evenly spaced points, and single ones, on a fine grid."""
    side = int(size**0.5 * rng.uniform(1.5, 7)) + 2
    longest, points = rng.integers(4, 30), np.zeros((0, 2), np.int64)
    while len(points) < size:
        parts = [points]
        for _ in range(size // 40 + 1):
            length = rng.choice([1, int(rng.integers(2, longest))], p=[0.4, 0.6])
            rows, pitch = rng.choice([1, 1, 2, 2, 3, 5]), rng.choice([1, 1, 2, 3], 2)
            block = np.indices((length, min(rows, length))).reshape(2, -1).T * pitch
            parts.append(rng.integers(side, size=2) + block[:, :: rng.choice([1, -1])])
        points = np.vstack(parts)
        points = points[np.sort(np.unique(points @ [1, 1j], return_index=True)[1])]
    return points[:size] / side


#: How often each kind is trained on.
MIXTURE = {uniform: 0.5, clustered: 0.2, lattice: 0.1, drilled: 0.2}


def mixed(size: int, rng: np.random.Generator) -> np.ndarray:
    return list(MIXTURE)[rng.choice(len(MIXTURE), p=list(MIXTURE.values()))](size, rng)


#: Crossings for each stop, the most of the streets that are one-way, and a fast road's speed.
_CROSSINGS, _ONE_WAY, _FAST = (2.0, 8.0), (0.3, 0.9), (2.0, 4.0)
_FAST_SHARE = 0.12


def streets(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return `[size, size]` least travel times on a grid with one-way streets and fast roads."""
    side = int((size * rng.uniform(*_CROSSINGS)) ** 0.5) + 2
    crossing, one_way = np.arange(side * side).reshape(side, side), rng.uniform(*_ONE_WAY)
    times = sparse.lil_matrix((side * side, side * side))
    for lines in (crossing, crossing.T):
        blocks = rng.uniform(0.5, 1.5, side - 1)
        for number, line in enumerate(lines):
            is_fast, is_rim = rng.random() < _FAST_SHARE, number in (0, side - 1)
            time = (
                blocks * rng.uniform(0.8, 1.2, side - 1) / (rng.uniform(*_FAST) if is_fast else 1)
            )
            is_two_way = is_fast or is_rim or rng.random() > one_way
            if is_two_way or number % 2:
                times[line[:-1], line[1:]] = time
            if is_two_way or not number % 2:
                times[line[1:], line[:-1]] = time
    stops = rng.choice(side * side, size, replace=False)
    return dijkstra(times.tocsr(), indices=stops)[:, stops]


def by_cost(size: int, rng: np.random.Generator) -> Data:
    """Return a tour or a path on streets, both ways alike or not, in space, or on a matrix."""
    ends = {"ends": [(None, None), (0, None)][rng.integers(2)]} if rng.random() < 0.2 else {}
    if (kind := rng.random()) < 0.15:
        return Data(pos=torch.from_numpy(rng.random((size, rng.choice([3, 3, 5])))), **ends)
    if kind < 0.6:
        matrix = distance_matrix(points := mixed(size, rng), points)
    else:
        matrix = streets(size, rng)
        matrix = matrix + matrix.T * (rng.random() < 0.15)
    return Data(pos=torch.from_numpy(matrix), metric="precomputed", **ends)


# Pictures of a tour or of routes, and of the fragments that they grew from.


if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from diconet_geo.plots import Places


def draw(solution: Solution, ax: "Axes") -> None:
    from diconet_geo import plots  # matplotlib is slow to load

    places = places_to_draw(solution.instance)
    plots.draw_tour(ax, places, solution.answer, "ends" not in solution.instance)


def draw_levels(solution: Solution, figure: "Figure", levels: list[int] | None) -> None:
    from diconet_geo import plots

    plots.draw_fragments(solution, figure, levels, places_to_draw(solution.instance))


def places_to_draw(instance: Data) -> "Places":
    from diconet_geo import plots

    if instance.metric == PRECOMPUTED:
        return plots.places_by_cost(instance.x.numpy())
    if instance.metric in SPHERICAL:
        way = -1 if instance.metric in LATITUDE_FIRST else 1
        return plots.Places(coordinates(instance).numpy()[:, ::way], ("longitude", "latitude"))
    found = plots.places_of(instance)
    return plots.Places(found.xy, found.axes)


# The places of a tour in a file: points in any table, or a matrix of costs.


def read_places(task: Task, path: Path, options: ReadOptions) -> Record:
    with Source.of(path, options) as source:
        sections = Sections(source) if format_of(source).name == "tsplib" else None
        if sections and is_explicit(sections, options):
            refuse(task, sections.conditions(("TSP", "STSP", "ATSP")), [WEIGHTS])
            return explicit(sections)
    return read_points(task, path, options)


def read_points(task: Task, path: Path, options: ReadOptions) -> Record:
    """Return a table's places. To TSPLIB, EUC_2D rounds; to VRPLIB, it does not.

    Where a file has decimals and rounding would distort its legs, the latter is meant.
    """
    record = read_rows(task, path, options)
    points, metric = record.instance.x, record.instance.get("metric")
    is_decimal = points.is_floating_point() and metric == "EUC_2D"
    if is_decimal and (error := rounding_error(points.numpy(), metric)):
        record.instance.metric = "euclidean"
        message = f"EUC_2D would change short legs by {error:.0%}, so they are not rounded"
        warnings.warn(f"{message}; --metric EUC_2D rounds them", stacklevel=2)
        return replace(record, notes=[x.replace(metric, "euclidean") for x in record.notes])
    return record


def is_explicit(sections: Sections, options: ReadOptions) -> bool:
    """Return whether a TSPLIB file's matrix is meant, and not any points that it also has."""
    metric = options.arguments.get("metric")
    if WEIGHTS not in sections.fields:
        if metric == PRECOMPUTED:
            raise ValueError(f"it has no {WEIGHTS}, which --metric precomputed would read")
        return False
    wants_points = metric not in (None, PRECOMPUTED) or options.columns is not None
    if wants_points and POINTS not in sections.fields:
        raise ValueError("it holds a matrix and no points, so --metric and --columns do not apply")
    return not wants_points


def explicit(sections: Sections) -> Record:
    sections.warn_of_unknown()
    matrix = torch.from_numpy(sections.matrix())
    rows = [[number] for number in range(1, len(matrix) + 1)]
    return Record(Data(x=matrix, metric=PRECOMPUTED), ["id"], rows, notes=["its own matrix"])


def refuse(task: Task, conditions: Collection[str], supported: Collection[str]) -> None:
    if others := [name for name in conditions if name not in supported]:
        raise ValueError(f"{task.name} does not support {', '.join(others)}")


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
    table_form = TableForm(has_places=True, refuses=(WINDOWS, "demands", "an order of visits"))
    compound_arguments = ("ends",)
    #: How the passes measure legs.
    sites_in_a_plane = staticmethod(sites_in_a_plane)

    @property
    def optional_arguments(self) -> Mapping[str, Any]:
        return {"metric": "euclidean", "ends": None}

    def recipes(self) -> dict[str, Recipe]:
        settings = Settings(
            merge_width=32, layers=9, min_size=60, max_size=200, batch_size=16, steps=6000, lr=5e-3
        )
        planar = Recipe(
            nn.BottomUp,
            Chain,
            settings,
            self.sample_solved,
            TourLinks,
            resplit=ChainedLinKernighan,
            passes=8,
            hand_set={"by_length": True},
        )
        small = settings.updated(merge_width=16, layers=6, batch_size=14, steps=4000, lr=1e-2)
        changes: dict[str, Any] = {"merge": TourChain, "sample": self._sample_any, "passes": 20}
        return {"default": replace(planar, settings=small, **changes), "planar": planar}

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return mixed(size, rng)

    def sample_test(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return uniform(size, rng)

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
        if 3 < len(seen) <= MOST_CITIES:
            if fast_tsp is not None and not seen.sites.legs.is_directed:
                order = by_fast_tsp(seen.sites)
            elif pyvrp is not None and seen.sites.legs.is_directed:
                order = by_pyvrp(seen.sites)
        return local_search(instance) if order is None else seen.answer_of(order)

    def refine(self, instance: Data, answer: Tensor) -> np.ndarray:
        return improved(instance, np.asarray(answer))

    def baselines(self, tries: int) -> dict[str, Any]:
        return {
            "nearest neighbour": nearest_neighbour,
            "greedy edge": greedy_edge,
            "2-opt and Or-opt": local_search,
        }

    def plot(self, solution: Solution, ax: "Axes") -> None:
        draw(solution, ax)

    def plot_levels(self, solution: Solution, figure: "Figure", levels: list[int] | None) -> None:
        draw_levels(solution, figure, levels)


def _legs(instance: Data, answer: Tensor) -> tuple[np.ndarray, np.ndarray]:
    rows = np.asarray(answer)
    return (rows[:-1], rows[1:]) if "ends" in instance else (rows, np.roll(rows, -1))


@functools.lru_cache(_KEPT_EXAMPLES)
def _solved_example(task: TSP, size: int, number: int) -> Data:
    rng = Stream.TRAINING.rng(size, number)
    if number < EXAMPLES_PER_SIZE:
        example = Data(pos=torch.from_numpy(task.sample(size, rng)))
    else:
        example = by_cost(size, rng)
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
