"""Two-way choices, for the twin: vertices of two parts decide afresh between them.

Pairs of parts that share no part do not affect each other's cost or weights, so they are
instances of their own, and each can be kept or undone by itself.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .cost_graph import CostGraph
from .edges import Edges
from .kernels.shared import PLATEAU, ROUNDING, TINY
from .meetings import PartPairs
from .memberships import PairCounts
from .segments import Segments, positions_of


@dataclass(frozen=True)
class IsingProblem:
    """`M` vertices, grouped by pair. A spin is +1 for the first part and -1 for the second.

    The cost is a constant less half of: `coupling` times the ends' spins, summed over undirected
    edges, plus `field` times the spins.

    Attributes:
        spin: `[M]`, as the vertices stand.
        bounds: `[2, C]`, the least and the most weight of these vertices in the first part.
    """

    segments: Segments
    edges: Edges
    coupling: Tensor
    field: Tensor
    weight: Tensor
    spin: Tensor
    bounds: Tensor | None = None
    counts: PairCounts | None = None

    @classmethod
    def of(
        cls, graph: CostGraph, part: Tensor, pairs: PartPairs, rows: Tensor, segments: Segments
    ) -> "IsingProblem":
        """Return the unbounded problem of `rows`, given every vertex's `part` `[N]`."""
        first, second = segments.spread(pairs.first), segments.spread(pairs.second)
        side = (part.index_select(0, rows) == first).float() * 2 - 1
        edges = Edges(graph.edges.by_source, graph.edges.target, graph.cost)
        inner = edges.among(rows, segments.index)
        assert inner.attr is not None

        leaving, by_source = edges.by_source.take(rows)
        target, cost = (each.index_select(0, leaving) for each in (edges.target, graph.cost))
        theirs = part.index_fill(0, rows, -1).index_select(0, target)
        pull = (theirs == by_source.spread(first)).float()
        pull -= (theirs == by_source.spread(second)).float()
        field = by_source.sum((cost * pull).unsqueeze(1)).view(-1)
        if graph.node_cost is not None:
            offset = segments.spread(graph.parts.segments.ptr[pairs.instance])
            field += graph.node_cost[rows, second - offset] - graph.node_cost[rows, first - offset]
        plain = Edges(inner.by_source, inner.target)
        return cls(segments, plain, inner.attr, field, graph.weight[rows], side)

    def total_of(self, values: Tensor) -> Tensor:
        """Return `[M]`: the sum of `values` `[E]` over each vertex's edges."""
        return self.edges.by_source.sum(values.unsqueeze(1)).view(-1)

    def weight_in_first(self, spin: Tensor) -> Tensor:
        """Return `[C]`."""
        return self.segments.sum(self.weight * (spin > 0))

    def rounded(self, y: Tensor) -> Tensor:
        """Return the spins for positions `y` `[M]`: their signs, as far as the bounds allow."""
        return 2 * _leaning(y, self.weight, self.segments, self.bounds).float() - 1

    def accepted(self, spin: Tensor) -> Tensor:
        """Return the best of the spins as they stand, of `spin`, and of a choice of its regions.

        Changes that share no edge do not affect each other's cost. So each connected region of
        them is taken if it gains; where the bounds object, those that gain least for their weight
        give way. Of the three, the best is nearest to the bounds, and then cheapest.
        With groups, all changes of a pair are one region.
        """
        is_changed = spin != self.spin
        changed = positions_of(is_changed)
        held = self.edges.sum((self.spin * ~is_changed).unsqueeze(1), self.coupling).view(-1)
        if self.counts is None:
            roots, region = self.edges.among(changed).components().unique(return_inverse=True)
            pair = self.segments.index[changed[roots]]
        else:
            pair, region = self.segments.index[changed].unique(return_inverse=True)
        each = torch.stack([(spin * (held + self.field)).double(), spin * self.weight], 1)
        gain, shift = each.new_zeros(len(pair), 2).index_add_(0, region, each[changed]).T
        regions = Segments.of(pair, self.segments.count)
        if self.counts is not None:
            gain = gain + self.counts.gain(self.spin, spin)[pair]

        if self.bounds is None:
            is_taken = gain + PLATEAU > 0
        else:
            before = self.weight_in_first(self.spin)
            lightest = before + regions.sum(shift.clamp(max=0))
            worth = (gain + PLATEAU) / (shift.abs() + TINY) * (1 - 2 * (shift < 0))
            is_picked = _leaning(worth, shift.abs(), regions, self.bounds - lightest) != (shift < 0)
            noise = ROUNDING * self.segments.sum(self.weight)
            excess, best = (before - before.clamp(*self.bounds)).abs(), 0 * before
            is_taken = torch.zeros_like(is_picked)
            for offer in (~is_taken, is_picked):
                after, gained = before + regions.sum(shift * offer), regions.sum(gain * offer)
                missed = (after - after.clamp(*self.bounds)).abs()
                wins = (missed < excess - noise) | ((missed <= excess + noise) & (gained >= best))
                excess, best = missed.where(wins, excess), gained.where(wins, best)
                is_taken = offer.where(regions.spread(wins), is_taken)
        kept = spin[changed].where(is_taken[region], self.spin[changed])
        return self.spin.index_copy(0, changed, kept)


def _leaning(y: Tensor, weight: Tensor, segments: Segments, bounds: Tensor | None) -> Tensor:
    """Return where `y` is positive, less or plus those nearest to 0, to weigh within `bounds`."""
    if bounds is None:
        return y > 0
    order = segments.descending(y)
    weight = weight.index_select(0, order)
    taken = segments.cumsum(weight)
    low, high = (segments.spread(bound) for bound in bounds)
    wanted = (y > 0).index_select(0, order) | (taken - weight < low)
    return wanted.scatter(0, order, wanted & (taken <= high))
