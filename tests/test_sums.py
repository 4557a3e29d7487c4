"""Users' graph costs: declared as sums, found to be sums, or neither."""

import copy
import pickle

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import probed, same_weights, shipped
from released_tasks import Districts, Split
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Task, nn
from diconet_geo.data.instances import as_instance
from diconet_geo.limits import Limits


class Labelling(Task):
    parts = 3

    def sample(self, size, rng):
        edges = torch.from_numpy(
            np.stack(np.triu(rng.random((size, size)) < 4 / size, 1).nonzero())
        )
        weight = torch.from_numpy(rng.random(edges.shape[1]))
        return Data(torch.from_numpy(rng.random((size, 3))), edges, edge_weight=weight)


def is_cut(instance, labels):
    u, v = instance.edge_index
    return labels[u] != labels[v]


def cut(instance, labels):
    return instance.edge_weight[is_cut(instance, labels)].sum() / 2


def apart(instance):
    u, v = instance.edge_index
    return (instance.x[u] - instance.x[v]).norm(dim=1)


def own(x, labels):
    return x.gather(1, labels[:, None]).sum()


def with_cost(cost, **members):
    return type("Own", (Labelling,), {"cost": lambda _, *both: cost(*both), **members})()


SUMS = {
    "weights": (cut, 0.9999),
    "float32": (lambda g, y: (g.edge_weight.float() * is_cut(g, y)).sum() + 100, 0.9999),
    "edges within parts": (lambda g, y: (~is_cut(g, y)).sum(), 0.9999),
    "a share of the whole": (lambda g, y: cut(g, y) / g.edge_weight.sum(), 0.9999),
    "vertex terms": (lambda g, y: own(g.x, y) + 0.3 * cut(g, y), 0.9999),
    "distance from a level": (lambda g, y: ((g.x[:, 0] - y / 2) ** 2).sum() + cut(g, y), 0.9999),
    "similar ends": (lambda g, y: (-3 * apart(g) ** 2).exp()[is_cut(g, y)].sum(), 0.99),
    "curved vertex terms": (lambda g, y: own((7 * g.x).sin(), y) + cut(g, y), 0.95),
}


@pytest.mark.parametrize("name", SUMS)
def test_the_terms_of_a_plain_cost_predict_it_on_a_larger_graph(name):
    (cost, agreement), rng = SUMS[name], np.random.default_rng(1)
    task = with_cost(cost)
    graph = as_instance(task, task.sample(300, rng), {}, Limits())
    edge_cost, node_cost = task.cost_sum(graph)
    said, true = [], []
    for labels in torch.from_numpy(rng.integers(3, size=(30, 300))):
        nodes = 0 if node_cost is None else node_cost[np.arange(300), labels].sum()
        said.append(edge_cost[is_cut(graph, labels)].sum() / 2 + nodes)
        true.append(float(cost(graph, labels)))
    assert np.corrcoef(said, true)[0, 1] > agreement


def test_vertex_terms_are_measured_for_each_number_of_parts():
    def cost(graph, labels):
        return ((graph.x[:, 0] * (graph.k - 1) - labels) ** 2).sum() + 1e-3 * cut(graph, labels)

    model = DiCoNet(with_cost(cost, parts="k"))
    graph = model.task.sample(60, np.random.default_rng(0))
    for k in (2, 5):
        assert (
            model.solve(graph, k=k).labels == (graph.x[:, 0].numpy() * (k - 1)).round()
        ).mean() > 0.95


def picky(graph, labels):
    assert labels.bincount().max() - labels.bincount().min() <= 1
    return cut(graph, labels)


@pytest.mark.parametrize(
    ("cost", "members", "way"),
    [
        (cut, {}, "multilevel labelling: the cost is a sum over edges and vertices, as measured"),
        (lambda g, y: cut(g, y) + y.bincount().max(), {}, "rewards: the cost is not a sum"),
        (lambda g, y: cut(g, y) / (y == 0).sum().clamp(min=1), {}, "the cost is not a sum"),
        (lambda g, y: cut(g, y) + (y * torch.arange(len(y)).sin()).sum(), {}, "do not follow"),
        (picky, {"balanced": True}, "probing the cost raised AssertionError"),
        (cut, {"feedback": lambda *args: Task.feedback(*args)}, "the task defines feedback"),
    ],
)
def test_fit_says_which_way_it_trains(cost, members, way, capsys, monkeypatch):
    monkeypatch.setattr("diconet_geo.engines.multilevel.sums._SAMPLE_SIZES", range(20, 26))
    model = DiCoNet(with_cost(cost, **members), batch_size=2, rollouts=2)
    model.fit(steps=1)
    said = capsys.readouterr().err
    assert way in said and "mean cost on 32 unseen samples" in said
    assert isinstance(model.engine.rule, nn.CoarseToFine if "multilevel" in way else nn.Parts)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_hook_that_costs_the_better_solver_warns(tmp_path):
    hook = {"features": lambda *args: Task.features(*args)}
    task = with_cost(cut, **hook)
    with pytest.warns(UserWarning, match="defines features.*weaker"):
        DiCoNet(task).save_pretrained(tmp_path)
    no_sum = with_cost(lambda g, y: cut(g, y) + y.bincount().max(), **hook)
    unwarned = DiCoNet(task, "default"), DiCoNet.from_pretrained(tmp_path, task), DiCoNet(no_sum)
    assert all(isinstance(model.engine.rule, nn.Parts) for model in unwarned)


