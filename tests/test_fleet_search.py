"""The search over routes: against enumeration, against the check, and on what it must learn."""

import itertools
import json
import math

import numpy as np
import pytest
import torch
from conftest import quietly, shipped
from scipy.spatial import distance_matrix

from diconet_geo import DiCoNet, Vehicle
from diconet_geo.engines.orders.fleets import stops as stops_module
from diconet_geo.engines.orders.fleets.features import StopFeatures
from diconet_geo.engines.orders.fleets.pointer import by_hand
from diconet_geo.engines.orders.fleets.search import FleetSearch
from diconet_geo.engines.orders.fleets.stops import NO_ROUTES
from diconet_geo.tasks.cvrp.samples import uniform, varied, with_windows


def tangled(seed, size):
    """Every condition at once, on matrices that break the triangle inequality."""
    rng = np.random.default_rng(seed)
    legs, durations = rng.integers(1, 20, (2, size, size)).astype(float)
    opens = rng.integers(0, 60, size)
    windows = np.stack([opens, opens + rng.integers(20, 60, size)], 1)
    windows[:2] = 0, 150
    demand, service = rng.integers(0, 5, (size, 2)), rng.integers(0, 6, size)
    demand[:2] = service[:2] = 0
    count = max(size // 6, 1)
    fleet = [
        Vehicle(count=count, capacity=[9, 7], depot=0, fixed_cost=8, max_duration=60),
        Vehicle(count=count, capacity=[5, 5], depot=0, rate=0.5, max_duration=60),
        Vehicle(count=count, capacity=[8, 8], depot=1, end=None, shift=(10, 90), max_distance=30),
        Vehicle(count=count, capacity=[6, 9], depot=1, end=0, rate=2),
    ]
    prizes = np.where(rng.random(size) < 0.5, rng.integers(0, 30, size), np.inf)
    given = {"durations": durations, "windows": windows, "service": service, "prizes": prizes}
    return legs, given | {"demand": demand, "fleet": fleet, "metric": "precomputed"}


def driven(legs, given, van, route):
    """Return a route's cost, by trying every whole departure time; `inf` if none is allowed."""
    end = van.depot if not isinstance(van.end, int | None) else van.end
    rows = [van.depot, *route] + [end] * (end is not None)
    length = sum(legs[a, b] for a, b in itertools.pairwise(rows))
    if length > van.max_distance or (given["demand"][[*route]].sum(0) > van.capacity).any():
        return math.inf
    first, last = van.shift or (0, 150)
    departure = clock = np.arange(first, last + 1.0)
    for a, b in itertools.pairwise(rows):
        clock = np.maximum(clock + given["durations"][a, b], given["windows"][b, 0])
        clock = np.where(clock > given["windows"][b, 1], np.inf, clock) + given["service"][b]
    is_allowed = (clock <= last) & (clock - departure <= van.max_duration)
    return van.fixed_cost + van.rate * length if is_allowed.any() else math.inf


@pytest.mark.parametrize("seed", range(8))
def test_a_small_day_with_every_condition_gets_its_best_plan(seed):
    legs, given = tangled(seed, 7)
    stops = range(2, 7)
    subsets = [frozenset(s) for k in range(1, 6) for s in itertools.combinations(stops, k)]
    cheapest = {frozenset(): 0.0}
    for van in given["fleet"]:
        costs = {
            s: min(driven(legs, given, van, r) for r in itertools.permutations(s)) for s in subsets
        }
        for (served, cost), (more, extra) in itertools.product([*cheapest.items()], costs.items()):
            if not served & more:
                cheapest[served | more] = min(cheapest.get(served | more, math.inf), cost + extra)
    best = min(cost + given["prizes"][[*{*stops} - s]].sum() for s, cost in cheapest.items())
    plan = shipped("cvrp").solve(legs, **given)
    assert plan.valid and plan.cost == pytest.approx(best)


@pytest.mark.parametrize("seed", range(6))
def test_the_search_stands_only_at_routes_that_the_check_allows_and_costs_alike(seed):
    legs, given = tangled(seed, 40)
    day = (varied(60, np.random.default_rng(seed)),) if seed % 2 else (legs,)
    first = quietly(shipped("cvrp").solve, *day, passes=0, **{} if seed % 2 else given)
    stops = first.task.elements(first.instance).stops
    search = FleetSearch(stops, by_hand(stops), NO_ROUTES, seed)
    for progress in np.linspace(0, 0.9, 8):
        search.search(progress, 1e6, False)
        trips = first.task.trips(first.instance, stops.indices_of(search.current))
        assert trips.shortfall == search.state.faults
        assert trips.cost == pytest.approx(search.state.total * stops.legs.unit)
    assert first.task.cost(first.instance, stops.indices_of(search.best)) == pytest.approx(
        search.state.best * stops.legs.unit
    )


@pytest.mark.parametrize(("seed", "vans"), [(0, 6), (1, 6), (2, 12), (3, 20)])
def test_demands_that_fill_the_vehicles_exactly_are_packed(seed, vans):
    rng = np.random.default_rng(seed)
    two = rng.integers(22, 40, (vans, 2))
    demand = [0, *rng.permutation(np.c_[two, 100 - two.sum(1)].ravel())]
    plan = shipped("cvrp").solve(
        rng.random((len(demand), 2)), demand=demand, capacity=100, vehicles=vans
    )
    assert plan.valid and len(plan.routes) == vans


def test_a_fleet_that_is_too_small_serves_as_many_stops_as_it_can():
    points = np.random.default_rng(0).random((31, 2))
    windows = np.tile([10.0, 29.0], (31, 1))  # a van can begin two services of 10 in that time
    windows[0] = 0, 100
    plan = quietly(
        shipped("cvrp").solve, points, windows=windows, service=10, fleet=[Vehicle(count=9)]
    )
    assert "12 stops are left over" in plan.problem and len(plan.skipped) == 12
    assert plan.cost <= plan.history[0]


def test_a_start_that_breaks_the_bounds_is_mended():
    day = with_windows(40, np.random.default_rng(0))
    fresh = shipped("cvrp").solve(day)
    mended = shipped("cvrp").solve(day, start=[list(range(1, 30))])
    assert mended.valid and mended.cost < 1.05 * fresh.cost
    assert shipped("cvrp").solve(day, start=fresh, passes=1).cost <= fresh.cost


def test_forbidden_legs_are_not_driven_even_for_nothing_or_for_a_prize():
    points = np.random.default_rng(0).random((25, 2))
    legs = distance_matrix(points, points)
    legs[1:, 1:][np.random.default_rng(1).random((24, 24)) < 0.5] = np.inf
    legs[:, 7] = np.inf
    fleet = [Vehicle(capacity=6, rate=0, fixed_cost=1)]
    given = {"demand": [0] + [1] * 24, "prizes": [1e6] * 25, "fleet": fleet}
    plan = shipped("cvrp").solve(legs, metric="precomputed", **given)
    assert plan.valid and plan.skipped.tolist() == [7]


def test_the_units_of_length_and_of_time_change_nothing():
    day = with_windows(50, np.random.default_rng(0))
    plan, other = shipped("cvrp").solve(day, passes=1), day.clone()
    other.pos, other.windows, other.service = 1024 * day.pos, day.windows / 8, day.service / 8
    scaled = shipped("cvrp").solve(other, speed=8192, passes=1)
    assert scaled.indices.tolist() == plan.indices.tolist()


def test_the_pointer_scores_alike_in_blocks(monkeypatch):
    plan = shipped("cvrp").solve(with_windows(70, np.random.default_rng(0)), passes=0)
    pointer, found = shipped("cvrp").engine.merge.pointer, []
    for block in (2048, 16):
        monkeypatch.setattr(stops_module, "_BLOCK", block)
        found.append(
            torch.cat([*pointer(StopFeatures(plan.task.elements(plan.instance).stops))[1]])
        )
    assert torch.allclose(*found, atol=1e-3)
    assert torch.allclose(found[0].exp().sum(1), torch.ones(69, 2))


def test_the_trained_pointer_beats_the_hand_set_rule_and_an_untrained_one_for_equal_work():
    days = [with_windows(500, np.random.default_rng(seed)) for seed in range(6)]
    models = shipped("cvrp"), shipped("cvrp").hand_set(), DiCoNet("cvrp")
    ours, by_rule, untrained = (
        np.log([plan.cost for plan in model.solve_batch(days, passes=1)]).sum() for model in models
    )
    assert ours < by_rule < untrained


def test_it_learns_from_a_users_days_with_or_without_their_routes():
    days = [varied(30, np.random.default_rng(seed)) for seed in range(6)]
    for day in days[:3]:
        day.y = torch.from_numpy(shipped("cvrp").solve(day, passes=1).indices)
    history = DiCoNet("cvrp", batch_size=3).fit(days, steps=40, progress=False)
    assert np.mean([row["loss"] for row in history[-5:]]) < 0.8 * history[0]["loss"]
    days[0].y = torch.tensor([0, 99])
    with pytest.raises(ValueError, match=r"instance 0: Data\.y is not an answer"):
        DiCoNet("cvrp").fit(days, steps=1, progress=False)


def test_a_model_from_before_fleets_opens_solves_and_trains(tmp_path):
    folder = shipped("cvrp").task.weights / "links"
    assert json.loads((folder / "config.json").read_text())["recipe"] == "default"
    model, plain = DiCoNet.from_pretrained(folder), uniform(60, np.random.default_rng(0), 6)
    plan = model.solve(plain)
    assert model.recipe == "links" and plan.valid and plan.cost < plan.history[0]
    with pytest.raises(ValueError, match="the recipe links plans for one load"):
        model.solve(with_windows(20, np.random.default_rng(0)))
    small = DiCoNet("cvrp", "links", min_size=20, max_size=20, batch_size=2)
    assert np.isfinite(small.fit(steps=1, progress=False)[0]["loss"])


def test_a_large_day_with_no_time_for_the_network_is_planned_by_hand(monkeypatch):
    monkeypatch.setattr(stops_module, "_NEVER_HURRIED", 50)
    day = with_windows(80, np.random.default_rng(0))
    ours, by_rule = (m.solve(day, seconds=0) for m in (shipped("cvrp"), DiCoNet("cvrp")))
    assert ours.valid and ours.indices.tolist() == by_rule.indices.tolist()
    assert DiCoNet("cvrp").solve(day, passes=0).cost != ours.cost


def test_stops_at_one_address_are_served_together():
    points = np.random.default_rng(0).random((21, 2)).repeat(2, 0)[1:]
    plan = shipped("cvrp").solve(points, demand=[0] + [1] * 40, capacity=2, passes=0)
    assert all((points[a] == points[b]).all() for a, b in plan.routes)
