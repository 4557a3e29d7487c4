"""Elements in parts, and orders, under a user's cost."""

import copy
import itertools
import json
import math
import os
import signal

import networkx as nx
import numba
import numpy as np
import pandas as pd
import pytest
import torch
from conftest import quietly, same_weights
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment
from torch_geometric.data import Batch, Data

from diconet_geo import DiCoNet, Task
from diconet_geo.engines.orders.parts import ranking_kernels, search
from diconet_geo.engines.orders.parts.pointer import Holes


@pytest.fixture(autouse=True)
def short_passes(monkeypatch):
    monkeypatch.setattr(search, "_PASS_WORK", 3e6)
    monkeypatch.setattr(search, "_PASS_CALLS", 150)


def rng(seed=0):
    return np.random.default_rng(seed)


class Machines(Task):
    """Unlike machines with set-up times. A job may be given away, at its price."""

    parts, ordered = "k", True

    def sample(self, size, rng):
        k = 1 + size % 3
        return Data(
            num_nodes=size,
            k=k,
            duration=rng.uniform(1, 9, (size, k)),
            due=rng.uniform(0, 4 * size / k, size),
            price=np.where(rng.random(size) < 0.3, rng.uniform(0, 9, size), np.inf),
            setup=rng.uniform(0, 5, (size, size)),
        )

    @staticmethod
    def part_cost(instance, rows, part):
        clock = late = 0.0
        for place, job in enumerate(rows):
            clock += instance.duration[job, part]
            clock += instance.setup[rows[place - 1], job] if place else 0.0
            late += max(0.0, clock - instance.due[job])
        return late


class Optional(Machines):
    def skip_costs(self, instance):
        return instance.price


