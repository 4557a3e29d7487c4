"""The search over routes: annealing over ruins, and over exchanges of two routes' tails."""

import math

import numpy as np

from ....data.fleets import Routes
from ..parts.annealer import SLICE_WORK, Annealer, Move, records_of
from ..parts.log_kernels import EXCHANGE, MOST_LOOSE, OUT, RUIN
from ..shared import MATRIX
from .pointer import Pointers
from .route_kernels import KIND, NODE, NONE, Roads, pool_all
from .search_kernels import search
from .stops import Stops

#: Up to this many stops, the search has room for a route to each.
_FEW_STOPS = 20_000
#: The work of a pass: this much, and this much for each stop; but at most this much for each.
_PASS_WORK, _STOP_WORK, _MOST_STOP_WORK = 6e7, 5e3, 3e5
#: While stops are left over, a pass is longer by this factor, and its slices are shorter.
_PATIENCE = 4
#: The first and the last temperature, in units of the `scale`, given ample work for each stop.
#: The first is for each root of a route's stops, and is higher by a factor where there are times.
_HOT, _TIMED_HEAT, _COLD, _AMPLE_WORK = 0.22, 1.8, 0.03, 1e6
#: No route counts as longer than this.
_LONG_ROUTE = 64
#: With less work, the temperatures fall by this power of its share, as there is no time to cool.
_HOT_POWER, _COLD_POWER = 0.7, 0.3
#: The first temperature is this much lower for a caller's start.
_FROM_A_START = 0.3
#: In this last share of the cooling, the temperature falls on to 0.
_QUENCH = 0.05
#: The `scale` is measured so many times in a cooling. No link counts as more than so many medians.
_MEASURES, _LONGEST_LINK = 20, 3
#: What an affinity of 1 is first worth when slots are compared, in units of the `scale`. That fades
#: to 0 over this share of the cooling, so that the search also looks where the pointer would not.
_TRUST, _TRUSTED = 1.0, 0.8
_RUIN = Move(RUIN, is_near=True, longest=15, removed=10, again=0.15, reach=16, opens=0.1)
#: Gathers room from routes anywhere, for the stops that are left over.
_FAR_RUIN = _RUIN._replace(is_near=False, removed=4, longest=2, again=1.0, opens=0.0)
#: How often a ruin begins by giving a route another vehicle.
_REFITS = 0.1
#: How often an exchange reverses a stretch: without times, and with them.
_FLIPS, _TIMED_FLIPS = 0.5, 0.05
#: The work of the ruins in one turn of the moves, and the others' as a share of it.
_TURN_WORK, _EXCHANGE_SHARE, _FAR_SHARE = 2e5, 0.35, 2.0
#: Once this share of the vehicles is used, a stop with no slot is tried in so many more routes.
_SCARCE, _MORE_ROUTES = 0.95, 256
#: While required stops are left over, their price grows by this factor, up to a most, for
#: so much work and so much for each stop. Each one that is still out gets this share more.
_URGING, _MOST_URGENCY, _ABSENCE = 1.2, 1e3, 0.03
_URGING_WORK, _URGING_STOP_WORK = 5e5, 1e3
#: Within this stretch of the cooling they also make the search pack: the temperature, and what a
#: full vehicle is worth, are then these shares of the usual price.
_PACKED_WITHIN, _PACKING_HEAT, _PACKING = (0.1, 0.8), 0.04, 2.0
#: The stops that a first answer places in one call of the kernel.
_FILLED_AT_ONCE = 256


