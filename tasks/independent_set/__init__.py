"""Maximum-weight independent sets, learnt from their weight alone."""

import heapq
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from diconet_geo import Elements, Recipe, Settings, Task, nn
from diconet_geo.engines.sets.gnn_passes import WeighedRegions
from diconet_geo.engines.sets.gnn_rules import HeavySet
from diconet_geo.engines.sets.independent_set import Claims
from diconet_geo.engines.sets.tabu_search import TwoEvolutions
from diconet_geo.solver.resplits import Cutter
from diconet_geo.tasks import totals

from ..coloring import geometric, graph_from, neighbors_of, power_law, random_graph

# Random graphs of several families, with and without vertex weights, to train on.


_WEIGHTED_SHARE = 0.3


def uniform(n: int, rng: np.random.Generator) -> np.ndarray:
    """A mean degree from 4 to a third of the vertices."""
    return rng.random((n, n)) < np.exp(rng.uniform(*np.log([4 / n, 1 / 3 + 4 / n])))


def planted(n: int, rng: np.random.Generator) -> np.ndarray:
    """A hidden independent set, whose vertices have about the usual degree."""
    share, chance = rng.uniform(0.15, 0.35), rng.uniform(0.08, 0.3)
    hidden = (rng.random(n) < share).astype(int)
    by_hidden_ends = np.array([1 - share / (1 - share), 1, 0]) * chance / (1 - share)
    return rng.random((n, n)) < by_hidden_ends[hidden[:, None] + hidden]


def formula(n: int, rng: np.random.Generator) -> np.ndarray:
    """3-SAT: a vertex per literal, joined to the rest of its clause and to its negations."""
    variable = rng.integers(max(round(n / 3 / rng.uniform(3.8, 5)), 1), size=n)
    sign, clause = rng.integers(2, size=n), np.arange(n) // 3
    return (clause[:, None] == clause) | (variable[:, None] == variable) & (sign[:, None] != sign)


def options(n: int, rng: np.random.Generator) -> np.ndarray:
    """Groups of which one vertex can be chosen, and random conflicts between the groups."""
    group = np.arange(n) // rng.integers(3, 9)
    return (group[:, None] == group) | (rng.random((n, n)) < rng.uniform(3, 16) / n)


def near(n: int, rng: np.random.Generator) -> np.ndarray:
    """Labels on a map, which overlap when their places are near."""
    places = rng.random((n, 2))
    return np.linalg.norm(places[:, None] - places, axis=2) ** 2 < rng.uniform(2, 6) / n


_FAMILIES = (*[uniform] * 6, planted, formula, formula, options, near, geometric, power_law)


def any_family(n: int, rng: np.random.Generator) -> Data:
    graph = graph_from(_FAMILIES[rng.integers(len(_FAMILIES))](n, rng))
    if rng.random() < _WEIGHTED_SHARE:
        weights = [
            rng.uniform(rng.choice([0.01, 0.5]), 1, n),
            rng.lognormal(size=n),
            (np.bincount(graph.edge_index.view(-1), minlength=n) + 1) * rng.uniform(0.5, 1, n),
        ]
        graph.node_weight = torch.from_numpy(weights[rng.integers(len(weights))])
    return graph


# Classical independent sets, for comparison and for `refine`.


#: `local_search` forces in as many vertices as the graph has, within these bounds.
_KICKS = (1000, 20_000)


def greedy(graph: Data, tries: int = 1) -> np.ndarray:
    """Next the vertex with most weight for itself and its rivals: without weights, least degree.

    Ties go by vertex number, and at random in each further try.
    """
    neighbors, weights = _lists(graph)
    rng, n = np.random.default_rng(0), graph.num_nodes
    ties = [list(range(n)), *(rng.permutation(n).tolist() for _ in range(tries - 1))]
    sets = (_greedy(neighbors, weights, each) for each in ties)
    return np.sort(np.array(max(sets, key=lambda own: sum(weights[v] for v in own)), np.int64))


def _greedy(neighbors: list[list[int]], weights: list[float], ties: list[int]) -> list[int]:
    is_open = [weight > 0 for weight in weights]
    rivals = [sum(is_open[u] for u in each) for each in neighbors]

    def entry(v: int) -> tuple[float, int, int]:
        return -weights[v] / (rivals[v] + 1), ties[v], v

    queue, chosen = sorted(map(entry, range(len(weights)))), []
    while queue:
        if is_open[vertex := heapq.heappop(queue)[2]]:
            chosen.append(vertex)
            closed = [vertex, *(u for u in neighbors[vertex] if is_open[u])]
            for u in closed:
                is_open[u] = False
            relieved = [v for u in closed for v in neighbors[u] if is_open[v]]
            for v in relieved:
                rivals[v] -= 1
            for v in set(relieved):
                heapq.heappush(queue, entry(v))
    return chosen


def local_search(graph: Data, start: np.ndarray) -> np.ndarray:
    """Iterated local search: force a vertex in, let others in while that gains, undo a loss."""
    search, rng = _LocalSearch(graph, start), np.random.default_rng(0)
    worthwhile = [v for v, weight in enumerate(search.weights) if weight > 0]
    search.climb(worthwhile.copy())
    for vertex in rng.choice(worthwhile, np.clip(len(worthwhile), *_KICKS)) if worthwhile else ():
        search.kick(int(vertex))
    return np.flatnonzero(search.is_chosen)


