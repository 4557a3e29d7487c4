"""What `partition` and `max_cut` share."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array
from scipy.spatial import Delaunay, KDTree
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.data.hypergraph_data import HyperGraphData

from diconet_geo import Elements, Task
from diconet_geo.data.constraints import FREE
from diconet_geo.data.groups import nets_of
from diconet_geo.engines import defaults
from diconet_geo.tasks import totals

# Random graphs of several families, as `[2, E]` edge lists that may repeat edges.


#: Too few points for a triangulation, or for most neighbour counts.
SMALLEST = 8


def as_data(edges: np.ndarray, n: int) -> Data:
    """Return the simple graph on `n` vertices, with each edge listed once."""
    low, high = edges.min(0), edges.max(0)
    keys = np.unique((low * n + high)[low != high])
    return Data(edge_index=torch.from_numpy(np.stack(np.divmod(keys, n))), num_nodes=n)


def uniform(n: int, degree: float, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(n, size=(2, int(n * degree / 2)))


def power_law(n: int, degree: float, rng: np.random.Generator) -> np.ndarray:
    activity = rng.pareto(rng.uniform(1.2, 3), n) + 1
    return rng.choice(n, (2, int(n * degree / 2)), p=activity / activity.sum())


def lattice(n: int, rng: np.random.Generator, wraps: bool) -> np.ndarray:
    """Rows of two or three dimensions; the last may be short."""
    dimensions = rng.choice([2, 2, 3])
    side = max(round(n ** (1 / dimensions) * rng.uniform(0.5, 1)), 2)
    u, found = np.arange(n), []
    for axis in range(dimensions):
        stride = side**axis
        period = n if axis == dimensions - 1 else stride * side
        v = u - u % period + (u % period + stride) % period
        found.append(np.stack([u, v])[:, (v < n) & (wraps | (v > u))])
    return np.hstack(found)


def scattered(n: int, dimensions: int, rng: np.random.Generator) -> np.ndarray:
    """Points in a box, half the time crowded around a few places, as in a graded mesh."""
    points = rng.random((n, dimensions))
    for _ in range(rng.choice([0, 0, 1, 3])):
        offset = points - (centre := rng.random(dimensions))
        points = centre + offset * np.linalg.norm(offset, axis=1, keepdims=True) ** rng.random()
    return points * rng.uniform(1, 2.5, dimensions)


def delaunay(points: np.ndarray) -> np.ndarray:
    starts, neighbors = Delaunay(points).vertex_neighbor_vertices
    return np.stack([np.repeat(np.arange(len(points)), np.diff(starts)), neighbors])


def mesh(n: int, rng: np.random.Generator, dimensions: int = 2) -> np.ndarray:
    """A triangulation, less the edges of the hull that are long for their place."""
    points = scattered(n, dimensions, rng)
    u, v = edges = delaunay(points)
    length = np.linalg.norm(points[u] - points[v], axis=1)
    usual = np.bincount(u, length, n) / np.bincount(u, minlength=n).clip(1)
    return edges[:, length < 2.5 * np.minimum(usual[u], usual[v])]


def mesh_dual(n: int, rng: np.random.Generator) -> np.ndarray:
    """The triangles of a mesh, joined across their sides."""
    neighbors = Delaunay(scattered(n // 2 + SMALLEST, 2, rng)).neighbors[:n]
    edges = np.stack([np.arange(len(neighbors)).repeat(3), neighbors.ravel()])
    return edges[:, (edges[1] >= 0) & (edges[1] < n)]


def nearest(n: int, rng: np.random.Generator, count: int | None = None) -> np.ndarray:
    points, count = scattered(n, rng.choice([2, 3]), rng), min(count or int(rng.integers(4, 12)), n)
    return np.stack([np.arange(n).repeat(count), KDTree(points).query(points, count)[1].ravel()])


def circuit(n: int, rng: np.random.Generator) -> np.ndarray:
    """Small cliques along a line, and a few hubs that reach far."""
    u = rng.integers(n, size=int(n * rng.uniform(1.5, 3)))
    reach = (rng.pareto(rng.uniform(0.7, 1.5), len(u)) * 2 + 1).clip(max=n).astype(np.int64)
    hubs = rng.integers(n, size=max(int(n * rng.uniform(0.01, 0.08)), 1))
    served = rng.integers(n, size=int(n * rng.uniform(0.2, 1)))
    shifted = (served * len(hubs) // n + rng.poisson(1, len(served))) % len(hubs)
    return np.hstack([[u, (u + reach) % n], [served, np.sort(hubs)[shifted]]])


def enrolments(n: int, rng: np.random.Generator) -> Data:
    """Exams, joined by the number of students who sit both; students keep near their subject."""
    students, each = int(n * rng.uniform(3, 12)), rng.integers(2, 7)
    spread = n * rng.uniform(0.01, 0.1) * rng.standard_t(2, (students, each))
    exams = (rng.integers(n, size=(students, 1)) + spread).astype(np.int64) % n
    sits = coo_array(
        (np.ones(exams.size), (np.arange(students).repeat(each), exams.ravel())), (students, n)
    )
    sits = sits.tocsr().sign()
    shared = (sits.T @ sits).tocoo()
    upper = shared.row < shared.col
    edges = torch.from_numpy(np.stack([shared.row, shared.col])[:, upper].astype(np.int64))
    return Data(edge_index=edges, edge_weight=torch.from_numpy(shared.data[upper]), num_nodes=n)


def netlist(n: int, rng: np.random.Generator) -> HyperGraphData:
    """A circuit of nested modules: most nets have few pins, and stay within a small module."""
    sizes = (2 + rng.pareto(1.7, n) * 1.3).clip(max=min(n, 40)).astype(np.int64)
    net, driver = np.arange(n).repeat(sizes), rng.integers(n, size=n).repeat(sizes)
    rent = rng.uniform(0.45, 0.6)  # the nets that leave a module of m cells go as m ** (1 - rent)
    whole = 2 ** (2 * n).bit_length()  # the places of the largest module, which holds every cell
    module = (sizes * whole / n * rng.random(n) ** (-1 / rent)).clip(max=whole).repeat(sizes)
    module = 2 ** np.log2(module).astype(np.int64)
    places = np.sort(rng.choice(whole, n, replace=False))
    pin = places.searchsorted(places[driver] // module * module + rng.integers(module)) % n
    index = np.stack([rng.permutation(n)[pin], net])
    return HyperGraphData(edge_index=torch.from_numpy(index), num_nodes=n)


def planted(n: int, rng: np.random.Generator) -> np.ndarray:
    """Communities of unequal sizes, whose members have unequal degrees."""
    shares = rng.pareto(2, int(rng.integers(2, max(n**0.6, 3)))) + 1
    community = np.sort(rng.choice(len(shares), n, p=shares / shares.sum()))
    reach = np.append(0, (rng.pareto(rng.uniform(1.3, 4), n) + 1).cumsum())
    u = reach.searchsorted(reach[-1] * rng.random(int(n * rng.uniform(1.3, 7))), "right") - 1
    low, high = (reach[community.searchsorted(community[u], side)] for side in ("left", "right"))
    is_inner = rng.random(len(u)) > rng.uniform(0.05, 0.55)
    place = rng.uniform(low * is_inner, np.where(is_inner, high, reach[-1]))
    return np.stack([u, reach.searchsorted(place, "right") - 1])


# Classical placement and local search, for baselines and for `refine`.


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


# A task whose cost is the weight of the cut edges.


class CutTask(Task):
    """Labels from 0 to `k - 1` for a graph's vertices, with any `imbalance` and `pinned`."""

    parts = "k"
    graph = True
    reads_part_options = True

    @property
    def optional_arguments(self) -> Mapping[str, Any]:
        return {"k": 2, "imbalance": self.imbalance, "pinned": None}

    def validate(self, instance: Data) -> None:
        super().validate(instance)
        weight = instance.edge_weight.numpy()
        if len(weight) and weight.max() <= 0 > weight.min():
            warnings.warn(
                "every edge weight is negative, as in a Laplacian. To cut its pattern, write "
                "`pattern` for `real` in a .mtx file's first line, or pass `matrix != 0`",
                stacklevel=2,
            )

    @property
    def is_plain_cut(self) -> bool:  # type: ignore[override]
        """A user's subclass may have changed any hook."""
        return type(self).__module__.startswith(__package__)

    def edge_costs(self, instance: Data) -> Tensor:
        return instance.edge_weight

    def cost(self, instance: Data, answer: Tensor) -> float:
        if (nets := nets_of(instance)) is None:
            return super().cost(instance, answer)
        return nets.cost(np.asarray(answer), instance.get("metric", "cut"))

    def batch_cost(self, batch: Batch, answers: Tensor) -> Tensor:
        u, v = batch.edge_index
        return totals(batch, batch.edge_weight * (answers[u] != answers[v]), u) / 2

    def elements(self, instance: Data) -> Elements:
        return defaults.partitioned(self, instance)

    def refine(self, instance: Data, answer: Tensor) -> np.ndarray:
        return single_moves(self.elements(instance), np.asarray(answer))
