"""`qubo`: its inputs and files, and penalties as users write them."""

import itertools

import networkx as nx
import numpy as np
import pytest
from conftest import shipped
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from diconet_geo import DiCoNet, Limits, Task, read
from diconet_geo.tasks.qubo import QUBO, from_matrix

TRIPLETS = "3 6\n1 1 -3\n1 2 2\n1 3 -1\n2 2 -2\n2 3 2\n3 3 -1\n"
QBSOLV = "c three variables\np qubo 0 3 3 3\n0 0 -3\n1 1 -2\n2 2 -1\n0 1 4\n0 2 -2\n1 2 4\n"


@pytest.mark.parametrize("seed", range(3))
def test_every_form_gives_the_optimum(seed):
    q = np.random.default_rng(seed).normal(size=(10, 10))
    x = np.array(list(itertools.product((0, 1), repeat=10)))
    costs = ((x @ q) * x).sum(1)
    terms = {(f"v{i}", f"v{j}"): q[i, j] for i, j in np.ndindex(10, 10)}
    for form in (q, q.tolist(), sparse.coo_array(q), terms):
        found = shipped("qubo").solve(form, passes=1)
        assert found.cost == pytest.approx(costs.min())
        assert found.labels.tolist() == x[costs.argmin()].tolist()
    assert list(found.to_dict()) == [f"v{i}" for i in range(10)]
    assert shipped("qubo").solve(terms, pinned={"v0": 1 - found.labels[0]}).cost > costs.min()


def test_the_sampler_takes_spins_and_offsets():
    dimod = pytest.importorskip("dimod")
    from diconet_geo.tasks.qubo import DiCoNetSampler

    model = dimod.generators.gnp_random_bqm(list("abcdefgh"), 0.6, "SPIN", random_state=0)
    model.add_variable("alone")
    best = dimod.ExactSolver().sample(model).first.energy
    sampler = DiCoNetSampler()
    found = sampler.sample(model, num_reads=2, passes=1)
    assert len(found) == 2 and found.first.energy == pytest.approx(best)
    assert shipped("qubo").solve(model, passes=1).cost == pytest.approx(best)
    assert sampler.sample_qubo({(0, 0): -1, (0, 1): 3, (1, 1): -2}).first.sample == {0: 0, 1: 1}
    assert sampler.sample_qubo({}).first.energy == 0


def penalised(prices, groups, wanted, penalty):
    """`groups` is a matrix of zeros and ones. The constant is left out."""
    return penalty * groups.T @ groups + np.diag(prices - 2 * wanted * penalty * groups.sum(0))


class OwnQUBO(Task):
    parts = 2
    sample, edge_costs, node_costs = QUBO.sample, QUBO.edge_costs, QUBO.node_costs


@pytest.mark.parametrize("penalty", [2, 10, 100])
def test_penalties_are_met_and_the_objective_is_not_drowned(penalty):
    prices, own = np.random.default_rng(penalty).random(64), DiCoNet(OwnQUBO)
    rows, columns = np.kron(np.eye(8), np.ones(8)), np.kron(np.ones(8), np.eye(8))
    square = prices.reshape(8, 8)
    for groups, wanted, best in (
        (np.ones((1, 64)), 5, np.sort(prices)[:5].sum()),
        (rows, 1, square.min(1).sum()),
        (np.vstack([rows, columns]), 1, square[linear_sum_assignment(square)].sum()),
    ):
        q = penalised(prices, groups, wanted, penalty)
        for found in (
            shipped("qubo").solve(q, passes=2),
            own.solve(from_matrix(q, Limits()), passes=2),
        ):
            assert (groups @ found.labels == wanted).all()
            assert prices @ found.labels < best + 0.3


@pytest.mark.parametrize(("text", "first"), [(TRIPLETS, 1), (QBSOLV, 0)])
def test_both_formats_give_one_answer(file, cli, text, first):
    path = file(text.replace("\n", "\r\n") + "\r\n", "three.qubo")
    found = shipped("qubo").solve(read("qubo", path)[0])
    assert found.cost == -6 and found.to_dict() == {
        f"{first + i}": x for i, x in enumerate([1, 0, 1])
    }
    status, printed, _ = cli("solve", "qubo", path)
    assert status == 0 and "-6" in printed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "starts with 'VARIABLES ENTRIES'"),
        ("1,2\n3,4\n5,6\n7,8\n", "a matrix is square"),
        (TRIPLETS[:-7], "states 6 entries, but 5 follow"),
        ("2 2\n1 2 5\n2 1 5\n", "line 3 lists the variables 2 and 1 again"),
        ("2 1\n0 1 5\n", "line 2: variables must be from 1 to 2"),
        ("2 1\n1 2 x\n", "line 2: expected two variables and a number"),
        ("99999999999 0\n", "the limit on elements"),
    ],
)
def test_a_bad_file_says_why(file, text, message):
    with pytest.raises(ValueError, match=message):
        read("qubo", file(text, "bad.sparse"))


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.ones((2, 3)), "must be square"), ({"a": 1}, "pairs of variables"), ([[np.nan]], "finite")],
)
def test_a_bad_model_says_why(value, message):
    with pytest.raises((ValueError, TypeError), match=message):
        shipped("qubo").solve(value)


def test_conflicts_are_not_taken_for_the_penalties_of_groups():
    graph = nx.gnm_random_graph(300, 3000, seed=0)
    q = 2 * sparse.triu(nx.to_scipy_sparse_array(graph)) - sparse.eye(300)
    found = shipped("qubo").solve(q)
    assert found.task.elements(found.instance).unpenalised() is None
    chosen = graph.subgraph(np.flatnonzero(found.labels))
    assert not chosen.size() and len(chosen) > len(nx.maximal_independent_set(graph, seed=0))
