"""Each kernel of the multilevel method against its reference implementation."""

import math
import time
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from conftest import draw, shipped
from scipy.sparse import csr_array
from torch_geometric.data import Data

from diconet_geo import DiCoNet
from diconet_geo.data.graphs import as_graph
from diconet_geo.engines.multilevel import batch as renumber
from diconet_geo.engines.multilevel.annealing import annealed
from diconet_geo.engines.multilevel.coarsening import contract, match
from diconet_geo.engines.multilevel.cost_graph import CostGraph, Nets, PartBounds
from diconet_geo.engines.multilevel.refinement import revise
from diconet_geo.engines.multilevel.shared import Schedule
from diconet_geo.ops import dispatch
from diconet_geo.ops.edges import Edges
from diconet_geo.ops.segments import Segments, nest
from diconet_geo.tasks.cuts import as_data, mesh, power_law

SEEDS = pytest.mark.parametrize("seed", range(8))
BOTH = pytest.mark.parametrize("name", ["partition", "max_cut"])
#: Each instance's parts, whether they are bounded, and the mean of its edges' costs.
KINDS = [(2, True, 9), (5, True, 9), (2, False, 0), (3, False, -9), (2, True, 0), (2, False, -9)]


@pytest.fixture
def both(monkeypatch):
    """Calls a function on the kernels, and then on the references."""

    def call(function, *arguments):
        found = []
        for setting in "10":
            monkeypatch.setenv("DICONET_KERNELS", setting)
            with torch.no_grad():
                found.append(function(*arguments))
        return found

    return call


def cost_graph(seed):
    """Meshes, hubs, loners and a dense graph. The seed's bits add node costs, pins and a state."""
    rng, blocks, first = np.random.default_rng(seed), [], 0
    sizes = rng.integers(60, 200, len(KINDS))
    for n, (_, _, mean), degree in zip(sizes, KINDS, [0, 0, 2, 5, 4, 150]):
        edges = power_law(n, degree, rng) if degree else mesh(n, rng)
        ends = as_data(edges, n).edge_index + first
        blocks.append((ends, torch.from_numpy(rng.normal(mean, 2, ends.shape[1]))))
        first += int(n)
    ends, cost = torch.cat([b[0] for b in blocks], 1), torch.cat([b[1] for b in blocks])
    whole = as_graph(Data(edge_index=ends, edge_weight=cost, num_nodes=first))
    instances, weight = (
        Segments(torch.from_numpy(sizes)),
        torch.from_numpy(rng.uniform(1, 3, first)),
    )
    count, is_bounded, mean = map(torch.tensor, zip(*KINDS))
    even, parts = instances.sum(weight) / count, Segments(count)
    high = parts.spread((1.04 * even).where(is_bounded, math.inf))
    low = parts.spread(0.9 * even * is_bounded * (seed % 2))
    pins = torch.from_numpy(rng.choice([-1] * 20 + [0, 1], first))
    return CostGraph(
        instances,
        Edges(Segments.of(whole.edge_index[0].contiguous(), first), whole.edge_index[1]),
        whole.edge_weight.float(),
        weight,
        torch.from_numpy(rng.random((first, 5), np.float32)) if seed & 1 else None,
        pins if seed & 2 else None,
        PartBounds(parts, low[:, None], high[:, None], is_bounded & (seed % 3 == 2)),
        torch.from_numpy(rng.integers(2**60, size=len(KINDS))),
        (mean > 0) & (not seed & 1),
        torch.from_numpy(rng.normal(size=(first, 8)).astype(np.float32)) if seed & 4 else None,
    )


def some_labels(graph, seed):
    """Runs of vertices share a label, and the parts are a little uneven."""
    count = graph.instances.spread(graph.parts.segments.sizes)
    place = graph.instances.ranges(0 * graph.seed) / graph.instances.spread(graph.instances.sizes)
    labels = (place ** (1 + seed / 20) * count).long()
    return labels if graph.pinned is None else labels.where(graph.pinned < 0, graph.pinned)


def matrix(graph):
    edges = graph.edges
    entries = graph.cost.numpy(), edges.target.numpy(), edges.by_source.ptr.numpy()
    return csr_array(entries, (graph.size, graph.size)).toarray()


def matching(graph, seed):
    kept = some_labels(graph, seed)[:, None] if seed % 3 == 0 else None
    network = shipped("partition").engine.merge.network
    return graph, network, torch.arange(len(KINDS)) != seed, kept


@SEEDS
def test_matching(both, seed):
    kernel, reference = both(match, *matching(cost_graph(seed), seed))
    assert all(map(torch.equal, kernel, reference))
    leader, flipped, _ = kernel
    assert torch.equal(leader[leader], leader) and flipped.any()
    assert len(leader.unique()) < 0.8 * len(leader)


