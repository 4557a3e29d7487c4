"""Classical colourings, for comparison and for `refine`."""

import heapq
from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np
from torch_geometric.data import Data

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
