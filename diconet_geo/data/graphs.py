"""Users' graphs, from networkx, PyG or SciPy, as simple undirected PyG `Data`."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from numbers import Number
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse
import torch
from scipy.sparse import csc_array, csr_array
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Data

from ..arrays import as_matrix
from ..limits import Limits
from .row_names import NAMED, in_row_order, names_of
from .schema import WeightNames, column

#: Where PyG's transforms put the edges.
EDGE_HOLDERS = ("edge_index", "adj_t", "adj")
_WEIGHT_NAMES = ("edge_weight", "edge_attr", "weight")
#: What a `Data` with no edges may hold besides numbers, text and vectors.
_NOT_EDGES = {"x", "y", "nodes"}
_MAY_BE_EQUATIONS = (
    "the matrix has a diagonal and negative entries, which are taken for edge weights; if it is a "
    "system of equations, pass its pattern, `matrix != 0`"
)


@dataclass
class GraphParts:
    """A graph's unchecked parts. `ends` `[2, E]` may have loops, repeats and single directions."""

    ends: np.ndarray
    nodes: Any = None
    x: Any = None
    pos: Any = None
    node_weight: Any = None
    edge_attr: Any = None
    edge_weight: Any = None


def is_graph(value: Any) -> bool:
    if isinstance(value, Data):
        return any(name in value for name in EDGE_HOLDERS)
    return isinstance(value, nx.Graph) or scipy.sparse.issparse(value)


def node_count(value: Any) -> int:
    """Return the number of vertices of a graph, without converting it."""
    if not isinstance(value, Data):
        return len(value) if isinstance(value, nx.Graph) else int(value.shape[0])
    if {"num_nodes", "x", "pos", "node_weight"} & set(value.keys()):
        return int(value.num_nodes or 0)
    for name in EDGE_HOLDERS[1:]:
        if name in value:
            matrix = value[name]
            return int(matrix.shape[0] if hasattr(matrix, "shape") else matrix.size(0))
    if isinstance(value.edge_index, EdgeIndex) and any(sizes := value.edge_index.sparse_size()):
        return max(size or 0 for size in sizes)
    ends = torch.as_tensor([] if value.edge_index is None else value.edge_index)
    return int(ends.max()) + 1 if ends.numel() else 0


def unpadded(data: Data) -> Data:
    """Return `data` without the vertices that `ToDense` added, which its `mask` shows."""
    mask, adj = data.get("mask"), data.get("adj")
    if not (isinstance(mask, Tensor) and isinstance(adj, Tensor) and mask.dtype == torch.bool):
        return data
    n = int(mask.sum())
    if adj.layout != torch.strided or adj.shape[:2] != 2 * mask.shape:
        return data
    if mask[n:].any() or adj[n:].any() or adj[:, n:].any():  # the mask is about something else
        return data
    data = copy.copy(data)
    for name in ("x", "pos", "y", "mask"):
        if isinstance(rows := data.get(name), Tensor) and rows.shape[:1] == mask.shape:
            data[name] = rows[:n]
    data.adj, data.num_nodes = adj[:n, :n], n
    return data


def source_of(value: Any, n: int, attributes: bool, names: WeightNames) -> GraphParts:
    """Return the parts of a graph of any kind, which has `n` vertices."""
    if isinstance(value, nx.Graph):
        found = from_networkx(value, attributes, names)
    elif isinstance(value, Data):
        found = from_data(names.applied_to(value), n, attributes)
    elif names.of_vertices or names.edge_weight:
        raise TypeError("a matrix has no named attributes; node_weight also takes the weights")
    else:
        found = from_matrix(value)
    if names.node_weight is not None and not names.of_vertices:
        found.node_weight = None if names.node_weight is False else names.node_weight
    if names.edge_weight is False:
        found.edge_weight = None
    return _without_coefficients(found, n) if attributes else found


