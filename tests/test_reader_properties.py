"""Any damaged file gives an instance or a clear error, and any whole one gives its own instance."""

import json
import random
import re
from pathlib import Path

import networkx as nx
import pytest
import test_fleet_files as fleets
from conftest import quietly

from diconet_geo import Limits, Vehicle, read
from diconet_geo.api.pretrained import get_task
from diconet_geo.data.instances import as_instance
from diconet_geo.io import ReadOptions
from diconet_geo.io.labels import Starts, read_labels

FAULTS = Path(__file__).parent / "fixtures" / "faults"
STOPS = FAULTS / "stops.csv"
SMALL = Limits(elements=2000, edges=20_000)
WORDS = [*'0129,;.\t "#%-e:*[]{}\n\n\r', "", "-1", "007", "1e999", "nan", "9" * 25, "²", "é", "\0"]
WORDS += ["null", "EOF", "weight", "1.5", "[]", "{}", "true"]


def fixtures(*names):
    return [(Path(name).suffix, (FAULTS / name).read_bytes().decode()) for name in names]


def reading(task):
    def check(path):
        for instance in read(task, path, limits=SMALL):
            numbers = instance.edge_weight if get_task(task).graph else instance.x
            is_forbidden = numbers.isposinf() & (instance.get("metric") == "precomputed")
            assert (numbers.isfinite() | is_forbidden).all()
            if "edge_index" in instance:
                pairs = set(map(tuple, instance.edge_index.T.tolist()))
                assert len(instance.nodes) == instance.num_nodes
                assert all(u != v < instance.num_nodes and (v, u) in pairs for u, v in pairs)

    return check


def starting(path):
    (record,) = get_task("tsp").read(STOPS, ReadOptions())
    start = Starts(path, "position", [(STOPS, 0, record)]).answer(STOPS, 0, record)
    assert set(start) <= {0, 1, 2, 3}


def starting_routes(path):
    (path.parent / "day.vrp").write_text(VRP)
    task, day = get_task("cvrp"), path.parent / "day.vrp"
    (record,) = task.read(day, ReadOptions())
    start = Starts(path, "stop", [(day, 0, record)]).answer(day, 0, record)
    routes = start["routes"] if isinstance(start, dict) else start
    assert {stop for route in routes for stop in route} <= {0, 1, 2}


def driving(path):
    (path.parent / "day.csv").write_text(fleets.STOPS)
    delivering(path.parent / "day.csv", fleet=path)


def delivering(path, **arguments):
    (instance,) = read("cvrp", path, limits=SMALL, speed=30, **arguments)
    given = {} if {"capacity", "fleet"} & {*instance.keys()} else {"fleet": Vehicle()}
    checked = as_instance(get_task("cvrp"), instance, given, SMALL)
    found = checked.checked.deliveries
    assert len(found.demand) == len(found.windows) == len(checked.x) > found.fleet.depot.max()
    assert (found.demand >= 0).all() and found.is_depot[found.fleet.depot].all()


def repartitioning(path):
    (path.parent / "g.graph").write_text("3 2\n2\n1 3\n2\n")
    (record,) = get_task("partition").read(path.parent / "g.graph", ReadOptions())
    labels = read_labels(path).labels(record, must_know=False)
    assert all(node and isinstance(label, int) for node, label in labels.items())


def partitioning(path):
    (instance,) = read("partition", path, limits=SMALL)
    checked = as_instance(get_task("partition"), instance, {"k": 1}, SMALL)
    assert checked.node_weight.isfinite().all() and len(checked.nodes) == checked.num_nodes
    assert "nets" not in checked or (checked.nets.pin < checked.num_nodes).all()


def quadratic(path):
    (model,) = read("qubo", path, limits=SMALL)
    assert model.x.isfinite().all() and model.edge_weight.isfinite().all()


