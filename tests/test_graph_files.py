"""Each graph format gives its vertices, edges and weights, or an error that names the cause."""

import json

import pytest
from conftest import quietly

from diconet_geo import LimitError, read
from diconet_geo.data.graphs import as_graph
from diconet_geo.io import ReadOptions, read_graph
from diconet_geo.io.labels import read_labels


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
GRAPHML = """<graphml>
<key id="w" for="all" attr.name="weight" attr.type="double"><default>3</default></key>
<graph><node id="1"><graph><node id="2"/><node id="4"/>
<edge source="2" target="4" directed="true"><data key="w">9</data></edge></graph></node>
<edge source="1" target="2"/></graph></graphml>"""
GML = "graph [ node [ id 1 ] node [ id 2 ] node [ id 3 ] node [ id 4 ]\n"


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
        ("g.mtx", MATRIX + "real symmetric\n4 4 2\n2 1 3\n4 2 9 ", PLAIN, WEIGHTED),
        ("g.clq", "p col 4 2\nn 1 5\nn 3 7\nn 4 2\ne 1 2\ne 4 2\n", HEAVY, PATH),
        ("g.col", "p edge 4 2\nd 2 L2\nv 1 .5 .5\nx SEED 1\ne 1 2\ne 4 2\n", PLAIN, PATH),
        ("g.txt", "4 2\n2\n1 4\n\n2\n", PLAIN, PATH),
        ("g.rud", "4 2\n1 2 3\n2 4 9\n", PLAIN, WEIGHTED),
        ("g.net", "1 2\n2 4\n3\n", PLAIN, PATH),
        ("g.net", "% c\n*Vertices 4\n*Arcs\n1 2 3\n*Edges\n2 4 9\n", PLAIN, WEIGHTED),
        ("g.net", '*Vertices 4\n1 "a"\n2 "a"\n*Edgeslist\n2 1 4\n', PLAIN, PATH),
        ("g", GML + "edge [ source 1 target 2 ] edge [ source 2 target 4 ] ]", PLAIN, PATH),
        ("g.xml", GRAPHML, dict.fromkeys("124", 3), WEIGHTED),
        ("g.adjlist", "1: 2\n2: 1 4 # both\n3:\n", PLAIN, PATH),
        ("g.adjlist", "2, 1, 4\n3\n", PLAIN, PATH),
        ("g.json", "[[1, 2], [2.0, 4], [3, null]]", PLAIN, PATH),
        ("g.txt", "1 2 {'a': 1, 'weight': np.int64(3)}\n2 4 {'weight': 9}\n3\n", PLAIN, WEIGHTED),
        (
            "g.gw",
            "LEDA.GRAPH\nstring\nint\n-2\n2\n|{1}|\n|{2}|\n1\n1 2 0 |{x}|\n",
            {"1": 1, "2": 1},
            {"1-2": 1},
        ),
        ("g.stu", "4 2 \r\n3\r\n\r\n1 2\r\n2 4\r\n", PLAIN, {"1-2": 1, "2-4": 2}),
    ],
)
def test_formats(name, text, nodes, edges, file):
    assert weighted(file(text, name)) == (nodes, edges)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.graph", "2 1 001 2\n2 1\n1 1\n", "2 weights a vertex, and its format none"),
        ("g.graph", "4 2\n2\n1 4\n2\n", "vertex 2 lists 4, but 4 does not list 2"),
        ("g.graph", "3 2\n2\n1\n", "states 2 edges, but the file lists 1"),
        ("g.graph", "2 1\n3\n1\n", "line 2.*from 1 to 2"),
        ("g.graph", "2 1 1\n2 5\n1\n", "line 3: a weight"),
        ("g.mtx", MATRIX + "real general\n2 3 1\n1 2 1\n", "square"),
        ("g.txt", "1 2 3\n2 3 4\n3 4\n4\n", "--format edgelist or --format adjlist"),
        ("g.poly", "7\n1 2\n2 3\n", r"\.poly is no known suffix.*--format edgelist"),
        ("g.tri", "1 2 3\n2 3 4\n4 1 3\n", "weighted edges or triangles"),
        ("g.txt", "a b c d\nb c\n", "not plainly an edge list"),
        ("g.txt", "a-b\nb-c\n", "no row names two vertices"),
        ("g.txt", "4 3\n1 2 1\n2 3 1\n", "state 3 edges, but 2 follow"),
        ("g.txt", "5 5 2\n1 2\n2 3\n", "numbers of vertices and edges"),
        ("g.txt", "0 1 1\n1 0 1\n1 1 0\n", "--format adjacency, or --format edgelist"),
        ("g.txt", "digraph G {\na -> b\n}\n", "Graphviz DOT"),
        ("g.gr", "c road\np sp 2 1\na 1 2 7\n", "DIMACS file of another problem"),
        ("g.tgf", "1 a\n2 b\n#\n1 2\n", "Trivial Graph Format"),
        ("g.tsp", "NAME: a\nNODE_COORD_SECTION\n1 2 3\n", "TSPLIB file, and a graph is needed"),
        ("g.graphml", "<graphml><graph/><graph/></graphml>", "holds 2 graphs"),
        ("g.g6", "A_\nBw\n", "holds 2 graphs"),
        ("g.s6", ":~~~~~~~~\n", "limit on elements"),
        ("g.net", "*Vertices 2\n*Edges\n1 3\n", "numbers 1 to 2"),
        ("g.json", '{"a": ["b"], "b": ["a"]}', "neither a table of edges nor"),
        ("g.clq", "p edge 2 1\nn 3 1\ne 1 2\n", "line 2: expected 'n VERTEX WEIGHT'"),
    ],
)
def test_faults_are_named(name, text, message, file):
    with pytest.raises(ValueError, match=message):
        read("coloring", file(text, name))


