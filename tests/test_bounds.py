"""Partitions with sizes, absolute bounds, several loads, connected parts and a previous answer."""

import itertools
import json

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import quietly, shipped
from matplotlib.figure import Figure
from torch_geometric.data import Batch, Data
from torch_geometric.loader import ClusterLoader
from torch_geometric.utils import from_networkx

from diconet_geo import DiCoNet, Task, read
from diconet_geo.loader import ClusterData
from diconet_geo.plots import palette


def solve(graph, **arguments):
    return shipped("partition").solve(graph, **arguments)


def grid(rows, columns=None):
    return nx.convert_node_labels_to_integers(nx.grid_2d_graph(rows, columns or rows))


def pieces(graph, labels):
    return [
        nx.number_connected_components(graph.subgraph(np.flatnonzero(labels == part).tolist()))
        for part in range(labels.max() + 1)
    ]


def request(seed, n):
    """Return a graph, and random options that a planted answer meets."""
    rng = np.random.default_rng(seed)
    graph = nx.path_graph(n)
    graph.add_edges_from(nx.gnm_random_graph(n, int(n * rng.uniform(0, 1.5)), seed).edges)
    k = int(rng.integers(2, 4))
    weight = rng.lognormal(2, 1, (n, int(rng.integers(1, 3)))).round()
    held = np.stack([own.sum(0) for own in np.array_split(weight, k)])
    options = {"k": k, "node_weight": weight, "connected": bool(rng.random() < 0.5)}
    options |= {"min_weight": 0.9 * held * rng.integers(2), "max_weight": 1.1 * held}
    if rng.random() < 0.4:
        options |= {"previous": rng.integers(-1, k, n), "move_cost": rng.random(n)}
    if rng.random() < 0.3:
        options["pinned"] = {0: 0}
    return graph, options


def is_feasible(graph, options, labels):
    held = np.stack([options["node_weight"][labels == part].sum(0) for part in range(options["k"])])
    return (
        ((options["min_weight"] <= held) & (held <= options["max_weight"])).all()
        and len(set(labels)) == options["k"]
        and all(labels[v] == label for v, label in options.get("pinned", {}).items())
        and (not options["connected"] or max(pieces(graph, labels)) == 1)
    )


def cost_of(graph, options, labels):
    previous = options.get("previous", labels)
    moves = (options.get("move_cost", 0) * ((previous != labels) & (previous >= 0))).sum()
    return sum(labels[u] != labels[v] for u, v in graph.edges) + moves


@pytest.mark.parametrize("seed", range(16))
def test_any_combination_is_met_and_priced_truly(seed):
    graph, options = request(seed, 40 + 20 * seed)
    found = solve(graph, passes=seed % 3, **options)
    assert found.valid and is_feasible(graph, options, found.labels)
    assert found.cost == pytest.approx(cost_of(graph, options, found.labels))


@pytest.mark.parametrize("seed", range(12))
def test_tiny_instances_are_solved_exactly(seed):
    graph, options = request(seed, 7)
    every = map(np.array, itertools.product(range(options["k"]), repeat=7))
    best = min(cost_of(graph, options, x) for x in every if is_feasible(graph, options, x))
    found = solve(graph, **options)
    assert found.valid and found.cost == pytest.approx(best)


def test_the_twins_meet_the_same_requests(monkeypatch):
    monkeypatch.setenv("DICONET_KERNELS", "0")
    model = DiCoNet.from_pretrained("partition", starts=2, final_rounds=10, cycle_rounds=10)
    requests = [request(seed, 60) for seed in range(4)]
    names = {name for _, options in requests for name in options} - {"node_weight"}
    batch = [from_networkx(graph) for graph, _ in requests]
    for data, (_, options) in zip(batch, requests):
        data.node_weight = torch.from_numpy(options["node_weight"])
    arguments = {name: [options.get(name) for _, options in requests] for name in names}
    for found, (graph, options) in zip(model.solve_batch(batch, **arguments), requests):
        assert found.valid and is_feasible(graph, options, found.labels)


def test_sizes_give_the_number_of_parts_and_their_shares():
    found = solve(grid(40), sizes=[8, 4, 2, 1, 1])
    assert (found.part_weights <= 103 * np.array([8, 4, 2, 1, 1])).all() and found.cost < 125
    assert f"parts weigh {found.part_weights.min():g} to {found.part_weights.max():g}" in repr(
        found
    )


def test_uneven_weights_never_scramble_a_grid():
    weight = np.random.default_rng(0).lognormal(9, 1, 400).round()
    found = [solve(grid(20), k=16, node_weight=weight, seed=seed) for seed in range(4)]
    assert all(each.valid and each.cost < 140 for each in found)