class Agents(Task):
    """Each part has a cost for each element, and a least and a greatest load."""

    parts = "k"

    def sample(self, size, rng):
        cost, load = rng.integers(1, 100, (size, 3)), rng.integers(1, 9, size)
        return agents(cost, load, most=int(load.sum()) // 3 + 8)

    @staticmethod
    def part_cost(instance, rows, part):
        paid, load = instance.fixed * min(len(rows), 1), 0
        for row in rows:
            paid, load = paid + instance.cost[row, part], load + instance.load[row]
        return paid if instance.least <= load <= instance.most else math.inf


def agents(cost, load, most, least=0, fixed=0):
    given = {"cost": torch.tensor(cost), "load": torch.tensor(load), "k": cost.shape[1]}
    return Data(num_nodes=len(load), most=most, least=least, fixed=fixed, **given)


def changed(task, **members):
    return type(task.__name__, (task,), members)


def cost_of(task, given, parts):
    """The cost by the user's own function, and none of ours."""
    costs = [float(task.part_cost(given, np.array(p, int), n)) for n, p in enumerate(parts)]
    left = sorted({*range(given.num_nodes)} - {*itertools.chain(*parts)})
    skips = (
        task.skip_costs(given)[left].sum() if task.has("skip_costs") else math.inf if left else 0
    )
    sense = -1 if task.maximize else 1
    return (max if task.combine == "max" else sum)(costs) + sense * skips


def optimum(task, given):
    n, k, found = given.num_nodes, given.k, []
    for labels in itertools.product(range(-task.has("skip_costs"), k), repeat=n):
        sets = [[row for row in range(n) if labels[row] == part] for part in range(k)]
        orders = [itertools.permutations(each) if task.ordered else [each] for each in sets]
        found += [cost_of(task, given, parts) for parts in itertools.product(*orders)]
    return (max if task.maximize else min)(filter(math.isfinite, found))


KINDS = {
    "ordered": Machines,
    "optional": Optional,
    "greatest": changed(Optional, combine="max"),
    "unordered": Agents,
    "maximised": changed(Agents, maximize=True),
}


@pytest.mark.parametrize("kind", KINDS)
def test_tiny_instances_are_solved_exactly(kind):
    model = DiCoNet(KINDS[kind])
    given = [model.task.sample(size, rng(size)) for size in (1, 2, 3, 4, 5)]
    for own, found in zip(given, model.solve_batch(given, passes=3)):
        assert found.valid and found.cost == pytest.approx(optimum(model.task, own))


@pytest.mark.parametrize("kind", KINDS)
def test_the_parts_the_labels_and_the_cost_agree(kind):
    model = DiCoNet(KINDS[kind])
    given = model.task.sample(44, rng())
    found = model.solve(given, passes=4)
    assert found.valid and len(found.parts) == 3 and len(found.history) == 5
    assert found.cost == pytest.approx(cost_of(model.task, given, found.parts))
    assert sorted(found.history, reverse=not model.task.maximize) == found.history
    for number, rows in enumerate(found.parts):
        assert sorted(rows) == np.flatnonzero(found.labels == number).tolist()
    assert (found.labels < 0).any() == model.task.has("skip_costs")
    assert found.hierarchy.cluster(1).max() >= 2
    assert [*map(list, copy.deepcopy(found).parts)] == [*map(list, found.parts)]


def test_no_elements():
    found = DiCoNet(Machines).solve(Machines().sample(0, rng()))
    assert found.valid and found.cost == 0 and [len(each) for each in found.parts] == [0]


def test_a_plain_assignment_is_near_its_optimum():
    cost = rng().integers(1, 100, (30, 30))
    found = DiCoNet(Agents).solve(agents(cost, np.ones(30, int), most=1), passes=60)
    assert found.valid and found.cost <= 1.02 * cost[linear_sum_assignment(cost)].sum()


def test_bins_are_packed_more_tightly_than_first_fit_decreasing_does():
    load = np.repeat([51, 27, 26, 23], [6, 6, 6, 12])  # that needs 11
    found = DiCoNet(Agents).solve(agents(np.zeros((30, 30), int), load, most=100, fixed=1))
    assert found.valid and found.cost == 9


def test_parts_that_must_be_full():
    cost = rng().integers(1, 100, (24, 6))
    found = DiCoNet(Agents).solve(agents(cost, np.ones(24, int), most=4, least=4))
    wide = cost.repeat(4, 1)
    assert found.valid and found.cost <= 1.05 * wide[linear_sum_assignment(wide)].sum()


def test_huge_penalties_do_not_drown_the_cost():
    cost = rng().integers(1, 100, (12, 12))
    cost[rng(1).random((12, 12)) < 0.4] = 10**17
    model, best = DiCoNet(Agents), linear_sum_assignment(cost.clip(max=10**6))
    worst = linear_sum_assignment(cost, maximize=True)[1]
    for start in (None, worst):
        found = model.solve(agents(cost, np.ones(12, int), most=1), start=start)
        assert found.cost == cost[best].sum()


def test_what_is_left_over_is_named():
    given = agents(np.ones((6, 2), int), np.array([1, 1, 50, 1, 1, 60]), most=10)
    with pytest.warns(UserWarning, match="failed the check"):
        found = DiCoNet(changed(Agents, check=lambda *_: None)).solve(given, passes=2)
    assert not found.valid and found.problem.endswith("2 of 6 elements: 2, 5")
    assert found.cost == math.inf and (found.labels < 0).tolist() == [0, 0, 1, 0, 0, 1]


def test_a_part_that_stays_forbidden_is_not_valid():
    given = agents(np.ones((3, 2), int), np.ones(3, int), most=9, least=2)
    assert "forbids" in quietly(DiCoNet(Agents).solve, given, passes=2).problem


def test_seeds_repeat_alone_and_in_a_batch():
    model, given = DiCoNet(Agents), [Agents().sample(40, rng(seed)) for seed in range(2)]
    together = model.solve_batch(Batch.from_data_list(given), passes=2, seed=5)
    for own, found in zip(given, together):
        assert found.labels.tolist() == model.solve(own, passes=2, seed=5).labels.tolist()


def test_a_start_in_each_form():
    model, given = DiCoNet(Optional), Optional().sample(32, rng())
    first = model.solve(given, passes=0)
    for start in (first, first.parts, [rows.tolist() for rows in first.parts]):
        assert model.solve(given, start=start, passes=0).cost == first.cost
    by_row = model.solve(given, start=first.labels, passes=1)
    assert by_row.history[0] == pytest.approx(
        cost_of(model.task, given, [*map(sorted, first.parts)])
    )
    assert by_row.cost < by_row.history[0]
    for start, message in ([[0, 0]], "distinct"), ([[0], [1]], "no place"), ([3] * 32, "below 3"):
        with pytest.raises(ValueError, match=message):
            model.solve(given, start=start)


def test_seconds_bring_passes():
    found = DiCoNet(Machines).solve(Machines().sample(50, rng()), seconds=0.3, samples=2)
    assert len(found.history) > 2 and found.cost < found.history[0]


def test_one_order_by_part_cost():
    task = changed(Optional, parts=1, sample=lambda _, n, rng: Optional().sample(3 * n, rng))()
    given = task.sample(10, rng())
    found = DiCoNet(task).solve(given, passes=2)
    assert found.cost == pytest.approx(cost_of(task, given, [found.indices]))
    assert found.answer is found.indices and 0 < (found.labels < 0).sum() == 30 - len(found.indices)
    assert DiCoNet(task).solve(given, start=found.indices, passes=0).cost == found.cost


class Line(Task):
    ordered = True

    def sample(self, size, rng):
        return nx.gnm_random_graph(size, 2 * size, seed=int(rng.integers(99)))

    def cost(self, graph, order):
        assert len(order) == graph.num_nodes
        u, v = order.numpy().argsort()[graph.edge_index.numpy()]
        return abs(u - v).sum() / 2


def test_an_order_by_a_plain_cost():
    path = nx.Graph()
    path.add_nodes_from(range(9))
    nx.add_path(path, rng().permutation(9).tolist())
    found = DiCoNet(Line).solve(path, passes=12)
    assert found.valid and found.cost == 8 and sorted(found.indices) == list(range(9))


def test_a_tasks_own_hook_of_the_same_name_stays_its_own():
    class Old(Task):
        parts = 2

        def sample(self, size, rng):
            return rng.random(size)

        def part_cost(self, x):
            return x.sum() ** 2

        def cost(self, instance, labels):
            return sum(self.part_cost(instance.x[labels == part]) for part in (0, 1))

    assert DiCoNet(Old).solve(np.arange(6.0)).valid and Old().arrangement is None


# Costs that Numba refuses, and costs that are wrong.


class Shown(Task):
    """Its cost is an attribute, which Numba cannot reach through `self`."""

    parts, ordered = 2, True

    def __init__(self, function):
        self.function = function

    def sample(self, size, rng):
        return Data(weight=rng.random(size))

    def part_cost(self, instance, rows, part):
        return self.function(instance, rows)


def waiting(instance, rows):
    return instance.weight[rows].cumsum().sum()


def test_a_cost_that_numba_refuses_runs_in_python():
    with pytest.warns(UserWarning, match="Shown.part_cost runs in Python.*function"):
        found = DiCoNet(Shown(waiting)).solve(Data(weight=np.arange(8.0)), passes=5)
    assert found.valid and found.cost == 4 * 1 + 3 * 5 + 2 * 9 + 13


def test_ctrl_c_in_a_python_cost_keeps_the_best_answer():
    calls = itertools.count()

    def interrupting(instance, rows):
        if next(calls) == 3000:
            os.kill(os.getpid(), signal.SIGINT)
        return waiting(instance, rows)

    found = quietly(DiCoNet(Shown(interrupting)).solve, Data(weight=np.arange(8.0)), passes=10**6)
    assert found.interrupted and found.valid


LATE = 7


def goes_wrong(instance, rows, part):
    """It does so only for an order that no trial before the search has."""
    weight, cost = instance.weight, 0.0
    for place, row in enumerate(rows):
        cost += weight[row] * (len(rows) - place)
    if len(rows) == LATE and cost == 56:
        if instance.fault == 0:
            raise KeyError("our own message")
        return weight[rows[0] + 1000] if instance.fault == 1 else math.nan
    return cost


@pytest.mark.parametrize("is_compiled", [True, False])
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [(0, KeyError, "our own message"), (1, IndexError, "1000"), (2, ValueError, "returned NaN")],
)
def test_a_fault_in_the_cost_reaches_the_user(fault, error, message, is_compiled):
    task = Shown(lambda instance, rows: goes_wrong(instance, rows, 0))
    task = changed(Shown, part_cost=staticmethod(goes_wrong))(None) if is_compiled else task
    task.parts = 1
    with pytest.raises(error, match=message):
        quietly(DiCoNet(task).solve, Data(weight=np.arange(7.0), fault=fault))


