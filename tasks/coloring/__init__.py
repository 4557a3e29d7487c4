"""Graph colouring, learnt from the number of colours alone."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from diconet_geo import Recipe, Settings, Task, nn
from diconet_geo.core.networks import squash
from diconet_geo.engines.sets.coloring import LargestFirst
from diconet_geo.engines.sets.gnn_passes import ColorUnions
from diconet_geo.engines.sets.gnn_rules import ColorClass
from diconet_geo.engines.sets.tabu_search import TwoEvolutions
from diconet_geo.tasks import totals

# Random graphs of several families, to train on.


def uniform(n: int, rng: np.random.Generator) -> np.ndarray:
    return rng.random((n, n)) < rng.uniform(0.05, 0.8)


def any_density(n: int, rng: np.random.Generator) -> np.ndarray:
    """As `uniform`, but as often of a density near 0.1 as of one near 0.5."""
    return rng.random((n, n)) < np.exp(rng.uniform(*np.log([0.05, 0.9])))


def planted(n: int, rng: np.random.Generator) -> np.ndarray:
    """A hidden colouring, with even or uneven degrees."""
    color = rng.integers(rng.integers(3, 4 + n // 8), size=n)
    activity = rng.lognormal(sigma=rng.choice([0, 0.3, 0.7]), size=n)
    chance = rng.uniform(0.15, 0.7) * np.outer(activity, activity)
    return (rng.random((n, n)) < chance) & (color[:, None] != color)


def geometric(n: int, rng: np.random.Generator) -> np.ndarray:
    """Points joined when they are near."""
    points = rng.random((n, rng.integers(1, 4))) ** rng.choice([1, 2])
    distance = np.linalg.norm(points[:, None] - points, axis=2)
    return distance < np.quantile(distance, rng.uniform(0.08, 0.55))


def power_law(n: int, rng: np.random.Generator) -> np.ndarray:
    activity = rng.pareto(rng.uniform(1.2, 3), n) + 1
    return (
        rng.random((n, n))
        < rng.uniform(0.05, 0.4) * np.outer(activity, activity) / activity.mean() ** 2
    )


def cliques(n: int, rng: np.random.Generator) -> np.ndarray:
    """Overlapping cliques, as in a timetable; half the time they respect a hidden colouring."""
    largest = rng.integers(3, 5 + n // 6)
    popularity = rng.lognormal(sigma=rng.choice([0, 0.5, 1]), size=n)
    count = max(2, int(rng.uniform(0.2, 1.5) * n * n / largest**2))
    count = min(count, 3 * n)
    chance = rng.uniform(2, largest, (count, 1)) * popularity / popularity.sum()
    member = (rng.random((count, n)) < chance).astype(np.float32)
    color = rng.integers(largest, size=n) if rng.random() < 0.5 else np.arange(n)
    return (member.T @ member > 0) & (color[:, None] != color)


def timetable(n: int, rng: np.random.Generator) -> np.ndarray:
    """Exams that share a student. A student follows a programme, and adds popular electives."""
    programmes = rng.integers(2, 4 + int(n**0.5))
    home = rng.integers(programmes, size=n)
    popularity = rng.lognormal(sigma=rng.uniform(0.6, 1.5), size=n)
    students = int(n * rng.uniform(1, 6))
    is_own = home[rng.integers(n, size=(students, 1))] == home
    appeal = popularity * np.where(is_own, 1, 10 ** rng.uniform(-2, -0.7))
    load = rng.uniform(1, rng.uniform(4, 9), (students, 1))
    sits = rng.random((students, n)) < load * appeal / appeal.sum(1, keepdims=True)
    return sits.T.astype(np.float32) @ sits.astype(np.float32) > 0


def sparse(n: int, rng: np.random.Generator) -> np.ndarray:
    """A mean degree of 2 to 9; two times in three around a hidden colouring."""
    color = rng.integers(rng.choice([2, 3, n]), size=n)
    chance = rng.uniform(2, 9) / n / max(np.mean(color[:, None] != color), 0.5)
    return (rng.random((n, n)) < chance) & (color[:, None] != color)


def tree(n: int, rng: np.random.Generator) -> np.ndarray:
    """From a path, where each vertex hangs on the last, to a few hubs that hold all the others."""
    adjacency, degree = np.zeros((n, n), bool), np.ones(n)
    chain, attraction = rng.choice([0, 0, 0.5, 0.9, 1]), rng.choice([0, 1, 1.5])
    for vertex in range(1, n):
        pull = (degree[:vertex] ** attraction).cumsum()
        parent = np.searchsorted(pull, rng.random() * pull[-1])
        parent = vertex - 1 if rng.random() < chain else parent
        adjacency[parent, vertex] = True
        degree[parent] += 1
    return _shuffled(adjacency, rng)


def grid(n: int, rng: np.random.Generator) -> np.ndarray:
    """A ring, or a lattice of two or three dimensions; some have holes or diagonals."""
    sides = rng.integers(2, 2 + int(n ** (1 / (dimensions := rng.choice([1, 2, 2, 3])))), 2)
    strides = np.cumprod([1, *sides[: dimensions - 1]])
    place = np.arange(n)[:, None] // strides % [*sides[: dimensions - 1], n]
    offset = place[:, None] - place
    adjacency = np.abs(offset).sum(2) == 1
    if dimensions == 1:
        adjacency[0, -1] = True
    elif rng.random() < 0.25:
        adjacency |= (offset == 1).all(2)
    return _shuffled(adjacency & (rng.random((n, n)) < rng.choice([0.6, 1, 1])), rng)


def _shuffled(adjacency: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    order = rng.permutation(len(adjacency))
    return (adjacency | adjacency.T)[np.ix_(order, order)]


_DENSE = (uniform, uniform, planted, planted, geometric, power_law, power_law, cliques, cliques)
_ALL = (*_DENSE, uniform, timetable, timetable, timetable, sparse, tree, tree, grid)
_TANGLED = (*_DENSE, *[any_density] * 4, *[timetable] * 5, sparse)


def graph_from(adjacency: np.ndarray) -> Data:
    """Return the graph of the entries above the diagonal."""
    edge_index = torch.from_numpy(np.stack(np.triu(adjacency, 1).nonzero()))
    return Data(edge_index=edge_index, num_nodes=len(adjacency))


def dense_family(n: int, rng: np.random.Generator) -> Data:
    return graph_from(_DENSE[rng.integers(len(_DENSE))](n, rng))


def any_family(n: int, rng: np.random.Generator) -> Data:
    return graph_from(_ALL[rng.integers(len(_ALL))](n, rng))


def tangled_family(n: int, rng: np.random.Generator) -> Data:
    """Any family but trees and grids, which teach nothing to a set that grows at its rim."""
    return graph_from(_TANGLED[rng.integers(len(_TANGLED))](n, rng))


def random_graph(n: int, p: float, rng: np.random.Generator) -> Data:
    """G(n, p), in memory that grows with its edges."""
    pairs = n * (n - 1) // 2
    number = rng.choice(pairs, rng.binomial(pairs, p), replace=False, shuffle=False)
    v = ((1 + np.sqrt(1 + 8.0 * number)) // 2).astype(np.int64)
    return Data(edge_index=torch.from_numpy(np.stack([number - v * (v - 1) // 2, v])), num_nodes=n)


# Classical colourings, for comparison and for `refine`.


Neighbors = list[np.ndarray]
Method = Callable[[Neighbors, np.ndarray], np.ndarray]


def neighbors_of(graph: Data) -> Neighbors:
    source, target = graph.edge_index.numpy()
    bounds = np.searchsorted(source, np.arange(graph.num_nodes + 1))
    return [target[start:end] for start, end in pairwise(bounds)]


def first_fit(neighbors: Neighbors, order: Iterable[int]) -> np.ndarray:
    """Give each vertex, in `order`, the lowest colour that its neighbours lack."""
    colors = np.full(len(neighbors), -1, np.int64)
    for vertex in order:
        colors[vertex] = _lowest_free(set(colors[neighbors[vertex]].tolist()))
    return colors


def largest_first(neighbors: Neighbors, ties: np.ndarray) -> np.ndarray:
    return first_fit(neighbors, np.lexsort((ties, np.array([-len(each) for each in neighbors]))))


def dsatur(neighbors: Neighbors, ties: np.ndarray) -> np.ndarray:
    """Brélaz's rule: next the vertex that sees most colours, then the one of highest degree."""
    colors, seen = [-1] * len(neighbors), [set[int]() for _ in neighbors]
    keys = [(-len(each), tie, v) for v, (each, tie) in enumerate(zip(neighbors, ties.tolist()))]
    queue = sorted((0, key) for key in keys)
    while queue:
        vertex = heapq.heappop(queue)[1][2]
        if colors[vertex] < 0:
            color = colors[vertex] = _lowest_free(seen[vertex])
            for other in neighbors[vertex].tolist():
                if colors[other] < 0 and color not in seen[other]:
                    seen[other].add(color)
                    heapq.heappush(queue, (-len(seen[other]), keys[other]))
    return np.array(colors, np.int64)


