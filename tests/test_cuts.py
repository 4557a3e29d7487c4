"""`partition` and `max_cut`: their answers, their constraints and their awkward inputs."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import draw, quietly, shipped
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_scipy_sparse_matrix

from diconet_geo import DiCoNet
from diconet_geo.data.graphs import as_graph
from diconet_geo.ops.edges import Edges
from diconet_geo.ops.segments import Segments

BOTH = pytest.mark.parametrize("name", ["partition", "max_cut"])


def quick(name):
    return DiCoNet.from_pretrained(name, final_rounds=20, final_cycles=1, starts=2, start_size=30)


def cut_of(graph, solution):
    part = solution.to_dict()
    return sum(w for u, v, w in graph.edges(data="weight", default=1) if part[u] != part[v])


def loads(graph, solution):
    return np.bincount(solution.labels, [w for _, w in graph.nodes(data="weight", default=1)])


@BOTH
@pytest.mark.parametrize("seed", range(12))
def test_constraints_hold_after_every_pass_and_costs_are_true(name, seed):
    rng = np.random.default_rng(seed)
    n, k, imbalance = int(rng.integers(30, 160)), int(rng.integers(1, 6)), rng.choice([0, 0.1])
    graph = nx.gnm_random_graph(n, int(n * rng.uniform(0.3, 3)), seed)
    nx.set_edge_attributes(graph, {e: int(rng.integers(-2, 5)) for e in graph.edges}, "weight")
    nx.set_node_attributes(graph, dict(enumerate(rng.integers(3, size=n).tolist())), "weight")
    pinned = {int(v): label % k for label, v in enumerate(rng.permutation(n)[: rng.integers(5)])}
    found = quick(name).solve(graph, k=k, imbalance=imbalance, pinned=pinned, passes=seed % 2)
    total = loads(graph, found).sum()
    assert found.valid and set(found.labels) <= set(range(k))
    assert loads(graph, found).max() <= (1 + imbalance) * math.ceil(total / k)
    assert all(found.labels[v] == label for v, label in pinned.items())
    assert found.cost == cut_of(graph, found)
    assert found.history == sorted(found.history, reverse=name == "partition")


@pytest.mark.parametrize(
    ("name", "graph", "k", "best"),
    [
        ("partition", nx.barbell_graph(30, 0), 2, 1),
        ("partition", nx.ring_of_cliques(5, 12), 5, 5),
        ("partition", nx.path_graph(3000), 2, 1),
        ("partition", nx.disjoint_union_all([nx.cycle_graph(25)] * 4), 4, 0),
        ("partition", nx.star_graph(999), 2, 485),
        ("partition", nx.empty_graph(500), 7, 0),
        ("partition", nx.path_graph(3), 10**9, 2),
        ("partition", nx.empty_graph(1), 2, 0),
        ("partition", nx.empty_graph(0), 2, 0),
        ("max_cut", nx.grid_2d_graph(40, 40), 2, 3120),
        ("max_cut", nx.random_labeled_tree(2000, seed=0), 2, 1999),
        ("max_cut", nx.complete_graph(200), 2, 10000),
        ("max_cut", nx.complete_multipartite_graph(10, 20, 30), 3, 1100),
        ("max_cut", nx.star_graph(999), 2, 999),
        ("max_cut", nx.complete_graph(4), 10**9, 6),
    ],
)
def test_graphs_whose_optimum_is_known(name, graph, k, best):
    found = shipped(name).solve(graph, k=k)
    assert found.valid and found.cost == best == cut_of(graph, found)


def test_passes_straighten_the_cut_of_a_grid():
    found = shipped("partition").solve(nx.grid_2d_graph(20, 60), passes=4)
    assert found.history[0] <= 22 and found.cost == 20


def test_small_signed_graphs_against_every_labelling():
    rng, labellings = np.random.default_rng(0), np.array(list(itertools.product((0, 1), repeat=12)))
    graphs = [nx.gnp_random_graph(12, 0.5, seed) for seed in range(10)]
    for graph in graphs:
        nx.set_edge_attributes(graph, {edge: rng.normal() for edge in graph.edges}, "weight")
    for graph, found in zip(graphs, shipped("max_cut").solve_batch(graphs, passes=2)):
        cuts = sum(
            w * (labellings[:, u] != labellings[:, v]) for u, v, w in graph.edges(data="weight")
        )
        assert found.cost == pytest.approx(cuts.max())


@BOTH
def test_units_and_zero_weights_do_no_harm(name):
    graph = as_graph(nx.triangular_lattice_graph(8, 16))
    found = []
    for unit in (1, 2.0**-600, 2.0**600, 0):
        scaled = Data(edge_index=graph.edge_index, edge_weight=graph.edge_weight * unit)
        found.append(quick(name).solve(scaled, k=3))
    assert all(each.valid for each in found) and found[3].cost == 0
    assert found[0].labels.tolist() == found[1].labels.tolist() == found[2].labels.tolist()


def test_pins_in_every_form():
    model, graph = quick("partition"), nx.path_graph("abcdef")
    pins = [1, -1, -1, -1, -1, 0]
    for pinned in ({"a": 1, "f": 0}, pins, np.array(pins), torch.tensor(pins)):
        assert model.solve(graph, pinned=pinned).labels.tolist() == [1, 1, 1, 0, 0, 0]
    data = Data(edge_index=as_graph(graph).edge_index, pinned=torch.tensor(pins), num_nodes=6)
    for found in (
        model.solve_batch(Batch.from_data_list([data, data])),
        model.solve_batch([graph, graph], pinned=[{"a": 1}, {"f": 0}]),
    ):
        assert [each.labels[0] for each in found] == [1, 1]


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        ([1, 1, 1, 9], {}, "row 3 weighs 9, and a part may hold only 6"),
        ([1, 1, 1, -1], {}, "node_weight must hold 4 finite numbers, 0 or more"),
        ([1] * 4, {"pinned": [0, 0, 0, -1]}, "pinned to label 0 weigh 3"),
        ([1] * 4, {"pinned": {0: 2}}, "from 0 to 1, found 2"),
        ([1] * 4, {"pinned": {"x": 1}}, "names 'x'"),
        ([1] * 4, {"pinned": [0, 1]}, "or be 4 of them"),
        ([1] * 4, {"imbalance": -0.1}, "imbalance must be"),
        ([1] * 4, {"k": 0}, "k must be"),
    ],
)
def test_impossible_constraints_say_why(weights, options, message):
    graph = nx.path_graph(4)
    nx.set_node_attributes(graph, dict(enumerate(weights)), "weight")
    with pytest.raises((ValueError, TypeError), match=message):
        shipped("partition").solve(graph, **options)


def test_weights_that_cannot_be_packed_are_not_called_valid():
    graph = nx.path_graph(3)
    nx.set_node_attributes(graph, 4, "weight")
    found = quietly(shipped("partition").solve, graph)
    assert found.problem == "a part weighs 8, and may hold only 6"


@BOTH
def test_the_hierarchy_keeps_the_graphs_weight_and_pools_embeddings(name):
    found = quick(name).solve(nx.grid_2d_graph(15, 15))
    hierarchy, (u, v) = found.hierarchy, found.instance.edge_index
    for level in range(1, hierarchy.depth):
        cluster, coarse = hierarchy.cluster(level), hierarchy.at_level(level)
        assert coarse.edge_weight.sum() == (cluster[u] != cluster[v]).sum()
        assert coarse.x.std(0).min() > 0 and coarse.count.sum() == 225


def test_components_match_scipys():
    for seed in range(5):
        index = as_graph(nx.gnm_random_graph(300, 170 + 40 * seed, seed)).edge_index
        ours = Edges(Segments.of(index[0].contiguous(), 300), index[1]).components()
        theirs = connected_components(to_scipy_sparse_matrix(index, num_nodes=300))[1]
        assert ours.unique(return_inverse=True)[1].tolist() == theirs.tolist()


@BOTH
def test_training_and_the_hierarchy_each_earn_something(name):
    model = DiCoNet.from_pretrained(name, starts=1)
    graphs = draw(model, *[700] * 30)

    def cost(model):
        return model.task.sense * np.log([s.cost for s in model.solve_batch(graphs)]).mean()

    trained = cost(model)
    model.engine.split.hand_set()
    model.engine.merge.network.hand_set()
    assert trained < cost(model)
    if name == "partition":
        assert trained < cost(DiCoNet.from_pretrained(name, starts=1, levels=0))


def test_a_short_run_mends_weights_that_do_nothing():
    small = {"min_size": 60, "max_size": 60, "batch_size": 4, "levels": 0, "final_rounds": 0}
    model = DiCoNet("max_cut", mutation=0.1, starts=1, training_rounds=10, final_cycles=0, **small)
    graphs = draw(model, *[80] * 20)
    with torch.no_grad():
        for weight in model.engine.split.parameters():
            weight.mul_(0.02)
    before = sum(each.cost for each in model.solve_batch(graphs))
    model.fit(draw(model, 60, 61, 62, 63), steps=12, lr=0.005, progress=False)
    gain = model.task.sense * (before - sum(each.cost for each in model.solve_batch(graphs)))
    assert gain > 0.15 * abs(before)


@pytest.mark.parametrize(("seed", "n"), [(0, 1000), (1, 600), (8, 600)])
def test_no_single_flip_improves_the_cut_of_a_dense_graph(seed, n):
    weights = np.triu(np.random.default_rng(seed).normal(size=(n, n)), 1)
    side = 2 * shipped("max_cut").solve(csr_array(weights + weights.T)).labels - 1
    assert (side * ((weights + weights.T) @ side)).max() <= 0
