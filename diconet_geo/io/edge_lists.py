"""Graphs as tables: of edges, of groups and their members, or of adjacency. Names are text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from torch_geometric.data.hypergraph_data import HyperGraphData

from ..data.tables import HEAD, as_asked, by_name, describe, listed, plain, requested, words
from ..limits import LimitError, Limits
from .parsing import Square, TableLayout, find_layout, parse_table
from .source import (
    ReadOptions,
    Record,
    Source,
    graph_record,
    is_number,
    numbered,
    require_table_suffix,
    warn,
)
from .tables import BLANKS, Delimited, Table, cell_at, filled

ENDS = [("source", "target"), ("from", "to"), ("src", "dst"), ("src", "dest"), ("head", "tail")]
ENDS += [(s + a, s + b) for s in ("node", "vertex", "id") for a, b in ("12", "ab", "uv", "ij")]
ENDS += [("u", "v")]
#: The names of a column of groups, and of their members, the likeliest first.
_GROUPS = ("group", "net", "hyperedge", "signal", "wire", "student", "team")
_MEMBERS = ("member", "cell", "exam", "course", "instance", "gate", "component", "node", "pin")
_WEIGHTS = {"w", "weights", "cost", "value", "length", "distance", "capacity", "count", "strength"}
#: A header such as `exam1 exam2`.
_PAIRED = re.compile(r"(\w{3,}?)[_-]?(?:1 \1[_-]?2|a \1[_-]?b)", re.I)
#: networkx's `write_edgelist` ends each line with the edge's attributes.
_ATTRIBUTES = re.compile(rb"([^\w\n])\{(?:'.*)?\}[ \t\r]*$", re.M)
_WEIGHT = re.compile(rb"[{ ]'weight': (?:np\.\w+\()?'?([^,')}]+)")
#: No edge list is wider, unless it has a header or its columns are named.
_EDGE_WIDTH = 3
#: Members whose edges are made at a time, so that the limit stops a graph before it is built.
_BLOCK = 1024
#: What may follow hMETIS's two counts: whether hyperedges, vertices or both have weights.
_HMETIS_FORMATS: list[list[int]] = [[], [0], [1], [10], [11]]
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


def parse_adjacency(table: Table, options: ReadOptions) -> Record | None:
    """Return the graph of a square table, which may be labelled; `None` for any other table."""
    is_asked = options.format == "adjacency"
    if not is_asked and (options.format == "edgelist" or options.columns or options.groups):
        return None
    width = max((filled(row) for _, row in [*table.head[:1], *table.head[-1:]]), default=0)
    is_narrow, is_near = width <= _EDGE_WIDTH, abs(width - len(table.head)) <= 2
    if not (is_asked or width >= HEAD or (width >= _EDGE_WIDTH and is_near)):
        return None
    square = None
    try:
        matrix = np.nan_to_num((square := Square.of(table, options)).coefficients(options))
    except ValueError as error:
        if is_asked or isinstance(error, LimitError) or (square and not is_narrow):
            raise
        return None
    header, is_symmetric = square.layout.header, np.array_equal(matrix, matrix.T)
    if not (is_asked or square.names):
        is_like_edges = not is_symmetric or (is_narrow and (header or matrix.diagonal().any()))
        if len(matrix) < square.layout.width or (is_like_edges and (header or is_narrow)):
            return None
        if is_narrow or not is_symmetric:
            raise ValueError(
                "it may be an adjacency matrix or a list of edges; say which with --format "
                f"adjacency, or {'--format edgelist' if is_narrow else '--columns'}"
            )
    names = square.names or (header and [header[column].strip() for column in square.columns])
    ends, names = matrix.nonzero(), names or numbered(len(matrix))
    notes = ["an adjacency matrix: every entry but 0 is an edge of that weight", *table.report([1])]
    return graph_record(ends, names, matrix[ends], notes=notes, dialect=table.dialect)


def parse_edge_list(table: Table, source: Source, attributes: bool) -> Record:
    """Return the graph of rows `u, v[, weight]`. A row with one name is a vertex on its own."""
    options = source.options
    if not (options.format or options.columns) and options.header is None:
        _refuse_counted(table)
    layout, edges = _sized(table, source) or _read(table, options)
    source.limits.enforce("elements", len(edges.names))
    is_vouched_for = options.columns or options.format == "edgelist"
    if not (layout.header or options.header or is_vouched_for):
        _check_is_edge_list(layout, edges, source)
    if not layout.header and table.header is None and options.header is None:
        _check_first_row(table, layout, edges)
    if attributes and edges.weights is None and not options.columns:
        _refuse_spare_weights(layout, options)
    notes = [*layout.notes, *table.report(layout.numeric)]
    is_grouped = options.groups or (_grouped(layout.header or []) and not is_vouched_for)
    doubt = _lookalikes(edges.names)
    if doubt and is_grouped and not is_vouched_for:
        raise ValueError(f"{doubt}, or pass --format edgelist if they are two")
    if doubt or not edges.names:
        warn(doubt or "it lists no edges, so the graph is empty")
    if is_grouped:
        record = _from_groups(edges, options)
        return replace(record, notes=[*notes, *record.notes], dialect=table.dialect)
    if _BIPARTITE.match(source.opening):
        edges = _sides_apart(edges)
        notes.append("a bipartite graph, whose two sides are named 'left 1' and 'right 1'")
    elif not (is_vouched_for or _ends(layout.header or [])) and _are_apart(edges):
        warn(
            "the rows may be of group,member (no name is in both columns), but are read as edges; "
            "--groups joins the members that share a group"
        )
    notes += [f"rows with one name, kept as vertices: {edges.alone}"] if edges.alone else []
    return graph_record(edges.ends, edges.names, edges.weights, notes=notes, dialect=table.dialect)


def _read(table: Table, options: ReadOptions, start: int = 0) -> tuple[TableLayout, _Edges]:
    """Return the layout and the edges; the first `start` rows are none."""
    rows, weight = [row for _, row in table.head], options.weights.edge_weight
    asked = {plain(str(name)) for name in [*requested(options.columns), *filter(None, [weight])]}
    asked = {name for name in asked if not name.isdigit()}
    first = next((i for i, row in enumerate(rows) if filled(row) > 1), 0)

    def score(row: list[str], at: int) -> int:
        # `node1,node2` further down is more likely an edge than a header under a title.
        may_be_edge = at != first and re.search(r"\d", "".join(row))
        is_usual = (_ends(row) or _grouped(row)) and not may_be_edge
        is_usual = is_usual and not any({*row} - {""} & {*each} for each in rows[at + 1 :])
        is_asked = asked and asked <= set(map(plain, row))
        return 2 if is_asked or is_usual else at == first and "weight" in map(plain, row[2:])

    layout = find_layout(table, False if start else options.header, score, "names")
    header = [name.strip() for name in layout.header or []]
    body = [(line, [x.strip() for x in row[: filled(row)]]) for line, row in layout.body[start:]]
    layout = replace(layout, header=header[: filled(header)] or None, body=body, worded=())
    width = filled(header) or max([2, *(len(row) for _, row in body)])
    chosen = _columns(replace(layout, width=width), options)
    is_guessed = not (layout.header or options.columns or weight)
    notes = [f"columns {listed(chosen, layout.header)}", *layout.notes]
    if others := [column for column in range(width) if column not in chosen]:
        notes.append(f"left out: {listed(others, layout.header)}")
    numeric = [c for c in chosen if all(is_number(row[c]) for _, row in body if c < len(row))]
    width = len(chosen) if is_guessed else width
    layout = replace(layout, width=width, notes=notes, numeric=numeric)
    is_weighted = any(any(layout.cells(column)) for column in chosen[2:])

    def no_weight(place: int, column: int, row: list[str]) -> float | None:
        is_optional = not (is_weighted and cell_at(row, chosen[1]).strip())
        is_optional = is_optional or (is_guessed and len(row) <= column)
        return 1 if is_optional and not cell_at(row, column).strip() else None

    doubt = _NOT_PLAIN * is_guessed
    frame, _ = parse_table(table, layout, options, chosen[2:], chosen[:2], no_weight, doubt)
    return layout, _numbered(*(frame[column] for column in chosen))


def _columns(layout: TableLayout, options: ReadOptions) -> list[int]:
    """Return the columns `u, v[, weight]`."""
    header, width, name = layout.header, layout.width, options.weights.edge_weight
    named = as_asked([name], header, width)[:1] if isinstance(name, str) else []
    if options.columns is not None:
        if len(chosen := as_asked(options.columns, header, width)) not in (2, 3):
            found = len(chosen)
            raise ValueError(f"an edge list takes 2 columns, or 3 with a weight, found {found}")
        return chosen[:2] + (named or chosen[2:])
    if header is None:
        thirds = sum(len(row) > 2 for _, row in layout.body)
        return [0, 1, *(named or [2] * (2 * thirds >= len(layout.body) > 0))]
    weight = named or [c for c in [by_name(("weight",), header)] if c is not None]
    others = [c for c in range(width) if c not in weight and (width == 2 or header[c])]
    if len(ends := _ends(header) or _grouped(header) or others) != 2:
        raise ValueError(
            f"cannot tell which two of the columns {listed(range(width), header)} name the "
            "ends of an edge; choose with --columns"
        )
    if options.groups and (_role(header[ends[0]]) in _MEMBERS or _role(header[ends[1]]) in _GROUPS):
        ends = ends if _role(header[ends[0]]) in _GROUPS else ends[::-1]
    return ends + weight


def _ends(row: Sequence[str]) -> list[int]:
    """Return the columns of a header that names the two ends of an edge."""
    names = list(map(plain, row))
    return next(([names.index(a), names.index(b)] for a, b in ENDS if {a, b} <= {*names}), [])


def _grouped(row: Sequence[str]) -> list[int]:
    """Return the columns of a header that names groups and members, unless it names ends."""
    roles = list(map(_role, row))
    found = [[roles.index(x) for x in kind if x in roles] for kind in (_GROUPS, _MEMBERS)]
    return [found[0][0], found[1][0]] if all(found) and not _ends(row) else []


def _role(name: str) -> str:
    return re.sub(r"s?(id|name|no|number|code)?$", "", plain(name))


def _refuse_spare_weights(layout: TableLayout, options: ReadOptions) -> None:
    for column, name in enumerate(layout.header or []):
        is_spare = column not in layout.numeric and any(map(is_number, layout.cells(column)))
        if is_spare and _WEIGHTS & {*words(name)} and options.weights.edge_weight is None:
            raise ValueError(
                f"column {describe(column, layout.header)} may weigh the edges; say so with "
                f'--edge-weight "{name}", or pass --edge-weight false'
            )


def _numbered(u: pd.Series, v: pd.Series, weights: pd.Series | None = None) -> _Edges:
    pairs, found = _coded(u, v)
    no_name = -1 if found.dtype.kind == "i" else next(iter(np.flatnonzero(found == "")), -1)
    order = pd.unique(pairs.ravel())
    order = order[order != no_name]
    number = np.zeros(len(found), np.int32)
    number[order] = np.arange(len(order))
    is_edge = pairs[:, 1] != no_name
    ends = number.take(pairs if is_edge.all() else pairs[is_edge]).T
    weight = None if weights is None else weights.to_numpy(np.float64)[is_edge]
    return _Edges(ends, list(map(str, found[order].tolist())), weight, len(pairs) - ends.shape[1])


def _coded(u: pd.Series, v: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return a code `[E, 2]` for each name, and the name for each code; some may be unused."""
    if u.dtype.kind == "i" and min(u.min(), v.min()) >= 0:
        count = int(max(u.max(), v.max())) + 1
        if count <= 2 * len(u):  # small numbers are their own codes, which saves hashing them
            return np.stack([u, v], 1, dtype=np.int32, casting="same_kind"), np.arange(count)
    # pandas saves a column of whole numbers that has a gap as 1.0, 2.0 and so on.
    if v.dtype.kind != "i" and all(x.endswith(".0") or not x for x in v):
        v = v if any("." in name for name in u) else v.str.removesuffix(".0")
    codes, found = pd.factorize(np.concatenate([np.asarray(u), np.asarray(v)]))
    if found.dtype.kind != "i":
        bare = unicodedata.normalize("NFC", "\0".join(map(str.strip, found))).split("\0")
        if len(found) and bare != found.tolist():
            merged, found = pd.factorize(np.array(bare, object))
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


