"""A batch of graphs whose labelling costs a sum over edges and vertices."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...data.edges import Edges
from ...data.elements import Terms
from ...data.noise import hashed, salted
from ...data.packed import Packed
from ...data.segments import Segments, positions_of

#: The pin of a vertex that may take any label.
FREE = -1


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
        terms = [each.terms for each in batch.members if each.terms is not None]
        if batch.edges is None or len(terms) < len(batch.members):
            raise TypeError("multilevel labelling needs a graph task whose cost is a sum")
        units = [_unit(each) for each in terms]
        cost = batch.joined([(t.edge_cost / u).astype(np.float32) for t, u in zip(terms, units)])
        node_cost = pinned = None
        if widths := [each.node_cost.shape[1] for each in terms if each.node_cost is not None]:
            width = max(*widths, *(each.budget for each in batch.members))
            node_cost = batch.joined([_padded(t, u, width) for t, u in zip(terms, units)])
        if any(each.pinned is not None for each in terms):
            pins = [np.full(len(t.weight), FREE) if t.pinned is None else t.pinned for t in terms]
            pinned = batch.joined(pins).long()
        segments = Segments(batch.budget)
        low, high = segments.spread(batch.joined([np.array([t.bounds], float) for t in terms])).T
        weight = batch.joined([each.weight for each in terms]).double()
        edges, parts = replace(batch.edges, attr=None), Parts(segments, low, high)
        return cls(batch.instances, edges, cost, weight, node_cost, pinned, parts, batch.salt)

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


def _unit(terms: Terms) -> float:
    for costs in (terms.edge_cost, terms.node_cost):
        if costs is not None and (largest := np.abs(costs).max(initial=0)):
            return float(np.abs(costs / largest).mean() * largest)
    return 1.0


def _padded(terms: Terms, unit: float, width: int) -> np.ndarray:
    costs = np.zeros((len(terms.weight), width), np.float32)
    if terms.node_cost is not None:  # only differences matter, and an offset would cost digits
        least = terms.node_cost.min(1, keepdims=True)
        costs[:, : terms.node_cost.shape[1]] = (terms.node_cost - least) / unit
    return costs
