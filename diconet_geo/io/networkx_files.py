"""The graph formats that networkx reads. What it would pass over is mended first, or refused.

Every graph is read as directed and with parallel edges, so that no listing of an edge is lost or
doubled: `as_graph` alone decides how they add up.
"""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, product
from typing import Any
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import torch

from ..arrays import as_matrix
from ..data.graphs import as_graph
from ..data.schema import column
from ..data.tables import requested
from ..limits import LimitError
from .source import Record, Source, numbered, warn

_GRAPHML = "{http://graphml.graphdrawing.org/xmlns}"
#: The attributes that a task can get.
_USED = {"vertex": {"weight", "x", "label", "id"}, "edge": {"weight", "edge_attr", "id", "key"}}
_WRITTEN_BY_NETWORKX = re.compile(r"#.*\n# GMT .*\n#.*\n")
#: networkx cuts a line at its comment mark wherever it stands, so it is given one that no text has.
_NO_MARK = "\0"
#: Pajek's number of vertices, and of those in the first of two modes.
_COUNTS = re.compile(r"\s*(\d+)(?:\s+(\d+))?")
_WORD = re.compile(r'"[^"]*"|\S+')
_MALFORMED = (nx.NetworkXException, SyntaxError, LookupError, TypeError, ValueError)


def parse_networkx(
    read: Callable[[], nx.Graph], title: str, source: Source, attributes: bool
) -> Record:
    """Return the graph that `read` gives, with its vertices named by text."""
    try:
        graph = read()
    except LimitError:
        raise
    except (*_MALFORMED, AttributeError, StopIteration, RecursionError) as error:
        raise ValueError(f"it cannot be read as {title}: {error or 'it ends early'}") from None
    notes, asked, places = [], source.options.weights, requested(source.options.columns)
    named: dict[str, set[Any]] = {
        "vertex": {*asked.of_vertices, *places},
        "edge": {asked.edge_weight},
    }
    for kind, items in (("vertex", graph.nodes(data=True)), ("edge", graph.edges(data=True))):
        names: set[str] = set()
        for *_, values in items:
            names |= values.keys()
            if isinstance(values.get("weight"), str):
                with suppress(ValueError):
                    values["weight"] = float(values["weight"])
        if attributes and (unused := names - _USED[kind] - named[kind]):
            notes.append(f"{kind} attributes left out: {', '.join(sorted(map(str, unused)))}")
    try:
        data = as_graph(graph, attributes, source.limits, asked, loops=True)
        if places:
            data.plot_pos = torch.from_numpy(_coordinates(graph, places))
    except TypeError as error:
        raise ValueError(str(error)) from None
    data.nodes = list(map(str, data.nodes))
    return Record(data, notes=notes)


def _coordinates(graph: nx.Graph, names: list[str | int]) -> np.ndarray:
    if len(names) != 2:
        raise ValueError(f"here --columns names two coordinates of the vertices, found {names}")
    vertices = [vertex for _, vertex in graph.nodes(data=True)]
    return as_matrix(list(zip(*(column(vertices, str(x), "vertices") for x in names))), "--columns")


def _xml(source: Source) -> str:
    return re.sub(r"^\s*<\?xml.*?\?>", "", source.text)


def _graphml(source: Source) -> nx.Graph:
    """Nested graphs are flattened, and a key's default is given to every element that lacks it."""
    root = ElementTree.fromstring(_xml(source))
    for element in root.iter():
        element.tag = element.tag if "}" in element.tag else _GRAPHML + element.tag
    if len(graphs := root.findall(f"{_GRAPHML}graph")) != 1:
        raise ValueError(f"it holds {len(graphs)} graphs; save one in each file")
    (graph,) = graphs
    for node in list(graph.iter(f"{_GRAPHML}node")):
        for inner in node.findall(f"{_GRAPHML}graph"):
            graph.extend(each for each in inner if not each.tag.endswith(("}data", "}desc")))
            node.remove(inner)
            node.attrib.pop("yfiles.foldertype", None)
    graph.set("edgedefault", "directed")
    for edge in graph.iter(f"{_GRAPHML}edge"):
        edge.attrib.pop("directed", None)
        edge.attrib.pop("id", None)  # of two edges with one id, networkx keeps one
    for key in root.findall(f"{_GRAPHML}key[{_GRAPHML}default]"):
        default = ElementTree.Element(f"{_GRAPHML}data", key=key.attrib["id"])
        default.text = key.findtext(f"{_GRAPHML}default")
        for kind in ("node", "edge") if key.get("for", "all") == "all" else [key.attrib["for"]]:
            for element in graph.findall(_GRAPHML + kind):
                element.insert(0, default)  # its own value comes later, and wins
    return nx.parse_graphml(ElementTree.tostring(root, "unicode"))


