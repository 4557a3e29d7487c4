"""The independent set task, and users' selections from a cost."""

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import shipped
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Task
from diconet_geo.tasks.independent_set import greedy


def weighted(size, seed, low=-2):
    graph, rng = nx.gnp_random_graph(size, 0.3, seed), np.random.default_rng(seed)
    nx.set_node_attributes(graph, {v: int(rng.integers(low, 10)) for v in graph}, "weight")
    return graph


def optimum(graph):
    """By networkx's branch and bound."""
    others = nx.complement(graph.subgraph(v for v, w in graph.nodes(data="weight") if w > 0))
    nx.set_node_attributes(others, dict(graph.nodes(data="weight")), "weight")
    return nx.max_weight_clique(others)[1]


@settings(max_examples=12)
@given(size=st.integers(0, 14), seed=st.integers(0, 999))
def test_small_weighted_graphs_are_solved_exactly(size, seed):
    model, graph = shipped("independent_set"), weighted(size, seed)
    for solution in (model.solve(graph, passes=4), model.solve(graph, refine=True)):
        weights = [graph.nodes[v]["weight"] for v in solution.to_dict()]
        assert not graph.subgraph(solution.to_dict()).edges and min(weights, default=1) > 0
        assert solution.cost == sum(weights) == optimum(graph)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_weights_decide_at_any_scale(scale):
    star = Data(edge_index=torch.tensor([[0, 0, 0], [1, 2, 3]]), num_nodes=4)
    for hub, chosen in ((1, [1, 2, 3]), (9, [0]), (1e-20, [1, 2, 3])):
        star.node_weight = scale * torch.tensor([hub, 1, 1, 1], dtype=torch.float64)
        assert shipped("independent_set").solve(star).indices.tolist() == chosen


def test_a_large_graph_gets_a_maximal_set_larger_than_greedys():
    graph = nx.fast_gnp_random_graph(4000, 10 / 4000, 0)
    solution = shipped("independent_set").solve(graph)
    assert solution.valid and nx.is_dominating_set(graph, solution.to_dict())
    assert solution.cost > len(greedy(solution.instance))


def test_the_greedy_baseline_is_exact_on_trees():
    tree = nx.barabasi_albert_graph(60, 1, 0)
    chosen = greedy(shipped("independent_set").solve(tree).instance)
    assert not tree.subgraph(chosen).edges
    assert len(chosen) == 60 - len(nx.max_weight_matching(tree))


class Positive(Task):
    maximize = True

    def sample(self, size, rng):
        return rng.normal(size=size)

    def cost(self, instance, indices):
        return instance.x[indices].sum()


class Sites(Task):
    conflicts = maximize = True

    def sample(self, size, rng):
        return weighted(size, int(rng.integers(2**31)), low=-20)

    def cost(self, instance, indices):
        return instance.node_weight[indices].sum()


def test_a_selection_is_learnt_from_its_cost():
    model, numbers = DiCoNet(Positive(), batch_size=4), np.random.default_rng(0).normal(size=2000)
    model.fit(steps=40, lr=0.02, progress=False)
    assert model.solve(numbers).cost > 0.95 * numbers.clip(min=0).sum()


def test_a_selection_with_conflicts_learns_to_leave_out_what_costs(tmp_path):
    model, graphs = (
        DiCoNet(Sites(), batch_size=4, max_size=20),
        [weighted(30, s, -20) for s in range(8)],
    )
    model.fit(steps=60, lr=0.02, progress=False)
    model.save_pretrained(tmp_path)
    found = DiCoNet.from_pretrained(tmp_path, Sites).solve_batch(graphs)
    assert not any(graph.subgraph(each.to_dict()).edges for graph, each in zip(graphs, found))
    assert sum(each.cost for each in found) > 0.85 * sum(map(optimum, graphs))


def test_conflicts_need_a_graph():
    with pytest.raises(TypeError, match="samples must be graphs"):
        DiCoNet(type("Wrong", (Positive,), {"conflicts": True}))


def finish(instance, order):
    return instance.x[order, 0].cumsum(0)


def priced(cost):
    hooks = {"sample": lambda _, size, rng: rng.random(size), "cost": staticmethod(cost)}
    return type("Jobs", (Task,), hooks)


def only_whole_orders(instance, order):
    assert len(order) == instance.num_nodes
    return finish(instance, order).sum()


COSTS_OF_ORDERS = {
    "completion": lambda i, order: finish(i, order).sum(),
    "lateness, on long lists only": lambda i, order: ((finish(i, order) - 25).clamp(min=0)).sum(),
    "the same backwards": lambda i, order: i.x[order, 0].diff().abs().sum(),
    "a fine for each row left out": lambda i, order: finish(i, order).sum() - 1e3 * len(order),
    "the first row alone": lambda i, order: i.x[order[:1], 0].sum(),
    "forbidden orders": lambda i, order: np.inf if (order.diff() < 0).any() else 1.0,
    "only whole orders": only_whole_orders,
}


@pytest.mark.parametrize("form", COSTS_OF_ORDERS)
def test_a_cost_for_orders_is_not_taken_for_a_selection(form):
    with pytest.raises(TypeError, match=r"Jobs\.cost depends on the order.*ordered = True"):
        DiCoNet(priced(COSTS_OF_ORDERS[form]))


@pytest.mark.parametrize("goal", [0, 5, 25])
def test_rounding_is_not_taken_for_an_order(goal):
    model = DiCoNet(priced(lambda i, rows: (i.x[rows, 0].float().sum() - goal).abs()))
    assert not model.solve(np.arange(9.0)).ordered
