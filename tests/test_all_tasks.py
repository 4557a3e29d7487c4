"""What every task must do."""

import copy
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import TASKS, draw, quietly, same_weights, shipped
from torch_geometric.data import Batch, Data

from diconet_geo import DiCoNet, LimitError, Limits
from diconet_geo.api.pretrained import get_task
from diconet_geo.ops import segments
from diconet_geo.solver import engine as attempts
from diconet_geo.training.fit import Outcome


def answers(solutions):
    return [solution.answer.tolist() for solution in solutions]


def signed(solution):
    return -solution.cost if solution.task.maximize else solution.cost


def test_a_batch_equals_its_instances_solved_singly(task):
    model = shipped(task)
    batch = draw(model, 3, 60, 1, 280, 17)
    together = model.solve_batch(batch)
    assert all(solution.valid and solution.answer.dtype == np.int64 for solution in together)
    singly = [model.solve(instance) for instance in batch]
    assert answers(together) == answers(singly)
    assert [s.tree.order.tolist() for s in together] == [s.tree.order.tolist() for s in singly]


def test_blocks_and_runs_do_not_change_answers(task, monkeypatch):
    model = shipped(task)
    batch = draw(model, 30, 50, 40, 600 if task == "convex_hull" else 20)
    expected = answers(model.solve_batch(batch))
    monkeypatch.setattr(segments, "BLOCK", 16)
    monkeypatch.setattr(attempts, "RUN_SIZE", 100)
    assert answers(model.solve_batch(batch)) == expected


def test_a_pyg_batch_is_a_batch(task):
    model = shipped(task)
    batch = [x if isinstance(x, Data) else Data(pos=torch.tensor(x)) for x in draw(model, 25, 45)]
    assert answers(model.solve_batch(Batch.from_data_list(batch))) == answers(
        model.solve_batch(batch)
    )
    assert model.solve_batch([]) == []


def test_samples_and_refine_are_never_worse(task):
    for model in (shipped(task), DiCoNet(task, seed=1)):
        instance = draw(model, 60)[0]
        solve = partial(model.solve, instance, passes=0)  # a worse first answer may end better
        plain, sampled = (quietly(solve, samples=count) for count in (1, 4))
        refined = solve(refine=True)
        assert refined.valid and refined.refined == model.task.refines and not plain.refined
        if plain.valid:
            assert sampled.valid and max(signed(sampled), signed(refined)) <= signed(plain) + 1e-9


# Untrained, the cut tasks are their hand-set rule; test_cuts.py compares with that, on more graphs.
@pytest.mark.parametrize("task", [name for name in TASKS if name not in ("partition", "max_cut")])
def test_the_weights_earn_the_result(task):
    size = 2000 if task == "communities" else 80  # on small graphs, Louvain's rule is as good
    report = shipped(task).evaluate(sizes=[size], instances=6, controls=5)
    rows = {row["method"]: row for row in report}
    ours, control = rows["diconet"], rows["untrained (median of 5)"]
    sense = -1 if get_task(task).maximize else 1
    assert ours["valid"] == 1 and len(rows) >= 4
    # Any rising network sorts, so an untrained quicksort can be right; its tree is deeper.
    figure = "depth" if task == "sorting" else "cost"
    assert control["valid"] < 1 or sense * ours[figure] < sense * control[figure]


def test_solving_is_repeatable_across_threads_and_leaves_the_input_alone(task):
    model = shipped(task)
    instance = draw(model, 50)[0]
    before = copy.deepcopy(instance)
    with ThreadPoolExecutor(3) as pool:
        found = answers(pool.map(lambda _: model.solve(instance, samples=3, seed=5), range(3)))
    assert found[0] == found[1] == found[2]
    np.testing.assert_equal(
        *(x.to_dict() if isinstance(x, Data) else x for x in map(_numpy, (instance, before)))
    )


def _numpy(instance):
    return instance.clone().apply(torch.Tensor.numpy) if isinstance(instance, Data) else instance


