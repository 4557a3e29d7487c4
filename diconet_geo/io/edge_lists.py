"""Graphs as tables of edges. Vertex names are text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from . import columns as naming
from . import numbers
from .counts import refuse_counted
from .delimited import BLANKS, Delimited
from .edge_layout import (
    ENDS,
    GROUPS,
    check_first_row,
    find_edge_layout,
    paired_columns,
    warn_of_weights,
)
from .formats import require_table_suffix
from .groups import shared_groups
from .layout import TableLayout
from .records import ReadOptions, Record, graph_record, numbered, warn
from .source import Source
from .table import UNCOMPUTED, Table, cell_at, filled, report_bad_rows

#: networkx's `write_edgelist` ends each line with the edge's attributes.
_ATTRIBUTES = re.compile(rb"([^\w\n])\{(?:'.*)?\}[ \t\r]*$", re.M)
_WEIGHT = re.compile(rb"[{ ]'weight': (?:np\.\w+\()?'?([^,')}]+)")
_MINUS_ZERO = re.compile(rb"-0(?<![eE]-0)(?!\.)")
#: Bytes looked through at a time, which stay in the cache.
_BLOCK = 1 << 17
#: KONECT numbers each side of such a graph from 1.
_BIPARTITE = re.compile(r"\s*%+[ \t]*bip\b")
_NOT_PLAIN = (
    "this is not plainly an edge list: name its --format (such as adjlist or metis), its "
    "--columns, or its --delimiter if names hold blanks"
)


@dataclass
class _Edges:
    """`ends` `[2, E]` number the `names` in order of appearance; `alone` rows had one name."""

    ends: np.ndarray
    names: list[str]
    weights: np.ndarray | None
    alone: int


def edge_table(source: Source) -> Table:
    """Return delimited text, with each networkx attribute dictionary cut down to its weight."""
    data, delimiter = source.utf8, source.options.delimiter
    if not (found := b"}" in data and _ATTRIBUTES.search(data)):
        return Delimited(source, delimiter, names=True)

    def weight(attributes: re.Match[bytes]) -> bytes:
        return attributes[1] + (given[1] if (given := _WEIGHT.search(attributes[0])) else b"1")

    data = data.replace(found[1] + b"{}\n", found[1] + b"1\n")  # the usual case, at once
    data = _ATTRIBUTES.sub(weight, data) if b"}" in data else data
    table = Delimited(source, delimiter or found[1].decode("latin-1"), data, names=True)
    table.header = False if source.options.header is None else None
    table.notes.append("of networkx's attributes, only the weight is read")
    return table


def parse_edge_list(table: Table, source: Source, attributes: bool) -> Record:
    """Return the graph of rows `u, v[, weight]`. A row with one name is a vertex on its own."""
    options = source.options
    if not (options.format or options.columns) and options.header is None:
        refuse_counted(table)
    layout, edges = _sized(table, source) or _read(table, options)
    source.limits.enforce("elements", len(edges.names))
    if not (layout.header or options.header or options.columns or options.format == "edgelist"):
        _check_is_edge_list(layout, edges, source)
    if not layout.header and table.header is None and options.header is None:
        check_first_row(table, layout, edges.ends, edges.names)
    notes = [*layout.notes, *table.report(layout.numeric)]
    if options.groups:
        members, member = np.unique(edges.ends[1], return_inverse=True)
        names = [edges.names[i] for i in members]
        record = shared_groups(edges.ends[0], member, names, source.limits)
        unused = ["the third column is left out"] * (edges.weights is not None)
        return replace(record, notes=[*notes, *record.notes, *unused], dialect=table.dialect)
    if _BIPARTITE.match(source.opening):
        edges = _sides_apart(edges)
        notes.append("a bipartite graph, whose two sides are named 'left 1' and 'right 1'")
    else:
        _warn_of_names(layout.header or [], edges)
    if (
        attributes
        and edges.weights is None
        and not options.columns
        and options.weights.edge_weight is None
    ):
        warn_of_weights(layout)
    notes += [f"rows with one name, kept as vertices: {edges.alone}"] if edges.alone else []
    return graph_record(edges.ends, edges.names, edges.weights, notes=notes, dialect=table.dialect)


def _read(table: Table, options: ReadOptions, start: int = 0) -> tuple[TableLayout, _Edges]:
    layout, chosen = find_edge_layout(table, options, start)
    frame = _clean_frame(table, layout, chosen, options)
    edges = None if frame is None else _numbered(frame[chosen])
    return layout, edges or cast(_Edges, _numbered(_checked_frame(table, layout, chosen, options)))


def _clean_frame(
    table: Table, layout: TableLayout, chosen: list[int], options: ReadOptions
) -> pd.DataFrame | None:
    """Return the rows as pandas parses them, unless one needs a closer look."""
    u, v, *weight = chosen
    is_too_wide = not (layout.header or options.columns) and layout.width > len(chosen)
    if not (isinstance(table, Delimited) and layout.body) or is_too_wide or layout.width < 2:
        return None
    parse = partial(table.frame, layout.body[0][0], layout.width, decimal=options.decimal or ".")
    if (frame := parse()) is None:
        return None
    kinds = "i" if table.delimiter == ";" and not options.decimal else "if"
    if not all(frame[c].dtype.kind in kinds and np.isfinite(frame[c]).all() for c in weight):
        return None
    are_texts = all(pd.api.types.is_string_dtype(frame[end]) for end in (u, v))
    are_integers = all(frame[end].dtype.kind == "i" for end in (u, v))
    if are_texts or (are_integers and not _has_padding(table.data)):
        return frame
    return parse(dtype={u: str, v: str})


def _has_padding(data: bytes) -> bool:
    """Return whether there are names such as `007` and `+7`, which integers would not keep."""
    if b"+" in data or (b"-" in data and _MINUS_ZERO.search(data)):
        return True
    for start in range(0, len(data), _BLOCK):  # a regular expression takes five times as long
        before_block = data[start - 1 : start] or b"\n"
        text = np.frombuffer(before_block + data[start : start + _BLOCK + 1], np.uint8)
        is_digit = text - ord("0") < 10
        leads = ~is_digit[:-2] & (text[1:-1] == ord("0")) & is_digit[2:]
        if text[:-2][leads].tobytes().strip(b".-"):  # `1.05` and `1e-05` are weights
            return True
    return False


def _checked_frame(
    table: Table, layout: TableLayout, chosen: list[int], options: ReadOptions
) -> pd.DataFrame:
    """Return the chosen columns row by row, or the lines of any rows that are bad."""
    rows = list(table.rows(layout.body[0][0])) if layout.body else []
    marks = ((line, cell_at(row, column)) for line, row in rows for column in chosen[2:])
    decimal = options.decimal or numbers.decimal_mark(marks, table.delimiter)
    is_guessed = not layout.header and options.columns is None
    most, faults, kept = len(chosen) if is_guessed else layout.width, {}, []
    is_weighted = any(cell_at(row, column).strip() for _, row in rows for column in chosen[2:])
    for line, row in rows:
        u, v, *extra = (_name(cell_at(row, column)) for column in chosen)
        weight = numbers.parse(row[chosen[2]], decimal) if extra and extra[0] else 1
        if len(row) > most and filled(row) > most:
            faults[line] = f": expected two names and perhaps a weight, found {filled(row)} cells"
        elif not u or UNCOMPUTED in (u, v):
            found = f"found {UNCOMPUTED}" if u else "the cell is empty"
            faults[line] = f", column {naming.describe(chosen[0], layout.header)}: {found}"
        elif weight is None:
            faults[line] = f", column {chosen[2] + 1}: expected a weight, found {extra[0][:40]!r}"
        elif is_weighted and v and not extra[0] and (len(row) > chosen[2] or not is_guessed):
            faults[line] = f", column {chosen[2] + 1}: expected a weight, but the cell is empty"
        else:
            kept.append((u, v, weight)[: len(chosen)])
    is_doubtful = 2 * len(faults) > len(rows) or any("cells" in each for each in faults.values())
    advice = _NOT_PLAIN if is_guessed and is_doubtful else ""
    report_bad_rows(faults, len(rows), options, table.unit, advice)
    return pd.DataFrame(kept, columns=chosen, dtype=object)


def _name(cell: str) -> str:
    """A column of whole numbers with a gap is stored as floats."""
    return cell.removesuffix(".0") if isinstance(cell, numbers.Typed) else cell.strip()


def _numbered(frame: pd.DataFrame) -> _Edges | None:
    """Return the edges in the columns `u, v[, weight]`, or `None` if a row lacks its first name."""
    u, v, *weights = (column for _, column in frame.items())
    pairs, found = _coded(u, v)
    no_name = -1 if found.dtype.kind == "i" else next(iter(np.flatnonzero(found == "")), -1)
    if (pairs[:, 0] == no_name).any():
        return None
    order = pd.unique(pairs.ravel())
    order = order[order != no_name]
    number = np.zeros(len(found), np.int32)
    number[order] = np.arange(len(order))
    is_edge = pairs[:, 1] != no_name
    ends = number.take(pairs if is_edge.all() else pairs[is_edge]).T
    weight = weights[0].to_numpy(np.float64)[is_edge] if weights else None
    return _Edges(ends, list(map(str, found[order].tolist())), weight, len(pairs) - ends.shape[1])


def _coded(u: pd.Series, v: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return a code `[E, 2]` for each name, and the name for each code; some may be unused."""
    if u.dtype.kind == "i" and min(u.min(), v.min()) >= 0:
        count = int(max(u.max(), v.max())) + 1
        if count <= 2 * len(u):  # small numbers are their own codes, which saves hashing them
            return np.stack([u, v], 1, dtype=np.int32, casting="same_kind"), pd.RangeIndex(count)
    codes, found = pd.factorize(pd.concat([u, v], ignore_index=True))
    if found.dtype.kind != "i" and not (bare := found.astype(str).str.strip()).equals(found):
        merged, found = pd.factorize(bare)
        codes = merged[codes]
    return np.ascontiguousarray(codes.reshape(2, -1).T, np.int32), found


