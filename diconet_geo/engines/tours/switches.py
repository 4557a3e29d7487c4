"""Keeping the shorter of two tours piece by piece, so that the whole stays one cycle.

Cities are numbered along the old tours, and a tour is each city's two neighbours `[N, 2]`. The
edges in which two tours differ form cycles that alternate between them. Each is a switch: taking
its edges from either tour leaves every city with two neighbours, but may cut the tour into rings.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ...ops.rings import around, cycles
from ...ops.segments import Segments, positions_of

#: Two lists of cities -> the float64 lengths of the edges between them.
Lengths = Callable[[Tensor, Tensor], Tensor]

#: A switch that had to be set back may fit once the others are settled.
_TRIES = 3


def old_neighbours(tours: Segments) -> Tensor:
    return torch.stack([around(tours, -1), around(tours, 1)], 1)


def partners(neighbours: Tensor) -> Tensor:
    """Return the partner `[2N]` of each port, for tours of three cities or more."""
    other = neighbours.view(-1)
    own = torch.arange(len(other), device=other.device) // 2
    return 2 * other + (other.index_select(0, 2 * other) != own)


def shorter(tours: Segments, new: Tensor, cell: Tensor, lengths: Lengths) -> Tensor:
    """Return tours no longer than the old ones, made of their edges and those of `new`.

    Every changed edge lies within one `cell` `[N]`. Whole cells are chosen first, since their
    switches may need each other to keep one cycle, and then single switches.
    """
    old = old_neighbours(tours)
    new = new.where(~(new == old.flip(1)).any(1, keepdim=True), new.flip(1))
    ports = positions_of((new != old).view(-1))
    if not len(ports):
        return old
    changes = _Changes(tours, ports, partners(old)[ports], partners(new)[ports])
    city, old_city, new_city = ports // 2, old.take(ports), new.take(ports)
    gain = lengths(city, old_city) - lengths(city, new_city)
    is_new = torch.zeros_like(ports, dtype=torch.bool)
    switch = cycles(changes.old, changes.new)
    for group in (cell[city].unique(return_inverse=True)[1], *[switch] * _TRIES):
        is_new = changes.switched(is_new, group, gain.where(~is_new, -gain))
    return old.view(-1).index_copy(0, ports, new_city.where(is_new, old_city)).view(-1, 2)


class _Changes:
    """The `P` ports at which two tours differ. All that lies between them is contracted.

    Attributes:
        old, new: `[P]`, each port's partner in the two tours.
        across: `[P]`, the port at the other end of the stretch that both tours share.
    """

    def __init__(self, tours: Segments, ports: Tensor, old: Tensor, new: Tensor) -> None:
        self.old, self.new = torch.searchsorted(ports, old), torch.searchsorted(ports, new)
        own = Segments(torch.searchsorted(ports, 2 * tours.ptr).diff(), len(ports))
        self.across = around(own, 1).where(ports % 2 == 0, around(own, -1))

    def switched(self, is_new: Tensor, group: Tensor, gain: Tensor) -> Tensor:
        """Return `is_new` `[P]`, flipped in the groups of ports whose total `gain` is positive.

        While that leaves several rings, each ring has one flip set back: the least gainful of
        those that also touch another ring. `is_new` itself gives one cycle, so this ends.
        """
        gain = torch.zeros_like(gain).index_add_(0, group, gain)
        by_gain = gain.argsort(stable=True)
        rank, is_flipped, none = by_gain.argsort()[group], (gain > 0)[group], len(group)
        while True:
            ring = cycles(self.new.where(is_new ^ is_flipped, self.old), self.across)
            first_ring = _least(ring, group)[group]
            is_divided = _least((ring == first_ring).long(), group)[group] == 0
            suspect = rank.masked_fill(~(is_flipped & is_divided), none)
            if bool((suspect == none).all()):
                return is_new ^ is_flipped
            is_kept = is_flipped.new_ones(none + 1).index_fill_(0, _least(suspect, ring), False)
            is_flipped = is_flipped & is_kept[rank]


def _least(values: Tensor, group: Tensor) -> Tensor:
    """Return `[P]`: the least of the `values` `[P]` in each group, or `P` for an empty one."""
    return torch.full_like(values, len(values)).scatter_reduce_(0, group, values, "amin")
