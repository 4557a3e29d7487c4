"""Which rows are depots, and the fleet that `capacity`, `depot` and `vehicles` stand for."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch_geometric.data import Data

from diconet_geo.data.fleets import End, UsualDepot, Vehicle
from diconet_geo.data.row_names import is_unnamed, names_of
from diconet_geo.data.tables import plain, words
from diconet_geo.limits import LimitError, whole_number

#: The search looks at every kind of vehicle, and an answer repeats a depot to tell them apart.
MOST_KINDS = 1000
#: Words of a column that says what each row is, and of its cells that mark a depot.
ROLES = {"type", "kind", "role", "category", "class"}
_DEPOTS = {"depot", "dépôt", "warehouse", "hub", "base", "garage", "dc", "origin", "start"}
_NAMED = re.compile(r"depot|dépôt|warehouse", re.I)
YES, NO = {"1", "10", "true", "yes", "y", "x"}, {"", "0", "00", "false", "no", "n", "nan", "none"}
#: Words of a column whose numbers name the rows.
_IDS = {"id", "no", "nr", "node", "number", "name", "code"}
#: What a number may gain or lose on its way through a table.
_PADDING = r"^0+(?=\d)|\.0$"
_USE_FLEET = "pass fleet=[Vehicle(count=, capacity=, depot=), ...], or --fleet"


def name_of(instance: Data, row: int) -> str:
    """Return a row in words, with the name or the id that its table gives it."""
    if (key := _best_key(instance)) is None:
        return f"row {row}"
    name = repr(str(key[row])[:40]) if key.dtype.kind == "O" else f"{key.name or 'id'} {key[row]}"
    return f"row {row} ({name})"


def label_of(instance: Data, row: int) -> str:
    """Return a row's name or id, or else its number."""
    return str(row if (key := _best_key(instance)) is None else key[row])[:20]


def _best_key(instance: Data) -> pd.Index | None:
    keys = [key for key in _naming_keys(instance) if key.is_unique]
    return min(keys, key=lambda key: key.dtype.kind != "O", default=None)


def _naming_keys(instance: Data) -> list[pd.Index]:
    index, *columns = names_of(instance) or [pd.RangeIndex(0)]
    named = [key for key in columns if key.dtype.kind == "O" or _IDS & {*words(str(key.name))}]
    return named if is_unnamed(index) else [index, *named]


class Depots(NamedTuple):
    """An instance's depots.

    Attributes:
        marked: the rows that its table marks.
        usual: those that `depot` gives, or else the marked ones, or else row 0 if it is needed.
        fleet: its vehicles, if it has a `fleet`, with rows for their depots and ends.
        all: the rows that are never served.
    """

    marked: list[int]
    usual: list[int]
    fleet: list[Vehicle]
    all: list[int]

    @classmethod
    def of(cls, instance: Data, element_of: Callable[[int], int] = int) -> "Depots":
        """Find an instance's depots. `element_of` gives its row for one that the user counted."""
        fleet = listed_fleet(instance.fleet) if "fleet" in instance else []
        needs_usual = not fleet or any(isinstance(each.depot, UsualDepot) for each in fleet)
        marked = marked_depots(instance, needs_usual)

        @cache
        def row_of(depot: int | str) -> int:
            if isinstance(depot, str):
                return _row_named(instance, depot, marked, element_of)
            return whole_number("depot", element_of(depot), 0, len(instance.x) - 1)

        given = instance.depot if names_depot(instance) else []
        given = list(given) if isinstance(given, list | tuple | range) else [given]
        given = [each.tolist() if hasattr(each, "tolist") else each for each in given]
        given = [row_of(x if isinstance(x, str) else whole_number("depot", x, 0)) for x in given]
        if marked and (strangers := {*given} - {*marked}):
            raise ValueError(
                f"depot is row {min(strangers)}, and the table marks row {marked[0]} as the depot"
            )
        usual = given or marked or ([row_of(0)] if needs_usual else [])
        names_any = not all(isinstance(each.depot, UsualDepot) for each in fleet)
        if fleet and needs_usual and len({*usual}) > 1 and (usual[0] or not names_any):
            raise ValueError(f"the rows {usual[:8]} are depots, so each vehicle must name its own")
        placed = []
        for each in fleet:
            depot = usual[0] if isinstance(each.depot, UsualDepot) else row_of(each.depot)
            end = each.end if isinstance(each.end, End | None) else row_of(each.end)
            placed.append(replace(each, depot=depot, end=end))
        own = {row for each in placed for row in (each.depot, each.end) if isinstance(row, int)}
        return cls(marked, usual, placed, sorted({*usual, *marked, *own}))


