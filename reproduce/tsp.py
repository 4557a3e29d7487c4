"""The travelling salesman: stored uniform instances, TSPLIB, and 100,000 cities."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Solution
from diconet_geo.tasks.tsp import TSP

from .lab import Lab, classical, costs, solved, with_coordinates
from .table import Table, plain

TASK = TSP()
PASSES = (0, 8, 32)
COLUMNS = ["first answer", *(f"{passes} passes" for passes in PASSES[1:])]
STORED = ("uniform1000", "uniform10000")
#: The controls run only on TSPLIB files of up to this many cities.
SMALL = 1100
#: The published mean length of LKH's tours of that many uniform cities.
LARGE, LARGE_LENGTH = 100_000, 225.99
BY_LENGTH, ZEROED, UNTRAINED = "links scored by length", "pooled embeddings zeroed", "untrained"


def stored(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the instances in a file of lines `x y ... output tour`, and their tours' lengths."""
    instances, lengths = [], []
    for line in path.read_text().splitlines():
        coordinates, tour = line.split("output")
        instances.append(np.array(coordinates.split(), float).reshape(-1, 2))
        visited = instances[-1][np.array(tour.split(), int) - 1]
        lengths.append(np.linalg.norm(np.diff(visited, axis=0), axis=1).sum())
    return instances, np.array(lengths)


def tables(lab: Lab) -> Iterator[Table]:
    model = lab.default("tsp")
    models = {
        "DiCoNet": model,
        ZEROED: _variant(model, pooled=False),
        BY_LENGTH: _variant(model, by_length=True),
        UNTRAINED: next(lab.untrained(TASK)),
    }
    for name in STORED:
        if lab.data and (path := lab.data / "tsp" / "uniform" / f"{name}.txt").is_file():
            instances, lengths = stored(path)
            method = f"% above the stored tours; the mean of {len(instances)}."
            yield _compared(f"Tours: `{name}`", method, models, instances, lengths)
    files = [each for each in _tsplib(lab) if each[1].metric == "EUC_2D"]
    if small := [each for each in files if len(each[1].x) <= SMALL]:
        title = f"Tours: TSPLIB, up to {SMALL:,} cities"
        method = f"% above the optimum; the mean of {len(small)} EUC_2D files."
        optima = np.array([optimum for _, _, optimum in small])
        yield _compared(title, method, models, [cities for _, cities, _ in small], optima)
    if files:
        yield _by_file(model, files)
    if lab.most is None:
        cities = lab.draw("tsp large", 1, TASK.sample_test, LARGE)
        method = f"% above {LARGE_LENGTH}, LKH's mean on other instances; one instance."
        title = f"Tours: {LARGE:,} uniform cities"
        yield _compared(title, method, {"DiCoNet": model}, cities, np.array([LARGE_LENGTH]))


def _variant(model: DiCoNet, **changes: Any) -> DiCoNet:
    """Return a model with the same weights and other settings."""
    variant = DiCoNet(model.task, **asdict(model.settings) | changes)
    variant.load_state_dict(model.state_dict())
    return variant.to(model.device)


def _tsplib(lab: Lab) -> list[tuple[str, Data, float]]:
    """Return the files that have coordinates, from the smallest up."""
    paths = with_coordinates(lab.data / "tsp") if lab.data else []
    files = [each for path in paths for each in lab.files("tsp", "tsp", path.name)]
    return sorted(files, key=lambda each: len(each[1].x))[: lab.most]


def _gaps(lengths: Any, references: Any) -> np.ndarray:
    return 100 * (np.asarray(lengths) / references - 1)


def _after_passes(tours: Sequence[Solution], references: np.ndarray) -> np.ndarray:
    """Return the gaps `[len(PASSES), len(tours)]`."""
    return _gaps([[tour.history[passes] for tour in tours] for passes in PASSES], references)


def _compared(
    title: str, method: str, models: dict[str, DiCoNet], cities: list[Any], references: np.ndarray
) -> Table:
    table = Table(title, method, COLUMNS, 2)
    found = {name: solved(model, cities, passes=PASSES[-1]) for name, model in models.items()}
    for name, tours in found.items():
        table.add(name, [plain(gap) for gap in _after_passes(tours, references).mean(1)])
    model, tours = models["DiCoNet"], found["DiCoNet"]
    flat = costs(_variant(model, rescore=False), cities, passes=0)
    table.add("no recursion", [plain(_gaps(flat, references).mean())])
    refined = costs(model, cities, start=tours, passes=0, refine=True)
    table.add("`refine=True` (classical)", [None, None, plain(_gaps(refined, references).mean())])
    for name, baseline in TASK.baselines(1).items():
        lengths = classical(TASK, baseline, [tour.instance for tour in tours])
        table.add(name, [plain(_gaps(lengths, references).mean())])
    return table


def _by_file(model: DiCoNet, files: list[tuple[str, Data, float]]) -> Table:
    names, cities, optima = (list(each) for each in zip(*files))
    tours = [model.solve(each, passes=PASSES[-1]) for each in cities]
    gaps = _after_passes(tours, np.array(optima))
    method = "% above the optimum; each file is solved alone."
    table = Table("Tours: every EUC_2D file", method, COLUMNS, 2)
    rows = dict(zip(names, gaps.T)) | {"**mean**": gaps.mean(1), "**worst**": gaps.max(1)}
    for name, row in rows.items():
        table.add(name.removesuffix(".tsp"), [plain(gap) for gap in row])
    return table
