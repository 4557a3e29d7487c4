"""Arguments that are tables of their own: a fleet, with a row for each kind, and `durations`."""

import math
import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch_geometric.data import Data

from diconet_geo import Task, Vehicle
from diconet_geo.data.row_names import names_of
from diconet_geo.data.tables import PRECOMPUTED, REPLACED, frame_heading, plain
from diconet_geo.data.times import as_windows, unit_of
from diconet_geo.io import ReadOptions, read_rows
from diconet_geo.io.parsing import find_layout, parse_table
from diconet_geo.io.source import Source, is_number
from diconet_geo.io.tables import cell_at, read_table
from diconet_geo.limits import LimitError

from .arguments import given_times, load_names, take_demand
from .columns import LOAD, has_name, side_of_window
from .vehicles import NO, YES, limit_kinds

_VEHICLE = r"(vehicle|van|truck)"
_PLACE = r"( (depot|location|place|node))?( (id|name|row))?"
#: The field of `Vehicle` that a column gives, by a pattern of the words of its name.
_FIELDS = {
    "count": (
        rf"^(({_VEHICLE} )?count|n|qty|quantity|units|fleet size|how many"
        rf"|(num|number|no|n)( of)? ({_VEHICLE}s|available)|number|available|{_VEHICLE}s)$"
    ),
    "fixed_cost": r"fixed|fixedcost|(day|daily) (cost|rate)|per (day|use|route|vehicle)",
    "rate": (
        r"^rate$|(per|rate|cost) (km|kilometre|kilometer|mi|mile|distance|unit)"
        r"|(distance|variable|km|mile) (cost|rate)"
    ),
    "max_duration": (
        r"max(imum)? ?((route|shift|work|working) )?(duration|time|hours?|h|min|minutes)"
        r"|^duration|shift (length|duration)"
    ),
    "max_distance": r"max(imum)? ?(route )?(distance|km|miles)|^range",
    "capacity": rf"capacity\d?|cap|payload|{LOAD}",
    "depot": rf"^(depot|start|home|base|origin){_PLACE}$",
    "end": rf"^(end|finish|destination|return to){_PLACE}$",
    "shift": (
        r"shifts?|hours|availab(le|ility)|windows?|tw|earliest|latest|(start|end|finish) time"
        r"|^(opens?|closes?|from|to|until)$"
    ),
}
_UNSUPPORTED = r"breaks?|lunch|rest|reloads?|trips?|skills?|speed|overtime|hourly|per (h|hr|hour)"
_LABELS = rf"^{_VEHICLE}$|id|no|nr|name|type|kind|label|model|plate|code|unnamed|index|notes?"
#: Words that name the same load.
_SAME_LOADS = (
    {"weight", "weights", "mass", "kg", "lbs", "payload"},
    {"volume", "m3", "cbm", "litres", "liters"},
)
_NO_LIMIT = {"unlimited", "any", "nolimit", "∞", "inf", "infinity"}
_BLANKS = {"", "-", "none", "null"}
_OPEN = {"open", "none", "any", "anywhere", "no", "last", "laststop"}
_KNOWN = "count, capacity, depot, end, fixed_cost, rate, max_duration, max_distance and shift"


def take_tables(task: Task, instance: Data, options: ReadOptions) -> None:
    """Read any `durations` and `fleet` that name files, and make a fleet's table a list."""
    own = ReadOptions(
        decimal=options.decimal, limits=options.limits, arguments={"metric": PRECOMPUTED}
    )
    readers: dict[str, Callable[[Path], Any]] = {
        "durations": lambda path: _read_durations(task, path, own),
        "fleet": lambda path: vehicles_in(_read_fleet(path, own), instance),
    }
    for name, read in readers.items():
        if isinstance(path := instance.get(name), str | os.PathLike):
            if not Path(path).exists():
                raise FileNotFoundError(f"there is no file {path}, for {name}")
            try:
                instance[name] = read(Path(path))
            except ValueError as error:
                kind = LimitError if isinstance(error, LimitError) else ValueError
                raise kind(f"{path}: {error}") from None
    if isinstance(instance.get("fleet"), pd.DataFrame):
        instance.fleet = vehicles_in(instance.fleet, instance)


