"""What networkx and pandas write comes back as the same instance, or the cause is named."""

import json
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from conftest import quietly

from diconet_geo import read
from diconet_geo.data.graphs import as_graph
from diconet_geo.io import ReadOptions, read_graph

NAMES = {
    "numbers": ["3", "10", "0", "7", "1", "2"],
    "awkward": ["007", "7", "NA", "Zoë", "=A1", "1e3"],
    "hashes": ["#ash", "Room#1", "50%", "a//b", "None", "-"],
    "blanks": ["New York", "Los Angeles", "Room #1", "O'Hare", "St. Paul", "Rio"],
    "commas": ["Lee,Ann", "a;b", "c|d", "e", "f", "g"],
}
PAIRS = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 5), (5, 1)]


def weighted_graph(names):
    graph = nx.Graph()
    graph.add_weighted_edges_from((names[u], names[v], u + v + 0.5) for u, v in PAIRS)
    return graph


def contents(graph):
    pairs = zip(graph.edge_index.T.tolist(), graph.edge_weight.tolist())
    return set(graph.nodes), {(graph.nodes[u], graph.nodes[v]): w for (u, v), w in pairs}


def as_json(convert):
    return lambda graph, path: path.write_text(json.dumps(convert(graph)))


#: Each writer, the suffix of its files, and whether they hold the weights.
DELIMITED = {
    "edgelist": (nx.write_edgelist, ".edgelist", True),
    "bare edgelist": (partial(nx.write_edgelist, data=False), ".edgelist", False),
    "weighted edgelist": (nx.write_weighted_edgelist, ".edgelist.gz", True),
    "adjlist": (nx.write_adjlist, ".adjlist", False),
    "multiline": (nx.write_multiline_adjlist, ".adjlist", True),
}
STRUCTURED = {
    "gml": (nx.write_gml, ".gml"),
    "graphml": (nx.write_graphml, ".graphml.bz2"),
    "gexf": (nx.write_gexf, ".gexf"),
    "pajek": (nx.write_pajek, ".net"),
    "node-link": (as_json(nx.node_link_data), ".json"),
    "adjacency data": (as_json(nx.adjacency_data), ".json"),
    "cytoscape": (as_json(nx.cytoscape_data), ".cyjs"),
    "pandas edges": (lambda g, path: nx.to_pandas_edgelist(g).to_csv(path), ".csv"),
    "pandas matrix": (lambda g, path: nx.to_pandas_adjacency(g).to_csv(path), ".csv"),
}


@pytest.mark.parametrize("kind", NAMES)
@pytest.mark.parametrize("delimiter", " \t,;|")
@pytest.mark.parametrize("writer", DELIMITED)
def test_delimited_graph_writers(writer, delimiter, kind, tmp_path):
    (write, suffix, has_weights), graph = DELIMITED[writer], weighted_graph(NAMES[kind])
    expected = as_graph(graph if has_weights else nx.Graph(list(graph.edges)))
    for path in (tmp_path / f"g{suffix}", tmp_path / "g.txt"):
        write(graph, path, delimiter=delimiter)
        if any(delimiter in name for name in graph):  # networkx does not quote
            with pytest.raises(ValueError, match=r"delimiter|cannot be read as|expected"):
                read_graph(path, ReadOptions())
        elif kind == "hashes" and delimiter == " " and "edgelist" in writer:
            with pytest.warns(UserWarning, match="'#ash Room#1.*--no-comments"):
                read_graph(path, ReadOptions())
            found = read_graph(path, ReadOptions(comments=False)).instance
            assert contents(as_graph(found)) == contents(expected)
        else:
            assert contents(as_graph(read_graph(path, ReadOptions()).instance)) == contents(
                expected
            )


