"""Inputs that once gave a wrong answer marked valid, and others of their kinds."""

import json
import re
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from conftest import quietly, shipped

from diconet_geo import DiCoNet, read
from diconet_geo.tasks.clustering import DiCoNetClustering

FAULTS = Path(__file__).parent / "fixtures" / "faults"
#: The tour of `lat_lon.csv`, in kilometres.
AROUND = 4088.8


@pytest.fixture
def run(cli, monkeypatch):
    monkeypatch.chdir(FAULTS)
    return lambda command, *more: cli("solve", *command.split(), *more, "--json")


def edges(path, **options):
    (graph,) = read("max_cut", path, **options)
    pairs = zip(graph.edge_index.T.tolist(), graph.edge_weight.tolist())
    return {"-".join(sorted((graph.nodes[u], graph.nodes[v]))): w for (u, v), w in pairs}


@pytest.mark.parametrize(
    ("command", "n", "cost", "warning"),
    [
        ("tsp lat_lon.csv --metric haversine --columns lat,lon", 4, AROUND, ""),
        ("tsp lat_lon.csv --metric haversine --columns 3,2", 4, AROUND, ""),
        ("tsp lat_lon.csv --metric GEO", 4, 4096, ""),
        ("tsp lat_lon.csv --metric GEOM", 4, 4_093_557, ""),
        ("tsp geo.tsp --metric haversine", 4, AROUND, ""),
        ("tsp geom.tsp", 4, 4_093_557, ""),
        ("tsp geom.tsp --metric haversine", 4, AROUND, ""),
        ("tsp fixed_edges.tsp --columns x,y", 4, 140, "left out: FIXED_EDGES_SECTION"),
        ("convex_hull fixed_edges.tsp", 4, 1200, "left out: FIXED_EDGES_SECTION"),
        ("tsp unit_square.tsp", 4, 1.4, "not rounded; --metric EUC_2D"),
        ("tsp unit_square.tsp --metric EUC_2D", 4, 0, "rounds short legs.*--metric euclidean"),
        ("tsp unit_square.tsp --metric euclidean", 4, 1.4, ""),
        ("tsp xyz.csv", 4, 204.01, ""),
        ("tsp xyz.csv --columns x,y", 4, 6, ""),
        ("tsp xyz.csv --columns x,y,z", 4, 204.01, ""),
        ("tsp explicit.tsp", 4, 14, ""),
        ("tsp distances.csv --metric precomputed", 4, 14, ""),
        ("max_cut qubo.sparse --format edgelist", 3, 4, "self-loops"),
        ("coloring two_mode.net", 5, 2, ""),
        ("max_cut both_ways.net", 2, 5, ""),
        ("max_cut both_ways_matrix.net", 2, 5, ""),
        ("max_cut both_ways.graphml", 2, 5, ""),
        ("max_cut parallel.json", 2, 7, ""),
        ("max_cut unequal.json", 2, 7, "unequal weights"),
        ("partition laplacian.csv", 6, 1, "Laplacian"),
        ("partition laplacian_no_diagonal.mtx", 6, -5, "every edge weight is negative.*pattern"),
        ("partition path.csv --imbalance 0.03", 4, 1, ""),
        ("partition skew.mtx", 4, 1, ""),
        ("coloring bracket.g6", 28, 3, ""),
        ("max_cut out.shops", 6, 5, ""),
        ("partition cycle_isolated.graph", 6, 2, ""),
        ("partition blank_weight.csv --skip-bad-rows", 4, 0.03, "skipped 1 bad rows.*line 3"),
        ("tsp stops.csv --start stops_sorted.csv --passes 0", 4, 14, ""),
    ],
)
def test_right_values(command, n, cost, warning, run):
    status, out, err = run(command)
    assert status == 0, err
    found = json.loads(out)
    assert found["n"] == n and found["cost"] == pytest.approx(cost, rel=1e-7, abs=0.05 * (cost > 9))
    assert re.search(f"warning: .*{warning}", err) if warning else "warning" not in err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("tsp fixed_edges.tsp", "does not support FIXED_EDGES_SECTION.*--columns x,y"),
        ("convex_hull explicit.tsp", "matrix of distances, and coordinates are needed"),
        ("tsp distances.csv", "matrix of distances(?!.*--columns)"),
        ("tsp distances.csv --columns A,B", "matrix of distances"),
        ("max_cut qubo.sparse", "diagonal marks a QUBO"),
        ("max_cut qbsolv.qubo", "it is a QUBO"),
        ("partition triangles.mesh", "METIS mesh.*m2gmetis"),
        ("partition ring.grf", "Scotch graph.*gcv"),
        ("partition weighted_nets.txt", "4 rows below it.*which are 6.*hypergraph"),
        ("partition nets.txt", "4 rows below it.*hypergraph"),
        ("partition blank_weight.csv", "line 3, column 3.*empty"),
        ("partition path.csv --pinned pins_unknown.csv", "unknown.csv, line 3.*3 of.*'0', '1'"),
    ],
)
def test_what_is_ambiguous_or_unsupported_asks(command, message, run):
    status, out, err = run(command)
    assert (status, out) == (2, "") and re.search(message, err)