class FleetSearch(Annealer):
    """The search on one instance, from some `routes` that need not be complete or allowed.

    Its routes are always allowed. A required stop that is left over has a price, which grows until
    the stop is placed.

    Attributes:
        scale: what a usual link between two stops costs. Temperatures are multiples of it.
    """

    def __init__(self, stops: Stops, pointers: Pointers, routes: Routes, seed: int) -> None:
        size, fleet = len(stops), stops.fleet
        self._vehicles, room = int(fleet.count.sum()), size
        if size > _FEW_STOPS and len(fleet.count) == 1:
            room = 3 * len(routes.sizes) // 2 + size - len(routes.stops) + MOST_LOOSE
        room = max(min(room, self._vehicles), len(routes.sizes))
        super().__init__(np.arange(size), room, stops.prizes, seed)
        self.plan = self.plan._replace(trial=np.zeros(6 * MOST_LOOSE, np.int64))
        self.stops, self._near, self._keys = stops, pointers.near, _keys(stops)
        self._given_kind, kinds = _kinds(stops)
        self.roads = _roads(stops, pointers, kinds, self._given_kind, room)
        self._moves = _moves(stops)
        there_and_back = stops.way_out + stops.way_back
        self.plan.elements["worth"] = fleet.fixed_cost.min() + fleet.rate.min() * there_and_back
        self._dearest = fleet.fixed_cost.max() + fleet.rate.max() * stops.longest_trip or 1.0
        self._absences, self._urgency, self._fewest_faults = np.ones(size), 1.0, math.inf
        # Where a stop's insertion cannot lower the cost, a step can end as soon as it is too dear.
        self.state.slack = 0 if len(kinds) == 1 and stops.legs.norm != MATRIX else np.inf
        self.state.is_ordered, self.scale, self._measured_at = True, 0.0, -math.inf
        self._hot, self._cold = _HOT, _COLD
        self._place(routes)
        self._fill()

    def usual_value(self, greatest: float) -> float:
        return greatest or 1.0

    # The answer.

    @property
    def best(self) -> Routes:
        return self._routes(self.plan.best, self.plan.parts["best_kind"])

    @property
    def current(self) -> Routes:
        """The routes at which the search stands."""
        return self._routes(self.present(), self.plan.parts["kind"])

    def _routes(self, answer: np.ndarray, kinds: np.ndarray) -> Routes:
        placed = np.flatnonzero(answer >= 0)
        place, route = np.divmod(answer[placed], len(kinds))
        sizes, stops = np.bincount(route, minlength=len(kinds)), np.empty_like(placed)
        stops[(sizes.cumsum() - sizes)[route] + place] = placed
        return Routes(stops, sizes[sizes > 0], self._given_kind[kinds[sizes > 0]])

    def _place(self, routes: Routes) -> None:
        """Start from those of the `routes` that are allowed; if they are too many, the longest."""
        parts, state, sizes = self.plan.parts, self.state, routes.sizes
        number = np.arange(len(sizes))
        if len(sizes) > self._vehicles:
            number = (-sizes).argsort(kind="stable").argsort()
        route, answer = number.repeat(sizes), np.full(len(self.stops), OUT)
        place = np.arange(len(route)) - routes.firsts.repeat(sizes)
        answer[routes.stops] = route + len(parts) * place
        parts["kind"][number] = self._given_kind.argsort()[routes.kinds]
        while True:
            self.lay_out(answer)
            self.roads.kinds["used"] = self.roads.nodes["is_used"][
                : len(answer) + 2 * len(sizes)
            ] = 0
            pool_all(self.plan, self.roads, len(sizes))
            if not (is_refused := np.isinf(parts["cost"])).any():
                break
            answer[routes.stops[is_refused[route]]] = OUT
        parts["best_kind"] = parts["kind"]
        self.count()
        state.best_faults, state.best = state.faults, state.total

    def _fill(self) -> None:
        """Give every stop that is left out a slot, if there is one, whatever its prize."""
        plan, state, moves = self.plan, self.state, records_of([_RUIN._replace(opens=0.0)])
        moves["share"], plan.elements["price"] = np.inf, self._prices()
        for first in range(0, len(self.stops) * bool(state.outs), _FILLED_AT_ONCE):
            waiting = first + np.flatnonzero(plan.elements["part"][first:][:_FILLED_AT_ONCE] == OUT)
            plan.queue[: len(waiting)], state.cursor = waiting, 0
            moves["parts"] = self._more_routes(is_urged=False)
            self._run(moves, np.inf, len(waiting))
        plan.queue[:], state.cursor = np.arange(len(self.stops)), 0
        self._set_prices()

    def _run(self, moves: np.ndarray, work: float, steps: int = -1) -> None:
        state = self.state
        state.turn %= len(moves)
        search(self.plan, self.roads, self._near, self._keys, moves, state.work + work, steps)

    # Annealing.

    @property
    def pass_work(self) -> float:
        size = len(self.stops)
        patience = _PATIENCE if self.state.best_faults else 1
        return min(patience * _PASS_WORK + _STOP_WORK * size, patience**2 * _MOST_STOP_WORK * size)

    @property
    def slice_work(self) -> float:
        return SLICE_WORK / _PATIENCE if self.state.faults else SLICE_WORK

    def expect(self, work: float, is_given: bool = False) -> None:
        """Set the temperatures for so much `work` in all. A caller's start `is_given`."""
        share = min(work / (_AMPLE_WORK * len(self.stops)), 1)
        self._cold = _COLD * share**_COLD_POWER
        self._hot = _HOT * share**_HOT_POWER * (_TIMED_HEAT if self.stops.is_timed else 1)
        self._hot *= _FROM_A_START if is_given else 1

    def search(self, progress: float, work: float, is_timed: bool) -> None:
        state, moves = self.state, self._moves
        if progress - self._measured_at > 1 / _MEASURES:
            self.count()
            self.scale, self._measured_at = self._usual_link(), progress
        usual_stops = (len(self.stops) - state.outs) / max(self.roads.kinds["used"].sum(), 1)
        hot = max(self._hot * math.sqrt(min(usual_stops, _LONG_ROUTE)), self._cold)
        heat = hot ** (1 - progress) * self._cold**progress
        state.heat = self.scale * heat * min((1 - progress) / _QUENCH, 1)
        state.seeks = is_urged = bool(state.faults)
        state.packing = 0
        if is_urged:
            self._urge(progress, work)
        moves["parts"] = self._more_routes(is_urged)
        moves["trust"] = _TRUST * self.scale * max(1 - progress / _TRUSTED, 0)
        far_share = _FAR_SHARE if state.packing else 0
        moves["share"] = _TURN_WORK * np.array([1, _EXCHANGE_SHARE, far_share])
        self._run(moves, work)

    def _usual_link(self) -> float:
        size = len(self.stops)
        own = self.roads.nodes[:size]
        legs = own["leg"][(own["route"] != OUT) & (own["after"] < size)]
        legs = legs[legs > 0] if legs.any() else self.stops.way_out
        usual = np.minimum(legs, _LONGEST_LINK * np.median(legs)).mean()
        return float(usual * self.stops.fleet.rate.mean()) or float(self._dearest / size)

    def _urge(self, progress: float, work: float) -> None:
        """Raise the price of leaving a required stop over, most for those that stay out."""
        elements = self.plan.elements
        self._absences += _ABSENCE * ((elements["part"] == OUT) & np.isinf(elements["skip"]))
        if self.state.faults >= self._fewest_faults:
            turns = work / (_URGING_WORK + _URGING_STOP_WORK * len(elements))
            self._urgency = min(self._urgency * _URGING**turns, _MOST_URGENCY)
        self._fewest_faults = min(self._fewest_faults, self.state.faults)
        self._set_prices()
        if _PACKED_WITHIN[0] < progress < _PACKED_WITHIN[1]:
            usual = self._dearest * (self._urgency - 1)
            self.state.heat = max(self.state.heat, _PACKING_HEAT * usual)
            self.state.packing = _PACKING * usual

    def _prices(self) -> np.ndarray:
        """Return prices above what any stop can cost, and higher for bulky stops."""
        weight = (1 + self.stops.bulk) * self._absences / self._absences.mean()
        return 2 * self._dearest * self._urgency * weight

    def _set_prices(self) -> None:
        prizes = self.stops.prizes
        self.plan.elements["price"] = np.where(np.isinf(prizes), self._prices(), prizes)

    def _more_routes(self, is_urged: bool) -> int:
        is_scarce = self.roads.kinds["used"].sum() >= _SCARCE * self._vehicles
        return min(_MORE_ROUTES, len(self.plan.parts)) if is_urged or is_scarce else 0


