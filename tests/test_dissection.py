"""Nested dissection, against elimination that is carried out on a dense matrix."""

import warnings

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from conftest import draw, same_weights, shipped
from scipy.sparse.linalg import splu

from diconet_geo import DiCoNet, LimitError
from diconet_geo.engines.multilevel import dissection_kernels as kernels
from diconet_geo.engines.multilevel.dissection import PivotNetwork, elimination_tree
from diconet_geo.ops.edges import Edges
from diconet_geo.ops.jit import kernel
from diconet_geo.ops.segments import Segments
from diconet_geo.training.fit import Outcome


def grid(rows, columns=None):
    return nx.convert_node_labels_to_integers(nx.grid_2d_graph(rows, columns or rows))


def with_hub(graph):
    graph.add_edges_from((len(graph) - 1, other) for other in range(len(graph) - 1))
    return graph


GRAPHS = {
    "grid": grid(18),
    "random": nx.gnm_random_graph(120, 260, seed=0),
    "hubs": nx.barabasi_albert_graph(200, 2, seed=0),
    "dense row": with_hub(grid(15)),
    "pieces": nx.disjoint_union_all([grid(9), nx.empty_graph(30), nx.cycle_graph(40), grid(5)]),
    "twins": nx.convert_node_labels_to_integers(nx.strong_product(grid(7), nx.complete_graph(3))),
    "complete": nx.complete_graph(40),
    "star": nx.star_graph(300),
    "edgeless": nx.empty_graph(50),
    "one vertex": nx.empty_graph(1),
}


def column_counts(graph, order):
    linked, counts = nx.to_numpy_array(graph, list(order), bool), []
    for pivot in range(len(order)):
        later = pivot + 1 + np.flatnonzero(linked[pivot, pivot + 1 :])
        linked[np.ix_(later, later)] = True
        counts.append(1 + len(later))
    return counts


def ends_of(graph):
    return np.array(nx.to_scipy_sparse_array(graph, range(len(graph))).tocoo().coords, np.int64)


@pytest.fixture(scope="module")
def deep():
    """Small leaves, and no greedy order above them, so that small graphs have several levels."""
    return DiCoNet.from_pretrained("dissection", leaf_size=12, greedy_size=1)


@pytest.mark.parametrize("name", GRAPHS)
def test_the_cost_is_the_entries_of_the_factor(name, deep):
    graph = GRAPHS[name]
    for found in shipped("dissection").solve(graph), deep.solve(graph, passes=3):
        assert found.valid and sorted(found.indices) == list(range(len(graph)))
        assert found.cost == sum(column_counts(graph, found.indices))


@pytest.mark.parametrize("name", GRAPHS)
def test_the_elimination_tree_of_any_order(name):
    graph = GRAPHS[name]
    order = np.random.default_rng(0).permutation(len(graph))
    postorder, parent, size, counts = elimination_tree(ends_of(graph), order)
    assert counts.tolist() == column_counts(graph, postorder)
    assert counts.sum() == sum(column_counts(graph, order))
    has_parent = parent >= 0
    assert (size == 1 + np.bincount(parent[has_parent], size[has_parent], len(graph))).all()


