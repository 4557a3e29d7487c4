"""The columns of a table of stops, under their ordinary names."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from diconet_geo.data.tables import (
    LOADS,
    REPLACED,
    VEHICLES,
    WINDOWS,
    Heading,
    TableForm,
    listed,
    plain,
    stacked,
    states,
    words,
)
from diconet_geo.data.times import as_times, as_windows, ends_of, unit_of

from .arguments import take_demand
from .vehicles import NO, ROLES, YES

LOAD = "|".join(LOADS) + r"|weights|mass|kg|lbs|m3|cbm|litres|liters|(load|demand)\d"
_UNIT = r"(s|secs?|seconds|mins?|minutes|h|hrs?|hours)"
#: What a column gives, by a pattern of the words of its name, joined by blanks.
_PATTERNS = {
    "service": (
        rf"(service|unloading|dwell|stop|handling) ?(times?|durations?|{_UNIT})|visit duration"
        rf"|^(service|duration( {_UNIT})?)$|time (at stop|on site)"
    ),
    "prizes": r"prizes?|^penalty$|(skip|drop) (cost|penalty)",
    "required": r"^(is )?(required|mandatory)$",
    "optional": r"^(is )?optional$",
    "demand": LOAD,
}
#: Beside the name of a load, these words make a column a remark on it, or else a bound.
_REMARKS, _BOUNDS = {"id", "code", "ref", "type", "unit", "class", "note"}, {"max", "limit"}
#: Words for the ends of a window. Those of the second pair count only if no other does.
_SIDES = (
    (
        r"(time|tw|window|slot)*(start|begin|from|open|opens|opening|early|earliest|ready)(time)?"
        r"|after|von|ab",
        r"(time|tw|window|slot)*(end|finish|to|close|closes|closing|late|latest|due)(time|date)?"
        r"|deadline|before|until|by|bis",
    ),
    ("min", "max"),
)
#: The argument that each role is a part of, where that is not its own name.
_ARGUMENT_OF = {"opens": "windows", "closes": "windows", "required": "prizes", "optional": "prizes"}
#: A time of day that would pass for a number.
_DISGUISED = re.compile(r"\s*0[1-9]\.?[0-5]\d\s*")
_UNSUPPORTED = (
    "pickups",
    "breaks",
    "release times",
    "second trips",
    VEHICLES,
    "an order of visits",
)


def has_name(pattern: str, name: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", " ".join(words(name))))


def side_of_window(name: str, cells: Sequence[str]) -> str | None:
    """Return whether a column gives whole "windows", or when they "opens" or "closes"."""
    for cell in filter(_DISGUISED.fullmatch, cells):
        raise ValueError(f"column {name} has {cell.strip()!r}; write a time of day as 08:30")
    pairs = [ends_of(cell) for cell in cells if re.match(r"\s*[\d(\[]", cell)]
    if 2 * sum(pair is not None for pair in pairs) > len(pairs):
        return "windows"
    for patterns in _SIDES:
        is_first, is_second = (has_name(pattern, name) for pattern in patterns)
        if is_first != is_second:
            return "opens" if is_first != has_name("not?", name) else "closes"
    return None if any(map(str.strip, cells)) else REPLACED


def _role(heading: Heading, column: int) -> str | None:
    """Return what a column gives, or `None` if nothing. One that is unclear is an error."""
    name, cells = heading.header[column] if heading.header else "", heading.cells[column]
    title = {*words(name)}
    if title & ROLES and {"pickup", "delivery"} <= {*map(plain, cells)}:
        raise ValueError(f"cvrp does not support pickups, and column {name} marks some")
    is_output = {"route", "stop"} <= {*(heading.header or ())} and "arrival" in title
    if any(states(kind, heading, column) for kind in _UNSUPPORTED):
        return None
    if is_output and title <= {"diconet", "arrival"}:
        return REPLACED
    role = next((role for role, pattern in _PATTERNS.items() if has_name(pattern, name)), None)
    shown, advice = listed([column], heading.header), "or leave it out with --columns"
    is_timed = states(WINDOWS, heading, column) or has_name(r"^(tw|window) .*", name)
    if is_timed or (title in ({"from"}, {"to"}) and column in heading.numeric):
        side = side_of_window(name, cells)
        if role == "service" and (side is None or title & {"min"}):
            return role
        if side is None:
            raise ValueError(
                f"column {shown} seems to bound time windows, but not which end; name it open or "
                f"close, write its cells as 08:00-12:00, {advice}"
            )
        return side
    if role == "demand" and title & _BOUNDS:
        raise ValueError(
            f"column {shown} bounds a load; --fleet takes capacities; remove it, {advice}"
        )
    return None if role == "demand" and title & _REMARKS else role


def find_arguments(
    heading: Heading, arguments: Mapping[str, Any], among: Sequence[int], is_asked: bool
) -> dict[str, list[int]]:
    """Return the columns of each role. Those that the caller's `arguments` give are `REPLACED`.

    Of columns that were asked for, the first two are coordinates, and the last is the demand
    unless it is known for something else. Where only coordinates were, the rest are found by name.
    """
    needs_demand = arguments.get("demand") is None
    others = sorted({*range(len(heading.cells))} - {*among})
    if is_asked and needs_demand and len(among) == 2:
        found = _roles(heading, arguments, others)
        _warn_of_left_out(heading, others, _UNSUPPORTED)
        return found
    found = _roles(heading, arguments, among[2:] if is_asked else among)
    unknown = [column for column in among if not any(column in own for own in found.values())]
    numeric = [column for column in unknown if column in heading.numeric]
    if needs_demand and "demand" not in found:
        if is_asked and len(unknown) > 2:
            found["demand"] = unknown[-1:]
        elif heading.header is None and len(numeric) > 2:
            found["demand"] = numeric[-1:]
    _warn_of_left_out(heading, others if is_asked else [], (WINDOWS, *_UNSUPPORTED))
    return found


def _roles(
    heading: Heading, arguments: Mapping[str, Any], among: Sequence[int]
) -> dict[str, list[int]]:
    header, found = heading.header, dict[str, list[int]]()
    given = {x for name in (*_PATTERNS, "windows") for x in _names_in(arguments.get(name))}
    for column in among:
        role = REPLACED if header and header[column] in given else _role(heading, column)
        if role is not None:
            found.setdefault(role, []).append(column)
    if (demand := arguments.get("demand")) is not None and (loads := found.get("demand")):
        is_own = header and {*_names_in(demand)} & {*header}
        if is_own or len(loads) > np.prod(np.shape(demand)[1:]):
            raise ValueError(
                f"the table has a load in column {listed(loads, header)}, besides demand=; pass "
                "all as demand, with a capacity for each, or leave it out with --columns"
            )
    for role in [x for x in found if arguments.get(_ARGUMENT_OF.get(x, x)) is not None]:
        found.setdefault(REPLACED, []).extend(found.pop(role))
    for role in found.keys() - {"demand", REPLACED}:
        if len(own := found[role] + found.get("windows", []) * (role in ("opens", "closes"))) > 1:
            raise ValueError(
                f"the columns {listed(own, header)} each give {_ARGUMENT_OF.get(role, role)}, and "
                "a stop has only one; choose with --columns"
            )
    return found


def _names_in(given: Any) -> list[str]:
    """Return the names of an argument's Series, which may be the table's own columns."""
    if isinstance(given, tuple | list):
        return [str(each.name) for each in given[:2] if isinstance(each, pd.Series)]
    if isinstance(given, pd.Series):
        return [str(given.name)]
    return list(map(str, given.columns)) if isinstance(given, pd.DataFrame) else []


def _warn_of_left_out(heading: Heading, columns: Sequence[int], kinds: Sequence[str]) -> None:
    if stated := [c for c in columns if any(states(kind, heading, c) for kind in kinds)]:
        left_out = listed(stated, heading.header)
        warnings.warn(f"--columns leaves out {left_out}, so the routes ignore it", stacklevel=2)


def take_arguments(instance: Data, columns: Mapping[str, pd.DataFrame]) -> None:
    """Give the instance the arguments that these columns of its table hold."""
    if (loads := columns.get("demand")) is not None:
        values = stacked(_with_gaps(loads), range(loads.shape[1]), "demand", missing=True)
        is_single = (loads.dtypes == np.float32).any()
        values = values.astype(np.float32 if is_single else np.float64)
        instance.demand = pd.DataFrame(values, loads.index, loads.columns)
        take_demand(instance)
    if "windows" in columns:
        instance.windows = _times(columns["windows"], as_windows)
    elif columns.keys() & {"opens", "closes"}:
        index = next(iter(columns.values())).index
        none = pd.DataFrame({"": np.nan}, index)
        ends = [columns.get(side, none).reset_index(drop=True) for side in ("opens", "closes")]
        instance.windows = _times(pd.concat(ends, axis=1).set_axis(index), as_windows)
    if "service" in columns:
        instance.service = _times(columns["service"].iloc[:, 0], as_times)
        _refuse_mixed_units(instance, columns)
    if columns.keys() & {"prizes", "required", "optional"}:
        instance.prizes = _prizes(columns)


def _with_gaps(columns: pd.DataFrame) -> pd.DataFrame:
    return columns.mask(columns.isin(["", "-"])) if columns.to_numpy().dtype == object else columns


def _times(given: pd.DataFrame | pd.Series, read: Any) -> Any:
    """Plain numbers become a tensor. Other times stay as they are, until all are known."""
    names = list(given.columns) if isinstance(given, pd.DataFrame) else [given.name]
    times = read(given.to_numpy(), f"column {' and '.join(filter(None, names))}")
    has_unit = isinstance(given, pd.Series) and unit_of(given.name) not in (None, 1)
    return given if times.has_clock or has_unit else torch.from_numpy(times.values)


def _refuse_mixed_units(instance: Data, columns: Mapping[str, pd.DataFrame]) -> None:
    names = [columns[role].columns[0] for role in ("opens", "closes", "service") if role in columns]
    are_numbers = isinstance(instance.get("windows"), torch.Tensor)
    if are_numbers and len({*map(unit_of, names)} - {None}) > 1:
        raise ValueError(
            f"the columns {', '.join(names)} are in different units; use one, or write the "
            "windows as 08:30"
        )


def _prizes(columns: Mapping[str, pd.DataFrame]) -> torch.Tensor:
    """A stop is required if its prize is empty, or if a column says so."""
    prizes = np.full(len(next(iter(columns.values()))), np.nan)
    if "prizes" in columns:
        prizes[:] = stacked(_with_gaps(columns["prizes"]), [0], "prizes", missing=True)[:, 0]
    for role in columns.keys() & {"required", "optional"}:
        name, cells = columns[role].columns[0], columns[role].iloc[:, 0]
        marks = np.array(["" if pd.isna(cell) else plain(str(cell)) for cell in cells])
        if strangers := {*marks.tolist()} - YES - NO:
            raise ValueError(f"column {name} must say yes or no, found {min(strangers)!r}")
        is_yes = np.isin(marks, [*YES])
        is_optional = is_yes if role == "optional" else ~is_yes & (marks != "")
        if "prizes" not in columns and is_optional[1:].any():
            raise ValueError(
                f"column {name} makes stops optional, and they need a column prize: the cost of "
                "leaving each out"
            )
        prizes[~is_yes if role == "optional" else is_yes] = np.inf
    return torch.from_numpy(np.where(np.isnan(prizes), np.inf, prizes))


DELIVERIES = TableForm(
    has_places=True,
    spellings=LOADS,
    find_arguments=find_arguments,
    take_arguments=take_arguments,
    refuses=_UNSUPPORTED,
)