def names_depot(instance: Data) -> bool:
    return not isinstance(instance.get("depot"), UsualDepot | None)


def listed_fleet(fleet: Any) -> list[Vehicle]:
    """Return the argument `fleet` as a list."""
    listed = list(fleet) if isinstance(fleet, list | tuple | np.ndarray) else [fleet]
    limit_kinds(len(listed))
    if strangers := [each for each in listed if not isinstance(each, Vehicle)]:
        raise TypeError(f"fleet must be a list of Vehicle, found {type(strangers[0]).__name__}")
    if not listed:
        raise ValueError("fleet must have at least one Vehicle, found none")
    return listed


def limit_kinds(kinds: int) -> None:
    if kinds > MOST_KINDS:
        raise LimitError(
            f"a fleet may have {MOST_KINDS:,} kinds of vehicle, found {kinds:,}; "
            "give equal vehicles as one kind, with a count"
        )


def _is_idle(instance: Data, row: int) -> bool:
    return "demand" not in instance or not (instance.demand[row].numpy() > 0).any()


def _row_named(
    instance: Data, name: str, marked: list[int], element_of: Callable[[int], int]
) -> int:
    """Text that is a number may be an id or a row. It is the one that can be a depot."""
    text, found = re.sub(_PADDING, "", name.strip().casefold()), set[int]()
    for key in _naming_keys(instance):
        cells = key.astype(str).str.strip().str.casefold().str.replace(_PADDING, "", regex=True)
        found |= {*np.flatnonzero(cells == text).tolist()}
    if text.isdecimal():
        with suppress(ValueError):
            found |= {element_of(int(text))} & {*range(min(int(text) + 1, len(instance.x)))}
    if not found:
        raise ValueError(f"the depot {name!r} is neither the name nor the number of a row")
    found = found & {*marked} or {row for row in found if _is_idle(instance, row)} or found
    if len(found) > 1:
        one, other = (name_of(instance, row) for row in sorted(found)[:2])
        raise ValueError(f"the depot {name!r} may be {one} or {other}; give it a name of its own")
    return found.pop()


def marked_depots(instance: Data, must_know: bool) -> list[int]:
    """Return the rows that a table marks as depots: by a role, a flag, or else by their names."""
    by_role, by_name = set[int](), dict[int, str]()
    for key in instance.row_names.keys if "row_names" in instance else []:
        title, is_text = {*words(str(key.name))}, key.dtype.kind == "O"
        if "depot" in title or "isdepot" in title:
            cells = [plain(str(cell)) for cell in key]
            if {*cells} <= YES | NO:
                by_role |= {row for row, cell in enumerate(cells) if cell in YES}
            elif len({*cells} - NO) > 1 and not _names_its_depots(instance, cells):
                raise ValueError(
                    f"cvrp chooses each stop's depot, and column {key.name} assigns them; "
                    "remove it, or solve each depot's stops apart"
                )
            elif len({*cells} - NO) > 1:
                by_role |= {row for row, cell in enumerate(cells) if cell not in NO}
        elif is_text and title & ROLES:
            by_role |= {row for row, cell in enumerate(key) if _DEPOTS & {*words(str(cell))}}
        elif is_text:
            by_name |= {row: str(cell) for row, cell in enumerate(key) if _NAMED.search(str(cell))}
    if by_role or names_depot(instance):
        return sorted(by_role)
    # A customer may be called so too, but has a demand, or a name that starts otherwise.
    idle = sorted(row for row in by_name if _is_idle(instance, row))
    sure = [row for row in idle if not row or _NAMED.match(by_name[row].strip())]
    if len(idle) == 1 and not _is_idle(instance, 0):
        return idle
    is_alone = len(idle) == 1 and idle != [0] and not _NAMED.fullmatch(by_name[idle[0]].strip())
    if must_know and (doubtful := idle if is_alone else sorted({*idle} - {*sure})):
        raise ValueError(
            f"the depot may be row {0 if is_alone else idle[0]}, or {by_name[doubtful[-1]]!r} in "
            f"row {doubtful[-1]}, or both; say which with depot= or --depot"
        )
    return sure


