"""Fleets in files: VRPLIB, Solomon's layout, tables of stops and of vehicles, and the output."""

import datetime
import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import quietly
from test_fleets import CROSS, HOURS, INF, TASK, checked, planned, same

from diconet_geo import Vehicle, read
from diconet_geo.io import ReadOptions
from diconet_geo.io.labels import Starts
from diconet_geo.io.output import Solved, render
from diconet_geo.reading import file_records
from diconet_geo.tasks.cvrp.arguments import deliveries_of

PUBLIC = Path(os.environ.get("DICONET_DATA", "data")) / "fleets"
VRP = (
    "NAME: cross\nTYPE: MDVRPTW\nEDGE_WEIGHT_TYPE: EUC_2D\nDIMENSION: 5\nVEHICLES: 4\n"
    "VEHICLES_MAX_DURATION: 90\nNODE_COORD_SECTION\n1 0 0\n2 0 10\n3 0 20\n4 10 0\n5 20 0\n"
    "DEMAND_SECTION\n1 0 0\n2 0 0\n3 1 2\n4 1 3\n5 1 4\nSERVICE_TIME: 5\n"
    "TIME_WINDOW_SECTION\n1 0 99\n2 0 99\n3 30 40\n4 0 99\n5 0 99\n"
    "PRIZE_SECTION\n1 0\n2 0\n3 0\n4 0\n5 7\nCAPACITY_SECTION\n1 2 9\n2 3 9\n3 2 9\n4 3 9\n"
    "VEHICLES_DEPOT_SECTION\n1 1\n2 2\n3 1\n4 2\nVEHICLES_FIXED_COST_SECTION\n1 0\n2 4\n3 0\n4 4\n"
    "VEHICLES_UNIT_DISTANCE_COST: 2\nDEPOT_SECTION\n1\n2\nEOF\n"
)
SOLOMON = (
    "C0\n\nVEHICLE\nNUMBER     CAPACITY\n  2         30\n\nCUSTOMER\nCUST NO.  XCOORD.   YCOORD."
    "    DEMAND   READY TIME  DUE DATE   SERVICE   TIME\n\n 0 0 0 0 0 99 0\n 1 1 1 10 5 9 3\n"
)
STOPS = (
    "name,x,y,kg,m3,open,close,service,prize\nyard,0,0,,,08:00,17:00,,\n"
    "mill,0,10,1,2.5,09:00,10:00,15,\ndock,0,20,2,1,,,15,4\nfarm,10,0,3,1,08:30,12:30,15,\n"
    "=shop,20,0,4,1,13:00,,15,\n"
)
VANS = (
    "type,count,capacity_volume,capacity (kg),depot,end,fixed cost,cost per km,max hours,shift\n"
    "van,2,4,5,yard,,$10,1.5,8,08:00-16:00\nbike,,2.5,4,0,open,$0,1,,\n"
)
FLEET = [
    Vehicle(count=2, capacity=(5, 4), fixed_cost=10, rate=1.5, max_duration=480, shift=(480, 960)),
    Vehicle(capacity=(4, 2.5), end=None),
]
DAY = {
    "demand": [[0, 0], [1, 2.5], [2, 1], [3, 1], [4, 1]],
    "windows": HOURS,
    "service": 15,
    "prizes": [INF, INF, 4, INF, INF],
    "speed": 0.5,
}


def opened(path, **options):
    return checked(read("cvrp", path, **options)[0])


