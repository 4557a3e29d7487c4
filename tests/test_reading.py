"""Files as people save them give the clean file's numbers, or an error that names the cause."""

import contextlib
import json

import networkx as nx
import numpy as np
import openpyxl
import pytest
from conftest import TASKS, quietly
from hypothesis import given
from hypothesis import strategies as st

from diconet_geo import LimitError, read

POINTS = [[1.5, -2.0], [3.25, 4.0], [1000.5, 0.5]]
CLEAN = "x,y\n1.5,-2\n3.25,4\n1000.5,0.5\n"
BODY = CLEAN[4:]


def rows(task, path, **options):
    return read(task, path, **options)[0].x.tolist()


def edges(graph):
    return sorted((graph.nodes[u], graph.nodes[v]) for u, v in graph.edge_index.T.tolist() if u < v)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        BODY,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        BODY.replace(",", " ").replace(".", ","),
        CLEAN.replace("\n", ",\n\n,\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Survey of 2024\n\n" + CLEAN,
        "Survey, second pass\n" + CLEAN,
        '# a "comment\n' + CLEAN + "# another, here\n",
        "# x,y\n" + BODY,
        "3 2 0\n" + BODY.replace(",", " "),
        '"X (m)"," Y (m) "\n"1,5","\u22122"\n"3,25",4\n"1.000,5","0,5"\n',
        'x,y\n1.5,-2\n3.25,4\n"1,000.5",5e-1\n',
        'Lat,name,LON,pop\n-2,"a, ""b""\nc",1.5,7\n4,NA,3.25,\n.5,#3,1000.5,9\n',
        "name,a,b\n#1,1.5,-2\n#two,3.25,4\nc,1000.5,0.5\n",
        "id,a,b\n17,1.5,-2\n4,3.25,4\n9,1000.5,0.5\n",
        ",0,1\n0,1.5,-2\n1,3.25,4\n2,1000.5,0.5\n",
        "```csv\n" + CLEAN + "```\n",
        CLEAN.replace("4\n", "4 # checked, twice\n"),
        '  name\tx\ty\n  "a\tb"\t1.5\t-2\n  c\t3.25\t4\n  d\t1000.5\t.5\n',
        "id name x y\n1 #3 1.5 -2\n2 #4 3.25 4\n3 #5 1000.5 .5\n",
        "1,1.5,-2\n2,3.25,4\n3,1000.5,0.5\n",
    ],
)
def test_forms_of_one_table(text, file):
    assert rows("convex_hull", file(text)) == POINTS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "latin-1"])
def test_encodings(encoding, file):
    path = file(CLEAN.replace("x,y", "côté,höhe"), encoding=encoding)
    assert rows("convex_hull", path, columns=["côté", "HÖHE"]) == POINTS


def test_workbooks_and_arrays(tmp_path):
    book = openpyxl.Workbook()
    for row in [["A title"], [], ["x", "y"], *POINTS]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    np.save(tmp_path / "b.npy", POINTS)
    (tmp_path / "README.md").write_text("not data")
    assert [each.x.tolist() for each in read("convex_hull", tmp_path)] == [POINTS] * 2
    np.save(tmp_path / "c.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match=r"not a readable \.npy"):
        read("sorting", tmp_path / "c.npy")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (CLEAN + "7,\n", r"line 5, column 2 \(y\).*empty"),
        (CLEAN + "nan,1\n", r"line 5, column 1 \(x\).*'nan'"),
        (CLEAN + "#N/A,1\n", "line 5, column 1"),
        (CLEAN + "1_0,1\n", "line 5, column 1"),
        ("oops,1\n" + BODY, "line 1, column 1"),
        ("NA,NA\n" + BODY, "line 1, column 1"),
        ("x,y\nbad,row\n" + BODY, "line 2, column 1"),
        (CLEAN + "1,2,3\n", "line 5: expected 2 cells"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "header has 2 names"),
        ("x;y\n1,234;5\n2,345;6\n", "line 2: '1,234' is ambiguous"),
        ('n,x,y\n"a,1,2\nb,3,4\nc,5,6\n', "line 2.*quote"),
        ("a,b,c\n5,2,3\n4,5,9\n", "--columns"),
        ("id,a\n1,2.5\n2,3.5\n3,1\n", r"ids are 1 \(id\)"),
        ("n,x,y\na,1,2\nb,3,4\nTotal,4,7\n", "line 4.*summary"),
    ],
)
def test_faults_are_named(text, message, file):
    with pytest.raises(ValueError, match=message):
        read("convex_hull", file(text))