def _check_first_row(table: Table, layout: TableLayout, edges: _Edges) -> None:
    """Ask or warn about a first edge whose names are nowhere else: it may be a header."""
    line, row = next((each for each in layout.body if len(each[1]) > 1), (0, []))
    ends = edges.ends
    if ends.shape[1] < 2 or any(map(is_number, row)) or np.isin(ends[:, 1:], ends[:, 0]).any():
        return
    doubt = f"line {line}: {', '.join(row)} may be a header or an edge"
    doubt += "; say which with --header or --no-header"
    paired = _PAIRED.fullmatch(" ".join(row))
    is_paired = paired and sum(name.startswith(paired[1]) for name in edges.names) == 2
    if len(layout.body) > 2 and (table.delimiter != BLANKS or is_paired):
        raise ValueError(doubt)
    warn(f"{doubt} (it is read as an edge)")


def _lookalikes(names: list[str]) -> str:
    """Point out two names that differ only in case, in width, or as `2` does from `2.0`."""
    text, first = "\0".join(names) + "\0", dict[str, str]()
    folded = re.sub(r"\.0*\0", "\0", unicodedata.normalize("NFKC", text).casefold())
    for name, form in zip(names, folded.split("\0") if folded != text else ()):
        if first.setdefault(form, name) != name:
            return f"{first[form]!r} and {name!r} are two names; write them alike if they are one"
    return ""


