"""From the arguments that a user gives to the checked `Deliveries` that the search gets."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from diconet_geo.arrays import as_matrix
from diconet_geo.data.fleets import OPEN, Deliveries, End, Fleet, Vehicle
from diconet_geo.data.row_names import in_row_order, is_unnamed, names_of, rows_named
from diconet_geo.data.tables import PRECOMPUTED, filled_matrix, frame_square
from diconet_geo.data.times import MINUTES_AN_HOUR, Clock, Times, as_times, as_windows, unit_of
from diconet_geo.limits import Infeasible

from ..tsp.distances import SPHERICAL
from .vehicles import Depots, name_of, usual_fleet

#: A load may pass the capacity by this share, so that 0.1 and 0.2 fit in 0.3. Whole ones may not.
#: Times and lengths have the same allowance.
_ROUNDING = 1e-9
#: The same where they came as float32.
_SINGLE_ROUNDING = 2.0**-22
#: A time that counts from long ago is known only to this share.
_DOUBLE_ROUNDING = 2.0**-44
#: Sums of whole numbers are exact up to this.
_EXACT = 2**53
#: The arguments that make it more than a tour, even with no loads.
_CONDITIONS = ("fleet", "windows", "prizes", "vehicles")
#: What other libraries call the arguments that would change the routes.
_OTHER_NAMES = {
    "windows": re.compile(r"(time_?)?windows?|tw(_\w+)?"),
    "service": re.compile(r"service_?(time|duration)s?"),
    "prizes": re.compile(r"prize"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Checked:
    """What a checked instance keeps: its `deliveries`, their `clock`, and the kinds of vehicle."""

    deliveries: Deliveries
    clock: Clock
    vehicles: Sequence[Vehicle]

    def __repr__(self) -> str:
        return "Checked()"


def checked(instance: Data) -> Checked:
    if "checked" not in instance:
        check_arguments(instance)
    return instance.checked


def deliveries_of(instance: Data) -> Deliveries:
    """Return an instance's arguments as arrays. They are made once, so they must not be changed."""
    return checked(instance).deliveries


def check_arguments(instance: Data) -> None:
    """Raise an error for an argument that makes no sense, or keep them all in `checked`.

    Plain numbers by row become float64 tensors. The instance may be checked again.
    """
    size = len(instance.x)
    for name, pattern in _OTHER_NAMES.items():
        for other in filter(pattern.fullmatch, () if name in instance else instance.keys()):
            raise ValueError(
                f"cvrp would ignore the attribute {other}; name it {name}, or remove it"
            )
    take_demand(instance)
    depots, loads = Depots.of(instance), load_names(instance)
    vehicles = _vehicles(instance, depots, loads)
    is_depot = np.zeros(size, bool)
    is_depot[depots.all] = True
    demand = _demand(instance, is_depot)
    capacity = np.array([_capacity(each, loads) for each in vehicles], np.float64)
    if "demand" not in instance and (
        np.isfinite(capacity).any() or not (depots.all[1:] or {*_CONDITIONS} & {*instance.keys()})
    ):
        raise TypeError(
            "cvrp needs demand: pass demand=, set it on the Data, or name a column demand"
        )

    times = given_times(instance)
    shifts = as_windows([each.shift or (None, None) for each in vehicles], "shift")
    longest = as_times([each.max_duration for each in vehicles], "max_duration")
    moments = {name: times[name] for name in times.keys() & {"windows"}} | {"shift": shifts}
    lengths = {name: own for name, own in times.items() if name != "windows"}
    clock = Clock.of(moments, lengths | {"max_duration": longest})
    numbers = {name: clock.numbers(own) for name, own in times.items()}
    for name in () if clock.is_used else numbers:
        instance[name] = torch.from_numpy(numbers[name])
    windows = _unbounded(numbers.get("windows", np.full((size, 2), np.nan)))

    def column(name: str) -> np.ndarray:
        return np.array([getattr(each, name) for each in vehicles], np.float64)

    depot = np.array([each.depot for each in vehicles], np.int64)
    ends = [each.depot if each.end is End.DEPOT else each.end for each in vehicles]
    end = np.array([OPEN if row is None else row for row in ends], np.int64)
    fleet = Fleet(
        count=np.array([min(each.count or size, size) for each in vehicles], np.int64),
        capacity=capacity,
        depot=depot,
        end=end,
        fixed_cost=column("fixed_cost"),
        rate=column("rate"),
        max_duration=clock.numbers(longest),
        max_distance=column("max_distance"),
        shift=_shifts(instance, _unbounded(clock.numbers(shifts)), windows, depot, end, clock),
    )
    service = _service(instance, numbers.get("service", np.zeros(1)), is_depot)
    durations = _durations(numbers["durations"]) if "durations" in numbers else None
    deliveries = Deliveries(
        fleet=fleet,
        is_depot=is_depot,
        demand=demand,
        windows=windows,
        service=service,
        prizes=_prizes(instance, is_depot),
        durations=durations,
        speed=_speed(instance, clock),
        load_rounding=_load_rounding(instance, demand, capacity),
        time_rounding=_time_rounding(fleet, windows, service, durations),
        length_rounding=_rounding(instance.x.numpy()[:2] if instance.metric == PRECOMPUTED else 0),
    )
    _check_travel_times(instance, deliveries, clock)
    instance.checked = Checked(deliveries, clock, vehicles)