@pytest.mark.parametrize("name", ["grid", "random", "hubs", "pieces", "twins"])
def test_greedy_elimination_counts_a_cell_with_its_halo_exactly(name):
    graph, n = GRAPHS[name], len(GRAPHS[name])
    source, target = ends_of(graph)
    edges, order = (np.searchsorted(source, np.arange(n + 1)), target.copy()), np.arange(n)
    cells, counts = np.array([[0, 2 * n // 3, 7, 0, 0]]), np.full(n, n)
    network = shipped("dissection").engine.split.pivots.weights()
    kernels.eliminate(edges, network, cells, order, counts, 0, 1)
    inside = slice(2 * n // 3)
    assert cells[0, 3] and counts[order[inside]].tolist() == column_counts(graph, order)[inside]


@kernel
def _scores(variables, weight, halo, network):
    seen = np.zeros(32, np.float32)
    return [kernels.pivot_score(variables, v, weight, halo, network, seen) for v in range(40)]


@torch.no_grad()
def test_the_pivot_kernel_gives_the_scores_of_its_module():
    rng, n, room, newest, halo = np.random.default_rng(0), 40, 4, 9, 3
    size, mass, outside, weight = (rng.integers(a, a + 5, n, np.int32) for a in (1, 1, 0, 12))
    edges, cliques = rng.integers(n, size=(2, n, room), dtype=np.uint32)
    edge_count, clique_count = rng.integers(room + 1, size=(2, n), dtype=np.int32)
    lists = room * np.arange(n + 1), edges.ravel(), edge_count, cliques.ravel(), clique_count
    variables = kernels.Variables(*lists, size < 0, size, weight, outside, mass, 0 * size)

    plain = (size[edges] * (np.arange(room) < edge_count[:, None])).sum(1)
    own = torch.tensor(np.stack([size - 1, newest - size, 0 * size + halo, plain], 1)).float()
    held = torch.tensor(cliques[np.arange(room) < clique_count[:, None]].astype(np.int64))
    memberships = Edges(Segments(torch.tensor(clique_count).long()), held)
    told = torch.tensor(np.stack([weight, outside, mass], 1)).float()
    for network in shipped("dissection").engine.split.pivots, PivotNetwork():
        expected = network(own, told, memberships).numpy()
        assert expected.std() > 0.1
        found = _scores(variables, newest, halo, network.weights())
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["grid", "random", "dense row", "pieces"])
def test_the_hierarchy_is_the_separator_tree(name, deep):
    graph, found = GRAPHS[name], deep.solve(GRAPHS[name])
    tree, (u, v) = found.hierarchy, ends_of(graph)
    assert tree.depth >= 3 and tree.order.tolist() == found.indices.tolist()
    assert len(tree.x) == tree.num_nodes and nx.is_arborescence(found.tree.to_networkx())
    is_separator = np.empty(len(graph), bool)
    is_separator[found.indices] = tree.tag.numpy()
    for level in range(tree.depth):
        above, cell = found.tree.labels(level), found.tree.labels(level + 1)
        is_cut = (above[u] == above[v]) & (cell[u] < cell[v])
        assert is_separator[np.isin(cell, cell[v[is_cut]])].all()


def test_a_flow_finds_the_bottleneck_beside_the_even_cut(deep):
    graph = nx.disjoint_union(grid(12, 16), grid(12, 11))
    graph.add_edges_from([(324, 15), (324, 31), (324, 47), (324, 192), (324, 203), (324, 214)])
    found = deep.solve(graph)
    assert found.indices[-1] == 324 and found.tree.labels(1).tolist().count(2) == 1


def test_a_dense_row_goes_last_and_trees_do_not_fill_in(deep):
    assert deep.solve(GRAPHS["dense row"]).indices[-1] == 224
    for tree in nx.random_labeled_tree(900, seed=0), nx.star_graph(20_000):
        assert shipped("dissection").solve(tree).cost == 2 * len(tree) - 1


def test_a_matrix_counts_by_its_pattern_and_superlu_agrees():
    model, graph = shipped("dissection"), grid(30)
    matrix = sp.csc_array(nx.laplacian_matrix(graph) + sp.eye_array(len(graph)))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = model.solve(matrix)
        for other in sp.triu(matrix), sp.tril(matrix, -1) * 1j, graph, graph.to_directed():
            assert model.solve(other).indices.tolist() == found.indices.tolist()
    ordered = matrix[found.indices][:, found.indices]
    assert splu(ordered, "NATURAL", diag_pivot_thresh=0).L.nnz == found.cost
    assert found.cost < splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0).L.nnz
    with pytest.raises(ValueError, match="square"):
        model.solve(matrix[:5])


def test_passes_improve_any_start_and_a_batch_equals_its_instances():
    model = shipped("dissection")
    batch = draw(model, 3, 700, 1, 400)
    together = model.solve_batch(batch, passes=2)
    singly = [model.solve(each, passes=2) for each in batch]
    assert [x.indices.tolist() for x in together] == [x.indices.tolist() for x in singly]
    longer = model.solve(grid(40), passes=6)
    assert (
        longer.history == sorted(longer.history, reverse=True) and longer.cost < longer.history[0]
    )
    assert model.solve(grid(20), start=np.arange(400), passes=1).cost < 0.6 * 400 * 20
    with pytest.raises(ValueError, match="each of the 400 vertices once"):
        model.solve(grid(20), start=np.arange(399))


def test_no_time_still_gives_an_order_and_depth_has_its_limit(deep):
    assert shipped("dissection").solve(grid(30), seconds=0).cost < 0.5 * 900 * 30
    with pytest.raises(LimitError, match="depth"):
        deep.solve(grid(18), limits={"depth": 2})


def test_the_weights_earn_the_result():
    batch = draw(shipped("dissection"), *[1500] * 12)
    ours, control = (
        np.log([each.cost for each in model.solve_batch(batch)]).mean()
        for model in (shipped("dissection"), DiCoNet("dissection"))
    )
    assert ours < control


def test_the_hand_set_control_replaces_the_pivot_network_too():
    assert not shipped("dissection").hand_set().engine.split.pivots.readout.weight.any()


def test_it_trains_saves_and_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(Outcome, "is_worse", False)
    small = {"batch_size": 2, "rollouts": 4, "min_size": 60, "max_size": 80, "leaf_size": 20}
    model = DiCoNet("dissection", **small)
    model.fit(steps=1, progress=False, out=tmp_path)
    assert not same_weights(model, DiCoNet("dissection", **small))
    assert same_weights(model, DiCoNet.from_pretrained(tmp_path))


def test_the_command_writes_positions_as_metis_does(cli, file, tmp_path):
    graph, output = grid(6), tmp_path / "grid.graph.iperm"
    lines = [" ".join(str(other + 1) for other in graph[vertex]) for vertex in graph]
    path = file("\n".join(["36 60", *lines]), "grid.graph")
    assert cli("solve", "dissection", path, "--output", output)[0] == 0
    order = shipped("dissection").solve(graph).indices
    assert np.loadtxt(output, int)[order].tolist() == list(range(36))
