"""The reader for each format that holds a graph."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ..data.schema import WeightNames
from . import metis, networkx_files, table_files
from .adjacency import parse_adjacency
from .dimacs import read_binary_dimacs, read_dimacs
from .edge_lists import edge_table, parse_edge_list
from .formats import format_of
from .groups import read_toronto
from .hmetis import read_hmetis
from .json_tables import json_table, load_json
from .matrix_market import read_matrix_market
from .networkx_files import json_graph, parse_networkx
from .records import ReadOptions, Record
from .source import Source
from .table import HEAD, Table

_DIMACS_LINE = re.compile(r"^(e\s+\d+\s+\d+|[cp]\s)", re.M)
_DATA_LINE = re.compile(r"^[ \t]*[^%#\s].*", re.M)
_READERS = {
    "dimacs": read_dimacs,
    "dimacs-binary": read_binary_dimacs,
    "hmetis": read_hmetis,
    "metis": metis.read_metis,
    "mtx": read_matrix_market,
    "stu": read_toronto,
}


def read_graph(path: Path, options: ReadOptions, attributes: bool = True) -> Record:
    """Return the graph in a file of any format that docs/files.md lists."""
    with Source.of(path, options) as source:
        source.row_limit = "edges"
        record = _parse(source, attributes)
    return replace(record, notes=[*record.notes, *source.notes])


def _parse(source: Source, attributes: bool) -> Record:
    title, name, *_ = format_of(source)
    source.has_lines = name in ("csv", "edgelist", "dimacs")
    if name == "csv" and source.options.format is None and (record := _guessed(source)):
        return _unnamed(record, source.options)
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
        table = table_files.READERS[name](source)
    else:
        raise ValueError(f"it is {title}, and a graph is needed")
    if record := parse_adjacency(table, source.options):
        return _unnamed(record, source.options)
    return _unnamed(parse_edge_list(table, source, attributes), source.options, has_columns=True)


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
    header = metis.HEADER.fullmatch(" ".join(rows[0])) if rows else None
    if header and (is_named or (may_be and int(header[2]))):
        try:  # its own checks decide
            record = metis.read_metis(source)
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
