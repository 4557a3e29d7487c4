"""The reader for each format that holds a graph, with those of DIMACS, METIS and Matrix Market."""

import io
import re
from dataclasses import replace
from itertools import chain, dropwhile, islice
from pathlib import Path

import numpy as np
import torch
from scipy.io import mminfo, mmread
from scipy.sparse import coo_array
from torch_geometric.data.hypergraph_data import HyperGraphData

from ..data.schema import WeightNames
from ..data.tables import HEAD
from ..limits import Limits
from . import networkx_files, tables
from .edge_lists import edge_table, parse_adjacency, parse_edge_list, shared_groups
from .networkx_files import json_graph, parse_networkx
from .parsing import report_bad_rows
from .source import (
    ReadOptions,
    Record,
    Row,
    Source,
    format_of,
    graph_record,
    numbered,
    parse_number,
)
from .tables import Table, json_table, load_json

_DIMACS_LINE = re.compile(r"^(e\s+\d+\s+\d+|[cp]\s)", re.M)
_DATA_LINE = re.compile(r"^[ \t]*[^%#\s].*", re.M)
_PROBLEM = re.compile(r"^[ \t]*p[ \t]+(?:edges?|col|clq)[ \t]+(\d+)[ \t]+(\d+)(?!\S)", re.M | re.I)
#: Lines that record how a geometric graph was generated.
_PARAMETERS = ("d", "v", "x")
_CLIQUES = "the edges are as listed, so a clique is an independent set of the complement"
_METIS_HEADER = re.compile(r"(\d+) (\d+)(?: 0*([01]{1,3})(?: (\d+))?)?")
_HMETIS_HEADER = re.compile(r"(\d{1,18}) (\d{1,18})(?: 0*(0|1|10|11))?")


def read_graph(path: Path, options: ReadOptions, attributes: bool = True) -> Record:
    """Return the graph in a file of any format that docs/files.md lists."""
    with Source.of(path, options) as source:
        source.row_limit = "edges"
        record = _parse(source, attributes)
    return replace(record, notes=[*record.notes, *source.notes])


def _parse(source: Source, attributes: bool) -> Record:
    title, name, *_ = format_of(source)
    source.has_lines, options = name in ("csv", "edgelist", "dimacs"), source.options
    if options.groups and name not in ("edgelist", "stu", *tables.READERS):
        raise ValueError(f"it is {title}, and --groups takes rows of group,member")
    if name == "csv" and not (options.format or options.groups) and (record := _guessed(source)):
        return _unnamed(record, options)
    if name in _READERS:
        return _unnamed(_READERS[name](source), source.options)
    if reader := networkx_files.READERS.get(name):
        return parse_networkx(lambda: reader(source), title, source, attributes)
    if name == "json" and (read := json_graph(document := load_json(source))):
        return parse_networkx(read, "a graph in JSON", source, attributes)
    if name == "json":
        table = _json_edges(document)
    elif name in ("csv", "edgelist", "adjacency"):
        table = edge_table(source)
    elif name in ("npy", "parquet", "xlsx"):
        table = tables.READERS[name](source)
    else:
        raise ValueError(f"it is {title}, and a graph is needed")
    if record := parse_adjacency(table, source.options):
        return _unnamed(record, source.options)
    return _unnamed(parse_edge_list(table, source, attributes), options, has_columns=True)


def _unnamed(record: Record, options: ReadOptions, has_columns: bool = False) -> Record:
    """Return the record of a format whose weights have no other name than `weight`."""
    names = options.weights
    edges = None if has_columns and names.edge_weight else names.edge_weight
    for name, asked in ("node_weight", names.of_vertices), ("edge_weight", [edges] * bool(edges)):
        if asked and (asked != ["weight"] or name not in record.instance):
            raise ValueError(
                f"it has no attribute {asked[0]!r} to take for {name}; JSON, GraphML, GEXF and "
                "GML files have named attributes"
            )
    rest = WeightNames(None if names.of_vertices else names.node_weight, None if edges else edges)
    return replace(record, instance=rest.applied_to(record.instance))


