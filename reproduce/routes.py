"""Routes and fleets, racing PyVRP and Clarke and Wright's rule."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch_geometric.data import Data

from diconet_geo import DiCoNet, Limits
from diconet_geo.base.seeding import Stream
from diconet_geo.data.fleets import Routes
from diconet_geo.data.instances import as_instances
from diconet_geo.tasks.cvrp import CVRP
from diconet_geo.tasks.cvrp.arguments import deliveries_of
from diconet_geo.tasks.cvrp.classical import clarke_wright
from diconet_geo.tasks.cvrp.samples import uniform, with_windows
from diconet_geo.tasks.tsp.distances import lengths

from .hand_set import variant
from .harness import (
    Case,
    Column,
    Comparison,
    Lab,
    Method,
    Runs,
    Trial,
    benchmark,
    checked,
    classical,
    joined,
    mean,
    solver,
)
from .processes import isolated, peak_megabytes
from .races import gap_column, pyvrp, seconds_column

_TASK = CVRP()
#: The nearest customers among which Clarke and Wright's rule looks, in the largest instances.
_NEIGHBOURS = 18
#: The folders of files with fleets, what they hold, and their costs over the published ones.
_FOLDERS = {
    "VRPTW": ("time windows", 1),
    "PCVRPTW": ("windows and prizes", 1),
    "MDVRPTW": ("windows, depots and shifts", 1),
    "HFVRP": ("mixed fleets", 100),
}
#: PyVRP takes whole numbers. As its own reader does, it gets tenths of DIMACS's legs, and
#: thousandths of exact ones.
_TENTHS, _THOUSANDTHS = 10, 1000
#: Generated days lie in a square of this side, as the public files about do.
_SIDE = 500
_UNBOUNDED = np.iinfo(np.int64).max


def _pyvrp_problem(instance: Data) -> Any:
    """Return an instance of points with closed routes. Times are rounded so that none is late."""
    import pyvrp

    given, rows = deliveries_of(instance), np.arange(len(instance.x))
    scale, fleet = _TENTHS if instance.metric == "DIMACS" else _THOUSANDTHS, given.fleet

    def down(value: float) -> int:
        return int(scale * value + 1e-6) if np.isfinite(value) else _UNBOUNDED

    def up(values: Any) -> Any:
        return np.ceil(scale * np.maximum(values, 0) - 1e-6).astype(np.int64).tolist()

    def hours(window: np.ndarray) -> dict[str, Any]:
        return {"tw_early": up(window[0]), "tw_late": down(window[1])}

    depots, legs = (
        rows[given.is_depot].tolist(),
        lengths(instance, *np.meshgrid(rows, rows, indexing="ij")),
    )
    clients = [
        pyvrp.Client(
            row,
            delivery=up(given.demand[row]),
            service_duration=up(given.service[row]),
            prize=up(np.nan_to_num(given.prizes[row], posinf=0)),
            required=bool(np.isinf(given.prizes[row])),
            **hours(given.windows[row]),
        )
        for row in rows[~given.is_depot].tolist()
    ]
    vehicles = [
        pyvrp.VehicleType(
            int(fleet.count[kind]),
            [down(each) for each in fleet.capacity[kind]],
            depots.index(fleet.depot[kind]),
            depots.index(fleet.end[kind]),
            fixed_cost=up(fleet.fixed_cost[kind]),
            shift_duration=down(fleet.max_duration[kind]),
            unit_distance_cost=round(fleet.rate[kind]),
            **hours(fleet.shift[kind]),
        )
        for kind in range(len(fleet.count))
    ]
    places = [pyvrp.Location(*xy) for xy in instance.x.tolist()]
    matrices: tuple[Any, Any] = (
        [np.rint(scale * legs).astype(np.int64)],
        [np.array(up(legs / given.speed))],
    )
    return pyvrp.ProblemData(places, clients, [*map(pyvrp.Depot, depots)], vehicles, *matrices)


def _pyvrp_for_fleets(name: str) -> Method:
    """Return PyVRP with all of a fleet's conditions. Its clock starts after its matrices."""

    def run(trial: Trial) -> float:
        import pyvrp

        stop, given = pyvrp.stop.MaxRuntime(trial.seconds), deliveries_of(trial.instance)
        found = pyvrp.solve(trial.ready, stop, trial.seed, collect_stats=False).best.routes()
        listed = [[visit.idx for visit in route if visit.is_client()] for route in found]
        stops = np.flatnonzero(~given.is_depot)[[stop for route in listed for stop in route]]
        sizes, kinds = np.array([*map(len, listed)]), np.array([r.vehicle_type() for r in found])
        return checked(_TASK, trial.instance, Routes(stops, sizes, kinds).indices(given.fleet))

    return Method(name, run, lambda trial: _pyvrp_problem(trial.instance))