def test_a_matrix_with_a_diagonal_says_that_it_is_a_pattern(file):
    path = file(MATRIX + "real symmetric\n2 2 2\n1 1 8\n2 1 -3\n", "g.mtx")
    assert "not edge weights" in read("coloring", path)[0].notes


def test_a_format_can_be_named(file):
    path = file("1 2 3\n2 3\n", "g.tgf")
    assert weighted(path, format="adjlist")[1] == {"1-2": 1, "1-3": 1, "2-3": 1}
    assert weighted(path, format="edgelist")[1] == {"1-2": 3, "2-3": 1}
    with pytest.raises(ValueError, match="no format 'dot', only: adjacency"):
        read("coloring", path, format="dot")


@pytest.mark.parametrize("last", ["07", "+7", "-07", "-0", "7.0", "x", " 8 "])
def test_a_name_far_down_stays_text(last, file):
    (graph,) = quietly(read, "coloring", file("1,7\n" * 300 + f"1,{last}\n"))
    assert graph.nodes == ["1", "7", last.strip()]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to\nAnn,b\nb,ANN\n", "'Ann' and 'ANN'"),
        ("exam clash\nart law\nlaw gym\n", "exam, clash may be a header"),
        ("1 2 7\n2 3\n", "only some rows have a third cell"),
        ("9 14\n1 2\n2 3\n", "seems to state 14 edges"),
    ],
)
def test_doubts_are_warned_of(text, message, file):
    with pytest.warns(UserWarning, match=message):
        read_graph(file(text), ReadOptions())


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


def read_pins(path):
    saved = read_labels(path)
    return {node: x for node, x in zip(saved.nodes, saved.by_row) if x is not None}


def test_pins(cli, file):
    path = file("node,label\n007,1\nfree,\nb,0\n")
    assert read_pins(path) == {"007": 1, "b": 0}
    assert read_pins(file("Depots\n\nPart;Vertex\n1;007\n", "titled.csv")) == {"007": 1}
    assert "no argument 'pinned'" in cli("solve", "coloring", path, "--pinned", path)[2]
    with pytest.raises(ValueError, match="line 2: 'a' is pinned to both 0 and 1"):
        read_pins(file("a,0\na,1\n"))
