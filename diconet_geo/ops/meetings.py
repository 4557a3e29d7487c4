"""Which pairs of parts meet on a level, and which of their vertices take part: for the twin."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .cost_graph import CostGraph
from .kernels.shared import CHANCE_STEPS, FREE, LONGEST_BORDER, MOST_SWEEPS
from .noise import hashed
from .pointing import handshakes
from .segments import Segments, positions_of


@dataclass(frozen=True)
class PartPairs:
    """`C` pairs of parts `first < second`, numbered within the batch, and their `instance`."""

    first: Tensor
    second: Tensor
    instance: Tensor


class Meetings:
    """The pairs of parts of the `active` `[B]` instances that could gain, given each `part` `[N]`.

    They are neighbours where all edges attract, and otherwise any. Of an instance that `is_whole`,
    all vertices take part.
    """

    def __init__(self, graph: CostGraph, part: Tensor, active: Tensor, is_whole: Tensor) -> None:
        self.graph, self.is_whole, parts = graph, is_whole, graph.parts.segments
        by_border = active & graph.is_local & ((parts.sizes > 2) | ~is_whole)
        cut = positions_of(graph.is_cut(part) & graph.edge_groups.spread(by_border))
        vertex, other = graph.edges.by_source.index[cut], part[graph.edges.target[cut]]
        borders = (vertex * parts.total + other).unique()
        #: Each vertex at a border, once for each pair in whose border it lies.
        self.seeds = borders // parts.total
        touching = self._keys(part[self.seeds], borders % parts.total)
        keys = torch.cat([touching, self._ring(active & ~by_border)])
        keys, pair = keys.unique(return_inverse=True)
        self.first, self.second = keys // parts.total, keys % parts.total
        self.pair_of_seed = pair[: len(touching)]

    def _keys(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.minimum(a, b) * self.graph.parts.segments.total + torch.maximum(a, b)

    def _ring(self, among: Tensor) -> Tensor:
        """Return the keys of the pairs whose labels are near on a ring."""
        parts = self.graph.parts.segments
        partners = (parts.sizes - 1).clamp(max=MOST_SWEEPS // 2) * among
        fan = Segments(parts.spread(partners).contiguous())
        instance, label = parts.index[fan.index], parts.ranges(0 * parts.sizes)
        following = fan.ranges(label + 1) % parts.sizes[instance]
        return self._keys(fan.index, parts.ptr[instance] + following)

    def sweeps(self) -> Iterator[tuple[Tensor, float]]:
        """Yield sets of pairs that share no part, each with its share of the pairs that wait."""
        parts, a, b = self.graph.parts.segments, self.first, self.second
        instance = parts.index[a]
        offset, salt = parts.ptr[instance], self.graph.salt[instance]
        chance = hashed(salt + (a - offset) + ((b - offset) << 32)).abs() * (CHANCE_STEPS - 1)
        length = self.pair_of_seed.bincount(minlength=len(a)).clamp(max=LONGEST_BORDER)
        waiting = ((LONGEST_BORDER - length) * CHANCE_STEPS + chance.long()).argsort(stable=True)
        for _ in range(MOST_SWEEPS):
            if not len(waiting):
                return
            priority = -torch.arange(len(waiting), device=a.device)
            met = handshakes(a[waiting], b[waiting], priority, parts.total)[0]
            yield waiting[met].sort().values, len(met) / len(waiting)
            is_waiting = torch.ones_like(waiting, dtype=torch.bool).index_fill_(0, met, False)
            waiting = waiting[positions_of(is_waiting)]

    def pairs(self, met: Tensor) -> PartPairs:
        first = self.first[met]
        return PartPairs(first, self.second[met], self.graph.parts.segments.index[first])

    def band(self, met: Tensor, part: Tensor, depth: int) -> tuple[Tensor, Segments]:
        """Return the free vertices within `depth` edges of the borders of `met`, by pair."""
        graph, number = self.graph, torch.arange(len(met), device=part.device)
        of_part = part.new_full((graph.parts.segments.total,), -1)
        of_part[self.first[met]] = of_part[self.second[met]] = number
        pair = of_part.index_select(0, part)
        if graph.pinned is not None:
            pair = pair.where(graph.pinned == FREE, -1)
        of_meeting = torch.full_like(self.first, -2).index_copy_(0, met, number)
        front = self.seeds[positions_of(of_meeting[self.pair_of_seed] == pair[self.seeds])]
        inside = (graph.instances.spread(self.is_whole) & (pair >= 0)).index_fill_(0, front, True)
        for _ in range(depth - 1):
            leaving, by_source = graph.edges.by_source.take(front)
            target, before = graph.edges.target.index_select(0, leaving), inside
            reached = pair.index_select(0, target) == by_source.spread(pair[front])
            inside = inside.index_fill(0, target[positions_of(reached)], True)
            front = positions_of(inside ^ before)
        rows = positions_of(inside)
        ranked, order = pair[rows].sort(stable=True)
        return rows[order], Segments.of(ranked, len(met))