def _gexf(source: Source) -> nx.Graph:
    root = ElementTree.fromstring(_xml(source))
    for graph in root.findall("{*}graph"):
        graph.set("defaultedgetype", "directed")
    for edge in root.findall(".//{*}edge"):
        edge.attrib.pop("type", None)
    return nx.read_gexf(io.BytesIO(ElementTree.tostring(root)))


def _by_label(graph: nx.Graph, labels: dict[Any, str]) -> nx.Graph:
    """Return the graph named by its labels; if they are missing or repeat, it keeps its ids."""
    return nx.relabel_nodes(graph, labels) if len({*labels.values()}) == len(graph) else graph


def _gml(source: Source) -> nx.Graph:
    text = source.text.encode("ascii", "xmlcharrefreplace").decode()
    text = re.sub(r"(?m)^[^#\n]*?\bgraph\s*\[", r"\g<0> directed 1 multigraph 1 ", text, count=1)
    graph = nx.parse_gml(text, label=None)
    labels = {node: str(label) for node, label in graph.nodes(data="label") if label is not None}
    return _by_label(graph, labels)


def _pajek(source: Source) -> nx.Graph:
    """networkx reads only one section of edges, and needs a label for every vertex."""
    lines = [line.strip() for line in source.text.split("\n")]
    text = "\n".join(line for line in lines if line and not line.startswith("%"))
    vertices: dict[str, list[str]] = {}
    edges, sizes, first_mode = list[list[str]](), list[int](), 0
    for kind, rest, body in re.findall(r"(?m)^\*(\w+)(.*)((?:\n[^*].*)*)", text):
        rows = [[word.strip('"') for word in _WORD.findall(x)] for x in body.split("\n")[1:]]
        match kind.lower():
            case "vertices":
                if not (counts := _COUNTS.match(rest)):
                    raise ValueError("*Vertices must be followed by their number")
                sizes, first_mode = [*sizes, int(counts[1])], int(counts[2] or 0)
                vertices = {row[0]: row[1:] for row in rows}
            case "edges" | "arcs":
                if short := [row for row in rows if len(row) < 2]:
                    raise ValueError(f"an edge needs two vertices, found only {short[0]}")
                edges += [row[:3] for row in rows]
            case "edgeslist" | "arcslist":
                edges += [[row[0], other] for row in rows for other in row[1:]]
            case "matrix":
                edges += _pajek_matrix([*chain(*rows)], sum(sizes), first_mode)
            case other if other != "network":
                raise ValueError(f"a section *{kind} is not read")
    if len(sizes) != 1:
        raise ValueError(f"it must have one section *Vertices, found {len(sizes)}")
    source.limits.enforce("elements", sizes[0])
    ids = numbered(sizes[0], 0 if "0" in vertices else 1)
    graph: nx.Graph = nx.MultiDiGraph()
    graph.add_nodes_from(ids)
    graph.add_edges_from((u, v, {"weight": float(w[0])} if w else {}) for u, v, *w in edges)
    if len(graph) != len(ids) or vertices.keys() - set(ids):
        raise ValueError(f"its vertices and edges must use the numbers 1 to {len(ids)}")
    for each, row in vertices.items():  # a label, x, y and a shape, and then pairs
        graph.nodes[each].update(zip(row[4::2], row[5::2]))
    return _by_label(graph, {each: row[0] for each, row in vertices.items() if row})


def _pajek_matrix(cells: list[str], n: int, first_mode: int) -> list[list[str]]:
    """With two modes, the rows are the first mode's vertices, and the columns the others."""
    rows, columns = first_mode or n, n - first_mode
    if len(cells) != rows * columns or (n and not cells):
        raise ValueError(f"its *Matrix must be {rows} by {columns}, found {len(cells)} entries")
    pairs = product(numbered(rows), numbered(columns, first_mode + 1))
    return [[u, v, weight] for (u, v), weight in zip(pairs, cells) if float(weight)]


def _leda(source: Source) -> nx.Graph:
    lines = [line for line in source.text.split("\n") if line.strip() and not line.startswith("#")]
    graph = nx.parse_leda(lines)
    if len(graph) != int(lines[4]):
        raise ValueError("its vertices must have different labels")
    return graph