def test_weights_that_only_just_pack_are_packed():
    weight = np.random.default_rng(0).permutation([50, 30, 20] * 12)
    assert solve(grid(6), k=12, imbalance=0, node_weight=weight).part_weights.tolist() == [100] * 12


def test_fractional_weights_are_bounded_as_whole_ones_are():
    found = solve(grid(20), k=4, node_weight=np.full(400, 1 / 400))
    assert np.bincount(found.labels).max() <= 103


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        (nx.path_graph(10), {"k": 9}),
        (nx.path_graph(30), {"k": 29}),
        (grid(10), {"k": 8, "imbalance": 0.5}),
        (grid(10), {"k": 30, "imbalance": 0.9, "connected": True}),
        (grid(10), {"k": 5, "max_weight": 100}),
        (grid(5), {"k": 4, "node_weight": [1, 1] + [0] * 23}),
    ],
)
def test_no_part_is_empty(graph, options):
    found = solve(graph, **options)
    assert found.valid and len(set(found.labels)) == options["k"]
    with pytest.raises(ValueError, match="start is not a valid answer"):
        solve(graph, start=found.labels.clip(1), **options)


def test_one_huge_edge_does_not_drown_the_others():
    graph = grid(16)
    nx.set_edge_attributes(graph, {(0, 1): 1e10}, "weight")
    assert solve(graph).cost == 16


def test_a_part_in_two_pieces_is_not_valid():
    with pytest.raises(ValueError, match="part 0 is in 2 pieces"):
        solve(nx.path_graph(4), connected=True, start=[0, 1, 1, 0])


def test_connected_parts_of_a_tree_are_balanced_by_whole_branches():
    comb = nx.path_graph(40)
    for foot in range(40):
        nx.add_path(comb, [foot, *range(40 + 9 * foot, 49 + 9 * foot)])
    weight = np.r_[np.ones(40), np.repeat([1, 3], 180)]
    found = solve(comb, k=4, connected=True, node_weight=weight, imbalance=0.11, pinned={0: 2})
    assert found.valid and pieces(comb, found.labels) == [1] * 4 and found.labels[0] == 2


@pytest.mark.parametrize("seed", range(3))
def test_connected_parts_join_their_pins_and_respect_islands(seed):
    graph, pins = grid(20), {0: 0, 399: 0, 19: 1, 39: 1}
    found = solve(graph, k=4, connected=True, pinned=pins, seed=seed, passes=1)
    assert found.valid and pieces(graph, found.labels) == [1] * 4
    islands = nx.disjoint_union_all([grid(10, 30), grid(10), grid(10, 20)])
    found = solve(islands, k=6, connected=True, seed=seed)
    assert found.valid and pieces(islands, found.labels) == [1] * 6


def test_repartitioning_moves_little():
    graph, weight = grid(40), 1 + (np.arange(1600) < 160)
    before = solve(graph, k=4)
    found = solve(graph, previous=before, node_weight=weight)
    least = (np.bincount(before.labels, weight) - found.part_weights.max()).clip(0).sum()
    assert found.valid and weight[found.labels != before.labels].sum() < 1.5 * least
    assert (solve(graph, previous=before.labels, move_cost=5).labels == before.labels).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_weight": 3}, "add up to between 0 and 6"),
        ({"min_weight": 5}, "add up to between 10 and inf"),
        ({"min_weight": [5, 1], "max_weight": [4, 9]}, "above max_weight for part 0"),
        ({"max_weight": 8, "node_weight": [9] + [0] * 7}, "row 0 weighs 9"),
        ({"connected": True}, "3 components"),
        ({"connected": True, "k": 3}, "cannot be cut into 3 connected parts"),
        ({"connected": "yes"}, "True or False"),
        ({"sizes": [1, 0]}, "2 positive numbers"),
        ({"sizes": [1, 2], "k": 3}, "3 positive numbers"),
        ({"sizes": [1, 3], "max_weight": 4}, "add up to between 0 and 6"),
        ({"max_weight": "7"}, "must hold numbers"),
        ({"move_cost": 2}, "needs previous"),
        ({"previous": [0] * 7}, "or be 8 of them"),
        ({"previous": [0] * 8, "move_cost": -1}, "move_cost must be"),
        ({"node_weight": np.ones((8, 17))}, "at most 16 loads"),
        ({"node_weight": "people"}, "8 of 8 vertices have no attribute 'people'"),
        ({"edge_weight": True}, "name or False"),
    ],
)
def test_an_impossible_request_says_why(options, message):
    graph = nx.disjoint_union_all([nx.path_graph(6), nx.empty_graph(2)])
    with pytest.raises((ValueError, TypeError), match=message):
        solve(graph, **options)


