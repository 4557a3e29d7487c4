"""Modelled problems get valid and good answers, judged by enumeration or by SciPy."""

import itertools
import signal
import time
from functools import cache
from importlib import import_module
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from conftest import shipped
from scipy.optimize import linear_sum_assignment
from scipy.spatial import distance_matrix
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Groups
from diconet_geo.data.groups import GroupTerms
from diconet_geo.engines.multilevel.cost_graph import PartBounds
from diconet_geo.engines.multilevel.refinement import VCycles
from diconet_geo.limits import Infeasible
from diconet_geo.transforms import Solve

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[1])
    problems = import_module("benchmarks.constraints")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@cache
def by_groups():
    return DiCoNet(problems.DeclaredGroups())


def optimum(instance):
    return problems.by_highs(instance, seconds=10)


def grid(side):
    return nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side))


# Groups


@pytest.mark.parametrize("size", [5, 12, 25])
def test_an_assignment_is_optimal(size, rng):
    instance = problems.capacities(size, size, rng)
    price = instance.price.numpy()
    assert by_groups().solve(instance).cost == price[linear_sum_assignment(price)].sum()


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (problems.facilities, (8, 20)),
        (problems.roster, (15, 14)),
        (problems.generalised_assignment, (20, 3)),
    ],
)
def test_equalities_and_capacities_come_near_the_optimum(make, shape, rng):
    instance = make(*shape, rng)
    found = by_groups().solve(instance)
    assert found.valid and found.cost <= 1.03 * optimum(instance)


@pytest.mark.parametrize(("offset", "most"), [(100, None), (100, 10), (1e9, 10), (-1e6, 10)])
def test_a_common_offset_changes_no_choice(offset, most, rng):
    extra = rng.permutation(300) / 300
    ten = Groups(np.arange(300), np.zeros(300, int), least=10, most=most)
    found = by_groups().solve(problems.declared(np.outer(offset + extra, [0, 1]), ten))
    assert set(np.flatnonzero(found.labels)) == set(extra.argsort()[:10])


@pytest.mark.parametrize("seed", range(4))
def test_tiny_groups_of_mixed_labels_are_solved_exactly(seed):
    rng = np.random.default_rng(seed)
    columns = (rng.integers(end, size=20) for end in (6, 4, 3, 5))
    groups = Groups(*columns, least=0, most=2, penalty=[np.inf, np.inf, 3, 7])
    price, terms = rng.integers(20, size=(6, 3)), GroupTerms.of(groups, 6, 3)
    every = map(np.array, itertools.product(range(3), repeat=6))
    best = min(price[range(6), x].sum() + terms.paid(x) for x in every if not terms.violation(x))
    assert by_groups().solve(problems.declared(price, groups)).cost == best


def test_exchanges_keep_pins(rng):
    instance = problems.capacities(20, 20, rng)
    price, found = instance.price.numpy(), by_groups().solve(instance, pinned={0: 0})
    rest = price[1:, 1:]
    assert found.valid and found.cost == price[0, 0] + rest[linear_sum_assignment(rest)].sum()


# QUBOs that dimod writes


def constrained(rng, senses, products):
    dimod = pytest.importorskip("dimod")
    model, items = dimod.CQM(), range(12)
    objective = np.triu(rng.integers(-9, 9, (12, 12))) * products - np.diag(rng.integers(9, 99, 12))
    model.set_objective(dimod.BQM(objective, "BINARY"))
    every, planted = np.array(list(itertools.product([0, 1], repeat=12))), rng.random(12) < 0.4
    for sense in senses:
        weight = rng.integers(3, 40, 12)
        model.add_constraint(zip(items, weight.tolist()), sense, int(weight @ planted))
        side = every @ weight - weight @ planted
        every = every[{"<=": side <= 0, ">=": side >= 0, "==": side == 0}[sense]]
    return dimod.cqm_to_bqm(model)[0], ((every @ objective) * every).sum(1).min()


@pytest.mark.parametrize("products", [False, True])
@pytest.mark.parametrize("senses", [["<="], ["<=", "<=", ">="], ["==", "<="]])
def test_slack_variables_and_weighted_equalities_are_seen_through(senses, products, rng):
    bqm, best = constrained(rng, senses, products)
    assert shipped("qubo").solve(bqm).cost == pytest.approx(best)


def test_slack_is_found_among_spins(rng):
    bqm, best = constrained(rng, ["<="], False)
    assert shipped("qubo").solve(bqm.change_vartype("SPIN", False)).cost == pytest.approx(best)


def test_passes_leave_an_answer_that_the_rounds_keep_finding():
    samplers = pytest.importorskip("dwave.samplers")
    bqm = problems.sparse_qubo(500, np.random.default_rng(1))
    best = samplers.SimulatedAnnealingSampler().sample(bqm, num_reads=10, seed=1).first.energy
    assert shipped("qubo").solve(bqm, passes=2).cost <= best


# Partitions


@pytest.mark.parametrize("move_cost", [0.01, 0.1, 1])
def test_repartitioning_is_never_worse_than_staying(move_cost):
    graph, model = nx.random_geometric_graph(400, 0.09, seed=1), shipped("partition")
    before = model.solve(graph, k=12, passes=2)
    after = model.solve(graph, previous=before.labels, move_cost=move_cost, seed=3)
    assert after.valid and after.cost <= before.cost


