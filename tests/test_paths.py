"""Shortest paths, against SciPy's Dijkstra."""

import io
import json
import tracemalloc
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import dijkstra
from torch_geometric.data import Data
from torch_geometric.transforms import ToSparseTensor

from diconet_geo import LimitError, paths
from diconet_geo.paths import ShortestPaths
from diconet_geo.tasks.cuts import power_law, uniform
from diconet_geo.tasks.dissection import streets

INF = np.inf


def random_roads(seed):
    """One-way and two-way roads in several pieces, with loops, repeats and lengths of zero."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 90)) if seed % 4 else 1200
    ends = [streets(n, rng), uniform(n, 3, rng), power_law(n, 4, rng), streets(n, rng)][seed % 4]
    ends = np.hstack([ends, ends[::-1, rng.random(ends.shape[1]) < 0.8], ends[:, ::7], [[1], [1]]])
    lengths = rng.integers(0, 9, ends.shape[1]) * (1.0 if seed % 2 == 0 else rng.random() + 0.1)
    return sp.coo_array((lengths, tuple(ends)), (n, n))


def shortest_edges(roads):
    dense = np.full(roads.shape, INF)
    np.minimum.at(dense, roads.coords, roads.data)
    return dense


def by_scipy(roads):
    dense = shortest_edges(roads)
    return dijkstra(sp.csr_array((dense[dense < INF], np.nonzero(dense < INF)), dense.shape))


@pytest.mark.parametrize("seed", range(12))
def test_distances_tables_and_paths_equal_dijkstras(seed):
    graph, rng = random_roads(seed), np.random.default_rng(seed)
    n, exact, edge = graph.shape[0], by_scipy(graph), shortest_edges(graph)
    roads = ShortestPaths(graph, order=rng.permutation(n) if seed % 4 == 3 else None)
    sources, targets = rng.integers(n, size=(2, 150))
    rounding = 1e-14 * (seed % 2)  # whole lengths add up exactly
    for found, expected in [
        (roads.table(sources, range(n)), exact[sources]),
        (roads.table(targets), exact[np.ix_(targets, targets)]),
        (roads.distance(sources, targets), exact[sources, targets]),
        (roads.distance(0, targets), exact[0, targets]),
    ]:
        np.testing.assert_allclose(found, expected, rtol=rounding)
    for source, target in zip(sources, targets):
        path = roads.path(source, target)
        if exact[source, target] == INF:
            assert path == []
        else:
            assert (path[0], path[-1]) == (source, target) and len({*path}) == len(path)
            assert sum(edge[leg] for leg in pairwise(path)) == pytest.approx(exact[source, target])


def test_blocks_do_not_change_answers(monkeypatch):
    monkeypatch.setattr(paths, "_BLOCK", 7)
    exact, roads = by_scipy(graph := random_roads(2)), ShortestPaths(graph)
    every = np.arange(len(exact))
    assert (roads.table(every) == exact).all()
    assert (roads.distance(every, every[::-1]) == exact[every, every[::-1]]).all()


def test_new_weights_keep_the_order_and_leave_the_old_index_alone():
    graph = random_roads(0)
    roads, stops = ShortestPaths(graph), np.arange(0, 1200, 17)
    slower = graph.copy()
    slower.data = np.random.default_rng(0).choice([0, 1, 5, 40, INF], graph.nnz)
    for given in slower.data, slower.data.tolist(), torch.tensor(slower.data), slower:
        changed = roads.with_weights(given)
        assert changed.order is roads.order
        assert (changed.table(stops) == by_scipy(slower)[np.ix_(stops, stops)]).all()
    assert (roads.table(stops) == by_scipy(graph)[np.ix_(stops, stops)]).all()
    with pytest.raises(ValueError, match="needs one real length"):
        roads.with_weights([1, 2])
    with pytest.raises(ValueError, match="from 'a' to 'c' is new"):
        ShortestPaths(nx.Graph(["ab", "cd"])).with_weights(nx.Graph(["ac"]))


def test_every_kind_of_graph_is_directed_and_keeps_the_shortest_of_parallel_roads():
    ends, minutes = torch.tensor([[0, 0, 1, 2], [1, 1, 2, 2]]), torch.tensor([5.0, 2, 0, 1])
    expected = [[0, 2, 2], [INF, 0, 0], [INF, INF, 0]]
    named = nx.MultiDiGraph()
    named.add_weighted_edges_from(zip(*ends.tolist(), minutes.tolist()), "minutes")
    matrix = sp.coo_array((minutes.numpy(), tuple(ends.numpy())), (3, 3))
    simple = Data(edge_index=ends[:, 1:], edge_weight=minutes[1:], num_nodes=3)
    for roads in [
        ShortestPaths(matrix),
        ShortestPaths(sp.csr_matrix((minutes[1:].numpy(), tuple(ends[:, 1:].numpy())))),
        ShortestPaths(named, edge_weight="minutes"),
        ShortestPaths(Data(edge_index=ends, edge_attr=minutes[:, None], num_nodes=3)),
        ShortestPaths(Data(edge_index=ends, minutes=minutes, num_nodes=3), edge_weight="minutes"),
        ShortestPaths(ToSparseTensor()(simple)),
    ]:
        assert roads.table([0, 1, 2]).tolist() == expected
    assert ShortestPaths(named, edge_weight=False).distance(0, 2) == 2
    assert ShortestPaths(matrix, two_way=True).distance(2, 0) == 2
    assert ShortestPaths(nx.Graph(named), edge_weight="minutes").distance(2, 0) == 2
    assert matrix.nnz == 4
    for unnamed in named, Data(edge_index=ends, minutes=minutes, num_nodes=3):
        with pytest.raises(ValueError, match=r"edge_weight= names the lengths among \['minutes'\]"):
            ShortestPaths(unnamed)


def test_nodes_keep_their_names_also_through_a_file(tmp_path):
    graph = nx.grid_2d_graph(4, 4)
    graph.add_edges_from([("depot", (0, 0)), ("depot", np.int64(7))])
    ShortestPaths(graph).save(tmp_path / "city.safetensors")
    for roads in ShortestPaths(graph), ShortestPaths.load(tmp_path / "city.safetensors"):
        assert roads.distance((3, 3), "depot") == 7 and type(roads.distance(7, 7)) is float
        assert roads.path(7, (0, 2)) == [7, "depot", (0, 0), (0, 1), (0, 2)]
        assert roads.table(pd.Series([(1, 1), "depot"]), [7]).tolist() == [[4], [1]]
        assert roads.path(7, 7) == [7] and roads.table([]).shape == (0, 0)
    (tmp_path / "cut").write_bytes((tmp_path / "city.safetensors").read_bytes()[:-9])
    with pytest.raises(ValueError, match="damaged"):
        ShortestPaths.load(tmp_path / "cut")
    with pytest.raises(TypeError, match="can be saved as nodes"):
        ShortestPaths(nx.empty_graph([frozenset()])).save(tmp_path / "never")
    assert not (tmp_path / "never").exists()


@pytest.mark.parametrize("length", [-1, np.nan, None, "far"])
def test_a_bad_length_names_its_edge(length):
    graph = nx.DiGraph([("a", "b", {"weight": 1}), ("b", "c", {"weight": length})])
    with pytest.raises(ValueError, match="the edge from 'b' to 'c' needs a length of 0 or more"):
        ShortestPaths(graph)
    with pytest.raises(ValueError, match="the edge from 'b' to 'c'"):
        ShortestPaths(graph, False).with_weights([1, length])


def test_other_bad_input_names_its_cause():
    roads = ShortestPaths(sp.eye_array(3, k=1))
    for node in -1, 3, "1", 0.5:
        for ask in roads.distance, roads.path, lambda a, b: roads.table([a, b]):
            with pytest.raises(ValueError, match=f"no node {node!r}"):
                ask(0, node)
    for graph in np.eye(3), sp.eye_array(2, 3):
        with pytest.raises(TypeError, match="square SciPy sparse matrix"):
            ShortestPaths(graph)
    with pytest.raises(ValueError, match="each row from 0 to 2 once"):
        ShortestPaths(sp.eye_array(3), order=[0, 0, 1])
    assert ShortestPaths(nx.DiGraph()).table([]).size == 0


def test_an_index_past_the_limit_is_refused_before_its_memory_is_taken():
    star, hub_first = nx.star_graph(30_000), range(30_001)  # this order fills in every pair
    tracemalloc.start()
    with pytest.raises(LimitError, match=r"no small separators.*edges is 100,000,000"):
        ShortestPaths(star, order=hub_first)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    tangle = nx.random_regular_graph(6, 1000, seed=0)
    for limits in {"edges": 10_000}, {"work": 50_000}:
        with pytest.raises(LimitError, match="no small separators"):
            ShortestPaths(tangle, limits=limits)


ROADS = "from,to,minutes\nA,B,4\nB,A,1\nB,C,2\nB,C,9\nC,=D,1.5\n=D,A,3\nE,A,1\n"


def test_the_command_writes_a_table_that_solve_reads(cli, file, tmp_path):
    roads, output = file(ROADS, "roads.csv"), tmp_path / "minutes.csv"
    stops = file("name;node;demand\nyard;A;0\nmill;C;2\nshop;=D;3\n", "stops.csv")
    command = "paths", roads, "--stops", stops, "--output", output, "--edge-weight", "minutes"
    status, _, bars = cli(*command)
    assert status == 0 and "table" in bars
    table = pd.read_csv(io.StringIO(output.read_text()), index_col=0)
    assert table.index.tolist() == ["A", "C", "'=D"]
    assert table.to_numpy().tolist() == [[0, 6, 7.5, 0], [4.5, 0, 1.5, 2], [3, 9, 0, 3]]
    solve = "solve", "cvrp", output, "--metric", "precomputed", "--capacity", 5, "--json"
    assert json.loads(cli(*solve)[1])["cost"] == 10.5

    file("A\nE\nC\nE\n", "stops.csv")
    assert "no way from 'A' to 'E'" in cli(*command)[2]
    assert "no way" not in cli(*command, "--two-way")[2]
    tour = json.loads(cli("solve", "tsp", output, "--metric", "precomputed", "--json")[1])
    assert tour["cost"] == 8


@pytest.mark.parametrize(
    ("roads", "stops", "message"),
    [
        (ROADS, "node\nA\n", "roads.csv: name the column of lengths"),
        ("from,to,weight\nA,B,-1\n", "node\nA\n", "from 'A' to 'B' needs a length"),
        (
            "from,to,weight\nA,B,1\n",
            "node\nA\nZ\n",
            "stops.csv: no road starts or ends at the stop 'Z'",
        ),
        ("from,to,weight\nA,B,1\n", "x,y\n1,2\n", "needs a column named node"),
    ],
)
def test_the_command_refuses_bad_input(roads, stops, message, cli, file, tmp_path):
    files = file(roads, "roads.csv"), "--stops", file(stops, "stops.csv")
    status, _, errors = cli("paths", *files, "--output", tmp_path / "out.csv")
    assert status == 2 and message in errors and not (tmp_path / "out.csv").exists()