def _guessed(source: Source) -> Record | None:
    """Return the graph of a DIMACS or METIS file; edge lists are given their suffixes too."""
    if source.suffix in (".col", ".clq") and _DIMACS_LINE.search(source.opening):
        return read_dimacs(source)
    rows = [line[0].split() for line in islice(_DATA_LINE.finditer(source.opening), HEAD)]
    is_named, is_ragged = source.suffix == ".graph", len(set(map(len, rows))) > 1
    may_be = is_ragged and source.options.header is None and not source.options.columns
    header = _METIS_HEADER.fullmatch(" ".join(rows[0])) if rows else None
    if header and (is_named or (may_be and int(header[2]))):
        try:  # its own checks decide
            record = read_metis(source)
            return replace(record, notes=["read as METIS"] * (not is_named) + [*record.notes])
        except ValueError:
            if is_named and (header[1] == header[2] or any(len(row) != 2 for row in rows)):
                raise
    return None


def _json_edges(document: object) -> Table:
    table = json_table(document)
    cells = {cell for _, row in table.head for cell in row}
    if table.coordinates:
        raise ValueError("it is GeoJSON, and a graph is needed")
    if any(cell.startswith(("{", "[")) for cell in cells) or (
        isinstance(document, dict) and "data" not in document and cells & document.keys()
    ):
        raise ValueError("this JSON is neither a table of edges nor networkx's node-link data")
    return table


def read_dimacs(source: Source) -> Record:
    """Return the graph of `p edge n m`, `e u v [weight]` and `n v weight`; vertices are 1..n."""
    n, claimed = _sizes(source.text, source.limits)
    edges, node_weights, faults, is_begun = [], {}, {}, False
    for line, text in enumerate(source.text.lower().split("\n"), 1):
        match text.split():
            case ["e", u, v, *w] if (u + v).isdecimal() and (weight := _weight(w)) is not None:
                if 1 <= int(u) <= n and 1 <= int(v) <= n:
                    edges.append((int(u) - 1, int(v) - 1, weight))
                else:
                    faults[line] = f": vertices must be from 1 to {n}, found {u} and {v}"
            case ["n", v, w] if v.isdecimal() and 1 <= int(v) <= n and _weight([w]) is not None:
                node_weights[int(v)] = _weight([w])
            case ["p", *_] if not is_begun:
                is_begun = True
            case [kind, *_] if kind[0] not in "c#%" and kind not in _PARAMETERS:
                expected = "n VERTEX WEIGHT" if kind == "n" else "e u v"
                faults[line] = f": expected '{expected}', found {text.strip()[:40]!r}"
    report_bad_rows(faults, len(faults) + len(edges) + len(node_weights), source.options)
    # Some writers count each edge twice and list it once.
    if len(edges) + len(faults) < claimed != 2 * len(edges) and not source.options.skip_bad_rows:
        doubt = f"the header states {claimed} edges, but {len(edges)} follow"
        raise ValueError(f"{doubt}; is the file truncated? --skip-bad-rows reads it as it is")
    *ends, weights = np.reshape(edges, (-1, 3)).T
    edge_weight = weights if (weights != 1).any() else None
    node_weight = [node_weights.get(v, 1) for v in range(1, n + 1)] if node_weights else None
    notes = [_CLIQUES] * (source.suffix == ".clq")
    return graph_record(ends, numbered(n), edge_weight, node_weight, notes=notes)


def _weight(words: list[str]) -> float | None:
    """Return the weight that follows an edge's ends, or `None` if it is not one number."""
    return None if words[1:] else parse_number(words[0], ".") if words else 1


