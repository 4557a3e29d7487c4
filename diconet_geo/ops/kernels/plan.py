"""Routes in a log that only grows, so that replacing some costs their length, and can be undone.

Each route is written with site 0 before it and after it. Link `p` leads from slot `p` to the next.
"""

from typing import NamedTuple

import numpy as np

from .jit import Array, inlined, step
from .shared_tours import Sites

#: The entries of `Plan.counts`.
TOP, ROUTES, DROPPED = range(3)
#: The log has room for this many times the routes, and so many more slots.
_COPIES, _SPARE = 4, 1 << 16


class Plan(NamedTuple):
    """The log.

    Attributes:
        site, load_to, first, last: by slot: the site, the load up to it, and its route's bounds.
        slot: by site, where it now is.
        dropped: the first slots of the routes that were replaced since the last `settle`.
        counts: the slots used, the routes, and the entries of `dropped`.
    """

    site: Array
    load_to: Array
    first: Array
    last: Array
    slot: Array
    dropped: Array
    counts: Array


@step
def new_plan(sites: int) -> Plan:
    size = 3 * _COPIES * sites + _SPARE
    return Plan(
        np.empty(size, np.int32),
        np.empty(size, np.float64),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
        np.zeros(sites, np.int32),
        np.empty(size, np.int32),
        np.zeros(3, np.int64),
    )


@inlined
def has_room(plan: Plan) -> bool:
    """Return whether all routes could be written once more."""
    return plan.counts[TOP] + 3 * len(plan.slot) < len(plan.site)


@inlined
def write_all(plan: Plan, sites: Sites, order: Array, size: int) -> None:
    """Start the log afresh with the routes in `order[:size]`, each after site 0."""
    plan.counts[TOP] = plan.counts[ROUTES] = plan.counts[DROPPED] = 0
    first = open_route(plan)
    for place in range(1, size):
        if order[place]:
            append(plan, order[place])
        else:
            close_route(plan, sites, first)
            first = open_route(plan)
    close_route(plan, sites, first)


@inlined
def read_all(plan: Plan, order: Array) -> int:
    """Write the routes into `order`, and return how much of it they fill."""
    size = first = 0
    while first < plan.counts[TOP]:
        if plan.slot[plan.site[first + 1]] == first + 1:
            for slot in range(first, plan.last[first]):
                order[size], size = plan.site[slot], size + 1
        first = plan.last[first] + 1
    return size


@inlined
def append(plan: Plan, site: int) -> None:
    plan.site[plan.counts[TOP]] = site
    plan.counts[TOP] += 1


@inlined
def append_stretch(plan: Plan, start: int, stop: int) -> None:
    """Append the slots from `start` to `stop`, both included, forwards or backwards."""
    top, way = plan.counts[TOP], 1 if start <= stop else -1
    for taken in range(abs(stop - start) + 1):
        plan.site[top + taken] = plan.site[start + way * taken]
    plan.counts[TOP] = top + abs(stop - start) + 1


@inlined
def open_route(plan: Plan) -> int:
    append(plan, 0)
    return plan.counts[TOP] - 1


@inlined
def close_route(plan: Plan, sites: Sites, first: int) -> float:
    """End the route that was opened at `first`, and return its load."""
    last, load = plan.counts[TOP], 0.0
    append(plan, 0)
    for slot in range(first, last + 1):
        load += sites.demand[plan.site[slot]]
        plan.load_to[slot], plan.first[slot], plan.last[slot] = load, first, last
        plan.slot[plan.site[slot]] = slot
    plan.counts[ROUTES] += 1
    return load


@inlined
def drop(plan: Plan, first: int) -> float:
    """Note that a route is being replaced, and return its load."""
    plan.dropped[plan.counts[DROPPED]] = first
    plan.counts[DROPPED] += 1
    plan.counts[ROUTES] -= 1
    return plan.load_to[plan.last[first]]


@inlined
def settle(plan: Plan) -> tuple[int, int]:
    """Return the mark by which `undo` comes back to the routes as they are."""
    plan.counts[DROPPED] = 0
    return plan.counts[TOP], plan.counts[ROUTES]


@inlined
def undo(plan: Plan, mark: tuple[int, int]) -> None:
    for entry in range(plan.counts[DROPPED]):
        first = plan.dropped[entry]
        if first < mark[0]:
            for slot in range(first + 1, plan.last[first]):
                plan.slot[plan.site[slot]] = slot
    plan.counts[TOP], plan.counts[ROUTES] = mark