def started(path, start, **options):
    """Return the routes in the file `start` as the command has them, with no search."""
    (record,) = file_records(TASK, path, ReadOptions(**options))
    if isinstance(start, Path):
        start = Starts(start, "stop", [(path, 0, record)]).answer(path, 0, record)
    return Solved(path, 0, record, planned(checked(record.instance), start), 0, True)


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="DICONET_DATA names no folder with fleets/")
@pytest.mark.parametrize(
    ("name", "cost"),
    [
        ("VRPTW/C1_10_2", 41337.8),
        ("PCVRPTW/C1_10_1", 24539.1),
        ("MDVRPTW/PR11A", 6655.548),
        ("HFVRP/X101-FSMFD", 3517024),
    ],
)
def test_published_routes_are_valid_at_their_published_cost(name, cost):
    best = PUBLIC / f"{name}.sol"
    found = started(best.with_suffix(".vrp"), best)
    assert found.solution.valid and found.solution.cost == pytest.approx(cost, rel=2e-6)
    routes = [route[::-1] for route in found.solution.routes]
    backward = {"routes": routes, "vehicles": found.solution.vehicles}
    assert planned(found.solution.instance, backward).valid == name.startswith("HF")
    lines = [render(best, [found], False).decode(), best.read_text()]
    ours, theirs = ([x.split(":")[1].split() for x in text.splitlines()[:-1]] for text in lines)
    assert sorted(ours) == sorted(theirs)


def test_pyvrps_dialect(file):
    alike = {"count": 2, "rate": 2, "max_duration": 90}
    fleet = [
        Vehicle(capacity=(2, 9), **alike),
        Vehicle(capacity=(3, 9), depot=1, fixed_cost=4, **alike),
    ]
    windows, demand = (
        [[0, 99]] * 2 + [[30, 40]] + [[0, 99]] * 2,
        [[0, 0]] * 2 + [[1, 2], [1, 3], [1, 4]],
    )
    given = {"windows": windows, "demand": demand, "service": 5, "prizes": [INF] * 4 + [7]}
    path = file(VRP, "a.vrp")
    assert same(opened(path), checked(fleet=fleet, **given))
    assert same(opened(path, fleet=fleet[1:]), checked(read("cvrp", path)[0], fleet=fleet[1:]))
    found = started(path, file("Route #1:\nRoute #3: 3\nRoute #4: 2\nCost: 1\n", "a.sol"))
    assert found.solution.vehicles.tolist() == [0, 1] and found.solution.cost == 40 + 44 + 7
    text = "Route #1: 3\nRoute #2: 2\nRoute #3:\nRoute #4:\nCost 91\n"
    assert render(Path("b.sol"), [found], False).decode() == text


@pytest.mark.parametrize(
    ("kind", "options", "leg"),
    [
        ("CVRP", {}, 22),
        ("VRPTW", {}, 22.3),
        ("PCVRPTW", {}, 22.3),
        ("HFVRP", {}, 500**0.5),
        ("VRPTW", {"metric": "CEIL_2D"}, 23),
    ],
)
def test_the_type_says_how_legs_are_rounded(kind, options, leg, file):
    instance = opened(file(VRP.replace("MDVRPTW", kind), "a.vrp"), **options)
    assert planned(instance, [[0, 2, 3]]).trips.legs[2] == pytest.approx(leg)


def test_solomons_layout_and_its_table(file):
    given = {"demand": [0, 10], "windows": [[0, 99], [5, 9]], "service": [0, 3], "capacity": 30}
    expected = checked([[0, 0], [1, 1]], vehicles=2, **given)
    table = "CUST NO.,XCOORD.,YCOORD.,DEMAND,READY TIME,DUE DATE,SERVICE TIME\n1,0,0,0,0,99,0\n"
    for found in (
        opened(file(SOLOMON, "a.txt")),
        opened(file(table + "2,1,1,10,5,9,3"), capacity=30),
    ):
        assert same(found, expected) and planned(found, [[1]]).cost == pytest.approx(8**0.5)


def test_limits_on_length_and_open_routes_of_cvrplib(file):
    text = "TYPE: OVRP\nDISTANCE: 25\nCAPACITY: 9\nNODE_COORD_SECTION\n1 0 0\n2 0 20\n{}"
    demand = "DEMAND_SECTION\n1 0\n2 1\n"
    with pytest.warns(UserWarning, match="DISTANCE is taken for max_distance"):
        assert planned(opened(file(text.format(demand), "a.vrp")), [[1]]).cost == 20
    with pytest.raises(ValueError, match=r"\(node 2\).* at least 26, and max_duration is 25"):
        quietly(opened, file(text.format(demand + "SERVICE_TIME: 6"), "a.vrp"))


