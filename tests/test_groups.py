"""Tasks that declare groups: their answers against brute force and greedy, and their errors."""

import itertools
import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import quietly
from torch_geometric.data import Data
from torch_geometric.utils import add_self_loops

from diconet_geo import DiCoNet, Groups, Task
from diconet_geo.data.cells import Packed
from diconet_geo.engines.multilevel.batch import cost_graph
from diconet_geo.engines.multilevel.refinement import revise
from diconet_geo.engines.multilevel.shared import Schedule
from diconet_geo.tasks.groups import Stated, stated


class Dominate(Task):
    parts = 2

    def sample(self, size, rng):
        return nx.gnm_random_graph(size, 3 * size, seed=int(rng.integers(2**31)))

    def node_costs(self, instance):
        return instance.node_weight[:, None] * torch.tensor([0, 1])

    def group_costs(self, instance):
        member, group = add_self_loops(instance.edge_index, num_nodes=instance.num_nodes)[0]
        return Groups(member, group, least=1)


class Roster(Task):
    """People take one of three shifts, and each team wants to be on all of them."""

    parts = 3

    def sample(self, size, rng):
        return Data(num_nodes=size, weight=rng.random((size, 3)), team=np.arange(size) // 4)

    def node_costs(self, instance):
        return instance.weight

    def group_costs(self, instance):
        person = np.arange(instance.num_nodes)
        return [Groups(person, instance.team, label=shift, least=1) for shift in range(3)]


def greedy_domination(graph):
    left, size = set(graph), 0
    while left:
        best = max(graph, key=lambda v: len(left & {v, *graph[v]}))
        left, size = left - {best, *graph[best]}, size + 1
    return size


def test_a_dominating_set_is_smaller_than_greedys_before_any_training():
    graph = nx.gnm_random_graph(500, 2500, seed=0)
    found = DiCoNet(Dominate).solve(graph, passes=1)
    assert found.valid and nx.is_dominating_set(graph, np.flatnonzero(found.labels).tolist())
    assert found.cost == found.labels.sum() < greedy_domination(graph)
    assert found.hierarchy.at_level(0).count.tolist() == [500]


def test_pins_a_start_and_no_time():
    model, graph = DiCoNet(Dominate), nx.star_graph(30)
    assert model.solve(graph).cost == 1
    assert model.solve(graph, pinned={0: 0}).labels.tolist() == [0] + [1] * 30
    assert model.solve(graph, start=[1] * 31, passes=1).history == [31, 1]
    assert model.solve(nx.gnm_random_graph(300, 900, seed=0), seconds=0).valid
    with pytest.raises(ValueError, match="group 0 counts 0, and must count at least 1"):
        model.solve(graph, start=[0] * 31)
    assert not quietly(model.solve, nx.path_graph(2), pinned=[0, 0]).valid


@pytest.mark.parametrize("seed", range(6))
def test_small_mixed_instances_against_every_labelling(seed):
    rng, n = np.random.default_rng(seed), 10
    member, group = np.divmod(rng.choice(n * 6, 24, replace=False), 6)
    label, weight, price = rng.integers(2, size=24), rng.integers(1, 4, 24), rng.normal(size=n)
    x = np.array(list(itertools.product((0, 1), repeat=n)))
    counts = ((x[:, member] == label) * weight) @ (group[:, None] == np.arange(6))
    least = counts[rng.integers(len(x))] - rng.integers(2, size=6)
    most, penalty = least + 2, np.array([math.inf] * 3 + [0.5, 1, 2])
    missed = np.abs(counts - counts.clip(least, most))
    costs = np.where(missed[:, :3].any(1), math.inf, x @ price + missed[:, 3:] @ penalty[3:])

    instance = stated(price, Groups(member, group, label, weight, least, most, penalty))
    found = DiCoNet(Stated, final_rounds=100).solve(instance, passes=8)
    assert found.valid and found.cost == pytest.approx(
        costs[int("".join(map(str, found.labels)), 2)]
    )
    assert found.cost <= np.quantile(costs[np.isfinite(costs)], 0.02, method="higher") + 1e-9


@pytest.mark.parametrize("imbalance", [None, 0])
def test_three_parts_and_attributes_of_ones_own(imbalance):
    instance = Roster().sample(60, np.random.default_rng(0))
    found = DiCoNet(Roster).solve(instance, imbalance=imbalance)
    assert found.valid and all(len(set(team)) == 3 for team in found.labels.reshape(-1, 4))
    shifts = np.array(
        [each for each in itertools.product(range(3), repeat=4) if len(set(each)) == 3]
    )
    best = sum(
        team[np.arange(4), shifts].sum(1).min() for team in instance.weight.reshape(-1, 4, 3)
    )
    assert best - 1e-9 <= found.cost < 1.25 * best
    assert imbalance is None or np.bincount(found.labels).tolist() == [20] * 3


@pytest.mark.parametrize("kind", [Stated, Roster])
def test_the_kernel_and_its_reference_agree(kind, monkeypatch):
    model, rng = DiCoNet(kind), np.random.default_rng(0)
    seen = [model.task.elements(model.task.example(size)) for size in range(80, 160, 8)]
    graph = cost_graph(Packed(seen, torch.arange(len(seen)) << 32, torch.device("cpu")))
    # Costs that never tie, so that rounding decides nothing.
    graph = replace(
        graph,
        node_cost=graph.node_cost
        + torch.rand(graph.node_cost.shape, generator=torch.Generator().manual_seed(0)) / 10,
    )
    labels, active = torch.from_numpy(rng.integers(kind.parts, size=graph.size)), graph.seed >= 0
    found = []
    for setting in "10":
        monkeypatch.setenv("DICONET_KERNELS", setting)
        with torch.no_grad():
            arguments = model.engine.split, Schedule(5, 1, False, math.inf), labels
            found.append(revise(graph, *arguments, active, 0 * active.double())[0])
    assert torch.equal(*found) and (found[0] != labels).float().mean() > 0.1
    assert DiCoNet(kind, final_rounds=30).solve(model.task.example(80)).valid


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (Groups([0], [0]), "need least, most or both"),
        (Groups([0, 9], [0, 0], least=1), "member of Groups must be whole numbers from 0 to 2"),
        (Groups([0, 1], [0], least=1), "one for each membership"),
        (Groups([0], [2], least=[1, 1]), "group of Groups must be whole numbers from 0 to 1"),
        (Groups([0], [0], label=2, least=1), "label of Groups"),
        (Groups([0], [0], least=2, most=1), "no count is at least 2 and at most 1"),
        (Groups([0], [0], least=1, penalty=-1), "penalties 0 or more"),
        (Groups([0], [0], least=math.nan), "found NaN"),
        (Groups([0], [1], least=1), "group 0 must count at least 1, and its members can come no"),
        ("text", "expected Groups"),
    ],
)
def test_wrong_groups_say_what_to_change(groups, message):
    with pytest.raises((ValueError, TypeError), match=message):
        DiCoNet(Stated).solve(stated(np.ones(3), groups))


