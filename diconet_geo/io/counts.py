"""Files of whole numbers whose first line counts what follows, and that are not edge lists."""

from .records import warn
from .table import Table

#: What may follow hMETIS's two counts: whether hyperedges, vertices or both have weights.
_HMETIS_FORMATS: list[list[int]] = [[], [0], [1], [10], [11]]


def refuse_counted(table: Table) -> None:
    """Raise an error if the table may be a METIS mesh or an hMETIS hypergraph."""
    texts = [" ".join(row).split() for _, row in table.head]
    are_counts = all(len(cell) < 19 and cell.isdecimal() for row in texts for cell in row)
    if table.delimiter in (None, *",;|") or not are_counts or len(texts) < 3 or not all(texts):
        return
    first, *rows = [list(map(int, row)) for row in texts]
    line = f"line {table.head[0][0]}: '{' '.join(texts[0])}' counts the {first[0]} rows below it"
    if len(first) == 1 and min(map(len, rows)) > 2 and _rows_below(table) == first[0]:
        raise ValueError(
            f"{line}, as in a METIS mesh, which is not read: `m2gmetis -gtype=nodal` makes a graph "
            "of it. If the rows are weighted edges, delete that line"
        )
    if _is_hmetis(first, rows, table):
        doubt = f"{line}, and the vertices, which are {first[1]}, as in an hMETIS hypergraph"
        if any(len(row) != 2 for row in rows):
            raise ValueError(f"{doubt}; say what it is, as with --format hmetis")
        warn(f"{doubt}; it is read as an edge, so delete it if it is none")


def _is_hmetis(first: list[int], rows: list[list[int]], table: Table) -> bool:
    """The line `hyperedges vertices [format]` stands above rows of vertices, counted from 1."""
    if len(first) < 2 or first[2:] not in _HMETIS_FORMATS or first[0] < 2:
        return False
    m, n, code = (*first, 0)[:3]
    members = [v for row in rows[:m] for v in row[code % 10 :]]
    # With as many edges as vertices, such a line is a graph's too.
    is_graph = m == n and not code and len(set(map(len, rows))) == 1 and len(rows[0]) <= 3
    if is_graph or not members or not 1 <= min(members) <= max(members) <= n:
        return False
    return _rows_below(table) == m + n * (code >= 10)


def _rows_below(table: Table) -> int:
    return sum(1 for _ in table.rows()) - 1
