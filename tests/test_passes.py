"""Passes: the engine's loop, and what every re-split must keep."""

import functools
import signal
from itertools import pairwise
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import draw, quietly, shipped
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Recipe, Task, nn
from diconet_geo.api import call
from diconet_geo.engines.tree.splits import Selection
from diconet_geo.solver import solving
from diconet_geo.solver import solving as passes
from diconet_geo.solver.resplit import Resplit
from diconet_geo.tasks.clustering import DiCoNetClustering


class Teams(Task):
    """Groups of points with little spread."""

    parts = "k"

    def sample(self, size, rng):
        return Data(x=torch.from_numpy(rng.random((size, 2))), k=1 + size % 6)

    def cost(self, instance, labels):
        return sum(instance.x[labels == label].var(0, False).sum() for label in labels.unique())


class EvenTeams(Teams):
    balanced = True


class Wards(Task):
    parts = "k"

    def sample(self, size, rng):
        graph = nx.gnp_random_graph(size, 4 / (size + 3), int(rng.integers(99)))
        nx.set_edge_attributes(graph, {edge: rng.normal() for edge in graph.edges}, "weight")
        graph.graph["k"] = 1 + size % 6
        return graph

    def cost(self, instance, labels):
        u, v = instance.edge_index
        return instance.edge_weight[labels[u] != labels[v]].sum() / 2

    def features(self, cells):  # with this hook a graph's partition is solved by bisection
        return super().features(cells)


class EvenWards(Wards):
    balanced = True


class Target(Task):
    """Numbers whose sum is near 1."""

    def sample(self, size, rng):
        return rng.normal(size=size)

    def cost(self, instance, indices):
        return (instance.x[indices].sum() - 1).abs()


class Guards(Task):
    """Few vertices that cover many edges."""

    def sample(self, size, rng):
        return nx.gnp_random_graph(size, 4 / (size + 3), int(rng.integers(99)))

    def cost(self, instance, indices):
        return len(indices) + (~torch.isin(instance.edge_index, indices)).all(0).sum()


class Masts(Guards):
    """Sites that are not neighbours, with diminishing returns."""

    conflicts = maximize = True

    def cost(self, instance, indices):
        return ((indices % 3).bincount() ** 0.5).sum()


OWN = {each.__name__: each for each in (Teams, EvenTeams, Wards, EvenWards, Target, Guards, Masts)}
NAMES = ["coloring", "independent_set", "clustering", "knapsack", *OWN]


@functools.cache
def untrained(name):
    return DiCoNet(OWN.get(name, name), seed=1)


def model_of(name):
    return untrained(name) if name in OWN else shipped(name)


def never_worsens(solution):
    sense = solution.task.sense
    return all(sense * after <= sense * before for before, after in pairwise(solution.history))


@pytest.fixture(scope="module")
def proposals():
    """The verdict on every proposal, before the engine can turn it down."""
    verdicts, offered = [], passes._proposals

    def noting(resplit, answers, number):
        before = [answer.copy() for answer in answers]
        found = offered(resplit, answers, number)
        assert all(map(np.array_equal, before, answers))
        for job, answer in zip(resplit.jobs, found):
            verdicts.append(passes.Incumbent(resplit.engine, job, answer).problem)
        return found

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "_proposals", noting)
        yield verdicts


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=4)
@given(sizes=st.lists(st.integers(1, 24), min_size=1, max_size=3), seed=st.integers(0, 99))
def test_passes_keep_the_constraints_and_never_lose_on_the_start(name, proposals, sizes, seed):
    model = model_of(name)
    batch = draw(model, *sizes, seed=seed)
    starts = untrained(name).solve_batch(batch, seed=seed + 1)
    proposals.clear()
    found = model.solve_batch(batch, start=starts, passes=4, seed=seed)
    assert not any(proposals)
    for start, solution in zip(starts, found):
        assert solution.valid and never_worsens(solution)
        assert solution.history[0] == start.cost and solution.history[-1] == solution.cost
        assert solution.cost == model.task.checked_cost(solution.instance, solution.answer)


@pytest.mark.parametrize("name", NAMES)
def test_passes_gain_and_repeat_for_a_seed(name):
    model = model_of(name)
    batch = draw(model, 50, 57, seed=3)
    starts = untrained(name).solve_batch(batch)
    first, again = (model.solve_batch(batch, start=starts, passes=2, seed=7) for _ in range(2))
    assert [s.answer.tolist() for s in first] == [s.answer.tolist() for s in again]
    assert model.task.sense * sum(s.history[0] - s.cost for s in first) > 0
    assert all(len(s.history) == 3 and s.stats["split_scores"] > 0 for s in first)


@pytest.mark.parametrize("name", ["Teams", "EvenTeams", "Wards"])
@pytest.mark.parametrize("imbalance", [None, 0.1])
def test_unions_of_parts_keep_pins_and_bounds(name, imbalance):
    model, pins = untrained(name), {row: row % 4 for row in range(0, 39, 3)}
    instance = draw(model, 39)[0]
    solution = model.solve(instance, pinned=pins, imbalance=imbalance, passes=4)
    assert solution.valid and solution.cost < solution.history[0]
    assert pins.items() <= solution.to_dict().items()


