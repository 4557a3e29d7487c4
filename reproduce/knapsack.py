"""The knapsack: the poster's table, and Pisinger's files."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from diconet_geo.tasks import knapsack as baselines
from diconet_geo.tasks.knapsack import Knapsack

from .hand_set import by_waste, hand_set
from .lab import Lab, classical, costs
from .table import Cell, Table, mean

TASK = Knapsack()
SIZES = (50, 100, 200)


def tables(lab: Lab) -> Iterator[Table]:
    model = lab.default("knapsack")
    sets = [lab.draw(f"knapsack {n}", 300, TASK.sample_test, n) for n in SIZES]
    optima = [classical(TASK, baselines.optimum, each) for each in sets]
    if files := lab.files("knapsack", "knapsack", "knapPI_*"):
        sets.append([instance for _, instance, _ in files])
        optima.append(np.array([optimum for _, _, optimum in files]))

    def row(values: Any) -> list[Cell]:
        return [mean(best / values(each)) for each, best in zip(sets, optima)]

    table = Table(
        "Knapsack",
        "Mean optimum / value. Generated: 300 instances a size, values and weights U(0, 1), "
        "capacity U(0.2 n, 0.3 n), optimum by HiGHS. Files: Pisinger's, of 100 to 10,000 items, "
        "with their published optima. The hand-set rows score by one feature.",
        [*(f"n = {n}" for n in SIZES), *[f"{len(files)} knapPI files"] * bool(files)],
        5,
    )
    table.add("one pass", row(partial(costs, model)))
    table.add("`samples=16`", row(partial(costs, model, samples=16)))
    table.add("`refine=True` (classical)", row(partial(costs, model, refine=True)))
    if flat := lab.model(TASK, "flat"):
        table.add("GNN without recursion", row(partial(costs, flat)))
    table.controls([row(partial(costs, each)) for each in lab.untrained(TASK)], False)
    for label, control in ("value per weight", hand_set("knapsack")), ("waste", by_waste()):
        table.add(f"the same recursion, hand-set by {label}", row(partial(costs, control)))
    for label, tries in (("greedy, skipping misfits", 1), ("the same, 16 noisy tries", 16)):
        table.add(label, row(partial(classical, TASK, partial(baselines.greedy, tries=tries))))
    table.published(
        {
            "poster: DiCoNet": (1.0052, 1.0048, 1.0046),
            "poster: GNN without recursion": (1.0063, 1.0435, 1.0962),
            "poster: greedy": (1.0110, 1.0057, 1.0028),
        }
    )
    yield table
