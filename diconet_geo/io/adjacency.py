"""Tables that are adjacency matrices."""

import numpy as np

from . import numbers
from .records import ReadOptions, Record, graph_record, numbered
from .table import HEAD, Table, filled

#: No edge list is wider, unless it has a header or its columns are named.
_EDGE_WIDTH = 3


def parse_adjacency(table: Table, options: ReadOptions) -> Record | None:
    """Return the graph of a square table, which may be labelled; `None` for any other table."""
    is_asked = options.format == "adjacency"
    if not is_asked and (options.format == "edgelist" or options.columns or options.groups):
        return None
    own = [(0, table.header)] if isinstance(table.header, list) else []
    width = max((filled(row) for _, row in [*own, *table.head[:1], *table.head[-1:]]), default=0)
    may_be_square = width >= HEAD or (width >= _EDGE_WIDTH and abs(width - len(table.head)) <= 1)
    if not (is_asked or may_be_square):
        return None
    rows = [[cell if cell.strip() else "" for cell in row] for _, row in [*own, *table.rows()]]
    names, cells = _labelled(rows)
    marks = ((line, cell) for line, row in enumerate(cells, 1) for cell in row)
    matrix = None
    if cells and all(len(cells) >= filled(row) and len(row) >= len(cells) for row in cells):
        decimal = options.decimal or numbers.decimal_mark(marks, table.delimiter)
        parsed = [[numbers.parse(x or "0", decimal) for x in row[: len(cells)]] for row in cells]
        matrix = np.array(parsed, np.float64)
    if matrix is not None and width > _EDGE_WIDTH and 0 < np.isnan(matrix).sum() < len(matrix):
        row, column = np.argwhere(np.isnan(matrix))[0]
        found = cells[row][column][:40]
        raise ValueError(f"entry {row + 1}, {column + 1} of the matrix is no number: {found!r}")
    if matrix is None or np.isnan(matrix).any():
        if is_asked:
            raise ValueError("an adjacency matrix must be a square of numbers, perhaps labelled")
        return None
    is_symmetric = np.array_equal(matrix, matrix.T)
    is_narrow = width <= _EDGE_WIDTH
    if not (is_asked or names or (is_symmetric and not is_narrow)):
        if is_narrow and (not is_symmetric or matrix.diagonal().any()):
            return None
        raise ValueError(
            "it may be an adjacency matrix or a list of edges; say which with --format adjacency, "
            f"or {'--format edgelist' if is_narrow else '--columns'}"
        )
    ends, names = matrix.nonzero(), names or numbered(len(matrix))
    notes = ["an adjacency matrix: every entry but 0 is an edge of that weight", *table.report([1])]
    return graph_record(ends, names, matrix[ends], notes=notes, dialect=table.dialect)


def _labelled(rows: list[list[str]]) -> tuple[list[str], list[list[str]]]:
    """Return the vertices' names, if the first row and perhaps column give them, and the rest."""
    if len(rows) < 2:
        return [], rows
    n, top = len(rows) - 1, [cell.strip() for cell in rows[0][: filled(rows[0])]]
    side = [row[0].strip() for row in rows[1:]]
    if len(top) in (n, n + 1) and top[-n:] == side and len(set(side)) == n:
        is_corner = len(top) == n or not numbers.is_number(top[0])
        if is_corner and all(len(row) > n for row in rows[1:]):
            return side, [row[1:] for row in rows[1:]]
    if len(top) == len(set(top)) == n > _EDGE_WIDTH:
        cells = [row[:n] for row in rows[1:]]
        if cells == [list(column) for column in zip(*cells)]:
            return top, rows[1:]
    return [], rows
