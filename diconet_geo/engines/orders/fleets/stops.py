"""A routing instance as the search and the pointer read it: its stops, and their possible links.

Lengths and costs are counted in the unit of the legs, and times in the input's own.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from ....data.fleets import OPEN, Deliveries, Fleet, Routes
from ..distances import Costed, Distances, near_sites
from ..shared import MATRIX


class Breadth(NamedTuple):
    """How widely a stop's links are looked for.

    Attributes:
        candidates: the stops that may be next to it in a route.
        nearest: with windows, those are chosen among so many nearest stops.
        fillers: the light stops that it may also be joined to by savings.
        is_learnt: whether there is time for the network, in place of the hand-set rule.
    """

    candidates: int
    nearest: int
    fillers: int
    is_learnt: bool = True


#: Each breadth serves up to so many stops, given so many seconds for each.
_BREADTHS = (
    (5000, 2e-4, Breadth(40, 192, 24)),
    (200_000, 1.5e-4, Breadth(40, 96, 24)),
    (math.inf, 6e-5, Breadth(20, 48, 24)),
    (math.inf, -math.inf, Breadth(10, 16, 1, is_learnt=False)),
)
#: So few stops take little time at any breadth.
_NEVER_HURRIED = 2000
#: What the hand-set rule adds to a link's length, for each unit of waiting and of lateness.
#: The rule is that of Vidal, Crainic, Gendreau and Prins (2013).
_WAITING, _LATENESS = 0.2, 1.0
#: The stops whose candidates are worked on at once.
_BLOCK = 2048
#: Stands for a time that is never reached, where infinity would give NaN.
_NEVER = 1e30
NO_ROUTES = Routes(*np.zeros((3, 0), np.int64))


@dataclass(frozen=True)
class Served(Costed):
    """All rows of an instance, from the first vehicle's depot. Its `sites` show only one load."""

    deliveries: Deliveries = field(kw_only=True)

    @cached_property
    def stops(self) -> "Stops":
        return Stops(self)


class Passage(NamedTuple):
    """Links in one direction. Times are counted as the length that is driven in them.

    `waiting` and `lateness` are the least that a vehicle has at a link's end. They are negative by
    as much as it has to spare.
    """

    length: np.ndarray
    waiting: np.ndarray
    lateness: np.ndarray

    @property
    def proximity(self) -> np.ndarray:
        return self.length + _WAITING * self.waiting.clip(0) + _LATENESS * self.lateness.clip(0)


