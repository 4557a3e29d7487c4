"""Graphs as tables of edges. Vertex names are text."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from . import columns as naming
from . import numbers
from .columns import is_summary
from .delimited import BLANKS, Delimited
from .edge_layout import EdgeLayout, check_first_row, find_edge_layout
from .graphs import graph_of, numbered
from .groups import shared_groups
from .records import ReadOptions, Record
from .source import Source
from .table import UNCOMPUTED, Table, filled, report_bad_rows

#: networkx's `write_edgelist` ends each line with the edge's attributes.
_ATTRIBUTES = re.compile(rb"([^\w\n])\{(?:'.*)?\}[ \t\r]*$", re.M)
_WEIGHT = re.compile(rb"[{ ]'weight': (?:np\.\w+\()?'?([^,')}]+)")
#: Names such as `007` and `+7`, which would not survive being read as integers.
_PADDED = re.compile(rb"0(?<![\d.]0)(?<![eE][-+]0)\d"), re.compile(rb"\+"), re.compile(rb"-0(?!\.)")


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


def parse_edge_list(table: Table, source: Source) -> Record:
    """Return the graph of rows `u, v[, weight]`. A row with one name is a vertex on its own."""
    options = source.options
    layout, edges = _sized(table, source) or (find_edge_layout(table, options), None)
    edges = edges or _read(table, layout, options)
    options.limits.enforce("elements", len(edges.names))
    if not (layout.header or options.header or options.columns or options.format == "edgelist"):
        _check_is_edge_list(layout, edges)
    check_first_row(table, layout, options, edges.ends, edges.names)
    notes = [f"columns {naming.listed(layout.chosen, layout.header)}", *layout.notes]
    notes += table.report(layout.numeric)
    if options.groups:
        members, member = np.unique(edges.ends[1], return_inverse=True)
        names = [edges.names[i] for i in members]
        record = shared_groups(edges.ends[0], member, names, options.limits)
        unused = ["the third column is left out"] * (edges.weights is not None)
        return replace(record, notes=[*notes, *record.notes, *unused], dialect=table.dialect)
    _warn_of_names(layout, edges)
    notes += [f"rows with one name, kept as vertices: {edges.alone}"] if edges.alone else []
    graph = graph_of(edges.ends, edges.names, edges.weights)
    return Record(graph, notes=notes, dialect=table.dialect)


def _read(table: Table, layout: EdgeLayout, options: ReadOptions) -> _Edges:
    columns = _clean_columns(table, layout, options)
    return (columns and _numbered(*columns)) or _checked(table, layout, options)


def _clean_columns(table: Table, layout: EdgeLayout, options: ReadOptions) -> list[pd.Series]:
    """Return the columns as pandas parses them, unless a row needs a closer look."""
    u, v, *weight = layout.chosen
    if not isinstance(table, Delimited) or not layout.body or layout.width <= max(layout.chosen):
        return []
    if not layout.header and not options.columns and layout.width > len(layout.chosen):
        return []
    parse = partial(table.frame, layout.first, layout.width, decimal=options.decimal or ".")
    if (frame := parse()) is None:
        return []
    typed = [frame[end] for end in (u, v) if not pd.api.types.is_string_dtype(frame[end])]
    if typed and (
        any(column.dtype.kind != "i" for column in typed)
        or any(pattern.search(table.data) for pattern in _PADDED)
    ):
        frame = parse(dtype={u: str, v: str})
        assert frame is not None
    elif len(typed) == 1:
        frame = frame.astype({u: str, v: str})
    for column in weight:
        kinds = "i" if table.delimiter == ";" and not options.decimal else "if"
        if frame[column].dtype.kind not in kinds or not np.isfinite(frame[column]).all():
            return []
    return [frame[column] for column in layout.chosen]


def _checked(table: Table, layout: EdgeLayout, options: ReadOptions) -> _Edges:
    """Return the edges row by row, with the lines of any that are bad."""
    chosen, header = layout.chosen, layout.header
    rows = list(table.rows(layout.first)) if layout.body else []
    marks = ((line, row[c]) for line, row in rows for c in chosen[2:] if c < len(row))
    decimal = options.decimal or numbers.decimal_mark(marks, table.delimiter)
    most = layout.width if header or options.columns is not None else len(chosen)
    faults, kept = {}, []
    for line, row in rows:
        u, v, *extra = (_name(row[c]) if c < len(row) else "" for c in chosen)
        weight = numbers.parse(row[chosen[2]], decimal) if extra and extra[0] else 1
        if len(row) > most and filled(row) > most:
            faults[line] = f": expected two names and perhaps a weight, found {filled(row)} cells"
        elif not u or UNCOMPUTED in (u, v):
            found = f"found {UNCOMPUTED}" if u else "the cell is empty"
            faults[line] = f", column {naming.describe(chosen[0], header)}: {found}"
        elif weight is None:
            faults[line] = f", column {chosen[2] + 1}: expected a weight, found {extra[0][:40]!r}"
        else:
            kept.append((u, v, weight))
    advice = ""
    if faults and not header and options.columns is None:
        advice = (
            "this is not plainly an edge list: name its --format (such as adjlist or metis), its "
            "--columns, or its --delimiter if names hold blanks"
        ) * (2 * len(faults) > len(rows) or any("cells" in fault for fault in faults.values()))
    report_bad_rows(faults, len(rows), options, table.unit, advice)
    frame = pd.DataFrame(kept, columns=range(3), dtype=object)
    edges = _numbered(*(frame[column] for column in range(len(chosen))))
    assert edges is not None
    return edges


def _name(cell: str) -> str:
    """A column of whole numbers with a gap is stored as floats."""
    return cell.removesuffix(".0") if isinstance(cell, numbers.Typed) else cell.strip()


def _numbered(u: pd.Series, v: pd.Series, weights: pd.Series | None = None) -> _Edges | None:
    """Return the edges between the names, or `None` if a row lacks its first."""
    pairs, found = pd.factorize(pd.concat([u, v]))
    if found.dtype.kind != "i" and not (bare := found.astype(str).str.strip()).equals(found):
        merged, found = pd.factorize(bare)
        pairs = merged[pairs]
    pairs = np.ascontiguousarray(pairs.reshape(2, -1).T, np.int32)
    no_name = -1 if found.dtype.kind == "i" else next(iter(np.flatnonzero(found == "")), -1)
    if (pairs[:, 0] == no_name).any():
        return None
    order = pd.unique(pairs.ravel())
    order = order[order != no_name]
    number = np.zeros(len(found), np.int32)
    number[order] = np.arange(len(order))
    is_edge = pairs[:, 1] != no_name
    ends = number[pairs if is_edge.all() else pairs[is_edge]].T
    weight = None if weights is None else weights.to_numpy(np.float64)[is_edge]
    return _Edges(ends, list(map(str, found[order].tolist())), weight, len(pairs) - ends.shape[1])


def _sized(table: Table, source: Source) -> tuple[EdgeLayout, _Edges] | None:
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
    layout = find_edge_layout(table, options, start=1)
    edges = _read(table, layout, options)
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
        warnings.warn(f"{doubt} Without --header that line is read as an edge", stacklevel=2)
        return None
    if not (options.header or is_gset) and source.suffix != ".col":
        raise ValueError(
            f"{line} may be the numbers of vertices and edges, or an edge; "
            "say which with --header or --no-header"
        )
    options.limits.enforce("elements", n)
    return layout, _Edges((vertices - low)[edges.ends], numbered(n, low), edges.weights, 0)


def _are_numbers(names: Sequence[str]) -> bool:
    return all(re.fullmatch(r"0|[1-9][0-9]{0,17}", name) for name in names)


def _check_is_edge_list(layout: EdgeLayout, edges: _Edges) -> None:
    """Other formats leave rows of one cell, or rows of two cells among rows of three."""
    if edges.names and not edges.ends.size:
        raise ValueError(
            "no row names two vertices, so this is not plainly an edge list; name its "
            "--delimiter, or pass --format edgelist for a graph with no edges"
        )
    third = [row[2] for row in layout.body if len(row) > 2]
    if third and any(len(row) == 2 for row in layout.body):
        if set(third) <= set(edges.names):
            raise ValueError(
                "the third cell of some rows may be a weight or one more neighbour; "
                "say which with --format edgelist or --format adjlist"
            )
        warnings.warn("only some rows have a third cell; it is read as a weight", stacklevel=2)


def _twins(names: list[str]) -> list[str]:
    """Return two names that differ only in case, in Unicode form, or as `2` does from `2.0`."""
    text = "\0".join(names) + "\0"
    folded = re.sub(r"\.0*\0", "\0", unicodedata.normalize("NFKC", text).casefold())
    first: dict[str, str] = {}
    for name, form in zip(names, folded.split("\0") if folded != text else ()):
        if first.setdefault(form, name) != name:
            return [first[form], name]
    return []


def _warn_of_names(layout: EdgeLayout, edges: _Edges) -> None:
    if not edges.names:
        warnings.warn("it lists no edges, so the graph is empty", stacklevel=2)
    if twins := _twins(edges.names):
        message = f"{twins[0]!r} and {twins[1]!r} are two vertices, as names are text"
        warnings.warn(f"{message}; write them alike if they are one", stacklevel=2)
    if edges.alone and is_summary(edges.names[-1:]):
        message = f"{edges.names[-1]!r} is read as a vertex, but looks like a summary of the rows"
        warnings.warn(message, stacklevel=2)
    sides = np.zeros((2, len(edges.names)), bool)
    sides[0, edges.ends[0]] = sides[1, edges.ends[1]] = True
    are_apart = not sides.all(0).any() and sides.sum(1).max(initial=0) < edges.ends.shape[1]
    if layout.names_groups or (are_apart and not layout.names_ends):
        reason = "no name is in both columns" if not sides.all(0).any() else "so says the header"
        warnings.warn(
            f"the rows may be of group,member ({reason}), but are read as edges; "
            "--groups joins the members that share a group",
            stacklevel=2,
        )