def test_a_global_that_changes_is_compiled_again(monkeypatch):
    task = changed(Shown, part_cost=staticmethod(goes_wrong), parts=1)(None)
    given = Data(weight=np.arange(7.0), fault=0)
    with pytest.raises(KeyError):
        DiCoNet(task).solve(given)
    monkeypatch.setitem(globals(), "LATE", 99)
    assert DiCoNet(task).solve(given, passes=2).cost == 56


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda instance, rows: rows.sort(), ValueError, "must not change its arguments"),
        (lambda instance, rows: instance.weight.fill(0), ValueError, "must not change"),
        (lambda instance, rows: None, TypeError, "must return one number"),
    ],
)
def test_a_cost_that_breaks_the_rules(function, error, message):
    with pytest.raises(error, match=message):
        quietly(DiCoNet(Shown(function)).solve, Data(weight=np.arange(8.0)))


def test_a_plain_cost_that_changes_its_instance():
    task = changed(Line, cost=lambda _, graph, order: graph.edge_weight.mul_(2).sum())
    with pytest.raises(ValueError, match="must not change its arguments"):
        DiCoNet(task).solve(nx.path_graph(5))


@pytest.mark.parametrize(
    ("name", "shape"), [("due", (19,)), ("due", (21,)), ("setup", (20, 19)), ("duration", (20, 2))]
)
def test_an_attribute_of_the_wrong_length(name, shape):
    given = Machines().sample(20, rng())
    given[name] = np.ones(shape)
    with pytest.raises(ValueError, match=f"{name} must have length"):
        DiCoNet(Machines).solve(given)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"ordered": False}, "depends on the order of its rows"),
        ({"combine": "min"}, "'sum' or 'max'"),
        ({"combine": "max", "maximize": True}, "negate"),
        ({"balanced": True}, "do not apply"),
        ({"parts": None, "ordered": False}, "must set parts"),
    ],
)
def test_a_declaration_that_cannot_be_honoured(members, message):
    with pytest.raises(TypeError, match=message):
        DiCoNet(changed(Machines, **members)).solve(Machines().sample(20, rng()))


