"""Hypergraphs in `partition`."""

import itertools

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import shipped
from torch_geometric.data import Batch
from torch_geometric.data.hypergraph_data import HyperGraphData

from diconet_geo import DiCoNet, LimitError, read
from diconet_geo.tasks.cuts import netlist


def hypergraph(nets, **attributes):
    pins = [(vertex, number) for number, net in enumerate(nets) for vertex in net]
    return HyperGraphData(edge_index=torch.tensor(pins).T, **attributes)


def random_nets(n, seed):
    rng = np.random.default_rng(seed)
    nets = [rng.integers(n, size=rng.integers(1, 6)).tolist() for _ in range(n)]
    return nets, rng.integers(0, 5, n)


def cost_of(nets, weight, labels, metric):
    spans = np.array([len({labels[vertex] for vertex in net}) - 1 for net in nets])
    return weight @ (spans if metric == "km1" else spans > 0)


@pytest.mark.parametrize("metric", ["cut", "km1"])
@pytest.mark.parametrize("kernels", "10")
def test_costs_are_true_and_constraints_hold(metric, kernels, monkeypatch):
    monkeypatch.setenv("DICONET_KERNELS", kernels)
    model = DiCoNet.from_pretrained("partition", starts=2, start_size=40, net_passes=1)
    nets, weight = random_nets(150, 0)
    sizes = torch.arange(150) % 3
    given = hypergraph(nets, edge_weight=torch.from_numpy(weight), node_weight=sizes)
    found = model.solve(given, k=3, metric=metric, pinned={0: 2, 5: 1})
    assert found.valid and found.labels[[0, 5]].tolist() == [2, 1]
    assert np.bincount(found.labels, sizes).max() <= 51
    assert found.cost == cost_of(nets, weight, found.labels, metric)
    assert found.cost < 0.4 * cost_of(nets, weight, np.arange(150) % 3, metric)


@pytest.mark.parametrize("metric", ["cut", "km1"])
def test_tiny_ones_are_solved_exactly(metric):
    nets, weight = random_nets(7, 1)
    given = hypergraph(nets, edge_weight=torch.from_numpy(weight), num_nodes=7)
    every = [x for x in itertools.product(range(3), repeat=7) if np.bincount(x).max() <= 3]
    found = shipped("partition").solve(given, k=3, metric=metric)
    assert found.cost == min(cost_of(nets, weight, labels, metric) for labels in every)


def test_one_large_net_is_cut_rather_than_many_small_ones():
    """As a clique, the large net would pull every other vertex to one side."""
    rings = [
        [side + v, side + (v + step) % 40] for side in (0, 40) for v in range(40) for step in (1, 2)
    ]
    given = hypergraph([*rings, range(0, 80, 2)], edge_weight=torch.tensor([1] * 160 + [5]))
    found = shipped("partition").solve(given, connected=True)
    assert found.valid and found.cost == 5


def test_batches_training_and_other_tasks():
    rng, model = np.random.default_rng(0), DiCoNet.from_pretrained("partition", rollouts=2)
    circuits = [netlist(n, rng) for n in (90, 200)]
    alone = [model.solve(each).cost for each in circuits]
    assert [each.cost for each in model.solve_batch(Batch.from_data_list(circuits))] == alone
    assert model.solve_batch([circuits[0], nx.barbell_graph(20, 0)])[1].cost == 1
    assert model.loss(circuits, details=True).cost >= np.mean(alone) / 2
    with pytest.raises(TypeError, match="max_cut takes graphs"):
        shipped("max_cut").solve(circuits[0])
    with pytest.raises(LimitError, match="edges"):
        model.solve(circuits[0], limits={"edges": 50})
    with pytest.raises(ValueError, match="metric must be cut or km1"):
        model.solve(circuits[0], metric="soed")


@pytest.mark.parametrize(
    ("text", "cost", "heaviest"),
    [
        ("3 4\n1 2\n2 3 4\n3 4\n", 1, 2),
        ("% a remark\r\n3 4 1\r\n9 1 2\r\n\r\n7 2 3 4\r\n8 3 4 \r\n", 7, 2),
        ("3 4 10\n1 2\n2 3 4\n3 4\n3\n1\n1\n1\n", 1, 3),
        ("3 4 11\n9 1 2\n7 2 3 4\n8 3 4\n3\n1\n1\n1\n", 9, 3),
    ],
)
def test_hmetis_files(text, cost, heaviest, file, cli):
    found = shipped("partition").solve(*read("partition", path := file(text, "circuit.hgr")))
    assert (found.cost, found.part_weights.max()) == (cost, heaviest)
    status, out, _ = cli("solve", "partition", path, "--metric", "km1", "--output", f"{path}.csv")
    assert status == 0 and f"cost {cost}," in out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must start with"),
        ("2 3 100\n1 2\n2 3\n", "must start with"),
        ("3 3\n1 2\n2 3\n", "3 hyperedges, but 2 lines"),
        ("2 3\n0 1\n1 2\n", "line 2: vertices must be from 1 to 3, found 0"),
        ("2 3 1\n5\n1 2 3\n", "line 2: expected a hyperedge's weight"),
        ("1 2 10\n1 2\n1\n1 1\n", "line 4: expected one vertex weight"),
        ("1 2\n1 x\n", "line 2: expected numbers"),
        ("1 99999999999\n1 2\n", "limit on elements"),
    ],
)
def test_a_faulty_hmetis_file_says_where(text, message, file):
    with pytest.raises(ValueError, match=message):
        read("partition", file(text, "circuit.hgr"))


def test_a_hypergraph_has_a_band_of_its_own():
    given = netlist(600, np.random.default_rng(0))
    usual, same, wider = (
        DiCoNet.from_pretrained("partition", **settings).solve(given).stats["split_scores"]
        for settings in ({}, {"band": 4}, {"net_band": 4})
    )
    assert usual == same < wider