def _without_coefficients(found: GraphParts, n: int) -> GraphParts:
    """Return only the pattern of a Laplacian or a skew matrix, whose entries weigh no edges."""
    name = "edge_attr" if found.edge_weight is None else "edge_weight"
    if getattr(found, name) is None or not found.ends.size:
        return found
    values = as_matrix(getattr(found, name), name)
    found = replace(found, **{name: values})
    if values.shape != (found.ends.shape[1], 1) or values.min() >= 0:
        return found
    (u, v), values = found.ends, values[:, 0].astype(np.float64)
    is_loop = u == v
    has_diagonal = is_loop.any() and np.isin(found.ends, u[is_loop & (values > 0)]).all()
    if has_diagonal and (values[~is_loop] <= 0).all():
        kind = "a Laplacian (negate it to weigh the edges by its entries)"
    elif _is_skew(scipy.sparse.coo_array((values, (u, v)), (n, n))):
        kind = "skew-symmetric"
    else:
        if has_diagonal:
            warnings.warn(_MAY_BE_EQUATIONS, stacklevel=4)
        return found
    warnings.warn(f"the weights are {kind}, so every edge is taken to weigh 1", stacklevel=4)
    pattern = np.unique(np.sort(found.ends[:, ~is_loop], 0), axis=1)
    return replace(found, ends=pattern, edge_weight=None, edge_attr=None)


def _is_skew(matrix: Any) -> bool:
    may_be = matrix.data.min() == -matrix.data.max()
    return bool(may_be and (matrix - matrix.T).nnz and not (matrix + matrix.T).nnz)


def from_networkx(graph: nx.Graph, attributes: bool, names: WeightNames) -> GraphParts:
    nodes = [node for node, _ in graph.adjacency()]
    adjacency = [neighbors for _, neighbors in graph.adjacency()]
    degree = np.fromiter(map(len, adjacency), np.int64)
    targets: Iterator[Any] = chain.from_iterable(adjacency)
    if (order := list(graph)) == nodes == list(range(len(order))):  # looking up takes as long again
        source = np.arange(len(order))
    else:
        number = {node: i for i, node in enumerate(order)}.__getitem__
        source, targets = np.fromiter(map(number, nodes), np.int64), map(number, targets)
    ends = np.stack([source.repeat(degree), np.fromiter(targets, np.int64, degree.sum())])
    found = GraphParts(ends, nodes=order)
    if not attributes:  # SciPy sorts each vertex's neighbours faster than NumPy sorts all edges
        shape, first_edge = (len(order),) * 2, np.append(0, degree.cumsum())
        listed = scipy.sparse.csr_array((np.ones(len(ends[1]), bool), ends[1], first_edge), shape)
        listed.sort_indices()
        ends[1] = listed.indices
        return found
    edges = [edge for neighbors in adjacency for edge in neighbors.values()]
    if graph.is_multigraph():
        found.ends = found.ends.repeat([len(parallel) for parallel in edges], 1)
        edges = [edge for parallel in edges for edge in parallel.values()]
    vertices = [vertex for _, vertex in graph.nodes(data=True)]
    for name, items in (("node_weight", vertices), ("edge_weight", edges)):
        if any("weight" in item for item in items):
            setattr(found, name, [item.get("weight", 1) for item in items])
    for name, items in (("x", vertices), ("edge_attr", edges)):
        if items and all(name in item for item in items):
            setattr(found, name, [np.asarray(item[name]) for item in items])
    if names.of_vertices:
        found.node_weight = list(zip(*(column(vertices, x, "vertices") for x in names.of_vertices)))
    if isinstance(names.edge_weight, str):
        found.edge_weight = column(edges, names.edge_weight, "ends of edges")
    return found


def from_matrix(matrix: Any) -> GraphParts:
    """Every stored entry is an edge, a zero too, as in `scipy.sparse.csgraph`."""
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"an adjacency matrix must be square, found shape {list(matrix.shape)}")
    is_padded = matrix.format in ("bsr", "dia")  # these store zeros that are no edges
    entries = matrix.tocsr(copy=is_padded or not getattr(matrix, "has_canonical_format", False))
    if is_padded:
        entries.eliminate_zeros()
    entries.sum_duplicates()
    if np.isnan(entries.data).any():
        raise ValueError("an adjacency matrix must be finite, found NaN")
    rows = np.arange(matrix.shape[0]).repeat(np.diff(entries.indptr))
    return GraphParts(np.stack([rows, entries.indices], dtype=np.int64), edge_weight=entries.data)


