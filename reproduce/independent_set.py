"""Independent sets: large random graphs in one pass, and benchmark graphs against the clock."""

import csv
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo import read
from diconet_geo.data.graphs import as_graph
from diconet_geo.tasks.coloring.generators import random_graph
from diconet_geo.tasks.independent_set import IndependentSet, baselines

from .coloring import as_networkx
from .hand_set import hand_set
from .lab import Lab, classical, costs
from .race import SECONDS, Case, Timed, race, with_passes
from .table import Cell, Table, plain

TASK = IndependentSet()
PASSES = 4
#: Vertices, mean degree, and whether the vertices have weights.
_RANDOM_GRAPHS = ((100_000, 5, False), (100_000, 20, False), (100_000, 10, True))
_SWEEPS = 10_000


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
        "vertices a column; the last column is CPU seconds for all three. The hand-set rule is the "
        "greedy one, in the same recursion.",
        [*(f"mean degree {d}{', weights' * w}" for _, d, w in _RANDOM_GRAPHS), "seconds"],
        0,
    )

    def row(method: Callable[[list[Data]], np.ndarray]) -> list[Cell]:
        began = time.process_time()
        return [*map(plain, method(graphs)), plain(time.process_time() - began)]

    for label, each in (("one pass", model), ("hand-set rule", hand_set("independent_set"))):
        table.add(label, row(partial(costs, each)))
        table.add(
            f"{label}, `passes={PASSES}`".removeprefix("one pass, "),
            row(partial(costs, each, passes=PASSES)),
        )
    table.add("untrained, seed 0", row(partial(costs, next(lab.untrained(TASK)))))
    for label, method in TASK.baselines(1).items():
        table.add(label, row(partial(classical, TASK, method)))
    yield table


def timed(lab: Lab) -> Iterator[Table]:
    cliques = {
        Path(name).stem: (as_graph(nx.complement(as_networkx(graph))), best)
        for name, graph, best in lab.files("independent_set", "independent_set")
    }
    if not cliques:
        return
    cases = _samples(lab) | cliques
    methods: dict[str, Timed] = {
        f"`seconds={SECONDS}`": partial(with_passes, lab.default("independent_set").cpu()),
        "the same passes, hand-set rule": partial(with_passes, hand_set("independent_set")),
    }
    if find_spec("dwave"):
        methods["simulated annealing"] = _annealed
    graphs, best = [g for g, _ in cases.values()], np.array([b for _, b in cases.values()])
    found, method = race(methods, list(cases.values()))
    found |= {
        "one pass": costs(lab.default("independent_set"), graphs),
        "min-degree greedy": classical(TASK, baselines.greedy, graphs),
        "best known": best,
    }
    table = Table(
        f"Independent sets in {SECONDS} seconds each",
        f"{method} A run may stop at the best known size. Annealing is that of `dwave-samplers`, "
        f"restarted every {_SWEEPS:,} sweeps. Clique instances are complemented.",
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


def _annealed(graph: Data, goal: float) -> float:
    """Return the largest set that annealing finds in time, with a clash costing one vertex."""
    from dimod import BINARY, BinaryQuadraticModel
    from dwave.samplers import SimulatedAnnealingSampler

    end, best, seed = time.monotonic() + SECONDS, 0, 0
    u, v = graph.edge_index[:, graph.edge_index[0] < graph.edge_index[1]].numpy()
    model = BinaryQuadraticModel.from_numpy_vectors(
        -np.ones(graph.num_nodes), (u, v, np.ones(len(u))), 0, BINARY
    )
    while time.monotonic() < end and best < goal:
        found = SimulatedAnnealingSampler().sample(
            model, num_sweeps=_SWEEPS, beta_range=(2, 12), seed=(seed := seed + 1)
        )
        # Dropping one end of each clash leaves an independent set of at least this size.
        best = max(best, round(-found.first.energy))
    return best