def rlf(neighbors: Neighbors, ties: np.ndarray) -> np.ndarray:
    """Leighton's rule: fill each colour with the vertex that has most excluded neighbours."""
    n = len(neighbors)
    colors, degree = np.full(n, -1, np.int64), np.array([len(each) for each in neighbors], np.int64)
    while (free := colors < 0).any():
        color, excluded, score = colors.max() + 1, np.zeros(n, np.int64), degree
        while len(candidates := np.flatnonzero(free)):
            vertex = candidates[(score[candidates] * n - ties[candidates]).argmax()]
            colors[vertex], free[vertex] = color, False
            degree[neighbors[vertex]] -= 1
            for other in neighbors[vertex][free[neighbors[vertex]]]:
                free[other] = False
                excluded[neighbors[other]] += 1
            score = excluded * n - degree
    return colors


def best_of(method: Method, tries: int) -> Callable[[Data], np.ndarray]:
    """Return `method` with ties broken by vertex number, then at random in each further try."""

    def color(graph: Data) -> np.ndarray:
        neighbors, rng, n = neighbors_of(graph), np.random.default_rng(0), graph.num_nodes
        ties = [np.arange(n, dtype=np.int64), *(rng.permutation(n) for _ in range(tries - 1))]
        return min((method(neighbors, each) for each in ties), key=lambda c: c.max(initial=0))

    return color