def test_clusters_stay_whole_with_repeated_and_weighted_points():
    rng = np.random.default_rng(0)
    points = torch.from_numpy(rng.integers(3, size=(60, 2)) + 2**60)
    instance = Data(x=points, k=7, node_weight=torch.from_numpy(rng.lognormal(size=60)))
    solution = shipped("clustering").solve(instance, start=np.arange(60) % 7, passes=8)
    assert solution.valid and solution.cost < solution.history[0] / 2


def test_the_estimator_takes_passes():
    points = np.random.default_rng(0).random((200, 2))
    plain, longer = (DiCoNetClustering(6, passes=n).fit(points).inertia_ for n in (None, 3))
    assert longer < plain


def test_a_packing_is_mended_from_any_start():
    items = [[6, 5], [5, 4], [5, 4], [-3, 1], [2, 0], [9, 99]]
    for start in ([], [0, 3], [3, 4]):
        assert shipped("knapsack").solve(items, capacity=8, start=start, passes=4).cost == 12


def test_an_invalid_first_answer_gives_way_to_a_valid_one():
    class Few(Target):
        def check(self, instance, indices):
            return None if len(indices) == 2 else "there must be two"

    model, numbers = DiCoNet(Few()), np.random.default_rng(0).normal(size=5)
    assert not quietly(model.solve, numbers).valid
    assert model.solve(numbers, passes=10).valid


class OneMore(Resplit):
    """Adds one row in each pass, but proposes the empty answer in the second."""

    def propose(self, answers, number):
        self.task.on_pass(number)
        return [np.arange(0 if number == 1 else len(answer) + 1) for answer in answers]


class Most(Task):
    maximize = True

    def sample(self, size, rng):
        return rng.random(size)

    def cost(self, instance, indices):
        return len(indices)

    def recipes(self):
        return {"default": Recipe(Selection, nn.Collect, resplit=OneMore, passes=3)}

    def on_pass(self, number):
        pass


ROWS = np.arange(20.0)


@pytest.fixture
def timed(monkeypatch):
    """A model whose passes take a second each, on a clock that nothing else moves."""
    model, now = DiCoNet(Most()), [0]
    model.task.on_pass = lambda _: now.append(now[-1] + 1)
    for module in (call, passes, solving):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now[-1]))
    return model


@pytest.mark.parametrize(
    ("options", "history"),
    [
        ({}, [0, 1, 1, 2]),
        ({"passes": 0}, [0]),
        ({"passes": np.int64(5)}, [0, 1, 1, 2, 3, 4]),
        ({"seconds": 0}, [0]),
        ({"seconds": 4.5}, [0, 1, 1, 2, 3]),  # a fifth pass would end too late
        ({"seconds": 4.9}, [0, 1, 1, 2, 3, 4]),
        ({"seconds": 9, "passes": 2}, [0, 1, 1]),
        ({"seconds": 1, "passes": 9}, [0, 1]),
    ],
)
def test_the_first_limit_ends_the_passes(options, history, timed):
    assert timed.solve(ROWS, start=[], **options).history == history


@pytest.mark.parametrize(
    "options",
    [{"passes": x} for x in (-1, 1.5, True, "2")]
    + [{"seconds": x} for x in (-1, np.nan, np.inf, True, "2")],
)
def test_a_bad_limit_is_named(options):
    with pytest.raises((ValueError, TypeError), match=f"{next(iter(options))} must be"):
        DiCoNet(Most()).solve(ROWS, **options)


def test_a_batch_shares_its_time_and_evaluate_gives_it_to_each(timed):
    found = timed.solve_batch([ROWS, [], ROWS], start=[[0], None, []], seconds=3)
    assert [each.history for each in found] == [[1, 2, 2, 3], [0], [0, 1, 1, 2]]
    for options in ({"seconds": 4}, {"passes": 4}):
        rows = timed.evaluate([ROWS, ROWS], start=[[], [0]], controls=1, **options)
        assert [row["cost"] for row in rows] == [3.5] * 3
    with pytest.raises(ValueError, match="for each of the 2 instances, found 1"):
        timed.solve_batch([ROWS, ROWS], start=[[0]])
    with pytest.raises(ValueError, match="instance 1: start is not a valid answer"):
        timed.solve_batch([ROWS, ROWS], start=[[0], [99]])


def test_progress_is_shown_only_when_asked_for(capsys):
    model = DiCoNet(Most())
    model.solve(ROWS, start=[])
    assert capsys.readouterr() == ("", "")
    model.solve(ROWS, start=[], progress=True)
    out, err = capsys.readouterr()
    assert not out and "100%" in err and "passes=3" in err and "cost=2" in err


def interrupting(presses):
    model = DiCoNet(Most())
    model.task.on_pass = lambda number: [
        signal.raise_signal(signal.SIGINT) for _ in range(presses * (number == 2))
    ]
    return model


