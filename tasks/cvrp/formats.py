"""Deliveries in a file: VRPLIB as CVRPLIB and PyVRP write it, Solomon's layout, or a table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from diconet_geo import Task, Vehicle
from diconet_geo.data.fleets import UsualDepot
from diconet_geo.data.instances import replaced_by
from diconet_geo.data.row_names import RowNames
from diconet_geo.io import ReadOptions, Record, parse_number
from diconet_geo.io.source import Row, Source, format_of, warn
from diconet_geo.io.tables import WEIGHTS, Sections

from ..tsp import explicit, is_explicit, read_points
from .arguments import clock_times, take_demand
from .fleet_tables import take_tables
from .vehicles import Depots, limit_kinds, names_depot

#: The TYPEs that are read, and the legs behind their published costs where a file says EUC_2D.
_METRICS = dict.fromkeys(("CVRP", "ACVRP", "VRP", "DCVRP", "OVRP"), "EUC_2D")
_METRICS |= dict.fromkeys(("VRPTW", "CVRPTW", "PCVRPTW"), "DIMACS")
_METRICS |= dict.fromkeys(("MDVRP", "MDVRPTW", "HFVRP"), "euclidean")
#: The sections with a line for each node: their argument, and its number of values.
_OF_NODES = {
    "DEMAND_SECTION": ("demand", None),
    "TIME_WINDOW_SECTION": ("windows", 2),
    "SERVICE_TIME_SECTION": ("service", 1),
    "PRIZE_SECTION": ("prizes", 1),
}
#: The fields of `Vehicle`. Each has a keyword for all vehicles, or a section with a line for each.
_OF_VEHICLES = {
    "CAPACITY": "capacity",
    "VEHICLES_DEPOT": "depot",
    "VEHICLES_FIXED_COST": "fixed_cost",
    "VEHICLES_UNIT_DISTANCE_COST": "rate",
    "VEHICLES_MAX_DURATION": "max_duration",
    "VEHICLES_MAX_DISTANCE": "max_distance",
}
_KEYWORDS = {"VEHICLES", "DEPOT_SECTION", "SERVICE_TIME", "DISTANCE", WEIGHTS, *_OF_NODES}
_KEYWORDS |= {name + suffix for name in _OF_VEHICLES for suffix in ("", "_SECTION")}
#: What some of the other keywords ask for.
_UNSUPPORTED = {
    r"PICKUP|PDP|VRPSPD": "pickup-and-delivery pairs",
    r"BACKHAUL|VRPB": "backhauls",
    r"BREAK": "breaks",
    r"RELEASE": "release times",
    r"RELOAD|TRIP|MTVRP": "second trips",
}
_SOLOMON = re.compile(r"(?im)^[ \t]*CUST ?NO\.?[ \t]+X[^,;\n]*READY[ \t]+TIME[^,;\n]*$")
_SOLOMON_COLUMNS = ["id", "x", "y", "demand", "ready time", "due date", "service time"]
#: Li and Lim's layout: vehicles, capacity and speed, and then nine numbers for the depot.
_LI_AND_LIM = re.compile(r"\s*(\d+[ \t]+){2}\d+\s*\n\s*0([ \t]+\d+){6}([ \t]+0){2}\s*\n")


def read_deliveries(task: Task, path: Path, options: ReadOptions) -> Record:
    """Return a file's instance, in which the caller's arguments take the place of its own."""
    record, given = None, options.arguments
    with Source.of(path, options) as source:
        if format_of(source).name == "tsplib":
            record = _from_vrp(task, path, options, Sections(source))
        elif _LI_AND_LIM.match(source.opening):
            raise ValueError("cvrp does not support pickup-and-delivery pairs, as Li and Lim's")
        elif _SOLOMON.search(source.opening) and options.columns is None:
            record = _from_solomon(source)
    record = record or read_points(task, path, options)
    instance = record.instance
    for name in replaced_by(task, given):
        del instance[name]
    instance.update(dict(given))
    if "demand" not in instance and "capacity" in given:
        raise ValueError(
            "it has no column of demands; name it demand, list it last in --columns, "
            "or pass demand="
        )
    has_clock = "windows" not in given and isinstance(instance.get("windows"), pd.DataFrame)
    if (
        has_clock
        and given.keys() & {"capacity", "fleet"}
        and not given.keys() & {"speed", "durations"}
    ):
        warn(f"{clock_times(instance)} will need a speed, or durations")
    take_demand(instance)
    take_tables(task, instance, options)
    depots = Depots.of(instance, lambda row: record.element_of(row, "the depot"))
    if "fleet" in instance and record.kept is not None:
        instance.fleet = depots.fleet
    if names_depot(instance) or len(depots.marked) == 1:
        instance.depot = depots.usual if depots.usual[1:] else depots.usual[0]
    elif not depots.marked:
        instance.depot = UsualDepot()
    if "demand" in instance and "demand" not in given:
        instance.demand[depots.all] = instance.demand[depots.all].nan_to_num()
        for row in instance.demand.isnan().nonzero()[:1, 0].tolist():
            number = 1 + (record.kept[row] if record.kept else row)
            advice = ", or pass --skip-bad-rows" * (not options.skip_bad_rows)
            raise ValueError(f"data row {number} has no demand, and is no depot; mend it{advice}")
    return replace(record, depots=depots.all)


def _from_solomon(source: Source) -> Record:
    """Legs are exact lengths. The depot is the first row."""
    lines = [(number, cells) for number, cells in source.lines("#") if cells]
    texts = [" ".join(cells).upper() for _, cells in lines]
    top = next((place for place, text in enumerate(texts) if _SOLOMON.match(text)), 0)
    if not re.fullmatch(r".*DEMAND READY TIME DUE DATE SERVICE( TIME)?", texts[top]):
        raise ValueError(f"cvrp takes Solomon's seven columns, found {texts[top][:120]!r}")
    if not (body := lines[top + 1 :]):
        raise ValueError("it has a header but no rows")
    source.limits.enforce("elements", len(body))
    values = torch.from_numpy(_numbers(body, len(_SOLOMON_COLUMNS), ", ".join(_SOLOMON_COLUMNS)))
    instance = Data(x=values[:, 1:3], demand=values[:, 3], windows=values[:, 4:6])
    instance.service = values[:, 6]
    if fleet := re.search(r"NUMBER CAPACITY\n(\d+) (\S+)$", "\n".join(texts[:top]), re.M):
        instance.vehicles, instance.capacity = int(fleet[1]), _number("CAPACITY", fleet[2])
    elif any("CAPACITY" in text for text in texts[:top]):
        raise ValueError("expected the vehicles' number and capacity below NUMBER CAPACITY")
    rows = [cells for _, cells in body]
    return Record(instance, _SOLOMON_COLUMNS, rows, notes=["Solomon's layout"])


def _from_vrp(task: Task, path: Path, options: ReadOptions, sections: Sections) -> Record:
    fields = sections.fields
    if others := [name for name in sections.conditions(_METRICS) if name not in _KEYWORDS]:
        if "TYPE TSP" in others:
            raise ValueError("it has no DEMAND_SECTION; a tour with no loads is the task tsp")
        kinds = [kind for key, kind in _UNSUPPORTED.items() if re.search(key, str(others).upper())]
        meaning = f" ({', '.join(kinds)})" if kinds else ""
        raise ValueError(f"cvrp does not support {', '.join(others)}{meaning}")
    if not fields.keys() & {"DEMAND_SECTION", "TIME_WINDOW_SECTION", "PRIZE_SECTION"}:
        raise ValueError("it has no DEMAND_SECTION; a tour with no loads is the task tsp")
    kind = (fields.get("TYPE") or "CVRP").split()[0].upper()
    record = _places(task, path, options, sections, _METRICS[kind])
    instance, ids = record.instance, record.ids or range(1, len(record.instance.x) + 1)
    row_of = {each: row for row, each in enumerate(ids)}
    instance.row_names = RowNames.of_ids(ids, "node")

    header, columns = [*(record.header or ())], list[np.ndarray]()
    for section, (name, width) in _OF_NODES.items():
        if section in fields:
            values = _by_id(sections, section, row_of, "node", width)
            values = np.where(values == 0, np.inf, values) if name == "prizes" else values
            instance[name] = torch.from_numpy(values if values.shape[1] > 1 else values[:, 0])
            header += _titles(name, values.shape[1])
            columns += list(values.T)
    if "SERVICE_TIME" in fields:
        if "service" in instance:
            raise ValueError("it has both SERVICE_TIME and SERVICE_TIME_SECTION")
        instance.service = _number("SERVICE_TIME", fields["SERVICE_TIME"]) or None
    if "DEPOT_SECTION" in fields:
        depots = [*dict.fromkeys(_row(row_of, *each, "node") for each in sections.depots())]
        if not depots:
            raise ValueError("DEPOT_SECTION lists no depot")
        instance.depot = depots if depots[1:] else depots[0]
    if "fleet" not in options.arguments:
        _take_vehicles(instance, sections, row_of, kind == "OVRP", options.arguments)
    has_bounds = {"windows", "fleet"} & {*instance.keys(), *options.arguments}
    if "service" in instance and not has_bounds:
        warn("SERVICE_TIME changes no route, as nothing limits the time")
    cells = ([f"{value:.15g}" for value in column.tolist()] for column in columns)
    rows = [[*old, *new] for old, new in zip(record.rows or (), zip(*cells))]
    return replace(record, header=header, rows=rows)


def _places(
    task: Task, path: Path, options: ReadOptions, sections: Sections, metric: str
) -> Record:
    if is_explicit(sections, options):
        return explicit(sections)
    arguments = {"demand": (), **options.arguments}
    is_plane = sections.fields.get("EDGE_WEIGHT_TYPE", "").upper() == "EUC_2D"
    if is_chosen := is_plane and metric != "EUC_2D" and "metric" not in arguments:
        arguments["metric"] = metric
    whole = replace(options, skip_bad_rows=False, arguments=arguments)
    whole.pipes.update(options.pipes)
    record = read_points(task, path, whole)
    if record.ids is None:
        raise ValueError("two points have the same number")
    if not is_chosen:
        return record
    record.instance.metric = metric
    return replace(record, notes=[*record.notes, f"metric {metric}, as usual for its TYPE"])


def _titles(name: str, width: int) -> list[str]:
    """Return the names of an argument's columns in the output table."""
    if name == "windows":
        return ["open", "close"]
    return [f"{name}{i + 1}" for i in range(width)] if width > 1 else [name.removesuffix("s")]