@pytest.mark.parametrize("kind", NAMES)
@pytest.mark.parametrize("writer", STRUCTURED)
def test_structured_graph_writers(writer, kind, tmp_path):
    (write, suffix), graph = STRUCTURED[writer], weighted_graph(NAMES[kind])
    for path in (tmp_path / f"g{suffix}", tmp_path / "g.txt"):
        write(graph, path)
        assert contents(as_graph(read_graph(path, ReadOptions()).instance)) == contents(
            as_graph(graph)
        )


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("g", nx.write_graph6),
        ("g", nx.write_sparse6),
        ("g.g6", partial(nx.write_graph6, header=False)),
        ("g.s6", partial(nx.write_sparse6, header=False)),
        ("g.mtx", lambda graph, path: scipy.io.mmwrite(path, nx.adjacency_matrix(graph))),
        ("g.npy", lambda graph, path: np.save(path, nx.to_numpy_array(graph))),
        ("g.txt", lambda graph, path: np.savetxt(path, nx.to_numpy_array(graph))),
    ],
)
def test_writers_that_number_the_vertices(name, write, tmp_path):
    graph = nx.gnp_random_graph(70, 0.03, seed=0)
    write(graph, tmp_path / name)
    (found,) = read("coloring", tmp_path / name)
    assert found.num_nodes == 70 and found.edge_index.equal(as_graph(graph).edge_index)


def frame():
    rng = np.random.default_rng(0)
    names = ["Lee, Ann", 'say "hi"', "NA", "Zoë", "a;b", "007"]
    return pd.DataFrame(
        {"name": names, "y": rng.normal(size=6).round(9), "x": [1.234, 5, 7, 2, 9, 4]}
    )


TABLE_WRITERS = [
    *((f"t.csv{packed}", "to_csv", {}) for packed in ("", ".gz", ".bz2", ".xz", ".zip")),
    *(("t.txt", "to_csv", {"sep": sep, "index": False}) for sep in " \t;|"),
    *(("t.csv", "to_csv", {"sep": sep, "decimal": ","}) for sep in ",;\t"),
    *(("t.csv", "to_csv", {"encoding": name}) for name in ("utf-8-sig", "utf-16", "cp1252")),
    *(("t.csv", "to_csv", {"quoting": quoting}) for quoting in (1, 2)),
    *(
        ("t.json", "to_json", {"orient": x})
        for x in ("records", "columns", "index", "split", "table")
    ),
    ("t.jsonl", "to_json", {"orient": "records", "lines": True}),
    ("t", "to_json", {"orient": "records", "lines": True}),
    ("t.xlsx", "to_excel", {}),
    ("t.xlsx", "to_excel", {"index": False, "startrow": 2, "startcol": 1}),
    ("t.parquet", "to_parquet", {}),
]


@pytest.mark.parametrize(("name", "writer", "options"), TABLE_WRITERS)
def test_table_writers(name, writer, options, tmp_path):
    if writer == "to_parquet":
        pytest.importorskip("pyarrow")
    getattr(frame(), writer)(path := tmp_path / name, **options)
    assert read("convex_hull", path)[0].x.tolist() == frame()[["x", "y"]].to_numpy().tolist()
    assert read("clustering", path)[0].x.tolist() == frame()[["y", "x"]].to_numpy().tolist()


@pytest.mark.parametrize(("name", "writer", "options"), TABLE_WRITERS)
def test_table_writers_for_edges(name, writer, options, tmp_path):
    if writer == "to_parquet":
        pytest.importorskip("pyarrow")
    graph = weighted_graph(NAMES["blanks"][:3] + NAMES["awkward"][:3])
    getattr(nx.to_pandas_edgelist(graph), writer)(path := tmp_path / name, **options)
    assert contents(as_graph(read_graph(path, ReadOptions()).instance)) == contents(as_graph(graph))


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("t.txt", lambda path: frame().to_html(path), "HTML"),
        ("t.txt", lambda path: frame().to_xml(path, parser="etree"), "XML"),
        ("t.pkl", lambda path: frame().to_pickle(path), "pickle"),
        ("t.dta", lambda path: frame().to_stata(path), "Stata"),
        ("t.csv.tar", lambda path: frame().to_csv(path), "archive"),
        ("t.txt", lambda path: frame()[["x", "y"]].to_string(path), "header has 2 names"),
        ("t.txt", lambda path: nx.write_gml(nx.path_graph(3), path), "GML graph, and a table"),
    ],
)
def test_other_writers_are_refused_by_name(name, write, message, tmp_path):
    quietly(write, tmp_path / name)
    with pytest.raises(ValueError, match=message):
        read("clustering", tmp_path / name)
