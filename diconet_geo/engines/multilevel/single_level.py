"""The split for an instance that has groups, which no coarser level can express."""

import math
from functools import partial

from torch import Tensor

from ...core.run import Run
from ...ops.cost_graph import CostGraph
from .balancing import better
from .coarse_to_fine import CoarseToFine, Levels
from .counting import counted
from .levels import Coarsener, Coarsening
from .reviser import Reviser


class Counting(CoarseToFine):
    """Labels an instance that has groups, by the same rounds on its finest level alone."""

    def network(self) -> Reviser:
        return Reviser(self.settings.width, counts=True)

    def _labelled(
        self,
        graph: CostGraph,
        run: Run,
        merge: Coarsener,
        effort: float,
        deadline: float,
        owner: Tensor | None = None,
        is_pass: bool = False,
    ) -> tuple[Tensor, Levels]:
        assert graph.groups is not None
        memberships = graph.groups.by_vertex.ptr[graph.instances.ptr].diff()
        run.limits.enforce("edges", int(memberships.max()))
        descent, rounds = self._descent(run, owner), math.ceil(effort * self.final_rounds)
        labels = counted(graph, descent, rounds, self.final_cycles, deadline)
        return labels, partial(Coarsening([graph], [], None).to_roots, descent.owner)

    def _combined(
        self, graph: CostGraph, run: Run, merge: Coarsener, labels: Tensor, effort: float
    ) -> Tensor:
        return better(graph, self._labelled(graph, run, merge, effort, run.deadline)[0], labels)
