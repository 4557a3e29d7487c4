"""The arguments of fleets, and the check of their routes against a plain simulation."""

import dataclasses
import datetime
import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from torch_geometric.data import Batch, Data

from diconet_geo import LimitError, Limits, PartitionTree, Solution, Vehicle
from diconet_geo.data.fleets import OPEN, Routes
from diconet_geo.data.instances import as_instances
from diconet_geo.limits import Infeasible
from diconet_geo.solver.engine import judge
from diconet_geo.tasks.cvrp import CVRP
from diconet_geo.tasks.cvrp.arguments import deliveries_of

TASK, INF = CVRP(), math.inf
CROSS = np.array([[0, 0], [0, 10], [0, 20], [10, 0], [20, 0]])
NAMES = ["yard", "mill", "dock", "farm", "$\\frac$"]
STOPS = pd.DataFrame(CROSS, NAMES, ["x", "y"])
HOURS = [[480, 1020], [540, 600], [-INF, INF], [510, 750], [780, INF]]
TEXTS = ["08:00-17:00", "9am - 10:00", None, "8:30 to 12:30", "13:00-"]


def checked(points=CROSS, **arguments):
    return next(as_instances(TASK, [points], arguments, Limits()))


def planned(instance, start):
    """Return routes as a solution, with no search."""
    answer, none = np.asarray(TASK.start_from(instance, start)), np.zeros(0, np.int64)
    assert TASK.check_form(instance, answer, "indices") is None
    problem, cost = judge(TASK, instance, answer, "indices")
    tree = PartitionTree(len(instance.x), none, none, none)
    return Solution(answer, None, cost, problem, False, {}, tree, instance, TASK, ordered=True)


def same(a, b):
    a, b = deliveries_of(a), deliveries_of(b)
    return all(map(np.array_equal, (*a.fleet, *a[1:]), (*b.fleet, *b[1:])))


def driven(route, vehicle, given, legs):
    """Return the first times that keep all bounds, trying every whole departure; or None."""
    end = {None: route[-1], Vehicle().end: vehicle.depot}.get(vehicle.end, vehicle.end)
    depots = [vehicle.depot, *[end] * (vehicle.end is not None)]
    opens, closes = zip(vehicle.shift or (0, INF), *given["windows"][depots])
    length = sum(legs[a, b] for a, b in itertools.pairwise([vehicle.depot, *route, end]))
    if length > vehicle.max_distance or (given["demand"][route].sum(0) > vehicle.capacity).any():
        return None, length
    for departure in range(int(max(opens)), 200):
        clock, here, times = departure, vehicle.depot, []
        for stop in route:
            clock = max(clock + given["durations"][here, stop], given["windows"][stop, 0])
            times.append(clock)
            clock, here = clock + given["service"][stop], stop
        clock += given["durations"][here, end]
        is_in_time = (times <= given["windows"][route, 1]).all() and clock <= min(closes)
        if is_in_time and clock - departure <= vehicle.max_duration:
            return times, length
    return None, length


def random_day(rng, n=7):
    legs, durations = rng.integers(1, 15, (2, n, n)) * (1 - np.eye(n))
    opens = np.append(rng.integers(0, 9, 2), rng.integers(0, 90, n - 2))
    given = {
        "windows": np.stack([opens, opens + rng.integers(20, 200, n) + 90 * (opens < 9)], 1),
        "demand": rng.integers(4, size=(n, 2)) * (np.arange(n) > 1)[:, None],
        "service": rng.integers(6, size=n) * (np.arange(n) > 1),
        "prizes": rng.integers(30, size=n),
        "durations": durations,
    }
    fleet = [
        Vehicle(
            count=int(rng.integers(1, 4)),
            capacity=rng.integers(4, 15, 2),
            depot=depot,
            end=[None, 0, 1, Vehicle().end][rng.integers(4)],
            fixed_cost=rng.integers(9),
            rate=rng.integers(3),
            max_duration=rng.choice([30, 50, 70, INF]),
            max_distance=rng.choice([30, INF]),
            shift=[None, (15, 110)][rng.integers(2)],
        )
        for depot in (0, 1, 0)
    ]
    return legs, given, fleet


