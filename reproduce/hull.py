"""Our model of the hull."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo import DiCoNet, PartitionTree, read
from diconet_geo.tasks.convex_hull import ConvexHull

from .lab import Lab, solved, valid, with_coordinates
from .table import Cell, Table, mean, plain, share

TASK = ConvexHull()
SIZES = (25, 50, 100, 200)
ROWS = {
    "flat": "flat",
    "random_split": "random split",
    "no_regularizer": "learnt split",
    "": "learnt split, regulariser",
}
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


def uniform(lab: Lab, n: int, count: int) -> list[np.ndarray]:
    return lab.draw(f"hull {n}", count, TASK.sample_test, n)


def _imbalance(tree: PartitionTree) -> float:
    """Return how much the two sides of the cuts differ in size, in % of the cells cut."""
    data = tree.to_data()
    sides = data["count"][data.edge_index[1]].view(-1, 2).numpy()
    return 100 * np.abs(np.diff(sides)).sum() / max(sides.sum(), 1)


def accuracy_row(model: DiCoNet, sets: list[list[np.ndarray]], watched: int) -> list[Cell]:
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


def our_model(lab: Lab) -> Iterator[Table]:
    model = lab.default("convex_hull")
    sets = [*(uniform(lab, n, 1000) for n in (*SIZES, 1000)), uniform(lab, 10_000, 100)]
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
            table.add(label, accuracy_row(variant, sets, 4))
    if second := lab.model(TASK, "walk", seed=1):
        table.add("the same, second seed", accuracy_row(second, sets, 4))
    table.add("the default: the same, spliced", accuracy_row(model, sets, 4))
    for label, settings in (
        ("pooled embeddings zeroed", {"pooled": False}),
        ("leaves of 16", {"leaf_size": 16}),
    ):
        variant = DiCoNet(TASK, **settings).to(lab.device)
        variant.load_state_dict(model.state_dict())
        table.add(f"the default, {label}", accuracy_row(variant, sets, 4))
    untrained = list(lab.untrained(TASK))
    table.controls([[share(valid(m, each[:100])) for each in sets[:4]] for m in untrained], True)
    _baselines(table, sets)
    yield table

    sets = [lab.draw(f"hull {name}", 200, make) for name, make in SHAPES.items()]
    names = list(SHAPES)
    if lab.data and (lab.data / "points").is_dir():
        sets.append([instance.x.numpy() for instance in read(TASK, lab.data / "points")])
        names.append(f"{len(sets[-1])} files of places")
    if lab.data and (paths := with_coordinates(lab.data / "tsp")):
        sets.append([read(TASK, path)[0].x.numpy() for path in paths])
        names.append(f"{len(paths)} TSPLIB files")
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