def _sides_apart(edges: _Edges) -> _Edges:
    """Return the edges as between two sets of vertices, which may use the same names."""
    (left, u), (right, v) = (np.unique(side, return_inverse=True) for side in edges.ends)
    names = [f"left {edges.names[i]}" for i in left] + [f"right {edges.names[i]}" for i in right]
    return _Edges(np.stack([u, v + len(left)]), names, edges.weights, 0)


def _sized(table: Table, source: Source) -> tuple[TableLayout, _Edges] | None:
    """Return the edges under a first line `n m` or `n n m`, which numbers the vertices."""
    options, rows = source.options, [row[: filled(row)] for _, row in table.head]
    if options.header is False or table.delimiter not in (BLANKS, "\t") or len(rows) < 2:
        return None
    size = rows[0][1:] if len(rows[0]) == 3 and rows[0][0] == rows[0][1] else rows[0]
    names = [*size, *(cell for row in rows[1:] for cell in row[:2])]
    if len(size) != 2 or not _are_numbers(names):
        return None
    n, m, *used = map(int, names)
    if max(used) > n or m < len(rows) - 1:
        return None
    layout, edges = _read(table, options, start=1)
    if not _are_numbers(edges.names):
        return None
    vertices = np.array(list(map(int, edges.names)))
    low, count = min(vertices.min(), 1), edges.ends.shape[1] + edges.alone
    is_gset = len(rows[0]) == 2 and all(len(row) == 3 for row in rows[1:])
    line = f"line {table.head[0][0]}: '{' '.join(rows[0])}'"
    if vertices.max() >= n + low or (m != count and not (is_gset or m > n)):
        return None
    if m != count:
        doubt = f"{line} seems to state {m} edges, but {count} follow; is the file truncated?"
        if is_gset:
            raise ValueError(f"{doubt} If that line is an edge, pass --no-header")
        warn(f"{doubt} Without --header that line is read as an edge")
        return None
    if not (options.header or is_gset) and source.suffix != ".col":
        raise ValueError(
            f"{line} may be the numbers of vertices and edges, or an edge; "
            "say which with --header or --no-header"
            + ", or with --format metis if line i lists the neighbours of vertex i"
            * (m <= n)
        )
    if is_gset and not options.format and (edges.ends[0] == edges.ends[1]).any():
        raise ValueError(
            "it has rows `i i q`, and such a diagonal marks a QUBO, not a Gset graph; the task "
            "qubo reads those. If those rows are self-loops, --format edgelist leaves them out"
        )
    options.limits.enforce("elements", n)
    return layout, _Edges((vertices - low)[edges.ends], numbered(n, low), edges.weights, 0)


