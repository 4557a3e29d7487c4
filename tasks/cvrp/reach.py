"""Stops that no vehicle can serve, and too few vehicles: what is surely impossible is refused."""

import math
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from torch_geometric.data import Data

from diconet_geo.data.fleets import OPEN, Deliveries
from diconet_geo.data.tables import PRECOMPUTED
from diconet_geo.limits import Infeasible

from ..tsp.distances import ROUNDING, lengths
from .arguments import checked, load_names
from .trips import distance_unit, time_unit, travel_times
from .vehicles import name_of

#: Stops that are looked at together, so that a hopeless instance is refused early.
_AT_ONCE = 1 << 16
#: Among more points than this, no shorter way round is looked for: one may exist.
_MOST_SEARCHED = 10_000
_SHOWN_KINDS = 3
_ADVICE = "with a prize it may be left out"

#: A depot, some stops, and whether the ways lead back -> their lengths, or their times.
Ways = Callable[[int, np.ndarray, bool], np.ndarray]
#: Which stops break a bound, and the reason in words for the first stop.
Obstacle = tuple[np.ndarray, Callable[[], str]]


def require_reachable(instance: Data) -> None:
    """Raise `Infeasible` if a required stop cannot be served even on a route of its own."""
    reach, given = _Reach(instance), checked(instance).deliveries
    required = np.flatnonzero(np.isinf(given.prizes) & ~given.is_depot)
    opens, closes = given.windows[required].T
    for row in required[(opens > closes) | (opens == np.inf)][:1]:
        first, last = map(reach.clock.moment, given.windows[row])
        advice = "02:00 on the next day is 26:00" if reach.clock.is_used else _ADVICE
        raise Infeasible(
            f"the window of {name_of(instance, row)} closes at {last}, before it opens at "
            f"{first}; {advice}"
        )
    for start in range(0, len(required), _AT_ONCE):
        rows = reach.unserved(required[start : start + _AT_ONCE], reach.direct)
        for row in reach.unserved(rows, reach.least)[:1]:
            raise Infeasible(reach.reason(row))
    if "vehicles" in instance:
        _check_vehicles(instance.vehicles, given, required)


def _check_vehicles(vehicles: int, given: Deliveries, required: np.ndarray) -> None:
    capacities = given.fleet.capacity[0] * (1 + given.load_rounding)
    for demand, capacity in zip(given.demand[required].T, capacities):
        by_total, large = math.ceil(demand.sum() / (capacity or 1)), (2 * demand > capacity).sum()
        if vehicles < (needed := max(by_total, large)):
            reason = f"the demands add up to {demand.sum():.15g}, and each carries {capacity:.8g}"
            if by_total < large:
                reason = f"{large} demands are each above half of the capacity"
            raise Infeasible(
                f"vehicles={vehicles} is too few: {reason}; it takes at least {needed}"
            )


