"""Where an instance's elements go in the plane."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra
from torch_geometric.data import Data

#: A force layout is quadratic, so larger components are placed by their distances to pivots.
_SPRING_LIMIT = 300
_PIVOTS = 12
#: Beyond the largest few, components are placed at random within their own square.
_LAID_OUT = 50
_SMOOTHINGS = 10


@dataclass(frozen=True)
class Places:
    """`xy` `[n, 2]`, and the names of the two axes; none where they mean nothing."""

    xy: np.ndarray
    axes: tuple[str, str] | None = None
    is_to_scale: bool = True


def given_places(instance: Data) -> Places | None:
    """Return the elements' own coordinates, if they have any."""
    if "edge_index" not in instance:
        return _projected(instance.pos.numpy())
    return _projected(instance.plot_pos.numpy()) if "plot_pos" in instance else None


def places_of(instance: Data) -> Places:
    return given_places(instance) or Places(_laid_out(instance))


def _projected(x: np.ndarray) -> Places:
    x, columns = x.astype(np.float64), x.shape[1]
    if columns == 1:
        return Places(np.stack([np.arange(len(x)), x[:, 0]], 1), ("row", "value"), False)
    if columns == 2:
        spans = np.ptp(x, axis=0)
        return Places(x, ("x", "y"), bool(spans.max() < 10 * spans.min()))
    first = f"principal axis 1 ({columns} dimensions, projected)"
    return Places(_principal(x), (first, "principal axis 2"))


def _principal(x: np.ndarray) -> np.ndarray:
    x = x - x.mean(0)
    return x @ np.linalg.eigh(x.T @ x)[1][:, :-3:-1]


def _laid_out(graph: Data) -> np.ndarray:
    """Each component gets a square as large as its vertices need; the squares fill rows."""
    n, rng = graph.num_nodes, np.random.default_rng(0)
    matrix = csr_array((np.ones(graph.num_edges), tuple(graph.edge_index.numpy())), (n, n))
    component = connected_components(matrix, directed=False)[1]
    sizes, xy = np.bincount(component), rng.random((n, 2))
    ranked = np.argsort(-sizes, kind="stable")
    for number in ranked[:_LAID_OUT]:
        if len(rows := np.flatnonzero(component == number)) > 2:
            own = _connected_layout(matrix[rows][:, rows], rng)
            xy[rows] = (own - own.min(0)) / np.ptp(own, axis=0).max()
    sides, corners = np.sqrt(sizes), np.zeros((len(sizes), 2))
    left = top = height = 0.0
    for number in ranked:
        if left + sides[number] > 1.3 * n**0.5:
            left, top, height = 0.0, top + height, 0.0
        corners[number] = left, top
        left, height = left + sides[number], max(height, sides[number])
    return (corners[component] + 0.9 * xy * sides[component, None]) * [1, -1]


def _connected_layout(matrix: csr_array, rng: np.random.Generator) -> np.ndarray:
    n = matrix.shape[0]
    distances = [dijkstra(matrix, indices=0)]
    for _ in range(min(_PIVOTS, n)):
        distances.append(dijkstra(matrix, indices=int(np.min(distances, 0).argmax())))
    squared = np.square(distances).T
    xy = _principal(squared - squared.mean(1, keepdims=True))
    xy = xy / np.sqrt(xy.std(0).clip(1e-9) * xy.std(0).max())
    if n <= _SPRING_LIMIT:
        start = dict(enumerate(xy / 2 + rng.normal(scale=0.02, size=xy.shape)))
        placed = nx.spring_layout(nx.from_scipy_sparse_array(matrix), pos=start, seed=0)
        return np.array([placed[vertex] for vertex in range(n)])
    for _ in range(_SMOOTHINGS):  # distances are whole numbers, so neighbours coincide
        xy = (3 * xy + matrix @ xy / matrix.sum(1)[:, None]) / 4
    return xy