TOUR = (FAULTS / "unit_square.tsp").read_text()


@pytest.mark.parametrize(
    ("task", "text", "message"),
    [
        ("tsp", TOUR.replace("TYPE: TSP", "TYPE: CVRP\nCAPACITY: 9"), "TYPE CVRP, CAPACITY"),
        ("tsp", TOUR.replace("EOF", "TIME_WINDOW_SECTION\n1 0 9"), "support TIME_WINDOW_SECTION"),
        ("tsp", "x,y,Demand\n0,0,1\n1,1,2\n", r'3 \(Demand\).*--columns "x,y"'),
        ("knapsack", "value,weight,qty\n4,2,3\n", r"3 \(qty\) would change the problem"),
        ("knapsack", "value,weight,volume\n4,2,3\n", r"3 \(volume\) would change the problem"),
        ("tsp", "0 4 5\n3 0 3\n5 3 0\n", "matrix of distances"),
        ("convex_hull", "A,B,C\n0,4,5\n4,0,3\n5,3,0\n", "matrix of distances"),
        ("tsp", pd.DataFrame(1 - np.eye(250)).to_csv(), "matrix of distances"),
        ("max_cut", (FAULTS / "qubo.sparse").read_text(), "QUBO"),
        ("max_cut", "# vartype=BINARY\n0 0 -3\n0 1 4\n", "QUBO"),
        ("max_cut", (FAULTS / "ring.grf").read_text(), "Scotch"),
        ("max_cut", "2\n1 2 3 4\n3 4 5 6\n", "METIS mesh"),
        ("max_cut", "% nets\n2 4\n1 2 3\n2 3 4\n", "line 2.*hypergraph"),
        ("max_cut", "2 3 10\n1 2\n2 3\n5\n1\n7\n", "hypergraph"),
        ("max_cut", "3\n0 1\n1 2\n", "'3' may count the vertices"),
        ("max_cut", (FAULTS / "cycle_isolated.graph").read_text(), "--format metis"),
        ("max_cut", "a,b,0.01\nb,c,\nc,d,0.02\n", "line 2, column 3.*empty"),
        ("max_cut", "u,v,weight\na,b,2\nb,c\nc,d,3\n", "line 3, column 3.*empty"),
        ("max_cut", "0,1,1,0\n1,0,n/a,0\n1,1,0,1\n0,0,1,0\n", "line 2, column 3.*a matrix"),
        ("max_cut", "source,target,cost\na,b,5\n", r"3 \(cost\) may weigh.*--edge-weight"),
        ("convex_hull", "x,y,z\n1,2,3\n", r"3 \(z\) is a third; --columns x,y"),
        ("max_cut", "*Vertices 3 1\n*Matrix\n1 1 0\n", "must be 1 by 2"),
    ],
    ids=lambda value: value[:12],
)
def test_others_of_those_kinds_ask(task, text, message, file):
    with pytest.raises(ValueError, match=message):
        read(task, file(text, "input.txt"))