def read_binary_dimacs(source: Source) -> Record:
    """Return the graph of a length line, a text preamble and a lower-triangular bit matrix."""
    length, _, rest = source.content.partition(b"\n")
    if not length.strip().isdigit():
        raise ValueError("it is not binary DIMACS: the first line must be the preamble's length")
    n = _sizes(rest[: int(length)].decode("latin-1"), source.limits)[0]
    bits, row_bytes = np.frombuffer(rest[int(length) :], np.uint8), np.arange(n) // 8 + 1
    if len(bits) < row_bytes.sum():
        raise ValueError(f"it is truncated: {n} vertices need {row_bytes.sum()} bytes of edges")
    ends = [np.zeros((2, 0), np.int64)]
    for u, end in enumerate(row_bytes.cumsum()):
        v = np.flatnonzero(np.unpackbits(bits[end - row_bytes[u] : end])[: u + 1])
        ends.append(np.stack([np.full_like(v, u), v]))
    return graph_record(np.hstack(ends), numbered(n))


def _sizes(text: str, limits: Limits) -> tuple[int, int]:
    if not (found := _PROBLEM.search(text)):
        raise ValueError("a DIMACS file needs a line 'p edge VERTICES EDGES', with two counts")
    limits.enforce("elements", int(found[1]))
    limits.enforce("edges", int(found[2]) // 2)
    return int(found[1]), int(found[2])


def read_metis(source: Source) -> Record:
    """Return the graph, with its weights; vertices are 1..n, and an empty line has no edges."""
    lines = dropwhile(lambda line: not line[1], source.lines(comments="%#"))
    if not (header := _METIS_HEADER.fullmatch(" ".join(next(lines, (0, []))[1]))):
        raise ValueError("a METIS file must start with 'VERTICES EDGES' and perhaps a format")
    n, m, body = int(header[1]), int(header[2]), list(lines)
    has_sizes, has_weights, has_edge_weights = (digit == "1" for digit in f"{header[3] or 0:0>3}")
    if (loads := int(header[4] or 1)) > 1 and not has_weights:
        raise ValueError(f"the METIS header states {loads} weights a vertex, and its format none")
    loads = max(loads, 1) * has_weights
    source.limits.enforce("elements", n)
    source.limits.enforce("edges", m)
    while body and not body[-1][1]:
        body.pop()
    leading, step = has_sizes + loads, 1 + has_edge_weights
    if len(body) > n or (leading and len(body) < n):
        raise ValueError(f"the METIS header states {n} vertices, but {len(body)} lines follow")

    rows = [_numbers(line, words, leading, step) for line, words in body]
    listed = np.fromiter(chain.from_iterable(row[leading:] for row in rows), np.float64)
    u = np.repeat(np.arange(len(rows)), [(len(row) - leading) // step for row in rows])
    v = _vertices(listed[::step], n, body, u)
    _check_both_directions(u, v, n, m)
    edge_weight = listed[1::step] if has_edge_weights else None
    node_weight = [row[has_sizes:leading] for row in rows] if loads else None
    notes = ["the vertices' communication sizes are left out"] * has_sizes
    return graph_record([u, v], numbered(n), edge_weight, node_weight, notes=notes)


def _numbers(line: int, words: list[str], leading: int = 0, step: int = 1) -> list[float]:
    if len(words) < leading or (len(words) - leading) % step:
        raise ValueError(f"line {line}: a weight that the METIS header announces is missing")
    try:
        return list(map(float, words))
    except ValueError:
        raise ValueError(f"line {line}: expected numbers, found {' '.join(words)[:40]!r}") from None


def _vertices(listed: np.ndarray, n: int, body: list[Row], row: np.ndarray) -> np.ndarray:
    """Return the `listed` vertices counted from 0. Each stands in its `row` of the `body`."""
    for at in np.flatnonzero((listed < 1) | (listed > n) | (listed != np.floor(listed)))[:1]:
        line = body[row[at]][0]
        raise ValueError(f"line {line}: vertices must be from 1 to {n}, found {listed[at]:.15g}")
    return listed.astype(np.int64) - 1


def _check_both_directions(u: np.ndarray, v: np.ndarray, n: int, m: int) -> None:
    """The one sign of a lost or added line is that edges no longer appear at both their ends."""
    forward, backward = np.sort(u * n + v), np.sort(v * n + u)
    if (forward != backward).any() and len(lone := np.setdiff1d(forward, backward)):
        a, b = lone[0] // n + 1, lone[0] % n + 1
        raise ValueError(
            f"vertex {a} lists {b}, but {b} does not list {a}; is the METIS file truncated, or "
            "has it lost or gained an empty line, which is a vertex?"
        )
    if (found := (u != v).sum() // 2) != m and len(u) != 2 * m:
        raise ValueError(f"the METIS header states {m} edges, but the file lists {found}")


def read_hmetis(source: Source) -> Record:
    """Return the hypergraph, with its weights. Vertices are 1..n."""
    lines = dropwhile(lambda line: not line[1], source.lines(comments="%#"))
    (_, words), *rest = list(lines) or [(0, [])]
    if not (header := _HMETIS_HEADER.fullmatch(" ".join(words))):
        raise ValueError(
            "an hMETIS file must start with 'HYPEREDGES VERTICES' and perhaps a format of 1, 10 "
            f"or 11, found {' '.join(words)[:40]!r}"
        )
    m, n = int(header[1]), int(header[2])
    has_weights, leading = divmod(int(header[3] or 0), 10)
    source.limits.enforce("elements", n)
    source.limits.enforce("edges", m)
    body = [row for row in rest if row[1]]
    if len(body) < m + n * has_weights < len(rest) and not (leading or rest[-1][1]):
        body = rest[: m + n * has_weights]  # an empty line is a hyperedge with no vertices
        body += [row for row in rest[len(body) :] if row[1]]
    if len(body) != m + n * has_weights:
        weights = f" and {n} vertex weights" * has_weights
        raise ValueError(f"the header states {m} hyperedges{weights}, but {len(body)} lines follow")

    rows = [_numbers(*row) for row in body]
    net = np.arange(m).repeat([len(row) - leading for row in rows[:m]])
    source.limits.enforce("edges", len(net))
    pin = np.fromiter(chain.from_iterable(row[leading:] for row in rows[:m]), np.float64)
    pin = _vertices(pin, n, body, net)
    if bare := [line for line, words in body[:m] if len(words) == leading == 1]:
        raise ValueError(f"line {bare[0]}: expected a hyperedge's weight, and then its vertices")
    if wide := [line for line, words in body[m:] if len(words) != 1]:
        raise ValueError(f"line {wide[0]}: expected one vertex weight")

    index = torch.from_numpy(np.stack([pin, net]))
    hypergraph = HyperGraphData(edge_index=index, num_nodes=n, nodes=numbered(n))
    for name, own in ("edge_weight", rows[: m * leading]), ("node_weight", rows[m:]):
        if own:
            hypergraph[name] = torch.from_numpy(np.array([row[0] for row in own]))
    return Record(hypergraph)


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


def read_toronto(source: Source) -> Record:
    """Return the exams of a `.stu` file, in which each line lists the exams of one student."""
    students = [line.partition("#")[0].split() for line in source.text.split("\n")]
    for number, exams in enumerate(students, 1):
        if wrong := [exam for exam in exams if not exam.isdecimal()]:
            raise ValueError(f"line {number}: expected exam numbers, found {wrong[0][:40]!r}")
    taken = [exam for exams in students for exam in exams]
    names = {int(exam): exam for exam in reversed(taken)}  # 0001 and 1 are one exam
    place = {exam: i for i, exam in enumerate(sorted(names))}
    student = np.repeat(np.arange(len(students)), list(map(len, students)))
    member = np.array([place[int(exam)] for exam in taken], np.int64)
    return shared_groups(student, member, [names[exam] for exam in place], source.limits)


_READERS = {
    "dimacs": read_dimacs,
    "dimacs-binary": read_binary_dimacs,
    "hmetis": read_hmetis,
    "metis": read_metis,
    "mtx": read_matrix_market,
    "stu": read_toronto,
}