def from_data(data: Data, n: int, attributes: bool) -> GraphParts:
    held = [(name, _held_edges(name, data[name])) for name in EDGE_HOLDERS if name in data]
    holder, found = next((each for each in held if each[1].ends.size), (None, None))
    if found is None:
        _refuse_hidden_edges(data, declared=bool(held))
        found = GraphParts(np.zeros((2, 0), np.int64))
    elif attributes and holder in ("adj", "adj_t"):
        _yield_to_weights(data, holder, found, n)
    ends = found.ends
    if ends.size and not 0 <= ends.min() <= ends.max() < n:
        raise ValueError(
            f"edge_index must name vertices 0 to {n - 1}, found {ends.min()} to {ends.max()}"
        )
    for name in ("nodes", "x", "pos", "node_weight", "edge_attr", "edge_weight"):
        if getattr(found, name) is None and name in data:
            setattr(found, name, data[name])
    if "weight" in data:
        _place_weight(data.weight, found, n)
    return found


def _yield_to_weights(data: Data, holder: str, found: GraphParts, n: int) -> None:
    """Drop a matrix's ones for the weights that a transform left beside it, or else ask.

    `ToSparseTensor` sorts those as the entries of `adj_t` are. `ToDense` forgets their order.
    """
    count = found.ends.shape[1]
    shapes = {name: np.shape(data[name]) for name in _WEIGHT_NAMES if name in data}
    if shapes.get("weight") == (n,) and (count != n or len(shapes) > 1):
        del shapes["weight"]  # the vertices'
    left = [name for name, shape in shapes.items() if len(shape) == 1 or shape[1:] == (1,)]
    if not left:
        return
    entries = found.edge_attr if found.edge_weight is None else found.edge_weight
    entries, weights = (as_matrix(each, left[0]).ravel() for each in (entries, data[left[0]]))
    if holder == "adj_t" and len(weights) == count and (entries == 1).all():
        found.edge_weight = None
    elif holder == "adj" and not np.array_equal(np.sort(weights), np.sort(entries)):
        raise ValueError(
            f"this Data has {left[0]} beside adj, and nothing says which edges those weigh; "
            f"before ToDense, set edge_attr = {left[0]} and delete {left[0]}"
        )
    elif (entries == 1).all() and (weights != 1).any():
        raise ValueError(f"{left[0]} must have a row per entry of adj_t, which has {count}")


def _held_edges(name: str, held: Any) -> GraphParts:
    if name != "edge_index":
        return _from_adjacency(name, held)
    plain = held.as_tensor() if isinstance(held, EdgeIndex) else held
    ends = torch.as_tensor(plain, device="cpu").numpy()
    if ends.size and (ends.ndim != 2 or len(ends) != 2 or ends.dtype.kind not in "iu"):
        raise ValueError(
            f"edge_index must be integers of shape [2, E], found {ends.dtype} {list(ends.shape)}"
        )
    return GraphParts(ends.reshape(2, -1).astype(np.int64))


def _from_adjacency(name: str, matrix: Any) -> GraphParts:
    """Read what `ToSparseTensor` or `ToDense` leaves; a third axis holds edge attributes."""
    if scipy.sparse.issparse(matrix):
        return from_matrix(matrix)
    if hasattr(matrix, "to_torch_sparse_coo_tensor"):  # torch-sparse
        matrix = matrix.to_torch_sparse_coo_tensor()
    matrix = torch.as_tensor(matrix, device="cpu").detach()
    if matrix.dim() not in (2, 3) or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, found shape {list(matrix.shape)}")
    sparse = matrix.to_sparse(2) if matrix.layout == torch.strided else matrix.to_sparse_coo()
    sparse = sparse.coalesce()
    ends, values = sparse.indices().numpy(), sparse.values()
    if bool(values.isnan().any()):
        raise ValueError(f"{name} must be finite, found NaN")
    return (
        GraphParts(ends, edge_weight=values)
        if values.dim() == 1
        else GraphParts(ends, edge_attr=values)
    )


