"""A QUBO in any of its usual forms, as a graph: a vertex for each variable, an edge per product."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch_geometric.data import Data

from diconet_geo import Limits
from diconet_geo.arrays import as_matrix


def as_model(value: Any, limits: Limits) -> Data:
    """Return Q's diagonal in `x`, each product's coefficient in `edge_weight`, and any `offset`."""
    if isinstance(value, Data):
        if value.x is None or np.ndim(value.x) > 2 or np.prod(np.shape(value.x)[1:]) != 1:
            raise ValueError("a QUBO as a Data must have Q's diagonal in x, as one column")
        return value
    if hasattr(value, "to_qubo"):  # a model of dimod's
        terms, offset = value.to_qubo()
        model = _from_terms(terms, list(value.variables), limits)
        model.offset = float(offset)
        return model
    if isinstance(value, Mapping):
        for key in value:
            if not (isinstance(key, tuple) and len(key) == 2):
                raise TypeError(f"a QUBO's keys must be pairs of variables, found {key!r}")
        names = list(dict.fromkeys(name for pair in value for name in pair))
        is_numbered = all(isinstance(name, int | np.integer) for name in names)
        return _from_terms(value, sorted(names) if is_numbered else names, limits)
    return from_matrix(value if sparse.issparse(value) else as_matrix(value, "Q"), limits)


def from_matrix(q: Any, limits: Limits) -> Data:
    if len(q.shape) != 2 or q.shape[0] != q.shape[1]:
        raise ValueError(f"Q must be square, found shape {list(q.shape)}")
    limits.enforce("elements", q.shape[0])
    q = sparse.csr_array(q)
    q = sparse.csr_array(
        (as_matrix(q.data, "Q")[:, 0].astype(np.float64), q.indices, q.indptr), q.shape
    )
    upper = sparse.triu(q + q.T, 1, "csr")
    products = (upper + upper.T).sorted_indices().tocoo()
    return Data(
        x=torch.from_numpy(q.diagonal()[:, None].copy()),
        edge_index=torch.from_numpy(np.stack([products.row, products.col]).astype(np.int64)),
        edge_weight=torch.from_numpy(products.data),
        num_nodes=q.shape[0],
    )


def _from_terms(terms: Mapping[Any, Any], names: Sequence[Hashable], limits: Limits) -> Data:
    number = {name: row for row, name in enumerate(names)}
    ends = np.array([(number[u], number[v]) for u, v in terms], np.int64).reshape(-1, 2)
    values = as_matrix(list(terms.values()), "Q", 1)[:, 0].astype(np.float64)
    model = from_matrix(sparse.coo_array((values, tuple(ends.T)), (len(names),) * 2), limits)
    model.nodes = list(names)
    return model