def _checked(instances: list[Data]) -> list[Data]:
    return list(as_instances(_TASK, instances, {}, Limits()))


def _controls(lab: Lab, model: DiCoNet, **fields: Any) -> list[Method]:
    return [
        solver("hand-set", variant(model, by_length=True), **fields),
        solver("untrained", lab.untrained("cvrp"), **fields),
    ]


def _valid_gap(header: str, method: str) -> Column:
    """Return the mean gap of a method's valid answers. The table says if they are not all."""

    def figure(runs: Runs) -> float:
        ratios = runs.ratio[runs["valid"] > 0]
        return 100 * (ratios.mean() - 1) if len(ratios) else np.nan

    return Column(header, figure, ".2f", method=method)


@benchmark(needs=["pyvrp"])
def fleets(lab: Lab) -> Iterator[Comparison]:
    """Public files with windows, prizes, depots and mixed fleets: % above the best known"""
    model, cases = lab.default("cvrp"), []
    for folder, (title, factor) in _FOLDERS.items():
        files = lab.files("cvrp", "fleets", f"{folder}/*")
        case = joined(f"{title}, {{}} files, 10 s", files, seconds=10)
        cases.append(
            replace(
                case, instances=_checked([*case.instances]), references=factor * case.references
            )
        )
    cases.append(replace(cases[0], name=cases[0].name.replace("10 s", "60 s"), seconds=60))
    controls = _controls(lab, model, only=[case.name for case in cases[:-1]])
    methods = [solver("DiCoNet", model), *controls, _pyvrp_for_fleets("PyVRP")]
    columns = [_valid_gap(each.name, each.name) for each in methods]
    columns.append(Column("our longest call, s", lambda runs: runs["seconds"].max(), ".2f"))
    for case in cases:
        yield Comparison([case], methods, columns, "cases", warm_up=Case("", _days(lab, 30, 1)))


def _days(lab: Lab, size: int, count: int) -> list[Data]:
    """Return generated days with windows."""
    days = lab.draw(f"windows {size}", count, with_windows, size + 1)
    for day in days:
        day.pos, day.windows, day.service = (_SIDE * x for x in (day.pos, day.windows, day.service))
    return _checked(days)


@benchmark(needs=["pyvrp"])
def fleets_learning(lab: Lab) -> Iterator[Comparison]:
    """Generated days with windows, one second each: % above the hand-set rule, day by day"""
    model, days = lab.default("cvrp"), _days(lab, lab.size(1000), 40)
    methods = [solver("DiCoNet", model), *_controls(lab, model), _pyvrp_for_fleets("PyVRP")]

    def figure(runs: Runs) -> Any:
        return mean(100 * (runs.ratio[runs["valid"] > 0] - 1))

    columns = [
        Column(each.name, figure, ".2f", method=each.name)
        for each in methods
        if each.name != "hand-set"
    ]
    case = Case(f"{len(days)} days of {lab.size(1000):,} stops", days, "hand-set", seconds=1)
    yield Comparison([case], methods, columns, "cases", warm_up=Case("", _days(lab, 30, 1)))


def x_files(lab: Lab, **fields: Any) -> Case:
    files = sorted(lab.files("cvrp", "routing", "X-*"), key=lambda case: case.name)
    return joined("{} X files", files, **fields)


