"""Tours: `fast-tsp` at equal time, matrices, and a million cities.

Times are for one thread. The peers stop by the clock, so the races need an idle core.
"""

import time
from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from diconet_geo import DiCoNet
from diconet_geo.base.seeding import Stream
from diconet_geo.reproduce.tsp import stored
from diconet_geo.tasks import tsp as generators
from diconet_geo.tasks.tsp import classical as labels

from .measure import Bench, isolated, one_thread, peak_megabytes
from .routes import by_pyvrp, files, gap, timed, warm

#: The best tour of n uniform cities in the unit square tends to this times the root of n.
ASYMPTOTE = 0.7124
GOAL, MOST_PASSES = 1.02, 32
_STREET_GRIDS, _BLOCKS = 2, 50


def _large(bench: Bench, size: int) -> list[str]:
    tour, seconds = timed(
        warm(bench.model("tsp")), Stream.EVALUATION.rng(0, size).random((size, 2))
    )
    gaps = [gap(tour.history[number], ASYMPTOTE * size**0.5) for number in (0, -1)]
    return [f"{size:,}", *gaps, f"{seconds:.1f}", f"{peak_megabytes(bench.device):.0f}"]


def scaling(bench: Bench) -> Iterator[list[str]]:
    for size in (100_000, 1_000_000):
        yield isolated(_large, bench, bench.size(size))


def _by_fast_tsp(cities: np.ndarray, seconds: float) -> tuple[float, float]:
    """Return its length in `seconds`, less the time for its matrix; and the time that all took."""
    began, factor = time.perf_counter(), (2**16 - 1) / np.hypot(*np.ptp(cities, 0))
    blocks = np.array_split(cities, _BLOCKS)
    matrix = np.vstack([(factor * cdist(each, cities) + 0.5).astype(np.uint16) for each in blocks])
    order = labels.fast_tsp.find_tour(matrix, max(seconds - (time.perf_counter() - began), 0.01))
    way = cities[order] - cities[np.roll(order, 1)]
    return float(np.hypot(*way.T).sum()), time.perf_counter() - began


@one_thread
def race(bench: Bench) -> Iterator[list[str]]:
    """The fewest passes that come within 2%, and then two time limits."""
    if bench.data is None:
        return
    (cities, *_), (reference, *_) = stored(bench.data / "tsp" / "uniform" / "uniform10000.txt")
    model = warm(bench.model("tsp"))
    history = np.array(model.solve(cities, passes=MOST_PASSES).history)
    enough = {"passes": int((history > GOAL * reference).sum())}
    controls = bench.model("tsp", by_length=True), DiCoNet("tsp").to(bench.device)
    for limit in (enough, {"seconds": 10 * bench.scale}, {"seconds": 60 * bench.scale}):
        tour, seconds = timed(model, cities, **limit)
        row = [", ".join(f"{value:g} {name}" for name, value in limit.items())]
        row += [gap(tour.cost, reference), f"{seconds:.2f}"]
        length, took = _by_fast_tsp(cities, seconds) if labels.fast_tsp else (np.nan, np.nan)
        row += [gap(length, reference), f"{took:.2f}"]
        is_brief = limit.get("seconds", 0) <= 10
        others = [
            timed(each, cities, seconds=seconds)[0].cost if is_brief else np.nan
            for each in controls
        ]
        yield row + [gap(cost, reference) for cost in others]


@one_thread
def matrices(bench: Bench) -> Iterator[list[str]]:
    """TSPLIB's matrices against their optima, and one-way streets against PyVRP."""
    models = warm(bench.model("tsp")), bench.model("tsp", by_length=True)
    explicit = [x for x in files(bench, "tsp", "tsp", "*.tsp") if x[1].metric == "precomputed"]
    size = bench.size(500)
    grids = [generators.streets(size, Stream.EVALUATION.rng(n, size)) for n in range(_STREET_GRIDS)]
    cases = [(*each, 5) for each in explicit] + [("streets", grid, 0, 10) for grid in grids]
    for name, instance, best, seconds in cases:
        options = {"metric": "precomputed", "seconds": seconds * bench.scale}
        tours = [timed(model, instance, **options)[0] for model in models]
        peer = by_pyvrp(tours[0], seconds * bench.scale)
        yield [name, *(gap(cost, best or peer) for cost in (tours[0].cost, tours[1].cost, peer))]


_RACE = ["limit", "DiCoNet, %", "seconds", "fast-tsp, %", "seconds", "by length, %", "untrained, %"]
TABLES = {
    "tsp_race": (_RACE, race),
    "tsp_matrices": (["matrix", "DiCoNet, %", "by length, %", "PyVRP, %"], matrices),
    "tsp_scaling": (
        ["cities", "one merge, % above 0.7124 √n", "default, %", "seconds", "peak MB"],
        scaling,
    ),
}
