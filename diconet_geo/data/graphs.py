"""Users' graphs as simple undirected PyG `Data`."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import torch
from scipy.sparse import csc_array, csr_array
from torch_geometric.data import Data

from ..arrays import as_matrix
from ..limits import Limits
from .graph_sources import Source, is_graph, node_count, source_of
from .weight_names import WeightNames

#: The two directions of an edge agree if their weights differ by less than this share.
_ROUNDING = 1e-6


def as_graph(
    value: Any,
    attributes: bool = True,
    limits: Limits | None = None,
    names: WeightNames | None = None,
    loops: bool = False,
) -> Data:
    """Return `value` with each edge once in each direction, sorted, and no self-loops.

    The result has `edge_index`, `num_nodes` and, for a networkx graph, the vertex names in `nodes`.
    With `attributes` it has `edge_weight`, `edge_attr`, `node_weight`, and any `x` and `pos`.
    Coordinates to draw it by are in `plot_pos`.
    Parallel edges add up, and two directions of equal weight are one edge.
    With `loops`, the self-loops' weights are kept in `loop_weight` `[n]`.
    """
    if not (is_graph(value) or isinstance(value, Data)):
        raise TypeError(
            "graph must be a networkx graph, a PyG Data or a SciPy sparse matrix, "
            f"found {type(value).__name__}"
        )
    limits, n = limits or Limits(), node_count(value)
    limits.enforce("elements", n)
    source = source_of(value, n, attributes, names or WeightNames())
    looped = source.ends[0, source.ends[0] == source.ends[1]]
    if isinstance(value, Data) and "loop_weight" in value:
        looped = np.append(looped, np.flatnonzero(value.loop_weight))
    if len(looped) and not loops:
        warnings.warn(f"dropped the self-loops of {len(np.unique(looped))} vertices", stacklevel=2)
    edges = _SortedEdges.of(source.ends, n) or _SimpleEdges(source.ends, n)
    limits.enforce("edges", edges.index.shape[1] // 2)

    data = Data(edge_index=torch.from_numpy(edges.index), num_nodes=n)
    if source.nodes is not None:
        data.nodes = source.nodes
    if (coordinates := _coordinates(value, source, n)) is not None:
        data.plot_pos = torch.from_numpy(coordinates)
    if attributes:
        for name, matrix in (_vertex_columns(source, n) | _edge_columns(source, edges)).items():
            data[name] = torch.from_numpy(matrix)
    if loops:
        data.loop_weight = torch.from_numpy(_loop_weights(value, source, n))
    return data


def _loop_weights(value: Any, source: Source, n: int) -> np.ndarray:
    u, v = source.ends
    weight = _listed_attributes(source, len(u))[0]
    kept = value.get("loop_weight", 0.0) if isinstance(value, Data) else 0.0
    return np.bincount(u[u == v], None if weight is None else weight[u == v], n) + np.asarray(kept)


def _coordinates(value: Any, source: Source, n: int) -> np.ndarray | None:
    """Return `pos` or a two-column `x`, for pictures alone: a malformed one is no error."""
    pos, x = source.pos, source.x
    if isinstance(value, nx.Graph) and n and "pos" in value.nodes[next(iter(value))]:
        pos = [place for _, place in value.nodes(data="pos")]
    for given, widths in ((pos, (2, 3)), (x, (2,))):
        with suppress(ValueError, TypeError):
            matrix = np.zeros((0, 0)) if given is None else as_matrix(given, "pos")
            if len(matrix) == n and matrix.shape[1] in widths:
                return matrix
    return None


class _SimpleEdges:
    """The sorted symmetric `index` `[2, E]` of the edges listed in `ends`."""

    def __init__(self, ends: np.ndarray, n: int) -> None:
        self.listed, self._ends, self._bits = ends.shape[1], ends, int(n).bit_length()
        self._is_kept = ends[0] != ends[1]
        key = np.sort(self._keys())
        self._is_first = np.ones(len(key), bool)
        np.not_equal(key[1:], key[:-1], out=self._is_first[1:])
        key = key if self._is_first.all() else key[self._is_first]
        self.index = np.empty((2, len(key)), np.int64)
        np.right_shift(key, self._bits, out=self.index[0])
        np.bitwise_and(key, (1 << self._bits) - 1, out=self.index[1])

    def _keys(self) -> np.ndarray:
        """Entry 2 i is edge i as it is listed, and entry 2 i + 1 its reverse."""
        u, v = self._ends if self._is_kept.all() else self._ends[:, self._is_kept]
        key = np.stack([u, v], 1)
        key <<= self._bits
        key[:, 0] += v
        key[:, 1] += u
        return key.ravel()

    @cached_property
    def _order(self) -> np.ndarray:
        """The entries in the order of `index`. Only attributes need it."""
        return torch.from_numpy(self._keys()).argsort(stable=True).numpy()

    def first(self, values: np.ndarray) -> np.ndarray:
        """Return, for each edge, the row of `values` of its first listing."""
        return values[np.flatnonzero(self._is_kept)[self._order[self._is_first] // 2]]

    def total(self, weights: np.ndarray | None) -> np.ndarray:
        """Return each edge's weight `[E]`, given that of each listing; 1 by default."""
        if self._is_first.all():
            return np.ones(len(self._is_first)) if weights is None else self.first(weights)
        if weights is None:  # only the directions need sorting, which is much faster
            directed = 2 * self._keys()
            directed[1::2] += 1
            listings, is_reversed = 1.0, np.sort(directed) % 2 == 1
        else:
            listings, is_reversed = weights[self._is_kept][self._order // 2], self._order % 2 == 1
        first = np.flatnonzero(self._is_first)
        forward = np.add.reduceat(listings * ~is_reversed, first)
        backward = np.add.reduceat(listings * is_reversed, first)
        return _both_directions(forward, backward)


@dataclass(frozen=True)
class _SortedEdges:
    """Edges that are listed as `_SimpleEdges` would list them, and so can stay as they are."""

    index: np.ndarray
    vertices: int

    @classmethod
    def of(cls, ends: np.ndarray, n: int) -> "_SortedEdges | None":
        source, target = ends
        keys = source * n
        keys += target
        if not len(keys) or (keys[1:] <= keys[:-1]).any() or (source == target).any():
            return None
        ascends = source < target
        reverses = np.sort(target[ascends] * n + source[ascends])
        is_symmetric = np.array_equal(reverses, keys[~ascends])
        return cls(np.ascontiguousarray(ends), n) if is_symmetric else None

    @cached_property
    def first_edge(self) -> np.ndarray:
        return np.searchsorted(self.index[0], np.arange(self.vertices + 1))

    @property
    def listed(self) -> int:
        return self.index.shape[1]

    def first(self, values: np.ndarray) -> np.ndarray:
        own = np.arange(self.listed)
        return values[np.minimum(own, self._transposed(own).data)]

    def total(self, weights: np.ndarray | None) -> np.ndarray:
        if weights is None:
            return np.ones(self.listed)
        if weights.min() == weights.max():
            return weights
        return _both_directions(weights, self._transposed(weights).data)

    def _transposed(self, values: np.ndarray) -> csc_array:
        """Return a matrix whose `data` has, for each edge, the value of its reverse."""
        shape = (self.vertices, self.vertices)
        return csr_array((values, self.index[1], self.first_edge), shape).tocsc()


def _both_directions(forward: np.ndarray, backward: np.ndarray) -> np.ndarray:
    """Return the edges' weights, given the totals that were listed in each direction."""
    total = forward + backward
    agree = np.abs(forward - backward) <= _ROUNDING * np.abs(total)
    if (unequal := ~agree & (forward != 0) & (backward != 0)).any():
        edge = unequal.argmax()
        warnings.warn(
            f"{unequal.sum() // 2} edges have unequal weights in their two directions, such "
            f"as {forward[edge]:g} and {backward[edge]:g}; these are added up",
            stacklevel=5,
        )
    return np.where(agree, total / 2, total)


def _vertex_columns(source: Source, n: int) -> dict[str, np.ndarray]:
    found = {"node_weight": np.ones(n)}
    if source.node_weight is not None:
        weight = _rows(source.node_weight, "node_weight", n, "vertex").astype(np.float64)
        found["node_weight"] = weight[:, 0] if weight.shape[1] == 1 else weight
    if source.pos is not None:
        found["x"] = found["pos"] = _rows(source.pos, "pos", n, "vertex")
    if source.x is not None:
        found["x"] = _rows(source.x, "x", n, "vertex")
    return found


def _edge_columns(source: Source, edges: _SimpleEdges | _SortedEdges) -> dict[str, np.ndarray]:
    weight, attr = _listed_attributes(source, edges.listed)
    total = edges.total(weight)
    return {
        "edge_weight": total,
        "edge_attr": total[:, None] if attr is None else edges.first(attr),
    }


def _listed_attributes(source: Source, listed: int) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return any weights and other attributes. A one-column `edge_attr` stands in for weights."""
    weight = attr = None
    if source.edge_weight is not None:
        weight = _rows(source.edge_weight, "edge_weight", listed, "edge", 1)
    if source.edge_attr is not None:
        attr = _rows(source.edge_attr, "edge_attr", listed, "edge").astype(np.float64)
        if attr.shape[1] == 1 and (weight is None or np.array_equal(weight, attr)):
            weight, attr = attr, None
    return None if weight is None else weight[:, 0].astype(np.float64, copy=False), attr


def _rows(value: Any, name: str, count: int, unit: str, width: int | None = None) -> np.ndarray:
    matrix = as_matrix(value, name, width)
    if len(matrix) != count:
        raise ValueError(f"{name} must have a row per {unit} ({count}), found {len(matrix)}")
    return matrix
