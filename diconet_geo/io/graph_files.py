"""Telling a graph file's format from its name and content."""

import re
from pathlib import Path

import networkx as nx

from ..data.graphs import as_graph
from .dimacs import PROBLEM_LINE, parse_binary_dimacs, parse_dimacs
from .edge_lists import parse_edge_list, without_attributes
from .grid import read_grid, split_text
from .groups import parse_toronto
from .matrix_market import parse_matrix_market
from .metis import may_be_metis, parse_metis
from .records import ReadOptions, Record
from .text import read_text


def read_graph(path: Path, options: ReadOptions, attributes: bool = True) -> Record:
    """Return the graph in a file of any format that docs/files.md lists."""
    suffix = path.suffix.lower()
    if suffix == ".b":
        return Record(parse_binary_dimacs(path.read_bytes(), options.limits))
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return parse_edge_list(read_grid(path, options), path, options)
    if suffix in (".npy", ".gml", ".gexf", ".dot", ".json"):
        raise ValueError(f"graphs are not read from {suffix}; use DIMACS, GraphML or an edge list")
    text = read_text(path)
    if suffix == ".mtx" or text.startswith("%%MatrixMarket"):
        return parse_matrix_market(text, options.limits)
    if suffix == ".stu":
        return parse_toronto(text, options.limits)
    if suffix == ".metis" or (suffix == ".graph" and may_be_metis(text)):
        return parse_metis(text, options.limits)
    if suffix == ".graphml" or re.match(r"\s*<(\?xml|graphml)", text):
        try:
            graph = nx.parse_graphml(re.sub(r"^\s*<\?xml.*?\?>", "", text))
        except (SyntaxError, nx.NetworkXError, KeyError) as error:
            raise ValueError(f"it is not readable GraphML: {error}") from None
        return Record(as_graph(graph, attributes, options.limits))
    edge_lines = suffix in (".col", ".clq") and re.search(r"^(e\s+\d+\s+\d+|[cp]\s)", text, re.M)
    if edge_lines or ((found := PROBLEM_LINE.search(text)) and found[1]):
        return Record(parse_dimacs(text, options))
    return parse_edge_list(split_text(without_attributes(text), options), path, options)
