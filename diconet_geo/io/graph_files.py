"""The reader for each format that holds a graph."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from . import networkx_files, table_files
from .adjacency import parse_adjacency
from .dimacs import parse_binary_dimacs, parse_dimacs
from .edge_lists import edge_table, parse_edge_list
from .formats import format_of
from .groups import parse_toronto
from .json_tables import json_table, load_json
from .matrix_market import parse_matrix_market
from .metis import may_be_metis, parse_metis, resembles_metis
from .networkx_files import json_graph, parse_networkx
from .records import ReadOptions, Record
from .source import Source
from .table import Table

_DIMACS_LINE = re.compile(r"^(e\s+\d+\s+\d+|[cp]\s)", re.M)


def read_graph(path: Path, options: ReadOptions, attributes: bool = True) -> Record:
    """Return the graph in a file of any format that docs/files.md lists."""
    with Source.of(path, options) as source:
        source.row_limit = "edges"
        record = _parse(source, attributes)
    return replace(record, notes=[*record.notes, *source.notes])


def _parse(source: Source, attributes: bool) -> Record:
    options, limits = source.options, source.options.limits
    title, name, *_ = format_of(source)
    if name == "csv" and options.format is None:  # suffixes that edge lists are given too
        if source.suffix in (".col", ".clq") and _DIMACS_LINE.search(source.opening):
            name = "dimacs"
        elif source.suffix == ".graph" and may_be_metis(source.opening):
            name = "metis"
        elif resembles_metis(source.opening) and options.header is None and not options.columns:
            with suppress(ValueError):
                record = parse_metis(source.text, limits)
                return replace(record, notes=["read as METIS", *record.notes])
    source.has_lines = name in ("csv", "edgelist", "dimacs")
    match name:
        case "dimacs":
            cliques = "the edges are as listed, so a clique is an independent set of the complement"
            return Record(
                parse_dimacs(source.text, options), notes=[cliques] * (source.suffix == ".clq")
            )
        case "dimacs-binary":
            return Record(parse_binary_dimacs(source.content, limits))
        case "metis":
            return parse_metis(source.text, limits)
        case "mtx":
            return parse_matrix_market(source.text, limits)
        case "stu":
            return parse_toronto(source.text, limits)
        case "csv" | "edgelist" | "adjacency":
            return _from_table(edge_table(source), source)
        case "npy" | "parquet" | "xlsx":
            return _from_table(table_files.READERS[name](source), source)
        case "json":
            document = load_json(source)
            if read := json_graph(document):
                return parse_networkx(read, "a graph in JSON", source, attributes)
            return _from_table(_json_edges(document), source)
        case _ if reader := networkx_files.READERS.get(name):
            return parse_networkx(lambda: reader(source), title, source, attributes)
    raise ValueError(f"it is {title}, and a graph is needed")


def _from_table(table: Table, source: Source) -> Record:
    return parse_adjacency(table, source.options) or parse_edge_list(table, source)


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