def test_the_check_agrees_with_a_simulation():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(60):
        legs, given, fleet = random_day(rng)
        instance = checked(legs, metric="precomputed", fleet=fleet, **given)
        for _ in range(6):
            *routes, skipped = np.split(rng.permutation(5) + 2, np.sort(rng.integers(6, size=3)))
            routes = [route for route in routes if len(route)]
            kinds = rng.integers(3, size=len(routes)).tolist()
            plan = planned(instance, {"routes": routes, "vehicles": kinds})
            days = [driven(route, fleet[k], given, legs) for route, k in zip(routes, kinds)]
            is_valid = all(times is not None for times, _ in days)
            is_valid &= all(kinds.count(kind) <= fleet[kind].count for kind in kinds)
            paid = sum(fleet[k].fixed_cost + fleet[k].rate * x for k, (_, x) in zip(kinds, days))
            assert (plan.valid, plan.cost) == (is_valid, paid + given["prizes"][skipped].sum())
            assert plan.vehicles.tolist() == kinds and plan.skipped.tolist() == sorted(skipped)
            for (times, _), found in zip(days, plan.arrivals):
                assert times is None or found.tolist() == times
            verdicts.append(plan.problem or "valid")
    for word in ("valid", "carries", "max_distance", "window closes", "shift", "max_duration"):
        assert any(word in verdict for verdict in verdicts), word


def test_a_route_starts_no_later_than_max_duration_needs():
    windows = [[0, 500], [0, 95], [100, 200], [0, 500], [0, 500]]
    for longest, arrivals in (INF, [10, 100]), (70, [60, 100]), (45, [85, 100]):
        instance = checked(windows=windows, prizes=1, fleet=[Vehicle(max_duration=longest)])
        plan = planned(instance, [[1, 2]])
        assert plan.valid and plan.arrivals[0].tolist() == arrivals
    windows[1] = [0, 80]
    late = planned(checked(windows=windows, prizes=1, fleet=Vehicle(max_duration=45)), [[1, 2]])
    assert late.problem == "route 0 takes 50, above max_duration 45"


def test_rounding_is_forgiven_and_a_huge_bound_forgives_nothing():
    points = [[0, 0], [0.1, 0], [0.1, 0.2]]
    for close, is_valid in (0.3, True), (0.29999, False):
        windows = [[0, 1e18], [0, 1e18], [0, close]]
        assert planned(checked(points, windows=windows), [[1, 2]]).valid == is_valid


def test_stops_that_are_left_over_are_named():
    plan = planned(checked(STOPS, prizes=[0, INF, 7, None, 0]), [])
    assert plan.problem.startswith("2 stops are left over: row 1 ('mill'), row 3 ('farm')")
    assert (plan.cost, plan.trips.shortfall, plan.routes, plan.arrivals) == (7, 2, [], [])
    assert "0 routes, 4 stops left out" in repr(plan) and plan.by_row().tolist() == [0, *[-1] * 4]


@pytest.mark.parametrize("answer", [[], [2], [0, 2, 2], [0, 9], [0, 0, 2], [0, 1, 2], [0, 2, 1]])
def test_an_answer_of_another_form_is_not_valid(answer):
    instance = checked(depot=[0, 1], prizes=0)
    assert TASK.check(instance, np.array([1, 2])) is None
    assert TASK.check(instance, np.array(answer, np.int64))


def on_a_day(minutes, **zone):
    day = pd.Timestamp("2030-05-17", **zone)
    return pd.DataFrame(np.where(np.isinf(minutes), np.nan, minutes), NAMES).apply(
        lambda column: day + pd.to_timedelta(column, "min")
    )


@pytest.mark.parametrize(
    "windows",
    [
        TEXTS,
        pd.Series(TEXTS, NAMES)[::-1],
        [("8h", "17:00:00"), (datetime.time(9), "10 AM"), None, ("8h30", "12:30pm"), ("1pm", None)],
        on_a_day(HOURS),
        on_a_day(HOURS, tz="Asia/Tokyo")[::-1],
        on_a_day(HOURS).astype(str),
        on_a_day(HOURS) - pd.Timestamp("2030-05-17"),
        (on_a_day(HOURS)[0], on_a_day(HOURS)[1]),
    ],
)
@pytest.mark.parametrize("service", [15, "00:15", pd.Series(0.25, NAMES, name="service (h)")])
def test_clock_times_are_minutes_and_their_speed_is_by_the_hour(windows, service):
    instance = checked(STOPS, windows=windows, service=service, speed=30)
    assert same(instance, checked(windows=HOURS, service=15, speed=0.5))
    assert same(checked(pickle.loads(pickle.dumps(instance))), instance)
    plan = planned(instance, [[3, 1, 2, 4]])
    assert plan.arrivals[0][:2] == pytest.approx([510, 525 + 2 * 200**0.5]) and plan.valid
    assert "serves row 1 ('mill') at" in (problem := planned(instance, [[4, 1]]).problem)
    assert problem.endswith("10:00")