def _by_row(instance: Data, name: str) -> Any:
    return in_row_order(instance[name], name, names_of(instance))


def _require_rows(instance: Data, name: str, found: int, besides: str = "") -> None:
    if found != len(instance.x):
        raise ValueError(
            f"{name} must have an entry for each of the {len(instance.x)} rows, {besides}"
            f"found {found}"
        )


def _refuse_negative(instance: Data, name: str, values: np.ndarray) -> None:
    for row, *_ in np.argwhere(values < 0)[:1]:
        raise ValueError(
            f"{name} must not be negative, found {values[row].min():.15g} in "
            f"{name_of(instance, row)}"
        )


# Loads.


def take_demand(instance: Data) -> None:
    """Make any `demand` a float64 tensor in the rows' order, and keep the names of its `loads`."""
    if "demand" not in instance:
        return
    if isinstance(instance.demand, pd.DataFrame) and instance.demand.shape[1] > 1:
        instance.loads = tuple(map(str, instance.demand.columns))
    kinds = getattr(instance.demand, "dtypes", getattr(instance.demand, "dtype", ""))
    if "float32" in str(kinds):
        instance.load_rounding = _SINGLE_ROUNDING
    demand = as_matrix(_by_row(instance, "demand"), "demand", missing=True).astype(np.float64)
    _require_rows(instance, "demand", len(demand), "with 0 for the depot, ")
    instance.demand = torch.from_numpy(demand if demand.shape[1] > 1 else demand[:, 0])


def load_names(instance: Data) -> Sequence[str]:
    """Return the name of each load, or an empty one."""
    count = instance.demand[0].numel() if "demand" in instance else 1
    return instance.get("loads", [""] * count)


def _demand(instance: Data, is_depot: np.ndarray) -> np.ndarray:
    if "demand" not in instance:
        return np.zeros((len(is_depot), 1))
    demand = instance.demand.numpy().reshape(len(is_depot), -1)
    demand[is_depot] = np.nan_to_num(demand[is_depot])
    as_matrix(demand, "demand")
    _refuse_negative(instance, "demand", demand)
    for row in np.flatnonzero(is_depot)[demand[is_depot].any(1)]:
        raise ValueError(
            f"the depot, {name_of(instance, row)}, must have no demand, found "
            f"{demand[row].max():.15g}; depot= or --depot names another row"
        )
    return demand


