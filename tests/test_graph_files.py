"""Each graph format gives its vertices, edges and weights, or an error that names the cause."""

import json

import pytest

from diconet_geo import LimitError, read
from diconet_geo.data.graphs import as_graph
from diconet_geo.io import ReadOptions, read_graph
from diconet_geo.io.pins import read_pins


def weighted(path, **options):
    """Return the vertices' and the edges' weights, by name."""
    graph = as_graph(read_graph(path, ReadOptions(**options)).instance)
    names, pairs = graph.nodes, zip(graph.edge_index.T.tolist(), graph.edge_weight.tolist())
    edges = {"-".join(sorted((names[u], names[v]))): weight for (u, v), weight in pairs}
    return dict(zip(names, graph.node_weight.tolist())), edges


PLAIN = dict.fromkeys("1234", 1)
HEAVY = {"1": 5, "2": 1, "3": 7, "4": 2}
PATH, WEIGHTED = {"1-2": 1, "2-4": 1}, {"1-2": 3, "2-4": 9}
MATRIX = "%%MatrixMarket matrix coordinate "


@pytest.mark.parametrize(
    ("name", "text", "nodes", "edges"),
    [
        ("g.graph", "% note\n4 2\n2\n1 4\n\n2\n\n\n", PLAIN, PATH),
        ("g.graph", "4 1\n2\n1", PLAIN, {"1-2": 1}),
        ("g.graph", "4 2 1\n2 3\n1 3 4 9\n\n2 9\n", PLAIN, WEIGHTED),
        ("g.graph", "4 2 010 1\n5 2\n1 1 4\n7\n2 2\n", HEAVY, PATH),
        ("g.graph", "4 2 111\n8 5 2 3\n8 1 1 3 4 9\n8 7\n8 2 2 9\n", HEAVY, WEIGHTED),
        ("g.graph", "1 2\n2 4\n", dict.fromkeys("124", 1), PATH),
        ("G1.txt", "4 2 \n1 2 3\n2 4 -9\n", PLAIN, {"1-2": 3, "2-4": -9}),
        ("g.mtx", MATRIX + "pattern symmetric\n4 4 3\n1 1\n2 1\n4 2\n", PLAIN, PATH),
        ("g.mtx", MATRIX + "real symmetric\n4 4 2\n2 1 3\n4 2 9\n", PLAIN, WEIGHTED),
        ("g.mtx", MATRIX + "real general\n4 4 3\n1 1 8\n2 1 -3\n4 2 9\n", PLAIN, PATH),
        ("g.clq", "p col 4 2\nn 1 5\nn 3 7\nn 4 2\ne 1 2\ne 4 2\n", HEAVY, PATH),
        ("g.col", "p edge 4 2\nd 2 L2\nv 1 .5 .5\nx SEED 1\ne 1 2\ne 4 2\n", PLAIN, PATH),
        ("g.stu", "4 2 \r\n3\r\n\r\n1 2\r\n2 4\r\n", PLAIN, {"1-2": 1, "2-4": 2}),
    ],
)
def test_formats(name, text, nodes, edges, file):
    assert weighted(file(text, name)) == (nodes, edges)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.graph", "2 1 010 2\n1 1 2\n1 1 1\n", "multi-constraint"),
        ("g.graph", "4 2\n2\n1 4\n2\n", "vertex 2 lists 4, but 4 does not list 2"),
        ("g.graph", "3 2\n2\n1\n", "states 2 edges, but the file lists 1"),
        ("g.graph", "2 1\n3\n1\n", "line 2.*from 1 to 2"),
        ("g.graph", "2 1 1\n2 5\n1\n", "line 3: a weight"),
        ("g.mtx", MATRIX + "real general\n2 3 1\n1 2 1\n", "square"),
        ("g.clq", "p edge 2 1\nn 3 1\ne 1 2\n", "line 2: expected 'n VERTEX WEIGHT'"),
    ],
)
def test_faults_are_named(name, text, message, file):
    with pytest.raises(ValueError, match=message):
        read("coloring", file(text, name))


def test_a_matrix_with_a_diagonal_says_that_it_is_a_pattern(file):
    path = file(MATRIX + "real symmetric\n2 2 2\n1 1 8\n2 1 -3\n", "g.mtx")
    assert "not edge weights" in read("coloring", path)[0].notes


def test_groups(file):
    path = file("student,exam\n1,art\n1,2\n2,art\n2,2\n2,2\n2,law\n3,gym\n")
    nodes, edges = weighted(path, groups=True)
    assert list(nodes) == ["art", "2", "law", "gym"]
    assert edges == {"2-art": 2, "art-law": 1, "2-law": 1}
    with pytest.raises(LimitError, match="edges"):
        read("coloring", path, groups=True, limits={"edges": 2})


@pytest.mark.parametrize("name", ["g.part", "g.graph.part.8"])
def test_part_files_follow_the_vertices_numbers(name, cli, file, tmp_path):
    out = cli("solve", "coloring", file("2 1\n2 3\n", "g"), "--json", "--output", tmp_path / name)
    middle, end, _ = json.loads(out[1])["labels"]
    assert (tmp_path / name).read_text() == f"{end}\n{middle}\n{end}\n"


def test_pins(cli, file):
    path = file("node,label\n007,1\nfree,\nb,0\n")
    assert read_pins(path) == {"007": 1, "b": 0}
    assert "no argument 'pinned'" in cli("solve", "coloring", path, "--pinned", path)[2]
    with pytest.raises(ValueError, match="line 2: 'a' is pinned to both 0 and 1"):
        read_pins(file("a,0\na,1\n"))
