"""Matrix Market files, as adjacency matrices."""

import io

import numpy as np

from ..limits import Limits
from .graphs import graph_of, numbered
from .records import Record


def parse_matrix_market(text: str, limits: Limits) -> Record:
    """Return the graph of a square matrix; vertices are 1..n.

    A matrix with a diagonal is a system of equations, whose entries do not weigh edges.
    """
    import scipy.io
    import scipy.sparse

    raw = text.lstrip().encode()
    rows, columns, entries, _, field, _ = scipy.io.mminfo(io.BytesIO(raw))
    if rows != columns:
        raise ValueError(f"a graph's matrix must be square, found {rows} by {columns}")
    limits.enforce("elements", rows)
    limits.enforce("edges", (entries - rows) // 2)
    matrix = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(raw)))
    diagonal = matrix.row == matrix.col
    ends, values = np.stack([matrix.row, matrix.col])[:, ~diagonal], matrix.data[~diagonal]
    if field == "pattern":
        return Record(graph_of(ends, numbered(rows)))
    if field == "complex" or matrix.data[diagonal].any():
        kind = "is complex" if field == "complex" else "has a diagonal"
        note = f"the matrix {kind}, so it is read as a pattern: its entries are not edge weights"
        return Record(graph_of(ends, numbered(rows)), notes=[note])
    return Record(graph_of(ends, numbered(rows), values), notes=["the entries are edge weights"])
