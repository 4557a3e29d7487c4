"""Tours: their lengths, their awkward inputs, and the passes that shorten them."""

import itertools

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import same_weights, shipped
from scipy.spatial import distance_matrix
from torch_geometric.data import Data

from diconet_geo import DiCoNet, read
from diconet_geo.engines.orders import lin_kernighan
from diconet_geo.ops import neighbours
from diconet_geo.tasks.tsp import MIXTURE, TSP, clustered
from diconet_geo.tasks.tsp.classical import greedy_edge, local_search

TASK = TSP()


def cities(size, seed=0):
    return np.random.default_rng(seed).random((size, 2))


def solve(points, **options):
    tour = shipped("tsp").solve(points, **options)
    assert tour.valid and sorted(tour.indices) == list(range(len(tour.instance.x)))
    return tour


def instance(points, **arguments):
    return Data(x=torch.as_tensor(points), **{"metric": "euclidean"} | arguments)


def length(points, order, closed=True):
    visited = points[np.append(order, order[0]) if closed else order]
    return np.linalg.norm(np.diff(visited, axis=0), axis=1).sum()


def test_passes_shorten_a_tour_and_beat_the_controls():
    points = cities(400)
    tour = solve(points)
    assert tour.indices[0] == 0 and tour.cost == pytest.approx(length(points, tour.indices))
    assert len(tour.history) == 21 and tour.history == sorted(tour.history, reverse=True)
    untrained = DiCoNet("tsp").solve(points)
    searched = length(points, local_search(tour.instance))
    assert tour.cost < 0.99 * min(tour.history[0], untrained.cost, searched)


@pytest.mark.parametrize("by_length", [False, True])
def test_passes_find_the_best_tour_of_a_grid(by_length):
    points = np.indices((20, 20)).reshape(2, -1).T
    assert DiCoNet.from_pretrained("tsp", by_length=by_length).solve(points).cost == 400


def test_the_upper_levels_offer_the_links_between_towns():
    angle = 2 * np.pi * np.random.default_rng(0).permutation(12).repeat(30) / 12
    points = np.stack([np.cos(angle), np.sin(angle)], 1) + 1e-4 * cities(360)
    around, first = 24 * np.sin(np.pi / 12), solve(points, start=np.arange(360), passes=0)
    assert first.cost > 2 * around
    assert solve(points, start=first).cost == pytest.approx(around, rel=0.002)


def test_passes_go_on_without_the_network_where_its_merge_would_take_too_long(monkeypatch):
    def after_a_slow_merge(self, first_answer, last_pass):
        return shortest_pass(self, 1000.0, last_pass)

    shortest_pass = lin_kernighan.ChainedLinKernighan.shortest_pass
    monkeypatch.setattr(lin_kernighan.ChainedLinKernighan, "shortest_pass", after_a_slow_merge)
    first, hurried = solve(cities(300), passes=0), solve(cities(300), passes=2, seconds=900)
    assert hurried.cost < 0.99 * first.cost and hurried.stats == first.stats


def test_the_links_are_ranked_again_now_and_then(monkeypatch):
    monkeypatch.setattr(lin_kernighan, "_FIRST_ROUND", 2)
    scores = [solve(cities(60), passes=passes).stats.pointer_scores for passes in range(6)]
    assert (np.diff(scores) > 0).tolist() == [True, False, True, False, True]


def test_small_answers_are_the_best():
    points = [cities(7, seed) for seed in range(6)]
    for each, tour in zip(points, shipped("tsp").solve_batch(points)):
        orders = itertools.permutations(range(1, 7))
        assert tour.cost == pytest.approx(min(length(each, [0, *order]) for order in orders))


def test_fragments_are_stretches_of_the_first_answer():
    tour = solve(cities(150), passes=0)
    for level in range(1, tour.tree.depth + 1):
        fragment = tour.tree.labels(level)[tour.indices]
        assert (fragment != np.roll(fragment, 1)).sum() == fragment.max() + 1
    assert tour.hierarchy.x.std(0).min() > 0


def test_the_pooled_embeddings_reach_the_scores():
    zeroed = DiCoNet.from_pretrained("tsp", pooled=False).solve(cities(300), passes=0)
    assert zeroed.cost != solve(cities(300), passes=0).cost


LINE = np.random.default_rng(0).permutation(40)[:, None] * [3, 4]
SQUARE = np.array([[0, 0], [1, 1], [0, 1], [1, 0], [0, 0.5]])


