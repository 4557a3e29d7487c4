"""Tours: a million cities, the time to 2%, and `fast-tsp` at equal time.

Times are for one thread. `fast-tsp` stops by the clock, so the race needs an idle machine.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from diconet_geo import Solution
from diconet_geo.base.seeding import Stream
from diconet_geo.reproduce.tsp import STORED, stored
from diconet_geo.tasks.tsp import labels

from .measure import Bench, isolated, peak_megabytes

#: The best tour of n uniform cities in the unit square tends to this times the root of n.
ASYMPTOTE = 0.7124
GOAL, MOST_PASSES = 1.02, 32
SCALING_HEADER = ["cities", "one merge, % above 0.7124 √n", "default, %", "seconds", "peak MB"]
RACE_HEADER = ["instance", "passes", "seconds", "% above the stored tour", "peak MB"]
RACE_HEADER += ["fast-tsp in that time, %", "peak MB"]


def _timed(bench: Bench, cities: Any, passes: int | None = None) -> tuple[Solution, float]:
    torch.set_num_threads(1)
    model = bench.model("tsp")
    seconds, tour = bench.time(lambda: model.solve(cities, passes=passes), 1)
    return tour, seconds


def _gap(length: float, reference: float) -> str:
    return f"{100 * (length / reference - 1):.2f}"


def _large(bench: Bench, size: int) -> list[str]:
    tour, seconds = _timed(bench, Stream.EVALUATION.rng(0, size).random((size, 2)))
    gaps = [_gap(tour.history[number], ASYMPTOTE * size**0.5) for number in (0, -1)]
    return [f"{size:,}", *gaps, f"{seconds:.1f}", f"{peak_megabytes(bench.device):.0f}"]


def scaling(bench: Bench) -> Iterator[list[str]]:
    for size in (100_000, 1_000_000):
        yield isolated(_large, bench, bench.size(size))


def _stored(bench: Bench) -> Iterator[tuple[str, np.ndarray, float]]:
    """Yield the first instance of each stored set."""
    for name in STORED:
        if bench.data is not None:
            instances, lengths = stored(bench.data / "tsp" / "uniform" / f"{name}.txt")
            yield name, instances[0], lengths[0]


def _race(bench: Bench, cities: np.ndarray, reference: float, passes: int) -> list[str]:
    tour, seconds = _timed(bench, cities, passes)
    ours = [str(passes), f"{seconds:.1f}", _gap(tour.cost, reference)]
    ours.append(f"{peak_megabytes(bench.device):.0f}")
    if labels.fast_tsp is None:
        return [*ours, "not installed", ""]
    length = tour.task.checked_cost(tour.instance, labels.by_fast_tsp(tour.instance, seconds))
    return [*ours, _gap(length, reference), f"{peak_megabytes(bench.device):.0f}"]


def race(bench: Bench) -> Iterator[list[str]]:
    """Time the default passes, and the fewest that come within 2%."""
    model = bench.model("tsp")
    for name, cities, reference in _stored(bench):
        history = np.array(model.solve(cities, passes=MOST_PASSES).history)
        enough = np.flatnonzero(history <= GOAL * reference)[:1].tolist()
        for passes in sorted({model.task.recipes()["default"].passes, *enough}):
            yield [name, *isolated(_race, bench, cities, reference, passes)]