def _names_its_depots(instance: Data, cells: Sequence[str]) -> bool:
    """Return whether a column is filled only in rows with no demand."""
    filled = (row for row, cell in enumerate(cells) if cell not in NO)
    return "demand" in instance and all(_is_idle(instance, row) for row in filled)


def usual_fleet(instance: Data, depots: list[int], loads: Sequence[str]) -> list[Vehicle]:
    """Return the vehicles of `capacity`, `vehicles` and the `depots`.

    A list of capacities, or of depots with repeats, has an entry for each vehicle. Equal vehicles
    become one kind.
    """
    count = whole_number("vehicles", instance.vehicles, 1) if "vehicles" in instance else None
    sizes = _capacities(instance.get("capacity", math.inf), loads)
    if len(sizes) == 1 and len({*depots}) == len(depots):
        if len(depots) > 1 and count is not None:
            raise ValueError(f"vehicles={count} does not say how many each depot has; {_USE_FLEET}")
        limit_kinds(len(depots))
        return [Vehicle(count=count, capacity=sizes[0], depot=depot) for depot in depots]
    listed = max(len(sizes), len(depots))
    if {len(sizes), len(depots)} - {1, listed} or (depots[1:] and not names_depot(instance)):
        raise ValueError(
            f"there are {len(sizes)} capacities and {len(depots)} depots, and it is unclear which "
            f"vehicle starts where; {_USE_FLEET}"
        )
    if count not in (None, listed):
        name = "capacity" if sizes[1:] else "depot"
        raise ValueError(f"{name} lists {listed} vehicles, not {count}; {_USE_FLEET}")
    kinds = Counter(zip(sizes * (listed // len(sizes)), depots * (listed // len(depots))))
    limit_kinds(len(kinds))
    return [Vehicle(count=n, capacity=size, depot=depot) for (size, depot), n in kinds.items()]


def _capacities(given: Any, loads: Sequence[str]) -> list[Any]:
    """Return one capacity for all vehicles, or one for each. With several loads it is a tuple."""
    if isinstance(given, Mapping) or (isinstance(given, pd.Series) and loads[1:] and loads[0]):
        if sorted(map(str, keys := list(dict(given)))) == sorted(loads):
            given = [given[key] for key in sorted(keys, key=lambda key: loads.index(str(key)))]
        elif not (isinstance(given, pd.Series) and is_unnamed(given.index)):
            raise ValueError(f"capacity names the loads {keys}, and demand has {list(loads)}")
    given = given.tolist() if hasattr(given, "tolist") else given
    is_nested = isinstance(given, list | tuple) and any(map(np.ndim, given))
    is_listed = is_nested or (isinstance(given, list | tuple) and given and len(loads) == 1)
    sizes = [tuple(x) if np.ndim(x) else x for x in (given if is_listed else [given])]
    return [x[0] if isinstance(x, tuple) and len(x) == 1 else x for x in sizes]
