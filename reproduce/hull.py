"""The hull: table 4.2 of the thesis, the poster's first table, and ours."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo import DiCoNet, PartitionTree, read
from diconet_geo.tasks.convex_hull import ConvexHull

from .lab import Lab, solved, valid
from .table import Cell, Table, mean, plain, share

TASK = ConvexHull()
SIZES = (25, 50, 100, 200)
ROWS = {
    "flat": "flat",
    "random_split": "random split",
    "no_regularizer": "learnt split",
    "": "learnt split, regulariser",
}
PAPER_MINUTES = 20
SHAPES: dict[str, Callable[[np.random.Generator], Any]] = {
    "Gaussian": lambda rng: rng.normal(size=(1000, 2)),
    "disc": lambda rng: (
        (rng.random(1000) ** 0.5 * np.exp(2j * np.pi * rng.random(1000))).view(float).reshape(-1, 2)
    ),
    "rotated 1000:1 strip": lambda rng: (
        (rng.random((1000, 2)) * [1000, 1]) @ np.linalg.qr(rng.normal(size=(2, 2)))[0]
    ),
    "offset by 1e6": lambda rng: rng.random((1000, 2)) + 1e6,
    "every point repeated": lambda rng: rng.permutation(np.tile(rng.random((500, 2)), (2, 1))),
    "30x30 integer grid": lambda rng: rng.integers(30, size=(300, 2)),
    "30x30 grid of tenths": lambda rng: rng.integers(30, size=(300, 2)) / 10,
}


def _uniform(lab: Lab, n: int, count: int) -> list[np.ndarray]:
    return lab.draw(f"hull {n}", count, TASK.sample_test, n)


def _imbalance(tree: PartitionTree) -> float:
    """Return how much the two sides of the cuts differ in size, in % of the cells cut."""
    data = tree.to_data()
    sides = data["count"][data.edge_index[1]].view(-1, 2).numpy()
    return 100 * np.abs(np.diff(sides)).sum() / max(sides.sum(), 1)


def _row(model: DiCoNet, sets: list[list[np.ndarray]], watched: int) -> list[Cell]:
    """Return the accuracy on each set, then the work and the tree's shape on the set `watched`."""
    found = [solved(model, each) for each in sets]
    stats = [mean([s.stats[name] for s in found[watched]]) for name in ("pointer_scores", "depth")]
    if any(s.stats.depth for s in found[watched]):
        stats.append(mean([_imbalance(s.tree) for s in found[watched]]))
    return [*(share([s.valid for s in each]) for each in found), *stats]


def _baselines(table: Table, sets: list[list[np.ndarray]]) -> None:
    instances = [[Data(x=torch.from_numpy(points)) for points in each] for each in sets]
    for name, method in TASK.baselines(1).items():
        checks = [[TASK.check(x, method(x)) is None for x in each] for each in instances]
        table.add(name + ", no learning" * (name != "Qhull"), [share(each) for each in checks])


def published_model(lab: Lab) -> Iterator[Table]:
    sets = [_uniform(lab, n, 1000) for n in SIZES]
    table = Table(
        "Convex hull, the paper's model",
        "Exact hulls in %, of 1,000 uniform instances a size (100 for the untrained rows). Each "
        "of the first four rows is one training run, on 5 to 50 points and with the same time "
        "budget. Depth and imbalance are at n = 200.",
        [*(f"n = {n}" for n in SIZES), "pointer scores, n = 200", "depth", "imbalance"],
        [1, 1, 1, 1, 0, 2, 1],
    )
    models = {}
    for suffix, label in ROWS.items():
        if model := lab.model(TASK, f"paper_{suffix}".rstrip("_"), minutes=PAPER_MINUTES):
            table.add(label, _row(model, sets, 3))
            models[suffix] = model
    if models:
        crossed = models[""]
        crossed.engine.merge.load_state_dict(models["no_regularizer"].engine.merge.state_dict())
        table.add("the fourth row's split with the third's merge", _row(crossed, sets, 3))
        untrained = lab.untrained(TASK, "paper")
        table.controls(
            [[share(valid(m, each[:100])) for each in sets[:2]] for m in untrained], True
        )
        table.published(
            {
                "poster: flat": (81.3, 65.6, 41.5, 13.5),
                "poster: random split": (59.8, 37.0, 23.5, 10.29),
                "poster: learnt split": (88.1, 83.7, 73.7, 52.0),
                "poster: learnt split, regulariser": (89.8, 87.0, 80.0, 67.2),
                "thesis table 4.2: flat": (75, 69.6, 50.3, 22.1),
                "thesis table 4.2: learnt split": (78, 74, 62, 42),
            }
        )
        yield table


def our_model(lab: Lab) -> Iterator[Table]:
    model = lab.default("convex_hull")
    sets = [*(_uniform(lab, n, 1000) for n in (*SIZES, 1000)), _uniform(lab, 10_000, 100)]
    table = Table(
        "Convex hull, our model",
        "Exact hulls in %, of 1,000 uniform instances a size (100 at n = 10,000 and for the "
        "untrained rows). Trained on 3 to 50 points, each row for the same number of steps. Leaves "
        "hold up to 256 points, so the first four columns test the pointer alone. Depth and "
        "imbalance are at n = 1,000; imbalance is the difference between the two sides of the "
        "cuts, in % of the cells cut. Only the default splices; the other merges walk round both "
        "children.",
        [
            *(f"n = {len(each[0]):,}" for each in sets),
            "pointer scores, n = 1,000",
            "depth",
            "imbalance",
        ],
        [1, 1, 1, 1, 1, 1, 0, 2, 1],
    )
    for suffix, label in ROWS.items():
        if variant := lab.model(TASK, suffix or "walk"):
            table.add(label, _row(variant, sets, 4))
    if second := lab.model(TASK, "walk", seed=1):
        table.add("the same, second seed", _row(second, sets, 4))
    table.add("the default: the same, spliced", _row(model, sets, 4))
    for label, settings in (
        ("pooled embeddings zeroed", {"pooled": False}),
        ("leaves of 16", {"leaf_size": 16}),
    ):
        variant = DiCoNet(TASK, **settings).to(lab.device)
        variant.load_state_dict(model.state_dict())
        table.add(f"the default, {label}", _row(variant, sets, 4))
    untrained = list(lab.untrained(TASK))
    table.controls([[share(valid(m, each[:100])) for each in sets[:4]] for m in untrained], True)
    _baselines(table, sets)
    yield table

    sets = [lab.draw(f"hull {name}", 200, make) for name, make in SHAPES.items()]
    names = list(SHAPES)
    if lab.data and (lab.data / "points").is_dir():
        sets.append([instance.x.numpy() for instance in read(TASK, lab.data / "points")])
        names.append(f"{len(sets[-1])} files of places")
    table = Table(
        "Convex hull, other inputs",
        "Exact hulls in %, of 200 instances (4 for the untrained rows) of 1,000 points, or 300 "
        "on a grid. Tenths are not exact in binary, so their rows are collinear only up to "
        "rounding, and the exact check asks for the hull of the rounded numbers.",
        names,
    )
    table.add("the default", [share(valid(model, each)) for each in sets])
    # An untrained pointer visits most points, in quadratic time: few instances, in one batch.
    few = [points for each in sets[: len(SHAPES)] for points in each[:4]]
    shares = [np.reshape(valid(m, few), (len(SHAPES), -1)).mean(1) for m in untrained]
    table.controls([[plain(100 * x) for x in row] for row in shares], True)
    _baselines(table, sets)
    yield table
