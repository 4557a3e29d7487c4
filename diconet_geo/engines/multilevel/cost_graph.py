"""A batch of graphs whose labelling costs a sum over edges, vertices, nets and groups."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...ops.dispatch import arrays, runs_kernels
from ...ops.edges import Edges
from ...ops.segments import Segments, positions_of
from ...ops.shared import Graph, hashed, staged
from .shared import COUNT_ROUNDING, HARD_MARKUP, LEAST_CHANCE, GroupArrays, NetArrays

# The nets, or hyperedges, of a batch of hypergraphs, and what one pair of parts sees of them.


#: In `Nets.as_edges`, a pin is linked to this many others of its net on either side.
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

    def as_edges(self) -> tuple[Edges, Tensor]:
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
    """The `H` nets that a choice between two parts can cut or mend, in torch.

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


# The groups of a batch of graphs, and what one pair of parts sees of them.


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
    """The `Q` memberships that a choice between two parts affects, in torch.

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


# A batch of graphs whose labelling costs a sum over edges and vertices.


_NO_COLUMNS, _NO_PINS = np.zeros((0, 0), np.float32), np.zeros(0, np.int64)
_NO_LOADS = np.zeros((0, 0))


@dataclass(frozen=True)
class PartBounds:
    """The `P` parts of `B` instances, grouped by `segments`.

    Attributes:
        low, high: `[P, L]`, the bounds on a part's weight, and on any loads.
        is_connected: `[B]`, whether each part must be one piece.
    """

    segments: Segments
    low: Tensor
    high: Tensor
    is_connected: Tensor

    def take(self, instances: Tensor) -> "PartBounds":
        rows, segments = self.segments.take(instances)
        return PartBounds(segments, self.low[rows], self.high[rows], self.is_connected[instances])

    @cached_property
    def is_bounded(self) -> Tensor:
        """`[B]`: whether the weights of an instance's parts are constrained."""
        return self.high[self.segments.ptr[:-1], 0].isfinite()

    @cached_property
    def arrays(self) -> list[np.ndarray]:
        return arrays(self.segments.ptr, self.low, self.high, self.is_connected)