def _are_apart(edges: _Edges) -> bool:
    sides = np.zeros((2, len(edges.names)), bool)
    sides[0, edges.ends[0]] = sides[1, edges.ends[1]] = True
    return not sides.all(0).any() and sides.sum(1).max(initial=0) < edges.ends.shape[1]


def _refuse_counted(table: Table) -> None:
    """Raise an error if the table may be a METIS mesh or an hMETIS hypergraph."""
    texts = [" ".join(row).split() for _, row in table.head]
    are_counts = all(len(cell) < 19 and cell.isdecimal() for row in texts for cell in row)
    if table.delimiter in (None, *",;|") or not are_counts or len(texts) < 3 or not all(texts):
        return
    first, *rows = [list(map(int, row)) for row in texts]
    line = f"line {table.head[0][0]}: '{' '.join(texts[0])}' counts the {first[0]} rows below it"
    m, n, code = (*first, 0, 0)[:3]
    is_mesh = len(first) == 1 and min(map(len, rows)) > 2
    members = [v for row in rows[:m] for v in row[code % 10 :]] or [0]
    # With as many edges as vertices, hMETIS's `hyperedges vertices [format]` is a graph's too.
    is_graph = m == n and not code and len(set(map(len, rows))) == 1 and len(rows[0]) <= 3
    is_hmetis = m > 1 and first[2:] in _HMETIS_FORMATS and 1 <= min(members) <= max(members) <= n
    if not (is_mesh or (is_hmetis and not is_graph)):
        return
    if sum(1 for _ in table.rows()) - 1 != m + n * (code >= 10):
        return
    if is_mesh:
        raise ValueError(
            f"{line}, as in a METIS mesh, which is not read: `m2gmetis -gtype=nodal` makes a graph "
            "of it. If the rows are weighted edges, delete that line"
        )
    doubt = f"{line}, and the vertices, which are {n}, as in an hMETIS hypergraph"
    if any(len(row) != 2 for row in rows):
        raise ValueError(f"{doubt}; say what it is, as with --format hmetis")
    warn(f"{doubt}; it is read as an edge, so delete it if it is none")


