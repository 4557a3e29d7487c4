"""Routes as they are driven: their cost, their times, and the check behind `valid`.

This shares no code with the search, so that it can catch the search's mistakes.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch_geometric.data import Data

from diconet_geo.data.fleets import OPEN, Routes
from diconet_geo.data.tables import PRECOMPUTED

from ..tsp.distances import lengths
from .arguments import checked, deliveries_of, load_names
from .vehicles import name_of

_SHOWN_STOPS = 10
_BEYOND_LOADS = ("fleet", "windows", "service", "durations", "speed", "prizes")
#: Which routes break a bound, and the reason in words for one of them.
Fault = tuple[np.ndarray, Callable[[int], str]]


def travel_times(instance: Data, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the times from the rows `a` to the rows `b`."""
    given = deliveries_of(instance)
    return (
        lengths(instance, a, b) / given.speed if given.durations is None else given.durations[a, b]
    )


def distance_unit(instance: Data) -> str:
    units = {"haversine": "kilometres", "GEO": "kilometres", "GEOM": "metres"}
    source = "matrix" if instance.metric == PRECOMPUTED else "coordinates"
    return f"in {units.get(instance.metric, f'the unit of the {source}')}"


def time_unit(instance: Data) -> str:
    """Return where the travel times come from, in words."""
    is_clock = checked(instance).clock.is_used
    if "durations" in instance:
        return "durations count as minutes" if is_clock else "in the unit of durations"
    if "speed" not in instance:
        return f"with no speed, times are distances, {distance_unit(instance)}"
    per = "an hour" if is_clock else "a unit of time"
    return f"at a speed of {instance.speed:.10g} {per}, {distance_unit(instance)}"


def as_routes(instance: Data, answer: np.ndarray) -> Routes | str:
    """Return the routes of `answer`, or what is wrong with its form. It may leave stops out."""
    given = deliveries_of(instance)
    fleet, is_depot = given.fleet, given.is_depot
    if len(strangers := answer[(answer < 0) | (answer >= len(is_depot))]):
        return f"the routes must list rows from 0 to {len(is_depot) - 1}, found {strangers[0]}"
    if (visits := np.bincount(answer[~is_depot[answer]], minlength=1)).max() > 1:
        return f"the routes must list each stop once, found row {visits.argmax()} more often"
    if len(answer) and is_depot[answer[0]]:
        routes = Routes.of(answer, fleet, is_depot)
        if (routes.kinds >= 0).all() and np.array_equal(routes.indices(fleet), answer):
            return routes
    if len(fleet.depot) == 1:
        return f"each route must follow the depot, row {fleet.depot[0]}, and serve a customer"
    return (
        "each route must serve a customer, and follow its depot's row: once for the depot's first "
        "kind of vehicle, twice for its second, and so on"
    )


class Timetable(NamedTuple):
    """When a vehicle `arrives`, `begins` and `leaves`, and the `windows`, for each place."""

    arrives: np.ndarray
    begins: np.ndarray
    leaves: np.ndarray
    windows: np.ndarray