# The pointer.


class Vans(Task):
    parts, ordered = "k", True

    def sample(self, size, rng):
        pos, due = rng.random((size, 2)), rng.uniform(0, 3, size)
        return Data(pos=pos, due=due, depot=np.full(2, 0.5), k=size // 10 + 1)

    @staticmethod
    def part_cost(instance, rows, part):
        clock, paid, here = 0.0, 0.0, instance.depot
        for stop in rows:
            way = math.hypot(instance.pos[stop, 0] - here[0], instance.pos[stop, 1] - here[1])
            clock, here = clock + way + 0.1, instance.pos[stop]
            paid += way + max(0.0, clock - instance.due[stop])
        return paid if len(rows) <= 12 else math.inf


@numba.njit
def kernel_scores(net, log, size, part):
    first, last = log[size + 2], log[-1]
    ranking_kernels.compose(net, log, size + 2, len(log) - size - 2, part)
    ranking_kernels.enter(net, log, 1, size, part)
    return [ranking_kernels.point(net, log[i], first, last, log[i + 1]) for i in range(size + 1)]


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize(("task", "size"), [(Machines, 32), (Agents, 30), (Vans, 30), (Vans, 1100)])
@torch.no_grad()
def test_the_kernel_gives_the_pointers_scores(task, size, pooled):
    model = DiCoNet(task, pooled=pooled)
    pointer, survey = (
        model.engine.merge.pointer,
        model.task.elements(model.task.example(size)).survey,
    )
    pointer.calibrate(survey)
    for rows, string in ([3, 5, 7, 1, 9], [4, 8, 2]), ([], [6]), ([2], [0]):
        log = np.array([size, *rows, size, *string])
        ours = kernel_scores(pointer.on_host(survey), log, len(rows), 1)
        padded = (np.array([[*each, size, size]]) for each in (rows, string))
        module = pointer(pointer.embedded(survey), Holes.of(survey, *padded, np.array([1])))
        np.testing.assert_allclose(ours, module[0, : len(ours)], rtol=1e-3, atol=1e-3)


def test_fit_teaches_the_pointer_and_it_is_saved(tmp_path):
    model, given = DiCoNet(Vans, min_size=24, max_size=24), Vans().sample(40, rng())
    assert not model.solve(given, passes=1).stats.pointer_scores
    losses = [row["loss"] for row in model.fit(steps=40, progress=False)]
    assert np.mean(losses[-10:]) < 0.7 * np.mean(losses[:5])
    model.save_pretrained(tmp_path)
    loaded = DiCoNet.from_pretrained(tmp_path, Vans)
    found = loaded.solve(given, passes=2)
    assert same_weights(model, loaded) and found.stats.pointer_scores
    assert found.cost == pytest.approx(cost_of(model.task, given, found.parts))
    assert found.history == model.solve(given, passes=2).history


def test_evaluate_has_the_controls():
    report = DiCoNet(Vans).evaluate(sizes=[12], instances=1, controls=1, passes=1)
    assert "hand-set" in [row["method"] for row in report] and all(row["valid"] for row in report)


def test_many_elements_need_no_matrix():
    model, given = DiCoNet(Vans), Vans().sample(3000, rng())
    found = model.solve(given, passes=1)
    assert found.valid and found.cost == pytest.approx(cost_of(model.task, given, found.parts))
    assert not model.task.elements(found.instance).views[0].matrices


@pytest.mark.parametrize("is_strict", [False, True])
@pytest.mark.parametrize("offset", [0, 1])
def test_the_row_of_the_start_is_found_in_a_matrix(offset, is_strict):
    def function(instance, rows):
        if is_strict and (np.diff(rows) < 0).any():
            return math.inf
        path = np.r_[0 if offset else instance.num_nodes, rows + offset]
        return instance.legs[path[:-1], path[1:]].sum()

    sample = lambda _, n, rng: Data(num_nodes=n, legs=rng.random((n + 1, n + 1)))  # noqa: E731
    task = changed(Shown, sample=sample)(function)
    seen = task.elements(task.example(20))
    assert quietly(lambda: seen.survey).attributes is seen.views[offset]


# Tables, the command and pictures.


class Table(Task):
    parts, ordered = "k", True

    def sample(self, size, rng):
        return Data(minutes=rng.integers(1, 9, size), due=rng.uniform(0, size, size))

    @staticmethod
    def part_cost(instance, rows, part):
        clock = late = 0.0
        for job in rows:
            clock += instance.minutes[job]
            late += max(0.0, clock - instance.due[job])
        return late


def jobs():
    columns = {"id": range(12), "Due": rng().uniform(0, 12, 12).round(2), "minutes": [1, 2, 5] * 4}
    return pd.DataFrame(columns, index=list("abcdefghijkl"))


def test_a_table_is_read_by_its_names():
    model, table = DiCoNet(Table), jobs()
    found = model.solve(table, k=2, passes=2)
    given = Data(num_nodes=12, minutes=table.minutes.to_numpy(), due=table.Due.to_numpy())
    assert found.cost == pytest.approx(cost_of(model.task, given, found.parts))
    assert model.solve(table[::-1], k=2, start=found, passes=0).cost == pytest.approx(found.cost)
    shuffled = Data(minutes=table.minutes, due=table.Due[::-1])
    assert model.solve(shuffled, k=2, passes=2).cost == found.cost
    with pytest.raises(ValueError, match="no column 'due'"):
        model.solve(table.drop(columns="Due"), k=2)


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_the_command_writes_parts_and_starts_from_them(cli, file, tmp_path, suffix):
    path, output = file(jobs().to_csv(index=False)), tmp_path / f"plan.{suffix}"
    command = "solve", f"{__file__}:Table", path, "--arg", "k=3", "--json"
    status, out, _ = cli(*command, "--passes", 1, "--output", output)
    first = json.loads(out)
    assert status == 0 and sorted(itertools.chain(*first["parts"])) == list(range(12))
    if suffix == "csv":
        plan = pd.read_csv(output).sort_values("place")
        assert plan.groupby("part").id.agg(list).tolist() == first["parts"]
    assert json.loads(cli(*command, "--passes", 0, "--start", output)[1])["parts"] == first["parts"]


def test_the_chart_shows_each_part_in_order():
    found = DiCoNet(Table).solve(jobs(), k=2, passes=0)
    ax = found.plot(Figure().subplots())
    assert len(found.plot_levels(figure=Figure()).axes) == 1
    assert [each.get_text() for each in ax.texts] == list(jobs().index[np.concatenate(found.parts)])


def test_routes_are_drawn_on_their_points():
    given = Vans().sample(30, rng())
    found = DiCoNet(Vans).solve(given, passes=0)
    drawn = found.plot(Figure().subplots()).collections[1].get_segments()
    for line, rows in zip(drawn, filter(len, found.parts), strict=True):
        np.testing.assert_allclose(line, given.pos[rows], atol=1e-6)
