"""Packing the customers into the vehicles there are, where the passes leave too many routes.

This is a classical tabu search on the overload. It prefers near customers, and the passes that
follow shorten its routes.
"""

import time

import numpy as np

from .shared import Sites

#: The search makes up to so many moves for each customer, between the two bounds.
_MOVES_PER_CUSTOMER, _FEWEST_MOVES, _MOST_MOVES = 20, 2000, 10_000
#: A customer stays for up to so many moves, and so many of a route's are looked at in each.
_TENURE, _LOOKED_AT = 10, 8
#: In mean demands: the noise on a move, and the price of joining a route that is not near.
_NOISE, _FAR = 0.01, 0.01


def packed(
    sites: Sites, near: np.ndarray, order: np.ndarray, rng: np.random.Generator, deadline: float
) -> np.ndarray | None:
    """Return sites in order, as `order` has them but in few enough routes; `None` if that fails."""
    route, place = np.empty((2, len(sites.demand)), np.int64)
    route[order], place[order] = (order == 0).cumsum() - 1, np.arange(len(order))
    heaviest_first = np.argsort(-np.bincount(route[1:], sites.demand[1:]), kind="stable")
    route[1:] = heaviest_first.argsort()[route[1:]]
    if not (_exchanged(sites, near, route, place, rng, deadline) or _first_fit(sites, route)):
        return None
    listed = np.lexsort((place[1:], route[1:])) + 1
    return np.insert(listed, np.flatnonzero(np.diff(route[listed], prepend=-1)), 0)


def _exchanged(
    sites: Sites,
    near: np.ndarray,
    route: np.ndarray,
    place: np.ndarray,
    rng: np.random.Generator,
    deadline: float,
) -> bool:
    """Empty the last routes, and move or exchange customers until no other is overloaded."""
    size, vehicles, capacity = len(route), sites.vehicles, sites.capacity
    loads = np.bincount(route[1:], sites.demand[1:])[:vehicles]
    for site in np.flatnonzero(route[1:] >= vehicles) + 1:
        route[site] = loads.argmin()
        loads[route[site]] += sites.demand[site]
    # Each vehicle has a spare place, with no demand. An exchange with that is a plain move.
    demand, free_at = np.append(sites.demand, np.zeros(vehicles)), np.zeros(size + vehicles)
    route[0], free_at[0] = 0, np.inf
    for move in range(min(max(_MOVES_PER_CUSTOMER * size, _FEWEST_MOVES), _MOST_MOVES)):
        over = np.bincount(route[1:], demand[1:size], vehicles) - capacity
        if over.max() <= 0 or time.monotonic() > deadline:
            return bool(over.max() <= 0)
        full, theirs = rng.choice(np.flatnonzero(over > 0)), np.append(route, np.arange(vehicles))
        own = rng.permutation(np.flatnonzero(route[1:] == full) + 1)[:_LOOKED_AT]
        shift, is_far = demand[own, None] - demand, np.ones((len(own), vehicles))
        np.put_along_axis(is_far, route[near[own]], 0, 1)
        score = (over[full] - shift).clip(0) + (over[theirs] + shift).clip(0) - over[theirs].clip(0)
        score += sites.unit * (_FAR * is_far[:, theirs] + _NOISE * rng.random(len(theirs)))
        score[(shift <= 0) | (theirs == full) | (free_at > move)] = np.inf
        row, other = divmod(score.argmin(), len(theirs))
        if score[row, other] < np.inf:
            site = own[row]
            route[site], free_at[site] = theirs[other], move + 1 + rng.integers(_TENURE)
            if other < size:
                route[other], place[[site, other]] = full, place[[other, site]]
    return False


def _first_fit(sites: Sites, route: np.ndarray) -> bool:
    """Give each customer, the heaviest first, the first vehicle with room."""
    loads = np.zeros(sites.vehicles)
    for site in np.argsort(-sites.demand[1:], kind="stable") + 1:
        route[site] = (fits := loads + sites.demand[site] <= sites.capacity).argmax()
        if not fits.any():
            return False
        loads[route[site]] += sites.demand[site]
    return True
