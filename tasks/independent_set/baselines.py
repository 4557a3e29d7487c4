"""Classical independent sets, for comparison and for `refine`."""

import heapq

import numpy as np
from torch_geometric.data import Data

from ..coloring.baselines import neighbors_of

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
    search, rng = _Search(graph, start), np.random.default_rng(0)
    worthwhile = [v for v, weight in enumerate(search.weights) if weight > 0]
    search.climb(worthwhile.copy())
    for vertex in rng.choice(worthwhile, np.clip(len(worthwhile), *_KICKS)) if worthwhile else ():
        search.kick(int(vertex))
    return np.flatnonzero(search.is_chosen)


class _Search:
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