@SEEDS
def test_contraction_keeps_what_labels_cost(both, seed):
    graph = cost_graph(seed)
    leader, flipped, _ = match(*matching(graph, seed))
    (coarse, parent, leaders), (reference, *others) = both(contract, graph, leader, flipped)
    assert all(map(torch.equal, (parent, leaders), others))
    np.testing.assert_allclose(matrix(coarse), matrix(reference), atol=1e-3)
    torch.testing.assert_close(coarse.weight, reference.weight)
    offsets = []
    for labels in 0 * leaders, leaders % 2:
        fine = graph.total_cost(labels[parent] ^ flipped)
        offsets.append(fine - coarse.total_cost(labels))
    torch.testing.assert_close(*offsets, atol=1e-2, rtol=0)


@SEEDS
@pytest.mark.parametrize(("name", "fresh"), [("partition", False), ("max_cut", True)])
def test_a_few_rounds_of_revising(both, seed, name, fresh):
    graph, network = cost_graph(seed), shipped(name).engine.split
    labels, active = some_labels(graph, seed), torch.arange(len(KINDS)) != seed
    schedule, slack = Schedule(4, 1 + seed % 3, fresh, math.inf), 0.5 * active.double()
    kernel, reference = both(revise, graph, network, schedule, labels, active, slack)
    assert all(map(torch.equal, kernel, reference))
    assert (kernel[0] != labels).sum() > 100
    if not fresh:
        is_met = graph.excess(labels) == 0
        assert (graph.total_cost(kernel[0]) <= graph.total_cost(labels))[is_met].all()


def with_loads(graph, rng):
    """Add two loads, whose bounds a part meets if it has its share of them."""
    loads, parts = torch.from_numpy(rng.uniform(0, 3, (graph.size, 2))), graph.parts
    even = parts.segments.spread(graph.instances.sum(loads) / parts.segments.sizes[:, None])
    low, high = torch.cat([parts.low, 0.9 * even], 1), torch.cat([parts.high, 1.05 * even], 1)
    return replace(graph, loads=loads, parts=replace(parts, low=low, high=high))


def with_nets(graph, rng):
    """Replace the edges by nets of vertices whose numbers are near."""
    net = torch.arange(graph.size).repeat_interleave(4)
    last = graph.instances.spread(graph.instances.ptr[1:] - 1)[net]
    pin = (net + torch.from_numpy(rng.integers(12, size=len(net)))).minimum(last)
    weight = torch.from_numpy(rng.uniform(1, 2, graph.size)).float()
    nets = Nets.of(graph.size, net, pin, weight, graph.instances.index % 2 == 1)
    edges, strength = nets.as_edges()
    return replace(graph, edges=edges, cost=strength, nets=nets)


@pytest.mark.parametrize("seed", [0, 1, 2, 5])
@pytest.mark.parametrize("more", [lambda graph, _: graph, with_loads, with_nets])
def test_revising_with_no_slack_and_with_loads_or_nets(both, seed, more):
    graph = more(cost_graph(seed), np.random.default_rng(seed))
    labels, network = some_labels(graph, seed), shipped("partition").engine.split
    schedule, active = Schedule(3, 2, False, math.inf), torch.ones(len(KINDS), dtype=torch.bool)
    kernel, reference = both(revise, graph, network, schedule, labels, active, 0 * active.double())
    assert all(map(torch.equal, kernel, reference)) and (kernel[0] != labels).sum() > 20
    assert (graph.strays(kernel[0]) <= graph.strays(labels)).all()
    assert torch.equal(*both(graph.edges.pieces, labels))


def test_contraction_keeps_what_nets_cost():
    graph = with_nets(cost_graph(0), np.random.default_rng(0))
    coarse, parent, _ = contract(graph, *match(*matching(graph, 1))[:2])
    labels = some_labels(coarse, 0)
    assert coarse.nets.by_net.count < graph.nets.by_net.count
    torch.testing.assert_close(
        coarse.total_cost(labels), graph.total_cost(labels[parent]), atol=1e-4, rtol=0
    )


def test_a_deadline_cuts_the_rounds_short(both):
    graph, network = cost_graph(0), shipped("max_cut").engine.split
    labels, active = some_labels(graph, 0), torch.ones(len(KINDS), dtype=torch.bool)

    def scores(rounds, seconds):
        schedule = Schedule(rounds, 2, False, time.monotonic() + seconds)
        return int(revise(graph, network, schedule, labels, active, active.double())[1].sum())

    untimed = both(scores, 3, math.inf)
    assert both(scores, 3, 1e6) == untimed and both(scores, 3, -1) == [0, 0]
    assert max(both(scores, 10**9, 0.05)) < 10**6 * untimed[0]