@pytest.mark.parametrize(
    ("task", "text", "message"),
    [
        ("tsp", "AUTHOR: Lee\n" + TOUR, "unknown keywords, left out: AUTHOR"),
        ("clustering", (FAULTS / "distances.csv").read_text(), "matrix of distances"),
        ("max_cut", "3 5\n1 2\n2 3\n4 5\n", "hypergraph; it is read as an edge"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_left_out_is_named(task, text, message, file):
    with pytest.warns(UserWarning, match=message):
        read(task, file(text, "input.txt"))


def test_places_keep_their_meaning_in_memory(file):
    model, frame = shipped("tsp"), pd.read_csv(FAULTS / "lat_lon.csv")
    named = frame[["lat", "lon"]].set_axis(["pickupLatitude", "LNG (deg)"], axis=1)
    (geo,) = read("tsp", FAULTS / "geo.tsp")
    for places in (frame[["lat", "lon"]], frame[["lon", "lat"]], named, geo):
        assert model.solve(places, metric="haversine").cost == pytest.approx(AROUND, abs=0.05)
        assert model.solve(places, metric="GEO").cost == 4096
    (minutes,) = read("tsp", file((FAULTS / "geo.tsp").read_text().replace("70.0", "70.30")))
    degrees = [[10, 60], [30, 60], [30, 70.5], [10, 70.5]]
    costs = [model.solve(each, metric="haversine").cost for each in (minutes, degrees)]
    assert costs[0] == pytest.approx(costs[1])


def listed(kind, rows):
    """Return a file that lists the weighted edges `rows` between a and b, as undirected."""
    if kind == "gml":
        links = "".join(f'edge [ source "{u}" target "{v}" weight {w} ] ' for u, v, w in rows)
        return f'graph [ directed 0 node [ id "a" ] node [ id "b" ] {links}]'
    if kind == "gexf":
        links = "".join(f'<edge source="{u}" target="{v}" weight="{w}"/>' for u, v, w in rows)
        start = '<gexf xmlns="http://www.gexf.net/1.2draft"><graph defaultedgetype="undirected">'
        nodes = '<nodes><node id="a"/><node id="b"/></nodes>'
        return f"{start}{nodes}<edges>{links}</edges></graph></gexf>"
    nodes = [{"id": "a"}, {"id": "b"}]
    links = [{"source": u, "target": v, "weight": w} for u, v, w in rows]
    if kind == "cytoscape":
        parts = {"nodes": nodes, "edges": links}
        return json.dumps({"elements": {k: [{"data": x} for x in v] for k, v in parts.items()}})
    leaving = [[{"id": v, "weight": w} for u, v, w in rows if u == own] for own in "ab"]
    return json.dumps({"nodes": nodes, "adjacency": leaving, "multigraph": False})


@pytest.mark.parametrize("kind", ["gml", "gexf", "cytoscape", "adjacency"])
def test_every_format_counts_repeated_edges_alike(kind, file):
    for second, total in ((("b", "a", 5), 5), (("a", "b", 2), 7), (("b", "a", 2), 7)):
        assert quietly(edges, file(listed(kind, [("a", "b", 5), second]), "g")) == {"a-b": total}


def test_the_pattern_of_negative_weights_is_had_as_advised(run, file):
    text = (FAULTS / "laplacian_no_diagonal.mtx").read_text().replace("real", "pattern")
    assert json.loads(run("partition", file(text, "g.mtx"))[1])["cost"] == 1


@pytest.mark.parametrize(("k", "imbalance"), [(2, 3), (8, 3), (4, 1.03)])
def test_an_imbalance_in_percent_warns(k, imbalance):
    with pytest.warns(UserWarning, match=r"3% is 0\.03"):
        shipped("partition").solve(nx.path_graph(16), k=k, imbalance=imbalance)


def test_numbered_points_are_no_matrix(file):
    (points,) = read("tsp", file("0,0,0\n1,0,1\n2,1,0\n"))
    assert points.x.tolist() == [[0, 0], [0, 1], [1, 0]]


def test_two_sides_and_isolated_vertices():
    assert set(edges(FAULTS / "two_mode.net")) == {"art-s2", "art-s3", "law-s3"}
    assert {"left 1-right 1", "left 2-right 4"} < set(edges(FAULTS / "out.shops"))
    assert set(edges(FAULTS / "cycle_isolated.graph")) == {"1-2", "2-3", "3-4", "1-4"}


@pytest.mark.parametrize("pins", ["pins_label_node.csv", "pins_three_columns.csv"])
def test_pins_are_found_by_their_header(pins, run):
    assert json.loads(run(f"partition path.csv --pinned {pins}")[1])["labels"] == (
        [0, 0, 1, 1] if "label_node" in pins else [1, 1, 0, 0]
    )


@pytest.mark.parametrize(
    ("start", "indices"),
    [
        ("Stops\n\nPosition,Y,X,Name\n0,0.0,0,A\n1,0,4.00,C\n2,3,4,B\n3,3,0,D\n", [0, 2, 1, 3]),
        ("name,x,y,position\nD,0,3,3\nC,5,0,1\nB,4,3,2\nA,0,0,0\n", [0, 2, 1, 3]),
        ("position\n0\n2\n1\n3\n", [0, 2, 1, 3]),
        ("name,x,y,position\nE,1,1,0\nC,4,0,1\nB,4,3,2\nD,0,3,3\n", None),
    ],
    ids=["saved again", "one stop moved", "by place", "other stops"],
)
def test_a_starts_rows_are_matched_by_their_cells(start, indices, run, file):
    _, out, err = run("tsp stops.csv --passes 0 --start", file(start))
    assert json.loads(out)["indices"] == indices if indices else "not those of the input" in err


def test_the_estimator_draws_from_the_global_generator(monkeypatch):
    seeds, solve = [], DiCoNet.solve

    def noted(*given, seed, **named):
        seeds.append(seed)
        return solve(*given, seed=seed, **named)

    monkeypatch.setattr(DiCoNet, "solve", noted)
    for state in (1, 2, 1):
        np.random.seed(state)
        DiCoNetClustering(2, random_state=None).fit(np.eye(4))
    assert seeds[0] == seeds[2] != seeds[1]
