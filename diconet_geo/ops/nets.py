"""The nets, or hyperedges, of a batch of hypergraphs, and what one pair of parts sees of them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .dispatch import arrays
from .edges import Edges
from .kernels.shared import LEAST_CHANCE, NetArrays
from .noise import hashed
from .segments import Segments, positions_of

#: In the guide, a pin is linked to this many others of its net on either side.
_REACH = 4
_SIGNATURE_STAGES, _SIGNATURE_BITS = (0, 1 << 40, 1 << 41), 20


@dataclass(frozen=True)
class Nets:
    """`H` different nets over `size` vertices. Each has two pins or more, in ascending order.

    Attributes:
        pin: `[P]`, the vertices, grouped `by_net`.
        weight: `[H]`, paid if a net is cut.
        counts_parts: `[H]`, whether it is paid for each of the net's parts but one.
    """

    size: int
    by_net: Segments
    pin: Tensor
    weight: Tensor
    counts_parts: Tensor

    @classmethod
    def of(cls, size: int, net: Tensor, pin: Tensor, weight: Tensor, counts: Tensor) -> "Nets":
        """Return the nets that `net` and `pin` `[P]` list in any order. Equal ones add up."""
        keys = (net * size + pin).unique()
        by_net, pin = Segments.of(keys // size, len(weight)), keys % size
        real = positions_of(by_net.sizes > 1)
        signatures, kind = by_net.sum(_signature(pin))[real].unique(return_inverse=True)
        first = torch.full_like(signatures, len(weight)).scatter_reduce_(0, kind, real, "amin")
        total = torch.zeros_like(weight).index_add_(0, first[kind], weight[real])
        kept = first.sort().values
        rows, by_net = by_net.take(kept)
        return cls(size, by_net, pin[rows], total[kept], counts[kept])

    @cached_property
    def incidence(self) -> tuple[Segments, Tensor]:
        """The nets `[P]` of each vertex, and their grouping."""
        vertex, order = self.pin.sort(stable=True)
        return Segments.of(vertex, self.size), self.by_net.index[order]

    @cached_property
    def arrays(self) -> NetArrays:
        """The nets as kernels take them."""
        by_vertex, net = self.incidence
        own = self.by_net.ptr, self.pin, by_vertex.ptr, net, self.weight, self.counts_parts
        return NetArrays(*arrays(*own))

    def contracted(self, parent: Tensor, size: int) -> "Nets":
        return Nets.of(size, self.by_net.index, parent[self.pin], self.weight, self.counts_parts)

    def among(self, rows: Tensor, cells: Segments) -> "Nets":
        """Return what can still be cut within each of the `cells` that group `rows`."""
        (by_vertex, nets), count = self.incidence, max(self.by_net.count, 1)
        listed, by_row = by_vertex.take(rows)
        keys = by_row.spread(cells.index) * count + nets[listed]
        keys, piece, pins = keys.unique(return_inverse=True, return_counts=True)
        net = keys % count
        is_open = self.counts_parts[net] | (pins == self.by_net.sizes[net])
        at = positions_of(is_open[piece])
        terms = self.weight[net], self.counts_parts[net]
        return Nets.of(len(rows), piece[at], by_row.index[at], *terms)

    def guide(self) -> tuple[Edges, Tensor]:
        """Return edges between pins that share a net, and their strengths.

        They say which vertices may join, and which lie near a border; they are not the cost.
        """
        by_net, sizes = self.by_net, self.by_net.spread(self.by_net.sizes)
        fan = Segments((sizes - 1).clamp(max=2 * _REACH))
        step, size = fan.ranges(torch.ones_like(sizes)), fan.spread(sizes)
        step = step.where((step <= _REACH) | (size <= 2 * _REACH), _REACH - step)
        first = fan.spread(by_net.spread(by_net.ptr[:-1]))
        other = self.pin[first + (fan.index - first + step) % size]
        keys, merged = (fan.spread(self.pin) * self.size + other).unique(return_inverse=True)
        strength = fan.spread(by_net.spread(self.weight) / (sizes - 1))
        strength = strength.new_zeros(len(keys)).index_add_(0, merged, strength)
        return Edges(Segments.of(keys // self.size, self.size), keys % self.size), strength

    def paid(self, labels: Tensor) -> Tensor:
        """Return float64 `[size]`: what the nets cost, each charged to its first pin."""
        own, bound = labels[self.pin], self.size + 1
        touched = (self.by_net.index * bound + own).unique() // bound
        others = Segments.of(touched, self.by_net.count).sizes - 1
        paid = self.weight.double() * others.where(self.counts_parts, others > 0)
        return paid.new_zeros(self.size).index_add_(0, self.pin[self.by_net.ptr[:-1]], paid)


def _signature(pin: Tensor) -> Tensor:
    """Return 60 hashed bits for each pin. Nets whose sums of them agree have the same pins."""
    signature = torch.zeros_like(pin)
    for stage in _SIGNATURE_STAGES:
        bits = ((hashed(pin + stage) + 1) * 2 ** (_SIGNATURE_BITS - 1)).long()
        signature = (signature << _SIGNATURE_BITS) + bits
    return signature


@dataclass(frozen=True)
class PairNets:
    """The `H` nets that a choice between two parts can cut or mend, for the twin.

    Attributes:
        row: `[Q]`, their pins among the `M` vertices that take part, grouped `by_net`.
        worth: `[H, 2]`, a net's weight if it can end wholly in the first part; in the second.
    """

    by_net: Segments
    row: Tensor
    worth: Tensor

    @classmethod
    def of(
        cls, whole: Nets, part: Tensor, rows: Tensor, pairs: Segments, choice: Tensor
    ) -> "PairNets":
        """`choice` `[2, C]` holds the two parts of each of the `pairs`, which group `rows`."""
        (by_vertex, nets), count = whole.incidence, max(whole.by_net.count, 1)
        listed, by_row = by_vertex.take(rows)
        keys, order = (by_row.spread(pairs.index) * count + nets[listed]).sort(stable=True)
        keys, sizes = keys.unique_consecutive(return_counts=True)
        net, inner = keys % count, Segments(sizes, len(listed))

        pins, by_net = whole.by_net.take(net)
        theirs = part.index_fill(0, rows, -1)[whole.pin[pins]]
        fixed = by_net.sum((theirs[:, None] == by_net.spread(choice.T[keys // count])).float())
        is_lost = (fixed.sum(1) + sizes < by_net.sizes) & ~whole.counts_parts[net]
        is_open = ~is_lost & (fixed.amin(1) == 0) & (fixed.sum(1) + sizes > 1)
        at, inner = inner.take(kept := positions_of(is_open))
        worth = whole.weight[net, None] * (fixed.flip(1) == 0)
        return cls(inner, by_row.index[order[at]], worth[kept])

    def totals(self, values: Tensor, size: int) -> Tensor:
        """Return `[size, F]`: the sum of `values` `[H, F]` over each vertex's nets."""
        zeros = values.new_zeros(size, values.shape[1])
        return zeros.index_add_(0, self.row, self.by_net.spread(values))

    def pulls(self, shown: Tensor) -> Tensor:
        """Return `[M, 2]`: the pulls, if each column of `shown` `[M, 2]` gives expected spins."""
        chances = (torch.cat([1 + shown, 1 - shown], 1) / 2).clamp(min=LEAST_CHANCE)
        whole = self.by_net.sum(chances.log()[self.row]).exp() * self.worth.repeat_interleave(2, 1)
        others = self.totals(whole, len(shown)) / chances
        return others[:, :2] - others[:, 2:]

    def first_of(self, among: Tensor) -> Tensor:
        """Return `[H]`: each net's first pin that is `among` `[M]`, or else its first pin."""
        return self.row[self.by_net.argmax(among[self.row].float())]

    def kept(self, spin: Tensor) -> Tensor:
        """Return `[H]`: the weight of the nets that `spin` leaves whole."""
        is_whole = self.by_net.sum(torch.stack([spin < 0, spin > 0], 1)[self.row].float()) == 0
        return (self.worth * is_whole).sum(1)
