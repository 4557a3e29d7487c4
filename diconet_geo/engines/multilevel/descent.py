"""Going down the levels of a coarsening, and revising each in the time that there is."""

import time
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...core.run import Run, share_of
from ...ops.cost_graph import CostGraph
from ...ops.kernels.shared import RoundWeights, Schedule
from ...ops.revise import revise
from .levels import Coarsening

#: A cut of less than this share of all edges is thin: revising it costs little beside coarsening.
_THIN = 0.012
#: So it gets this many times the rounds, and the band.
_THIN_ROUNDS, _THIN_BAND = 3, 2


@dataclass(frozen=True)
class Descent:
    """Revises graphs that belong to the run's instances `owner` `[B]`.

    Attributes:
        slack: the room beyond the bounds on a coarse level, in mean vertex weights.
        is_thin: `[B]`, the instances that get more effort.
    """

    run: Run
    owner: Tensor
    network: RoundWeights
    rounds: int
    band: int
    slack: float
    is_thin: Tensor | None = None

    def fitted(self, finest: CostGraph, cut: Tensor) -> "Descent":
        """Return a descent that spends more on the instances whose `cut` `[B]` is thin."""
        return replace(self, is_thin=finest.is_local & (2 * cut < _THIN * finest.edge_groups.sizes))

    def descend(
        self, coarsening: Coarsening, labels: Tensor, ends_coarse: Tensor, deadline: float
    ) -> Tensor:
        """Return the finest level's labels; `ends_coarse` `[B]` if even that is not the input."""
        sizes = [graph.size + len(graph.cost) for graph in coarsening.graphs]
        always = torch.ones_like(ends_coarse)
        for number, level in reversed(list(enumerate(coarsening.levels))):
            graph, is_coarse = coarsening.graphs[number], always if number else ends_coarse
            until = share_of(deadline, sizes[number] / sum(sizes[: number + 1]))
            labels = self.revise(graph, level.hand_down(labels), level.active, is_coarse, until)
        return labels

    def revise(
        self,
        graph: CostGraph,
        labels: Tensor,
        active: Tensor,
        is_coarse: Tensor,
        deadline: float,
        rounds: int | None = None,
        fresh: bool = False,
    ) -> Tensor:
        """Return the labels after one cycle through the pairs of the `active` `[B]` instances."""
        usual = Schedule(rounds or self.rounds, self.band, fresh, deadline)
        plans, slack = [(active, usual)], is_coarse.double() * self.slack
        if self.is_thin is not None:
            longer = usual._replace(
                rounds=usual.rounds * _THIN_ROUNDS, band=usual.band * _THIN_BAND
            )
            plans = [(active & ~self.is_thin, usual), (active & self.is_thin, longer)]
        for among, schedule in plans:
            if time.monotonic() < deadline and bool(among.any()):
                labels, scored = revise(graph, self.network, schedule, labels, among, slack)
                self.run.split_scores.index_add_(0, self.owner, scored)
        return labels
