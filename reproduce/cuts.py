"""`partition` and `max_cut` on public graphs, beside METIS, KaHIP, annealing and the controls."""

from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from torch_geometric.data import Data

from diconet_geo import DiCoNet
from diconet_geo.tasks.coloring import Coloring

from . import cut_peers as peers
from .hand_set import variant
from .lab import Lab, classical, costs
from .table import Cell, Table, mean, plain

SEEDS = 5
PARTS = (2, 8, 64)


def controls(model: DiCoNet) -> dict[str, Callable[[int], DiCoNet]]:
    """Return the model and its controls, each for a seed."""
    return {
        "**trained**": lambda _: model,
        "untrained": lambda seed: DiCoNet(model.task, seed=seed).to(model.device),
        "hand-set matching": lambda _: variant(model, joins=False),
        "hand-set dynamics": lambda _: variant(model, revises=False),
        "both hand-set": lambda _: variant(model, joins=False, revises=False),
        "no hierarchy": lambda _: variant(model, levels=0),
    }


def geometric(ratios: Any) -> float:
    return float(np.exp(np.log(ratios).mean()))


def partition(lab: Lab) -> Iterator[Table]:
    model, files = lab.default("partition"), lab.files("partition", "partition")
    if not files or not find_spec("pymetis"):
        return
    _, graphs, best_known = zip(*files)
    seeds = range(min(SEEDS, lab.most or SEEDS))
    matrices = [peers.as_matrix(graph) for graph in graphs]
    metis = {k: np.array([peers.mean_metis_cut(graph, k) for graph in matrices]) for k in PARTS}

    def over_seeds(
        make: Callable[[int], DiCoNet], k: int, used: range = seeds, **more: Any
    ) -> Cell:
        found = (costs(make(seed), graphs, k=k, seed=seed, **more) for seed in used)
        return mean([geometric(each / metis[k]) for each in found])

    def of_peer(method: Callable[[Any, int], Any], parts: Sequence[int] = PARTS) -> list[Cell]:
        cuts = {k: [peers.cut(graph, method(graph, k)) for graph in matrices] for k in parts}
        return [plain(geometric(cuts[k] / metis[k])) for k in parts]

    table = Table(
        "Graph partitioning",
        f"Cut over METIS's (k-way, the mean of 3 seeds), as a geometric mean over {len(graphs)} "
        f"graphs of the Walshaw archive, at 3% imbalance. The interval is over {len(seeds)} seeds; "
        "a figure without one is from one seed.",
        [f"k = {k}" for k in PARTS],
        3,
    )
    for label, make in controls(model).items():
        more = PARTS[1:] if label in ("**trained**", "both hand-set") else ()
        table.add(label, [over_seeds(make, 2), *(over_seeds(make, k, range(1)) for k in more)])
    for label in ("**trained**", "both hand-set"):
        table.add(
            f"{label}, `passes=16`", [over_seeds(controls(model)[label], 2, range(1), passes=16)]
        )
    table.add("METIS, recursive bisection", of_peer(lambda g, k: peers.metis(g, k, recursive=True)))
    table.add("METIS, 8 tries", of_peer(lambda g, k: peers.metis(g, k, tries=8)))
    if find_spec("kahip"):
        table.add("KaHIP, eco", of_peer(lambda g, k: peers.kahip(g, k, strong=False)))
        table.add("KaHIP, strong", of_peer(lambda g, k: peers.kahip(g, k, strong=True), [2]))
    table.published({"best known, at 5% imbalance": [geometric(best_known / metis[2])]})
    yield table


def max_cut(lab: Lab) -> Iterator[Table]:
    model = lab.default("max_cut")
    if files := lab.files("max_cut", "maxcut"):
        yield _gset(model, files, range(min(SEEDS, lab.most or SEEDS)))
    if files := lab.files("max_cut", "timetabling"):
        yield _timetables(model, [graph for _, graph, _ in files])


def _gset(model: DiCoNet, files: list[tuple[str, Data, float]], seeds: range) -> Table:
    _, graphs, best_known = zip(*files)
    table = Table(
        "Maximum cut",
        f"Mean cut over the best known, on {len(graphs)} Gset graphs. The interval is over "
        f"{len(seeds)} seeds.",
        ["cut / best known"],
        4,
    )
    for label, make in controls(model).items():
        found = [costs(make(seed), graphs, seed=seed) / best_known for seed in seeds]
        table.add(label, [mean(np.mean(found, 1))])
    instances = [each.instance for each in variant(model, final_rounds=0).solve_batch(graphs)]
    for label, method in model.task.baselines(1).items():
        table.add(label, [plain(np.mean(classical(model.task, method, instances) / best_known))])
    if find_spec("dwave"):
        matrices = [peers.as_matrix(graph) for graph in graphs]
        cuts = [[peers.cut(g, peers.annealed(g, 1000, seed)) for g in matrices] for seed in seeds]
        table.add("annealing, 1,000 sweeps", [mean(np.mean(np.divide(cuts, best_known), 1))])
    return table


def _timetables(model: DiCoNet, graphs: list[Data]) -> Table:
    dsatur = Coloring().baselines(1)["DSATUR"]
    needed = np.array([len(np.unique(dsatur(graph))) for graph in graphs])
    shared = sum(float(graph.edge_weight.sum()) / 2 for graph in graphs)
    table = Table(
        "Timetables with a fixed number of slots",
        f"Clashes in all, on {len(graphs)} Toronto exam sets: the students who have two exams in "
        "one slot. One seed.",
        ["as many slots as DSATUR needs", "half as many"],
        0,
    )
    slots = (needed, needed // 2)
    found = [model.solve_batch(graphs, k=k) for k in slots]
    table.add("**trained**", [plain(shared - sum(s.cost for s in each)) for each in found])
    hand_set = variant(model, joins=False, revises=False)
    table.add("both hand-set", [plain(shared - costs(hand_set, graphs, k=k).sum()) for k in slots])
    for label, method in model.task.baselines(1).items():
        cuts = [classical(model.task, method, [s.instance for s in each]).sum() for each in found]
        table.add(label, [plain(shared - cut) for cut in cuts])
    return table