def with_column(name, *cells):
    table = pd.read_csv(io.StringIO(STOPS))
    return table.assign(**{name: np.resize(cells, 5)}).to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VRP.replace("EOF", "PICKUP_AND_DELIVERY_SECTION\n1 0"), "SECTION .pickup-and-delivery"),
        (VRP.replace("EOF", "BACKHAUL_SECTION\n1 0"), "not support BACKHAUL_SECTION"),
        (VRP.replace("EOF", "RELEASE_TIME_SECTION\n1 0"), "release times"),
        (VRP.replace("EOF", "VEHICLES_RELOAD_DEPOT_SECTION\n1 1"), "second trips"),
        (VRP.replace("EOF", "BREAK_DURATION: 30"), "BREAK_DURATION .breaks"),
        (VRP.replace("EOF", "VEHICLES_ALLOWED_CLIENTS_SECTION\n1 3"), "ALLOWED_CLIENTS"),
        (VRP.replace("MDVRPTW", "PDPTW"), "TYPE PDPTW"),
        (VRP.replace("VEHICLES: 4", "VEHICLES: 5"), "CAPACITY_SECTION has no line for vehicle 5"),
        (VRP.replace("3 30 40", "3 30"), "line 23: expected another node and 2 values"),
        (VRP.replace("3 1\n4 2", "3 1\n4 3"), "not in DEPOT_SECTION"),
        ("25 200 1\n0 40 50 0 0 1236 0 0 0\n1 45 68 -10 912 967 90 11 0\n", "pickup-and-delivery"),
        (SOLOMON.replace(" 9 3", " 9"), "line 11: expected id, x, y"),
        (with_column("pickup_kg", 1), r"pickups: column 10 \(pickup_kg\)"),
        (with_column("type", "pickup", "delivery"), "not support pickups"),
        (with_column("break_start", "12:00"), "not support breaks"),
        (with_column("release_time", "12:00"), "not support release times"),
        (with_column("vehicle_type", "van"), "--fleet takes"),
        (with_column("appointment", "12:00"), "but not which end"),
        (with_column("latest", "12:00"), "each give windows"),
        (with_column("max weight", 5), "bounds a load"),
        (with_column("depot", "north", "south"), "column depot assigns them"),
        (STOPS.replace("15,\nd", "15,#N/A\nd"), "line 3, column 9"),
        (STOPS.replace("09:00", "09.00"), "write a time of day as 08:30"),
        (STOPS.replace("09:00", "9 o'clock"), "column open and close must be .* in row 1"),
        (STOPS.replace("prize", "optional").replace(",4\n", ",yes\n"), "need a column prize"),
    ],
)
def test_what_a_file_asks_for_is_honoured_or_refused_by_name(text, message, file):
    with pytest.raises(ValueError, match=message):
        read("cvrp", file(text, "a.txt"))


@pytest.mark.parametrize(
    "header",
    [
        "weight_kg,volume_m3,start_time,end_time,Service time (min),penalty",
        "Weight,Volume,Deliver after,Deliver before,duration,Prize",
        "load1,load2,twStart,twEnd,service_min,skip cost",
        "kg,m3,time_from,time_to,unloading time,prizes",
        "kg,m3,not_before,not_after,service,prize",
        "kg,m3,earliest,latest,service,prize",
    ],
)
def test_a_table_gives_its_arguments_under_ordinary_names(header, file):
    text = STOPS.replace("kg,m3,open,close,service,prize", header)
    frame, expected = pd.read_csv(io.StringIO(text)), checked(capacity=(9, 9), **DAY)
    others = {"capacity": (9, 9), "speed": 30}
    european = text.replace(",", ";").replace(".", ",")
    for found in checked(frame, **others), *(opened(file(x), **others) for x in (text, european)):
        assert same(found, expected)