def test_arguments_follow_their_names():
    minutes = pd.DataFrame(np.arange(25).reshape(5, 5), NAMES, NAMES)
    loads = pd.DataFrame({"kg": [0, 1, 2, 3, 4], "m3": [0, 4, 3, 2, 1]}, NAMES)
    plain = {"durations": minutes.values, "demand": loads.values, "prizes": loads.kg.values}
    expected = checked(capacity=[9, 7], **plain)
    larger = minutes.reindex(index=["more", *NAMES], columns=[*NAMES, "more"], fill_value=1)
    named = {"demand": loads[::-1], "prizes": loads.kg[::-1], "depot": "Yard"}
    for durations, capacity in [
        (minutes.iloc[::-1, [1, 0, 2, 3, 4]], {"m3": 7, "kg": 9}),
        (larger, pd.Series({"m3": 7, "kg": 9})),
    ]:
        assert same(checked(STOPS, durations=durations, capacity=capacity, **named), expected)


def test_arguments_of_a_batch_are_shared_listed_or_attributes():
    days = [
        {
            "windows": torch.tensor(HOURS) + day,
            "service": torch.tensor([0, 1, 2, 3, day]),
            "demand": torch.tensor([[0, 0]] + [[1, day]] * 4),
            "durations": torch.ones(5, 5) + day,
            "prizes": torch.arange(5) + day,
            "fleet": [Vehicle(capacity=(4, 4), count=1 + day), Vehicle()],
        }
        for day in range(2)
    ]
    expected = [checked(**day) for day in days]
    batch = Batch.from_data_list([Data(pos=torch.tensor(CROSS), **day) for day in days])
    listed = {name: [day[name] for day in days] for name in days[0]}
    for inputs, arguments in (batch, {}), ([CROSS] * 2, listed), (expected, {}):
        assert all(map(same, as_instances(TASK, inputs, arguments, Limits()), expected))
    assert all(same(x, expected[1]) for x in as_instances(TASK, batch, days[1], Limits()))
    day = Data(pos=torch.tensor(CROSS), demand=days[1]["demand"], service=2, speed=2.0)
    day.capacity = torch.tensor([3, 4])
    (found,) = as_instances(TASK, Batch.from_data_list([day]), {}, Limits())
    assert same(found, checked(demand=days[1]["demand"], capacity=(3, 4), service=2, speed=2))


@pytest.mark.parametrize(
    ("given", "kinds"),
    [
        ({"capacity": [5, 8, 5]}, [(2, 5, 0), (1, 8, 0)]),
        ({"capacity": [5, 5]}, [(2, 5, 0)]),
        ({"capacity": 5, "depot": [0, 1]}, [(5, 5, 0), (5, 5, 1)]),
        ({"capacity": 5, "depot": [1, 0, 1]}, [(2, 5, 1), (1, 5, 0)]),
        ({"capacity": [5, 8], "depot": ["mill", 0]}, [(1, 5, 1), (1, 8, 0)]),
        ({"fleet": [Vehicle(capacity=5), Vehicle(depot=0)], "depot": 1}, [(5, 5, 1), (5, INF, 0)]),
    ],
)
def test_lists_of_capacities_and_depots_are_a_fleet(given, kinds):
    instance = checked(STOPS, demand=[0, 0, 1, 1, 1], **given)
    fleet = deliveries_of(instance).fleet
    assert list(zip(fleet.count, fleet.capacity[:, 0], fleet.depot)) == kinds
    assert same(checked(instance), instance)
    assert deliveries_of(checked(instance, fleet=Vehicle(depot=0, end=None))).fleet.end == [OPEN]


def test_a_vehicle_is_frozen_and_ends_at_its_own_depot():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Vehicle().count = 2
    with pytest.raises(TypeError):
        Vehicle(2)
    moved = dataclasses.replace(Vehicle(shift="8:00-9:00"), depot=2)
    assert deliveries_of(checked(fleet=[moved], speed=99)).fleet.end == [2]
    assert {Vehicle(capacity=np.array([1, 2])), Vehicle(capacity=[1, 2], depot=0)} == {
        Vehicle(capacity=(1, 2))
    }


@pytest.mark.parametrize(
    "fields",
    [
        *({"count": bad} for bad in (0, 1.5, True)),
        *({"capacity": bad} for bad in (0, np.nan, [1, -1], [], "9")),
        *({"shift": bad} for bad in (8, (9, 8), (1, 2, 3), "22:00-02:00", ("8:00", 17))),
        *({"max_duration": bad} for bad in (0, "soon", None, (1, 2))),
        *({name: -1} for name in ("depot", "end", "rate", "fixed_cost", "max_distance")),
        {"rate": INF},
    ],
)
def test_a_bad_vehicle_names_its_field(fields):
    with pytest.raises((ValueError, TypeError), match=next(iter(fields))):
        Vehicle(**fields)


