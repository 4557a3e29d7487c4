"""Each task's answers, against SciPy, NumPy, brute force and invariances."""

import itertools
from fractions import Fraction

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from conftest import quietly, shipped
from scipy.spatial import ConvexHull
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch_geometric.data import Data

from diconet_geo import DiCoNet
from diconet_geo.engines.tree import splits as budget
from diconet_geo.nn import Segments
from diconet_geo.tasks.clustering import DiCoNetClustering
from diconet_geo.tasks.convex_hull import hull_problem
from diconet_geo.tasks.knapsack import best_within, exact_core, optimum


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_hull_is_scipys_in_any_units_and_container(rng):
    points = rng.integers(10**6, size=(3000, 2))
    reference = ConvexHull(points)
    expected = np.roll(reference.vertices, -np.lexsort(points[reference.vertices].T[::-1])[0])
    forms = [points + 2**62, points * 2.0**-1000, points * [2.0**900, 1], points.tolist()]
    forms += [pd.DataFrame(points), torch.tensor(points).float(), np.vstack([points, points])]
    hulls = shipped("convex_hull").solve_batch(forms)
    assert all(hull.indices.tolist() == expected.tolist() for hull in hulls)
    assert hulls[0].cost == pytest.approx(reference.volume, rel=1e-12)


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([[3, 4]], [0]),
        ([[3, 4], [1, 9]], [1, 0]),
        ([[2, 2]] * 5, [0]),
        ([[i % 7, 2 * (i % 7)] for i in range(3, 20)], [4, 3]),
        ([[0, 2], [0, 5], [0, -1], [0, 3]], [2, 1]),
        ([[2, 0], [5, 0], [-1, 0]], [2, 1]),
        ([[i % 30, i // 30] for i in range(900)], [0, 29, 899, 870]),
    ],
)
def test_degenerate_hulls(points, expected):
    assert shipped("convex_hull").solve(points).indices.tolist() == expected


def test_the_hull_check_accepts_one_answer_only():
    points = np.array([[0, 0], [2, 0], [2, 2], [0, 2], [1, 0], [1, 1]], float)
    orders = (order for count in range(1, 7) for order in itertools.permutations(range(6), count))
    assert [o for o in orders if hull_problem(points, np.array(o)) is None] == [(0, 1, 2, 3)]
    barely = np.array([[0, 0], [1, 0], [0, 1], [0.5, np.nextafter(0.5, 1)]])
    assert "point 3" in hull_problem(barely, np.array([0, 1, 2]))


def test_a_wrong_answer_is_flagged_not_repaired(rng):
    with pytest.warns(UserWarning, match="failed the check"):
        hull = DiCoNet("convex_hull").solve(rng.random((50, 2)))
    assert not hull.valid and hull.problem


@pytest.mark.parametrize("recipe", ["quicksort", "mergesort", "joint"])
def test_sorting_is_a_stable_argsort(recipe, rng):
    stamps = 1_700_000_000_000_000_000 + rng.integers(60, size=90)
    inputs = [
        rng.lognormal(sigma=3, size=90),
        rng.integers(4, size=90),
        np.arange(90)[::-1],
        stamps,
    ]
    inputs += [
        np.r_[stamps, 0, -(2**63)],
        np.array([2**64 - 1, 0, 2**64 - 2], np.uint64),
        np.ones(9),
    ]
    inputs += [np.array([1e308, -1e308, 1.0, 0.0, -0.0]), np.zeros(0)]
    for numbers, order in zip(inputs, shipped("sorting", recipe).solve_batch(inputs)):
        assert order.indices.tolist() == np.argsort(numbers, kind="stable").tolist()


def test_quicksort_copes_with_numbers_of_every_magnitude(rng):
    assert shipped("sorting").solve(2.0 ** rng.integers(-900, 900, 3000)).valid


def test_the_window_makes_each_merge_linear(rng):
    work = shipped("sorting", "mergesort").solve(rng.random(256)).stats.pointer_scores
    assert work <= 4 * 256 * 8


def test_colouring_takes_graphs_in_every_form():
    graph, model = nx.petersen_graph(), shipped("coloring")
    edges = torch.tensor(list(graph.edges)).T
    named = nx.relabel_nodes(graph, {0: "007", 1: (1, 2), 2: 7.5, 3: "NA"})
    nx.set_edge_attributes(named, "heavy", "weight")
    forms = [nx.MultiDiGraph(graph), nx.to_scipy_sparse_array(graph), named]
    forms += [Data(edge_index=edges, num_nodes=10), Data(edge_index=edges.flip(0).repeat(1, 2))]
    assert {tuple(s.labels) for s in model.solve_batch(forms)} == {tuple(model.solve(graph).labels)}
    colors = model.solve(named).to_dict()
    assert list(colors) == list(named) and all(colors[u] != colors[v] for u, v in named.edges)


def test_colouring_edge_cases():
    model = shipped("coloring")
    assert model.solve(nx.Graph()).to_dict() == {} and model.solve(nx.empty_graph(3)).cost == 1
    with pytest.warns(UserWarning, match="self-loops"):
        assert model.solve(nx.Graph([(0, 0), (0, 1)])).cost == 2
    large = nx.gnm_random_graph(4000, 20_000, seed=0)  # several picks per scoring
    solution = model.solve(large)
    assert solution.valid and solution.cost <= max(nx.greedy_color(large).values()) + 1


def test_knapsack_refine_and_highs_match_brute_force(rng):
    subsets = np.array(list(itertools.product([0, 1], repeat=10)))
    for _ in range(5):
        items = rng.integers(1, 60, (10, 2))
        best = max(value for value, weight in subsets @ items if weight <= 120)
        packing = shipped("knapsack").solve(items, capacity=120, refine=True)
        assert packing.cost == best == items[optimum(packing.instance), 0].sum()


def test_the_knapsacks_core_keeps_its_size_when_the_break_is_near_an_end():
    items = torch.tensor([[90, 60], *[[63, 60]] * 70, [103, 100]])
    assert exact_core(Data(x=items, capacity=100)).tolist() == [71]


@pytest.mark.parametrize(
    ("items", "capacity", "expected"),
    [
        ([[5, 0], [0, 0], [-1, 1], [9, 11], [2, 3]], 10, [0, 4]),
        ([[5, 0], [3, 1]], 0, [0]),
        ([[5, 2]], 1.9, []),
        ([], 3, []),
        ([[9, 2**60 + 1], [1, 2**60], [1, 2**60 + 2]], 2**61, [0]),
        ([[2, 0.1], [1, 0.2]], 0.3, [0]),  # 0.1 + 0.2 is above 0.3 in binary
        ([[1, 1e-300], [2, 1e300]], 10**400, [0, 1]),
    ],
)
def test_knapsack_edge_cases(items, capacity, expected):
    assert shipped("knapsack").solve(items, capacity=capacity).indices.tolist() == expected


def test_the_knapsack_shortlist_keeps_the_packing_good(rng, monkeypatch):
    items = rng.random((3000, 2))
    full = shipped("knapsack").solve(items, capacity=100)
    monkeypatch.setattr(budget, "SHORTLIST", 200)
    short = shipped("knapsack").solve(items, capacity=100)
    assert short.stats.split_scores < full.stats.split_scores / 2
    assert sum(map(Fraction, items[short.indices, 1])) <= 100 and short.cost > 0.999 * full.cost


def test_the_knapsacks_second_item_is_the_best_that_fits_in_its_own_cell(rng):
    cells = Segments(torch.tensor([1, 30, 9]))
    room, weight, worth = torch.from_numpy(rng.random((3, 40)))
    fits = (cells.index[:, None] == cells.index) & (weight <= room[:, None])
    best, item = (worth * fits).max(1)
    expected = best * (item != torch.arange(40))
    assert torch.equal(best_within(room, weight, worth, cells), expected)


def test_clustering_ignores_rotation_offset_and_dimension(rng):
    truth = np.arange(200) % 5
    points = 10 * np.eye(5)[truth] + rng.normal(scale=0.3, size=(200, 5))
    turned = points @ np.linalg.qr(rng.normal(size=(40, 5)))[0].T
    inertia = sum(200 / 5 * points[truth == c].var(0).sum() for c in range(5))
    for found in shipped("clustering").solve_batch([points, turned, points + 1e9], k=5):
        assert len(set(zip(truth, found.labels))) == 5
        assert found.cost == pytest.approx(inertia, rel=1e-5)


def test_clustering_gives_exactly_k_clusters(rng):
    points, model = (
        np.repeat(rng.random((12, 2)), rng.integers(1, 30, 12), 0),
        shipped("clustering"),
    )
    found = model.solve_batch([points] * 12, k=range(1, 13))
    assert [len(set(each.labels)) for each in found] == list(range(1, 13))
    with pytest.warns(UserWarning, match="only 12 distinct points"):
        assert len(set(model.solve(points, k=20).labels)) == 12
    assert quietly(model.solve, np.ones((5, 3)), k=2).cost == 0


def test_the_estimator_works_in_a_pipeline(rng):
    points = 10 * np.eye(3)[np.arange(90) % 3] + rng.normal(size=(90, 3))
    pipeline = make_pipeline(StandardScaler(), DiCoNetClustering(3))
    labels, estimator = pipeline.fit_predict(points), pipeline[-1]
    assert (pipeline.predict(points) == labels).all() and (estimator.labels_ == labels).all()
    residual = pipeline[0].transform(points) - estimator.cluster_centers_[labels]
    assert estimator.inertia_ == pytest.approx((residual**2).sum())


@pytest.mark.parametrize("leaf_size", [5, 256])
def test_hulls_of_points_that_are_collinear_only_up_to_rounding(leaf_size):
    rng, turn = np.random.default_rng(0), np.array([[0.6, 0.8], [-0.8, 0.6]])
    sets = [rng.integers(30, size=(300, 2)) / 10 for _ in range(5)]
    sets += [rng.integers(12, size=(100, 2)) @ turn for _ in range(5)]
    sets += [rng.integers(1000, size=(60, 1)) * [0.1, 0.3] for _ in range(5)]
    model = DiCoNet.from_pretrained("convex_hull", leaf_size=leaf_size)
    for hull in model.solve_batch(sets):
        assert hull.indices.tolist() == model.task.target(hull.instance).tolist()


def test_a_splice_takes_a_leaf_that_starts_at_another_vertex():
    rng = np.random.default_rng(0)
    sets = rng.random((40, 300, 2))
    sets[:, 150:, 0] = sets[:, :150, 0] + 1e-12  # near-ties for every leaf's first pick
    model = DiCoNet.from_pretrained("convex_hull", leaf_size=64)
    for points, hull in zip(sets, model.solve_batch(sets)):
        assert hull.valid and set(hull.indices) == set(ConvexHull(points).vertices)


def test_merges_on_a_circle_do_not_walk_round_their_children():
    model, scores = DiCoNet.from_pretrained("convex_hull", leaf_size=16), []
    for n in (400, 4000):
        angle = 2 * np.pi * np.random.default_rng(0).permutation(n) / n
        hull = model.solve(np.stack([np.cos(angle), np.sin(angle)], 1))
        assert hull.valid and len(hull.indices) == n
        scores.append(hull.stats.pointer_scores)
    assert scores[1] < 20 * scores[0]


def test_the_papers_model_finds_most_hulls_with_no_geometric_feature():
    sets = np.random.default_rng(0).random((60, 50, 2))
    hulls = quietly(shipped("convex_hull", "paper").solve_batch, sets)
    right = [set(s.indices) == set(ConvexHull(p).vertices) for p, s in zip(sets, hulls)]
    assert np.mean(right) > 0.7 and all(each.stats.depth >= 2 for each in hulls)