def _graph6(source: Source) -> nx.Graph:
    lines = re.sub(rb">>(graph|sparse)6<<", b"", source.utf8).split()
    if len(lines) != 1:
        raise ValueError(f"it holds {len(lines)} graphs; save one in each file")
    code = np.frombuffer(lines[0].removeprefix(b":")[:8], np.uint8).astype(int) - 63
    # The number of vertices takes one, three or six digits in base 64.
    digits = code[:1] if code[0] < 63 else code[1:4] if code[1] < 63 else code[2:8]
    source.limits.enforce("elements", int(np.polyval(digits, 64)))
    return (nx.from_sparse6_bytes if lines[0][:1] == b":" else nx.from_graph6_bytes)(lines[0])


def _adjacency_list(source: Source) -> nx.Graph:
    """A vertex and its neighbours on each line, or networkx's multiline form."""
    text, options = source.text, source.options
    if header := _WRITTEN_BY_NETWORKX.match(text):
        text = text[header.end() :]
    elif options.comments:
        if hashed := re.search(r"(?m)^#[^\s#].*", text):
            warn(f"{hashed[0][:60]!r} is left out as a comment; --no-comments keeps such rows")
        text = re.sub(r"(?m)^[ \t]*(#|%[ %]).*|[ \t]#([ \t].*)?$", "", text)
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if attributes := re.search(r"(?m)(.)\{(?:'.*)?\}$", text):
        return nx.parse_multiline_adjlist(iter(lines), _NO_MARK, attributes[1], nx.MultiDiGraph)
    marks = options.delimiter or [mark for mark in "\t;,| " if mark in text] or " "
    splits = [[re.findall(f"[^{re.escape(mark)}]+", line) for line in lines] for mark in marks]
    splits = [[[x.strip() for x in row if x.strip()] for row in rows if row] for rows in splits]
    if header:  # then every name starts one line, or the lines count no neighbours
        if lone := [rows for rows in splits if rows and all(row[1:] == ["0"] for row in rows)]:
            return nx.empty_graph([row[0] for row in lone[0]])
        splits = [x for x in splits if sorted(row[0] for row in x) == sorted({*chain(*x)})]
        if not splits:
            raise ValueError("not every name starts one line; do the names hold the delimiter?")
    elif len(splits) > 1:  # blanks may follow a delimiter, or stand within names
        wide = [sum(len(row) > 1 for row in rows) for rows in splits]
        splits = [rows for rows, count in zip(splits, wide) if 2 * count > max(wide)] or splits
    rows = [[row[0] if header else row[0].removesuffix(":"), *row[1:]] for row in splits[0] if row]
    return nx.parse_adjlist(["\n".join(row) for row in rows], _NO_MARK, "\n", nx.MultiDiGraph)


def json_graph(document: Any) -> Callable[[], nx.Graph] | None:
    """Return the reader for a JSON document that is one of networkx's forms of a graph."""
    keys = document.keys() if isinstance(document, dict) else set()
    if "nodes" in keys and (named := keys & {"edges", "links"}):
        return lambda: _node_link(document["nodes"], document[min(named)])
    if {"nodes", "adjacency"} <= keys:
        return lambda: _node_link(document["nodes"], _adjacent(document))
    if "elements" in keys and isinstance(document["elements"], dict):
        return lambda: _cytoscape(**document["elements"])
    return None


def _adjacent(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for node, edges in zip(document["nodes"], document["adjacency"], strict=True):
        yield from (edge | {"source": node["id"], "target": edge["id"]} for edge in edges)


def _cytoscape(nodes: list[Any], edges: list[Any], **_: Any) -> nx.Graph:
    """networkx writes a vertex's own name as its `value`, and as text in its `id`."""
    vertices, links = ([each["data"] for each in items] for items in (nodes, edges))
    names = "value" if all(str(x.get("value")) == x.get("id") for x in vertices) else "id"
    return _node_link([each | {"id": each[names]} for each in vertices], links)


def _node_link(nodes: list[Any], links: Iterable[Any]) -> nx.Graph:
    document = {"nodes": nodes, "edges": links, "links": links}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of the edges' key
        graph = nx.node_link_graph(document, directed=True, key=_NO_MARK)
    if len(graph) != len(nodes):
        raise ValueError("the nodes must have different ids, which the edges name")
    return graph


READERS: dict[str | None, Callable[[Source], nx.Graph]] = {
    "adjlist": _adjacency_list,
    "gexf": _gexf,
    "gml": _gml,
    "graph6": _graph6,
    "graphml": _graphml,
    "leda": _leda,
    "pajek": _pajek,
}