LOADS = {"demand": [0, 0, 1, 1, 1], "capacity": 5}
DEGREES = STOPS.set_axis(["lon", "lat"], axis=1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "needs demand"),
        ({"fleet": [Vehicle(capacity=3)]}, "needs demand"),
        ({"demand": LOADS["demand"], "windows": HOURS}, "needs capacity"),
        ({"windows": HOURS[1:]}, "each of the 5 rows"),
        ({"windows": np.transpose(HOURS)}, r"shape \[n, 2\], found \[2, 5\]"),
        ({"windows": [*TEXTS[1:], "8:00-9:00, 14:00-15:00"]}, "one window a row.* in row 4"),
        ({"windows": [*TEXTS[1:], "8:00-noon"]}, "found 'noon' in row 4"),
        ({"windows": TEXTS}, "clock times need travel times"),
        ({"windows": TEXTS, "fleet": Vehicle(shift=(8, 17))}, "plain numbers in shift"),
        ({"windows": HOURS, "service": datetime.timedelta(1)}, "clock times in service"),
        ({"windows": TEXTS, "speed": 40, "points": DEGREES}, "look like degrees"),
        ({"windows": HOURS, "metric": "haversine"}, "compared with kilometres"),
        ({"windows": HOURS, "speed": 0}, "speed must be"),
        ({"windows": HOURS, "speed": 1, "durations": np.ones((5, 5))}, "durations or speed"),
        ({"windows": HOURS, "durations": np.ones((4, 4))}, r"shape \[5, 5\]"),
        ({"windows": HOURS, "durations": -np.ones((5, 5))}, "durations must not be negative"),
        ({"windows": HOURS, "durations": np.tri(5)}, "one triangle"),
        ({"windows": HOURS, "service": [1, 2]}, "or be one time for all"),
        ({"windows": HOURS, "service": [0, 1, None, 1, 1]}, "no time for row 2"),
        ({"windows": HOURS, "service": -1}, "service must not be negative"),
        ({"windows": HOURS, "fleet": Vehicle(shift=(0, 400))}, "vehicle 0 has no time to drive"),
        ({"prizes": [0, 1, -1, 1, 1]}, "prizes must not be negative, found -1 in row 2"),
        ({"demand": np.outer(LOADS["demand"], [1, 1]), "capacity": 5}, "demand has 2 loads"),
        (LOADS | {"fleet": [Vehicle()]}, "takes the place of capacity"),
        (LOADS | {"depot": [0, 1], "vehicles": 3}, "how many each depot has; pass fleet="),
        (LOADS | {"depot": [0, 1], "capacity": [5, 6, 7]}, "which vehicle starts where"),
        ({"demand": LOADS["demand"], "fleet": Vehicle(end=2)}, "row 2, must have no demand"),
        (LOADS | {"points": Data(pos=CROSS, time_windows=HOURS)}, "name it windows"),
        ({"fleet": []}, "at least one"),
        ({"fleet": [{"count": 2}]}, "list of Vehicle, found dict"),
        ({"fleet": Vehicle(depot=5)}, "from 0 to 4"),
        ({"fleet": Vehicle(depot="barn"), "points": STOPS}, "'barn' is neither"),
    ],
)
def test_bad_arguments_name_their_cause(given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        checked(**given)


def test_too_many_kinds_are_refused():
    with pytest.raises(LimitError, match="1,000 kinds of vehicle, found 1,000,000"):
        checked(fleet=[Vehicle()] * 10**6)


def only(window):
    return [None, None, window, None, None]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"windows": only((9, 8))}, "closes at 8, before it opens at 9"),
        ({"windows": only((0, 19))}, "closes at 19, .* needs 20 .*unit of the coordinates"),
        ({"windows": only("0:00-0:30"), "speed": 30}, "00:30, .* 40 minutes .* 30 an hour"),
        ({"windows": only((70, 80)), "fleet": Vehicle(shift=(0, 89))}, "ends at 90 .* ends at 89"),
        ({"service": only(2), "fleet": Vehicle(max_duration=41)}, "at least 42, .* is 41"),
        ({"fleet": Vehicle(max_distance=35, depot=3, end=None, shift=(0, 22))}, "ends at 22.36"),
        ({"fleet": Vehicle(max_distance=44, depot=3)}, "44.72.* long, and max_distance is 44"),
        (
            {"demand": [0, 0, 9, 0, 0], "fleet": [Vehicle(capacity=5), Vehicle(capacity=8)]},
            "demand 9, which is above the capacity 8 of the largest",
        ),
    ],
)
def test_a_stop_that_cannot_be_served_is_an_error_unless_it_has_a_prize(given, message):
    given = given | {"service": [each or 0 for each in given.get("service", [0])]}
    with pytest.raises(Infeasible, match=rf"row 2 \('dock'\).*{message}"):
        checked(STOPS, **given)
    assert not planned(checked(STOPS, prizes=[0, 0, 5, 0, 0], **given), [[2]]).valid