def _read_durations(task: Task, path: Path, options: ReadOptions) -> Any:
    matrix = read_rows(task, path, options).instance
    if not (keys := names_of(matrix)[1:]):
        return matrix.x
    names = keys[-1].astype(str).rename(None)
    return pd.DataFrame(matrix.x.numpy(), names, names)


def _field(name: str) -> str | None:
    return next((field for field, pattern in _FIELDS.items() if has_name(pattern, name)), None)


def _read_fleet(path: Path, options: ReadOptions) -> pd.DataFrame:
    def score(row: list[str], place: int) -> int:
        return 0 if any(map(is_number, row)) else sum(_field(cell) is not None for cell in row)

    def no_limit(place: int, column: int, row: list[str]) -> float | None:
        cell = cell_at(row, column)
        return np.inf if _is_unlimited(cell) else np.nan if _is_empty(cell) else None

    with Source.of(path, options) as source:
        layout = find_layout(table := read_table(source), None, score)
        if not (layout.header and layout.body):
            raise ValueError(f"a fleet needs rows under a header, with columns among {_KNOWN}")
        header = [name.strip() for name in layout.header]
        for column, name in enumerate(header):  # before 08.30 becomes a number
            if _field(name) == "shift":
                side_of_window(name, layout.cells(column))
        texts = [c for c, name in enumerate(header) if _field(name) in ("depot", "end", None)]
        amounts = [c for c in layout.worded if _field(header[c]) in ("fixed_cost", "rate")]
        numeric = [column for column in (*layout.numeric, *amounts) if column not in texts]
        frame, _ = parse_table(table, layout, options, numeric, (), no_limit, "mend it")
    return frame.iloc[:, : len(header)].set_axis(header, axis=1)


def _is_unlimited(cell: Any) -> bool:
    return str(cell).lower().replace(" ", "") in _NO_LIMIT


def _is_empty(cell: Any) -> bool:
    return pd.isna(cell) is True or _is_unlimited(cell) or str(cell).strip().lower() in _BLANKS


def vehicles_in(frame: pd.DataFrame, instance: Data) -> list[Vehicle]:
    """Return a vehicle for each row of a table. An empty cell leaves the default."""
    limit_kinds(len(frame))
    if not frame.size:
        raise ValueError("the fleet has no rows")
    take_demand(instance)
    columns, names = _fleet_columns(frame), list(map(str, frame.columns))
    sizes = _by_load(columns.pop("capacity", []), names, load_names(instance))
    vehicles = []
    for number, row in enumerate(frame.to_numpy(object).tolist()):
        cells = {field: row[own[0]] for field, own in columns.items()}
        try:
            vehicles.append(_vehicle(cells, [row[column] for column in sizes]))
        except (TypeError, ValueError) as error:
            raise ValueError(f"vehicle {number}, in data row {number + 1}: {error}") from None
    if "count" not in columns:
        advice = "each row is a kind of vehicle, and a column count says how many there are"
        if len({*vehicles}) < len(vehicles):
            raise ValueError(f"some rows of the fleet are alike; {advice}")
        warnings.warn(f"the fleet has no limit on its vehicles: {advice}", stacklevel=2)
    unit = unit_of(names[columns["max_duration"][0]]) if "max_duration" in columns else None
    return _in_minutes(vehicles, unit, instance) if unit else vehicles