def test_a_tasks_own_method_of_that_name_stays_its_own():
    class Older(Dominate):
        def group_costs(self, instance):
            return torch.tensor([0, 1])

        def node_costs(self, instance):
            return instance.node_weight[:, None] * self.group_costs(instance)

    assert DiCoNet(Older).solve(nx.path_graph(5)).cost == 0


SMALL = {"min_size": 40, "max_size": 40, "batch_size": 2, "rollouts": 2, "final_rounds": 40}


@pytest.mark.usefixtures("few_monitored")
def test_fit_skips_infeasible_samples_and_reports_in_the_users_units(capsys, tmp_path):
    class Sometimes(Roster):
        def sample(self, size, rng):
            instance = super().sample(size, rng)
            instance.weight = 1000 + instance.weight
            return instance

        def group_costs(self, instance):
            person, is_odd = np.arange(instance.num_nodes), instance.weight[0, 0] > 1000.7
            least = 9 if is_odd and instance.num_nodes == 40 else 1
            return Groups(person, instance.team, least=least)

    model = DiCoNet(Sometimes, training_rounds=40, **SMALL)
    assert len(model.fit(steps=6, out=tmp_path)) == 6
    said = capsys.readouterr().err
    assert "samples that had no feasible answer" in said
    assert "mean cost on 2 unseen samples: 400" in said and " before, 400" in said
    assert DiCoNet.from_pretrained(tmp_path, Sometimes).runs[0]["steps"] == 6


def test_fit_keeps_the_old_weights_if_they_are_better():
    model = DiCoNet(Dominate, training_rounds=40, **SMALL)
    before = {name: x.clone() for name, x in model.state_dict().items()}
    with pytest.warns(UserWarning, match="the old weights are kept"):
        model.fit(steps=3, lr=1, progress=False)
    assert all(torch.equal(x, before[name]) for name, x in model.state_dict().items())
