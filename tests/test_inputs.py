"""Inputs in memory are understood or refused."""

import threading
from itertools import product

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
import torch_geometric.transforms as T
from conftest import draw, probed, quietly, same_weights, shipped
from released_tasks import Districts, OwnRecipe
from sklearn.cluster import KMeans
from sklearn.utils.estimator_checks import check_estimator
from torch.utils.data import SubsetRandomSampler
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import DataLoader
from torch_geometric.utils import from_networkx, get_laplacian

from diconet_geo import DiCoNet, Task
from diconet_geo.data.graphs import as_graph
from diconet_geo.tasks.clustering import DiCoNetClustering
from diconet_geo.transforms import Solve

K4 = from_networkx(nx.complete_graph(4))


def seen(graph):
    """Return the instance that a user's hooks get."""
    return DiCoNet(probed(OwnRecipe)).solve(graph, k=1).instance


@pytest.mark.parametrize(
    "transform", [T.ToDense(), T.ToSparseTensor(), T.ToSparseTensor(layout=torch.sparse_coo)]
)
def test_edges_outside_edge_index_count(transform):
    graph = quietly(transform, K4)
    assert shipped("coloring").solve(graph).cost == 4
    batch = Batch.from_data_list([graph, graph])
    assert [each.cost for each in shipped("coloring").solve_batch(batch)] == [4, 4]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (Data(pos=torch.rand(3, 3), face=torch.tensor([[0], [1], [2]])), "FaceToEdge"),
        (Data(edges=K4.edge_index, num_nodes=4), "has edges but no edge_index"),
        (Data(pos=torch.rand(3, 2)), "has pos but no edge_index"),
        (scipy.sparse.csr_array([[0, np.nan], [1, 0]]), "NaN"),
    ],
)
def test_a_graph_that_is_not_understood_is_not_taken_for_an_empty_one(graph, message):
    with pytest.raises(ValueError, match=message):
        shipped("coloring").solve(graph)


def test_sizes_and_stored_zeros():
    sized = Data(edge_index=EdgeIndex([[0], [1]], sparse_size=(5, 5)))
    assert len(shipped("coloring").solve(sized).labels) == 5
    triangle = scipy.sparse.csr_array(([1, 1, 0], ([0, 1, 2], [1, 2, 0])))
    assert shipped("coloring").solve(triangle).cost == 3


@pytest.mark.parametrize("collated_with_edges", [False, True])
def test_what_is_set_on_a_batch_after_collation_counts(collated_with_edges):
    old = torch.tensor([[0, 1], [1, 0]]) if collated_with_edges else None
    batch = Batch.from_data_list([Data(edge_index=old, num_nodes=n, k=1) for n in (3, 2)])
    batch.edge_index = torch.tensor([[0, 3, 1, 0], [1, 4, 2, 2]])
    batch.edge_weight, batch.k = torch.tensor([1.0, 7, 2, 3]), torch.tensor([3, 2])
    model = DiCoNet(probed(OwnRecipe))
    assert [each.cost for each in model.solve_batch(batch)] == [6, 7]
    batch.k = 1
    assert [each.cost for each in model.solve_batch(batch)] == [0, 0]
    batch.edge_index, batch.edge_weight = torch.tensor([[0], [4]]), None
    with pytest.raises(ValueError, match="joins two instances"):
        model.solve_batch(batch)


def test_a_capacity_that_collation_rounded_is_reported():
    items = Data(x=torch.tensor([[5, 16777220]]), capacity=16777219.0)
    with pytest.warns(UserWarning, match="capacity is float32.*digits"):
        shipped("knapsack").solve_batch(Batch.from_data_list([items]))


def test_parallel_edges_add_up():
    parallel = [(0, 1, {"weight": 1}), (0, 1, {"weight": 100})]
    assert seen(nx.MultiGraph(parallel)).edge_weight.tolist() == [101, 101]
    assert seen(nx.MultiGraph([(0, 1), (0, 1)])).edge_weight.tolist() == [2, 2]
    both_ways = torch.tensor([[0, 1], [1, 0]])
    assert (
        seen(Data(edge_index=both_ways, weight=torch.tensor([5, 5]), num_nodes=3)).edge_weight[0]
        == 5
    )
    with pytest.warns(UserWarning, match="unequal weights"):
        assert (
            seen(Data(edge_index=both_ways, edge_weight=torch.tensor([1, 100]))).edge_weight[0]
            == 101
        )