def _take_vehicles(
    instance: Data,
    sections: Sections,
    row_of: Mapping[int, int],
    is_open: bool,
    given: Mapping[str, Any],
) -> None:
    """Set `capacity` and `vehicles`, or else a `fleet` in which equal vehicles are one kind."""
    fields, count = sections.fields, None
    if "VEHICLES" in fields:
        if not fields["VEHICLES"].lstrip("0").isdecimal():
            raise ValueError(f"VEHICLES must be a count, found {fields['VEHICLES'][:40]!r}")
        count = int(fields["VEHICLES"])
    shared: dict[str, Any] = {"end": None} if is_open else {}
    own: dict[str, list[Any]] = {}
    for key, field in _OF_VEHICLES.items():
        if key in fields and f"{key}_SECTION" in fields:
            raise ValueError(f"it has both {key} and {key}_SECTION")
        if key in fields:
            shared[field] = _one([_number(key, word) for word in fields[key].split() or [""]])
        elif (section := f"{key}_SECTION") in fields:
            lines = len(sections.rows(section))
            numbers = {i + 1: i for i in range(min(count or lines, lines + 1))}
            values = _by_id(sections, section, numbers, "vehicle", None if key == "CAPACITY" else 1)
            own[field], count = [_one(each) for each in values.tolist()], len(values)
    if limit := _number("DISTANCE", fields.get("DISTANCE", "0")):
        field = "max_duration" if "service" in instance else "max_distance"
        warn(f"DISTANCE is taken for {field}: it bounds a route's length plus its service times")
        shared[field] = min(limit, shared.get(field, limit))
    if not own and shared.keys() <= {"capacity"}:
        instance.capacity, instance.vehicles = shared.get("capacity"), count
        return
    if clashing := given.keys() & {"capacity", "vehicles", "depot"}:
        raise ValueError(f"it describes a fleet, so --{min(clashing)} does not apply; --fleet does")

    def vehicle(values: Sequence[Any], count: int | None) -> Vehicle:
        fields = shared | dict(zip(own, values))
        if "depot" in fields:
            fields["depot"] = _row(row_of, None, f"{fields['depot']}".removesuffix(".0"), "node")
            if fields["depot"] not in np.ravel(instance.get("depot", fields["depot"])):
                raise ValueError("a vehicle's depot is not in DEPOT_SECTION")
        try:
            return Vehicle(count=count, **fields)
        except TypeError as error:
            raise ValueError(str(error)) from None

    kinds: dict[tuple[Any, ...], list[int]] = {}
    for number, traits in enumerate(zip(*own.values()), 1):
        kinds.setdefault(traits, []).append(number)
    limit_kinds(len(kinds))
    listed = [vehicle(values, len(numbers)) for values, numbers in kinds.items()]
    instance.fleet = listed or [vehicle((), count)]
    if len(kinds) > 1:
        instance.vehicle_numbers = np.concatenate(list(kinds.values()))


