"""The kernels for tours and routes against the modules and the reference implementations."""

import numpy as np
import pytest
import torch
from conftest import shipped
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing

from diconet_geo import DiCoNet, Limits
from diconet_geo.data.instances import as_instance
from diconet_geo.engines.orders import joining
from diconet_geo.engines.orders.distances import Distances
from diconet_geo.engines.orders.fragments import Fragments, mates
from diconet_geo.engines.orders.lin_kernighan import TourSearch
from diconet_geo.engines.orders.network import EndNetwork
from diconet_geo.engines.orders.rule import first_fragments
from diconet_geo.engines.orders.shared import JoinSchedule
from diconet_geo.nn import Segments
from diconet_geo.tasks.cvrp.samples import demands, loaded, uniform
from diconet_geo.tasks.tsp import TSP, streets
from diconet_geo.tasks.tsp.distances import costed

SCHEDULE = JoinSchedule(share=0.3, noise=1.5, sure=4.0)


def cells_in_a_plane(*sizes):
    ends = Segments(torch.tensor(sizes))
    points = torch.from_numpy(np.random.default_rng(0).random((ends.total, 2)))
    place = ends.ranges(0 * ends.sizes)
    mate = mates(ends, place % 5 == 1, (place % 5 == 0) & (place + 1 < ends.spread(ends.sizes)))
    return Fragments.of(points, ends, mate, torch.arange(len(sizes)) << 32)


def instances():
    rng = np.random.default_rng(0)
    one_way = torch.from_numpy(streets(60, rng) * rng.uniform(0.99, 1, (60, 60)))
    demand = demands(60, rng)
    return {
        "routes": ("cvrp", uniform(60, rng, 7)),
        "one-way routes": ("cvrp", loaded(one_way.numpy(), demand, 9, "precomputed")),
        "tour in space": ("tsp", Data(pos=torch.from_numpy(rng.random((60, 3))))),
        "one-way tour": ("tsp", Data(pos=one_way, metric="precomputed")),
        "one-way path": ("tsp", Data(pos=one_way, metric="precomputed", ends=(3, 9))),
    }


@pytest.mark.parametrize(("width", "pooled"), [(16, True), (5, False), (24, True)])
@torch.no_grad()
def test_the_network(width, pooled):
    torch.manual_seed(0)
    network, fragments = EndNetwork(width, 2, pooled=pooled), cells_in_a_plane(30, 11)
    fragments.pooled = torch.randn(fragments.instances.total, 8)
    ours, reference = (
        joining.scored(fragments, network, SCHEDULE, w) for w in (network.for_kernel(), None)
    )
    torch.testing.assert_close(ours[2:], reference[2:], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", instances())
@torch.no_grad()
def test_the_networks_by_cost(kind):
    task, given = instances()[kind]
    engine = (DiCoNet(task, recipe="links") if task == "cvrp" else shipped(task)).engine
    seen = engine.task.elements(as_instance(engine.task, given, {}, Limits()))
    network = engine.merge.network_for(True)
    first = first_fragments(engine.begin([seen], torch.tensor([0])).batch)
    fragments = next(joining.levels(first, network, SCHEDULE)).coarse
    assert all(isinstance(each, MessagePassing) and each.aggr == "mean" for each in network.layers)
    ours, module = (
        joining.scored(fragments, network, SCHEDULE, w) for w in (network.on_host(), None)
    )
    assert len(ours.scores) > 5
    torch.testing.assert_close(ours[2:], module[2:], atol=5e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", ["tour in space", "one-way tour", "one-way path"])
def test_tours_are_as_short_where_the_modules_run(kind, monkeypatch):
    task, given = instances()[kind]
    expected = shipped(task).solve(given, passes=3)
    monkeypatch.setenv("DICONET_KERNELS", "0")
    found = shipped(task).solve(given, passes=3)
    assert found.valid and found.history == pytest.approx(expected.history, rel=0.02)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def search_on(size, kind, ends, rng):
    """Return a search from a random order, its sites, and the length of an order."""
    points = rng.integers(9, size=(size, size if kind == "one-way" else 2))
    metric = "precomputed" if kind == "one-way" else kind
    given = Data(pos=torch.from_numpy(1 + 100 * points), metric=metric, ends=ends)
    sites = costed(as_instance(TSP(), given, {}, Limits())).sites
    distances, last = Distances([sites], torch.device("cpu")), len(sites.demand) - 1

    def length(order):
        return float(distances.costs(*map(torch.from_numpy, (order, np.roll(order, -1)))).sum())

    return TourSearch(sites, np.r_[0, 1 + rng.permutation(last - 1), last], size), sites, length


@pytest.mark.parametrize("ends", [None, (3, 1), (None, 2), (None, None)])
@pytest.mark.parametrize("kind", ["euclidean", "MAN_2D", "one-way"])
def test_no_move_or_kick_lengthens_a_tour_or_cuts_its_given_link(kind, ends, rng):
    for size in (4, 5, 9, 70):
        search, sites, length = search_on(size, kind, ends, rng)
        search.offer_nearest()
        search.begin()
        lengths = [length(search.order)]
        for _ in range(120):
            search.run(100, np.inf)
            order = search.order
            assert sorted(order) == list(range(len(order))) and order[0] == 0
            assert order[-1] == len(order) - 1 or not sites.is_path
            lengths.append(length(order))
        assert np.diff(lengths).max() < 1e-9
    assert lengths[-1] < lengths[0] / 2


def test_a_move_for_which_the_journal_has_no_room_is_left_out(rng):
    search, _, length = search_on(70, "euclidean", None, rng)
    whole, before = np.full(200, -7, np.int32), length(search.order)
    search._tour = search._tour._replace(journal=whole[:30])
    search.offer_nearest()
    search.begin()
    search.run(20_000, np.inf)
    assert sorted(search.order) == list(range(70)) and length(search.order) < before
    assert (whole[30:] == -7).all()


def test_chains_need_candidates(rng):
    search, _, _ = search_on(30, "euclidean", None, rng)
    before = search.order
    search.begin()
    search.descend()
    assert search.order.tolist() == before.tolist()


@pytest.mark.parametrize("kind", ["euclidean", "one-way"])
def test_candidates_are_ranked_by_their_best_score(kind, rng):
    search, _, _ = search_on(20, kind, None, rng)
    a, scores = rng.integers(20, size=900), rng.normal(size=900).astype(np.float32)
    b, best = (a + rng.integers(1, 20, 900)) % 20, np.full((20, 20), -np.inf)
    search.offer(a, b, scores)
    np.maximum.at(best, (a, b), scores)
    sides = np.array([best.T, best] if kind == "one-way" else [np.maximum(best, best.T)])
    assert search._tour.candidates["site"].tolist() == np.argsort(-sides)[..., :8].tolist()