class Trips:
    """`r` routes, laid out as places: each has its depot, its stops, and its end.

    Attributes:
        rows, route, is_stop: those of each place. An open route ends at its last stop once more.
        first, last: `[r]`, the places at which each route starts and ends.
    """

    def __init__(self, instance: Data, routes: Routes) -> None:
        self.instance, self.routes, self.clock = instance, routes, checked(instance).clock
        self.given = deliveries_of(instance)
        self.fleet, sizes = self.given.fleet, routes.sizes + 2
        self.last = sizes.cumsum() - 1
        self.first, self.route = self.last + 1 - sizes, np.arange(len(sizes)).repeat(sizes)
        self.is_stop = np.ones(len(self.route), bool)
        self.is_stop[self.first] = self.is_stop[self.last] = False
        self.rows, end = np.empty_like(self.route), self.fleet.end[routes.kinds]
        self.rows[self.is_stop], self.rows[self.first] = (
            routes.stops,
            self.fleet.depot[routes.kinds],
        )
        self.rows[self.last] = np.where(end == OPEN, self.rows[self.last - 1], end)

    @classmethod
    def of(cls, instance: Data, answer: np.ndarray) -> "Trips":
        given = deliveries_of(instance)
        return cls(instance, Routes.of(answer, given.fleet, given.is_depot))

    @cached_property
    def _before(self) -> np.ndarray:
        before = np.roll(self.rows, 1)
        before[self.first] = self.rows[self.first]
        return before

    @cached_property
    def legs(self) -> np.ndarray:
        """The length of the leg to each place."""
        return lengths(self.instance, self._before, self.rows)

    @cached_property
    def distances(self) -> np.ndarray:
        """`[r]`."""
        return np.add.reduceat(self.legs, self.first)

    @cached_property
    def loads(self) -> np.ndarray:
        """`[r, c]`."""
        return np.add.reduceat(self.given.demand[self.routes.stops], self.routes.firsts)

    @property
    def costs(self) -> np.ndarray:
        """`[r]`. A forbidden leg costs infinity at any rate."""
        kinds = self.routes.kinds
        rate = np.where(np.isinf(self.distances), 1, self.fleet.rate[kinds])
        return self.fleet.fixed_cost[kinds] + rate * self.distances

    @cached_property
    def skipped(self) -> np.ndarray:
        is_left = ~self.given.is_depot
        is_left[self.routes.stops] = False
        return np.flatnonzero(is_left)

    @property
    def left_over(self) -> np.ndarray:
        """The required stops that are on no route."""
        return self.skipped[np.isinf(self.given.prizes[self.skipped])]

    @property
    def shortfall(self) -> int:
        """How far the routes are from valid: the stops left over, or more if a bound is broken."""
        return len(self.given.is_depot) + 1 if self._broken_bound() else len(self.left_over)

    @property
    def has_schedule(self) -> bool:
        """Whether there is more than loads, so that vehicles and times are worth showing."""
        return any(name in self.instance for name in _BEYOND_LOADS)

    @property
    def cost(self) -> float:
        """A stop that is left over adds nothing: it makes the answer not valid."""
        prizes = self.given.prizes[self.skipped]
        return float(self.costs.sum() + prizes[np.isfinite(prizes)].sum())

    @property
    def summary(self) -> str:
        routes, skipped = len(self.first), len(self.skipped)
        left_out = f", {skipped:,} stop{'s' * (skipped > 1)} left out" if skipped else ""
        return f"{routes:,} route{'s' * (routes != 1)}{left_out}"

    # Times.

    @cached_property
    def _travel(self) -> np.ndarray:
        if self.given.durations is None:
            return self.legs / self.given.speed
        return travel_times(self.instance, self._before, self.rows)

    @cached_property
    def schedule(self) -> Timetable:
        """The earliest times that keep `max_duration`, or that come nearest to it.

        Without waiting, a place is reached `busy` after the departure. A window that opens then
        holds up all later places, just as a departure at its opening less `busy` would.
        """
        kinds, first, last = self.routes.kinds, self.first, self.last
        service = np.where(self.is_stop, self.given.service[self.rows], 0)
        windows = self.given.windows[self.rows]
        windows[first] = windows[last] = self.fleet.shift[kinds]
        is_cut = np.isinf(self._travel)
        busy = self._running_sum(np.where(is_cut, 0, self._travel) + np.roll(service, 1))
        held_to = self._running_max(np.where(is_cut, np.inf, windows[:, 0] - busy))

        latest = np.minimum(np.minimum.reduceat(windows[:, 1] - busy, first), held_to[last])
        with np.errstate(invalid="ignore"):  # a route that never ends, and has no bound
            wanted = held_to[last] + busy[last] - self.fleet.max_duration[kinds]
        wanted[~np.isfinite(wanted)] = -np.inf
        departure = np.maximum(np.minimum(wanted, latest), held_to[first])
        begins = np.maximum(busy + np.maximum(held_to, departure[self.route]), windows[:, 0])
        arrives = np.minimum(np.roll(begins + service, 1) + self._travel, begins)
        arrives[first] = departure
        return Timetable(arrives, begins, begins + service, windows)

    def _running_sum(self, steps: np.ndarray) -> np.ndarray:
        """Each route's total is taken off again at the next one's start, which keeps the digits."""
        steps[self.first[1:]] -= np.add.reduceat(steps, self.first)[:-1]
        sums = steps.cumsum()
        return sums - sums[self.first][self.route]

    def _running_max(self, values: np.ndarray) -> np.ndarray:
        """Complex numbers are ordered by their real part first, so each route starts afresh."""
        pairs = np.empty(len(values), np.complex128)
        pairs.real, pairs.imag = self.route, values
        return np.maximum.accumulate(pairs).imag

    @property
    def arrivals(self) -> list[np.ndarray]:
        return np.split(self.schedule.begins[self.is_stop], self.routes.sizes.cumsum())[:-1]

    # The check.

    def problem(self) -> str | None:
        """Return the first thing that is wrong, or `None`."""
        if (broken := self._broken_bound()) or not len(left := self.left_over):
            return broken
        names = [name_of(self.instance, row) for row in left[:_SHOWN_STOPS]]
        return (
            f"{len(left):,} {'stops are' if len(left) > 1 else 'stop is'} left over: "
            f"{', '.join(names + ['...'] * (len(left) > len(names)))}; the fleet may be too "
            "small, or more passes may find room"
        )

    def _broken_bound(self) -> str | None:
        for is_broken, reason in self.faults():
            for route in np.flatnonzero(is_broken):
                return reason(int(route))
        used = np.bincount(self.routes.kinds, minlength=len(self.fleet.count))
        for kind in np.flatnonzero(used > self.fleet.count):
            of_kind = f" of kind {kind}" * (len(used) > 1)
            return f"there are {used[kind]} routes for {self.fleet.count[kind]} vehicles{of_kind}"
        return None

    def faults(self) -> Iterator[Fault]:
        """Yield each bound that a single route must keep."""
        given, fleet, kinds = self.given, self.fleet, self.routes.kinds
        is_over = self.loads > fleet.capacity[kinds] * (1 + given.load_rounding)
        yield is_over.any(1), lambda route: self._overload(route, int(is_over[route].argmax()))
        if self.instance.metric == PRECOMPUTED or given.durations is not None:
            yield self._by_route(np.isinf(self.legs) | np.isinf(self._travel), self._forbidden)
        if np.isfinite(most := fleet.max_distance[kinds]).any():
            yield (
                self.distances > most * (1 + given.length_rounding),
                lambda route: (
                    f"route {route} is {self.distances[route]:.12g} long, above max_distance "
                    f"{most[route]:.12g} ({distance_unit(self.instance)})"
                ),
            )
        if not given.is_timed:
            return
        begins, closes = self.schedule.begins, self.schedule.windows[:, 1]
        yield self._by_route((begins > closes + given.time_rounding) | np.isinf(begins), self._late)
        takes, longest = begins[self.last] - begins[self.first], fleet.max_duration[kinds]
        yield (
            takes > longest + given.time_rounding,
            lambda route: (
                f"route {route} takes {self.clock.length(takes[route])}, above max_duration "
                f"{self.clock.length(longest[route])}"
            ),
        )

    def _by_route(self, is_broken: np.ndarray, reason: Callable[[int], str]) -> Fault:
        """Return a fault of places as one of their routes."""
        return (
            np.logical_or.reduceat(is_broken, self.first),
            lambda route: reason(self.first[route] + is_broken[self.first[route] :].argmax()),
        )

    def _overload(self, route: int, load: int) -> str:
        names, capacity = load_names(self.instance), self.fleet.capacity[self.routes.kinds[route]]
        which = f" of {names[load] or f'load {load}'}" * (len(names) > 1)
        carried = f"{self.loads[route, load]:.15g}{which}"
        return f"route {route} carries {carried}, above the capacity {capacity[load]:.15g}"

    def _forbidden(self, place: int) -> str:
        leg = f"from row {self._before[place]} to row {self.rows[place]}"
        return f"the leg {leg} is forbidden, and no way round was found"

    def _late(self, place: int) -> str:
        time = self.clock.moment(self.schedule.begins[place])
        bound, route = self.clock.moment(self.schedule.windows[place, 1]), self.route[place]
        if not self.is_stop[place]:
            return f"route {route} ends at {time}, and its shift or depot closes at {bound}"
        name = name_of(self.instance, self.rows[place])
        return f"route {route} serves {name} at {time}, and its window closes at {bound}"

    # The numbers that a `.sol` file gives to vehicles.

    def vehicle_numbers(self) -> list[int]:
        """Return each route's vehicle, from 1. With one kind, routes are simply counted."""
        firsts, numbers = _first_numbers(self.instance), self.instance.get("vehicle_numbers", ())
        taken, spare, found = firsts[:-1], firsts[-1], []
        for kind in self.routes.kinds.tolist():
            if taken[kind] < firsts[kind + 1]:
                found.append(taken[kind])
                taken[kind] += 1
            else:
                found.append(spare)
                spare += 1
        return [int(numbers[each]) if each < len(numbers) else each + 1 for each in found]


def kinds_of_vehicles(instance: Data, numbers: list[int]) -> list[int]:
    """Return the kinds of the vehicles with these `numbers`; -1 for one that there is not."""
    firsts = _first_numbers(instance)
    place = {number: i for i, number in enumerate(instance.get("vehicle_numbers", ()))}
    kinds = np.searchsorted(firsts, [place.get(each, each - 1) for each in numbers], "right") - 1
    return np.where(kinds < len(firsts) - 1, kinds, -1).tolist()


def _first_numbers(instance: Data) -> list[int]:
    """Vehicles are counted kind by kind. A file's `vehicle_numbers` may then renumber them."""
    if "vehicle_numbers" in instance:
        return np.cumsum([0, *(each.count or 0 for each in checked(instance).vehicles)]).tolist()
    return np.cumsum([0, *deliveries_of(instance).fleet.count]).tolist()