def test_windows_in_one_column_a_workbook_and_beside_a_matrix(file, tmp_path):
    frame, others = pd.read_csv(io.StringIO(STOPS)), {"capacity": (9, 9), "speed": 30}
    expected = checked(capacity=(9, 9), **DAY)
    spans = frame.assign(Öffnung=frame.pop("open").fillna("") + "-" + frame.pop("close").fillna(""))
    assert same(opened(file(spans.to_csv()), **others), expected)
    times = np.array(
        [[datetime.time(*divmod(x, 60)) if abs(x) < INF else None for x in y] for y in HOURS]
    )
    frame.assign(opens=times[:, 0], closes=times[:, 1]).to_excel(tmp_path / "a.xlsx")
    assert same(opened(tmp_path / "a.xlsx", **others), expected)
    names = ["yard", "Open Market", "Weight St", "farm", "shop"]
    matrix = pd.DataFrame(np.hypot(*(CROSS[:, None] - CROSS).T), names, names)
    matrix = matrix.join(spans.set_axis(names).iloc[:, 3:])
    for given in matrix, read("cvrp", file(matrix.to_csv()), metric="precomputed")[0]:
        assert same(checked(given, metric="precomputed", **others), expected)


def test_windows_as_pairs_or_in_named_units(file):
    stops = pd.DataFrame(CROSS[:2], columns=["x", "y"])
    expected, pairs = checked(CROSS[:2], windows=HOURS[:2]), stops.assign(window=HOURS[:2])
    apart = stops.assign(start_min=[480, 540], end_min=[1020, 600])
    for found in checked(pairs), opened(file(pairs.to_csv())), checked(apart):
        assert same(found, expected)
    with pytest.raises(ValueError, match="different units"):
        checked(apart.assign(service_hours=0.25))


def test_arguments_and_columns_take_the_place_of_a_tables_own(file):
    frame, path = pd.read_csv(io.StringIO(STOPS)), file(STOPS)
    expected = checked(capacity=(9, 9), **DAY | {"service": 1})
    given = {"windows": HOURS, "service": 1, "speed": 0.5, "capacity": (9, 9)}
    assert same(opened(path, **given), expected)
    assert same(checked(frame, demand=frame[["kg", "m3"]], **given), expected)
    with pytest.raises(ValueError, match=r"load in column 5 \(m3\), besides demand="):
        checked(frame, demand=frame.kg, capacity=9)
    with pytest.raises(ValueError, match=r"2 loads \(kg, m3\)"):
        opened(path, capacity=9, speed=30)
    with pytest.warns(UserWarning, match=r"--columns leaves out 6 \(open\), 7 \(close\)"):
        assert deliveries_of(opened(path, columns="x,y,kg", capacity=9)).is_plain
    with pytest.raises(ValueError, match="clock times in open and close need travel times"):
        quietly(opened, path, capacity=(9, 9))
    with pytest.raises(ValueError, match="tsp does not support time windows"):
        read("tsp", path)


def test_a_fleets_table(file):
    expected, vans = checked(fleet=FLEET, **DAY), file(VANS, "vans.csv")
    european = file(VANS.replace(",", ";").replace(".", ","), "other.csv")
    apart = VANS.replace("shift", "start,finish time").replace("0-16", "0,16")[:-1] + ",\n"
    frame = pd.read_csv(io.StringIO(VANS.replace("$", "")))
    for fleet in vans, european, frame, file(apart, "apart.csv"):
        assert same(opened(file(STOPS), fleet=fleet, speed=30), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VANS.replace("shift", "break"), "fleet's column 'break'"),
        (VANS.replace("cost per km", "rate (per hour)"), "fleet's column 'rate .per hour"),
        (VANS.replace("max hours", "max stops"), "fleet's column 'max stops'"),
        (VANS.replace("van,2", "van,2.5"), "vans.csv: vehicle 0, in data row 1: count must be"),
        (VANS.replace("van,2,4", "van,2,"), "a capacity is missing"),
        (VANS.replace("van,2", "van,#N/A"), "count must be .*#N/A"),
        (VANS.replace("yard", "barn"), "'barn' is neither"),
        (VANS.replace("capacity_volume", "capacity_kg"), "which of the columns"),
        ("name,kg,m3\nAnn,5,5\nBob,5,5\n", "some rows of the fleet are alike"),
        ("1,2\n3,4\n", "needs rows under a header"),
        ("count\n" + "1\n" * 1001, "1,000 kinds"),
    ],
)
def test_a_bad_fleet_names_its_cause(text, message, file):
    with pytest.raises(ValueError, match=message):
        opened(file(STOPS), fleet=file(text, "vans.csv"), speed=30)


