"""The connected pieces of a labelling, by SciPy: the check is independent of the solver."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch_geometric.data import Data

from .hypergraphs import nets_of


def pieces_of(instance: Data, labels: np.ndarray) -> np.ndarray:
    """Return `[n]`, numbered from 0. A net joins those of its pins that have the same label."""
    if "edge_index" not in instance:
        raise TypeError("connected=True needs a graph")
    u, v = instance.edge_index.numpy()
    if (nets := nets_of(instance)) is not None:
        order = np.lexsort((labels[nets.pin], nets.net))
        pin, follows = nets.pin[order], np.diff(nets.net[order]) == 0
        u, v = pin[:-1][follows], pin[1:][follows]
    is_inner, n = labels[u] == labels[v], len(labels)
    matrix = coo_array((np.ones(is_inner.sum(), bool), (u[is_inner], v[is_inner])), (n, n))
    return connected_components(matrix, directed=False)[1]