def _from_groups(edges: _Edges, options: ReadOptions) -> Record:
    """Return the members as a graph or, where a `metric` counts the groups cut, a hypergraph."""
    (groups, group), (members, member) = (np.unique(x, return_inverse=True) for x in edges.ends)
    names, weight = [edges.names[i] for i in members], np.ones(len(groups))
    if edges.weights is not None:
        weight[group] = edges.weights
        if (weight[group] != edges.weights).any():
            advice = "--columns takes the groups and the members alone"
            raise ValueError(f"a weight is a group's, and must be alike in its rows; {advice}")
    if "metric" not in options.arguments:
        return shared_groups(group, member, names, options.limits, weight)
    index, weights = torch.from_numpy(np.stack([member, group])), torch.from_numpy(weight)
    nets = HyperGraphData(edge_index=index, edge_weight=weights, num_nodes=len(names), nodes=names)
    return Record(nets, notes=[f"a hypergraph of {len(names)} members in {len(groups)} groups"])


def shared_groups(
    group: np.ndarray, member: np.ndarray, names: Sequence[str], limits: Limits, weight: Any = 1
) -> Record:
    """Return the graph of the members `names`; an edge weighs as many groups as its ends share."""
    limits.enforce("elements", len(names))
    shape = (int(group.max(initial=-1)) + 1, len(names))
    belongs = scipy.sparse.csr_array((np.ones(len(group)), (group, member)), shape)
    belongs.data[:] = 1  # a repeated row counts once
    largest = int(np.diff(belongs.indptr).max(initial=0))
    limits.enforce("edges", largest * (largest - 1) // 2)
    by_member, edges, count = (belongs.T * weight).tocsr(), [np.zeros((3, 0))], 0
    for first in range(0, len(names), _BLOCK):
        shared = scipy.sparse.triu(by_member[first : first + _BLOCK] @ belongs, first + 1)
        count += shared.nnz
        limits.enforce("edges", count)
        edges.append(np.stack([shared.row + first, shared.col, shared.data]))
    joined = np.hstack(edges)
    note = f"{len(names)} members in {len(np.unique(group))} groups"
    record = graph_record(joined[:2], names, joined[2], notes=[note])
    record.instance.grouped = True  # its answers are drawn as a timetable
    return record
