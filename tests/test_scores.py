"""Each network's kernel gives the scores of its PyG module, one by one."""

import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import shipped
from score_kernels import choice_scores, claim_scores, link_scores, move_scores, pick_scores, rounds
from test_multilevel_ops import cost_graph, some_labels, with_loads, with_nets
from test_sets import packed
from torch_geometric.nn import MessagePassing

from diconet_geo import DiCoNet
from diconet_geo.data.cells import Packed
from diconet_geo.engines.multilevel import batch
from diconet_geo.engines.multilevel.coarsening import open_links
from diconet_geo.engines.multilevel.communities import Choice
from diconet_geo.engines.multilevel.cost_graph import PairCounts, PairNets
from diconet_geo.engines.multilevel.shared import Schedule
from diconet_geo.engines.multilevel.two_way import IsingProblem, PartPairs
from diconet_geo.engines.sets.networks import Claimants, TabuState
from diconet_geo.ops.dispatch import arrays
from diconet_geo.ops.segments import Segments
from diconet_geo.ops.shared import hashed
from diconet_geo.tasks.groups import Stated


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def agree(kernel, module, tolerance=2e-4):
    assert len(module) > 20 and module.std() > 100 * tolerance
    np.testing.assert_allclose(kernel, module.numpy(), atol=tolerance, rtol=tolerance)


def for_kernel(network):
    weights = network.weights()
    return type(weights)(*arrays(*weights))


def uniform(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape)))


@pytest.mark.parametrize(
    "task", ["partition", "max_cut", "qubo", "communities", "coloring", "independent_set"]
)
def test_graph_layers_pass_messages_by_their_mean(task):
    layers = [each for each in shipped(task).modules() if isinstance(each, MessagePassing)]
    assert layers and {each.aggr for each in layers} == {"mean"}


@pytest.mark.parametrize("seed", [0, 5])
def test_links(seed):
    graph, network = cost_graph(seed), shipped("partition").engine.merge.network
    a, b, cost = open_links(graph, torch.arange(6) == 2, None)
    links = Segments.between(torch.searchsorted(a, graph.instances.ptr), len(a))
    agree(link_scores(graph.arrays, 2, for_kernel(network)), network(graph, a, b, cost, links))


def groups_graph():
    seen = [Stated().elements(Stated().example(120))]
    return batch.cost_graph(Packed(seen, torch.tensor([7]), torch.device("cpu")))


@pytest.mark.parametrize("kind", ["edges", "state", "loads", "nets", "groups"])
def test_rounds_of_refinement(kind):
    graph, network = cost_graph(5 if kind == "state" else 0), shipped("partition").engine.split
    more = {"loads": with_loads, "nets": with_nets}.get(kind, lambda graph, _: graph)
    graph = more(graph, np.random.default_rng(0))
    if kind == "groups":
        graph, network = groups_graph(), DiCoNet(Stated).engine.split
    labels, rows = some_labels(graph, 0), torch.arange(int(graph.instances.sizes[0]))
    segments, choice = Segments(graph.instances.sizes[:1]), torch.tensor([[0], [1]])
    part = graph.part_of(labels)
    problem = IsingProblem.of(graph, part, PartPairs(*choice, choice[0]), rows, segments)
    bounds = torch.tensor([0.48, 0.52])[:, None] * problem.weight.sum(0)
    problem = replace(problem, bounds=bounds[:, None])
    if kind == "nets":
        problem = replace(problem, nets=PairNets.of(graph.nets, part, rows, segments, choice))
    if kind == "groups":
        problem = replace(
            problem, counts=PairCounts.of(graph.groups, labels, rows, segments, choice)
        )
    schedule, start = Schedule(3, 1, False, math.inf), problem.spin * uniform(len(rows))
    state = None if graph.state is None else graph.state[rows]
    terms = graph.groups and graph.groups.arrays, graph.nets and graph.nets.arrays
    inputs = arrays(labels, rows.int(), start, graph.keys(0, rows), bounds)
    found = rounds(graph.arrays, *terms, for_kernel(network), schedule, *inputs)
    agree(found, network(problem, schedule, start, graph.keys(0, rows), state)[0], 2e-3)


def test_choices_of_a_community():
    model, seen = shipped("communities"), []
    network, (found,) = model.engine.split, model.solve_batch([nx.gnm_random_graph(60, 200, 0)])
    members = [model.task.elements(found.instance)]
    graph = batch.cost_graph(Packed(members, torch.tensor([7]), torch.device("cpu")))
    labels = 2 * (torch.arange(60) % 7)
    choice = Choice.of(graph, labels, labels.bincount(minlength=120), torch.arange(60), None)
    with network.layer.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs)):
        scores = network(graph, choice, labels.bincount(graph.weight, 120)[choice.label], 1, 4)
    agree(choice_scores(for_kernel(network), seen[0].numpy()), scores)


@pytest.fixture
def graph():
    found = packed(shipped("coloring"), nx.gnp_random_graph(80, 0.08, 0))
    return found, *arrays(found.edges.by_source.ptr, found.edges.target.int())


def test_picks_for_a_colour(graph):
    (own, *edges), network = graph, shipped("coloring").engine.split.grow
    is_free = uniform(80) < 0.8
    found = pick_scores(*edges, network.weights(), is_free.numpy())
    agree(found, network(own.edges, own.instances, is_free), 1e-3)


def test_claims(graph):
    (own, *edges), network = graph, shipped("independent_set").engine.split.grow
    claim, memory, weight = uniform(3, 80)
    state = Claimants(
        claim, memory, claim * weight, weight, network.fixed_features(own.edges, weight)
    )
    best = own.edges.by_source.max(state.bid[own.edges.target]).clamp(min=0)
    table = torch.column_stack([claim, memory, weight, state.fixed]).numpy()
    claim_scores(*edges, network.weights(), table, state.bid.numpy(), np.float32(2 * 0.3 - 1))
    agree(table[:, :2], torch.stack(network(own.edges, state, best, 0.3), 1))


def test_moves_of_the_tabu_search(graph):
    (own, *edges), network = graph, shipped("coloring").engine.split.exchange
    weight, burden, chance = uniform(3, 80) + 0.5
    state = TabuState((4 * chance).long() - 3, weight, burden, 50 * uniform(80, 3), 1.5)
    noise = hashed(9 + torch.arange(240).view(80, 3))
    found = move_scores(*edges, network.weights(), *arrays(*state[:4]), state.behind, 9)
    agree(found, network(own.edges, state, noise))
