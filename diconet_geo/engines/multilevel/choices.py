"""Two-way choices: vertices of two parts decide afresh between them, the others stay put.

Pairs of parts that share no part do not affect each other's cost or weights, so they are
instances of their own, and each can be kept or undone by itself.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ...ops.edges import Edges
from ...ops.segments import Segments, positions_of
from .graph import CostGraph

#: A change in cost or weight below this share of the whole is rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Pairs:
    """`C` pairs of parts `first` and `second`, numbered within the batch, and their `instance`."""

    first: Tensor
    second: Tensor
    instance: Tensor


@dataclass(frozen=True)
class Choices:
    """`M` vertices `rows`, grouped by pair. A spin is +1 for the first part and -1 for the second.

    The cost is a constant less half of: `coupling` times the ends' spins, summed over undirected
    edges, plus `field` times the spins.

    Attributes:
        spin: `[M]`, as the vertices stand.
        bounds: `[2, C]`, the least and the most weight of these vertices in the first part.
    """

    rows: Tensor
    segments: Segments
    edges: Edges
    coupling: Tensor
    field: Tensor
    weight: Tensor
    spin: Tensor
    bounds: Tensor | None

    @classmethod
    def of(
        cls, graph: CostGraph, part: Tensor, pairs: Pairs, rows: Tensor, segments: Segments
    ) -> "Choices":
        """Return the unbounded choices of `rows`, given every vertex's `part` `[N]`."""
        first, second = segments.spread(pairs.first), segments.spread(pairs.second)
        leaving, by_source = graph.edges.by_source.take(rows)
        target, cost = (each.index_select(0, leaving) for each in (graph.edges.target, graph.cost))
        theirs = part.index_select(0, target)
        side = (theirs == by_source.spread(first)).float()
        side -= (theirs == by_source.spread(second)).float()
        place = torch.full_like(part, -1)
        place = place.index_copy_(0, rows, torch.arange(len(rows), device=rows.device))
        place = place.index_select(0, target)
        is_inner = (place >= 0) & (side != 0)
        field = by_source.sum((cost * side * ~is_inner).unsqueeze(1)).view(-1)
        if graph.node_cost is not None:
            offset = segments.spread(graph.parts.segments.ptr[pairs.instance])
            field += graph.node_cost[rows, second - offset] - graph.node_cost[rows, first - offset]
        inner = positions_of(is_inner)
        degree = torch.searchsorted(inner, by_source.ptr).diff()
        edges = Edges(Segments(degree, len(inner)), place.index_select(0, inner))
        spin = 2 * (part.index_select(0, rows) == first).float() - 1
        coupling = cost.index_select(0, inner)
        return cls(rows, segments, edges, coupling, field, graph.weight[rows], spin, None)

    @cached_property
    def degree(self) -> Tensor:
        """`[M]`: the total magnitude of what pulls at each vertex."""
        return self.total_of(self.coupling.abs()) + self.field.abs()

    def total_of(self, values: Tensor) -> Tensor:
        """Return `[M]`: the sum of `values` `[E]` over each vertex's edges."""
        return self.edges.by_source.sum(values.unsqueeze(1)).view(-1)

    def excess(self, spin: Tensor) -> Tensor:
        """Return `[C]`: by how much the weights miss their bounds."""
        taken = self.segments.sum(self.weight * (spin > 0))
        return 0 * taken if self.bounds is None else (taken - taken.clamp(*self.bounds)).abs()

    def rounded(self, y: Tensor) -> Tensor:
        """Return the spins for positions `y` `[M]`: their signs, as far as the bounds allow."""
        is_first = y > 0
        if self.bounds is not None:
            order = self.segments.descending(y)
            weight = self.weight.index_select(0, order)
            taken = self.segments.cumsum(weight)
            low, high = (self.segments.spread(bound) for bound in self.bounds)
            wanted = is_first.index_select(0, order) | (taken - weight < low)
            is_first = is_first.scatter(0, order, wanted & (taken <= high))
        return 2 * is_first.float() - 1

    def kept(self, spin: Tensor) -> Tensor:
        """Return the best of the standing spins, `spin`, and those of its changes that gain.

        Changes that share no edge do not affect each other's cost, so each is judged alone.
        """
        is_changed = spin != self.spin
        changed = positions_of(is_changed)
        held = self.edges.sum((self.spin * ~is_changed).unsqueeze(1), self.coupling).view(-1)
        gain = (spin * (held + self.field)).index_select(0, changed).double()
        region = self.edges.among(changed).components()
        gains = torch.zeros_like(gain).index_add_(0, region, gain).index_select(0, region) >= 0
        picked = self.spin.index_copy(0, changed, torch.where(gains, spin[changed], -spin[changed]))
        if self.bounds is None:
            return picked
        saved = torch.zeros_like(self.bounds[0]).index_add_(0, self.segments.index[changed], gain)
        before, whole, partial = (self.excess(each) for each in (self.spin, spin, picked))
        noise = _ROUNDING * self.segments.sum(self.weight)
        takes_whole = (whole < before - noise) | ((saved >= 0) & (whole <= before + noise))
        takes_picked = partial <= whole.where(takes_whole, before) + noise
        spin = spin.where(self.segments.spread(takes_whole), self.spin)
        return picked.where(self.segments.spread(takes_picked), spin)


def bounds_of(
    choices: Choices, graph: CostGraph, weights: Tensor, pairs: Pairs, slack: Tensor
) -> Tensor:
    """Return `Choices.bounds`, given the parts' `weights` `[P]` and extra room `slack` `[C]`.

    Two parts that cannot both meet their bounds share the excess evenly.
    """
    low, high, first, second = graph.parts.low, graph.parts.high, pairs.first, pairs.second
    both = weights[first] + weights[second]
    least = torch.maximum(low[first], both - high[second]) - slack
    most = torch.minimum(high[first], both - low[second]) + slack
    middle, grain = (least + most) / 2, graph.grain[pairs.instance]
    clash = least > most
    least, most = least.where(~clash, middle - grain / 2), most.where(~clash, middle + grain / 2)
    staying = weights[first] - choices.segments.sum(choices.weight * (choices.spin > 0))
    return torch.stack([least, most]) - staying
