"""The levels of a graph that was contracted step by step."""

from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from ...core.levels import Level
from ...core.run import Run
from ...ops.cost_graph import CostGraph
from ...ops.noise import salted
from ...ops.segments import Segments


@dataclass(frozen=True)
class Coarsening:
    """The `graphs` from the finest up, the `levels` between them, and the top's `kept` labels."""

    graphs: list[CostGraph]
    levels: list[Level]
    kept: Tensor | None

    @property
    def top(self) -> CostGraph:
        return self.graphs[-1]

    def to_roots(self, chosen: Tensor) -> list[Level]:
        """Return the levels of the `chosen` instances, and a last one that joins each into one."""
        top = self.top
        every = torch.ones_like(top.is_local)
        levels = [*self.levels, Level(top.instances, top.instances.index, every, top.state)]
        if len(chosen) == top.instances.count:
            return levels
        taken, above = [], Segments(every.long(), len(every))
        first_above = torch.arange(len(chosen), device=chosen.device)
        for level in reversed(levels):
            rows, instances = level.instances.take(chosen)
            parent = level.parent[rows] + instances.spread(first_above - above.ptr[chosen])
            state = None if level.state is None else level.state[rows]
            taken.append(Level(instances, parent, level.active[chosen], state))
            above, first_above = level.instances, instances.ptr[:-1]
        return taken[::-1]


class Coarsener(Protocol):
    """A merge that grows levels from the bottom. `Contract` documents each member."""

    def coarsen(
        self, graph: CostGraph, size: Tensor, run: Run, owner: Tensor, kept: Tensor | None = None
    ) -> Coarsening: ...

    def embed(self, graph: CostGraph) -> Tensor: ...


def reseeded(graph: CostGraph, stage: int | Tensor) -> CostGraph:
    """Return `graph` with the noise of another `stage`. Sequences of stages stay unrelated."""
    return replace(graph, salt=salted(graph.salt ^ (graph.salt >> 7), 1) * (2 * stage + 3))
