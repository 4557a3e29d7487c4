"""A batch of graphs whose labelling costs a sum over edges and vertices."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...data.constraints import FREE
from ...data.elements import Costs
from ...data.packed import Packed
from ...ops.edges import Edges
from ...ops.noise import hashed, salted
from ...ops.segments import Segments, positions_of


@dataclass(frozen=True)
class Parts:
    """The `P` parts of `B` instances, grouped by `segments`; each must weigh `low` to `high`."""

    segments: Segments
    low: Tensor
    high: Tensor

    def take(self, instances: Tensor) -> "Parts":
        rows, segments = self.segments.take(instances)
        return Parts(segments, self.low[rows], self.high[rows])


@dataclass(frozen=True)
class CostGraph:
    """`B` graphs of `N` vertices in all. A label is a part's number within its instance.

    Attributes:
        cost: `[E]`, paid when the ends of an edge differ. An edge attracts if it is positive.
        weight: `[N]` float64.
        node_cost: `[N, K]`, where `K` is the greatest number of parts.
        pinned: `[N]`, a fixed label or `FREE`.
        salt: `[B]`, seeds all noise.
        state: `[N, H]`, the vertices' pooled embeddings, once the merge has made them.
    """

    instances: Segments
    edges: Edges
    cost: Tensor
    weight: Tensor
    node_cost: Tensor | None
    pinned: Tensor | None
    parts: Parts
    salt: Tensor
    state: Tensor | None = None

    @classmethod
    def of(cls, batch: Packed) -> "CostGraph":
        """Return the graphs of a batch, each one's costs scaled to a mean magnitude of 1."""
        costs = [each.costs() for each in batch.members if each.costs is not None]
        if batch.edges is None or len(costs) < len(batch.members):
            raise TypeError("multilevel labelling needs a graph task whose cost is a sum")
        units, node_cost = [_unit(each) for each in costs], None
        cost = batch.joined([(c[0] / unit).astype(np.float32) for c, unit in zip(costs, units)])
        if any(each[1] is not None for each in costs):
            width = max(2, *(each.budget for each in batch.members))
            sizes = map(len, batch.members)
            node_cost = batch.joined([_padded(*each, width) for each in zip(costs, units, sizes)])
        edges = replace(batch.edges, attr=None)
        return replace(cls.costless(batch), edges=edges, cost=cost, node_cost=node_cost)

    @classmethod
    def costless(cls, batch: Packed) -> "CostGraph":
        """Return the constraints of a batch alone, as graphs with no edges."""
        rules = [each.constraints for each in batch.members if each.constraints is not None]
        if len(rules) < len(batch.members):
            raise TypeError("multilevel labelling needs the constraints of a partition")
        pinned, segments = None, Segments(batch.budget)
        if any(each.pinned is not None for each in rules):
            pins = [np.full(len(r.weight), FREE) if r.pinned is None else r.pinned for r in rules]
            pinned = batch.joined(pins).long()
        bounds = batch.joined([np.array([(each.low, each.high) for each in rules], np.float64)])
        parts = Parts(segments, *segments.spread(bounds).T)
        weight = batch.joined([each.weight for each in rules]).double()
        none = batch.salt[:0]
        edges = Edges(Segments(none.new_zeros(len(weight)), 0), none)
        return cls(batch.instances, edges, none.float(), weight, None, pinned, parts, batch.salt)

    @property
    def size(self) -> int:
        return self.instances.total

    @cached_property
    def edge_groups(self) -> Segments:
        """The edges, grouped by instance."""
        return Segments(self.edges.by_source.ptr[self.instances.ptr].diff(), len(self.cost))

    @cached_property
    def is_bounded(self) -> Tensor:
        """`[B]`: whether the weights of an instance's parts are constrained."""
        return self.parts.high[self.parts.segments.ptr[:-1]].isfinite()

    @cached_property
    def is_local(self) -> Tensor:
        """`[B]`: whether only vertices at a border can gain by moving, as all edges attract."""
        others = torch.searchsorted(positions_of(self.cost < 0), self.edge_groups.ptr).diff()
        if self.node_cost is not None:
            others = others + self.instances.sum((self.node_cost != 0).any(1))
        return others == 0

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
        totals = self.weight.new_zeros(self.parts.segments.total)
        return totals.index_add_(0, self.part_of(labels), self.weight)

    def excess(self, labels: Tensor) -> Tensor:
        """Return `[B]`: by how much the parts miss their bounds, in all."""
        weights = self.part_weights(labels)
        missed = weights - weights.clamp(self.parts.low, self.parts.high)
        return self.parts.segments.sum(missed.abs())

    def is_cut(self, labels: Tensor) -> Tensor:
        """Return `[E]`: whether the ends of each edge differ."""
        return self.edges.by_source.spread(labels) != labels.index_select(0, self.edges.target)

    def total_cost(self, labels: Tensor) -> Tensor:
        """Return float64 `[B]`."""
        total = self.edge_groups.sum((self.cost * self.is_cut(labels)).double()) / 2
        if self.node_cost is None:
            return total
        return total + self.instances.sum(self.node_cost.gather(1, labels[:, None])[:, 0].double())

    def restricted(self, rows: Tensor, cells: Segments, parts: Parts, salt: Tensor) -> "CostGraph":
        """Return the vertices `rows` as new instances `cells`, with the edges inside those."""
        edges = replace(self.edges, attr=self.cost).among(rows, cells.index)
        assert edges.attr is not None
        return self._with_rows(rows, cells, replace(edges, attr=None), edges.attr, parts, salt)

    def copies(self, instances: Tensor, salt: Tensor) -> "tuple[CostGraph, Tensor]":
        """Return the listed instances, which may repeat, and the vertex behind each of theirs."""
        rows, cells = self.instances.take(instances)
        leaving, by_source = self.edges.by_source.take(rows)
        shift = cells.spread(cells.ptr[:-1] - self.instances.ptr[instances])
        target = self.edges.target.index_select(0, leaving) + by_source.spread(shift)
        edges, cost = Edges(by_source, target), self.cost.index_select(0, leaving)
        return self._with_rows(rows, cells, edges, cost, self.parts.take(instances), salt), rows

    def _with_rows(
        self, rows: Tensor, cells: Segments, edges: Edges, cost: Tensor, parts: Parts, salt: Tensor
    ) -> "CostGraph":
        node_cost, pinned, state = (
            None if column is None else column.index_select(0, rows)
            for column in (self.node_cost, self.pinned, self.state)
        )
        weight = self.weight.index_select(0, rows)
        return CostGraph(cells, edges, cost, weight, node_cost, pinned, parts, salt, state)


def _unit(costs: Costs) -> float:
    for terms in costs:
        if terms is not None and (largest := np.abs(terms).max(initial=0)):
            return float(np.abs(terms / largest).mean() * largest)
    return 1.0


def _padded(costs: Costs, unit: float, size: int, width: int) -> np.ndarray:
    padded, node_cost = np.zeros((size, width), np.float32), costs[1]
    if node_cost is not None:  # only differences matter, and an offset would cost digits
        padded[:, : node_cost.shape[1]] = (node_cost - node_cost.min(1, keepdims=True)) / unit
    return padded
