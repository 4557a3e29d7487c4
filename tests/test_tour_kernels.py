"""The kernels for tours and routes against their twins."""

import numpy as np
import pytest
import torch
from conftest import shipped
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Limits
from diconet_geo.data.instances import as_instance
from diconet_geo.engines.orders import joining as join
from diconet_geo.engines.orders import ruin_and_recreate as reroute
from diconet_geo.engines.orders.distances import Distances, near_sites
from diconet_geo.engines.orders.fragments import Fragments, mates
from diconet_geo.engines.orders.network import EndNetwork
from diconet_geo.engines.orders.shared import JoinSchedule, RuinEffort
from diconet_geo.nn import Segments
from diconet_geo.tasks.cvrp import demands, loaded, uniform
from diconet_geo.tasks.tsp import streets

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
    ours, twin = (
        join.scored(fragments, network, SCHEDULE, w) for w in (network.for_kernel(), None)
    )
    torch.testing.assert_close(ours[2:], twin[2:], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("by_network", [True, False])
def test_joining_in_a_plane(by_network, monkeypatch):
    network, cells = shipped("tsp").engine.merge.network, cells_in_a_plane(1, 2, 3, 9, 40, 70)
    schedule = SCHEDULE._replace(by_network=by_network, sure=4.0 if by_network else np.inf)
    ours = join.join(cells, network, schedule, network.for_kernel())
    monkeypatch.setenv("DICONET_KERNELS", "0")
    twin = join.join(cells, network, schedule, network.for_kernel())
    assert ours[0].tolist() == twin[0].tolist() and ours[1].tolist() == twin[1].tolist()


@pytest.mark.parametrize("by_length", [False, True])
@pytest.mark.parametrize("kind", instances())
def test_one_cell_of_a_pass(kind, by_length):
    task, given = instances()[kind]
    model = DiCoNet.from_pretrained(task, by_length=by_length)
    merge, instance = model.engine.merge, as_instance(model.task, given, {}, Limits())
    seen, network, schedule = (
        model.task.elements(instance),
        merge.network_for(True),
        merge.adapted(SCHEDULE._replace(noise=0.0)),
    )
    # A poor answer, as it was planned for other places.
    other, near = given.clone(), near_sites(seen.sites)
    other.pos, other.metric = torch.from_numpy(np.random.default_rng(1).random((60, 3))), None
    order = seen.sites_of(model.solve(other, passes=0).indices)
    distances, agreed, gained = Distances([seen.sites], torch.device("cpu")), 0, 0

    def length(sites):
        return float(
            distances.costs(torch.from_numpy(sites), torch.from_numpy(np.roll(sites, -1))).sum()
        )

    for site in range(1, 21):
        seed, effort = site << 40, RuinEffort(1, site - 1, 1, 0.0, 0)
        joining = network, network.for_kernel(), schedule, effort, seed, np.inf
        ours, _ = reroute.reroute(seen.sites, near, order, *joining)
        cell = torch.from_numpy(order), torch.from_numpy(near[[site]]).long(), torch.tensor([seed])
        ((growth, _, _),), _ = reroute.rejoined(distances, *cell, network, schedule)
        agreed += length(ours) - length(order) == pytest.approx(min(growth, 0), abs=1e-9)
        gained += growth < 0
    # A string at any route's depot is drawn by site in the kernel, and by place in the twin.
    assert agreed >= 16 and gained >= 3


@pytest.mark.parametrize("kind", instances())
def test_the_twins_alone_improve_an_answer(kind, monkeypatch):
    task, given = instances()[kind]
    expected = shipped(task).solve(given, passes=3)
    monkeypatch.setenv("DICONET_KERNELS", "0")
    found = shipped(task).solve(given, passes=3)
    assert found.valid and found.history[0] == pytest.approx(expected.history[0], rel=0.02)
    assert found.cost < found.history[0] and found.cost < 1.1 * expected.cost
