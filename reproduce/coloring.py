"""Colouring: the DIMACS graphs, dense random graphs, and fine-tuning on another family."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo.data.graphs import as_graph
from diconet_geo.seeding import Stream
from diconet_geo.tasks.coloring import Coloring, baselines
from diconet_geo.tasks.coloring.generators import random_graph

from .lab import Lab, classical, costs
from .table import Cell, Table, mean, plain

TASK = Coloring()
FINE_TUNING_MINUTES = 5


def networkx_dsatur(graph: Data) -> list[int]:
    own = nx.empty_graph(graph.num_nodes)
    own.add_edges_from(graph.edge_index.T.tolist())
    colors = nx.greedy_color(own, "DSATUR")
    return [colors[vertex] for vertex in own]


def overlay(rng: np.random.Generator) -> Data:
    """Rounds of equal groups over the same people: a regular graph, unlike any in training."""
    group, count = 6, int(rng.integers(12, 17))
    rounds = [rng.permutation(group * count) // group for _ in range(5)]
    adjacency = np.any([each[:, None] == each for each in rounds], 0)
    edges = torch.from_numpy(np.stack(np.triu(adjacency, 1).nonzero()))
    return as_graph(Data(edge_index=edges, num_nodes=group * count), attributes=False)


def _classical_methods() -> dict[str, Callable[[list[Data]], np.ndarray]]:
    methods = {
        "networkx's DSATUR": networkx_dsatur,
        "DSATUR, 16 randomised tries": baselines.best_of(baselines.dsatur, 16),
        "RLF": baselines.best_of(baselines.rlf, 1),
        "RLF, 16 randomised tries": baselines.best_of(baselines.rlf, 16),
        "largest first": baselines.best_of(baselines.largest_first, 1),
    }
    return {name: partial(classical, TASK, method) for name, method in methods.items()}


def tables(lab: Lab) -> Iterator[Table]:
    model, methods = lab.default("coloring"), _classical_methods()
    files = lab.files("coloring", "coloring")
    graphs = [graph for _, graph, _ in files]
    dense = [as_graph(g, False) for g in lab.draw("G(500, 0.5)", 4, random_graph, 500, 0.5)]
    dsatur = methods.pop("networkx's DSATUR")(dense + graphs)

    def row(colors: np.ndarray) -> list[Cell]:
        own, other = colors[len(dense) :], dsatur[len(dense) :]
        totals = [own.sum(), (own < other).sum(), (own > other).sum()] if files else []
        return [mean(colors[: len(dense)]), *map(plain, totals)]

    one_pass = costs(model, dense + graphs)
    lost = [
        name
        for (name, _, _), a, b in zip(files, one_pass[len(dense) :], dsatur[len(dense) :])
        if a > b
    ]
    columns = [f"total of {len(files)} DIMACS graphs", "better than DSATUR on", "worse on"]
    table = Table(
        "Graph colouring",
        "Colours used: the mean of 4 random graphs, and the total over the benchmark files. RLF's "
        "rule is the best single feature with no learning."
        + (f" One pass loses to DSATUR on {', '.join(lost)}." if lost else ""),
        ["G(500, 0.5)", *(columns if files else [])],
        [1, 0, 0, 0],
    )
    table.add("one pass", row(one_pass))
    table.add("`samples=16`", row(costs(model, dense + graphs, samples=16)))
    table.add("`refine=True` (classical)", row(costs(model, dense + graphs, refine=True)))
    table.controls([row(costs(each, dense + graphs))[:2] for each in lab.untrained(TASK)], False)
    table.add("networkx's DSATUR", row(dsatur))
    for label, method in methods.items():
        table.add(label, row(method(dense + graphs)))
    if files:
        table.published({"best known": (None, sum(best for _, _, best in files))})
    yield table


def fine_tuning(lab: Lab) -> Iterator[Table]:
    if lab.pretrained:
        return
    model, rng = lab.default("coloring"), Stream.TRAINING.rng()
    own = [overlay(rng) for _ in range(300)]
    tuned = lab.trained(
        "coloring.fine_tuned",
        deepcopy(model),
        FINE_TUNING_MINUTES,
        data=own[:250],
        validation=own[250:],
    )
    held_out = lab.draw("overlay", 300, overlay)
    table = Table(
        "Fine-tuning the colouring model",
        "Mean colours on 300 held-out graphs of a family that training never saw: five rounds of "
        "groups of six over the same 72 to 96 people, so nearly all degrees are equal. Fine-tuning "
        "uses 250 such graphs, and 50 more for validation.",
        ["colours", "change from the default model"],
        2,
    )
    before = costs(model, held_out)
    for label, colors in (("the default model", before), ("fine-tuned", costs(tuned, held_out))):
        table.add(label, [mean(colors), mean(colors - before)])
    table.controls([[mean(costs(each, held_out))] for each in lab.untrained(TASK)], False)
    for label, method in _classical_methods().items():
        if "tries" not in label:
            table.add(label, [mean(colors := method(held_out)), mean(colors - before)])
    yield table