def _refuse_hidden_edges(data: Data, declared: bool) -> None:
    """A `Data` in which no edge was found is edgeless only if nothing else could hold edges."""
    if "face" in data and torch.as_tensor(data.face).numel():
        raise ValueError("this Data has faces and no edges; apply PyG's FaceToEdge() first")
    if declared:
        return
    for name, value in data.items():
        plain = isinstance(value, Number | str)
        vector = isinstance(value, Tensor | np.ndarray) and value.ndim <= 1
        if not (plain or vector or name in _NOT_EDGES):
            raise ValueError(
                f"this Data has {name} but no edge_index; set edge_index, "
                "to an empty [2, 0] tensor if the graph has no edges"
            )
    if set(data.keys()) - {"num_nodes"}:
        warnings.warn("this Data has no edge_index, so its graph has no edges", stacklevel=2)


def _place_weight(weight: Any, found: GraphParts, n: int) -> None:
    """PyG's `from_networkx` names either kind `weight`; with both, it renames the edges'."""
    count = len(weight) if np.ndim(weight) else None
    fits_edges = found.edge_weight is None and count == found.ends.shape[1]
    fits_nodes = found.node_weight is None and count == n
    if fits_edges and fits_nodes and n:
        warnings.warn(
            f"weight has {n} entries, as there are vertices and edges, and is taken for the "
            "edges'; name it node_weight or edge_weight",
            stacklevel=2,
        )
    if fits_edges or (found.edge_weight is None and not fits_nodes):
        found.edge_weight = weight
    elif fits_nodes:
        found.node_weight = weight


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
    if isinstance(value, nx.Graph) and n and "y" in value.nodes[source.nodes[0]]:
        with suppress(ValueError, TypeError):  # labels to learn from; any other `y` is no error
            data.y = torch.from_numpy(
                as_matrix([y for _, y in value.nodes(data="y")], "y", 1)[:, 0]
            )
    if (coordinates := _coordinates(value, source, n)) is not None:
        data.plot_pos = torch.from_numpy(coordinates)
    if attributes:
        for name, matrix in (_vertex_columns(source, n) | _edge_columns(source, edges)).items():
            data[name] = torch.from_numpy(matrix)
    if loops:
        data.loop_weight = torch.from_numpy(_loop_weights(value, source, n))
    return data


def _loop_weights(value: Any, source: GraphParts, n: int) -> np.ndarray:
    u, v = source.ends
    weight = _listed_attributes(source, len(u))[0]
    kept = value.get("loop_weight", 0.0) if isinstance(value, Data) else 0.0
    return np.bincount(u[u == v], None if weight is None else weight[u == v], n) + np.asarray(kept)


def _coordinates(value: Any, source: GraphParts, n: int) -> np.ndarray | None:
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


def _vertex_columns(source: GraphParts, n: int) -> dict[str, np.ndarray]:
    found = {"node_weight": np.ones(n)}
    if source.node_weight is not None:
        given = source.node_weight
        if isinstance(given, NAMED):
            names = names_of(Data(nodes=range(n) if source.nodes is None else source.nodes))
            given = in_row_order(given, "node_weight", names)
        weight = _rows(given, "node_weight", n, "vertex").astype(np.float64)
        found["node_weight"] = weight[:, 0] if weight.shape[1] == 1 else weight
    if source.pos is not None:
        found["x"] = found["pos"] = _rows(source.pos, "pos", n, "vertex")
    if source.x is not None:
        found["x"] = _rows(source.x, "x", n, "vertex")
    return found


def _edge_columns(source: GraphParts, edges: _SimpleEdges | _SortedEdges) -> dict[str, np.ndarray]:
    weight, attr = _listed_attributes(source, edges.listed)
    total = edges.total(weight)
    return {
        "edge_weight": total,
        "edge_attr": total[:, None] if attr is None else edges.first(attr),
    }


def _listed_attributes(
    source: GraphParts, listed: int
) -> tuple[np.ndarray | None, np.ndarray | None]:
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