@pytest.mark.parametrize(
    ("points", "best"),
    [
        ([[1, 2]], 0),
        ([[0, 0], [3, 4]], 10),
        ([[0, 0], [3, 0], [0, 4]], 12),
        ([[5, 5]] * 30, 0),
        (np.tile(SQUARE, (200, 1)), 4),
        (LINE, 390),
        (LINE + 2**62, 390),
        (SQUARE * 1e-300, 4e-300),
        (SQUARE * 1e300, 4e300),
        (SQUARE + 1e15, 4),
    ],
)
def test_awkward_cities(points, best):
    tour = solve(points)
    assert tour.indices[0] == 0 and tour.cost == pytest.approx(best, rel=1e-9, abs=0)
    assert solve(points, passes=0, refine=True).cost == pytest.approx(best, rel=1e-9, abs=0)
    for method in [*TASK.baselines(1).values(), TASK.target]:
        assert TASK.check(tour.instance, method(tour.instance)) is None


def test_a_smooth_curve_takes_few_levels():
    angle = np.linspace(0, 2 * np.pi, 1500, endpoint=False)
    assert solve(np.stack([np.cos(angle), np.sin(angle)], 1), passes=0).tree.depth < 80


@pytest.mark.parametrize(("size", "ends"), [(1, (0, 0)), (2, (1, 0)), (3, (2, 1)), (90, (41, 7))])
def test_a_path_runs_between_its_ends(size, ends):
    points = cities(size)
    points[size // 2 :: 9] = points[ends[1]]
    path = solve(points, ends=ends, passes=3)
    assert path.cost == pytest.approx(length(points, path.indices, closed=False))
    methods = [*TASK.baselines(1).values(), TASK.target, lambda i: TASK.refine(i, path.indices)]
    for answer in [path.indices, *(method(path.instance) for method in methods)]:
        assert (answer[0], answer[-1]) == ends and sorted(answer) == list(range(size))
    assert path.cost <= 1.1 * length(points, TASK.target(path.instance), closed=False)


def test_a_batch_may_mix_metrics_paths_and_tours():
    points = [cities(40, seed) * 80 for seed in range(3)]
    metrics, ends = ["haversine", "EUC_2D", "euclidean"], [None, (3, 9), (5, 0)]
    together = shipped("tsp").solve_batch(points, metric=metrics, ends=ends, passes=3)
    for each, metric, own, found in zip(points, metrics, ends, together):
        alone = solve(each, metric=metric, ends=own, passes=3)
        assert found.history == alone.history and (found.tree.order == alone.tree.order).all()
        torch.testing.assert_close(found.hierarchy.x, alone.hierarchy.x, atol=1e-4, rtol=1e-4)


def test_a_start_from_anywhere_is_improved():
    points = np.vstack([cities(60), cities(10)])
    start = np.random.default_rng(1).permutation(70)
    tour = solve(points, start=start)
    assert tour.indices[0] == 0 and tour.history[0] == pytest.approx(length(points, start))
    assert tour.cost < tour.history[0] / 3
    backwards = solve(points, ends=(start[-1], start[0]), start=start, passes=0)
    assert backwards.indices.tolist() == start[::-1].tolist()
    with pytest.raises(ValueError, match="each of the rows 0 to 69 once"):
        solve(points, start=start[1:])
    with pytest.raises(ValueError, match="must lead from row"):
        solve(points, start=start, ends=(start[1], start[2]))


@pytest.mark.parametrize(
    ("metric", "a", "b", "distance"),
    [
        ("EUC_2D", [0, 0], [2.5, 0], 3),
        ("EUC_2D", [0, 0], [1, 1], 1),
        ("CEIL_2D", [0, 0], [1, 1], 2),
        ("CEIL_2D", [0, 0], [3, 4], 5),
        ("MAN_2D", [0, 0], [1.2, -2.4], 4),
        ("MAX_2D", [0, 0], [1.2, -2.4], 2),
        ("ATT", [6734, 1453], [2233, 10], 1495),  # the first two cities of att48
        ("GEO", [38.24, 20.42], [39.57, 26.15], 509),  # and of ulysses22
        ("GEO", [-0.30, 0], [0.30, 0], 112),  # one degree, and one for the rounding
        ("haversine", [179.5, 0], [-179.5, 0], 111.19508),
        ("haversine", [12, 90], [77, 0], 10007.557),
    ],
)
def test_distances(metric, a, b, distance):
    found = TASK.checked_cost(instance([a, b], metric=metric).apply(torch.Tensor.double), [0, 1])
    assert found == pytest.approx(2 * distance, rel=1e-6)


def test_the_date_line_is_no_obstacle():
    points = (cities(120) - 0.5) * [60, 30] + [0, 60]
    across = np.stack([points[:, 0] % 360 - 180, points[:, 1]], 1)
    here, there = (solve(each, metric="haversine").cost for each in (points, across))
    assert there == pytest.approx(here, rel=0.03)


def test_a_tsplib_file_is_costed_by_its_own_rule(file):
    head = "NAME: t\nTYPE: TSP\nDIMENSION: 4\nEDGE_WEIGHT_TYPE: CEIL_2D\nNODE_COORD_SECTION\n"
    (diamond,) = read("tsp", file(head + "1 0 1\n2 2 1\n3 1 0\n4 1 2\nEOF\n", "t.tsp"))
    assert solve(diamond).cost == 8
    assert solve(diamond, metric="euclidean").cost == pytest.approx(32**0.5)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([], {}, "points is empty"),
        (SQUARE, {"metric": "XRAY1"}, "metric must be one of euclidean, haversine, .*'XRAY1'"),
        (SQUARE, {"ends": 3}, "ends must be two rows"),
        (SQUARE, {"ends": (0, 1, 2)}, "ends must be two rows"),
        (SQUARE, {"ends": (0, 5)}, "from 0 to 4, found 5"),
        (SQUARE, {"ends": (0, 1.5)}, "whole number"),
        (SQUARE, {"ends": (2, 2)}, "two different rows"),
        ([[10, 50], [35, 139]], {"metric": "haversine"}, "latitude 139 in row 1"),
        (SQUARE * 1e308, {}, "too far apart"),
    ],
)
def test_bad_input_names_its_cause(points, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        solve(points, **options)


def test_it_learns_from_a_users_tours():
    points = [cities(40, seed) for seed in range(16)]
    tours = [torch.from_numpy(greedy_edge(instance(each))) for each in points]
    data = [Data(pos=torch.from_numpy(each), y=tour) for each, tour in zip(points, tours)]
    model = DiCoNet("tsp", layers=2, batch_size=4)
    before = model.solve(cities(200, 99), passes=0).cost
    model.fit(data, steps=30, progress=False)
    assert model.solve(cities(200, 99), passes=0).cost < 0.85 * before
    with pytest.raises(ValueError, match="not a valid answer: a tour must list each of the rows"):
        model.loss([Data(pos=data[0].pos, y=tours[0][1:])])


def test_it_trains_without_fast_tsp(monkeypatch):
    monkeypatch.setattr("diconet_geo.tasks.tsp.fast_tsp", None)
    small = {"layers": 1, "batch_size": 3, "min_size": 1, "max_size": 12}
    model = DiCoNet("tsp", **small)
    assert np.isfinite([row["loss"] for row in model.fit(steps=6, progress=False)]).all()
    assert not same_weights(model, DiCoNet("tsp", **small))


@pytest.mark.parametrize("kind", MIXTURE)
def test_generators_give_distinct_cities(kind):
    for size in (1, 2, 30, 200):
        assert np.unique(kind(size, np.random.default_rng(size)), axis=0).shape == (size, 2)


def test_local_search_leaves_no_2_opt_move_and_no_city_out_of_place():
    for seed in range(4):
        points = cities(9, seed)
        found = TASK.refine(instance(points), np.arange(9)).tolist()
        moves = [
            moved
            for i, j in itertools.combinations(range(10), 2)
            for moved in (
                found[:i] + found[i:j][::-1] + found[j:],
                found[:i] + found[i + 1 : j] + found[i : i + 1] + found[j:],
            )
        ]
        assert length(points, found) <= min(length(points, moved) for moved in moves) + 1e-9


def test_greedy_edge_is_kruskals_rule():
    points = cities(11)
    graph, distance = nx.empty_graph(11), distance_matrix(points, points)
    for a, b in sorted(itertools.combinations(range(11), 2), key=distance.__getitem__):
        if max(graph.degree[a], graph.degree[b]) < 2 and not nx.has_path(graph, a, b):
            graph.add_edge(a, b)
    path = nx.shortest_path(graph, *(node for node, degree in graph.degree if degree == 1))
    found = greedy_edge(instance(points))
    assert length(points, found) == pytest.approx(length(points, path))


@pytest.mark.parametrize("search", ["_search_on_host", "search_with_tensors"])
def test_neighbours_are_exact_and_stay_in_their_group(search, monkeypatch):
    monkeypatch.setattr(neighbours, "_search_on_host", getattr(neighbours, search))
    points = clustered(400, np.random.default_rng(0)).clip(-1, 1)
    group = np.repeat([0, 1, 2, 3], [1, 250, 4, 145])
    apart = np.where(group[:, None] == group, distance_matrix(points, points), np.inf)
    given = torch.from_numpy(points), torch.from_numpy(group)
    distance, rows = (each.numpy() for each in neighbours.nearest(*given, *given, 7))
    np.testing.assert_allclose(distance, np.sort(apart)[:, :7])
    exists = np.isfinite(distance)
    np.testing.assert_allclose(np.take_along_axis(apart, rows, 1)[exists], distance[exists])