@pytest.mark.parametrize(("node", "edge"), [(2, 7), (2, None), (None, 7)])
def test_node_and_edge_weights_keep_their_places(node, edge):
    graph = nx.path_graph(3)
    for weight, assign in ((node, nx.set_node_attributes), (edge, nx.set_edge_attributes)):
        if weight:
            assign(graph, weight, "weight")
    for instance in (seen(graph), seen(from_networkx(graph))):
        assert instance.node_weight.tolist() == [node or 1] * 3
        assert instance.edge_weight.tolist() == [edge or 1] * 4


def test_hooks_get_both_x_and_pos():
    class Featured(Task):
        parts = 2

        def sample(self, size, rng):
            return Data(x=torch.ones(size, 3), pos=torch.rand(size, 2))

        def cost(self, instance, labels):
            return 10 * instance.x.shape[1] + instance.pos.shape[1]

    both = Featured().sample(4, None)
    assert DiCoNet(Featured).solve(both).cost == 32
    assert shipped("convex_hull").solve(both).instance.features.shape == (4, 3)
    both.edge_index = K4.edge_index
    assert (seen(both).x.shape, seen(both).pos.shape) == ((4, 3), (4, 2))


def test_fit_takes_a_loader_and_keeps_to_its_sampler():
    sizes = []

    class Watched(OwnRecipe):
        def training_costs(self, instances, answers):
            sizes.append([each.num_nodes for each in instances])
            return super().training_costs(instances, answers)

    graphs = [from_networkx(nx.cycle_graph(n)) for n in range(5, 11)]
    loader = DataLoader(graphs, batch_size=3, sampler=SubsetRandomSampler([0, 1]))
    model = DiCoNet(Watched, rollouts=2)
    model.fit(loader, validation=DataLoader(graphs, 4, shuffle=True), k=2, steps=4, progress=False)
    assert np.shape(sizes) == (4, 6) and set(np.ravel(sizes)) == {5, 6}


def test_other_precisions_work_or_say_so(task):
    model = DiCoNet.from_pretrained(task)
    instance = draw(model, 40)[0]
    expected = model.solve(instance).answer
    with torch.autocast("cpu"):
        assert (model.solve(instance).answer == expected).all()
    with pytest.raises(TypeError, match=r"float32.*model\.float\(\)"):
        model.double().solve(instance)
    next(model.float().parameters()).data.view(-1)[0] = torch.nan
    with pytest.raises(ValueError, match="weights must be finite"):
        model.solve(instance)


def test_building_a_model_does_not_rewind_another_threads_generator():
    drawn = []

    def meanwhile(channels):
        other = threading.Thread(target=lambda: drawn.append(torch.rand(1).item()))
        other.start()
        other.join()
        return torch.nn.Linear(channels, 1)

    models = [DiCoNet(Districts, "bisection", split=meanwhile) for _ in range(2)]
    assert len({*drawn, torch.rand(1).item()}) == 3 and same_weights(*models)


def test_the_estimator_follows_scikit_learns_conventions():
    # KMeans is excused from this check too: repeating a point changes the order of the labels.
    excused = {"check_sample_weight_equivalence_on_dense_data": "weights are not repeats"}
    quietly(check_estimator, DiCoNetClustering(3), expected_failed_checks=excused)


def test_the_estimator_weighs_scores_and_transforms_as_kmeans_does():
    points, weights = np.array([[0.0], [1], [3], [50]]), np.array([1000, 1000, 1e-3, 0])
    ours = DiCoNetClustering(2, random_state=np.random.RandomState(0))
    theirs = KMeans(2, n_init=10, random_state=0)
    for each in (ours, theirs):
        each.fit(points, sample_weight=weights)
    assert ours.inertia_ == pytest.approx(theirs.inertia_) and ours.labels_[3] == ours.labels_[1]
    assert ours.score(points) == pytest.approx(theirs.score(points))
    np.testing.assert_allclose(
        *(np.sort(each.transform(points)) for each in (ours, theirs)), atol=1e-6
    )


