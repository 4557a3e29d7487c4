"""The two user's tasks of `examples/`, when the command runs in a checkout."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from diconet_geo import DiCoNet
from diconet_geo.api.pretrained import get_task
from diconet_geo.data.graphs import as_graph
from diconet_geo.tasks.coloring import random_graph

from .hand_set import variant
from .lab import Lab, classical, costs, solved
from .table import Cell, Table, mean, share

EXAMPLES = Path(__file__).parents[1] / "examples"
MINUTES, TUNING_MINUTES = 3, 0.5


def tables(lab: Lab) -> Iterator[Table]:
    if lab.pretrained or not (EXAMPLES / "custom_max_cut.py").is_file():
        return
    task = get_task(f"{EXAMPLES / 'custom_max_cut.py'}:MaxCut")
    graphs = [as_graph(each) for each in lab.draw("max cut", 50, random_graph, 500, 0.02)]
    table = Table(
        "A user's task: maximum cut",
        "Mean edges cut on 50 graphs. The cost is plain Python. The model starts from the weights "
        "of `max_cut`, and is tuned for half a minute on 10 to 50 vertices.",
        ["G(500, 0.02)"],
    )
    if model := lab.model(task, minutes=TUNING_MINUTES):
        table.add("one pass", [mean(costs(model, graphs))])
        table.add("before `fit`", [mean(costs(DiCoNet(task).to(lab.device), graphs))])
        table.add("both hand-set", [mean(costs(variant(model, False, False), graphs))])
    for label, method in task.baselines(1).items():
        table.add(label, [mean(classical(task, method, graphs))])
    yield table

    task = get_task(f"{EXAMPLES / 'custom_pareto_front.py'}:ParetoFront")
    sets = [lab.draw(f"pareto {n}", 500, task.sample, n) for n in (200, 1000)]

    def row(model: DiCoNet, count: int) -> list[Cell]:
        found = [solved(model, each[:count]) for each in sets]
        return [
            share([np.array_equal(s.answer, task.target(s.instance)) for s in f]) for f in found
        ]

    table = Table(
        "A user's task: Pareto front",
        "Exact fronts in %, of 500 uniform instances (10 for the untrained rows). Trained from "
        "pairs on 4 to 50 points. The classical sweep that gives the targets is always exact.",
        ["n = 200", "n = 1,000"],
    )
    if model := lab.model(task, minutes=MINUTES):
        table.add("one pass", row(model, 500))
    table.controls([row(each, 10) for each in lab.untrained(task)], True)
    yield table
