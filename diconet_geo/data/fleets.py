"""What routes must respect, as arrays over the input's rows, and the form of their answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..limits import whole_number
from .times import Clock, as_times, as_windows, ends_of

#: The `end` of a vehicle whose route stops at its last stop.
OPEN = -1


class UsualDepot(int):
    """The depot where none is named: row 0, unless the instance has another."""


class End(Enum):
    """The `end` of a vehicle that names none."""

    DEPOT = "depot"

    def __repr__(self) -> str:
        return self.value


_USUAL_DEPOT = UsualDepot()


@dataclass(frozen=True, kw_only=True)
class Vehicle:
    """One kind of vehicle, for `fleet=` of the task `cvrp`. Each vehicle drives one route at most.

    Attributes:
        count: how many there are; `None` for as many as are needed.
        capacity: one number, or one for each column of `demand`.
        depot: the row at which it starts, or that row's name. By default the row that a table
            marks as its depot, or else row 0.
        end: where it ends; by default at its depot. With `None` it ends at its last stop.
        fixed_cost: paid if it is used.
        rate: the cost of a unit of distance.
        max_duration: the most time from its departure to its end. It may start late to keep to it.
        max_distance: the most that its legs may add up to.
        shift: its earliest departure and its latest end.
    """

    count: int | None = None
    capacity: float | Sequence[float] = math.inf
    depot: int | str = _USUAL_DEPOT
    end: int | str | End | None = End.DEPOT
    fixed_cost: float = 0
    rate: float = 1
    max_duration: Any = math.inf
    max_distance: float = math.inf
    shift: Any = None

    def __post_init__(self) -> None:
        own = vars(self)
        for name in own.keys() - {"max_duration", "shift"}:
            own[name] = own[name].tolist() if hasattr(own[name], "tolist") else own[name]
        if self.count is not None:
            whole_number("count", self.count, 1)
        if isinstance(self.capacity, list | tuple) and self.capacity:
            own["capacity"] = tuple(_amount("each capacity", each) for each in self.capacity)
        else:
            _amount("capacity", self.capacity, may_be_zero=False)
        if not isinstance(self.depot, str):
            whole_number("depot", self.depot, 0)
        if not isinstance(self.end, str | End | None):
            whole_number("end", self.end, 0)
        for name in ("fixed_cost", "rate"):
            if math.isinf(_amount(name, own[name])):
                raise ValueError(f"{name} must be finite, found {own[name]!r}")
        _amount("max_distance", self.max_distance, may_be_zero=False)
        longest = as_times(self.max_duration, "max_duration").values
        if longest.ndim or not longest > 0:
            raise ValueError(f"max_duration must be a time above 0, found {self.max_duration!r}")
        if self.shift is not None:
            own["shift"] = _shift(self.shift)


def _amount(name: str, value: Any, may_be_zero: bool = True) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, found {value!r:.60}")
    if not (float(value) > 0 or (may_be_zero and value == 0)):
        expected = "0 or more" if may_be_zero else "above 0"
        raise ValueError(f"{name} must be a number {expected}, found {value!r}")
    return float(value)


def _shift(given: Any) -> tuple[Any, Any]:
    if (ends := ends_of(given)) is None:
        raise ValueError(f"shift must be two times, such as (480, 960), found {given!r:.60}")
    times = as_windows([ends], "shift")
    start, end = Clock.of({"shift": times}, {}).numbers(times)[0]
    if start > end or start == math.inf or end == -math.inf:
        advice = "; 02:00 on the next day is 26:00" * times.has_clock
        raise ValueError(f"shift must not end before it starts, found {given!r}{advice}")
    first, last = (end.item() if isinstance(end, np.floating | np.int64) else end for end in ends)
    return first, last


class Fleet(NamedTuple):
    """`v` kinds of vehicle, in the order in which they were given. Real numbers are float64.

    Attributes:
        count: `[v]` int64; the number of rows where there is no limit.
        capacity: `[v, c]`, perhaps `inf`.
        depot, end: `[v]` int64 rows; an `end` may be `OPEN`.
        fixed_cost, rate, max_duration, max_distance: `[v]`.
        shift: `[v, 2]`, the earliest departure and the latest end, within the depots' windows.
            The first is finite. An open route ends when its last service does.
    """

    count: np.ndarray  # type: ignore[assignment]
    capacity: np.ndarray
    depot: np.ndarray
    end: np.ndarray
    fixed_cost: np.ndarray
    rate: np.ndarray
    max_duration: np.ndarray
    max_distance: np.ndarray
    shift: np.ndarray

    def marks(self) -> np.ndarray:
        """Return `[v]`: each kind's rank among those of its depot, from 1."""
        order = self.depot.argsort(kind="stable")
        marks, depots = np.empty_like(order), self.depot[order]
        marks[order] = np.arange(1, len(order) + 1) - depots.searchsorted(depots)
        return marks