def test_a_stop_that_only_a_way_round_reaches_is_not_refused():
    matrix = np.array([[0, 1, INF], [1, 0, 1], [1, 1, 0]])
    given = {"metric": "precomputed", "windows": [None, None, (0, 2)]}
    assert planned(checked(matrix, **given), [[1, 2]]).valid
    assert "row 0 to row 2 is forbidden" in planned(checked(matrix, **given), [[2, 1]]).problem
    with pytest.raises(Infeasible, match="needs 3 to get there"):
        checked(matrix, service=1, **given)
    line = {"metric": "EUC_2D", "windows": [None, None, (0, 20)]}
    assert planned(checked([[0, 0], [10.4, 0], [20.8, 0]], **line), [[1, 2]]).valid


def test_routes_without_vehicles_get_those_that_fit():
    fleet = [Vehicle(count=1, capacity=9), Vehicle(count=2, capacity=2, rate=2), Vehicle(depot=4)]
    fleet[2] = dataclasses.replace(fleet[2], fixed_cost=999)
    instance = checked(STOPS, demand=[0, 3, 1, 1, 0], fleet=fleet)
    first = planned(instance, [[2], [1], [3]])
    assert first.valid and first.vehicles.tolist() == [1, 0, 1]
    named = [["dock"], ["mill"], [], ["farm"]]
    for start in first, first.indices, first.to_dict(), named, [[0, 2, 0], [1.0], [3]]:
        assert planned(instance, start).indices.tolist() == first.indices.tolist()
    assert planned(instance, [[4, 1, 4]]).vehicles.tolist() == [2]
    assert planned(checked(instance, fleet=fleet[::-1]), first).vehicles.tolist() == [1, 2, 1]
    for start, message in ([[1, 7]], "lists 7"), ([[1, 0, 2]], "depot within"), ([["a"]], "'a'"):
        with pytest.raises(ValueError, match=message):
            planned(instance, start)


def test_long_routes_keep_their_digits():
    n = 20_001
    points, due = np.c_[np.arange(n) / 10, np.zeros(n)], np.arange(n) / 10
    instance = checked(points, windows=np.c_[due, [INF, *due[1:]]], fleet=Vehicle(end=None))
    routes = Routes(np.arange(1, n), np.array([10_000, *[10] * 1000]), np.zeros(1001, np.int64))
    plan = planned(instance, routes.indices(deliveries_of(instance).fleet))
    assert plan.valid and np.concatenate(plan.arrivals) == pytest.approx(due[1:], abs=1e-9)


def test_pictures_show_depots_open_ends_skipped_stops_and_days():
    fleet = [Vehicle(depot=0, end=None), Vehicle(depot=3)]
    given = {"windows": TEXTS, "service": 5, "speed": 30, "prizes": [0, INF, 1, 0, INF]}
    instance = checked(STOPS, fleet=fleet, **given)
    plan = planned(instance, {"routes": [[1, 4]], "vehicles": [0]})
    figure = Figure()
    lines = plan.plot(figure.add_subplot(211)).lines
    assert [line.get_xydata().tolist() for line in lines] == [
        CROSS[x].tolist() for x in ([0, 3], [4], [2])
    ]
    ax = plan.plot_schedule(figure.add_subplot(212))
    drawn = {
        x.get_label(): [line[:, 0].tolist() for line in x.get_segments()] for x in ax.collections
    }
    assert drawn["service"] == [[540, 545], [780, 785]] and drawn["window"][0] == [540, 600]
    assert drawn["travel"][0] == [480, 500] and drawn["waiting"][0] == [500, 540]
    figure.draw_without_rendering()
    assert [text.get_text() for text in ax.texts] == ["mill", NAMES[4]]
    assert "09:00" in [label.get_text() for label in ax.get_xticklabels()]
    assert planned(instance, []).plot_schedule(Figure().subplots()).get_title().endswith("valid")