def test_subgraphs_copies_cuts_and_nesting(both):
    graph, rng = cost_graph(3), np.random.default_rng(0)
    rows = torch.from_numpy(rng.permutation(graph.size)[:400])
    cells, chosen = Segments(torch.tensor([150, 250])), torch.tensor([4, 0, 0, 5])
    kernel, reference = both(graph.restricted, rows, cells, chosen[:2])
    expected = matrix(graph)[rows][:, rows] * (cells.index[:, None] == cells.index).numpy()
    assert (matrix(kernel) == expected).all() and (matrix(reference) == expected).all()
    assert np.array_equal(*map(matrix, both(graph.copies, chosen)))
    torch.testing.assert_close(*both(graph.total_cost, some_labels(graph, 0)))

    parent, count = torch.tensor([1, 0, 1, 2, 0]), torch.tensor([2, 1, 3, 1, 4])
    for start in both(nest, parent, count, torch.tensor([6, 0, 5])):
        assert start.tolist() == [0, 6, 2, 5, 7]


def test_renumbering_keeps_the_graph(monkeypatch):
    monkeypatch.setattr(renumber, "_FEWEST_VERTICES", 100)
    monkeypatch.setattr(renumber, "_FAR", 5)
    graph = replace(cost_graph(3), state=None)
    moved, number = renumber.renumbered(graph)
    assert (number != torch.arange(graph.size)).sum() > 100
    assert torch.equal(graph.instances.index[number], graph.instances.index)
    assert (matrix(moved)[number][:, number] == matrix(graph)).all()
    for name in ("weight", "node_cost", "pinned"):
        assert torch.equal(getattr(moved, name)[number], getattr(graph, name))

    ring = nx.relabel_nodes(nx.cycle_graph(300), lambda v: v * 47 % 300)
    found = shipped("partition").solve(nx.adjacency_matrix(ring, range(300)), k=3, passes=1)
    assert found.valid and found.history == [3, 3]
    assert found.hierarchy.at_level(found.hierarchy.depth - 1).edge_weight.max() == 1


@BOTH
def test_whole_solves_on_the_references_cost_the_same(both, name):
    model = DiCoNet.from_pretrained(name, final_rounds=40, starts=2, start_size=100)
    instances, parts = draw(model, 300, 500, 400, 30), [2, 5, 2, 3]
    kernel, reference = both(lambda: model.solve_batch(instances, k=parts, passes=1))
    assert all(each.valid for each in kernel + reference)
    totals = [sum(each.cost for each in found) for found in (kernel, reference)]
    assert totals[0] == pytest.approx(totals[1], rel=0.03)


@BOTH
def test_a_seed_repeats_on_any_number_of_threads(monkeypatch, name):
    model = shipped(name)
    instances = draw(model, 300, 500, 400)
    alone = [model.solve(each, k=3).labels.tolist() for each in instances]
    monkeypatch.setattr(dispatch, "_LEAST_SHARED_WORK", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert [each.labels.tolist() for each in model.solve_batch(instances, k=3)] == alone


@BOTH
def test_no_time_still_gives_a_valid_answer_for_less_work(name):
    model = shipped(name)
    (graph,) = draw(model, 2000)
    usual, hurried = model.solve(graph, k=4), model.solve(graph, k=4, seconds=0)
    assert hurried.valid and hurried.stats.split_scores < usual.stats.split_scores / 3
    assert hurried.cost == pytest.approx(usual.cost, rel=0.5)
    assert model.solve(graph, k=4, seconds=1e6, passes=0).labels.tolist() == usual.labels.tolist()


@SEEDS
@pytest.mark.parametrize("more", [lambda graph, _: graph, with_loads])
def test_annealing_keeps_pins_and_is_never_worse(seed, more):
    graph = more(cost_graph(seed), np.random.default_rng(seed))
    labels, sweeps = some_labels(graph, seed), 30 * (torch.arange(len(KINDS)) != seed)
    found = annealed(graph, labels, sweeps, math.inf)
    is_still = graph.instances.spread((sweeps == 0) | graph.parts.is_connected)
    is_still = is_still if graph.pinned is None else is_still | (graph.pinned >= 0)
    assert torch.equal(found[is_still], labels[is_still]) and (found != labels).sum() > 100
    is_met = graph.excess(labels) == 0
    assert (graph.excess(found)[is_met] < 1e-6).all()
    assert (graph.total_cost(found) <= graph.total_cost(labels))[is_met].all()
    assert torch.equal(annealed(graph, labels, sweeps, 0), labels)