@pytest.mark.parametrize(
    ("graph", "asked"),
    [
        (nx.disjoint_union(grid(5), grid(10)), {"sizes": np.array([50, 25, 50])}),
        (grid(20), {"sizes": np.full(4, 100), "pinned": {0: 0, 1: 1, 2: 2, 3: 3}}),
        (nx.balanced_tree(3, 4), {"sizes": np.array([13, 40, 4, 64])}),
    ],
)
def test_connected_parts_on_islands_near_pins_and_on_trees(graph, asked):
    asked = asked | {"k": len(asked["sizes"]), "connected": True}
    found = shipped("partition").solve(graph, **asked)
    assert found.valid and problems.meets(graph, asked, found.labels)


@pytest.mark.parametrize("seed", range(8))
def test_a_planted_partition_is_met(seed):
    graph, asked = problems.planted_partition(np.random.default_rng(seed + 20))
    assert problems.meets(graph, asked, shipped("partition").solve(graph, **asked).labels)


def test_cells_do_not_each_copy_the_bounds_of_all_parts(monkeypatch):
    copied, take = [], PartBounds.take

    def counting(bounds, instances):
        copied.append(len((taken := take(bounds, instances)).low))
        return taken

    monkeypatch.setattr(PartBounds, "take", counting)
    assert shipped("partition").solve(grid(24), k=144).valid
    assert max(copied) < 20 * 144


@pytest.mark.parametrize(("k", "most"), [(3, [120, 12]), (2, {"area": 18, "people": 180})])
def test_a_bound_may_be_one_for_each_load(k, most):
    weight = pd.DataFrame({"people": np.full(36, 10), "area": 1})
    found = shipped("partition").solve(grid(6), k=k, node_weight=weight, max_weight=most)
    assert found.valid and (found.part_weights == [360 / k, 36 / k]).all()


def test_clashing_bounds_name_the_load_and_the_figures():
    asked = {"node_weight": np.ones((36, 2)), "min_weight": [1, 14], "max_weight": [20, 13]}
    with pytest.raises(Infeasible, match=r"in load 1.*14 against 13"):
        shipped("partition").solve(grid(6), k=3, **asked)


# Routes


@pytest.mark.parametrize("forbidden", [0, 0.05])
def test_constants_in_rows_and_columns_are_taken_out_of_a_matrix(forbidden, rng):
    matrix = distance_matrix(points := rng.random((60, 2)), points)
    is_forbidden = rng.random((60, 60)) < forbidden
    matrix[is_forbidden | is_forbidden.T] = np.inf
    leaving, arriving = 3 * rng.random((2, 60))
    model = shipped("tsp")
    plain = model.solve(matrix, metric="precomputed", passes=2)
    found = model.solve(matrix + leaving[:, None] + arriving, metric="precomputed", passes=2)
    assert not model.task.elements(found.instance).sites.legs.is_directed
    assert found.cost - leaving.sum() - arriving.sum() <= 1.01 * plain.cost


def test_nearly_full_vehicles_are_packed(rng):
    cuts = np.sort([rng.choice(np.arange(1, 100), 2, replace=False) for _ in range(10)])
    demand = np.append(0, np.diff(cuts, prepend=0, append=100))
    found = shipped("cvrp").solve(rng.random((31, 2)), demand=demand, capacity=102, vehicles=10)
    assert found.valid and len(found.routes) == 10


# Ctrl-C


def pressing(then):
    def propose(self, answers, number):
        signal.raise_signal(signal.SIGINT)
        then()
        return answers

    return propose


def test_ctrl_c_does_not_wait_for_a_long_pass(monkeypatch):
    steps = []

    def long_pass():
        while len(steps) < 2000:
            steps.append(time.sleep(0.01))

    monkeypatch.setattr(VCycles, "propose", pressing(long_pass))
    with pytest.warns(UserWarning, match="interrupted after 0 passes"):
        found = shipped("max_cut").solve(grid(5), passes=3)
    assert found.interrupted and found.cost == 40 and len(steps) < 2000


def test_ctrl_c_in_a_kernel_is_raised_as_itself(monkeypatch):
    def as_numba_does(*_):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr(VCycles, "propose", as_numba_does)
    with pytest.raises(KeyboardInterrupt):
        shipped("max_cut").solve(grid(5), passes=1)


@pytest.mark.filterwarnings("ignore:interrupted")
def test_ctrl_c_ends_the_sampler_and_a_transform(monkeypatch):
    pytest.importorskip("dimod")
    from diconet_geo.tasks.qubo import DiCoNetSampler

    monkeypatch.setattr(VCycles, "propose", pressing(lambda: None))
    assert len(DiCoNetSampler(shipped("qubo")).sample_ising({0: 1}, {}, num_reads=4, passes=2)) == 1
    with pytest.raises(KeyboardInterrupt):
        Solve(shipped("max_cut"), passes=2)(Data(edge_index=np.array([[0], [1]]), num_nodes=2))
