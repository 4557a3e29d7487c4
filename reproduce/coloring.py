"""Colouring: benchmark graphs and timetables, two-colourable graphs, and fine-tuning."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from itertools import islice

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data

from diconet_geo.base.seeding import Stream
from diconet_geo.data.graphs import as_graph
from diconet_geo.tasks import coloring as baselines
from diconet_geo.tasks.coloring import Coloring, random_graph

from .hand_set import hand_set
from .lab import Lab, classical, costs
from .table import Cell, Table, mean, plain

TASK = Coloring()
FINE_TUNING_STEPS = 250
CONTROLS = 3
DSATUR = "networkx's DSATUR"
Method = Callable[[list[Data]], np.ndarray]
File = tuple[str, Data, float]


def as_networkx(graph: Data) -> nx.Graph:
    own = nx.empty_graph(graph.num_nodes)
    own.add_edges_from(graph.edge_index.T.tolist())
    return own


def networkx_dsatur(graph: Data) -> list[int]:
    colors = nx.greedy_color(as_networkx(graph), "DSATUR")
    return [colors[vertex] for vertex in range(graph.num_nodes)]


def overlay(rng: np.random.Generator) -> Data:
    """Rounds of equal groups over the same people: a regular graph, unlike any in training."""
    group, count = 6, int(rng.integers(12, 17))
    rounds = [rng.permutation(group * count) // group for _ in range(5)]
    adjacency = np.any([each[:, None] == each for each in rounds], 0)
    edges = torch.from_numpy(np.stack(np.triu(adjacency, 1).nonzero()))
    return as_graph(Data(edge_index=edges, num_nodes=group * count), attributes=False)


def _classical_methods() -> dict[str, Method]:
    methods = {
        DSATUR: networkx_dsatur,
        "RLF": baselines.best_of(baselines.rlf, 1),
        "largest first": baselines.best_of(baselines.largest_first, 1),
    }
    return {name: partial(classical, TASK, method) for name, method in methods.items()}


def _one_pass_methods(lab: Lab) -> dict[str, Method]:
    methods: dict[str, Method] = {"one pass": partial(costs, lab.default("coloring"))}
    if gnn := lab.model(TASK, "gnn"):
        methods["the recipe `gnn`"] = partial(costs, gnn)
    return methods | {"hand-set rule": partial(costs, hand_set("coloring"))}


def tables(lab: Lab) -> Iterator[Table]:
    yield _benchmarks(lab)
    yield _two_colorable(lab)


def _benchmarks(lab: Lab) -> Table:
    dense = [as_graph(g, False) for g in lab.draw("G(500, 0.5)", 4, random_graph, 500, 0.5)]
    files, timetables = lab.files("coloring", "coloring"), lab.files("coloring", "timetabling")
    graphs = dense + [graph for _, graph, _ in files + timetables]
    methods = _classical_methods()
    dsatur = methods.pop(DSATUR)(graphs)
    public = slice(len(dense), len(dense) + len(files))

    def row(colors: np.ndarray) -> list[Cell]:
        own, other, periods = colors[public], dsatur[public], colors[public.stop :]
        figures = [own.sum(), (own < other).sum(), (own > other).sum()] if files else []
        figures += [*periods, periods.sum()] if timetables else []
        return [mean(colors[: len(dense)]), *map(plain, figures)]

    columns = [f"{len(files)} DIMACS graphs", "better than DSATUR on", "worse on"] if files else []
    columns += [*short_names(timetables), "all timetables"] if timetables else []
    table = Table(
        "Colouring in one pass",
        "Colours used: the mean of 4 random graphs, the total over the DIMACS graphs, and each "
        "Toronto timetable. The hand-set rule is RLF's, in the same kernel.",
        ["G(500, 0.5)", *columns],
        [1, *[0] * len(columns)],
    )
    for label, method in _one_pass_methods(lab).items():
        table.add(label, row(method(graphs)))
    untrained = islice(lab.untrained(TASK), CONTROLS)
    table.controls([row(costs(each, graphs)) for each in untrained], False)
    if files:  # a count of wins has no best or median to go with the totals
        for label in list(table.rows)[-2:]:
            table.rows[label][2:4] = None, None
    table.add(DSATUR, row(dsatur))
    for label, method in methods.items():
        table.add(label, row(method(graphs)))
    if files:
        table.published({"best known": (None, sum(best for _, _, best in files))})
    return table


def _two_colorable(lab: Lab) -> Table:
    def size(rng: np.random.Generator) -> int:
        return int(rng.integers(10, 501))

    def lattice(rng: np.random.Generator) -> nx.Graph:
        rows = int(rng.integers(2, 23))
        return nx.grid_2d_graph(rows, max(size(rng) // rows, 2))

    makers: dict[str, Callable[[np.random.Generator], nx.Graph]] = {
        "random trees": lambda rng: nx.from_prufer_sequence(
            rng.integers(n := size(rng), size=n - 2).tolist()
        ),
        "trees with hubs": lambda rng: nx.barabasi_albert_graph(size(rng), 1, rng),
        "paths": lambda rng: nx.path_graph(size(rng)),
        "grids": lattice,
        "even cycles": lambda rng: nx.cycle_graph(size(rng) // 2 * 2),
        "grid of 10,000": lambda _: nx.grid_2d_graph(100, 100),
        "path of 10,000": lambda _: nx.path_graph(10_000),
    }
    sets = [
        lab.draw(name, 1 if "10,000" in name else 20, lambda r, m=make: _renumbered(m(r), r))
        for name, make in makers.items()
    ]
    table = Table(
        "Graphs that need two colours",
        "Mean colours on 20 graphs of each kind, of 10 to 500 vertices in random order, and on one "
        "large grid and path.",
        list(makers),
        2,
    )

    def row(method: Method) -> list[Cell]:
        return [plain(method(each).mean()) for each in sets]

    for label, method in _one_pass_methods(lab).items():
        table.add(label, row(method))
    untrained = islice(lab.untrained(TASK), CONTROLS)
    table.controls([row(partial(costs, each)) for each in untrained], False)
    table.add("DSATUR", row(partial(classical, TASK, baselines.best_of(baselines.dsatur, 1))))
    return table


def _renumbered(graph: nx.Graph, rng: np.random.Generator) -> Data:
    ends = torch.from_numpy(rng.permutation(len(graph)))[as_graph(graph, False).edge_index]
    return as_graph(Data(edge_index=ends, num_nodes=len(graph)), False)


def short_names(timetables: list[File]) -> list[str]:
    return [name.partition("-")[0] for name, _, _ in timetables]


def fine_tuning(lab: Lab) -> Iterator[Table]:
    if lab.pretrained:
        return
    model, rng = lab.default("coloring"), Stream.TRAINING.rng()
    own = [overlay(rng) for _ in range(300)]
    tuned = lab.trained(
        "coloring.fine_tuned",
        deepcopy(model),
        None,
        steps=FINE_TUNING_STEPS,
        data=own[:250],
        validation=own[250:],
    )
    held_out = lab.draw("overlay", 300, overlay)
    table = Table(
        "Fine-tuning the colouring model",
        "Mean colours on 300 held-out graphs of a family that training never saw: five rounds of "
        "groups of six over the same 72 to 96 people, so nearly all degrees are equal. Fine-tuning "
        f"takes {FINE_TUNING_STEPS} steps on 250 such graphs, with 50 more for validation.",
        ["colours", "change from the default model"],
        2,
    )
    before = costs(model, held_out)
    for label, colors in (("the default model", before), ("fine-tuned", costs(tuned, held_out))):
        table.add(label, [mean(colors), mean(colors - before)])
    untrained = islice(lab.untrained(TASK), CONTROLS)
    table.controls([[mean(costs(each, held_out))] for each in untrained], False)
    for label, method in _classical_methods().items():
        table.add(label, [mean(colors := method(held_out)), mean(colors - before)])
    yield table