def test_a_released_task_gets_the_hierarchy_unchanged():
    model, grid = DiCoNet(probed(Districts)), nx.grid_2d_graph(40, 40)
    assert same_weights(model, shipped("partition"))
    found = model.solve(grid, k=4)
    assert np.bincount(found.labels).tolist() == [400] * 4 and found.cost <= 100
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert twin.solve(grid, k=4).labels.tolist() == found.labels.tolist()
    assert DiCoNet(probed(Districts), split=Split).recipe == "default"


class Ising(Labelling):
    parts = 2

    def edge_costs(self, instance):
        return instance.edge_weight / 2

    def node_costs(self, instance):
        return instance.x[:, :2]


def test_a_declared_sum_is_near_the_exact_optimum_before_any_training():
    model = DiCoNet(Ising)
    found = model.solve(model.task.sample(400, np.random.default_rng(0)))
    graph, labels, flow = found.instance, torch.from_numpy(found.labels), nx.DiGraph()
    assert found.cost == pytest.approx(float(cut(graph, labels) / 2 + own(graph.x, labels)))
    ends = [
        *graph.edge_index.T.tolist(),
        *(("s", v) for v in range(400)),
        *((v, "t") for v in range(400)),
    ]
    for (u, v), cost in zip(ends, torch.cat([graph.edge_weight / 2, graph.x[:, 1], graph.x[:, 0]])):
        flow.add_edge(u, v, capacity=round(float(cost) * 10**6))
    assert 0.9999 < found.cost * 10**6 / nx.minimum_cut_value(flow, "s", "t") < 1.02


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"edge_costs": lambda _, g: g.edge_weight[::2]}, "a number per column of edge_index"),
        ({"edge_costs": lambda _, g: g.edge_index[0]}, "the same for both directions"),
        ({"edge_costs": lambda _, g: g.edge_weight / 0}, "large finite penalty"),
        ({"node_costs": lambda _, g: g.x[:, 0]}, "vertices by parts"),
        ({"sample": lambda _, n, rng: rng.random((n, 2))}, "must sample graphs"),
    ],
)
def test_a_wrong_sum_says_what_to_change(members, message):
    with pytest.raises((ValueError, TypeError), match=message):
        DiCoNet(type("Wrong", (Ising,), members))


@pytest.mark.parametrize("recipe", ["default", "bisection"])
def test_weights_bounds_and_pins_hold_in_a_users_partition(recipe):
    graph, weight = nx.grid_2d_graph(9, 9), np.arange(81) % 4
    nx.set_node_attributes(graph, dict(zip(graph, weight.tolist())), "weight")
    pinned = {(0, 0): 2, (0, 1): 1}
    found = DiCoNet(probed(Districts), recipe).solve(
        graph, k=3, imbalance=0.05, pinned=pinned, passes=2
    )
    assert found.valid and found.to_dict().items() >= pinned.items()
    assert np.bincount(found.labels, weight).max() <= 42


def test_pins_hold_in_a_partition_of_points():
    class Groups(Task):
        parts, balanced = 3, True

        def sample(self, size, rng):
            return rng.random((size, 2))

        def cost(self, instance, labels):
            return float(labels[0])

    found = DiCoNet(Groups).solve(np.arange(20.0).reshape(10, 2), pinned={0: 2, 1: 2, 9: 2})
    assert found.labels[[0, 1, 9]].tolist() == [2] * 3 and np.ptp(np.bincount(found.labels)) == 1


def test_terms_that_do_not_hold_on_an_instance_are_measured_on_it():
    def fragile(graph, labels):
        weight = graph.edge_weight[labels[graph.edge_index[0]] != labels[graph.edge_index[1]]]
        return torch.where(weight > 50, 1000, weight).sum() / 2

    graph = nx.grid_2d_graph(6, 10)
    nx.set_node_attributes(graph, np.zeros(3), "x")
    nx.set_edge_attributes(graph, 50.0, "weight")
    nx.set_edge_attributes(graph, {((row, 4), (row, 5)): 51 for row in range(6)}, "weight")
    with pytest.warns(UserWarning, match="do not hold on this instance; they were measured"):
        found = DiCoNet(with_cost(fragile, balanced=True, parts=2)).solve(graph, passes=2)
    assert found.cost <= 500


def test_a_term_that_no_sample_pays_is_warned_of():
    def capped(graph, labels):
        return cut(graph, labels) + 75 * (labels.bincount() - 200).relu().sum()

    graph = nx.grid_2d_graph(20, 20)
    nx.set_node_attributes(graph, np.zeros(3), "x")
    with pytest.warns(UserWarning, match="do not hold on this instance; they are used all the"):
        DiCoNet(with_cost(capped, parts=2)).solve(graph)
