"""The built-in cost of a route: its summaries, and the check of a slot against them in O(1).

Nodes 0 to `m - 1` are the stops. Route `r` starts at node `m + 2r`, and ends at the next one.
Each node pools all of its route that comes before it, and all that follows. The summaries of time
are those of Vidal, Crainic, Gendreau and Prins (2013), for routes that are never late.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ....ops.jit import Array, exact, inlined, kernel
from ..distances_kernels import leg
from ..parts.log_kernels import OUT, Arrangement, record
from ..shared import DistanceArrays

_WHOLE = "site route place before after towards kind is_used"
_AFFINITIES = "bond as_first as_last"
_REAL = "leg travelled way opens closes service leaves busy last_start latest rest ready"
#: `site` is its row in the legs. `leg`, `way` and `bond` are the length, the time and the affinity
#: of its link to the site `towards`. If its route `is_used`, a start node is counted as a `kind`.
#: Up to the node: the length `travelled`; when a vehicle `leaves` it at the earliest; how long
#: that is `busy`, not waiting; and the `last_start` from the depot that is late nowhere.
#: From the node on: the `latest` arrival; the `rest` of the busy time; the earliest end, `ready`.
NODE = np.dtype(
    [(name, np.int32) for name in _WHOLE.split()]
    + [(name, np.float32) for name in _AFFINITIES.split()]
    + [(name, np.float64) for name in _REAL.split()],
    align=True,
)
#: A kind of vehicle, in the search's units. The kinds from `first` to before `last` share its
#: depots and its times, so that a route can change among them and keep its summaries.
KIND = record(
    "count used depot end first last", "fixed_cost rate max_duration max_distance opens closes"
)
#: No kind, or no node.
NONE = -1
#: The work of pooling, in about nanoseconds: of a route, of a node's load, and of its times.
_ROUTE_WORK, _LOAD_WORK, _TIME_WORK = 100.0, 5.0, 8.0


class Roads(NamedTuple):
    """An instance with its routes' summaries.

    Attributes:
        capacity, demand, carried: `[v, c]` for the kinds; `[nodes, c]`, a node's own and up to it.
        durations: the travel times between sites; if it is empty, the legs times the `pace`.
        links, affinities: `[m, K]`, as in `Pointers`.
        shown: by link, its affinity for the stop that is being merged; otherwise 0.
    """

    nodes: Array
    kinds: Array
    capacity: Array
    demand: Array
    carried: Array
    links: Array
    affinities: Array
    shown: Array
    legs: DistanceArrays
    durations: Array
    pace: float
    is_timed: bool


@inlined
def greater(a: float, b: float) -> float:
    return a if a > b else b


@inlined
def lesser(a: float, b: float) -> float:
    return a if a < b else b


@inlined
def node(roads: Roads, number: int) -> Any:
    return roads.nodes[np.uintp(number)]


@inlined
def start_of(roads: Roads, route: int) -> int:
    return len(roads.links) + 2 * route


@inlined
def travel_time(roads: Roads, a: int, b: int, length: float) -> float:
    """Return the time from site `a` to site `b`, whose leg has that `length`."""
    return (
        roads.durations[np.uintp(a), np.uintp(b)] if len(roads.durations) else length * roads.pace
    )


@exact
def pool(roads: Roads, log: Array, part: Any, route: int, first: int, last: int) -> float:
    """Summarise a route whose places `first` to `last` have changed, and return the work."""
    start, stops, kind = start_of(roads, route), len(roads.links), roads.kinds[part.kind]
    head, tail = node(roads, start), node(roads, start + 1)
    roads.kinds[head.kind].used -= head.is_used
    head.kind, head.is_used, kind.used = part.kind, part.size > 0, kind.used + (part.size > 0)
    if not first:
        head.site, head.route, head.place, head.towards = kind.depot, route, -1, NONE
        head.leaves, head.last_start = kind.opens, kind.closes
        tail.site, tail.opens, tail.closes, tail.ready = kind.end, -np.inf, kind.closes, -np.inf
        tail.latest = kind.closes
    a = log[part.start + first - 1] if first else start
    for place in range(first, part.size + 1):
        b = log[np.uintp(part.start + place)] if place < part.size else start + 1
        one, other = node(roads, a), node(roads, b)
        if one.towards != other.site:
            one.towards, one.leg = other.site, leg(roads.legs, one.site, other.site)
            one.way = travel_time(roads, one.site, other.site, one.leg)
            one.bond = other.as_first if a >= stops else one.as_last if b >= stops else 0
            for rank in range(roads.links.shape[1] if a < stops else 0):
                if roads.links[np.uintp(a), np.uintp(rank)] == 2 * b + 1:
                    one.bond = roads.affinities[np.uintp(a), np.uintp(rank)]
                    break
        one.after, other.before, other.route, other.place = b, a, route, place
        other.travelled = one.travelled + one.leg
        for load in range(roads.demand.shape[1]):
            at, own = np.uintp(a), (np.uintp(b), np.uintp(load))
            roads.carried[own] = roads.carried[at, own[1]] + roads.demand[own]
        if roads.is_timed:
            begins, busy = greater(one.leaves + one.way, other.opens), one.busy + one.way
            other.leaves = begins + other.service if begins <= other.closes else np.inf
            other.busy = busy + other.service
            other.last_start = lesser(one.last_start, other.closes - busy)
        a = b
    if not roads.is_timed:
        return _ROUTE_WORK + _LOAD_WORK * (part.size + 1 - first)
    last = last if last < part.size else part.size - 1
    for place in range(last, -1, -1):
        one = node(roads, log[np.uintp(part.start + place)])
        other, onwards = node(roads, one.after), one.service + one.way
        one.latest, one.rest = lesser(one.closes, other.latest - onwards), other.rest + onwards
        one.ready = greater(one.opens + one.rest, other.ready)
    return _ROUTE_WORK + (_LOAD_WORK + _TIME_WORK) * (part.size + 1 - first) + _TIME_WORK * last


@inlined
def carries(roads: Roads, kind: int, a: int, b: int) -> bool:
    """Return whether a kind can carry the load up to node `a`, and the demand of node `b`."""
    for load in range(roads.capacity.shape[1]):
        column = np.uintp(load)
        total = roads.carried[np.uintp(a), column] + roads.demand[np.uintp(b), column]
        if total > roads.capacity[np.uintp(kind), column]:
            return False
    return True


@exact
def cheapest_kind(roads: Roads, own: int, end: int, stop: int) -> int:
    """Return the best free kind, like its `own`, for the route up to `end` with one more `stop`."""
    best, least, length = NONE, np.inf, node(roads, end).travelled
    for number in range(roads.kinds[own].first, roads.kinds[own].last):
        kind = roads.kinds[number]
        cost, is_free = (
            kind.fixed_cost + kind.rate * length,
            number == own or kind.used < kind.count,
        )
        is_able = length <= kind.max_distance and carries(roads, number, end, stop)
        if cost < least and is_free and is_able:
            best, least = number, cost
    return best


@inlined
def change_kind(roads: Roads, part: Any, route: int, kind: int) -> None:
    """Give a route that has stops another kind like its own."""
    roads.kinds[part.kind].used -= 1
    roads.kinds[kind].used += 1
    part.kind = node(roads, start_of(roads, route)).kind = kind


@inlined
def cost_of(roads: Roads, part: Any, route: int) -> float:
    """Return what a route costs, whether or not it is allowed."""
    kind, tail = roads.kinds[part.kind], node(roads, start_of(roads, route) + 1)
    return kind.fixed_cost + kind.rate * tail.travelled if part.size else 0.0


@inlined
def fill_of(roads: Roads, kind: int, end: int, stop: int) -> float:
    """Return how full the load up to `end` and a `stop` make a vehicle, from 0 to 1.

    The last units of room count most, so that a sum of fills is greatest where room is gathered.
    """
    fill = 0.0
    for load in range(roads.capacity.shape[1]):
        total = roads.carried[end, load] + roads.demand[stop, load]
        fill = greater(total / roads.capacity[kind, load], fill)
    return 1 - math.sqrt(greater(1 - fill, 0.0))


@inlined
def is_allowed(roads: Roads, part: Any, route: int) -> bool:
    end = start_of(roads, route) + 1
    kind, tail = roads.kinds[part.kind], node(roads, end)
    if not part.size:
        return True
    duration = greater(tail.busy, tail.leaves - tail.last_start)
    if roads.is_timed and not (tail.leaves < np.inf and duration <= kind.max_duration):
        return False
    is_counted = kind.used <= kind.count
    return (
        is_counted and tail.travelled <= kind.max_distance and carries(roads, part.kind, end, end)
    )


@inlined
def is_in_time(a: Any, stop: Any, b: Any, to: float, on: float, longest: float) -> bool:
    """Return whether a `stop` fits between two nodes, given the times `to` it and `on` from it."""
    begins, onwards = greater(a.leaves + to, stop.opens), stop.service + on
    if begins > stop.closes or begins + onwards > b.latest:
        return False
    if longest == np.inf:
        return True
    busy = a.busy + to
    last_start = lesser(a.last_start, lesser(stop.closes, b.latest - onwards) - busy)
    ends = greater(begins + onwards + b.rest, b.ready)
    return greater(busy + onwards + b.rest, ends - last_start) <= longest


@kernel
def pool_all(plan: Arrangement, roads: Roads, routes: int) -> None:
    """Summarise and cost the first `routes`. One that is not allowed costs infinity."""
    for number in range(len(roads.links)):
        node(roads, number).route = OUT
    for route in range(routes):
        part, whole = plan.parts[route], np.int64(0)
        pool(roads, plan.log, part, route, whole, part.size)
        part.cost = cost_of(roads, part, route) if is_allowed(roads, part, route) else np.inf
        end = start_of(roads, route) + 1
        part.load = fill_of(roads, part.kind, end, end)


@kernel
def join_in_turn(
    tails: Array, heads: Array, load: Array, capacity: Array, can_turn: bool, work: Array
) -> None:
    """Join fragments along the links from `tails` to `heads`, wherever their `load` `[m, c]` fits.

    `work` is `[7, m]`, and starts as `NONE`. Its last two rows end as the stops, route by route,
    and for each the link that joins it to the one before, or `NONE` where a route starts.
    """
    mate, order, joined_by = work[4], work[5], work[6]
    for stop in range(len(mate)):
        mate[stop] = stop
    for link in range(len(tails)):
        a, b = tails[link], heads[link]
        out = 0 if can_turn and work[1, a] != NONE else 1
        into = 1 if can_turn and work[0, b] != NONE else 0
        fits = work[out, a] == NONE and work[into, b] == NONE and b != a and b != mate[a]
        for column in range(len(capacity) if fits else 0):
            fits &= load[a, column] + load[b, column] <= capacity[column]
        if fits:
            work[out, a], work[into, b], work[2 + out, a], work[2 + into, b] = b, a, link, link
            first, last = mate[a], mate[b]
            mate[first], mate[last] = last, first
            for column in range(len(capacity)):
                load[first, column] = load[last, column] = load[a, column] + load[b, column]
    place = 0
    for first in range(len(mate)):
        is_end = work[0, first] == NONE or (can_turn and work[1, first] == NONE)
        if is_end and (not can_turn or first <= mate[first]):
            before, stop, link = NONE, first, NONE
            while stop != NONE:
                order[place], joined_by[place], place = stop, link, place + 1
                side = 1 if work[0, stop] == before else 0
                before, stop, link = stop, work[side, stop], work[2 + side, stop]