def test_the_tree_is_a_nested_partition(task):
    model = shipped(task)
    solution = model.solve(draw(model, 700 if task == "convex_hull" else 60)[0])
    tree = solution.tree
    level_of_parts = task in ("partition", "max_cut")
    assert tree.depth - level_of_parts == solution.stats["depth"] > 0 and not tree.labels(0).any()
    for level in range(tree.depth):
        coarse, fine = tree.labels(level), tree.labels(level + 1)
        assert coarse.max() < fine.max() == len(set(zip(coarse, fine))) - 1
    graph = tree.to_networkx()
    assert nx.is_arborescence(graph) and len(graph) == tree.to_data().num_nodes
    for cell, rows in graph.nodes(data="rows"):
        below = [row for child in graph[cell] for row in graph.nodes[child]["rows"]]
        assert not below or below == rows.tolist()
    ax = solution.plot()
    assert (
        ax.has_data()
        and solution.plot(ax=ax) is ax
        and len(solution.to_dict()) == len(solution.answer)
    )


@pytest.mark.parametrize(
    ("name", "recipe"), [(name, recipe) for name in TASKS for recipe in get_task(name).recipes()]
)
def test_every_recipe_trains_saves_and_loads(name, recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(Outcome, "is_worse", False)  # two steps may spoil weights that were lent
    small = {"batch_size": 2, "min_size": 30, "max_size": 40, "warmup": 0}
    model = DiCoNet(name, recipe, **small)
    assert [row["step"] for row in model.fit(steps=2, progress=False)] == [1, 2]
    assert not same_weights(model, DiCoNet(name, recipe, **small))
    model.save_pretrained(tmp_path)
    loaded, batch = DiCoNet.from_pretrained(tmp_path), draw(model, 30)
    assert same_weights(model, loaded) and loaded.config == model.config
    assert answers(quietly(loaded.solve_batch, batch)) == answers(quietly(model.solve_batch, batch))


def test_global_torch_state_is_left_alone(task):
    def state():
        return torch.get_rng_state().tolist(), torch.get_num_threads(), torch.get_default_dtype()

    before = state()
    model = DiCoNet(task, batch_size=1, min_size=20, max_size=20)
    model.fit(steps=1, progress=False)
    quietly(model.solve, draw(model, 20)[0], samples=2)
    assert state() == before


def test_limits_say_how_to_raise_them():
    hull, numbers = shipped("convex_hull"), np.arange(100)
    for name, solve in {
        "elements": lambda limits: shipped("sorting").solve(numbers, limits=limits),
        "depth": lambda limits: shipped("sorting").solve(numbers, limits=limits),
        "work": lambda limits: hull.solve(draw(hull, 100)[0], limits=limits),
        "edges": lambda limits: shipped("coloring").solve(nx.path_graph(9), limits=limits),
    }.items():
        with pytest.raises(LimitError, match=rf"Limits\({name}=N\)"):
            solve(Limits(**{name: 3}))
        assert solve(Limits(**{name: 5000})).valid


@pytest.mark.parametrize(
    ("name", "instance", "options", "message"),
    [
        ("convex_hull", [], {}, "points is empty"),
        ("convex_hull", [[0, 1], [np.nan, 2]], {}, "found NaN in row 1"),
        ("convex_hull", [[0, np.inf]], {}, "found infinity in row 0"),
        ("convex_hull", np.ones((4, 3)), {}, r"shape \[n, 2\], found \[4, 3\]"),
        ("convex_hull", [[1, 2], [3]], {}, "equal length"),
        ("convex_hull", "points.csv", {}, "real numbers, found str"),
        ("convex_hull", [[1, 2]], {"k": 2}, "unexpected argument 'k'"),
        ("sorting", [1, None], {}, "found None"),
        ("sorting", [1j], {}, "complex"),
        ("sorting", [2**70, 1], {}, "64-bit"),
        ("sorting", [1], {"samples": 0}, "samples must be"),
        ("knapsack", [[1, 2]], {}, "needs capacity"),
        ("knapsack", [[1, -2]], {"capacity": 1}, "weights must not be negative"),
        ("knapsack", [[1, 2]], {"capacity": -1}, "capacity must be"),
        ("clustering", [[1, 2]], {"k": 2}, "k must be a whole number from 1 to 1"),
        ("clustering", [[1], [2]], {"k": 1.5}, "k must be"),
        ("coloring", np.eye(3), {}, "found ndarray"),
        ("coloring", Data(edge_index=torch.tensor([[0], [5]]), num_nodes=2), {}, "vertices 0 to 1"),
    ],
)
def test_bad_input_names_its_cause(name, instance, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        shipped(name).solve(instance, **options)