def _one(values: list[float]) -> Any:
    return tuple(values) if values[1:] else values[0]


def _by_id(
    sections: Sections, name: str, row_of: Mapping[int, int], noun: str, width: int | None
) -> np.ndarray:
    """Return `[len(row_of), width]` from a section with a line for each node or vehicle."""
    if not (lines := sections.rows(name)):
        raise ValueError(f"{name} is empty")
    width = width or max(len(lines[0][1]) - 1, 1)
    expected = f"another {noun} and {width} value{'s' * (width > 1)} of {name}"
    values, found = _numbers(lines, 1 + width, expected), np.full((len(row_of), width), np.nan)
    for (line, cells), own in zip(lines, values):
        if not np.isnan(found[row := _row(row_of, line, cells[0], noun), 0]):
            raise ValueError(f"line {line}: expected {expected}, found {cells[:8]}")
        found[row] = own[1:]
    for row in np.flatnonzero(np.isnan(found[:, 0]))[:1].tolist():
        raise ValueError(f"{name} has no line for {noun} {list(row_of)[row]}")
    return found


def _row(row_of: Mapping[int, int], line: int | None, word: str, noun: str) -> int:
    if not word.isdecimal() or int(word) not in row_of:
        raise ValueError(f"{f'line {line}: ' * bool(line)}there is no {noun} {word[:40]!r}")
    return row_of[int(word)]


def _numbers(lines: Sequence[Row], width: int, expected: str) -> np.ndarray:
    for line, cells in lines:
        if len(cells) != width:
            raise ValueError(f"line {line}: expected {expected}, found {cells[:8]}")
    rows = [[_number(f"line {line}", cell) for cell in cells] for line, cells in lines]
    return np.array(rows, np.float64)


def _number(where: str, text: str) -> float:
    if (found := parse_number(text, ".")) is None:
        raise ValueError(f"{where}: expected a number, found {text[:40]!r}")
    return found