GRAPH, POINTS = reading("max_cut"), reading("tsp")
POINT = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [1, 2]}, "properties": {}}
NODES = [{"data": {"id": "a"}}, {"data": {"id": "b"}}]
DOCUMENTS = [
    {"elements": {"nodes": NODES, "edges": [{"data": {"source": "a", "target": "b"}}]}},
    {"nodes": [{"id": 0}, {"id": 1}], "adjacency": [[{"id": 1, "weight": 2}], [{"id": 0}]]},
    {"type": "FeatureCollection", "features": [POINT, POINT]},
    {"columns": ["x", "y"], "data": [[1, 2], [3, 4]]},
    {"x": {"0": 1, "1": 2}, "y": {"0": 3, "1": 4}},
    [{"x": 1, "y": 2}, {"x": 3, "y": 4}],
]
JSON = [(".json", json.dumps(each)) for each in DOCUMENTS]
BLOCKS = "a\nn 2\nc 10\nz 8\ntime 0\n1,7,3,0\n2,8,9,1\n-----\n"
MATRIX = "%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 5\n3 2 1\n"
TOUR = "NAME: t\nTOUR_SECTION\n1\n3\n2\n4\n-1\nEOF\n"
VRP = (
    "TYPE: CVRP\nDIMENSION: 3\nEDGE_WEIGHT_TYPE: EUC_2D\nCAPACITY: 9\nNODE_COORD_SECTION\n1 0 0\n"
    "2 3 4\n3 5 1\nDEMAND_SECTION\n1 0\n2 4\n3 6\nDEPOT_SECTION\n1\n-1\nEOF\n"
)
EXPLICIT = (
    "TYPE: TSP\nDIMENSION: 3\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: UPPER_ROW\n"
    "EDGE_WEIGHT_SECTION\n4 5\n6\nEOF\n"
)
#: For each parser: how a file is read and checked, and whole files with their suffixes.
PARSERS = {
    "tables": (POINTS, fixtures("lat_lon.csv", "distances.csv", "hash_rows.csv", "xyz.csv")),
    "dates": (reading("sorting"), fixtures("dates.csv", "currency_column.csv")),
    "edge lists": (GRAPH, fixtures("blank_weight.csv", "out.shops", "tab_attributes.tsv")),
    "counted": (GRAPH, fixtures("qubo.sparse", "weighted_nets.txt", "triangles.mesh")),
    "matrices": (GRAPH, [*fixtures("laplacian.csv", "adjacency.csv"), (".mtx", MATRIX)]),
    "metis": (GRAPH, [*fixtures("cycle_isolated.graph"), (".graph", "2 1 11\n4 2 3\n5 1 3\n")]),
    "loads": (partitioning, [(".graph", "2 1 10 2\n4 2 2\n5 1 1\n")]),
    "hmetis": (partitioning, [(".hgr", "2 3 11\n9 1 2\n7 2 3\n3\n1\n1\n"), (".hgr", "1 2\n1 2\n")]),
    "qubo": (quadratic, [*fixtures("qubo.sparse"), (".qubo", "p qubo 0 2 1 1\n0 0 -1\n0 1 2\n")]),
    "dimacs": (GRAPH, [(".col", "c a\np edge 3 2\nn 1 4\ne 1 2\ne 2 3 7\n")]),
    "binary dimacs": (GRAPH, [(".b", "11\np edge 3 4\n\x00\x00\x40")]),
    "pajek": (GRAPH, fixtures("two_mode.net", "both_ways.net", "triangle.net")),
    "lists": (GRAPH, [*fixtures("neighbours.adjlist"), (".stu", "1 2\n2 3 4\n")]),
    "networkx": (GRAPH, fixtures("both_ways.graphml", "nested.graphml", "bracket.g6")),
    "json graphs": (GRAPH, [*fixtures("parallel.json"), *JSON[:2]]),
    "json tables": (POINTS, JSON[2:]),
    "tsplib": (POINTS, [*fixtures("geom.tsp", "fixed_edges.tsp"), (".tsp", EXPLICIT)]),
    "deliveries": (delivering, [(".vrp", VRP), (".csv", "x,y,demand\n0,0,0\n3,4,4\n5,1,6\n")]),
    "fleets": (
        delivering,
        [(".vrp", fleets.VRP), (".txt", fleets.SOLOMON), (".csv", fleets.STOPS)],
    ),
    "vehicles": (driving, [(".csv", fleets.VANS)]),
    "routes": (starting_routes, [(".sol", "Route #1: 1\nRoute #2: 2\nCost 20\n")]),
    "previous": (repartitioning, [(".part", "0\n1\n1\n"), (".json", '{"labels": [0, 1, 1]}')]),
    "knapsack": (reading("knapsack"), [("", "2 10\n7 3\n8 9\n0 1\n"), (".csv", BLOCKS)]),
    "pins": (repartitioning, fixtures("pins_three_columns.csv", "pins_label_node.csv")),
    "starts": (
        starting,
        [*fixtures("stops_sorted.csv"), (".tour", TOUR), (".json", '{"indices": [0, 2, 1, 3]}')],
    ),
}