class _LocalSearch:
    """An independent set, with the weight of each vertex's chosen neighbours in `price`."""

    def __init__(self, graph: Data, start: np.ndarray) -> None:
        self.neighbors, self.weights = _lists(graph)
        self.is_chosen, self.price = [False] * graph.num_nodes, [0.0] * graph.num_nodes
        self.flipped: list[int] = []
        self.gain = 0.0
        # Rounding in `price` must not pass for a gain, or a climb might never end.
        self.least_gain = 1e-9 * max(self.weights, default=0)
        for vertex in start.tolist():
            if self.weights[vertex] > 0:
                self._flip(vertex)

    def kick(self, vertex: int) -> None:
        if not self.is_chosen[vertex]:
            self.flipped, self.gain = [], 0.0
            self.climb(self._enter(vertex), self.neighbors[vertex])
            if self.gain < 0:
                for each in self.flipped[::-1]:
                    self._flip(each)

    def climb(self, pending: list[int], barred: list[int] | None = None) -> None:
        """Let in each of `pending` that outweighs its price, and go on with those relieved."""
        stays_out = set(barred or ())
        while pending:
            vertex = pending.pop()
            gains = self.weights[vertex] - self.price[vertex] > self.least_gain
            if gains and not self.is_chosen[vertex] and vertex not in stays_out:
                pending += self._enter(vertex)

    def _enter(self, vertex: int) -> list[int]:
        """Choose `vertex` in place of its neighbours, and return those whose price fell."""
        leaving = [u for u in self.neighbors[vertex] if self.is_chosen[u]]
        for each in (*leaving, vertex):
            self._flip(each)
        return [v for u in leaving for v in self.neighbors[u]]

    def _flip(self, vertex: int) -> None:
        self.is_chosen[vertex] = not self.is_chosen[vertex]
        change = self.weights[vertex] if self.is_chosen[vertex] else -self.weights[vertex]
        for u in self.neighbors[vertex]:
            self.price[u] += change
        self.gain += change
        self.flipped.append(vertex)


def _lists(graph: Data) -> tuple[list[list[int]], list[float]]:
    return [each.tolist() for each in neighbors_of(graph)], graph.node_weight.tolist()


# Maximum-weight independent sets, learnt from their weight alone.


#: The network sees no weight below this share of the greatest, so that its sums fit a float32.
_LEAST_WEIGHT = 1e-12
_TEST_DEGREE = 10
_CLAIMING = Settings(
    rounds=128,
    min_size=250,
    max_size=500,
    batch_size=8,
    rollouts=16,
    steps=240,
    lr=2e-2,
    options={"mutation": 0.03, "training_moves": 3000, "training_walks": 3},
)


class IndependentSet(Task):
    """The heaviest set of a graph's vertices of which no two are neighbours.

    A vertex weighs its `node_weight`, or else 1. One of weight 0 or less is never chosen.
    """

    name = "independent_set"
    graph = True
    maximize = True
    conflicts = True
    weights = Path(__file__).parent / "weights"

    def recipes(self) -> dict[str, Recipe]:
        settings = Settings(
            width=24,
            layers=3,
            min_size=60,
            max_size=140,
            steps=900,
            lr=1e-2,
            standardize=False,
            entropy=0.02,
        )
        gnn = Recipe(HeavySet, nn.Collect, settings, resplit=WeighedRegions)
        default = Recipe(
            Claims,
            nn.Collect,
            _CLAIMING,
            objective=TwoEvolutions,
            resplit=WeighedRegions,
        )
        return {"default": default, "gnn": gnn}

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return any_family(size, rng)

    def sample_test(self, size: int, rng: np.random.Generator) -> Data:
        return random_graph(size, min(0.5, _TEST_DEGREE / size), rng)

    def elements(self, instance: Data) -> Elements:
        weights = instance.node_weight.numpy()
        shares = (weights.clip(min=0) / (weights.max(initial=0) or 1)).clip(min=_LEAST_WEIGHT)
        whole = Elements(shares[:, None], edge_index=instance.edge_index.numpy())
        return whole if (weights > 0).all() else Cutter(whole).part(np.flatnonzero(weights > 0))

    def features(self, cells: nn.Cells) -> Tensor:
        """Each vertex's weight. The rule adds what changes as the set grows."""
        return cells.values.float()

    def cost(self, instance: Data, answer: Tensor) -> float:
        total = float(instance.node_weight.numpy()[np.asarray(answer)].sum())
        return int(total) if total.is_integer() and abs(total) < 2**53 else total

    def training_costs(self, instances: Sequence[Data], answers: Sequence[Tensor]) -> list[float]:
        """The set's weight, in units of the graph's mean weight."""
        weights = [instance.node_weight.numpy().clip(min=0) for instance in instances]
        return [each[rows.numpy()].sum() / each.mean() for each, rows in zip(weights, answers)]

    def batch_cost(self, batch: Batch, answers: Tensor) -> Tensor:
        return totals(batch, batch.node_weight[answers], answers)

    def batch_training_costs(self, batch: Batch, answers: Tensor) -> Tensor:
        mean_weight = totals(batch, batch.node_weight.clamp(min=0)) / batch.ptr.diff()
        return self.batch_cost(batch, answers) / mean_weight

    def refine(self, instance: Data, answer: Tensor) -> np.ndarray:
        return local_search(instance, np.asarray(answer))

    def baselines(self, tries: int) -> dict[str, Any]:
        return {
            "min-degree greedy": partial(greedy, tries=tries),
            "greedy, then local search": lambda graph: local_search(graph, greedy(graph, tries)),
        }
