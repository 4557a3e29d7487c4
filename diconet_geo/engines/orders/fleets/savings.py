"""The first merge where only loads limit a route: fragments join in the order of their savings."""

from typing import NamedTuple

import numpy as np

from ....data.fleets import Routes
from .pointer import Pointers
from .stops import Stops

#: A sample adds up to this share of a stop's usual link to each saving.
_NOISE = 0.2


class Joined(NamedTuple):
    """`routes`, and for each of their stops the `turn` in which it was joined to the one before.

    That is -1 for the first stop of a route, and 0 where no order of the joins is known.
    """

    routes: Routes
    turn: np.ndarray

    @classmethod
    def at_once(cls, routes: Routes) -> "Joined":
        turn = np.zeros(len(routes.stops), np.int64)
        turn[routes.sizes.cumsum() - routes.sizes] = -1
        return cls(routes, turn)


def suits_savings(stops: Stops) -> bool:
    fleet = stops.fleet
    is_unbounded = not stops.is_timed and np.isinf(stops.given.fleet.max_distance).all()
    return len(fleet.count) == 1 and bool(is_unbounded and np.isinf(stops.prizes).all())


def by_savings(stops: Stops, pointers: Pointers, rng: np.random.Generator | None) -> Joined:
    """Return routes for any number of vehicles, by Clarke and Wright's rule on the pointer's links.

    With an `rng`, the savings get some noise.
    """
    from .route_kernels import NONE, join_in_turn

    can_turn = not stops.legs.is_directed and stops.fleet.depot[0] == stops.fleet.end[0]
    found = [_savings(stops, pointers, block, can_turn, rng) for block in stops.blocks()]
    tails, heads, savings = (np.concatenate(column) for column in zip(*found))
    del found
    order, work = (-savings).argsort(), np.full((7, len(stops)), NONE)
    load, capacity = stops.demand.copy(), stops.fleet.capacity[0].copy()
    join_in_turn(tails[order], heads[order], load, capacity, bool(can_turn), work)
    listed, turn = work[-2:]
    firsts = np.flatnonzero(turn == NONE)
    return Joined(Routes(listed, np.diff(firsts, append=len(stops)), 0 * firsts), turn)


def _savings(
    stops: Stops, pointers: Pointers, block: slice, can_turn: bool, rng: np.random.Generator | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the tails, the heads and the savings of some stops' links that save any."""
    links = pointers.links[block]
    own, others = np.arange(len(stops), dtype=np.int32)[block, None], links >> 1
    tails, heads = np.where(links & 1, own, others), np.where(links & 1, others, own)
    lengths = stops.lengths(stops.sites[tails], stops.sites[heads])
    savings = stops.way_back[tails] + stops.way_out[heads] - lengths
    is_kept = savings * stops.fleet.rate[0] + stops.fleet.fixed_cost[0] >= 0
    if can_turn:  # a link is then listed twice, once for each side
        is_kept &= links & 1 == 1
    if rng is not None:
        savings += _NOISE * rng.random(links.shape) * np.median(lengths, 1, keepdims=True)
    return tails[is_kept], heads[is_kept], savings[is_kept].astype(np.float32)