def test_ctrl_c_keeps_the_best_answer():
    handler = signal.getsignal(signal.SIGINT)
    with pytest.warns(UserWarning, match="interrupted after 3 passes"):
        solution = interrupting(1).solve(ROWS, start=[], passes=10)
    assert solution.interrupted and solution.valid and solution.history == [0, 1, 1, 2]
    assert not interrupting(0).solve(ROWS, passes=1).interrupted
    for stopped in (
        lambda: interrupting(2).solve(ROWS, start=[], passes=10),
        lambda: interrupting(1).solve(ROWS, start=[]),  # no passes were asked for
        lambda: interrupting(1).evaluate([ROWS], start=[[]], passes=10),
    ):
        with pytest.raises(KeyboardInterrupt):
            stopped()
    assert signal.getsignal(signal.SIGINT) is handler


PATH = nx.path_graph("abcd")


def test_a_start_is_taken_in_every_form():
    model, labels = shipped("coloring"), [0, 1, 2, 0]
    solution = model.solve(PATH, start=labels, passes=0)
    forms = [solution, solution.to_dict(), tuple(labels), np.array(labels, float), [5, 70, 900, 5]]
    for start in (*forms, torch.tensor(labels), np.array(labels, np.uint8), [0, 1, 2**60, 0]):
        assert model.solve(PATH, start=start, passes=0).labels.tolist() == labels
    # A solution goes by the vertices' names, in whichever order the graph lists them.
    assert (
        model.solve(nx.path_graph("dcba"), start=solution, passes=0).to_dict() == solution.to_dict()
    )

    model = shipped("independent_set")
    solution = model.solve(PATH, start=[3, 0], passes=0)
    for start in (solution, solution.to_dict(), {"d", "a"}, range(0, 4, 3), torch.tensor([0, 3])):
        assert model.solve(PATH, start=start, passes=0).indices.tolist() == [0, 3]
    assert solution.tree.depth == 0 and solution.hierarchy.num_nodes == 1


@pytest.mark.parametrize(
    ("name", "start", "message"),
    [
        ("coloring", [0, 0, 1, 0], "1 edges join two vertices of one colour"),
        ("coloring", [0, 1], "there must be 4 labels"),
        ("coloring", [0, 1, 0, -1], "not a valid answer"),
        ("coloring", [0, 1, 0, 0.5], "whole numbers"),
        ("coloring", [0, 1, 0, 1e30], "whole numbers"),
        ("coloring", [[0, 1], [0]], "whole numbers"),
        ("coloring", "0101", "whole numbers"),
        ("coloring", {"a": 0}, "no label for 'b'"),
        ("coloring", {"a", "c"}, "must give labels"),
        ("independent_set", [0, 1], "1 edges join two chosen vertices"),
        ("independent_set", [0, 0], "distinct rows"),
        ("independent_set", [4], "distinct rows from 0 to 3"),
        ("independent_set", [True, False, True, False], "flatnonzero"),
        ("independent_set", {"z"}, "names 'z'"),
    ],
)
def test_an_invalid_start_names_its_fault(name, start, message):
    with pytest.raises((ValueError, TypeError), match=message):
        shipped(name).solve(PATH, start=start, passes=1)


def test_a_start_must_be_the_tasks_own_kind_and_within_its_constraints():
    with pytest.raises(ValueError, match="must hold indices, found a solution of coloring"):
        shipped("independent_set").solve(PATH, start=shipped("coloring").solve(PATH))
    with pytest.raises(ValueError, match="exceed the capacity"):
        shipped("knapsack").solve([[1, 2], [1, 2]], capacity=3, start=[0, 1])
    with pytest.raises(ValueError, match="differ by more than one"):
        untrained("EvenTeams").solve(np.eye(4, 2), k=2, start=[0, 0, 0, 1])


@pytest.mark.parametrize("name", ["start", "passes", "seconds", "progress"])
def test_a_tasks_own_argument_keeps_its_name(name):
    model = DiCoNet(
        type("Own", (EvenTeams,), {"parts": name, "sample": lambda _, n, r: r.random((n, 2))})
    )
    solution = model.solve(np.eye(6, 2), **{name: 3})
    assert np.bincount(solution.labels).tolist() == [2, 2, 2] and len(solution.history) == 1
    found = model.solve_batch([np.eye(6, 2)] * 2, **{name: [2, 6]})
    assert [each.labels.max() for each in found] == [1, 5]
    assert model.evaluate([np.eye(6, 2)], controls=0, **{name: 3})[0]["valid"] == 1


@pytest.mark.parametrize("name", ["convex_hull", "sorting"])
def test_passes_cost_the_hull_and_sorting_nothing(name, monkeypatch):
    model = shipped(name)
    plain = model.solve(instance := draw(model, 50)[0])
    monkeypatch.setattr(passes, "improve", lambda *_: pytest.fail("the loop of passes was entered"))
    for options in ({"passes": 1000}, {"seconds": 1000}):
        solution = model.solve(instance, **options)
        assert solution.stats == plain.stats and solution.history == [plain.cost]
    assert model.solve(instance, start=plain, passes=1).answer.tolist() == plain.answer.tolist()
