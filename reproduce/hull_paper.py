"""The paper's model of the hull: table 4.2 of the thesis, and the poster's first table."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from diconet_geo import DiCoNet, Solution

from .hull import ROWS, SIZES, TASK, accuracy_row, uniform
from .lab import Lab, solved, valid
from .table import Table, plain, share

ABLATION_MINUTES, MERGE_MINUTES = 20, 31
#: Once the split is learnt it is held, and one rollout of an instance is enough.
MERGE_ALONE: dict[str, Any] = {"rollouts": 1, "batch_size": 96, "split_lr_factor": 0, "warmup": 0}
MERGE_RATE = 5e-3
FAULTS = ("lost in a leaf", "in an inner merge", "at the root", "an extra vertex", "the order")


def tables(lab: Lab) -> Iterator[Table]:
    sets = [uniform(lab, n, 1000) for n in SIZES]
    table = Table(
        "Convex hull, the paper's model",
        "Exact hulls in %, of 1,000 uniform instances a size (100 for the untrained rows). Each "
        "trained row is one run, on at most 50 points. The small ones have 48 units and the same "
        "time budget. Depth and imbalance are at n = 200.",
        [*(f"n = {n}" for n in SIZES), "pointer scores, n = 200", "depth", "imbalance"],
        [1, 1, 1, 1, 0, 2, 1],
    )
    model = _best(lab)
    table.add("**the recipe `paper`**", accuracy_row(model, sets, 3))
    small = {}
    for suffix, label in ROWS.items():
        if found := lab.model(TASK, f"paper_{suffix or 'small'}", minutes=ABLATION_MINUTES):
            table.add(f"small: {label}", accuracy_row(found, sets, 3))
            small[suffix] = found
    if small:
        crossed = small[""]
        crossed.engine.merge.load_state_dict(small["no_regularizer"].engine.merge.state_dict())
        table.add("small: that split, unregularised merge", accuracy_row(crossed, sets, 3))
    untrained = lab.untrained(TASK, "paper")
    table.controls([[share(valid(m, each[:100])) for each in sets[:2]] for m in untrained], True)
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

    table = Table(
        "Where the paper's model fails",
        "% of the same instances, by the deepest merge that dropped a true vertex, or else by what "
        "is wrong at the root.",
        list(FAULTS),
    )
    for points in sets:
        faults = [_fault(each) for each in solved(model, points) if not each.valid]
        shares = [100 * faults.count(fault) / len(points) for fault in FAULTS]
        table.add(f"n = {len(points[0])}", [plain(each) for each in shares])
    yield table


def _best(lab: Lab) -> DiCoNet:
    first = lab.model(TASK, "paper")
    assert first is not None
    if lab.pretrained or lab.prefers_shipped:
        return first
    second = DiCoNet(TASK, "paper", **asdict(first.settings) | MERGE_ALONE)
    second.load_state_dict(first.state_dict())
    second = lab.trained("convex_hull.paper.merge", second, MERGE_MINUTES, lr=MERGE_RATE)
    third = DiCoNet(TASK, "paper_cells")
    third.load_state_dict(second.state_dict())
    return lab.trained("convex_hull.paper.cells", third, None)


def _fault(solution: Solution) -> str:
    vertices, tree = TASK.target(solution.instance), solution.hierarchy
    lost = np.setdiff1d(vertices, solution.answer)
    if not len(lost):
        return FAULTS[3] if len(solution.answer) > len(vertices) else FAULTS[4]
    reach, leaf_level = tree.reach[lost], tree.level[tree.leaf[lost]]
    if (reach > leaf_level).any():
        return FAULTS[0]
    return FAULTS[1] if (reach > 1).any() else FAULTS[2]
