"""The guide learns from a user's features and examples, and steers every graph task."""

import json
from functools import cache

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import quietly, same_weights, shipped
from torch_geometric.data import Batch, Data, InMemoryDataset
from torch_geometric.nn import GINConv
from torch_geometric.utils import to_undirected

from diconet_geo import DiCoNet, Groups, Task
from diconet_geo.data.instances import unbatched
from diconet_geo.engines.guide import network
from diconet_geo.engines.guide.network import Guide

GRAPH_TASKS = ["partition", "max_cut", "communities", "coloring", "independent_set"]
K = 8


def one_hot(labels, right, rng, count=K):
    hint = np.where(
        rng.random(labels.shape) < right, labels, rng.integers(count, size=labels.shape)
    )
    return np.eye(count)[hint]


def planted(n, seed, degree=36, right=0.7, same=0.0, count=K):
    """Hints among noise, at wild scales and offsets. `same` of the edges lie within a class."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % count
    u, v = rng.integers(n, size=(2, 20 * n * degree // 2))
    is_wanted = (y[u] == y[v]) == (np.arange(len(u)) % 100 < 100 * same)
    wanted = [np.flatnonzero(is_wanted & (u != v) & ((y[u] == y[v]) == kind)) for kind in (0, 1)]
    kept = np.concatenate(
        [own[: int(n * degree / 2 * p)] for own, p in zip(wanted, (1 - same, same))]
    )
    x = np.c_[rng.normal(size=(n, 2)), one_hot(y, right, rng, count)]
    x = x * 10.0 ** np.linspace(-4, 4, x.shape[1]) + 1e6
    edge_index = to_undirected(torch.from_numpy(np.stack([u[kept], v[kept]])), num_nodes=n)
    return Data(x=torch.from_numpy(x), edge_index=edge_index, y=torch.from_numpy(y))


def without(graph, *names):
    return Data(
        **{name: own for name, own in graph if name not in names}, num_nodes=graph.num_nodes
    )


class Clashes(Task):
    parts = K

    def sample(self, size, rng):
        return nx.gnm_random_graph(size, 3 * size, seed=int(rng.integers(2**31)))

    def edge_costs(self, instance):
        return -np.ones(instance.num_edges)


class GIN(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = GINConv(torch.nn.Linear(channels, 5))

    def forward(self, x, cell, edge_index, edge_attr):
        return self.conv(x, edge_index) * edge_attr.mean()


def clashes(graph, labels):
    u, v = graph.edge_index
    return int((labels[u] == labels[v]).sum()) // 2


def fitted(model, data, steps=25, **arguments):
    model.fit(data, steps=steps, progress=False, **arguments)
    return model


@cache
def from_examples():
    return fitted(DiCoNet(Clashes, batch_size=1), [planted(600, seed) for seed in range(4)])


@pytest.mark.parametrize("source", ["examples", "cost", "edges"])
def test_hints_find_a_colouring_that_blind_search_does_not(source):
    def graph(n, seed):
        own = planted(n, seed)
        if source == "edges":
            ends = one_hot(own.y[own.edge_index].numpy(), 0.3, np.random.default_rng(seed))
            own.edge_attr, own.x = torch.from_numpy(5 + ends.sum(0)), None
            own.num_nodes = n
        return without(own, "y") if source == "cost" else own

    data, test = [graph(600, seed) for seed in range(4)], graph(2000, 9)
    model = (
        from_examples()
        if source == "examples"
        else fitted(DiCoNet(Clashes, batch_size=1), data, 40)
    )
    blind = clashes(test, DiCoNet(Clashes).solve(test).labels)
    assert blind > 200 and clashes(test, model.solve(test).labels) < 0.1 * blind


def test_useless_hints_do_no_harm():
    graph = planted(1500, 9, right=0)
    assert from_examples().solve(graph).cost <= DiCoNet(Clashes).solve(graph).cost


def test_the_guide_makes_no_tensor_on_the_default_device():
    model, graph = from_examples(), planted(80, 9, degree=6)
    expected, batch = model.solve(graph), Batch.from_data_list([graph])
    with torch.device("meta"):
        assert model.solve(graph).labels.tolist() == expected.labels.tolist()
        assert model(batch).loss.isfinite()


def test_a_start_seeds_the_search():
    graph, model = planted(2000, 9), DiCoNet(Clashes)
    start = one_hot(graph.y.numpy(), 0.7, np.random.default_rng(0)).argmax(1)
    assert clashes(graph, model.solve(graph, start=start).labels) < 20 < clashes(graph, start)
    assert model.solve(graph, start=start, passes=0).labels.tolist() == start.tolist()


def test_colouring_learns_from_a_dataset():
    class Planted(InMemoryDataset):
        def __init__(self):
            super().__init__()
            self.data, self.slices = self.collate([planted(600, seed) for seed in range(4)])

    model, graph = fitted(DiCoNet.from_pretrained("coloring"), Planted()), planted(2000, 9)
    found = model.solve(graph)
    assert found.valid and found.cost <= K + 1 < shipped("coloring").solve(graph).cost


def test_a_planted_independent_set_is_found():
    def graph(n, seed):
        rng = np.random.default_rng(seed)
        y, ends = rng.random(n) < 0.14, rng.integers(n, size=(2, 40 * n))
        ends = torch.from_numpy(ends[:, ~y[ends].all(0) & (ends[0] != ends[1])])
        x = torch.from_numpy(y + rng.normal(size=n))[:, None]
        return Data(x=x, edge_index=to_undirected(ends, num_nodes=n), y=torch.from_numpy(y))

    model = fitted(DiCoNet.from_pretrained("independent_set"), [graph(500, s) for s in range(4)])
    found = model.solve(test := graph(2000, 9))
    assert found.valid and found.cost >= test.y.sum()


@pytest.mark.parametrize("task", ["partition", "communities"])
def test_features_steer_parts_that_the_edges_barely_show(task):
    arguments = {"k": K} if task == "partition" else {}
    graphs = [planted(n, n, degree=16, right=0.9, same=0.35) for n in (400, 408, 416, 3000)]
    model = fitted(DiCoNet.from_pretrained(task), graphs[:3], 30, **arguments)
    found, blind = (each.solve(graphs[3], **arguments) for each in (model, shipped(task)))
    assert found.valid and model.task.sense * (found.cost - blind.cost) < 0


def test_with_too_many_labels_for_beliefs_the_joins_are_steered(monkeypatch):
    def graph(seed):
        own = planted(640, seed, degree=8, right=1, same=0.3)
        is_inner = own.y[own.edge_index[0]] == own.y[own.edge_index[1]]
        own.edge_attr = torch.stack([is_inner, ~is_inner], 1).float()
        return own

    model = fitted(DiCoNet.from_pretrained("partition"), [graph(0), graph(1)], 40, k=K)
    monkeypatch.setattr(network, "MOST_LABELS", 4)
    tree, test = model.solve(graph(9), k=K).tree, graph(9)
    cells = tree.labels(tree.depth - 1)
    joined = np.flatnonzero(np.bincount(cells) == 2)
    is_alike = [len(set(test.y[cells == each].tolist())) == 1 for each in joined]
    assert len(joined) > 50 and np.mean(is_alike) > 0.7


class Choose(Task):
    """A third of the vertices, with few edges leaving them."""

    parts = 2

    def sample(self, size, rng):
        return without(planted(size + 6, int(rng.integers(99)), 4, 0.9, 0.8, 2), "y")

    def edge_costs(self, instance):
        return instance.edge_weight

    def group_costs(self, instance):
        n = instance.num_nodes
        return Groups(torch.arange(n), torch.zeros(n, dtype=torch.long), least=n // 3, most=n // 2)


def test_samples_with_features_give_a_task_with_groups_a_guide():
    model = DiCoNet(Choose, min_size=60, max_size=100, final_rounds=50)
    history = quietly(model.fit, steps=25, progress=False, validation=[planted(60, 0, 4, count=2)])
    losses = [row["loss"] for row in history]
    assert model.config["guide"]["features"] == 4 and np.mean(losses[-5:]) < np.mean(losses[:5])
    assert model.solve(planted(200, 9, 4, 0.9, 0.8, 2)).valid
    assert DiCoNet(Choose, guide=False).config["guide"] is None


def test_a_qubos_further_columns_are_features():
    graph = without(planted(200, 0, 6, count=2), "y")
    graph.x = torch.cat([-torch.ones(200, 1), graph.x], 1)
    model = quietly(fitted, DiCoNet.from_pretrained("qubo"), [graph], 2)
    assert model.config["guide"]["features"] == 4
    assert model.solve(graph).cost <= shipped("qubo").solve(graph).cost


def test_the_guide_is_saved_and_resumed(tmp_path, monkeypatch):
    data, whole = [planted(80, 0, 10)], DiCoNet.from_pretrained("coloring")
    quietly(fitted, whole, data, 4, validation=data, out=tmp_path / "whole")
    again = DiCoNet.from_pretrained(tmp_path / "whole")
    assert same_weights(whole, again) and again.settings == whole.settings
    assert json.loads((tmp_path / "whole" / "config.json").read_text())["guide"]["labels"] == K

    forward, calls = Guide.forward, iter(range(99))

    def failing(self, *inputs):
        if self.training and next(calls) == 2:
            raise KeyboardInterrupt
        return forward(self, *inputs)

    monkeypatch.setattr("diconet_geo.training.loop.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Guide, "forward", failing)
    with pytest.raises(KeyboardInterrupt):
        fitted(DiCoNet.from_pretrained("coloring"), data, 4, validation=data, out=tmp_path / "cut")
    resumed = DiCoNet.from_pretrained("coloring")
    resumed.fit(data, validation=data, out=tmp_path / "cut", resume=True, progress=False)
    assert same_weights(whole, resumed)


def test_blocks_and_batches_give_the_same_beliefs(monkeypatch):
    graphs, model = [planted(n, n) for n in (300, 200)], from_examples()
    alone = torch.cat([model(each).logits for each in graphs])
    monkeypatch.setattr(network, "BLOCK", 64)
    torch.testing.assert_close(model(graphs).logits, alone, atol=2e-2, rtol=1e-2)


@pytest.mark.parametrize("task", GRAPH_TASKS)
def test_a_users_network_is_the_guide_of_the_default_engine(task, tmp_path):
    model, graph = DiCoNet.from_pretrained(task, split=GIN), nx.grid_2d_graph(9, 9)
    assert model.recipe == "default" and isinstance(model.engine.guide.encoder, GIN)
    assert model.solve(graph).answer.tolist() == shipped(task).solve(graph).answer.tolist()
    before = model.engine.guide.encoder.conv.nn.weight.clone()
    model.loss([graph]).backward()
    assert model.engine.guide.encoder.conv.nn.weight.grad.any() and before.any()
    model.save_pretrained(tmp_path)
    assert same_weights(model, DiCoNet.from_pretrained(tmp_path, split=GIN))
    assert model.solve(graph).hierarchy.x.shape[1] == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: without(g, "x"), "reads x, which must have 10 columns, found none"),
        (lambda g: g.update({"x": g.x[:, :3]}), "must have 10 columns, found 3"),
        (lambda g: g.update({"x": g.x.index_fill(0, torch.tensor(1), np.nan)}), "NaN"),
    ],
)
def test_bad_features_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        from_examples().solve(change(planted(40, 0, 4)))
    with pytest.raises(ValueError, match=message):
        DiCoNet.from_pretrained("coloring").fit([planted(40, 0, 4), change(planted(40, 1, 4))])


@pytest.mark.parametrize("y", [[1], [0.5] * 40, [-1] * 40, [[0, 1]] * 40, list(range(40))])
def test_a_y_that_is_no_labelling_is_refused_and_changes_nothing(y):
    model = DiCoNet(Clashes)
    settings = model.settings
    with pytest.raises(ValueError, match="y must hold one"):
        model.fit([planted(40, 0, 4).update({"y": torch.tensor(y)})], steps=1)
    assert model.engine.guide is None and model.settings == settings


def encoded_batch():
    graphs = [without(planted(n, n, 4, same=0.7, count=2), "y") for n in (30, 18, 44)]
    batch, generator = Batch.from_data_list(graphs), torch.Generator().manual_seed(0)
    batch.x = torch.randn(batch.num_nodes, 3, generator=generator).requires_grad_()
    batch.edge_attr = torch.randn(batch.num_edges, 2, generator=generator).requires_grad_()
    return batch


@pytest.mark.parametrize("task", GRAPH_TASKS)
def test_forward_gives_answers_their_probability_and_gradients(task):
    model = DiCoNet.from_pretrained(task, guide={"features": 3, "edge_features": 2}).train()
    batch = encoded_batch()
    out = model(batch)
    torch.testing.assert_close(model(batch, answers=out.answers).log_prob, out.log_prob)
    assert out.log_prob.shape == out.cost.shape == (3,) and (out.log_prob < 0).all()
    for value in (out.log_prob, out.hierarchy.at_level(1).x, out.loss):
        grads = torch.autograd.grad(value.sum(), [batch.x, batch.edge_attr], retain_graph=True)
        assert all(each.any() for each in grads)
    assert len(out.x) == len(out.logits) == batch.num_nodes

    model.eval()
    greedy = model(batch)
    assert torch.equal(greedy.answers, model(batch).answers)
    for number, graph in enumerate(unbatched(batch)):
        own, instance = model(graph), model.solve(graph).instance
        assert own.cost == greedy.cost[number] == model.task.cost(instance, own.answers)
        assert task == "communities" or model.task.check(instance, own.answers) is None


def test_the_probabilities_of_all_answers_add_up_to_one():
    graph = Data(x=torch.eye(4), edge_index=to_undirected(torch.tensor([[0, 1, 2], [1, 2, 3]])))
    model = DiCoNet("partition", guide={"features": 4})
    halves = [
        torch.tensor([a, b, c, 2 - a - b - c])
        for a, b, c in np.ndindex(2, 2, 2)
        if 0 < a + b + c < 3
    ]
    chances = [model(graph, answers=each, imbalance=0).log_prob.exp() for each in halves]
    assert float(sum(chances).detach()) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("task", ["partition", "max_cut"])
def test_a_plain_batch_gives_what_its_checked_graphs_give(task):
    model, batch = DiCoNet(task, guide={"features": 3, "edge_features": 2}), encoded_batch()
    plain, checked = model(batch, k=3), model(batch, k=[3, 3, 3])
    torch.testing.assert_close(plain.logits, checked.logits, atol=1e-3, rtol=1e-3)
    assert torch.equal(plain.hierarchy.cluster(2), checked.hierarchy.cluster(2))


def test_forward_adds_a_guide_and_says_so():
    model, batch = DiCoNet.from_pretrained("partition"), encoded_batch()
    with pytest.warns(UserWarning, match="guide={'features': 3, 'edge_features': 2}"):
        tree = model(batch, k=3).hierarchy
    assert len(tree.at_level(1).x) == 9 and model.solve(nx.path_graph(5)).valid
    sizes = tree.at_level(ratio=0.25).batch.bincount() / batch.ptr.diff()
    assert ((sizes > 0.15) & (sizes < 0.4)).all()


@pytest.mark.parametrize("task", ["clustering", "knapsack", "sorting", "convex_hull", "tsp"])
def test_forward_on_the_other_rooms(task):
    model = DiCoNet(task).train()
    instances = [model.task.example(size) for size in (20, 30)]
    out = model(instances)
    assert out.cost.shape == out.log_prob.shape == (2,) and len(out.x) == 50
    assert out.hierarchy.roots.tolist() == [0, 1] and (task == "tsp" or out.log_prob.requires_grad)


def test_a_recursion_passes_gradients_to_x():
    batch = Batch.from_data_list([Data(x=torch.rand(20, 2)) for _ in range(2)])
    out = DiCoNet("clustering").train()(batch.update({"x": batch.x.requires_grad_()}), k=3)
    assert torch.autograd.grad(out.log_prob.sum(), batch.x)[0].any()


@pytest.mark.parametrize(
    ("task", "options"), [("partition", {"k": 8}), ("max_cut", {"k": 3}), ("communities", {})]
)
def test_level_1_is_the_final_parts(task, options):
    found = shipped(task).solve(nx.grid_2d_graph(20, 20), passes=1, **options)
    tree = found.hierarchy
    assert tree.cluster(1).tolist() == found.tree.labels(1).tolist() == found.labels.tolist()
    assert len(tree.at_level(tree.depth).x) == 400
    with pytest.raises(ValueError, match="ratio must be"):
        tree.cluster(ratio=2)
    if task == "partition":
        assert 60 < len(tree.cluster(ratio=0.25).unique()) < 160


@pytest.mark.parametrize("task", [*GRAPH_TASKS, "qubo", "tsp", "cvrp", "knapsack", "clustering"])
def test_evaluate_has_a_hand_set_row(task):
    rows = {
        row["method"]: row for row in shipped(task).evaluate(sizes=[30], instances=1, controls=0)
    }
    assert rows["hand-set"]["valid"] == 1
    assert rows["hand-set"]["cost"] == pytest.approx(rows["diconet"]["cost"], rel=0.5)
