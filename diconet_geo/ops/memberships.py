"""The groups of a batch of graphs, and what one pair of parts sees of them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .dispatch import arrays
from .kernels.shared import COUNT_ROUNDING, HARD_MARKUP, GroupArrays
from .segments import Segments, positions_of


@dataclass(frozen=True)
class Memberships:
    """`P` memberships, grouped `by_vertex`, in `G` groups, which are grouped by `instances`.

    Each group counts in units of its members' mean weight.

    Attributes:
        group, label, weight: `[P]`.
        least, most: `[G]`, float64 as the weights are.
        price: `[G]`, what a unit beyond the bounds costs; for a hard group, what mending may.
        is_hard: `[G]`.
    """

    by_vertex: Segments
    instances: Segments
    group: Tensor
    label: Tensor
    weight: Tensor
    least: Tensor
    most: Tensor
    price: Tensor
    is_hard: Tensor

    @cached_property
    def arrays(self) -> GroupArrays:
        """The memberships as kernels take them."""
        own = self.group, self.label, self.weight, self.least, self.most, self.price, self.is_hard
        return GroupArrays(*arrays(self.by_vertex.ptr, *own))

    def counts(self, labels: Tensor) -> Tensor:
        """Return `[G]`."""
        counted = self.weight * (self.by_vertex.spread(labels) == self.label)
        return torch.zeros_like(self.least).index_add_(0, self.group, counted)

    def missed(self, labels: Tensor) -> Tensor:
        """Return `[G]`: by how much each count leaves its bounds."""
        return beyond(self.counts(labels), self.least, self.most)


def beyond(count: Tensor, least: Tensor, most: Tensor) -> Tensor:
    """Return by how much `count` leaves its bounds, short of rounding."""
    missed = (count - count.clamp(least, most)).abs()
    return missed * (missed > COUNT_ROUNDING)


@dataclass(frozen=True)
class PairCounts:
    """The `Q` memberships that a choice between two parts affects, for the twin.

    Each of the `H` groups among them is listed once for every pair that affects it.

    Attributes:
        group: `[Q]`, grouped by `by_row`.
        shift: `[Q]`, what the count gains when the member goes from the second part to the first.
        pairs: the groups, grouped by pair.
        count: `[H]`, as the vertices stand.
    """

    by_row: Segments
    group: Tensor
    shift: Tensor
    pairs: Segments
    count: Tensor
    least: Tensor
    most: Tensor
    price: Tensor
    is_hard: Tensor

    @classmethod
    def of(
        cls, whole: Memberships, labels: Tensor, rows: Tensor, pairs: Segments, choice: Tensor
    ) -> "PairCounts":
        """`choice` `[2, C]` holds the two labels of each of the `pairs`, which group `rows`."""
        listed, by_row = whole.by_vertex.take(rows)
        pair, label = by_row.spread(pairs.index), whole.label[listed]
        side = (label == choice[0, pair]).double() - (label == choice[1, pair]).double()
        kept, total = positions_of(side != 0), max(whole.instances.total, 1)
        keys, group = (pair * total + whole.group[listed])[kept].unique(return_inverse=True)
        by_row = Segments.between(torch.searchsorted(kept, by_row.ptr), len(kept))
        columns = whole.counts(labels), whole.least, whole.most, whole.price, whole.is_hard
        shift, by_pair = (
            (side * whole.weight[listed])[kept],
            Segments.of(keys // total, pairs.count),
        )
        return cls(by_row, group, shift, by_pair, *(each[keys % total] for each in columns))

    def moved(self, count: Tensor, before: Tensor, after: Tensor) -> Tensor:
        """Return `count` `[H]` once the spins `[M]` have gone from `before` to `after`."""
        change = self.by_row.spread((after - before) / 2) * self.shift
        return count.index_add(0, self.group, change.to(count.dtype))

    def gain(self, before: Tensor, after: Tensor) -> Tensor:
        """Return `[C]`: what each pair saves on its groups by that change."""
        counts = self.count, self.moved(self.count, before, after)
        old, new = (beyond(each, self.least, self.most) for each in counts)
        return self.pairs.sum((old - new) * self.price * (1 + (HARD_MARKUP - 1) * self.is_hard))