class _Reach:
    """What each kind of vehicle can do for a single stop."""

    def __init__(self, instance: Data) -> None:
        self.instance, self.clock = instance, checked(instance).clock
        self.given = checked(instance).deliveries
        self.fleet, self.is_timed = self.given.fleet, self.given.is_timed
        self.most_load = self.fleet.capacity * (1 + self.given.load_rounding / 2)
        self._shortest = cache(self._shortest_ways)

    def unserved(self, rows: np.ndarray, ways: Callable[[bool], Ways]) -> np.ndarray:
        """Return those of `rows` that no kind can serve by such `ways`."""
        for kind in range(len(self.most_load)):
            if len(rows):
                is_blocked = (self.given.demand[rows] > self.most_load[kind]).any(1)
                light = np.flatnonzero(~is_blocked)
                for is_broken, _ in self._obstacles(kind, rows[light], ways) if len(light) else ():
                    is_blocked[light[is_broken]] = True
                rows = rows[is_blocked]
        return rows

    def reason(self, row: int) -> str:
        demand, name = self.given.demand[row], name_of(self.instance, row)
        fits = demand <= self.most_load
        if not len(kinds := np.flatnonzero(fits.all(1))):
            load = int(fits.sum(0).argmin())
            unit = load_names(self.instance)[load]
            start = f"{name} has the demand {demand[load]:.15g}{f' in {unit}' * bool(unit)}"
            if fits[:, load].any():
                return f"{start}, and no vehicle that carries that has room for its other loads"
            return (
                f"{start}, which is above the capacity {self.fleet.capacity[:, load].max():.15g}"
                f"{' of the largest vehicle' * (len(fits) > 1)}; split it over several rows"
            )
        reasons = []
        for kind in kinds[:_SHOWN_KINDS]:
            obstacles = self._obstacles(kind, np.array([row]), self.least)
            reason = next(words() for is_broken, words in obstacles if is_broken[0])
            reasons.append(f"for vehicle {kind}, {reason}" if len(fits) > 1 else reason)
        return f"no vehicle can serve {name}: {'; '.join(reasons)}; {_ADVICE}"

    def _obstacles(
        self, kind: int, rows: np.ndarray, ways: Callable[[bool], Ways]
    ) -> Iterator[Obstacle]:
        fleet, given, clock = self.fleet, self.given, self.clock

        def there_and_back(way: Ways) -> tuple[np.ndarray, np.ndarray]:
            end = int(fleet.end[kind])
            back = np.zeros(len(rows)) if end == OPEN else way(end, rows, True)
            return way(int(fleet.depot[kind]), rows, False), back

        if math.isfinite(most := fleet.max_distance[kind]):
            distance = np.add(*there_and_back(ways(False)))
            yield (
                distance > most * (1 + given.length_rounding),
                lambda: (
                    f"a route to it is at least {distance[0]:.10g} long, and max_distance is "
                    f"{most:.10g} ({distance_unit(self.instance)})"
                ),
            )
        if not self.is_timed:
            return
        (there, back), (start, end) = there_and_back(ways(True)), fleet.shift[kind]
        (opens, closes), service = given.windows[rows].T, given.service[rows]
        done, takes = np.maximum(start + there, opens) + service + back, there + service + back
        slack, longest = given.time_rounding, fleet.max_duration[kind]
        unit = f"({time_unit(self.instance)})"
        yield np.isinf(takes), lambda: "every way there or back has a forbidden leg"
        yield (
            start + there > closes + slack,
            lambda: (
                f"its window closes at {clock.moment(closes[0])}, and a vehicle that leaves at "
                f"{clock.moment(start)} needs {clock.length(there[0])} to get there {unit}"
            ),
        )
        yield (
            done > end + slack,
            lambda: (
                f"a route to it ends at {clock.moment(done[0])} at the earliest, and the shift or "
                f"the depot's window ends at {clock.moment(end)} {unit}"
            ),
        )
        yield (
            takes > longest + slack,
            lambda: (
                f"a route to it takes at least {clock.length(takes[0])}, and max_duration is "
                f"{clock.length(longest)} {unit}"
            ),
        )

    def direct(self, in_time: bool) -> Ways:
        """Return the single legs between a depot and stops."""
        measure = travel_times if in_time else lengths

        def ways(depot: int, rows: np.ndarray, is_back: bool) -> np.ndarray:
            depots = np.full(len(rows), depot)
            return measure(self.instance, *((rows, depots) if is_back else (depots, rows)))

        return ways

    def least(self, in_time: bool) -> Ways:
        """Return bounds that no way beats. A matrix or rounding may make a way round shorter."""
        is_given = in_time and self.given.durations is not None
        if not (is_given or self.instance.metric in (PRECOMPUTED, *ROUNDING)):
            return self.direct(in_time)
        return lambda depot, rows, is_back: self._shortest(in_time, depot, is_back)[rows]

    def _shortest_ways(self, in_time: bool, depot: int, is_back: bool) -> np.ndarray:
        """Dijkstra's method, with the legs made row by row. Ways lead through stops only."""
        rows, legs = np.arange(len(self.given.is_depot)), self.direct(in_time)
        if len(rows) > _MOST_SEARCHED:
            return np.zeros(len(rows))
        least, is_done = legs(depot, rows, is_back), self.given.is_depot.copy()
        for _ in range(len(rows) - int(is_done.sum())):
            via = int(np.where(is_done, np.inf, least).argmin())
            if is_done[via]:
                break
            is_done[via] = True
            stay = self.given.service[via] * in_time
            least = np.minimum(least, least[via] + stay + legs(via, rows, is_back))
        return least