class Regions(Task):
    parts, imbalance = 3, 0.1

    def sample(self, size, rng):
        return nx.path_graph(size)

    def edge_costs(self, instance):
        return instance.edge_weight


def test_a_users_task_gets_the_options_and_keeps_its_own_attributes():
    model, data = DiCoNet(Regions), from_networkx(grid(12))
    found = model.solve(data, sizes=[2, 1, 1], connected=True)
    assert found.valid and found.part_weights[0] > 60
    data.sizes, data.previous = torch.arange(144), "yesterday"
    assert model.solve(data).part_weights.max() <= 52


def named():
    graph = nx.path_graph("abcdef")
    for place, node in enumerate(graph):
        graph.nodes[node].update(people=[5, 1, 1, 1, 1, 1][place], area=1, lon=place, lat=0.5)
    nx.set_edge_attributes(graph, dict(zip(graph.edges, [7, 1, 9, 1, 1])), "length")
    nx.set_edge_attributes(graph, 3, "weight")
    return graph


def test_weights_by_name_in_every_kind_of_graph(file):
    path = file(json.dumps(nx.adjacency_data(named())), "map.json")
    for graph in named(), from_networkx(named()):
        assert solve(graph, node_weight="people", edge_weight="length").cost == 7
        assert solve(graph, edge_weight=False).cost == 1 and solve(graph).cost == 3
        both = solve(graph, node_weight=["area", "lon"], imbalance=0.2)
        assert both.part_weights.sum(0).tolist() == [6, 15]
    (graph,) = read("partition", path, node_weight="people", edge_weight="length")
    assert solve(graph).cost == 7
    assert shipped("independent_set").solve(named(), node_weight="people").cost == 7
    with pytest.raises(ValueError, match="node_weight must have 1 column"):
        shipped("independent_set").solve(named(), node_weight=["people", "area"])

    table = file("from,to,length,weight\na,b,7,2\nb,c,4,2\n")
    for name, total in ("length", 22), ("weight", 8), (None, 4), (False, 4):
        assert read("max_cut", table, edge_weight=name)[0].edge_weight.sum() == total
    with pytest.raises(ValueError, match="no attribute 'people'"):
        read("partition", table, node_weight="people")


def test_a_batch_may_hold_the_options():
    edges = from_networkx(grid(6)).edge_index
    data = Data(edge_index=edges, num_nodes=36, sizes=torch.tensor([3, 1]), connected=True)
    for found in shipped("partition").solve_batch(Batch.from_data_list([data, data])):
        assert found.part_weights.tolist() == [27, 9]


def test_a_metis_file_with_two_loads(file):
    path = file("4 3 010 2\n1 0 2\n1 0 1 3\n0 1 2 4\n0 1 3\n", "two.graph")
    assert solve(*read("partition", path)).part_weights.tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("suffix", ["csv", "json", "part"])
def test_the_flags(cli, file, tmp_path, suffix):
    path, first = file(json.dumps(nx.adjacency_data(named())), "map.json"), tmp_path / f"a.{suffix}"
    flags = ["solve", "partition", path, "--node-weight", "people", "--connected"]
    picture = ["--columns", "lon,lat", "--plot", tmp_path / "map.png"]
    status, out, _ = cli(*flags, "--sizes", "7,3", "--output", first, *picture)
    assert status == 0 and "parts weigh 3 to 7" in out and "0 0 0 1 1 1" in out
    status, out, _ = cli(*flags, "--previous", first, "--move-cost", 2, "--max-weight", "6,9")
    assert status == 0 and "cost 5," in out and "0 0 1 1 1 1" in out
    assert "cost 7," in cli(*flags, "--min-weight", 5, "--edge-weight", "length")[1]


def test_a_picture_marks_the_cut_and_keeps_many_parts_apart():
    found = solve(grid(12), k=16)
    inner, cut = found.plot(Figure().subplots()).collections[:2]
    assert len(cut.get_segments()) == found.cost == 264 - len(inner.get_segments())
    colors = palette(np.arange(24))[:, :3]
    assert min(np.abs(a - b).sum() for a, b in itertools.combinations(colors, 2)) > 0.3


def test_cluster_data_serves_pygs_loader(tmp_path):
    data = from_networkx(nx.ring_of_cliques(8, 10))
    data.x = torch.arange(80.0)[:, None]
    parts = ClusterData(data, 8, save_dir=tmp_path, log=False)
    assert [part.num_edges for part in parts] == [90] * 8
    (whole,) = ClusterLoader(quietly(ClusterData, data, 8, save_dir=tmp_path), batch_size=8)
    assert whole.num_edges == data.num_edges and whole.x.sum() == data.x.sum()
