"""Matrix Market files, as adjacency matrices."""

import io

from scipy.io import mminfo, mmread
from scipy.sparse import coo_array

from .records import Record, graph_record, numbered
from .source import Source


def read_matrix_market(source: Source) -> Record:
    """A matrix with a diagonal is a system of equations, whose entries do not weigh edges."""
    raw = source.text.lstrip().encode() + b"\n"  # SciPy may crash on a last line with no end
    rows, columns, entries, _, field, symmetry = mminfo(io.BytesIO(raw))
    if rows != columns:
        raise ValueError(f"a graph's matrix must be square, found {rows} by {columns}")
    source.limits.enforce("elements", rows)
    source.limits.enforce("edges", (entries - rows) // 2)
    matrix = coo_array(mmread(io.BytesIO(raw)))
    is_edge = matrix.row != matrix.col
    ends, weights, notes = [matrix.row[is_edge], matrix.col[is_edge]], None, []
    unlike_graph = {field, symmetry} & {"complex", "skew-symmetric"}
    if field != "pattern" and (unlike_graph or matrix.diagonal().any()):
        kind = f"is {min(unlike_graph)}" if unlike_graph else "has a diagonal"
        notes = [f"the matrix {kind}, so it is read as a pattern: its entries are not edge weights"]
    elif field != "pattern":
        weights, notes = matrix.data[is_edge], ["the entries are edge weights"]
    return graph_record(ends, numbered(rows), weights, notes=notes)