def test_options_settle_what_is_ambiguous(file):
    assert rows("convex_hull", file("x;y\n1,234;5\n"), decimal=",") == [[1.234, 5]]
    assert rows("convex_hull", file("x;y\n1,234;5\n"), decimal=".") == [[1234, 5]]
    assert rows("clustering", file("7,8,9\n1,2,3\n"), header=True, columns="3,1-2") == [[3, 1, 2]]
    with pytest.warns(UserWarning, match="skipped 1 bad rows.*line 5"):
        assert rows("convex_hull", file(CLEAN + "7,\n"), skip_bad_rows=True) == POINTS


def test_single_columns_and_long_integers(file):
    with pytest.raises(ValueError, match=r"line 3, column 1.*empty"):
        read("sorting", file('value\n1\n""\n2\n'))
    assert "no value, left out: 1" in read("sorting", file("1\n\n2\n"))[0].notes
    assert rows("sorting", file("value\n1,5\n2\n3,25\n")) == [[1.5], [2], [3.25]]
    assert rows("sorting", file("1700000000000000001\n5\n")) == [[1700000000000000001], [5]]


@pytest.mark.parametrize(
    ("row", "found"),
    [
        ("7,8,9", "expected 2 cells"),
        ("7,", "empty"),
        ("1e999,1", "finite"),
        ("True,1", "finite"),
        ("Total,1", "summary"),
        ('"7,8', "quote"),
    ],
)
def test_a_fault_far_down_is_named(row, found, file):
    with pytest.raises(ValueError, match=f"line 903.*{found}"):
        read("convex_hull", file("x,y\n\n" + BODY * 300 + row + "\n"))


def test_later_rows_settle_or_unsettle_the_decimal_mark(file):
    assert rows("convex_hull", file("1,234;1\n" * 300 + "2,5;1\n"))[0] == [1.234, 1]
    with pytest.raises(ValueError, match=r"line 301: '1\.234' is ambiguous"):
        read("convex_hull", file("7;1\n" * 300 + "1.234;1\n"))
    with pytest.warns(UserWarning, match="commas under 'a'.*--decimal"):
        read("clustering", path := file("a\n1,5\n2,25\n"))
    assert rows("clustering", path, decimal=",") == [[1.5], [2.25]]


def test_json_tables(file):
    point = {"type": "Point", "coordinates": [1, 2.5, 9]}
    feature = {"type": "Feature", "geometry": point, "properties": {"x": 7, "y": 8}}
    for document in [
        [[1, 2.5]],
        [["y", "x"], [2.5, 1]],
        {"y": [2.5], "x": [1]},
        {"points": [{"x": 1, "y": "2,5"}]},
        {"type": "FeatureCollection", "features": [feature]},
    ]:
        assert rows("convex_hull", file(json.dumps(document), "a")) == [[1, 2.5]]
    for document, message in [
        ({"type": "LineString", "coordinates": [[1, 2]]}, "holds a LineString"),
        ({"items": [[1, 2]], "capacity": 3}, "not one table"),
        ([[1, 2], [3], [4, 5]], "row 2, column 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            read("convex_hull", file(json.dumps(document), "a.json"))


def test_clustering_says_which_columns_it_uses(file):
    (instance,) = read("clustering", file("ID,a,kind,b\n1,.5,u,2\n2,.7,v,9\n3,.1,u,4\n"), k=2)
    assert instance.x.shape == (3, 2) and instance.k == 2
    assert "2 (a), 4 (b); used every numeric column; left out as ids: 1 (ID)" in instance.notes


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain", "2 10\r\n7 3\r\n8 9"),
        ("solved", "2 10\n7 3\n8 9\n0 1\n"),
        ("a.kp", "\n2\n10\n\n7 3\n8 9\n"),
        ("a.csv", "name_1\nn 2\nc 10\nz 8\ntime 0.00\n1,7,3,0\n2,8,9,1\n-----\n\n" * 2),
    ],
)
def test_knapsack_formats(name, text, file):
    instances = read("knapsack", file(text, name))
    assert len(instances) == max(1, text.count("name_1"))
    assert all(each.x.tolist() == [[7, 3], [8, 9]] and each.capacity == 10 for each in instances)