def _fleet_columns(frame: pd.DataFrame) -> dict[str, list[int]]:
    """Return the columns of each field. Any other must be a label."""
    heading, found = frame_heading(frame), dict[str, list[int]]()
    names = [name.strip() for name in heading.header or ()]
    # Beside a column `depot`, the numbers of `start` and `end` are times.
    has_times = {"depot", "start"} <= {*map(plain, names)}
    for column, (name, cells) in enumerate(zip(names, heading.cells)):
        field, filled = _field(name), [cell for cell in cells if not _is_empty(cell)]
        is_clock = bool(filled) and all(re.search(r"\d:\d\d", cell) for cell in filled)
        is_time = has_times and plain(name) in ("start", "end") and all(map(is_number, filled))
        if field in ("count", "depot", "end") and (is_clock or is_time):
            field = "shift"
        if field == "shift":
            field = side_of_window(name, cells)
        is_flag = bool(filled) and {*map(plain, filled)} <= YES | NO
        is_label = not (is_clock or is_flag or any(map(is_number, filled)))
        is_label = is_label or not name or has_name(_LABELS, name)
        is_known = not has_name(_UNSUPPORTED, re.sub(r"\W", " ", name))
        if filled and not (is_known and (field or (is_label and not _field(name)))):
            raise ValueError(
                f"cvrp does not support the fleet's column {name!r}, only {_KNOWN}; "
                "rename it, or remove it"
            )
        if (
            plain(name) == "number"
            and cells[2:]
            and cells == [str(i + 1) for i in range(len(cells))]
        ):
            raise ValueError("column number may count the rows; name it count, or id")
        if field and field != REPLACED and is_known:
            found.setdefault(field, []).append(column)
    for field, own in found.items():
        if len(own := own + found.get("windows", []) * (field in ("opens", "closes"))) > 1 and (
            field != "capacity"
        ):
            raise ValueError(f"the columns {[names[c] for c in own]} say the same; keep one")
    if not found:
        raise ValueError(f"a fleet needs columns among {_KNOWN}, found {names[:8]}")
    return found


def _by_load(columns: list[int], names: Sequence[str], loads: Sequence[str]) -> list[int]:
    """Return the columns of capacities in the order of the loads, by the words that they share."""
    if len(columns) != len(loads) or not loads[0]:
        return columns

    def terms(name: str) -> set[str]:
        own = {*re.findall(r"m3|[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())}
        return own.union(*(same for same in _SAME_LOADS if same & own))

    shared = [[c for c in columns if terms(names[c]) & terms(load)] for load in loads]
    spare = [column for column in columns if not any(column in own for own in shared)]
    found = [column for own in shared for column in own or spare]
    if sorted(found) != columns or not all(len(own or spare) == 1 for own in shared):
        raise ValueError(
            f"cannot tell which of the columns {[names[c] for c in columns]} bounds which of the "
            f"loads {list(loads)}; name them as in capacity_{loads[0]}"
        )
    return found


def _number(cell: Any) -> Any:
    if isinstance(cell, str) and re.fullmatch(r"\s*[-+]?\d+\.?\d*\s*", cell):
        cell = float(cell)
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _vehicle(cells: dict[str, Any], sizes: list[Any]) -> Vehicle:
    is_open = plain(str(cells.get("end"))) in _OPEN and isinstance(cells.get("end"), str)
    given = {field: _number(cell) for field, cell in cells.items() if not _is_empty(cell)}
    given |= {field: str(given[field]).strip() for field in given.keys() & {"depot", "end"}}
    if is_open:
        given["end"] = None
    if given.keys() & {"windows", "opens", "closes"}:
        ends = given.pop("opens", None), given.pop("closes", None)
        given["shift"] = given.pop("windows", ends)
    if any(_is_empty(size) and not _is_unlimited(size) for size in sizes):
        raise ValueError("a capacity is missing; inf stands for no limit")
    if capacity := [math.inf if _is_empty(size) else _number(size) for size in sizes]:
        given["capacity"] = capacity if capacity[1:] else capacity[0]
    return Vehicle(**given)


def _in_minutes(vehicles: list[Vehicle], unit: float, instance: Data) -> list[Vehicle]:
    """Beside clock times, the numbers of a column such as `max_hours` become minutes."""
    shifts = as_windows([each.shift or (None, None) for each in vehicles], "shift")
    if not any(times.has_clock for times in (shifts, *given_times(instance).values())):
        return vehicles
    return [
        replace(each, max_duration=each.max_duration * unit)
        if isinstance(each.max_duration, int | float)
        else each
        for each in vehicles
    ]