def test_a_number_names_the_depot_that_it_can(file):
    stops, vans = "id,x,y,demand\n1,0,0,0\n2,1,1,{}\n3,2,0,4\n", file("count,depot\n1,1\n", "v.csv")
    assert deliveries_of(opened(file(stops.format(4)), fleet=vans)).fleet.depot == [0]
    with pytest.raises(ValueError, match=r"may be row 0 \(id 1\) or row 1 \(id 2\)"):
        opened(file(stops.format(0)), fleet=vans)


def test_durations_from_a_file_follow_their_names(file):
    names = ["yard", "mill", "dock", "farm", "=shop"]
    minutes = pd.DataFrame(np.arange(25).reshape(5, 5) * (1 - np.eye(5)), names, names)
    expected = checked(capacity=(9, 9), **DAY | {"speed": None, "durations": minutes.values})
    for text in minutes.iloc[::-1, ::-1].to_csv(), minutes.to_csv(header=False, index=False):
        assert same(opened(file(STOPS), capacity=(9, 9), durations=file(text, "m.csv")), expected)


@pytest.mark.parametrize("suffix", [".csv", ".json", ".sol"])
def test_written_routes_keep_their_vehicles_and_skip_bad_rows(suffix, file):
    text = STOPS.replace("yard", "bad,?,0,1,1,,,1,\nyard")
    fleet = file(VANS.replace(",0,open", ",1,open"), "vans.csv")
    options = {"skip_bad_rows": True, "arguments": {"fleet": fleet, "speed": 30}}
    routes = {"routes": [[4], [3, 1]], "vehicles": [1, 0]}
    first = quietly(started, path := file(text), routes, **options)
    saved = file(render(Path(f"a{suffix}"), [first], False), f"a{suffix}")
    again = quietly(started, path, saved, **options).solution
    assert again.valid and again.cost == first.solution.cost and again.skipped.tolist() == [2]
    if suffix == ".json":
        found = json.loads(saved.read_text())
        assert (found["vehicles"], found["skipped"], found["arrivals"][0]) == ([1, 0], [3], [780])
    elif suffix == ".csv":
        header, *lines = saved.read_text().splitlines()
        assert header.endswith(",route,stop,vehicle,arrival") and lines[-1].startswith("'=shop")
        ends = [",".join(line.split(",")[-4:]) for line in lines]
        assert ends == [",,,", ",,,", "2,2,0,09:13", ",,,", "2,1,0,08:30", "1,1,1,13:00"]
        assert same(quietly(started, saved, [], **options).solution.instance, again.instance)


def test_the_command_plans_a_day_and_draws_it(cli, file, tmp_path):
    solve = "solve", "cvrp", file(STOPS), "--fleet", file(VANS, "vans.csv"), "--speed", 30
    plan, day = tmp_path / "plan.csv", tmp_path / "day.svg"
    status, out, _ = cli(*solve, "--service", "00:10", "--output", plan, "--plot-schedule", day)
    assert status == 0 and ", valid" in out and "waiting" in day.read_text()
    served = pd.read_csv(plan).dropna(subset="arrival").fillna({"open": "0", "close": "3"})
    assert {"mill", "farm", "'=shop"} <= {*served.name}
    assert served.arrival.between(served.open, served.close).all()
    assert "never overwritten" in cli(*solve, "--output", solve[4])[2]
    assert "is for routes" in cli("solve", "tsp", solve[2], "--plot-schedule", day)[2]
