"""The searches over independent sets give what they promise."""

import networkx as nx
import pytest
import torch
from conftest import shipped

from diconet_geo import DiCoNet
from diconet_geo.data.graphs import as_graph
from diconet_geo.engines.sets.coloring import largest_first
from diconet_geo.engines.sets.independent_set import claim
from diconet_geo.engines.sets.shared import BY_CLIQUE, BY_EDGES, OUT
from diconet_geo.engines.sets.tabu_search import set_counts, tabu_search


def packed(model, *graphs):
    seen = [model.task.elements(as_graph(graph)) for graph in graphs]
    return model.engine.begin(seen, 2**40 * torch.arange(len(seen))).batch


def both_ways(monkeypatch, operation):
    monkeypatch.setenv("DICONET_KERNELS", "1")
    compiled = operation()
    monkeypatch.setenv("DICONET_KERNELS", "0")
    return compiled, operation()


def clashes(batch, labels):
    source, target = labels[batch.edges.index]
    return int(((source == target) & (source != OUT)).sum())


@pytest.mark.parametrize(("width", "measure"), [(16, BY_EDGES), (20, BY_CLIQUE)])
def test_colouring_afresh_and_from_old_colours(width, measure):
    model = DiCoNet("coloring", width=width)
    dense, sparse = nx.gnp_random_graph(70, 0.6, 1), nx.gnp_random_graph(300, 0.015, 2)
    batch = packed(model, dense, sparse, nx.empty_graph(1), nx.complete_graph(40))
    weights, tries, old = model.engine.split.grow.weights(), torch.tensor([3, 2, 1, 2]), None
    graphs = batch.edges, batch.instances
    for _ in range(2):
        old, _ = largest_first(*graphs, weights, tries, measure, batch.seed, old)
        assert not clashes(batch, old) and set_counts(old, batch.instances)[2:].tolist() == [1, 40]
        around = batch.edges.sum(torch.nn.functional.one_hot(old).float()) > 0
        assert (around | (torch.arange(40) >= old[:, None])).all()  # each colour is maximal


@pytest.mark.parametrize("task", ["coloring", "independent_set"])
def test_sequential_searches_are_the_same_on_any_device(monkeypatch, task):
    graph = nx.gnp_random_graph(800, 0.01, 0)
    start = None if task == "coloring" else [0]
    found = both_ways(monkeypatch, lambda: shipped(task).solve(graph, start=start, passes=1))
    assert found[0].answer.tolist() == found[1].answer.tolist()


@pytest.mark.parametrize("is_weighted", [False, True])
def test_tabu_search(is_weighted):
    model = DiCoNet("coloring", width=20)
    graphs = [nx.gnp_random_graph(n, p, n) for n, p in ((20, 0.6), (50, 0.2), (9, 0.5), (5, 0))]
    batch = packed(model, *graphs, nx.complete_graph(6))
    generator = torch.Generator().manual_seed(0)
    weight = (
        8 * torch.rand(batch.instances.total, generator=generator) ** 4 if is_weighted else None
    )
    start, sets = torch.full_like(batch.instances.index, OUT), torch.tensor([3, 1, 0, 2, 2])
    weights = model.engine.split.exchange.weights()
    kernel = tabu_search(batch.edges, batch.instances, weights, start, sets, 40, batch.seed, weight)
    assert not clashes(batch, kernel.last) and not clashes(batch, kernel.best)
    assert batch.instances.sum(kernel.best != OUT)[2:4].tolist() == [0, 5]


@pytest.mark.parametrize("is_trained", [False, True])
def test_claiming(monkeypatch, is_trained):
    model = shipped("independent_set") if is_trained else DiCoNet("independent_set", width=20)
    graphs = [nx.gnp_random_graph(n, p, n) for n, p in ((40, 0.3), (150, 0.03), (1, 0), (7, 1))]
    batch, weights = packed(model, *graphs), model.engine.split.grow
    weight = torch.rand(batch.instances.total, generator=torch.Generator().manual_seed(0))
    kernel, reference = both_ways(
        monkeypatch, lambda: claim(batch.edges, batch.instances, weights, weight, 12, batch.seed)
    )
    torch.testing.assert_close(kernel, reference)
    taken = kernel[0]
    assert torch.equal(batch.edges.sum(taken.float().unsqueeze(1))[:, 0] == 0, taken)
