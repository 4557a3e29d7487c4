"""A batch of graphs whose labelling costs a sum over edges and vertices."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .dispatch import arrays, runs_kernels
from .edges import Edges
from .kernels.shared import Graph
from .memberships import Memberships
from .nets import Nets
from .noise import hashed, salted
from .segments import Segments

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
        salt: `[B]`, seeds all noise.
        is_local: `[B]`, whether only vertices at a border can gain by moving, as all edges attract.
        state: `[N, H]`, the vertices' pooled embeddings, if the merge makes any.
        groups: further terms, which count their members. A graph that has them is not contracted.
        nets: a hypergraph's terms. The edges then cost nothing: they are the nets' guide.
        loads: `[N, L - 1]`, where several are balanced. `weight` is their mean.
    """

    instances: Segments
    edges: Edges
    cost: Tensor
    weight: Tensor
    node_cost: Tensor | None
    pinned: Tensor | None
    parts: PartBounds
    salt: Tensor
    is_local: Tensor
    state: Tensor | None = None
    groups: Memberships | None = None
    nets: Nets | None = None
    loads: Tensor | None = None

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
            *arrays(self.salt, self.is_local),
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
        return self.instances.ranges(self.salt)

    def keys(self, stage: int, rows: Tensor | None = None) -> Tensor:
        """Return an integer per vertex, from which to hash noise that ignores the batch."""
        return salted(self._keys if rows is None else self._keys.index_select(0, rows), stage)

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
            return torch.zeros_like(self.salt)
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

    def restricted(self, rows: Tensor, cells: Segments, owner: Tensor) -> "CostGraph":
        """Return the vertices `rows` as new instances `cells`, with the edges inside those.

        Each is like its `owner` in the rest.
        """
        if self.nets is not None:
            nets = self.nets.among(rows, cells)
            return replace(self._with_rows(rows, cells, *nets.guide(), owner), nets=nets)
        edges = replace(self.edges, attr=self.cost).among(rows, cells.index)
        assert edges.attr is not None
        return self._with_rows(rows, cells, replace(edges, attr=None), edges.attr, owner)

    def copies(self, instances: Tensor) -> "CostGraph":
        """Return the listed instances, which may repeat."""
        rows, cells = self.instances.take(instances)
        by_source = Segments(self.edges.degree.index_select(0, rows))
        if runs_kernels(self.cost):
            from .kernels import subgraph as kernel

            filled = np.empty(by_source.total, np.int64), np.empty(by_source.total, np.float32)
            kernel.copies(self.arrays, *arrays(instances), *filled)
            target, cost = map(torch.from_numpy, filled)
        else:
            leaving, by_instance = self.edge_groups.take(instances, by_source.total)
            shift = by_instance.spread(cells.ptr[:-1] - self.instances.ptr[instances])
            target, cost = self.edges.target[leaving] + shift, self.cost[leaving]
        copied = self._with_rows(rows, cells, Edges(by_source, target), cost, instances)
        return replace(copied, nets=self.nets and self.nets.among(rows, cells))

    def _with_rows(
        self, rows: Tensor, cells: Segments, edges: Edges, cost: Tensor, owner: Tensor
    ) -> "CostGraph":
        node_cost, pinned, loads = (
            None if column is None else column.index_select(0, rows)
            for column in (self.node_cost, self.pinned, self.loads)
        )
        weight, parts = self.weight.index_select(0, rows), self.parts.take(owner)
        salt, is_local = self.salt[owner], self.is_local[owner]
        terms = cost, weight, node_cost, pinned
        return CostGraph(cells, edges, *terms, parts, salt, is_local, loads=loads)
