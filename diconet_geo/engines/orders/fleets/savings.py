"""The first merge where only loads limit a route: fragments join in the order of their savings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ....data.fleets import Routes
from ..shared import MATRIX
from .pointer import Pointers
from .stops import Stops, least

#: In a sample, each link counts as up to this share longer.
_NOISE = 0.2
#: A route's last room takes a light stop from farther off. So each stop is also linked to some of
#: the lightest, which are this share of all.
_LIGHT_SHARE = 0.15


class FirstRoutes(NamedTuple):
    """`routes`, and for each of their stops the `turn` in which it was joined to the one before.

    That is -1 for the first stop of a route, and 0 where no order of the joins is known.
    """

    routes: Routes
    turn: np.ndarray

    @classmethod
    def at_once(cls, routes: Routes) -> "FirstRoutes":
        turn = np.zeros(len(routes.stops), np.int64)
        turn[routes.firsts] = -1
        return cls(routes, turn)


def suits_savings(stops: Stops) -> bool:
    fleet = stops.fleet
    is_unbounded = not stops.is_timed and np.isinf(stops.given.fleet.max_distance).all()
    return len(fleet.count) == 1 and bool(is_unbounded and np.isinf(stops.prizes).all())


def by_savings(stops: Stops, pointers: Pointers, rng: np.random.Generator | None) -> FirstRoutes:
    """Return routes for any number of vehicles, by Clarke and Wright's rule on the pointer's links.

    With an `rng`, the savings get some noise.
    """
    from .route_kernels import NONE, join_in_turn

    can_turn = not stops.legs.is_directed and stops.fleet.depot[0] == stops.fleet.end[0]
    found, fillers = [], _fillers(stops)
    for block in stops.blocks():
        own, links = (
            np.arange(*block.indices(len(stops)), dtype=np.int32)[:, None],
            pointers.links[block],
        )
        light = 2 * fillers(block).astype(np.int32)
        is_inward = stops.way_out[light >> 1] <= stops.way_out[own]
        # Where routes can turn, a link and its reverse are the same.
        offered = np.hstack([links, light + 1, light])
        is_needed = np.hstack(
            [(links & 1 == 1) | (not can_turn), is_inward, is_inward & (not can_turn)]
        )
        found.append(
            _savings(stops, np.broadcast_to(own, offered.shape)[is_needed], offered[is_needed], rng)
        )
    tails, heads, savings = (np.concatenate(column) for column in zip(*found))
    del found
    order, work = np.negative(savings, out=savings).argsort(), np.full((7, len(stops)), NONE)
    del savings
    tails = tails[order]
    heads = heads[order]
    load, capacity = stops.demand.copy(), stops.fleet.capacity[0].copy()
    join_in_turn(tails, heads, load, capacity, bool(can_turn), work)
    listed, turn = work[-2:]
    firsts = np.flatnonzero(turn == NONE)
    return FirstRoutes(Routes(listed, np.diff(firsts, append=len(stops)), 0 * firsts), turn)


def _fillers(stops: Stops) -> Callable[[slice], np.ndarray]:
    """Return what finds the nearest light stops of a block of stops."""
    mixed = np.random.default_rng(0).permutation(len(stops))  # so that equal ones lie everywhere
    light = mixed[stops.bulk[mixed].argsort(kind="stable")[: int(_LIGHT_SHARE * len(stops)) + 1]]
    table, count = stops.legs.table, min(stops.breadth.fillers, len(light))
    if stops.legs.norm == MATRIX:
        return lambda block: light[
            least(table[np.ix_(stops.sites[block], stops.sites[light])], count)
        ]
    tree, ranks = KDTree(table[stops.sites[light]]), list(range(1, count + 1))
    return lambda block: light[tree.query(table[stops.sites[block]], ranks)[1]]


def _savings(
    stops: Stops, own: np.ndarray, links: np.ndarray, rng: np.random.Generator | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the tails, the heads and the savings of those `links` of the stops `own` that pay."""
    tails, heads = np.where(links & 1, own, links >> 1), np.where(links & 1, links >> 1, own)
    lengths = stops.lengths(stops.sites[tails], stops.sites[heads])
    savings = stops.way_back[tails] + stops.way_out[heads] - lengths
    pays = savings * stops.fleet.rate[0] + stops.fleet.fixed_cost[0] >= 0
    if rng is not None:
        savings -= _NOISE * rng.random(len(links)) * lengths
    return tails[pays], heads[pays], savings[pays].astype(np.float32)
