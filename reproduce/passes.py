"""What passes add to clustering, to the knapsack and to users' own tasks."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Task
from diconet_geo.tasks import clustering as clusterings
from diconet_geo.tasks import knapsack as packings

from .clustering import public_sets
from .hand_set import hand_set
from .lab import Lab, classical, costs
from .table import Cell, Table, plain

PASSES = 32
Method = Callable[[list[Data]], np.ndarray]


def _ratios(
    table: Table, sets: Sequence[list[Data]], references: Sequence[Any], methods: dict[str, Method]
) -> Table:
    """Add each method's geometric mean of cost over reference for each set, and its CPU time."""
    for label, method in methods.items():
        began = time.process_time()
        logs = [np.log(method(own) / reference) for own, reference in zip(sets, references)]
        cells: list[Cell] = [plain(np.exp(each.mean())) for each in logs]
        table.add(label, [*cells, plain(time.process_time() - began)])
    return table


def _networks(lab: Lab, task: str) -> dict[str, Method]:
    model, control = lab.default(task), hand_set(task)
    return {
        "one pass": partial(costs, model),
        f"`passes={PASSES}`": partial(costs, model, passes=PASSES),
        "hand-set rule": partial(costs, control),
        f"hand-set rule, `passes={PASSES}`": partial(costs, control, passes=PASSES),
        f"untrained, `passes={PASSES}`": partial(costs, next(lab.untrained(task)), passes=PASSES),
    }


def tables(lab: Lab) -> Iterator[Table]:
    for part in (clustering, knapsack):
        yield from part(lab)


def clustering(lab: Lab) -> Iterator[Table]:
    points = lab.draw("uniform points", 1, lambda rng: torch.from_numpy(rng.random((20_000, 2))))
    sets = {"20,000 uniform points, k = 64": [Data(x=x, k=64) for x in points]}
    if public := public_sets(lab):
        sets[f"{len(public)} public sets"] = public
    task = lab.default("clustering").task
    kmeans = partial(classical, task, clusterings.kmeans)
    table = Table(
        "Clustering with passes",
        "Cost over that of `KMeans(n_init=10)`, as a geometric mean, and CPU seconds for the row. "
        "The hand-set rule splits by three rounds of 2-means and fuses by Ward's cost. The "
        "untrained model has seed 0.",
        [*sets, "seconds"],
        [*[3] * len(sets), 1],
    )
    methods = _networks(lab, "clustering") | {"`KMeans(n_init=10)`": kmeans}
    yield _ratios(table, list(sets.values()), list(map(kmeans, sets.values())), methods)


def knapsack(lab: Lab) -> Iterator[Table]:
    task = lab.default("knapsack").task
    sets = {"50 of n = 100": lab.draw("knapsack 100", 50, task.sample_test, 100)}
    optima = [classical(task, packings.optimum, sets["50 of n = 100"])]
    if files := lab.files("knapsack", "knapsack", "knapPI_*"):
        sets[f"{len(files)} knapPI files"] = [instance for _, instance, _ in files]
        optima.append(np.array([optimum for _, _, optimum in files]))
    table = Table(
        "The knapsack with passes",
        "Value over the optimum, as a geometric mean, and CPU seconds for the row. The hand-set "
        "rule scores by value per weight. The untrained model has seed 0.",
        [*sets, "seconds"],
        [*[6] * len(sets), 1],
    )
    exact = {"dynamic programming on the core": partial(classical, task, packings.exact_core)}
    yield _ratios(table, list(sets.values()), optima, _networks(lab, "knapsack") | exact)


class Teams(Task):
    """Groups of equal size, with little spread."""

    parts = "k"
    balanced = True

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return Data(x=torch.from_numpy(rng.random((size, 2))), k=int(rng.integers(2, 6)))

    def cost(self, instance: Data, labels: Tensor) -> float:
        points, groups = instance.x.numpy(), labels.numpy()
        return np.square(points - clusterings.centers_of(points, groups)[groups]).sum()


class Guards(Task):
    """A vertex cover: each guard costs 1, and each edge that none watches 2."""

    def sample(self, size: int, rng: np.random.Generator) -> nx.Graph:
        return nx.fast_gnp_random_graph(size, 5 / size, rng)

    def cost(self, instance: Data, indices: Tensor) -> int:
        is_open = np.bincount(indices, minlength=instance.num_nodes) == 0
        return len(indices) + is_open[instance.edge_index.numpy()].all(0).sum()


class Sites(Guards):
    """Sites that are not neighbours, each with a profit or a loss."""

    conflicts = maximize = True

    def sample(self, size: int, rng: np.random.Generator) -> nx.Graph:
        graph = super().sample(size, rng)
        nx.set_node_attributes(graph, dict(enumerate(rng.normal(1, 1, size))), "weight")
        return graph

    def cost(self, instance: Data, indices: Tensor) -> float:  # type: ignore[override]
        return instance.node_weight.numpy()[indices.numpy()].sum()


def own_tasks(lab: Lab) -> Iterator[Table]:
    if lab.pretrained:
        return
    table = Table(
        "Users' tasks with passes",
        "Mean cost of 5 instances of 500 elements, after 200 steps of training on 10 to 50. The "
        "teams are 12. The untrained model has seed 0.",
        [
            "one pass",
            f"`samples={PASSES}`",
            f"`passes={PASSES}`",
            "untrained",
            "untrained, with passes",
        ],
        2,
    )
    tasks: dict[str, tuple[Task, dict[str, int]]] = {
        "teams of equal size: spread (less is better)": (Teams(), {"k": 12}),
        "vertex cover, as a selection (less is better)": (Guards(), {}),
        "sites with `conflicts`: profit (more is better)": (Sites(), {}),
    }
    for label, (task, arguments) in tasks.items():
        model = lab.trained(f"{task.name}.default", DiCoNet(task, steps=200), None)
        instances, untrained = lab.draw(task.name, 5, task.sample, 500), next(lab.untrained(task))
        runs = [(model, {}), (model, {"samples": PASSES}), (model, {"passes": PASSES})]
        runs += [(untrained, {}), (untrained, {"passes": PASSES})]
        table.add(label, [plain(costs(m, instances, **o, **arguments).mean()) for m, o in runs])
    yield table
