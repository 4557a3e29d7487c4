"""The `Data` that every graph reader returns."""

from collections.abc import Sequence

import numpy as np
import torch
from torch_geometric.data import Data


def numbered(n: int, first: int = 1) -> list[str]:
    """Return the names of `n` vertices that a file knows only by their numbers."""
    return list(map(str, range(first, first + n)))


def graph_of(
    ends: np.ndarray,
    nodes: Sequence[str],
    edge_weight: np.ndarray | None = None,
    node_weight: np.ndarray | None = None,
) -> Data:
    """Return the graph of the edges `ends` `[2, E]`, as they are listed."""
    edge_index = torch.from_numpy(np.ascontiguousarray(ends, np.int64))
    graph = Data(edge_index=edge_index, num_nodes=len(nodes), nodes=nodes)
    for name, weight in (("edge_weight", edge_weight), ("node_weight", node_weight)):
        if weight is not None:
            graph[name] = torch.from_numpy(np.array(weight, np.float64))
    return graph