def damaged(text, rng):
    """Return `text` with a few of its words or lines lost, repeated or replaced."""
    for _ in range(rng.randint(1, 3)):
        pieces = re.findall(rng.choice([r"\w+|\W", r"\w+|\W", r".*\n|.+"]), text) or [""]
        at = rng.randrange(len(pieces))
        choices = [[], [pieces[at]] * 2, [rng.choice(WORDS)], [rng.choice(pieces)]]
        pieces[at : None if rng.random() < 0.05 else at + 1] = rng.choice(choices)
        text = "".join(pieces)
    return text


def try_damaged(parser, seed, folder):
    """Return whether a damaged file was read. An error must be ours, and not one of Python's."""
    (check, files), rng = PARSERS[parser], random.Random(seed)
    suffix, text = rng.choice(files)
    (path := folder / f"damaged{suffix}").write_bytes(damaged(text, rng).encode())
    try:
        quietly(check, path)
    except ValueError as error:
        assert not re.search(r"unpack|arg is an empty|zero-size|broadcast|shape of", str(error))
        return False
    return True


@pytest.mark.parametrize("parser", PARSERS)
def test_a_damaged_file_is_read_or_refused(parser, tmp_path):
    outcomes = {try_damaged(parser, seed, tmp_path) for seed in range(40)}
    assert outcomes == {True, False}


def written(kind, graph):
    """Return the text of a weighted graph on the vertices from 1."""
    n, m, edges = len(graph), graph.size(), graph.edges(data="weight")
    rows = [f"{u} {v} {weight}" for u, v, weight in edges]
    if kind == ".graph":
        lists = (" ".join(f"{v} {at['weight']}" for v, at in graph[u].items()) for u in graph)
        return "\n".join([f"{n} {m} 1", *lists, ""])
    if kind == ".col":
        return "\n".join([f"p edge {n} {m}", *(f"e {row}" for row in rows)])
    if kind == ".net":
        return "\n".join([f"*Vertices {n}", "*Arcs", *rows, *(f"{v} {u} {w}" for u, v, w in edges)])
    return "\n".join([f"{n} {m}", *rows])


@pytest.mark.parametrize("kind", [".graph", ".col", ".net", ".txt"])
@pytest.mark.parametrize("seed", range(5))
def test_an_answer_marked_valid_holds_for_the_graph_that_was_written(kind, seed, cli, file):
    rng = random.Random(seed)
    n = rng.randint(6, 14)
    graph = nx.gnm_random_graph(n, rng.randint(3, 2 * n), seed)
    graph = nx.convert_node_labels_to_integers(graph, first_label=1)
    nx.set_edge_attributes(graph, {edge: rng.randint(1, 9) for edge in graph.edges}, "weight")
    pins = {node: label for label, node in enumerate(rng.sample(list(graph), 2))}
    pins_file = file("label,node\n" + "".join(f"{b},{a}\n" for a, b in pins.items()))
    path = file(written(kind, graph), f"g{kind}")
    found = json.loads(cli("solve", "partition", path, "--pinned", pins_file, "--json")[1])
    label = dict(zip(map(int, found["nodes"]), found["labels"]))
    side = {node for node in graph if label[node]}
    assert found["valid"] and pins.items() <= label.items() and abs(2 * len(side) - n) <= 1
    assert found["cost"] == nx.cut_size(graph, side, weight="weight")


def test_an_empty_row_or_list_of_answers_is_named(file):
    with pytest.raises(ValueError, match="row 1, column 1: the cell is empty"):
        read("max_cut", file("[[], [1, 2], [2, 3]]", "g.json"))
    with pytest.raises(ValueError, match="holds 0 answers"):
        read_labels(file("[]", "none.json"))
