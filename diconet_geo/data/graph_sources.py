"""The edges and attributes of networkx graphs, PyG `Data` and SciPy matrices, as given."""

import warnings
from dataclasses import dataclass
from itertools import chain
from numbers import Number
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Data

#: Where PyG's transforms put the edges.
EDGE_HOLDERS = ("edge_index", "adj_t", "adj")
#: What a `Data` with no edges may hold besides numbers, text and vectors.
_NOT_EDGES = {"x", "y", "nodes"}


@dataclass
class Source:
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


def from_networkx(graph: nx.Graph, attributes: bool) -> Source:
    number = {node: i for i, node in enumerate(graph)}
    adjacency = [neighbors for _, neighbors in graph.adjacency()]
    source = np.repeat(
        np.fromiter((number[node] for node, _ in graph.adjacency()), np.int64),
        np.fromiter(map(len, adjacency), np.int64),
    )
    target = np.fromiter(map(number.__getitem__, chain.from_iterable(adjacency)), np.int64)
    found = Source(np.stack([source, target]), nodes=list(number))
    if not attributes:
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
    return found


def from_matrix(matrix: Any) -> Source:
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
    return Source(np.stack([rows, entries.indices], dtype=np.int64), edge_weight=entries.data)


def from_data(data: Data, n: int) -> Source:
    held = [_held_edges(name, data[name]) for name in EDGE_HOLDERS if name in data]
    found = next((each for each in held if each.ends.size), None)
    if found is None:
        _refuse_hidden_edges(data, declared=bool(held))
        found = Source(np.zeros((2, 0), np.int64))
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


def _held_edges(name: str, held: Any) -> Source:
    if name != "edge_index":
        return _from_adjacency(name, held)
    plain = held.as_tensor() if isinstance(held, EdgeIndex) else held
    ends = torch.as_tensor(plain, device="cpu").numpy()
    if ends.size and (ends.ndim != 2 or len(ends) != 2 or ends.dtype.kind not in "iu"):
        raise ValueError(
            f"edge_index must be integers of shape [2, E], found {ends.dtype} {list(ends.shape)}"
        )
    return Source(ends.reshape(2, -1).astype(np.int64))


def _from_adjacency(name: str, matrix: Any) -> Source:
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
    return Source(ends, edge_weight=values) if values.dim() == 1 else Source(ends, edge_attr=values)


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


def _place_weight(weight: Any, found: Source, n: int) -> None:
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