def path_of(**attributes):
    """A path of 4, whose edges are not listed in order."""
    ends = torch.tensor([[0, 1, 2, 1, 2, 3], [1, 2, 3, 0, 1, 2]])
    return Data(edge_index=ends, x=torch.ones(4, 1), **attributes)


WEIGHTS = torch.tensor([5.0, 2, 7, 5, 2, 7])


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        ("edge_weight", T.ToSparseTensor()),
        ("edge_attr", T.ToSparseTensor()),
        ("weight", T.ToSparseTensor(layout=torch.sparse_coo)),
        ("edge_attr", T.ToDense()),
        ("edge_attr", T.ToDense(6)),
    ],
)
def test_weights_survive_a_transform(name, transform):
    graph = quietly(transform, path_of(**{name: WEIGHTS}))
    assert seen(graph).edge_weight.tolist() == [5, 5, 2, 2, 7, 7]
    assert shipped("max_cut").solve(graph).cost == 14


@pytest.mark.parametrize("name", ["edge_weight", "weight"])
def test_weights_that_to_dense_left_behind_are_asked_about(name):
    graph = T.ToDense()(path_of(**{name: WEIGHTS}))
    with pytest.raises(ValueError, match=f"before ToDense, set edge_attr = {name}"):
        shipped("max_cut").solve(graph)
    assert shipped("coloring").solve(graph).cost == 2


def test_padding_is_no_part_of_a_graph():
    graph = T.ToDense(8)(path_of())
    assert shipped("partition").solve(graph).cost == 1
    pair = Batch.from_data_list([graph, graph])
    assert [each.cost for each in shipped("independent_set").solve_batch(pair)] == [2, 2]
    for each, rows in ((graph, 8), (pair, 16)):
        labels = Solve(shipped("coloring"))(each).labels
        assert len(labels) == rows and torch.equal(labels >= 0, each.mask)


def test_heterogeneous_graphs_are_refused_with_the_remedy():
    graph = HeteroData(a={"x": torch.ones(2, 1)})
    graph["a", "to", "a"].edge_index = torch.tensor([[0], [1]])
    model, batch = shipped("coloring"), Batch.from_data_list([graph, graph])
    for solve, given in product((model.solve, model.solve_batch), (graph, batch)):
        with pytest.raises(TypeError, match="to_homogeneous"):
            solve(given)
    assert model.solve(graph.to_homogeneous()).cost == 2


def test_a_laplacian_or_a_skew_matrix_is_its_pattern():
    path = nx.path_graph(6)
    laplacian, upper = nx.laplacian_matrix(path), scipy.sparse.triu(nx.adjacency_matrix(path))
    ends, weights = get_laplacian(from_networkx(path).edge_index, normalization="sym")
    forms = [laplacian, nx.from_scipy_sparse_array(laplacian), 3 * (upper - upper.T)]
    for graph in [*forms, Data(edge_index=ends, edge_weight=weights)]:
        with pytest.warns(UserWarning, match="(Laplacian|skew).*taken to weigh 1"):
            assert shipped("partition").solve(graph).cost == 1
    mixed = scipy.sparse.csr_array([[1, -2, 3], [-2, 1, 0], [3, 0, 1]])
    with pytest.warns(UserWarning, match="self-loops"), pytest.warns(match="pass its pattern"):
        assert as_graph(mixed).edge_weight.tolist() == [-2, 3, -2, 3]


@pytest.mark.parametrize("n", [6, 200_000])
@pytest.mark.parametrize(
    "listed",
    [
        [(0, 1), (1, 0), (1, 5), (5, 1)],
        [(0, 1), (1, 0), (1, 5)],
        [(0, 1), (1, 0), (5, 1)],
        [(0, 1), (1, 2), (2, 3), (3, 0)],
        [(0, 3), (1, 2), (2, 0), (3, 1)],
    ],
)
def test_sorted_edges_get_the_directions_that_they_lack(listed, n):
    graph = as_graph(Data(edge_index=torch.tensor(listed).T, num_nodes=n))
    both = sorted({*listed, *((v, u) for u, v in listed)})
    assert list(map(tuple, graph.edge_index.T.tolist())) == both