def _moves(stops: Stops) -> np.ndarray:
    ruin = _RUIN._replace(refits=_REFITS if len(stops.fleet.count) > 1 else 0.0)
    flips = 0.0 if stops.legs.is_directed else _TIMED_FLIPS if stops.is_timed else _FLIPS
    return records_of([ruin, Move(EXCHANGE, flips=flips), _FAR_RUIN])


def _keys(stops: Stops) -> np.ndarray:
    """Return `[m, P]`: orders in which loose stops may be merged, the greatest key first.

    They are those of Christiaens and Vanden Berghe (2020). One that is listed twice is used more.
    """
    bulk, far, narrow = stops.bulk, stops.way_out, stops.opens - stops.closes
    keys = [bulk, bulk, bulk, far, far, -far]
    if stops.is_timed:
        keys = [bulk, far, narrow, narrow, -stops.opens, stops.closes]
    return np.stack([key / (np.abs(key).max() or 1) for key in keys], 1, dtype=np.float32)


def _kinds(stops: Stops) -> tuple[np.ndarray, np.ndarray]:
    """Return an order of the kinds of vehicle in which like ones are neighbours, and them in it."""
    fleet = stops.fleet
    shared = np.column_stack([fleet.depot, fleet.end, fleet.shift, fleet.max_duration])
    group = np.unique(shared, axis=0, return_inverse=True)[1].ravel()
    order, kinds = group.argsort(kind="stable"), np.zeros(len(group), KIND)
    for name in "count", "depot", "end", "fixed_cost", "rate", "max_duration", "max_distance":
        kinds[name] = getattr(fleet, name)[order]
    kinds["opens"], kinds["closes"], group = *fleet.shift[order].T, group[order]
    kinds["first"], kinds["last"] = group.searchsorted(group), group.searchsorted(group, "right")
    return order, kinds


def _roads(
    stops: Stops, pointers: Pointers, kinds: np.ndarray, order: np.ndarray, routes: int
) -> Roads:
    size, durations = len(stops), np.zeros((0, 0))
    nodes = np.zeros(size + 2 * routes, NODE)
    own, demand = nodes[:size], np.zeros((len(nodes), stops.demand.shape[1]))
    own["site"], own["service"], own["towards"], demand[:size] = (
        stops.sites,
        stops.service,
        NONE,
        stops.demand,
    )
    own["opens"], own["closes"] = stops.windows.T
    own["as_first"], own["as_last"] = pointers.ends.T
    if stops.is_timed and stops.given.durations is not None:  # the last site is an open end
        durations = np.pad(stops.given.durations[np.ix_(stops.site_rows, stops.site_rows)], (0, 1))
        np.fill_diagonal(durations, 0)
    loads = np.ascontiguousarray(stops.fleet.capacity[order]), demand, np.zeros(demand.shape)
    links, legs = (pointers.links, pointers.affinities, np.zeros(2 * size, np.float32)), stops.legs
    return Roads(nodes, kinds, *loads, *links, legs, durations, float(stops.pace), stops.is_timed)
