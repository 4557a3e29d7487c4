"""Two-way choices, for the twin: vertices of two parts decide afresh between them.

Pairs of parts that share no part do not affect each other's cost or weights, so they are
instances of their own, and each can be kept or undone by itself.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .cost_graph import CostGraph
from .edges import Edges, components
from .kernels.shared import PLATEAU, ROUNDING, TINY
from .meetings import PartPairs
from .memberships import PairCounts
from .nets import PairNets
from .segments import Segments, positions_of


@dataclass(frozen=True)
class IsingProblem:
    """`M` vertices, grouped by pair. A spin is +1 for the first part and -1 for the second.

    The cost is a constant less half of: `coupling` times the ends' spins, summed over undirected
    edges, plus `field` times the spins.

    Attributes:
        spin: `[M]`, as the vertices stand.
        weight: `[M, L]`.
        bounds: `[2, C, L]`, the least and the most weight of these vertices in the first part.
    """

    segments: Segments
    edges: Edges
    coupling: Tensor
    field: Tensor
    weight: Tensor
    spin: Tensor
    bounds: Tensor | None = None
    counts: PairCounts | None = None
    nets: PairNets | None = None

    @classmethod
    def of(
        cls, graph: CostGraph, part: Tensor, pairs: PartPairs, rows: Tensor, segments: Segments
    ) -> "IsingProblem":
        """Return the unbounded problem of `rows`, given every vertex's `part` `[N]`."""
        first, second = segments.spread(pairs.first), segments.spread(pairs.second)
        side = (part.index_select(0, rows) == first).float() * 2 - 1
        edges = Edges(graph.edges.by_source, graph.edges.target, graph.cost)
        if graph.nets is not None:  # its edges only guide
            edges = Edges(Segments(0 * edges.degree, 0), edges.target[:0], graph.cost[:0])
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
        return cls(segments, plain, inner.attr, field, graph.weights[rows], side)

    def total_of(self, values: Tensor) -> Tensor:
        """Return `[M]`: the sum of `values` `[E]` over each vertex's edges."""
        return self.edges.by_source.sum(values.unsqueeze(1)).view(-1)

    def weight_in_first(self, spin: Tensor) -> Tensor:
        """Return `[C, L]`."""
        return self.segments.sum(self.weight * (spin > 0).unsqueeze(1))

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
            roots, region = self._regions(is_changed, changed).unique(return_inverse=True)
            pair = self.segments.index[roots]
        else:
            pair, region = self.segments.index[changed].unique(return_inverse=True)
        gains = spin * (held + self.field)
        if (nets := self.nets) is not None:  # a net's gain goes to its first pin that changed
            saved = nets.kept(spin) - nets.kept(self.spin)
            gains = gains.index_add(0, nets.first_of(is_changed), saved)
        each = torch.cat([gains.double()[:, None], spin[:, None] * self.weight], 1)
        totals = each.new_zeros(len(pair), each.shape[1]).index_add_(0, region, each[changed])
        gain, shifts, shift = totals[:, 0], totals[:, 1:], totals[:, 1]
        regions = Segments.of(pair, self.segments.count)
        if self.counts is not None:
            gain = gain + self.counts.gain(self.spin, spin)[pair]

        if self.bounds is None:
            is_taken = gain + PLATEAU > 0
        else:
            before = self.weight_in_first(self.spin)
            lightest = before[:, 0] + regions.sum(shift.clamp(max=0))
            worth = (gain + PLATEAU) / (shift.abs() + TINY) * (1 - 2 * (shift < 0))
            is_picked = leaning(worth, shift.abs(), regions, self.bounds[..., 0] - lightest)
            is_picked, is_taken = is_picked != (shift < 0), torch.zeros_like(is_picked)
            noise, best = ROUNDING * self.segments.sum(self.weight[:, 0]), 0 * lightest
            excess = (before - before.clamp(*self.bounds)).abs().sum(1)
            for offer in (~is_taken, is_picked):
                after = before + regions.sum(shifts * offer[:, None])
                missed = (after - after.clamp(*self.bounds)).abs().sum(1)
                gained = regions.sum(gain * offer)
                wins = (missed < excess - noise) | ((missed <= excess + noise) & (gained >= best))
                excess, best = missed.where(wins, excess), gained.where(wins, best)
                is_taken = offer.where(regions.spread(wins), is_taken)
        kept = spin[changed].where(is_taken[region], self.spin[changed])
        return self.spin.index_copy(0, changed, kept)

    def _regions(self, is_changed: Tensor, changed: Tensor) -> Tensor:
        """Return the first row of the region of each of the `changed` rows."""
        if (nets := self.nets) is None:
            return changed[self.edges.among(changed).components()]
        pins = positions_of(is_changed[nets.row])
        ends = nets.row[pins], nets.by_net.spread(nets.first_of(is_changed))[pins]
        return components(torch.cat(ends), torch.cat(ends[::-1]), len(is_changed))[changed]


def leaning(y: Tensor, weight: Tensor, segments: Segments, bounds: Tensor) -> Tensor:
    """Return where `y` is positive, less or plus those nearest to 0, to weigh within `bounds`."""
    order = segments.descending(y)
    weight, is_positive = weight.index_select(0, order), (y > 0).index_select(0, order)
    taken = segments.cumsum(weight)
    low, high = (segments.spread(bound) for bound in bounds)
    wanted = (is_positive | (taken - weight < low)) & (taken <= high)
    return wanted.scatter(0, order, wanted.where(weight > 0, is_positive))
