"""Users' own tasks and networks."""

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import probed
from torch_geometric.data import Data
from torch_geometric.nn import GraphConv

from diconet_geo import DiCoNet, Task


class Sections(Task):
    parts = "k"
    balanced = True

    def sample(self, size, rng):
        graph = nx.gnp_random_graph(size, 0.3, int(rng.integers(99)))
        nx.set_edge_attributes(graph, {edge: rng.random() for edge in graph.edges}, "weight")
        return graph

    def cost(self, instance, labels):
        u, v = instance.edge_index
        return instance.edge_weight[labels[u] != labels[v]].sum() / 2


class Conv(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv, self.seen = GraphConv(channels, 1), []

    def forward(self, x, cell, edge_index, edge_attr):
        self.seen.append((cell, edge_index, edge_attr))
        return self.conv(x, edge_index, edge_attr[:, 0])


class Relation(torch.nn.Linear):
    def __init__(self, channels):
        super().__init__(channels, 1)

    def forward(self, x, cell):
        return super().forward(x)


@pytest.mark.parametrize("k", [1, 2, 3, 7, 30])
def test_balanced_parts_and_weighted_costs(k):
    graph = Sections().sample(23, np.random.default_rng(0))
    solution = DiCoNet(probed(Sections)).solve(graph, k=k, samples=2)
    assert solution.valid and np.ptp(np.bincount(solution.labels, minlength=k)) <= 1
    part = solution.to_dict()
    cut = sum(w for u, v, w in graph.edges(data="weight") if part[u] != part[v])
    assert solution.cost == pytest.approx(cut)


def test_edge_weights_reach_the_built_in_network():
    model, rng = DiCoNet(probed(Sections), rounds=2), np.random.default_rng(0)
    graph = model.task.sample(200, rng)
    heavy = graph.copy()
    nx.set_edge_attributes(heavy, {edge: rng.random() ** 9 for edge in graph.edges}, "weight")
    a, b, c = (each.labels for each in model.solve_batch([graph, graph, heavy], k=2))
    assert (a == b).all() and (a != c).any()


def test_a_pyg_layer_as_the_split_sees_edges_within_cells_only(tmp_path):
    model = DiCoNet(probed(Sections), "bisection", split=Conv, batch_size=2, rounds=2)
    model.fit(steps=2, k=4, progress=False)
    assert model.engine.split.conv.lin_rel.weight.grad.abs().sum() > 0
    for cell, (u, v), attr in model.engine.split.seen:
        assert (cell[u] == cell[v]).all() and attr.shape == (len(u), 1) and attr.std() > 0
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="pass task=Sections, split=Conv"):
        DiCoNet.from_pretrained(tmp_path)
    loaded, graph = DiCoNet.from_pretrained(tmp_path, Sections, Conv), nx.cycle_graph(9)
    assert (loaded.solve(graph, k=3).labels == model.solve(graph, k=3).labels).all()


def test_a_users_network_as_the_merge():
    model = DiCoNet("sorting", "mergesort", merge=Relation)
    model.loss([np.arange(9.0)]).backward()
    assert model.engine.merge.relation.weight.grad.abs().sum() > 0


def test_vertex_and_edge_features_reach_the_cost():
    class Featured(Task):
        parts = 2

        def sample(self, size, rng):
            edges = torch.stack([torch.arange(size - 1), torch.arange(1, size)])
            return Data(torch.rand(size, 3), edges, torch.ones(size - 1, 2), bonus=5)

        def cost(self, instance, labels):
            return instance.x.shape[1] + instance.edge_attr.sum() + instance.bonus

    model = DiCoNet(Featured())
    assert model.solve(model.task.sample(4, None)).cost == 3 + 12 + 5
    with pytest.raises(ValueError, match="x must have 3 columns"):
        model.solve(nx.path_graph(3))


def test_an_unordered_selection_is_learnt():
    class Extremes(Task):
        def sample(self, size, rng):
            return rng.random(size)

        def target(self, instance):
            return sorted({int(instance.x.argmin()), int(instance.x.argmax())})

    model = DiCoNet(Extremes(), batch_size=8, max_size=24)
    model.fit(steps=120, lr=0.02, progress=False)
    assert model.evaluate(sizes=[300], controls=0)[0]["exact"] >= 0.9


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"parts": 2}, "must define target.*or both parts and cost"),
        ({"parts": 0, "cost": lambda *_: 0}, "parts must be a whole number"),
        ({"parts": 2, "cost": lambda *_: float("nan")}, "cost returned NaN"),
        ({"parts": 2, "cost": lambda *_: float("inf")}, "large finite penalty"),
        ({"parts": 2, "cost": lambda _, x, labels: labels}, "cost must return one number"),
        ({"target": lambda _, data: data.x[:, 0] > 0.5}, "flatnonzero"),
        ({"target": lambda *_: [0, 0]}, "distinct indices"),
        ({"target": lambda *_: [0], "sample": Task.sample}, "must define sample"),
        ({"target": lambda *_: [0], "sample": lambda *_: np.ones((2, 2, 2))}, "sample returns"),
        ({"target": lambda *_: [0], "features": lambda _, c: c.values[:, 0]}, "features must"),
    ],
)
def test_a_wrong_declaration_says_what_to_change(members, message):
    task = type("Wrong", (Task,), {"sample": lambda _, n, rng: rng.random((n, 2)), **members})
    with pytest.raises((ValueError, TypeError), match=message):
        DiCoNet(task).fit(steps=1, progress=False)
