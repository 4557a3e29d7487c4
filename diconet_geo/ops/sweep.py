"""The first merge of many customers: a band of open ends moves in towards the depot.

Far customers save the most and are joined first, so a level's joins lie along one front. Scoring
only the ends near it keeps the work linear.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from .fragments import Fragments, Stops
from .join import Joined, levels
from .kernels.shared_tours import POOLED, JoinSchedule
from .link_network import EndNetwork
from .segments import Segments, positions_of

#: The band holds this many open ends, times the root of their number: it is a few ends deep.
_BAND = 10


class Step(NamedTuple):
    """A `level` of the band, and the two ports `[R, 2]` of each route that it finished."""

    level: Joined
    finished: Tensor


def sweep(whole: Fragments, network: EndNetwork, schedule: JoinSchedule) -> Iterator[Step]:
    """Yield the levels that join one instance's lone ends. The depot is finished first."""
    assert whole.stops is not None
    distance = whole.stops.way_out + whole.stops.way_home
    waiting = distance.where(whole.stops.is_open, torch.inf).argsort(descending=True, stable=True)
    width = math.ceil(_BAND * len(waiting) ** 0.5)
    band, kept = _widened(whole, whole, waiting[:0], waiting[:1]), waiting.new_zeros(1)
    waiting = waiting[1:]
    while len(kept) or len(waiting):
        # Ends with no link may wait for one, so some always come in.
        count = max(width - len(kept), width // _BAND)
        band, waiting = _widened(whole, band, kept, waiting[:count]), waiting[count:]
        level = next(levels(band, network, schedule))
        before, band = band.stops, level.coarse
        assert before is not None and band.stops is not None
        is_live = band.stops.is_open | band.stops.is_open[band.mate]
        if not (len(waiting) or len(level.ports)) and band.stops.is_open.equal(before.is_open):
            is_live = torch.zeros_like(is_live)
        yield Step(level, band.closing_ports()[~is_live[band.leaders]])
        kept = positions_of(is_live)


def _widened(whole: Fragments, band: Fragments, kept: Tensor, new: Tensor) -> Fragments:
    """Return the `kept` ends of `band`, and after them the `new` ones of `whole`."""
    assert whole.stops is not None and band.stops is not None
    parts = band.stops[kept], whole.stops[new]
    names = "site", "load", "can_leave", "can_enter", "must_join"
    stops = Stops(whole.stops.atlas, *(torch.cat([getattr(x, n) for x in parts]) for n in names))
    city = torch.cat([band.city[kept], new])
    mate = torch.arange(len(city), device=city.device)
    mate[: len(kept)] = torch.searchsorted(kept, band.mate[kept])
    ends = Segments(city.new_tensor([len(city)]), len(city))
    wider = Fragments(ends, city, whole.points[city], mate, whole.key[city], stops=stops)
    pooled = whole.points.new_zeros(wider.instances.total, POOLED, dtype=torch.float32)
    if band.pooled is not None:
        pooled[wider.fragment[: len(kept)]] = band.pooled[band.fragment[kept]]
    return replace(wider, pooled=pooled)