class Deliveries(NamedTuple):
    """The `n` rows of a routing instance, in the user's units. Real numbers are float64.

    Attributes:
        is_depot: `[n]`. A depot is never served, even if no vehicle starts or ends there.
        demand: `[n, c]`, 0 at depots.
        windows: `[n, 2]`, when service may begin; `-inf` and `inf` where there is no bound.
        service: `[n]`, 0 at depots.
        prizes: `[n]`, the cost of leaving a row out; `inf` requires it.
        durations: `[n, n]` travel times, or `None` if they are the legs' costs over `speed`.
        load_rounding: `[c]`, the share by which a load may pass its capacity.
        time_rounding: how late a time may be, and by how much a duration may pass its bound.
        length_rounding: the share by which a route may pass `max_distance`.
    """

    fleet: Fleet
    is_depot: np.ndarray
    demand: np.ndarray
    windows: np.ndarray
    service: np.ndarray
    prizes: np.ndarray
    durations: np.ndarray | None
    speed: float
    load_rounding: np.ndarray
    time_rounding: float
    length_rounding: float

    @property
    def is_timed(self) -> bool:
        """Whether any time can be too late."""
        bounds = self.windows[:, 1], self.fleet.shift[:, 1], self.fleet.max_duration
        return any(np.isfinite(each).any() for each in bounds)

    @property
    def is_plain(self) -> bool:
        """Whether one kind of vehicle is to carry one load to all the stops, and come back."""
        fleet = self.fleet
        has_one_kind = fleet.capacity.size == 1 and self.is_depot.sum() == 1
        is_free = fleet.end[0] == fleet.depot[0] and np.isinf(fleet.max_distance[0])
        costs_length = fleet.rate[0] > 0 and not fleet.fixed_cost[0]
        is_required = np.isinf(self.prizes[~self.is_depot]).all()
        return bool(has_one_kind and is_free and costs_length and is_required) and not self.is_timed


class Routes(NamedTuple):
    """`r` routes: their `stops` one after another, their `sizes` `[r]`, and their `kinds` `[r]`.

    As an answer's `indices`, each route follows the row of its depot. That row is written once for
    the first kind of vehicle of the depot, twice for the second, and so on. With no route at all,
    the answer is the first kind's depot alone.
    """

    stops: np.ndarray
    sizes: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, indices: np.ndarray, fleet: Fleet, is_depot: np.ndarray) -> "Routes":
        """Read an answer. A route whose depot's rows name no kind of vehicle gets the kind -1."""
        is_mark = is_depot[indices]
        stops = np.flatnonzero(~is_mark)
        firsts = stops[np.diff(stops, prepend=-2) > 1]
        sizes = np.diff(np.append(stops.searchsorted(firsts), len(stops)))
        marks = firsts - np.append(0, firsts + sizes)[:-1]
        known = zip(fleet.depot.tolist(), fleet.marks().tolist())
        kind_of = {key: kind for kind, key in enumerate(known)}
        keys = zip(indices[firsts - 1].tolist(), marks.tolist())
        return cls(indices[stops], sizes, np.array([kind_of.get(k, -1) for k in keys], np.int64))

    @property
    def firsts(self) -> np.ndarray:
        """`[r]`, the place in `stops` at which each route begins."""
        return self.sizes.cumsum() - self.sizes

    def indices(self, fleet: Fleet) -> np.ndarray:
        """Return the answer. No route may be empty."""
        if not len(self.sizes):
            return fleet.depot[:1].copy()
        marks, depots = fleet.marks()[self.kinds], fleet.depot[self.kinds]
        return np.insert(self.stops, self.firsts.repeat(marks), depots.repeat(marks))

    def listed(self) -> list[np.ndarray]:
        """Return the stops of each route."""
        return np.split(self.stops, self.sizes.cumsum())[:-1]