def _vehicles(instance: Data, depots: Depots, loads: Sequence[str]) -> list[Vehicle]:
    """Where `capacity` or `depot` lists several kinds, they become the instance's `fleet`."""
    if "fleet" in instance:
        if both := [name for name in ("capacity", "vehicles") if name in instance]:
            raise ValueError(f"a fleet takes the place of {both[0]}; give it in each Vehicle")
        return depots.fleet
    if "demand" in instance and "capacity" not in instance:
        raise TypeError("cvrp needs capacity: pass capacity= or fleet=, or set it on the Data")
    first, *others = vehicles = usual_fleet(instance, depots.usual, loads)
    if others:
        instance.fleet, instance.capacity, instance.vehicles = vehicles, None, None
        instance.depot = list(dict.fromkeys(depots.usual))
    else:
        instance.depot, instance.vehicles = first.depot, first.count
        instance.capacity = first.capacity if "capacity" in instance else None
    return vehicles


def _capacity(vehicle: Vehicle, loads: Sequence[str]) -> list[float]:
    sizes = np.ravel(np.array(vehicle.capacity, np.float64)).tolist()
    if sizes == [math.inf] or len(sizes) == len(loads):
        return sizes * (len(loads) // len(sizes))
    named = f" ({', '.join(loads)})" if loads[0] else ""
    raise ValueError(
        f"demand has {len(loads)} load{'s' * (len(loads) > 1)}{named}, and a capacity needs a "
        f"number for each, in that order, found {vehicle.capacity!r}"
        + "; --columns leaves a column out"
        * bool(named)
    )


def _rounding(*arrays: Any) -> float:
    """Fractions that float32 holds exactly, though they are long, have been float32."""
    for values in map(np.ravel, arrays):
        values = values[np.abs(values) < 2**24]
        if (values % 2.0**-10).any() and (values == values.astype(np.float32)).all():
            return _SINGLE_ROUNDING
    return _ROUNDING


def _load_rounding(instance: Data, demand: np.ndarray, capacity: np.ndarray) -> np.ndarray:
    is_exact = ((capacity < _EXACT) | np.isinf(capacity)).all(0) & (demand == demand.round()).all(0)
    return np.where(is_exact, 0, instance.get("load_rounding", _rounding(capacity)))


def _prizes(instance: Data, is_depot: np.ndarray) -> np.ndarray:
    """A stop whose prize is missing is required."""
    if "prizes" not in instance:
        return np.full(len(is_depot), np.inf)
    given = _by_row(instance, "prizes")
    if isinstance(given, list | tuple) or getattr(given, "dtype", None) == np.dtype(object):
        given = [math.inf if pd.isna(each) is True else each for each in np.atleast_1d(given)]
    is_one = isinstance(given, Real) or getattr(given, "shape", None) in ((), (1,))
    prizes = as_matrix(
        np.resize(given, len(is_depot)) if is_one else given, "prizes", 1, missing=True
    )
    _require_rows(instance, "prizes", len(prizes))
    prizes = np.where(np.isnan(prizes[:, 0]) | is_depot, np.inf, prizes[:, 0])
    _refuse_negative(instance, "prizes", prizes)
    instance.prizes = torch.from_numpy(prizes)
    return prizes


# Times.


def given_times(instance: Data) -> Mapping[str, Times]:
    """Return those of `windows`, `service` and `durations` that are given, in the rows' order."""
    size, found = len(instance.x), {}
    if "windows" in instance:
        if isinstance(pair := instance.windows, tuple | list) and (
            len(pair) == 2 and all(isinstance(each, pd.Series) for each in pair)
        ):
            instance.windows = pd.concat(pair, axis=1)
        found["windows"] = as_windows(_by_row(instance, "windows"), "windows")
        _require_rows(instance, "windows", len(found["windows"].values), "the depot included, ")
    if "service" in instance:
        unit = unit_of(getattr(instance.service, "name", None))
        found["service"] = as_times(_by_row(instance, "service"), "service", unit)
        if (values := found["service"].values).shape[1:] not in ((), (1,)):
            raise ValueError(f"service must be one time or [n], found {list(values.shape)}")
        if values.size != 1:
            _require_rows(instance, "service", len(values), "or be one time for all, ")
    if "durations" in instance:
        if "speed" in instance:
            raise ValueError("give durations or speed, found both")
        given = instance.durations
        if isinstance(given, pd.DataFrame):
            given = _in_order(instance, given)
        found["durations"] = as_times(given, "durations")
        if (shape := found["durations"].values.shape) != (size, size):
            raise ValueError(f"durations must have shape [{size}, {size}], found {list(shape)}")
    return found


def _in_order(instance: Data, matrix: pd.DataFrame) -> np.ndarray:
    """Return a matrix with both axes in the order of the rows, by any names that it has."""
    if matrix.shape[0] != matrix.shape[1]:
        columns, names = frame_square(matrix)
        matrix = matrix.iloc[:, columns].set_axis(names or matrix.index)
    elif {*map(str, matrix.columns)} == {*map(str, matrix.index)} and matrix.index.is_unique:
        matrix = matrix.set_axis(matrix.columns.map(str), axis=1)[matrix.index.map(str)]
    elif is_unnamed(matrix.index):
        matrix = matrix.set_axis(matrix.columns)
    order = _rows_in(instance, matrix.index)
    return matrix.to_numpy()[np.ix_(order, order)]


def _rows_in(instance: Data, names: pd.Index) -> Any:
    """Return where a matrix with these `names` has each row. It may have more places."""
    keys, size = names_of(instance), len(instance.x)
    if not is_unnamed(names):
        matches = (rows_named(key, names) for key in keys if key.is_unique and names.is_unique)
        orders = {tuple(rows) for rows in matches if None not in rows}
        if len(orders) > 1:
            raise ValueError(
                "the names in durations fit both the stops' numbers and their ids, in different "
                "orders; give both tables names that are not numbers"
            )
        if orders:
            return orders.pop()
        if list(map(str, names)) == [str(row + 1) for row in range(size)]:
            return range(size)
    return in_row_order(pd.Series(np.arange(len(names)), names), "durations", keys)


def _unbounded(windows: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(windows), [-np.inf, np.inf], windows)


def _shifts(
    instance: Data,
    shift: np.ndarray,
    windows: np.ndarray,
    depot: np.ndarray,
    end: np.ndarray,
    clock: Clock,
) -> np.ndarray:
    """Return the part of each shift in which its depots are open. With no start, it starts at 0."""
    bounds = np.stack([shift, windows[depot], windows[np.where(end == OPEN, depot, end)]])
    first, last = bounds[..., 0].max(0), bounds[..., 1].min(0)
    first[first == -np.inf] = 0
    for kind in np.flatnonzero((first > last) | np.isinf(first)):
        raise Infeasible(
            f"vehicle {kind} has no time to drive: by its shift and the window of its depot, "
            f"{name_of(instance, depot[kind])}, it may leave at {clock.moment(first[kind])}, "
            f"and must end by {clock.moment(last[kind])}"
        )
    return np.stack([first, last], 1)


def _service(instance: Data, given: np.ndarray, is_depot: np.ndarray) -> np.ndarray:
    given = np.broadcast_to(given.reshape(-1), is_depot.shape)
    service = np.where(is_depot, 0.0, given)
    for row in np.flatnonzero(~np.isfinite(service))[:1].tolist():
        raise ValueError(f"service has no time for {name_of(instance, row)}; 0 stands for none")
    _refuse_negative(instance, "service", service)
    if (given[is_depot] > 0).any() and (given != given[0]).any():
        advice = "for a time of loading, let its window open later"
        warnings.warn(f"a depot's service time is not used; {advice}", stacklevel=2)
    return service


def _durations(durations: np.ndarray) -> np.ndarray:
    np.fill_diagonal(durations, 0)
    try:
        durations = filled_matrix(durations)
    except ValueError as error:
        raise ValueError(str(error).replace("the matrix", "durations")) from None
    for a, b in np.argwhere(durations < 0)[:1]:
        found = f"{durations[a, b]:g} from row {a} to row {b}"
        raise ValueError(f"durations must not be negative, found {found}")
    if len(durations) > 2 and np.tril(durations).any() != np.triu(durations).any():
        raise ValueError(
            "one triangle of durations is all zeros; if the other stands for both ways, leave "
            "these cells empty, or pass durations + durations.T"
        )
    return durations


def _speed(instance: Data, clock: Clock) -> float:
    """With clock times, a speed is by the hour, as on a road sign."""
    if isinstance(speed := instance.get("speed", 1), bool) or not isinstance(speed, Real):
        raise TypeError(f"speed must be a number, found {speed!r:.60}")
    if not 0 < float(speed) < math.inf:
        raise ValueError(f"speed must be a finite number above 0, found {speed!r}")
    return float(speed) / (MINUTES_AN_HOUR if clock.is_used and "speed" in instance else 1)


def _time_rounding(
    fleet: Fleet, windows: np.ndarray, service: np.ndarray, durations: np.ndarray | None
) -> float:
    """The allowance goes by the usual times, as a huge bound may stand for none."""
    start = fleet.shift[:, 0].min()
    bounds = np.concatenate([windows[:, 1] - start, fleet.shift[:, 1] - start, fleet.max_duration])
    bounds = bounds[np.isfinite(bounds) & (bounds > 0)]
    if not len(bounds):
        return 0.0
    opens = windows[np.isfinite(windows[:, 0]), 0]
    usual = max(bounds.min(), np.median(opens) - start if len(opens) else 0)
    share = _rounding(windows, service, 0 if durations is None else durations[:2])
    return float(share * usual + _DOUBLE_ROUNDING * abs(start))


def clock_times(instance: Data) -> str:
    """Return the clock times in words, with the names of their columns."""
    names = [str(name) for name in getattr(instance.get("windows"), "columns", ()) if name]
    return f"the clock times in {' and '.join(names)}" if names else "clock times"


def _check_travel_times(instance: Data, deliveries: Deliveries, clock: Clock) -> None:
    """Times are not compared with kilometres or degrees, unless the user has been told."""
    if deliveries.durations is not None:
        is_cut = np.isinf(deliveries.durations)
        if instance.metric == PRECOMPUTED:
            is_cut &= np.isfinite(instance.x.numpy())
        if is_cut.any() and not deliveries.is_timed:
            raise ValueError(
                "durations forbids a leg by inf, but nothing limits the time; give the depot a "
                "window, or forbid the leg in a matrix of costs"
            )
        return
    is_in_degrees = "globe" in instance and instance.metric not in SPHERICAL
    if is_in_degrees and (clock.is_used or "speed" in instance):
        raise ValueError(
            "the points look like degrees, and travel times need kilometres: pass "
            '--metric haversine, or metric="haversine", and a speed; or pass durations'
        )
    if clock.is_used and "speed" not in instance:
        raise ValueError(
            f"{clock_times(instance)} need travel times: pass speed= or --speed, in units of "
            "distance an hour (60 if the legs' costs are minutes), or durations= or --durations, "
            "in minutes"
        )
    is_on_globe = is_in_degrees or instance.metric in SPHERICAL
    if is_on_globe and deliveries.is_timed and "speed" not in instance:
        raise ValueError(
            f"times would be compared with {'degrees' if is_in_degrees else 'kilometres'}; pass "
            f"{'--metric haversine and ' * is_in_degrees}speed= or --speed, the distance in a unit "
            "of time, or durations= or --durations"
        )
