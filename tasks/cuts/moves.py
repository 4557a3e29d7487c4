"""Classical placement and local search, for baselines and for `refine`."""

import numpy as np
from scipy.sparse import csr_array

from diconet_geo import Elements
from diconet_geo.data.constraints import FREE

#: A gain below this share of a vertex's edge weight is rounding.
_ROUNDING = 1e-9


class _Placement:
    """Labels, of which some are still `FREE`, and the weight that each part holds."""

    def __init__(self, seen: Elements, labels: np.ndarray) -> None:
        assert seen.constraints and seen.costs and seen.edge_index is not None
        self.rules, self.labels, n = seen.constraints, labels.copy(), len(seen)
        self.matrix = csr_array((seen.costs()[0], tuple(seen.edge_index)), shape=(n, n))
        self.held = self.rules.held(labels, seen.budget)
        self.low, self.high = (own[: seen.budget] for own in self.rules.bounds)
        self.node_cost = seen.costs()[1]
        self.sizes = np.bincount(labels + 1, minlength=seen.budget + 1)[1:]
        self.is_free = np.ones(n, bool) if self.rules.pinned is None else self.rules.pinned == FREE

    def move(self, vertex: int) -> bool:
        """Give `vertex` its best label among the parts with room. Returns whether it changed."""
        span, own = slice(*self.matrix.indptr[vertex : vertex + 2]), self.labels[vertex]
        theirs, cost = self.labels[self.matrix.indices[span]], self.matrix.data[span]
        weight = self.rules.loads[vertex]
        saved = np.bincount(theirs + 1, cost, len(self.held) + 1)[1:].astype(float)
        saved -= 0 if self.node_cost is None else self.node_cost[vertex]
        gain = np.where((self.held + weight <= self.high).all(1), saved, -np.inf)
        best = np.lexsort((self.held[:, 0], -gain))[0]
        if own != FREE:
            if gain[best] <= saved[own] + _ROUNDING * np.abs(cost).sum():
                return False
            is_last = self.rules.is_filled and self.sizes[own] == 1
            if is_last or (self.held[own] - weight < self.low[own]).any():
                return False
            self.held[own] -= weight
            self.sizes[own] -= 1
        self.labels[vertex] = best
        self.held[best] += weight
        self.sizes[best] += 1
        return True


def greedy_placement(seen: Elements, order: np.ndarray) -> np.ndarray:
    """Place the vertices in `order`, each where it costs least beside those before it."""
    assert seen.constraints is not None
    pinned = seen.constraints.pinned
    placement = _Placement(seen, np.full(len(seen), FREE) if pinned is None else pinned)
    for vertex in order[placement.is_free[order]]:
        placement.move(vertex)
    return placement.labels


def single_moves(seen: Elements, labels: np.ndarray) -> np.ndarray:
    """Move one vertex at a time to a better part with room, until none can gain."""
    placement = _Placement(seen, labels)
    source, target = placement.matrix.tocoo().coords
    while True:
        # A vertex can gain only if an attracting edge is cut, or a repelling one is not.
        is_cut = placement.labels[source] != placement.labels[target]
        waiting = np.unique(source[is_cut == (placement.matrix.data > 0)])
        moves = [placement.move(vertex) for vertex in waiting[placement.is_free[waiting]]]
        if not any(moves):
            return placement.labels
