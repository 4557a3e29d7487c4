"""Two-way choices in torch: which pairs of parts meet, their problem, and its rounding."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ...ops.edges import Edges, components, handshakes
from ...ops.segments import Segments, positions_of
from ...ops.shared import FREE, hashed
from .cost_graph import CostGraph, PairCounts, PairNets
from .shared import CHANCE_STEPS, LONGEST_BORDER, MOST_SWEEPS, PLATEAU, ROUNDING, TINY, UNSURE

# Which pairs of parts meet on a level, and which of their vertices take part.


@dataclass(frozen=True)
class PartPairs:
    """`C` pairs of parts `first < second`, numbered within the batch, and their `instance`."""

    first: Tensor
    second: Tensor
    instance: Tensor


class QuotientGraph:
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
        self.border = borders // parts.total
        touching = self._keys(part[self.border], borders % parts.total)
        keys = torch.cat([touching, self._ring(active & ~by_border)])
        keys, pair = keys.unique(return_inverse=True)
        self.first, self.second = keys // parts.total, keys % parts.total
        self.pair_at_border = pair[: len(touching)]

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
        offset, seed = parts.ptr[instance], self.graph.seed[instance]
        chance = hashed(seed + (a - offset) + ((b - offset) << 32)).abs() * (CHANCE_STEPS - 1)
        length = self.pair_at_border.bincount(minlength=len(a)).clamp(max=LONGEST_BORDER)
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
        front = self.border[positions_of(of_meeting[self.pair_at_border] == pair[self.border])]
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


# Two-way choices, in torch: vertices of two parts decide afresh between them.
#
# Pairs of parts that share no part do not affect each other's cost or weights, so they are
# instances of their own, and each can be kept or undone by itself.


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
        if graph.nets is not None:  # its edges only stand for the nets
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


# From positions to spins that meet the bounds, in torch.


def rounded(problem: IsingProblem, y: Tensor, is_uneven: Tensor, is_frustrated: Tensor) -> Tensor:
    """Return the spins for positions `y` `[M]`: their signs, as far as the bounds allow.

    Where a pair `is_uneven` `[C]` in its weights, the vertices nearest to the middle rarely add
    up to what is missing. So if its signs miss the bounds, all choices for those are tried.
    So they are where it `is_frustrated` `[C]`, as the last rounds' noise leaves a few astray.
    """
    spin = 2 * (y > 0).float() - 1
    if problem.bounds is None:
        return _enumerated(problem, y, spin, positions_of(is_frustrated))
    held = problem.weight_in_first(spin)
    is_open = is_frustrated | (is_uneven & (held != held.clamp(*problem.bounds)).any(1))
    for weight, bounds in zip(problem.weight.T, problem.bounds.unbind(2)):
        spin = 2 * leaning(y.abs() * spin, weight, problem.segments, bounds).float() - 1
    return _enumerated(problem, y, spin, positions_of(is_open))


def _enumerated(problem: IsingProblem, y: Tensor, spin: Tensor, pairs: Tensor) -> Tensor:
    """Flip the subset of the least sure spins that is nearest to the bounds, and then cheapest."""
    if not len(pairs):
        return spin
    segments, edges, bit = problem.segments, problem.edges, torch.arange(UNSURE, device=y.device)
    is_real = bit < segments.sizes[pairs, None]
    rows = segments.descending(-y.abs())[segments.ptr[pairs, None] + bit * is_real]
    subsets = (torch.arange(1 << UNSURE, device=y.device)[:, None] >> bit & 1).double()
    own = spin[rows].double() * is_real

    slot = torch.full_like(segments.index, -1)
    slot[rows[is_real]] = positions_of(is_real.view(-1))
    first, second = edges.by_source.spread(slot), slot[edges.target]
    inner, between = positions_of((first >= 0) & (second >= 0)), own.new_zeros(own.numel(), UNSURE)
    between[first[inner], second[inner] % UNSURE] = problem.coupling[inner].double()
    between = between.view(-1, UNSURE, UNSURE) * own[:, :, None] * own[:, None, :]
    held = edges.sum(spin.unsqueeze(1), problem.coupling).view(-1) + problem.field
    cost = (own * held[rows]) @ subsets.T - ((subsets @ between) * subsets).sum(2)

    if problem.bounds is not None:
        moved = subsets @ (own[:, :, None] * problem.weight[rows])
        weights = problem.weight_in_first(spin)[pairs, None] - moved
        excess = (weights - weights.clamp(*problem.bounds[:, pairs, None])).abs().sum(2)
        least = excess.amin(1) + ROUNDING * segments.sum(problem.weight[:, 0])[pairs]
        cost = cost.where(excess <= least[:, None], torch.inf)
    flipped = rows[is_real & (subsets[cost.argmin(1)] > 0)]
    return spin.index_copy(0, flipped, -spin[flipped])
