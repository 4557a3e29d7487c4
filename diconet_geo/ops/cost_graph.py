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
from .noise import hashed, salted
from .segments import Segments

_NO_COLUMNS, _NO_PINS = np.zeros((0, 0), np.float32), np.zeros(0, np.int64)


@dataclass(frozen=True)
class PartBounds:
    """The `P` parts of `B` instances, grouped by `segments`; each must weigh `low` to `high`."""

    segments: Segments
    low: Tensor
    high: Tensor

    def take(self, instances: Tensor) -> "PartBounds":
        rows, segments = self.segments.take(instances)
        return PartBounds(segments, self.low[rows], self.high[rows])

    @cached_property
    def is_bounded(self) -> Tensor:
        """`[B]`: whether the weights of an instance's parts are constrained."""
        return self.high[self.segments.ptr[:-1]].isfinite()

    @cached_property
    def arrays(self) -> list[np.ndarray]:
        return arrays(self.segments.ptr, self.low, self.high)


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

    @property
    def size(self) -> int:
        return self.instances.total

    @cached_property
    def arrays(self) -> Graph:
        """The graph as kernels take it."""
        edges = self.edges.by_source.ptr, self.edges.target, self.cost
        optional = (self.node_cost, _NO_COLUMNS), (self.pinned, _NO_PINS), (self.state, _NO_COLUMNS)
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
        """Return `[P]`."""
        return self.part_of(labels).bincount(self.weight, self.parts.segments.total)

    def excess(self, labels: Tensor) -> Tensor:
        """Return `[B]`: by how much the parts and any hard groups miss their bounds, in all."""
        if self.groups is not None:  # the parts' bounds are among them
            return self.groups.instances.sum(self.groups.missed(labels) * self.groups.is_hard)
        weights = self.part_weights(labels)
        missed = weights - weights.clamp(self.parts.low, self.parts.high)
        return self.parts.segments.sum(missed.abs())

    def is_cut(self, labels: Tensor) -> Tensor:
        """Return `[E]`: whether the ends of each edge differ."""
        return self.edges.by_source.spread(labels) != labels.index_select(0, self.edges.target)

    def total_cost(self, labels: Tensor) -> Tensor:
        """Return float64 `[B]`."""
        paid = self.edges.cut(labels, self.cost) / 2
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
        return self._with_rows(rows, cells, Edges(by_source, target), cost, instances)

    def _with_rows(
        self, rows: Tensor, cells: Segments, edges: Edges, cost: Tensor, owner: Tensor
    ) -> "CostGraph":
        node_cost, pinned = (
            None if column is None else column.index_select(0, rows)
            for column in (self.node_cost, self.pinned)
        )
        weight, parts = self.weight.index_select(0, rows), self.parts.take(owner)
        salt, is_local = self.salt[owner], self.is_local[owner]
        return CostGraph(cells, edges, cost, weight, node_cost, pinned, parts, salt, is_local)