def _are_numbers(names: Sequence[str]) -> bool:
    return all(re.fullmatch(r"0|[1-9][0-9]{0,17}", name) for name in names)


def _check_is_edge_list(layout: TableLayout, edges: _Edges, source: Source) -> None:
    """Other formats leave rows of one cell, or rows of two cells among rows of three."""
    if edges.names and not edges.ends.size:
        raise ValueError(
            "no row names two vertices, so this is not plainly an edge list; name its "
            "--delimiter, or pass --format edgelist for a graph with no edges"
        )
    widths = {len(row) for _, row in layout.body}
    if any(len(row) == 1 for _, row in layout.body[:1]) or widths >= {2, 3}:
        require_table_suffix(source, "its rows are not all alike")
    if edges.weights is not None and (edges.ends[0] == edges.ends[1]).any():
        require_table_suffix(source, "it has a diagonal, like the entries of a matrix or a QUBO")
    top = [row[0] for _, row in layout.body[:1] if len(row) == 1]
    counts = (len(edges.names) - edges.alone, edges.ends.shape[1])
    if top and top[0] in map(str, counts) and 0 not in edges.ends:
        raise ValueError(
            f"line {layout.body[0][0]}: {top[0]!r} may count the vertices or the edges, or be a "
            "vertex with no edge; delete it if it is a count, or else pass --format edgelist"
        )
    are_vertices = 3 in widths and {*layout.cells(2)} <= {"", *edges.names}
    if are_vertices and all(len(set(row)) == 3 for _, row in layout.body):
        require_table_suffix(source, "its rows may be weighted edges or triangles")
    if widths >= {2, 3}:
        if are_vertices:
            raise ValueError(
                "the third cell of some rows may be a weight or one more neighbour; "
                "say which with --format edgelist or --format adjlist"
            )
        warn("only some rows have a third cell; it is read as a weight")