@benchmark(needs=["pyvrp"])
def routes_x(lab: Lab) -> Iterator[Comparison]:
    """Routes of the X files: in the time of our default solve, and in half a minute"""
    model = lab.default("cvrp")
    ours, theirs = solver("DiCoNet", model), pyvrp("PyVRP", model, as_long_as="DiCoNet")
    brief = [ours, *_controls(lab, model, as_long_as="DiCoNet"), theirs]
    columns = [seconds_column("seconds a file"), *(gap_column(m.name, m.name) for m in brief)]
    for case, methods in (
        (replace(x_files(lab), name="the default solve"), brief),
        (replace(x_files(lab, seconds=30), name="half a minute"), [ours, theirs]),
    ):
        yield Comparison([case], methods, columns, "cases")


def _generated(size: int, stops: int) -> list[Data]:
    return _checked([uniform(size + 1, Stream.EVALUATION.rng(0, size), stops=stops)])


def _working_day(size: int) -> list[Data]:
    """Return uniform stops of ten minutes each, with windows of two hours from 08:00 to 18:00.

    Times are in minutes, and crossing the square takes an hour.
    """
    day = uniform(size + 1, rng := Stream.EVALUATION.rng(1, size), stops=20)
    opens = 60.0 * rng.integers(8, 17, size + 1)
    day.windows, day.service, day.speed = np.stack([opens, opens + 120], 1), 10, 1 / 60
    day.windows[0] = 7 * 60, 19 * 60
    return _checked([day])


def _alone(lab: Lab, case: Case, peer: str | None) -> list[Any]:
    """Return a case's row. Our peak memory is read before any peer has run on it."""
    model, is_timed = lab.default("cvrp"), case.seconds is not None
    savings = clarke_wright if is_timed else partial(clarke_wright, neighbours=_NEIGHBOURS)
    methods = [solver("DiCoNet", model), classical("savings", _TASK, savings)]
    if peer == "PyVRP":
        methods.append(pyvrp("PyVRP", model))
    elif peer == "hand-set":
        methods[1] = solver(peer, variant(model, by_length=True), as_long_as="DiCoNet")
    if is_timed:
        columns = [gap_column("DiCoNet"), gap_column("Clarke and Wright", "savings")]
        columns.append(gap_column("PyVRP", "PyVRP"))
    else:
        columns = [seconds_column("seconds", style=".1f"), gap_column("% above the other")]
        columns.append(seconds_column("its seconds", methods[1].name, ".1f"))
    columns.append(Column("peak MB", lambda runs: runs["MB"][0, 0], ".0f"))
    small = Case("", _days(lab, 30, 1) if peer == "hand-set" else _generated(30, 5))
    race = Comparison([case], methods, columns, "cases", warm_up=small)
    race = replace(race, details=lambda _: {"MB": peak_megabytes(lab.device)})
    return list(race.table(race.measure(lab)))


@benchmark(needs=["pyvrp"])
def routes_large(lab: Lab) -> Iterator[Any]:
    """Routes of the Belgian files, and long routes, in two minutes"""
    size = lab.size(5000)
    long = Case(f"{size:,} generated, routes of 100 stops", _generated(size, 100), "savings")
    for case in *sorted(lab.files("cvrp", "routing", "[A-W]*1.vrp"), key=lambda c: c.name), long:
        if lab.wants(case.name):
            peer = "PyVRP" if case is long else None
            yield from isolated(_alone, lab, replace(case, seconds=120), peer)


@benchmark()
def routes_scaling(lab: Lab) -> Iterator[Any]:
    """The default solve of many stops, beside Clarke and Wright or the hand-set rule"""
    for size in map(lab.size, (100_000, 1_000_000)):
        if lab.wants(name := f"{size:,} with loads, beside Clarke and Wright"):
            yield from isolated(_alone, lab, Case(name, _generated(size, 20), "savings"), None)
    for size in map(lab.size, (10_000, 100_000)):
        if lab.wants(name := f"{size:,} with windows, beside the hand-set rule"):
            yield from isolated(_alone, lab, Case(name, _working_day(size), "hand-set"), "hand-set")
