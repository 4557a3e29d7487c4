"""Nothing strays from the model's device, and the host waits per step, not per instance."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import TASKS, draw, quietly, shipped
from torch.overrides import TorchFunctionMode
from torch_geometric.data import Data

from diconet_geo import DiCoNet, nn
from diconet_geo.data import cells
from diconet_geo.data.instances import collated
from diconet_geo.ops import segments as reductions
from diconet_geo.tasks import clustering as axes
from diconet_geo.tasks import clustering as baselines
from diconet_geo.tasks.clustering import Clustering

#: More rounds and cycles only repeat the same operations.
BRIEF = {"communities": {"cycles": 2, "rounds": 2}, "max_cut": {"final_rounds": 20, "rounds": 4}}
WAITS = {
    "item",
    "tolist",
    "cpu",
    "nonzero",
    "unique",
    "__bool__",
    "__int__",
    "__float__",
    "__iter__",
}


class Waits(TorchFunctionMode):
    """Counts the calls that would make the host wait for a GPU."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        indices = args[1] if function.__name__ in ("__getitem__", "__setitem__") else ()
        indices = indices if isinstance(indices, tuple) else (indices,)
        masked = any(isinstance(i, torch.Tensor) and i.dtype == torch.bool for i in indices)
        self.count += masked or function.__name__ in WAITS
        return function(*args, **(kwargs or {}))


@pytest.fixture
def references(monkeypatch):
    monkeypatch.setenv("DICONET_KERNELS", "0")


def test_host_synchronisations_do_not_grow_with_the_batch(task, references):
    model = DiCoNet.from_pretrained(task, rollouts=2, **BRIEF.get(task, {}))
    solving, training = [], []
    instance = model.task.example(300 if task == "convex_hull" else 40)
    if model.task.has("target"):  # making a label is the CPU's work, and no part of a step
        instance.y = torch.as_tensor(model.task.target(instance))
    for copies in (2, 16):
        torch.manual_seed(0)
        with Waits() as waits:
            model.solve_batch([instance] * copies)
        solving.append(waits.count)
        with Waits() as waits:
            model.loss([instance] * copies)
        training.append(waits.count)
    assert 0 < solving[0] == solving[1]
    assert training[1] < 2 * training[0]  # the deepest of more sampled trees is a little deeper


def test_no_tensor_is_made_on_the_default_device(task, references):
    for recipe in shipped(task).task.recipes():
        model = DiCoNet(task, recipe, leaf_size=4, rollouts=2, **BRIEF.get(task, {}))
        batch = draw(model, 20, 41)
        expected = quietly(model.solve_batch, batch, samples=2)
        with torch.device("meta"):
            found = quietly(model.solve_batch, batch, samples=2)
            assert model.loss(batch).isfinite()
        assert [s.answer.tolist() for s in found] == [s.answer.tolist() for s in expected]


@pytest.mark.parametrize("columns", [(), (3,)])
def test_long_segments_give_the_same_in_pieces(monkeypatch, columns):
    segments = nn.Segments(torch.tensor([0, 256, 0, 1, 2000, 255, 513, 0]))
    x = torch.randn(segments.total, *columns, generator=torch.Generator().manual_seed(0))
    whole = [reduce(x) for reduce in (segments.sum, segments.max, segments.min)]
    monkeypatch.setattr(reductions, "is_cut", lambda x: True)
    for reduce, expected in zip((segments.sum, segments.max, segments.min), whole):
        torch.testing.assert_close(reduce(x), expected, atol=1e-3, rtol=0)


FROM_A_COST = [name for name in TASKS if name not in ("convex_hull", "tsp")]


@pytest.mark.parametrize("name", FROM_A_COST)
def test_a_batchs_costs_are_those_of_its_instances(name):
    model = DiCoNet(name, seed=3)
    task, rng = model.task, np.random.default_rng(0)
    found = quietly(model.solve_batch, [task.sample(size, rng) for size in (40, 9, 70, 25)])
    if name == "sorting":
        found = [replace(each, indices=rng.permutation(each.indices)) for each in found]
    instances, answers = [s.instance for s in found], [torch.tensor(s.answer) for s in found]
    batch = collated(instances, torch.device("cpu"))
    firsts = batch.ptr * (found[0].labels is None)
    joined = torch.cat([answer + first for answer, first in zip(answers, firsts)])
    assert task.costs_batches
    expected = list(map(task.checked_cost, instances, answers))
    assert task.batch_cost(batch, joined).tolist() == pytest.approx(expected)
    expected = task.training_costs(instances, answers)
    assert task.batch_training_costs(batch, joined).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("hook", ["cost", "training_costs"])
def test_a_subclass_that_changes_the_cost_trains_on_its_own(hook):
    hooks = {"cost": lambda *_: 7, "training_costs": lambda _, batch, __: [7] * len(batch)}
    model = DiCoNet(type("Own", (Clustering,), {hook: hooks[hook]}))
    assert model.loss(draw(model, 40), details=True).cost == 7


def test_wide_points_give_the_same_in_blocks_of_columns(monkeypatch):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(400, 3)) @ rng.normal(size=(3, 100)) + 1e6
    in_blocks = shipped("clustering").solve(points, k=6)
    for module in (cells, axes, baselines):
        monkeypatch.setattr(module, "COLUMNS", 100)
    whole = shipped("clustering").solve(points, k=6)
    assert in_blocks.labels.tolist() == whole.labels.tolist()
    assert in_blocks.cost == pytest.approx(whole.cost)


@pytest.mark.parametrize("name", ["coloring", "independent_set"])
def test_the_work_on_a_long_path_is_not_quadratic(name):
    short, long = (shipped(name).solve(nx.path_graph(n)) for n in (3000, 12_000))
    assert long.valid and long.stats.split_scores < 6 * short.stats.split_scores


def test_unlike_instances_are_costed_together():
    rng, task = np.random.default_rng(0), Clustering()
    weighted = Data(x=torch.rand(9, 3), node_weight=torch.arange(1, 10), k=2, tag=torch.ones(2, 5))
    named = Data(x=torch.rand(7, 2), k=3, names=np.array(list("abcdefg")), tag=torch.ones(2))
    huge = Data(x=torch.from_numpy(rng.integers(2**63, 2**64, (8, 1), np.uint64)), k=2)
    found = shipped("clustering").solve_batch([weighted, named, huge])
    batch = collated([s.instance for s in found], torch.device("cpu"))
    costs = task.batch_cost(batch, torch.cat([torch.tensor(s.answer) for s in found]))
    assert costs.tolist() == pytest.approx([s.cost for s in found])


def test_a_solve_against_the_clock_runs_on_the_host(monkeypatch):
    model = DiCoNet.from_pretrained("max_cut")
    (graph,), engine, kind = draw(model, 60), model.engine, type(model.engine)
    expected = model.solve(graph, seconds=1e6, passes=1).labels.tolist()
    away = property(lambda self: torch.device("meta" if self is engine else "cpu"))
    monkeypatch.setattr(kind, "device", away)
    assert model.solve(graph, seconds=1e6, passes=1).labels.tolist() == expected
