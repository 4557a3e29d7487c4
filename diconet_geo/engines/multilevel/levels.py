"""The levels of a graph that was contracted step by step, and the `Hierarchy` that they form."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from ...core.levels import Level
from ...core.run import Run
from ...ops.edges import Edges
from ...ops.noise import salted
from ...ops.segments import Segments, positions_of
from .graph import CostGraph


@dataclass(frozen=True)
class Step:
    """How the `N` vertices of `fine` were joined into those of the next level.

    Attributes:
        parent: `[N]`.
        flipped: `[N]`, in two-way labelling: whether a vertex takes its parent's other label.
        active: `[B]`, the instances that were contracted; the others went up unchanged.
    """

    fine: CostGraph
    parent: Tensor
    flipped: Tensor | None
    active: Tensor

    def hand_down(self, labels: Tensor) -> Tensor:
        labels = labels.index_select(0, self.parent)
        return labels if self.flipped is None else labels ^ self.flipped


@dataclass(frozen=True)
class Levels:
    """The steps from the finest level up, and the coarsest graph with its `kept` labels."""

    steps: list[Step]
    top: CostGraph
    kept: Tensor | None

    @property
    def finest(self) -> CostGraph:
        return self.steps[0].fine if self.steps else self.top


class Coarsener(Protocol):
    """A merge that grows levels from the bottom."""

    def coarsen(
        self, graph: CostGraph, size: Tensor, run: Run, owner: Tensor, kept: Tensor | None = None
    ) -> Levels: ...


def contracted(
    graph: CostGraph, leader: Tensor, flipped: Tensor | None
) -> tuple[CostGraph, Tensor, Tensor]:
    """Join each vertex to its `leader` `[N]`, which leads itself.

    Returns the coarse graph, with no state; each vertex's parent; and the leaders.
    """
    leads = leader == torch.arange(graph.size, device=leader.device)
    leaders = positions_of(leads)
    parent, size = (leads.cumsum(0) - 1).index_select(0, leader), len(leaders)

    edges, cost, node_cost = graph.edges, graph.cost, graph.node_cost
    source, target = edges.by_source.spread(parent), parent.index_select(0, edges.target)
    if flipped is not None:
        cost = torch.where(graph.is_cut(flipped), -cost, cost)
    outer = positions_of(source != target)
    bits = max(size - 1, 1).bit_length()
    keys, order = (source << bits).add_(target).index_select(0, outer).sort(stable=True)
    keys, merged = keys.unique_consecutive(return_inverse=True)
    cost = cost.new_zeros(len(keys)).index_add_(0, merged, cost[outer].index_select(0, order))
    edges = Edges(Segments.of(keys >> bits, size), keys & (2**bits - 1))

    if node_cost is not None:
        if flipped is not None:
            column = torch.arange(node_cost.shape[1], device=leader.device)
            node_cost = node_cost.gather(1, column ^ (flipped[:, None] & (column < 2)))
        node_cost = node_cost.new_zeros(size, node_cost.shape[1]).index_add_(0, parent, node_cost)
    weight = graph.weight.new_zeros(size).index_add_(0, parent, graph.weight)
    pinned = None if graph.pinned is None else graph.pinned[leaders]
    instances = Segments(torch.searchsorted(leaders, graph.instances.ptr).diff(), size)
    coarse = CostGraph(instances, edges, cost, weight, node_cost, pinned, graph.parts, graph.salt)
    return coarse, parent, leaders


def reseeded(salt: Tensor, stage: int | Tensor) -> Tensor:
    """Return salts for another `stage`, such that different sequences of stages stay unrelated."""
    return salted(salt ^ (salt >> 7), 1) * (2 * stage + 3)


def rungs(levels: Levels, chosen: Tensor | None = None) -> list[Level]:
    """Return the steps of the `chosen` instances (by default all), and a last one to the roots."""
    graphs = [*(step.fine for step in levels.steps), levels.top]
    every = torch.ones_like(levels.top.salt, dtype=torch.bool)
    links = [(step.parent, step.active) for step in levels.steps]
    links.append((levels.top.instances.index, every))
    above = [*(graph.instances for graph in graphs[1:]), Segments(every.long(), len(every))]
    found = []
    for graph, (parent, active), upper in zip(graphs, links, above):
        assert graph.state is not None
        instances, state = graph.instances, graph.state.detach()
        if chosen is not None:
            rows, instances = instances.take(chosen)
            shift = Segments(upper.sizes[chosen]).ptr[:-1] - upper.ptr[chosen]
            parent, active, state = (
                parent[rows] + instances.spread(shift),
                active[chosen],
                state[rows],
            )
        found.append(Level(instances, parent, active, state))
    return found
