"""Users' graphs as simple undirected PyG `Data`."""

import warnings
from itertools import chain
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse
import torch
from torch_geometric.data import Data

from .arrays import as_matrix
from .limits import Limits


def is_graph(value: Any) -> bool:
    if isinstance(value, Data):
        return value.edge_index is not None
    return isinstance(value, nx.Graph) or scipy.sparse.issparse(value)


def node_count(value: Any) -> int:
    """Return the number of vertices of a graph, without converting it."""
    if not isinstance(value, Data):
        return len(value) if isinstance(value, nx.Graph) else int(value.shape[0])
    if value.edge_index is None or {"num_nodes", "x", "pos"} & set(value.keys()):
        return int(value.num_nodes or 0) if value.keys() else 0
    ends = torch.as_tensor(value.edge_index)  # PyG would count the same way, with a warning
    return int(ends.max()) + 1 if ends.numel() else 0


def as_graph(value: Any, attributes: bool = True, limits: Limits | None = None) -> Data:
    """Return `value` with each edge once in each direction, sorted, and no self-loops.

    The result has `edge_index`, `num_nodes` and, for a networkx graph, the vertex names in `nodes`.
    With `attributes` it keeps `x`, `edge_attr` and `edge_weight`; of parallel edges, the first's.
    """
    if not (is_graph(value) or isinstance(value, Data)):
        raise TypeError(
            "graph must be a networkx graph, a PyG Data or a SciPy sparse matrix, "
            f"found {type(value).__name__}"
        )
    limits, n = limits or Limits(), node_count(value)
    limits.enforce("elements", n)
    if isinstance(value, nx.Graph):
        ends, found = _from_networkx(value, attributes)
    elif isinstance(value, Data):
        ends, found = _from_data(value, n)
    else:
        ends, found = _from_matrix(value)
    edge_index, origin = _simple(ends, n)
    limits.enforce("edges", edge_index.shape[1] // 2)

    data = Data(edge_index=torch.from_numpy(edge_index), num_nodes=n)
    if found.get("nodes") is not None:
        data.nodes = found["nodes"]
    for name in ("x", "edge_attr", "edge_weight") if attributes else ():
        if found.get(name) is not None:
            matrix = as_matrix(found[name], name, 1 if name == "edge_weight" else None)
            count, unit = (n, "vertex") if name == "x" else (ends.shape[1], "edge")
            if len(matrix) != count:
                raise ValueError(
                    f"{name} must have a row per {unit} ({count}), found {len(matrix)}"
                )
            matrix = matrix if name == "x" else matrix[origin].astype(np.float64)
            data[name] = torch.from_numpy(matrix[:, 0] if name == "edge_weight" else matrix)
    if attributes:
        _complete_edges(data)
    return data


def _complete_edges(graph: Data) -> None:
    """Let `edge_weight` and a one-column `edge_attr` stand in for each other; ones by default."""
    weight, attr = graph.edge_weight, graph.edge_attr
    if weight is None:
        ones = torch.from_numpy(np.ones(graph.num_edges))
        graph.edge_weight = attr[:, 0] if attr is not None and attr.shape[1] == 1 else ones
    if attr is None:
        graph.edge_attr = graph.edge_weight.unsqueeze(1)


def _simple(ends: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted symmetric `edge_index`, and the column of `ends` behind each edge."""
    kept = np.flatnonzero(ends[0] != ends[1])
    if len(kept) < ends.shape[1]:
        loops = len(np.unique(ends[0, ends[0] == ends[1]]))
        warnings.warn(f"dropped the self-loops of {loops} vertices", stacklevel=2)
    u, v = ends[0, kept], ends[1, kept]
    key = np.stack([u * n + v, v * n + u], 1).ravel()
    key, order = (each.numpy() for each in torch.from_numpy(key).sort(stable=True))
    new = np.flatnonzero(np.diff(key, prepend=-1))
    return np.stack(np.divmod(key[new], max(n, 1))), kept[order[new] // 2]


def _from_networkx(graph: nx.Graph, attributes: bool) -> tuple[np.ndarray, dict[str, Any]]:
    number = {node: i for i, node in enumerate(graph)}
    adjacency = [neighbors for _, neighbors in graph.adjacency()]
    source = np.repeat(
        np.fromiter((number[node] for node, _ in graph.adjacency()), np.int64),
        np.fromiter(map(len, adjacency), np.int64),
    )
    target = np.fromiter(map(number.__getitem__, chain.from_iterable(adjacency)), np.int64)
    found: dict[str, Any] = {"nodes": list(number)}
    if attributes:
        edges = [edge for neighbors in adjacency for edge in neighbors.values()]
        if graph.is_multigraph():
            edges = [next(iter(parallel.values())) for parallel in edges]
        if any("weight" in edge for edge in edges):
            found["edge_weight"] = [edge.get("weight", 1) for edge in edges]
        vertices = [vertex for _, vertex in graph.nodes(data=True)]
        for name, items in (("x", vertices), ("edge_attr", edges)):
            if items and all(name in item for item in items):
                found[name] = [np.asarray(item[name]) for item in items]
    return np.stack([source, target]), found


def _from_data(data: Data, n: int) -> tuple[np.ndarray, dict[str, Any]]:
    index = np.zeros((2, 0), np.int64) if data.edge_index is None else data.edge_index
    ends = torch.as_tensor(index, device="cpu").numpy()
    if ends.size and (ends.ndim != 2 or len(ends) != 2 or ends.dtype.kind not in "iu"):
        raise ValueError(
            f"edge_index must be integers of shape [2, E], found {ends.dtype} {list(ends.shape)}"
        )
    if ends.size and not 0 <= ends.min() <= ends.max() < n:
        raise ValueError(
            f"edge_index must name vertices 0 to {n - 1}, found {ends.min()} to {ends.max()}"
        )
    found = {name: getattr(data, name, None) for name in ("nodes", "edge_attr")}
    found["x"] = data.pos if data.x is None else data.x
    # `weight` is where PyG's `from_networkx` puts them.
    found["edge_weight"] = getattr(data, "weight", data.edge_weight)
    return ends.reshape(2, -1).astype(np.int64), found


def _from_matrix(matrix: Any) -> tuple[np.ndarray, dict[str, Any]]:
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"an adjacency matrix must be square, found shape {list(matrix.shape)}")
    entries = matrix.tocsr(copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    entries = entries.tocoo()
    return np.stack([entries.row, entries.col]).astype(np.int64), {"edge_weight": entries.data}