def recolor(graph: Data, colors: np.ndarray) -> np.ndarray:
    """Culberson's iterated greedy: first-fit, class by class, which never adds a colour."""
    neighbors, rng = neighbors_of(graph), np.random.default_rng(0)
    for turn in range(int(np.clip(200_000 // max(len(colors), 1), 2, 100)) if len(colors) else 0):
        sizes = np.bincount(colors)
        priority = (-np.arange(len(sizes)), -sizes, rng.permutation(len(sizes)))[turn % 3]
        colors = first_fit(neighbors, np.lexsort((colors, priority[colors])))
    return colors


def _lowest_free(used: set[int]) -> int:
    color = 0
    while color in used:
        color += 1
    return color


# Graph colouring, learnt from the number of colours alone.


#: In training, a last colour of e times as many vertices costs this much of a colour more.
_LAST_COLOR = 0.12
_PICKING = Settings(
    min_size=80,
    max_size=220,
    batch_size=12,
    rollouts=16,
    steps=300,
    lr=2.5e-2,
    options={"mutation": 0.04},
)


class Coloring(Task):
    """Labels for a graph's vertices such that neighbours differ, with few colours."""

    name = "coloring"
    graph = True
    attributes = False
    weights = Path(__file__).parent / "weights"

    def recipes(self) -> dict[str, Recipe]:
        settings = Settings(
            width=32,
            min_size=70,
            max_size=100,
            steps=1000,
            lr=1e-2,
            standardize=False,
            entropy=0.004,
            temperature=0.5,
        )
        gnn = Recipe(ColorClass, nn.Label, settings.updated(steps=1300), resplit=ColorUnions)
        return {
            "default": Recipe(
                LargestFirst,
                nn.Label,
                _PICKING,
                sample=tangled_family,
                objective=TwoEvolutions,
                resplit=ColorUnions,
            ),
            "gnn": gnn,
            "dense": Recipe(
                nn.MaximalSet,
                nn.Label,
                settings,
                sample=dense_family,
                resplit=ColorUnions,
            ),
        }

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        return any_family(size, rng)

    def sample_test(self, size: int, rng: np.random.Generator) -> Data:
        return random_graph(size, min(0.5, 250 / size), rng)

    def features(self, cells: nn.Cells) -> Tensor:
        """The density of the uncoloured graph, and each vertex's walks of length 1, 2 and 4."""
        assert cells.edges is not None
        segments, edges = cells.segments, cells.edges
        walks, found = edges.degree.float().unsqueeze(1), []
        density = segments.spread(segments.mean(walks) / segments.sizes.unsqueeze(1))
        for length in range(1, 5):
            walks = walks / segments.spread(segments.max(walks) + 1e-9)
            if length != 3:
                found.append(walks)
            walks = edges.sum(walks) if length < 4 else walks
        x = torch.cat(found, 1)
        excess = x - segments.spread(segments.mean(x))
        excess = excess / segments.spread(segments.mean(excess.abs()) + 0.01)
        return torch.cat([x, squash(excess), density], 1)

    def cost(self, instance: Data, answer: Tensor) -> int:
        return len(np.unique(np.asarray(answer)))

    def training_costs(self, instances: Sequence[Data], answers: Sequence[Tensor]) -> list[float]:
        """The colours, and to break ties a small fraction for the size of the last one."""
        sizes = [np.bincount(answer) for answer in answers]
        return [len(each) + _LAST_COLOR * np.log(each[-1]) for each in sizes]

    def batch_cost(self, batch: Batch, answers: Tensor) -> Tensor:
        colors = answers + batch.batch * (answers.max() + 1)
        is_new = colors.sort().values.diff(prepend=colors.new_full((1,), -1)) > 0
        return totals(batch, is_new)

    def batch_training_costs(self, batch: Batch, answers: Tensor) -> Tensor:
        last = answers.new_zeros(batch.num_graphs).scatter_reduce_(0, batch.batch, answers, "amax")
        last_size = totals(batch, answers == last[batch.batch])
        return self.batch_cost(batch, answers) + _LAST_COLOR * last_size.log()

    def check(self, instance: Data, answer: Tensor) -> str | None:
        colors, (u, v) = np.asarray(answer), instance.edge_index.numpy()
        if len(colors) != instance.num_nodes or (colors < 0).any():
            return f"each of the {instance.num_nodes} vertices must have a colour"
        clashes = (colors[u] == colors[v]).sum() // 2
        return f"{clashes} edges join two vertices of one colour" if clashes else None

    def refine(self, instance: Data, answer: Tensor) -> np.ndarray:
        return recolor(instance, np.asarray(answer))

    def baselines(self, tries: int) -> dict[str, Any]:
        return {
            "largest first": best_of(largest_first, tries),
            "DSATUR": best_of(dsatur, tries),
            "RLF": best_of(rlf, tries),
        }