@dataclass(frozen=True)
class CostGraph:
    """`B` graphs of `N` vertices in all. A label is a part's number within its instance.

    Attributes:
        cost: `[E]`, paid when the ends of an edge differ. An edge attracts if it is positive.
        weight: `[N]` float64.
        node_cost: `[N, K]`, where `K` is the greatest number of parts.
        pinned: `[N]`, a fixed label or `FREE`.
        seed: `[B]`, seeds all noise.
        is_local: `[B]`, whether only vertices at a border can gain by moving, as all edges attract.
        state: `[N, H]`, the vertices' pooled embeddings, if the merge makes any.
        groups: further terms, which count their members. A graph that has them is not contracted.
        nets: a hypergraph's terms. The edges then cost nothing: they only stand for the nets.
        loads: `[N, L - 1]`, where several are balanced. `weight` is their mean.
        beliefs: `[N, K]`, the guide's, on the finest level.
        embedding: `[N, d + 1]`, the sum of the guide's keys over each subtree, and its size.
        affinity: `[E]`, the costs as the guide weighs them when subtrees join.
    """

    instances: Segments
    edges: Edges
    cost: Tensor
    weight: Tensor
    node_cost: Tensor | None
    pinned: Tensor | None
    parts: PartBounds
    seed: Tensor
    is_local: Tensor
    state: Tensor | None = None
    groups: Memberships | None = None
    nets: Nets | None = None
    loads: Tensor | None = None
    beliefs: Tensor | None = None
    embedding: Tensor | None = None
    affinity: Tensor | None = None

    @property
    def size(self) -> int:
        return self.instances.total

    @cached_property
    def arrays(self) -> Graph:
        """The graph as kernels take it."""
        edges = self.edges.by_source.ptr, self.edges.target, self.cost
        columns = self.node_cost, self.pinned, self.state, self.loads
        optional = zip(columns, (_NO_COLUMNS, _NO_PINS, _NO_COLUMNS, _NO_LOADS))
        return Graph(
            *arrays(self.instances.ptr, *edges, self.weight),
            *(absent if own is None else arrays(own)[0] for own, absent in optional),
            *self.parts.arrays,
            *arrays(self.seed, self.is_local),
        )

    @cached_property
    def work(self) -> np.ndarray:
        """`[B + 1]`: the running total of the instances' vertices, edges and memberships."""
        first = self.arrays.first_vertex
        memberships = 0 if self.groups is None else self.groups.arrays.first_membership[first]
        return first + self.arrays.first_edge[first] + memberships

    @cached_property
    def edge_groups(self) -> Segments:
        """The edges, grouped by instance."""
        return Segments.between(self.edges.by_source.ptr[self.instances.ptr], len(self.cost))

    @cached_property
    def grain(self) -> Tensor:
        """`[B]`: the mean weight of a vertex."""
        return self.instances.mean(self.weight)

    @cached_property
    def is_uneven(self) -> Tensor:
        """`[B]`: whether the vertices differ in their weights, or have several."""
        differ = self.instances.min(self.weight) < self.instances.max(self.weight)
        return differ | (self.loads is not None)

    @cached_property
    def weights(self) -> Tensor:
        """`[N, L]`: `weight`, and then the `loads`."""
        weight = self.weight.unsqueeze(1)
        return weight if self.loads is None else torch.cat([weight, self.loads], 1)

    @cached_property
    def _keys(self) -> Tensor:
        return self.instances.ranges(self.seed)

    def keys(self, stage: int, rows: Tensor | None = None) -> Tensor:
        """Return an integer per vertex, from which to hash noise that ignores the batch."""
        return staged(self._keys if rows is None else self._keys.index_select(0, rows), stage)

    def noise(self, stage: int) -> Tensor:
        return hashed(self.keys(stage))

    def part_of(self, labels: Tensor) -> Tensor:
        """Return `[N]`: each vertex's part among those of the whole batch."""
        return labels + self.instances.spread(self.parts.segments.ptr[:-1])

    def part_weights(self, labels: Tensor) -> Tensor:
        """Return `[P, L]`."""
        part, count = self.part_of(labels), self.parts.segments.total
        return torch.stack([part.bincount(own, count) for own in self.weights.T], 1)

    def excess(self, labels: Tensor) -> Tensor:
        """Return `[B]`: by how much the parts and any hard groups miss their bounds, in all."""
        if self.groups is not None:  # the parts' bounds are among them
            return self.groups.instances.sum(self.groups.missed(labels) * self.groups.is_hard)
        weights = self.part_weights(labels)
        missed = weights - weights.clamp(self.parts.low, self.parts.high)
        return self.parts.segments.sum(missed.abs().sum(1))

    def strays(self, labels: Tensor) -> Tensor:
        """Return `[B]`: the pieces beyond one for each part, where parts must be connected."""
        if not bool(self.parts.is_connected.any()):
            return torch.zeros_like(self.seed)
        extra = (self.piece_counts(self.part_of(labels)) - 1).clamp(min=0)
        return self.parts.segments.sum(extra) * self.parts.is_connected

    def piece_counts(self, part: Tensor) -> Tensor:
        """Return `[P]`, given each vertex's `part` `[N]` within the batch."""
        counts = part.new_zeros(self.parts.segments.total)
        return counts.index_add_(0, part, self.leads_piece(part).long())

    def leads_piece(self, labels: Tensor) -> Tensor:
        """Return `[N]`: whether a vertex is the first of a connected piece with one label."""
        return self.edges.pieces(labels) == torch.arange(self.size, device=labels.device)

    def is_cut(self, labels: Tensor) -> Tensor:
        """Return `[E]`: whether the ends of each edge differ."""
        return self.edges.by_source.spread(labels) != labels.index_select(0, self.edges.target)

    def total_cost(self, labels: Tensor) -> Tensor:
        """Return float64 `[B]`."""
        paid = self.nets.paid(labels) if self.nets else self.edges.cut(labels, self.cost) / 2
        if self.node_cost is not None:
            paid += self.node_cost.gather(1, labels[:, None])[:, 0]
        if (groups := self.groups) is None:
            return self.instances.sum(paid)
        penalties = groups.missed(labels) * groups.price * ~groups.is_hard
        return self.instances.sum(paid) + groups.instances.sum(penalties)

    def better(self, first: Tensor, second: Tensor) -> Tensor:
        """Return, for each instance, the labels nearer to the constraints, or else the cheaper."""
        nearer = self.excess(second) - self.excess(first)
        nearer = nearer.where((strays := self.strays(second) - self.strays(first)) == 0, strays)
        is_cheaper = self.total_cost(first) <= self.total_cost(second)
        is_first = (nearer > 0) | (is_cheaper & (nearer == 0))
        return first.where(self.instances.spread(is_first), second)

    def restricted(self, rows: Tensor, cells: Segments, owner: Tensor) -> "CostGraph":
        """Return the vertices `rows` as new instances `cells`, with the edges inside those.

        Each is like its `owner` in the rest.
        """
        if self.affinity is not None:
            return self.with_affinity(lambda own: own.restricted(rows, cells, owner))
        if self.nets is not None:
            nets = self.nets.among(rows, cells)
            return replace(self._with_rows(rows, cells, *nets.as_edges(), owner), nets=nets)
        edges = replace(self.edges, attr=self.cost).among(rows, cells.index)
        assert edges.attr is not None
        return self._with_rows(rows, cells, replace(edges, attr=None), edges.attr, owner)

    def copies(self, instances: Tensor) -> "CostGraph":
        """Return the listed instances, which may repeat."""
        if self.affinity is not None:
            return self.with_affinity(lambda own: own.copies(instances))
        rows, cells = self.instances.take(instances)
        by_source = Segments(self.edges.degree.index_select(0, rows))
        if runs_kernels(self.cost):
            from ...ops import graph_kernels as kernel

            filled = np.empty(by_source.total, np.int64), np.empty(by_source.total, np.float32)
            kernel.copies(self.arrays, *arrays(instances), *filled)
            target, cost = map(torch.from_numpy, filled)
        else:
            leaving, by_instance = self.edge_groups.take(instances, by_source.total)
            shift = by_instance.spread(cells.ptr[:-1] - self.instances.ptr[instances])
            target, cost = self.edges.target[leaving] + shift, self.cost[leaving]
        copied = self._with_rows(rows, cells, Edges(by_source, target), cost, instances)
        return replace(copied, nets=self.nets and self.nets.among(rows, cells))

    def with_affinity(self, change: Callable[["CostGraph"], "CostGraph"]) -> "CostGraph":
        """Return the `change` of the graph, with its affinities changed as its costs are."""
        assert self.affinity is not None
        plain = replace(self, affinity=None)
        return replace(change(plain), affinity=change(replace(plain, cost=self.affinity)).cost)

    def _with_rows(
        self, rows: Tensor, cells: Segments, edges: Edges, cost: Tensor, owner: Tensor
    ) -> "CostGraph":
        node_cost, pinned, loads, embedding = (
            None if column is None else column.index_select(0, rows)
            for column in (self.node_cost, self.pinned, self.loads, self.embedding)
        )
        weight, parts = self.weight.index_select(0, rows), self.parts.take(owner)
        seed, is_local = self.seed[owner], self.is_local[owner]
        terms = cost, weight, node_cost, pinned
        return CostGraph(
            cells, edges, *terms, parts, seed, is_local, loads=loads, embedding=embedding
        )


class Labelling(NamedTuple):
    """A room's problem as the guide sees it: labels for the vertices of a `graph`.

    Attributes:
        first_exclusive: neighbours may not share this label, or any higher one.
        squares_weights: whether half the square of each part's weight is paid, as in modularity.
    """

    graph: CostGraph
    first_exclusive: int | None = None
    squares_weights: bool = False
