"""Deliveries in a file: CVRPLIB's `.vrp`, or a table or a matrix with a column of demands."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from diconet_geo import Task
from diconet_geo.data.tables import LOADS, WINDOWS, TableForm, in_row_order, names_of
from diconet_geo.io import ReadOptions, Record, parse_number
from diconet_geo.io.source import Source, format_of
from diconet_geo.io.tables import WEIGHTS, Sections

from ..tsp import explicit, is_explicit, read_points, refuse
from .vehicles import marked_depots

_UNSUPPORTED = ("a second load", "service times", "pickups", "optional stops", "a fleet")
DELIVERIES = TableForm(
    has_places=True,
    arguments={"demand": LOADS},
    refuses=(WINDOWS, *_UNSUPPORTED, "an order of visits"),
)
_KEYWORDS = ("CAPACITY", "VEHICLES", "DEMAND_SECTION", "DEPOT_SECTION", WEIGHTS)
_SOLOMON = re.compile(r"CUST\s*NO\b.*READY\s+TIME")


def read_deliveries(task: Task, path: Path, options: ReadOptions) -> Record:
    with Source.of(path, options) as source:
        if format_of(source).name == "tsplib":
            return _from_vrp(task, path, options, Sections(source))
        if _SOLOMON.search(source.opening):
            raise ValueError("cvrp does not support time windows: READY TIME, DUE DATE")
    record, given = read_points(task, path, options), options.arguments
    instance = record.instance
    if "demand" not in given and "demand" not in instance:
        raise ValueError("it has no column of demands; name it demand, beside the matrix")
    if "demand" in given:
        instance.demand = in_row_order(given["demand"], "demand", names_of(instance))
    if isinstance(given.get("depot"), int):
        instance.depot = record.element_of(given["depot"], "the depot")
    if "depot" not in instance:
        marked = marked_depots(instance, True)
        instance.depot = record.element_of(0, "the depot") if not marked else marked[0]
    if "demand" not in given:
        for row in instance.demand.isnan().nonzero()[:, 0].tolist():
            if row != instance.depot:
                raise ValueError(
                    f"data row {row + 1} has no demand, and is no depot; "
                    "mend it, or pass --skip-bad-rows"
                )
            instance.demand[row] = 0
    return record


def _from_vrp(task: Task, path: Path, options: ReadOptions, sections: Sections) -> Record:
    if "DEMAND_SECTION" not in sections.fields:
        raise ValueError("it has no DEMAND_SECTION; a tour with no loads is the task tsp")
    refuse(task, sections.conditions(("CVRP", "ACVRP", "VRP")), _KEYWORDS)
    if is_explicit(sections, options):
        record = explicit(sections)
    else:
        whole = replace(options, skip_bad_rows=False, arguments={**options.arguments, "demand": ()})
        whole.pipes.update(options.pipes)
        record = read_points(task, path, whole)
        del record.instance.row_names
        if record.ids is None:
            raise ValueError("two points have the same number")
    instance, size = record.instance, len(record.instance.x)
    row_of = {each: row for row, each in enumerate(record.ids or range(1, size + 1))}

    def row(line: int, word: str) -> int:
        if not word.isdecimal() or int(word) not in row_of:
            raise ValueError(f"line {line}: there is no node {word[:40]!r}")
        return row_of[int(word)]

    demand, cells = np.full(size, np.nan), [""] * size
    for line, given in sections.rows("DEMAND_SECTION"):
        if len(given) != 2 or not np.isnan(demand[own := row(line, given[0])]):
            raise ValueError(
                f"line {line}: expected another node and one demand, found {given[:8]}"
            )
        demand[own], cells[own] = _number(f"line {line}", given[1]), given[1]
    if (missing := np.flatnonzero(np.isnan(demand))).size:
        raise ValueError(f"DEMAND_SECTION has no line for node {list(row_of)[missing[0]]}")
    instance.demand = torch.from_numpy(demand)
    for name in {"CAPACITY", "VEHICLES"} & sections.fields.keys():
        instance[name.lower()] = _number(name, sections.fields[name])
    if "DEPOT_SECTION" in sections.fields:
        depots = sections.depots()
        if len(depots) != 1:
            raise ValueError(f"cvrp supports one depot, and DEPOT_SECTION lists {len(depots)}")
        instance.depot = row(*depots[0])
    rows = [[*old, new] for old, new in zip(record.rows or (), cells)]
    return replace(record, header=[*(record.header or ()), "demand"], rows=rows)


def _number(where: str, text: str) -> float:
    if (found := parse_number(text, ".")) is None:
        raise ValueError(f"{where}: expected a number, found {text[:40]!r}")
    return found
