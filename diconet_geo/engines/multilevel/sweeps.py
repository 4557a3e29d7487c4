"""Revising one level: which pairs of parts meet, and which of their vertices take part."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ...data.constraints import FREE
from ...ops.noise import hashed
from ...ops.pointing import handshakes
from ...ops.segments import Segments, positions_of
from .choices import Pairs
from .graph import CostGraph

#: A cycle has at most this many sweeps, so with very many parts some pairs never meet.
MOST_SWEEPS = 48
_HANDSHAKES = 4
#: In a graph this small, every vertex takes part.
_SMALL = 100


def schedule(graph: CostGraph, part: Tensor, active: Tensor) -> Iterator[Pairs]:
    """Yield sweeps of disjoint pairs, until each pair that could gain has met."""
    parts = graph.parts.segments
    a, b, priority = _meetings(graph, part, active)
    for _ in range(MOST_SWEEPS):
        if not len(a):
            return
        met = handshakes(a, b, priority, parts.total, _HANDSHAKES)[0].sort().values
        yield Pairs(a[met], b[met], parts.index[a[met]])
        waiting = positions_of(torch.ones_like(a, dtype=torch.bool).index_fill_(0, met, False))
        a, b, priority = a[waiting], b[waiting], priority[waiting]


def _meetings(graph: CostGraph, part: Tensor, active: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return pairs of parts `a < b`: neighbours where all edges attract, and otherwise any."""
    parts, count = graph.parts.segments, graph.parts.segments.sizes
    by_border = active & graph.is_local & (count > 2)
    partners = (count - 1).clamp(max=MOST_SWEEPS // 2) * (active & ~by_border)
    fan = Segments(parts.spread(partners).contiguous())
    a, first = fan.index, parts.ptr[parts.index[fan.index]]
    b = first + (fan.ranges(parts.ranges(0 * count) + 1)) % count[parts.index[a]]
    if bool(by_border.any()):
        cut = positions_of(graph.is_cut(part) & graph.edge_groups.spread(by_border))
        a = torch.cat([a, part[graph.edges.by_source.index[cut]]])
        b = torch.cat([b, part[graph.edges.target[cut]]])
    keys = (torch.minimum(a, b) * parts.total + torch.maximum(a, b)).unique()
    a, b = keys // parts.total, keys % parts.total
    return a, b, hashed(parts.ranges(graph.salt)[a] + ((b - a) << 32))


class Band:
    """Finds the vertices near the border between two parts, without a pass over all edges."""

    def __init__(self, graph: CostGraph, part: Tensor, depth: int, whole: bool) -> None:
        self.graph, self.depth = graph, depth
        self.is_whole = ~graph.is_local | (graph.instances.sizes <= _SMALL) | whole
        #: At least the vertices that have a neighbour in another part.
        self.at_border = torch.zeros_like(part, dtype=torch.bool)
        self.has_bands = not bool(self.is_whole.all())
        if self.has_bands:
            self.at_border[graph.edges.target[positions_of(graph.is_cut(part))]] = True

    def rows(self, part: Tensor, pairs: Pairs) -> tuple[Tensor, Segments]:
        """Return the free vertices that take part, grouped by pair."""
        graph, count = self.graph, len(pairs.first)
        pair_of = part.new_full((graph.parts.segments.total,), -1)
        pair_of[pairs.first] = pair_of[pairs.second] = torch.arange(count, device=part.device)
        inside = graph.instances.spread(self.is_whole).clone()
        if self.has_bands:
            front = positions_of(self.at_border)
            front = front[pair_of[part[front]] >= 0]
            for hop in range(self.depth):
                leaving, by_source = graph.edges.by_source.take(front)
                target = graph.edges.target.index_select(0, leaving)
                ours, theirs = part.index_select(0, front), part.index_select(0, target)
                reached = pair_of.index_select(0, theirs) == by_source.spread(pair_of[ours])
                if not hop:
                    reached &= theirs != by_source.spread(ours)
                before = inside.clone()
                inside.index_fill_(0, target[positions_of(reached)], True)
                front = positions_of(inside ^ before)
        rows = positions_of(inside if graph.pinned is None else inside & (graph.pinned == FREE))
        pair, order = pair_of[part[rows]].sort(stable=True)
        paired = positions_of(pair >= 0)
        return rows[order[paired]], Segments.of(pair[paired], count)

    def note_moves(self, moved: Tensor) -> None:
        if self.has_bands:
            self.at_border[moved] = self.at_border[self.graph.edges.neighbors(moved)] = True