class Stops:
    """The `m` rows that are no depots, in the order of their sites. Arrays have a row for each.

    Attributes:
        fleet: the kinds of vehicle, with sites for depots, and with the allowance for rounding.
        pace: the time in which a unit of length is driven; a usual one, if there are `durations`.
        way_out, way_back: the lengths from and to the nearest depots.
        opens, closes: the windows, narrowed by those ways.
        longest_trip: no way from any depot to a stop and back is longer.
        bulk: each stop's demand over the mean, for the load where that is greatest.
        pointers: the merge's, once it has made them.
    """

    def __init__(self, seen: Served) -> None:
        self.given, self.legs = given, legs = seen.deliveries, seen.sites.legs
        self.site_rows, self.is_timed = seen.input_rows, given.is_timed
        self.sites = np.flatnonzero(~given.is_depot[self.site_rows])
        self.rows, self._seen = self.site_rows[self.sites], seen
        self.demand, self.prizes = given.demand[self.rows], given.prizes[self.rows] / legs.unit
        self.windows = given.windows[self.rows] + np.array([0, given.time_rounding / 2])
        self.service, self.fleet = given.service[self.rows], self._fleet()
        self._distances = Distances([seen.sites], torch.device("cpu"))
        depots, ends = np.unique(self.fleet.depot), np.unique(self.fleet.end)
        self.way_out, self.nearest_depot, farthest = self._nearest(depots, is_inward=False)
        self.way_back, _, farthest_back = self._nearest(ends, is_inward=True)
        self.longest_trip = farthest + farthest_back
        total = self.demand.sum(0)
        self.bulk = len(self) * (self.demand / np.where(total > 0, total, 1)).max(1)
        self.pointers: Any = None
        self.breadth = _breadth(len(self), math.inf)
        self.pace = legs.unit / given.speed
        if given.durations is not None and len(self):
            self.pace = self._usual_pace(given.durations)
        begins, ends = self.fleet.shift[:, 0].min(), self.fleet.shift[:, 1].clip(max=_NEVER).max()
        self.opens = np.maximum(self.windows[:, 0], begins + self.pace * self.way_out)
        self.closes = np.minimum(
            self.windows[:, 1], ends - self.pace * self.way_back - self.service
        )

    def __len__(self) -> int:
        return len(self.sites)

    def _fleet(self) -> Fleet:
        given, unit, fleet = self.given, self.legs.unit, self.given.fleet
        site_of, late = self.site_rows.argsort(), given.time_rounding / 2
        longest = fleet.max_distance * (1 + given.length_rounding / 2) / unit
        if not given.is_plain:  # otherwise the search may pass through routes with forbidden legs
            longest = np.minimum(longest, self.legs.forbidden * (1 - given.length_rounding))
        return fleet._replace(
            count=np.minimum(fleet.count, len(self)),
            capacity=fleet.capacity * (1 + given.load_rounding / 2),
            depot=site_of[fleet.depot],
            end=np.where(fleet.end == OPEN, len(site_of), site_of[fleet.end]),
            fixed_cost=fleet.fixed_cost / unit,
            max_duration=fleet.max_duration + late,
            max_distance=longest,
            shift=fleet.shift + np.array([0, late]),
        )

    def lengths(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the legs from the sites `a` to the sites `b`."""
        return self._distances.costs(torch.from_numpy(a), torch.from_numpy(b)).numpy()

    def _nearest(self, depots: np.ndarray, is_inward: bool) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the way from or to each stop's nearest depot, that depot, and the longest way."""
        shortest, nearest, longest = np.full(len(self), np.inf), np.zeros(len(self), np.int64), 0.0
        for depot in depots[:, None]:
            way = np.zeros(len(self))
            if depot < len(self.site_rows):  # and not an open end
                way = self.lengths(*(depot, self.sites)[:: -1 if is_inward else 1])
            nearest[way < shortest], shortest = depot, np.minimum(shortest, way)
            longest = max(longest, way.max(initial=0))
        return shortest, nearest, longest

    def _usual_pace(self, durations: np.ndarray) -> float:
        times = durations[self.site_rows[self.nearest_depot], self.rows]
        is_known = np.isfinite(times) & (times > 0) & (self.way_out > 0)
        return float(np.median(times[is_known] / self.way_out[is_known])) if is_known.any() else 1.0

    # Links.

    def blocks(self) -> Iterator[slice]:
        return (slice(first, first + _BLOCK) for first in range(0, len(self), _BLOCK))

    def ways(self, block: slice, others: np.ndarray) -> tuple[Passage, Passage]:
        """Return the links `[s, C]` to each of some stops from its `others`, and those back."""
        own = np.arange(*block.indices(len(self)))[:, None]
        out = self.lengths(self.sites[own], self.sites[others])
        back = self.lengths(self.sites[others], self.sites[own]) if self.legs.is_directed else out
        return self._way(others, own, back), self._way(own, others, out)

    def _way(self, a: np.ndarray, b: np.ndarray, length: np.ndarray) -> Passage:
        if not self.is_timed:
            return Passage(length, *[np.zeros((1, 1))] * 2)
        durations = self.given.durations
        way = self.pace * length if durations is None else durations[self.rows[a], self.rows[b]]
        busy = np.minimum(way, _NEVER) + self.service[a]
        waiting = (self.opens[b] - self.closes[a] - busy) / self.pace
        lateness = (self.opens[a] + busy - self.closes[b]) / self.pace
        return Passage(length, waiting, lateness)

    @cached_property
    def candidates(self) -> np.ndarray:
        """int32 `[m, C]`: the stops that may be next to each, the nearest by proximity first."""
        count = self.breadth.candidates
        looked_at = self.breadth.nearest if self.is_timed else count
        table, sites = self.legs.table, self._seen.sites
        if len(self) < len(table) - 1:  # other depots are no neighbours either
            kept = np.append(0, self.sites)
            table = table[np.ix_(kept, kept) if self.legs.norm == MATRIX else kept]
            sites = sites._replace(legs=self.legs._replace(table=table), demand=np.zeros(len(kept)))
        near = _without_selves(near_sites(sites, looked_at + 1)[1:] - 1)
        if not self.is_timed:
            return near
        found = np.empty((len(self), min(count, near.shape[1])), np.int32)
        for block in self.blocks():
            proximity = np.minimum(*(way.proximity for way in self.ways(block, near[block])))
            found[block] = np.take_along_axis(near[block], least(proximity, found.shape[1]), 1)
        return found

    # Answers.

    def routes_of(self, indices: np.ndarray) -> Routes:
        """Return an answer's routes, with the numbers of stops in place of rows."""
        found = Routes.of(indices, self.given.fleet, self.given.is_depot)
        stop_of = np.zeros(len(self.site_rows), np.int64)
        stop_of[self.rows] = np.arange(len(self))
        return found._replace(stops=stop_of[found.stops])

    def indices_of(self, routes: Routes) -> np.ndarray:
        return routes._replace(stops=self.rows[routes.stops]).indices(self.given.fleet)


def _breadth(size: int, seconds: float) -> Breadth:
    return next(each for most, needed, each in _BREADTHS if size <= most and seconds >= needed)


def keep_to(deadline: float, batch: Sequence[Stops]) -> None:
    """Narrow the breadth of instances whose links would otherwise not be found in time."""
    if (total := sum(map(len, batch))) > _NEVER_HURRIED:
        for stops in (each for each in batch if each.pointers is None):
            stops.breadth = _breadth(len(stops), (deadline - time.monotonic()) / total)


def least(values: np.ndarray, count: int) -> np.ndarray:
    """Return the columns of the `count` least values in each row, from the least."""
    return torch.from_numpy(values).topk(count, largest=False).indices.numpy()


def _without_selves(near: np.ndarray) -> np.ndarray:
    """Drop the first column, which lists each stop itself. A lone stop keeps it."""
    return np.ascontiguousarray(near[:, 1:] if near.shape[1] > 1 else near)
