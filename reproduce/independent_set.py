"""Independent sets: large random graphs in one pass, and benchmark graphs against the clock."""

import csv
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo import read
from diconet_geo.data.graphs import as_graph
from diconet_geo.solver.engine import as_answer
from diconet_geo.tasks import independent_set as baselines
from diconet_geo.tasks.coloring import random_graph
from diconet_geo.tasks.independent_set import IndependentSet

from .coloring import as_networkx
from .hand_set import by_claims, hand_set
from .lab import Lab, classical, costs
from .race import Case, Timed, race, warmed, with_passes
from .searches import annealing
from .table import Cell, Table, plain

TASK = IndependentSet()
SECONDS = 1
#: Vertices, mean degree, and whether the vertices have weights.
_RANDOM_GRAPHS = ((100_000, 5, False), (100_000, 20, False), (100_000, 10, True))


def _random(n: int, degree: int, weighted: bool, rng: np.random.Generator) -> Data:
    graph = random_graph(n, degree / (n - 1), rng)
    if weighted:
        graph.node_weight = torch.from_numpy(rng.random(n))
    return as_graph(graph)


def tables(lab: Lab) -> Iterator[Table]:
    model = lab.default("independent_set")
    graphs = [lab.draw(f"independent {each}", 1, _random, *each)[0] for each in _RANDOM_GRAPHS]
    table = Table(
        "Independent sets of large random graphs",
        "The set's size, or its weight where weights are uniform in (0, 1). One graph of 100,000 "
        "vertices a column; the last column is CPU seconds for all three. The hand-set rule is "
        "mean-field annealing in the same kernel. Claims are the best single feature of `gnn`.",
        [*(f"mean degree {d}{', weights' * w}" for _, d, w in _RANDOM_GRAPHS), "seconds"],
        0,
    )

    def row(method: Callable[[list[Data]], np.ndarray]) -> list[Cell]:
        began = time.process_time()
        return [*map(plain, method(graphs)), plain(time.process_time() - began)]

    models = {"one pass": model, "the recipe `gnn`": lab.model(TASK, "gnn")}
    models |= {"by claims alone": by_claims(), "hand-set rule": hand_set("independent_set")}
    for label, each in (models | {"untrained, seed 0": next(lab.untrained(TASK))}).items():
        if each is not None:
            table.add(label, row(partial(costs, warmed(each).to(lab.device))))
    table.add("min-degree greedy", row(partial(classical, TASK, baselines.greedy)))
    yield table


def _methods(lab: Lab, seconds: float) -> dict[str, Timed]:
    models = {
        "ours": lab.default("independent_set"),
        "the same kernels, hand-set": hand_set("independent_set"),
        "untrained": next(lab.untrained(TASK)),
    }
    annealing(TASK.probe, 0.0)  # compiles it
    methods = {n: partial(with_passes, warmed(m), seconds=seconds) for n, m in models.items()}
    return {**methods, "compiled annealing": partial(_annealed, seconds=seconds)}


def _dense(rng: np.random.Generator) -> Data:
    return as_graph(random_graph(int(rng.integers(700, 801)), 0.15, rng))


def timed(lab: Lab) -> Iterator[Table]:
    dense = lab.draw("independent dense", 16, _dense)
    large = lab.draw(f"independent {_RANDOM_GRAPHS[1]}", 1, _random, *_RANDOM_GRAPHS[1])
    races = {
        f"{len(dense)} graphs of 700 to 800 vertices, p = 0.15, 1 s": (dense, 1),
        "100,000 vertices of mean degree 20, 1 s": (large, 1),
        "the same, 5 s": (large, 5),
    }
    table = Table("Independent sets of random graphs, in equal time", "", list(_methods(lab, 0)), 2)
    for label, (graphs, seconds) in races.items():
        found, method = race(_methods(lab, seconds), [(graph, np.inf) for graph in graphs])
        table.add(label, [plain(sizes.mean()) for sizes in found.values()])
        table.method += f"{method} "
    yield table

    cliques = {
        Path(name).stem: (as_graph(nx.complement(as_networkx(graph))), best)
        for name, graph, best in lab.files("independent_set", "independent_set")
    }
    if not cliques:
        return
    cases = _samples(lab) | cliques
    graphs, best = [g for g, _ in cases.values()], np.array([b for _, b in cases.values()])
    found, method = race(_methods(lab, SECONDS), list(cases.values()))
    found |= {
        "one pass": costs(lab.default("independent_set"), graphs),
        "min-degree greedy": classical(TASK, baselines.greedy, graphs),
        "best known": best,
    }
    table = Table(
        f"Independent sets in {SECONDS} second each",
        f"{method} A run may stop at the best known size. Clique instances are complemented.",
        list(found),
        0,
    )
    for name, sizes in zip(cases, zip(*found.values())):
        table.add(name, list(map(plain, sizes)))
    yield table

    table = Table("The clique instances together", "Mean share of the best known.", list(found), 3)
    shares = [(sizes / best)[-len(cliques) :].mean() for sizes in found.values()]
    table.add(f"{len(cliques)} graphs", list(map(plain, shares)))
    yield table


def _samples(lab: Lab) -> dict[str, Case]:
    assert lab.data is not None
    folder = lab.data / "independent_set" / "samples"
    with (folder / "reference.csv").open() as file:
        rows = list(csv.DictReader(file))[: lab.most]
    return {
        Path(row["file"]).stem: (read(TASK, folder / row["file"])[0], float(row["stored_set_size"]))
        for row in rows
    }


def _annealed(graph: Data, goal: float, seconds: float) -> float:
    chosen = as_answer(annealing(graph, seconds, goal))
    assert TASK.check(graph, chosen) is None
    return len(chosen)
