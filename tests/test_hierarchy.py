"""`Hierarchy` as a PyG user meets it."""

import pickle

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import draw, shipped
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import avg_pool
from torch_geometric.utils import from_networkx

from diconet_geo import Hierarchy
from diconet_geo.solver.engine import Job
from diconet_geo.transforms import Solve


def test_a_batch_of_hierarchies_equals_its_members(task):
    model = shipped(task)
    instances = draw(model, 40, 1, 600 if task == "convex_hull" else 70)
    batch, singly = model.hierarchy(instances), [model.solve(each) for each in instances]
    assert isinstance(batch, Hierarchy) and isinstance(batch, Batch) and batch.validate()
    for member, solution in zip(batch.to_data_list(), singly):
        torch.testing.assert_close(
            member.to_dict(), solution.hierarchy.to_dict(), atol=1e-4, rtol=1e-4
        )
    assert batch.x.shape[0] == batch.num_nodes and batch.x.abs().sum() > 0
    assert torch.equal(batch.batch[batch.parent], batch.batch)
    for level in range(batch.depth + 1):
        own = [each.tree.labels(level)[each.hierarchy.row.numpy()] for each in singly]
        offsets = np.cumsum([0, *(labels.max(initial=-1) + 1 for labels in own)])
        expected = np.concatenate([labels + offset for labels, offset in zip(own, offsets)])
        assert batch.cluster(level).tolist() == expected.tolist()


def test_parents_hold_their_children_and_leaves_their_elements(task):
    model = shipped(task)
    tree = model.solve(draw(model, 600 if task == "convex_hull" else 60)[0]).hierarchy
    below = tree.level > 0
    held = torch.zeros_like(tree.count).index_add(0, tree.parent[below], tree.count[below])
    in_leaf = tree.leaf.bincount(minlength=tree.num_nodes)
    assert torch.equal(held + in_leaf, tree.count) and not (held * in_leaf).any()
    assert (tree.level[tree.parent] < tree.level)[below].all()


def test_avg_pool_on_a_cluster_gives_the_level():
    model = shipped("coloring")
    graphs = [nx.gnp_random_graph(n, 0.3, seed=n) for n in (30, 12)]
    inputs = Batch.from_data_list([from_networkx(graph) for graph in graphs])
    hierarchy = model.hierarchy(inputs)
    inputs.x = model.engine.embed(
        [Job(s.instance, model.task.elements(s.instance)) for s in model.solve_batch(graphs)]
    )
    inputs.edge_attr = torch.ones(inputs.num_edges, dtype=torch.float64)
    for level in (0, 2, hierarchy.depth):
        ours, theirs = hierarchy.at_level(level), avg_pool(hierarchy.cluster(level), inputs)
        torch.testing.assert_close(ours.x, theirs.x, atol=1e-4, rtol=1e-4)
        assert torch.equal(ours.edge_index, theirs.edge_index)
        assert torch.equal(ours.edge_weight, theirs.edge_attr)
        assert torch.equal(ours.batch, theirs.batch)


def test_empty_instances_repeats_and_copies():
    assert shipped("coloring").hierarchy([nx.Graph(), nx.path_graph(3)]).order.shape == (3,)
    hull = shipped("convex_hull").solve([[0, 0], [0, 0], [1, 0], [0, 1]])
    assert hull.hierarchy.row.tolist() == [0, 2, 3]
    assert torch.equal(pickle.loads(pickle.dumps(hull)).hierarchy.x, hull.hierarchy.x)


def test_the_transform_stores_answers_that_collate():
    graphs = [from_networkx(nx.complete_graph(n)) for n in (3, 4)]
    solve = Solve(shipped("coloring"), samples=2)
    (batch,) = DataLoader([solve(graph) for graph in graphs], batch_size=2)
    assert batch.cost.tolist() == [3, 4] and batch.valid.all() and "labels" not in graphs[0]
    assert torch.equal(solve(Batch.from_data_list(graphs)).labels, batch.labels)
    items = Data(x=torch.tensor([[1, 9], [5, 2], [4, 2]]))
    assert Solve(shipped("knapsack"), capacity=4)(items).position.tolist() == [-1, 0, 1]
    with pytest.raises(TypeError, match="needs capacity"):
        Solve(shipped("knapsack"))(items)
