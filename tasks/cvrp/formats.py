"""Deliveries in a file: CVRPLIB's `.vrp`, or a table or a matrix with a column of demands."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from diconet_geo import Task
from diconet_geo.data.instances import PRECOMPUTED
from diconet_geo.data.schema import ADVICE, named
from diconet_geo.io import ReadOptions, Record, numbers, read_rows
from diconet_geo.io.columns import by_name, listed, plain, refuse_conditions, words
from diconet_geo.io.formats import format_of
from diconet_geo.io.matrices import read_matrix
from diconet_geo.io.source import Source
from diconet_geo.io.tsplib import WEIGHTS, Sections

from ..tsp import WINDOWS, explicit, is_explicit, reading, refuse

_DEMAND = ("demand", "demands", "load", "quantity", "qty", "weight", "parcels", "volume")
_KEYWORDS = ("CAPACITY", "VEHICLES", "DEMAND_SECTION", "DEPOT_SECTION", WEIGHTS)
#: Columns that would change the problem. With `--columns` they are left out.
_CONDITIONS = {"servicetime", "pickup", "pickups", "backhaul", "prize", "capacity", "vehicles"}
_CONDITIONS |= {"depot", "isdepot", *_DEMAND}
_SOLOMON = re.compile(r"CUST\s*NO\b.*READY\s+TIME")
_NO_DEMAND = "it has no column of demands; name it demand"


def read_deliveries(task: Task, path: Path, options: ReadOptions) -> Record:
    with Source.of(path, options) as source:
        if format_of(source).name == "tsplib":
            return _from_vrp(task, path, options, Sections(source))
        if _SOLOMON.search(source.opening):
            raise ValueError("cvrp does not support time windows: READY TIME, DUE DATE")
        if options.arguments.get("metric") != PRECOMPUTED:
            return _from_table(task, path, options)
        record, demand = read_matrix(source, _DEMAND)
    if demand is not None:
        record.instance.demand = torch.from_numpy(demand.copy())
    elif "demand" not in options.arguments:
        raise ValueError(f"{_NO_DEMAND}, and put it beside the matrix")
    return record


def _from_table(task: Task, path: Path, options: ReadOptions) -> Record:
    has_demand = "demand" not in options.arguments
    names = [*task.column_names, *[_DEMAND] * has_demand]
    seen = reading(task, width=None if options.columns else len(names), column_names=names)
    try:
        record = read_rows(seen, path, options)
    except ValueError as error:
        if has_demand and "cannot tell which" in str(error):
            raise ValueError(f"cvrp takes two coordinates and then a demand: {error}") from None
        raise
    header, instance = record.header or [], record.instance
    if windows := [i for i, name in enumerate(header) if _is_window(name)]:
        raise ValueError(f"cvrp does not support time windows: column {listed(windows, header)}")
    if options.columns is None:
        if has_demand and header and by_name(_DEMAND, record.columns[-1:]) is None:
            raise ValueError(f"{_NO_DEMAND}, or list it last in --columns")
        refuse_conditions(record, _CONDITIONS)
    if not has_demand:
        return record
    if instance.x.shape[1] < len(names):
        raise ValueError("--columns must list the coordinates and then the demand")
    instance.x, instance.demand = instance.x[:, :-1].contiguous(), instance.x[:, -1].contiguous()
    instance.globe = named(record.columns[:-1])
    if "metric" in options.arguments or "globe" not in instance:
        return record
    return replace(record, notes=[*record.notes, ADVICE])


def _is_window(name: str) -> bool:
    return plain(name) in WINDOWS or bool({"window", "tw", "earliest", "latest"} & {*words(name)})


def _from_vrp(task: Task, path: Path, options: ReadOptions, sections: Sections) -> Record:
    if "DEMAND_SECTION" not in sections.fields:
        raise ValueError("it has no DEMAND_SECTION; a tour with no loads is the task tsp")
    refuse(task, sections.conditions(("CVRP", "ACVRP", "VRP")), _KEYWORDS)
    if is_explicit(sections, options):
        record = explicit(sections)
    else:
        whole = replace(options, skip_bad_rows=False)
        whole.pipes.update(options.pipes)
        record = read_rows(reading(task, keywords=sections.conditions()), path, whole)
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
        depots = [(n, x) for n, given in sections.rows("DEPOT_SECTION") for x in given if x != "-1"]
        if len(depots) != 1:
            raise ValueError(f"cvrp supports one depot, and DEPOT_SECTION lists {len(depots)}")
        instance.depot = row(*depots[0])
    rows = [[*old, new] for old, new in zip(record.rows or (), cells)]
    return replace(record, header=[*(record.header or ()), "demand"], rows=rows)


def _number(where: str, text: str) -> float:
    if (found := numbers.parse(text, ".")) is None:
        raise ValueError(f"{where}: expected a number, found {text[:40]!r}")
    return found