def test_knapsack_tables_and_truncated_files(file):
    assert rows("knapsack", file("Item,Weight (kg),Profit\na,3,7\n"), capacity=5) == [[7, 3]]
    with pytest.raises(ValueError, match="states 3 items, but 2 follow"):
        read("knapsack", file("3 10\n7 3\n8 9\n", "cut"))


@pytest.mark.parametrize(
    "text",
    [
        "c hello\nc\np edge 4 4\ne 1 2\ne 2 1\ne 2 3\ne 3 2\n",
        "p col 4 3\ne 1 2\ne 2 2\ne 3 2\n",
        "4 2\n1 2\n2 3\n",
    ],
)
def test_dimacs(text, file):
    (graph,) = quietly(read, "coloring", file(text, "g.1.col"))
    assert graph.nodes == ["1", "2", "3", "4"] and edges(graph) == [("1", "2"), ("2", "3")]


def test_binary_dimacs_and_bad_headers(file):
    (graph,) = read("coloring", file(b"11\np edge 3 4\n\x00\x80\x40", "g.col.b"))
    assert edges(graph) == [("1", "2"), ("2", "3")]
    with pytest.raises(LimitError, match="elements"):
        read("coloring", file(f"p edge {10**12} 1\ne 1 2\n", "g.col"))
    with pytest.raises(ValueError, match="line 2: vertices must be from 1 to 2"):
        read("coloring", file("p edge 2 1\ne 1 3\n", "g.col"))
    with pytest.raises(ValueError, match="truncated"):
        read("coloring", file("p edge 9 7\ne 1 3\n", "g.col"))


def test_vertex_names_are_text(file, tmp_path):
    pairs = [("007", "7"), ("7", "NA"), ("NA", "Room #1")]
    graph = nx.Graph(pairs)
    graph.add_node("alone")
    nx.write_graphml(graph, tmp_path / "g.graphml")
    body = "".join(f"{u},{v}\n" for u, v in pairs) + "alone\n"
    quoted = "007 7 {}\n7 NA {'weight': 2}\nNA \"Room #1\" {}\nalone\n"
    paths = [file(body), file("Source,Target\n" + body, "b.csv"), file(quoted, "c.txt")]
    for path in [*paths, tmp_path / "g.graphml"]:
        (found,) = read("coloring", path)
        assert found.nodes == list(graph) and edges(found) == pairs


def test_an_edge_lists_header_is_never_guessed(file):
    path = file("exam,clash\nart,maths\nmaths,music\n")
    with pytest.raises(ValueError, match="--header or --no-header"):
        read("coloring", path)
    assert [read("coloring", path, header=each)[0].num_nodes for each in (True, False)] == [3, 5]


PIECES = [*'019,;.\t "#-e\n\n\n', "x", "y", "p edge ", "e ", "n 1\nc 1\n", "nan", "\xe9", "\0", "<"]


@pytest.mark.parametrize("name", TASKS)
@given(
    texts=st.lists(
        st.lists(st.sampled_from(PIECES), max_size=30).map("".join), min_size=8, max_size=8
    )
)
def test_any_text_is_read_or_refused(name, texts, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    for text in texts:
        path.write_text(text)
        with contextlib.suppress(ValueError):
            for instance in quietly(read, name, path):
                assert instance.x is None or np.isfinite(instance.x.numpy()).all()


@given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 2), min_size=1, max_size=8),
    st.sampled_from([",.", ";,", ";.", "\t,", " ."]),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_written_tables_come_back(tmp_path_factory, points, marks, encoding):
    lines = [marks[0].join(f"{x:.17e}".replace(".", marks[1]) for x in row) for row in points]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text("\n".join([f"x{marks[0]}y", *lines]), encoding)
    assert rows("convex_hull", path) == [list(row) for row in points]