def _in_torch(names: list[str]) -> list[str]:
    """Return two names that differ only in case, in Unicode form, or as `2` does from `2.0`."""
    text = "\0".join(names) + "\0"
    folded = re.sub(r"\.0*\0", "\0", unicodedata.normalize("NFKC", text).casefold())
    first: dict[str, str] = {}
    for name, form in zip(names, folded.split("\0") if folded != text else ()):
        if first.setdefault(form, name) != name:
            return [first[form], name]
    return []


def _warn_of_names(header: list[str], edges: _Edges) -> None:
    if not edges.names:
        warn("it lists no edges, so the graph is empty")
    if twins := _in_torch(edges.names):
        message = f"{twins[0]!r} and {twins[1]!r} are two vertices, as names are text"
        warn(f"{message}; write them alike if they are one")
    if edges.alone and naming.is_summary(edges.names[-1:]):
        warn(f"{edges.names[-1]!r} is read as a vertex, but looks like a summary of the rows")
    sides = np.zeros((2, len(edges.names)), bool)
    sides[0, edges.ends[0]] = sides[1, edges.ends[1]] = True
    are_apart = not sides.all(0).any() and sides.sum(1).max(initial=0) < edges.ends.shape[1]
    if paired_columns(header, GROUPS) or (are_apart and not paired_columns(header, ENDS)):
        reason = "no name is in both columns" if not sides.all(0).any() else "so says the header"
        warn(
            f"the rows may be of group,member ({reason}), but are read as edges; "
            "--groups joins the members that share a group"
        )
