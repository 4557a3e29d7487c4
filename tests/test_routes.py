"""Routes with a capacity, tours on matrices, and their files."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import test_all_tasks as every_task
import torch
from conftest import quietly, shipped
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import distance_matrix
from torch_geometric.data import Data

from diconet_geo import DiCoNet, LimitError, read
from diconet_geo.engines.orders import distances
from diconet_geo.tasks.cvrp.classical import clarke_wright
from diconet_geo.tasks.cvrp.samples import mixed, uniform
from diconet_geo.tasks.tsp import streets
from diconet_geo.tasks.tsp.distances import METRICS

CROSS = np.array([[0, 0], [0, 10], [0, 20], [10, 0], [20, 0]])
LOADS = {"demand": [0, 1, 1, 1, 1], "capacity": 2}
VRP = (
    "NAME : \tcross\t\nTYPE : \tCVRP\t\nDIMENSION : 5\nEDGE_WEIGHT_TYPE : EUC_2D\nCAPACITY : 2\n"
    "NODE_COORD_SECTION\t\n1\t0\t10\n2 0 20\n3 0 0\n4 10 0\n5 20 0\n"
    "DEMAND_SECTION\n3 0\n1 1\n2 1\n4 1\n5 1\nDEPOT_SECTION\t\n\t3\t\n\t-1\nEOF\n"
)
TABLE = "name,demand,x,y\nyard,0,0,0\na,1,0,10\nb,1,10,0\nc,1,0,20\nd,1,20,0\n"
ONE_WAY = np.array([[0, 1, 7, 8], [9, 0, 2, 7], [7, 9, 0, 3], [4, 7, 9, 0]])


def walked(matrix, rows):
    return sum(matrix[a, b] for a, b in itertools.pairwise(rows) if a != b)


def assert_serves(plan, matrix, demand, capacity, depot=0):
    assert plan.valid and sorted([depot, *itertools.chain(*plan.routes)]) == list(
        range(len(matrix))
    )
    assert all(len(r) > 0 and np.sum(np.asarray(demand)[r]) <= capacity for r in plan.routes)
    assert plan.cost == pytest.approx(sum(walked(matrix, [depot, *r, depot]) for r in plan.routes))


@settings(max_examples=20)
@given(st.integers(1, 40), st.integers(0, 999), st.booleans(), st.sampled_from([3, 100]))
def test_valid_routes_pass_an_independent_check(size, seed, is_matrix, grid):
    rng = np.random.default_rng(seed)
    points, depot = rng.integers(grid, size=(size, 2)), int(rng.integers(size))
    matrix = rng.integers(grid, size=(size, size)) if is_matrix else distance_matrix(points, points)
    demand, capacity = rng.integers(6, size=size), int(rng.integers(5, 40))
    demand[depot] = 0
    options = {"demand": demand, "capacity": capacity, "depot": depot, "passes": 2}
    given = (matrix, "precomputed") if is_matrix else (points, "euclidean")
    plan = shipped("cvrp").solve(given[0], metric=given[1], **options)
    assert_serves(plan, matrix, demand, capacity, depot)
    for other in (
        clarke_wright(plan.instance),
        plan.task.refine(plan.instance, plan.indices),
    ):
        assert plan.task.check(plan.instance, other) is None


@settings(max_examples=20)
@given(st.integers(1, 7), st.integers(0, 999), st.booleans(), st.integers(0, 4))
def test_small_tours_and_paths_on_a_matrix_are_the_best(size, seed, is_symmetric, kind):
    matrix = np.random.default_rng(seed).integers(1, 50, (size, size))
    matrix = matrix + matrix.T * is_symmetric
    ends = [None, (None, None), (size // 2, None), (None, size // 2), (size - 1, 0)][kind]
    tour = shipped("tsp").solve(matrix, metric="precomputed", ends=ends)
    orders = [
        [*order, *order[: ends is None]]
        for order in itertools.permutations(range(size))
        if all(end in (None, row) for end, row in zip(ends or (0, None), (order[0], order[-1])))
    ]
    assert tour.valid and [*tour.indices, *tour.indices[: ends is None]] in orders
    assert tour.cost == min(walked(matrix, order) for order in orders)
    start = shipped("tsp").solve(matrix, metric="precomputed", ends=ends, passes=0, refine=True)
    for method in [*tour.task.baselines(1).values(), tour.task.target, lambda _: start.indices]:
        assert tour.task.check(tour.instance, method(tour.instance)) is None


def test_the_network_beats_savings_alone_and_clarke_and_wright():
    batch = [uniform(150, np.random.default_rng(seed), 8 + 6 * seed) for seed in range(4)]
    ours, by_savings = (
        model.solve_batch(batch, passes=2)
        for model in (shipped("cvrp"), DiCoNet.from_pretrained("cvrp", by_length=True))
    )
    classical = [x.task.cost(x.instance, clarke_wright(x.instance)) for x in ours]
    assert sum(x.cost for x in ours) < sum(x.cost for x in by_savings) < sum(classical)


def test_clarke_and_wright_joins_by_falling_savings():
    plan = shipped("cvrp").solve(uniform(40, np.random.default_rng(0), 6), passes=0)
    instance, routes = plan.instance, [[row] for row in range(1, 40)]
    d = distance_matrix(instance.x, instance.x)
    pairs = itertools.combinations(range(1, 40), 2)
    for a, b in sorted(pairs, key=lambda p: d[p] - d[0, p[0]] - d[0, p[1]]):
        one, other = (next(route for route in routes if row in route) for row in (a, b))
        are_ends = one is not other and a in (one[0], one[-1]) and b in (other[0], other[-1])
        if are_ends and instance.demand[one + other].sum() <= instance.capacity:
            routes = [route for route in routes if route not in (one, other)]
            routes.append(one[:: 1 if one[-1] == a else -1] + other[:: 1 if other[0] == b else -1])
    found = plan.task.cost(instance, clarke_wright(instance))
    assert found == pytest.approx(sum(walked(d, [0, *route, 0]) for route in routes))


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_serves_routes(metric):
    points = np.random.default_rng(0).random((30, 3 if "3D" in metric else 2)) * 50
    matrix = METRICS[metric](torch.tensor(points)[:, None], torch.tensor(points)).numpy()
    demand = [0] + [1] * 29
    plan = shipped("cvrp").solve(points, demand=demand, capacity=6, metric=metric, passes=4)
    assert_serves(plan, matrix, demand, 6)
    same = shipped("cvrp").solve(matrix, demand=demand, capacity=6, metric="precomputed", passes=4)
    assert plan.cost == pytest.approx(same.cost, rel=0.03)


def test_too_many_routes_are_packed_into_the_vehicles_or_it_says_why_not():
    points, demand = [[0, 0], [9, 0], [9, 1], [-9, 0], [-9, 1]], [0, 6, 6, 4, 4]
    free, packed = (
        shipped("cvrp").solve(points, demand=demand, capacity=10, vehicles=most)
        for most in (None, 2)
    )
    assert (len(free.routes), len(packed.routes)) == (3, 2) and packed.cost > free.cost
    assert_serves(packed, distance_matrix(points, points), demand, 10)
    options = {"demand": [0] + [4] * 5, "capacity": 10, "vehicles": 2}
    stuck = quietly(shipped("cvrp").solve, np.arange(12).reshape(6, 2), **options)
    assert "1 stop is left over" in stuck.problem


def test_decimal_demands_fill_a_vehicle_and_whole_ones_are_exact():
    assert len(shipped("cvrp").solve(CROSS[:3], demand=[0, 0.1, 0.2], capacity=0.3).routes) == 1
    heavy = {"demand": [0, 10**12, 10**12 + 1], "capacity": 2 * 10**12}
    assert len(shipped("cvrp").solve(CROSS[:3], **heavy).routes) == 2


def test_a_start_may_be_routes_indices_or_a_solution():
    first = shipped("cvrp").solve(CROSS, start=[[1, 3], [], [2, 4]], passes=0, **LOADS)
    assert first.indices.tolist() == [0, 1, 3, 0, 2, 4]
    for start in (first, first.indices, first.routes, first.to_dict()):
        assert shipped("cvrp").solve(CROSS, start=start, **LOADS).history[::8] == [first.cost, 80]
    with pytest.warns(UserWarning, match="route 0 carries 3, above the capacity 2"):
        shipped("cvrp").solve(CROSS, start=[[1, 2, 3], [4]], passes=0, **LOADS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"demand": [0, 1, 3, 1, 1]}, "row 2 has the demand 3, which is above the capacity 2"),
        ({"demand": [0, 1, -1, 1, 1]}, "not be negative, found -1 in row 2"),
        ({"demand": [1, 1, 1, 1]}, "each of the 5 rows"),
        ({"demand": [0, 1, np.nan, 1, 1]}, "NaN in row 2"),
        ({"demand": None}, "needs demand"),
        ({"depot": 1}, "the depot, row 1, must have no demand"),
        ({"depot": 5}, "depot must be a whole number from 0 to 4"),
        ({"capacity": 0}, "capacity must be"),
        ({"vehicles": 1}, "vehicles=1 is too few.*at least 2"),
        ({"metric": "precomputed"}, r"\[n, n\] matrix of costs, found \[5, 2\]"),
    ],
)
def test_bad_loads_name_their_cause(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        shipped("cvrp").solve(CROSS, **LOADS | options)


def test_bad_matrices_name_their_cause():
    for matrix, metric, message in [
        (ONE_WAY - 2, "precomputed", "not be negative, found -1 from row 0 to row 1"),
        (ONE_WAY * [1, np.nan, 1, 1], "precomputed", "NaN in row 0"),
        (ONE_WAY, None, 'needs metric="precomputed"'),
    ]:
        with pytest.raises(ValueError, match=message):
            shipped("tsp").solve(matrix, metric=metric)
    with pytest.raises(LimitError, match="a matrix may have 10,000 rows, found 1,000,000"):
        shipped("tsp").solve(np.broadcast_to(1.0, (10**6, 10**6)), metric="precomputed")


def test_forbidden_legs_are_avoided_or_named():
    matrix = streets(40, np.random.default_rng(0))
    matrix[np.random.default_rng(1).random((40, 40)) < 0.4] = np.inf
    tour = shipped("tsp").solve(matrix, metric="precomputed")
    assert tour.valid and tour.cost == pytest.approx(walked(matrix, [*tour.indices, 0]))
    matrix[:, 7] = np.inf
    assert (
        "to row 7 is forbidden"
        in quietly(shipped("tsp").solve, matrix, metric="precomputed").problem
    )


def test_a_batch_may_mix_planes_space_matrices_and_free_ends():
    rng = np.random.default_rng(0)
    batch = [Data(pos=torch.tensor(rng.random((90, width)))) for width in (2, 3, 2, 5)]
    batch[2].ends = (4, None)
    batch.append(Data(pos=torch.tensor(streets(80, rng)), metric="precomputed"))
    for each, together in zip(batch, shipped("tsp").solve_batch(batch, passes=2)):
        assert together.history == shipped("tsp").solve(each, passes=2).history
        searched = together.task.baselines(1)["2-opt and Or-opt"](together.instance)
        assert together.valid and together.cost < 1.02 * together.task.cost(
            together.instance, searched
        )


@pytest.mark.parametrize("suffix", [".sol", ".csv", ".json"])
@pytest.mark.parametrize(("text", "name"), [(VRP.replace("\n", "\r\n"), "a.vrp"), (TABLE, "a.csv")])
def test_written_routes_are_read_back_as_a_start(cli, file, tmp_path, text, name, suffix):
    solve, output = ["solve", "cvrp", file(text, name), "--capacity", 2], tmp_path / f"out{suffix}"
    status, out, _ = cli(*solve, "--output", output)
    assert status == 0 and "cost 80, valid" in out and "2 routes" in out
    expected = json.loads(cli(*solve, "--json")[1])["routes"]
    assert (
        json.loads(cli(*solve, "--start", output, "--passes", 0, "--json")[1])["routes"] == expected
    )
    if suffix == ".csv":
        stops = pd.read_csv(output).dropna().sort_values("stop").groupby("route")
        assert [group.index.tolist() for _, group in stops] == expected
    elif suffix == ".sol":
        *routes, cost = output.read_text().splitlines()
        served = sorted(sorted(route.split(": ")[1].split()) for route in routes)
        assert served == [*map(list, ("12", "34") if name == "a.vrp" else ("13", "24"))]
        assert cost == "Cost 80" and routes[1].startswith("Route #2: ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VRP.replace("4 1\n5", "5"), "no line for node 4"),
        (VRP.replace("4 1\n5", "4 1 2\n5"), "line 16: expected another node and 1 value"),
        (VRP.replace("CAPACITY", "VEHICLES : 1\nCAPACITY"), "vehicles=1 is too few"),
        ("x,y,demand,pickup\n0,0,0,0\n1,2,1,5\n", r"column 4 \(pickup\) would change"),
        ("x,y,price\n0,0,0\n1,2,1\n", "no column of demands"),
    ],
)
def test_files_of_other_problems_are_refused_by_name(file, text, message):
    with pytest.raises(ValueError, match=message):
        shipped("cvrp").solve(read("cvrp", file(text, "a.txt"), capacity=2)[0])


@pytest.mark.parametrize("layout", ["UPPER_ROW", "LOWER_DIAG_ROW", "UPPER_DIAG_COL", "LOWER_COL"])
def test_triangles_of_tsplib(file, layout):
    matrix, pairs = ONE_WAY + ONE_WAY.T, itertools.product(range(4), repeat=2)
    pairs = [pair[:: -1 if "COL" in layout else 1] for pair in pairs]
    listed = [(i, j) for i, j in pairs if (i < j) == ("UPPER" in layout) or i == j]
    cells = " ".join(str(matrix[i, j]) for i, j in listed if i != j or "DIAG" in layout)
    text = f"TYPE: TSP\nDIMENSION: 4\nEDGE_WEIGHT_FORMAT: {layout}\nEDGE_WEIGHT_SECTION\n{cells}"
    assert read("tsp", file(text, "a.tsp"))[0].x.tolist() == matrix.tolist()
    with pytest.raises(ValueError, match=r"has \d+ numbers, found"):
        read("tsp", file(text + " 5", "a.tsp"))


def test_a_matrix_as_people_save_it(file, cli):
    plain = pd.DataFrame(ONE_WAY + 0.5 * (ONE_WAY > 0))
    named = plain.set_axis(list("ABCD")).set_axis(list("ABCD"), axis=1)
    for text in [
        plain.to_csv(),
        plain.to_csv(index=False),
        plain.to_csv(header=False),
        plain.to_csv(index=False, header=False, sep=" "),
        named.to_csv(index_label="from", sep=";", decimal=","),
        named.to_csv(index_label=False),
        named[list("CABD")].to_csv(),
        named.replace(0, np.nan).to_csv(),
        plain.replace(0, np.nan).to_csv(index=False, header=False),
    ]:
        found = read("tsp", file(text), metric="precomputed")[0].x
        assert found.tolist() == plain.to_numpy().tolist(), text
    assert (
        "cost 7.5, valid"
        in cli("solve", "tsp", file(named.to_csv()), "--metric", "precomputed", "--ends", "0,any")[
            1
        ]
    )
    loaded = file(named.assign(demand=[0, 1, 1, 1]).to_csv())
    assert (
        "cost 12, valid"
        in cli("solve", "cvrp", loaded, "--metric", "precomputed", "--capacity", 3)[1]
    )
    with pytest.raises(ValueError, match="line 2, column 3: expected a cost"):
        read("tsp", file(named.replace(1.5, np.nan).to_csv()), metric="precomputed")
    atsp = "TYPE: ATSP\nDIMENSION: 4\nEDGE_WEIGHT_FORMAT: FULL_MATRIX\nEDGE_WEIGHT_SECTION\n"
    (instance,) = read("tsp", file(atsp + " ".join(map(str, (ONE_WAY + 9999 * np.eye(4)).flat))))
    assert shipped("tsp").solve(instance).indices.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("task", ["tsp", "cvrp"])
def test_fragments_are_drawn_as_lines_along_the_first_answer(task):
    model = shipped(task)
    first = model.solve(model.task.sample_test(80, np.random.default_rng(0)), passes=0)
    (lines, _), points = first.plot_levels([3]).axes[0].collections, first.instance.x.tolist()
    paths = [[points.index(xy) for xy in path.tolist()] for path in lines.get_segments()]
    drawn = {link for path in paths for link in itertools.pairwise(path)}
    assert drawn <= set(itertools.pairwise([*first.indices, 0]))
    assert len(drawn) == 80 - len(set(first.tree.labels(3)))


@pytest.mark.parametrize(
    "test",
    [
        every_task.test_a_batch_equals_its_instances_solved_singly,
        every_task.test_a_pyg_batch_is_a_batch,
        every_task.test_samples_and_refine_are_never_worse,
        every_task.test_solving_is_repeatable_across_threads_and_leaves_the_input_alone,
        every_task.test_global_torch_state_is_left_alone,
    ],
)
def test_routes_do_what_every_task_must(test, monkeypatch):
    monkeypatch.setattr("diconet_geo.engines.orders.fleets.search._MOST_STOP_WORK", 2e4)
    test("cvrp")


@pytest.mark.parametrize("on_streets", [0, 1])
def test_a_sweep_is_about_as_good_as_a_whole_merge(on_streets, monkeypatch):
    batch = [mixed(500, np.random.default_rng(seed), on_streets) for seed in (1, 2)]
    whole = shipped("cvrp", "links").solve_batch(batch, passes=0)
    monkeypatch.setattr(distances, "SWEPT", 100)
    for swept, expected in zip(shipped("cvrp", "links").solve_batch(batch, passes=0), whole):
        assert swept.valid and swept.cost == pytest.approx(expected.cost, rel=0.04)
        route = swept.tree.labels(1)
        assert route.max() == len(swept.routes) and all(len({*route[r]}) == 1 for r in swept.routes)
        assert swept.hierarchy.x.shape[1] == expected.hierarchy.x.shape[1]
