"""Going down the levels of a coarsening, and revising each in the time that there is."""

import math
import time
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...core.run import Run, share_of
from ...ops.cost_graph import CostGraph
from ...ops.kernels.shared import RoundWeights, Schedule
from ...ops.revise import revise
from .connection import reconnected
from .levels import Coarsening

#: A cut of less than this share of all edges is thin: revising it costs little beside coarsening.
_THIN = 0.012
#: So it gets this many times the rounds, and the band.
_THIN_ROUNDS, _THIN_BAND = 3, 2
#: A level that is skipped leaves bounds unmet, and meeting them later costs more than it saved. So
#: past the deadline, a level of so few edges, or with so small a cut, still gets so many rounds.
_FEW_EDGES, _SMALL_CUT, _FEWEST_ROUNDS = 100_000, 0.05, 4


@dataclass(frozen=True)
class Descent:
    """Revises graphs that belong to the run's instances `owner` `[B]`.

    Attributes:
        slack: `[B]`, the room beyond the bounds on a coarse level, in mean vertex weights.
        cut_share: `[B]`, the share of the edges that is cut, where only a border is revised.
    """

    run: Run
    owner: Tensor
    network: RoundWeights
    rounds: int
    band: int
    net_band: int
    slack: Tensor
    cut_share: Tensor | None = None

    def fitted(self, finest: CostGraph, cut: Tensor) -> "Descent":
        """Return a descent that fits its effort to the instances' `cut` `[B]`."""
        share = 2 * cut / finest.edge_groups.sizes.clamp(min=1)
        return replace(self, cut_share=share.where(finest.is_local, 1))

    def descend(
        self, coarsening: Coarsening, labels: Tensor, ends_coarse: Tensor, deadline: float
    ) -> Tensor:
        """Return the finest level's labels; `ends_coarse` `[B]` if even that is not the input."""
        sizes = [graph.size + len(graph.cost) for graph in coarsening.graphs]
        always = torch.ones_like(ends_coarse)
        for number, level in reversed(list(enumerate(coarsening.levels))):
            graph, is_coarse = coarsening.graphs[number], always if number else ends_coarse
            until = share_of(deadline, sizes[number] / sum(sizes[: number + 1]))
            labels = reconnected(graph, level.hand_down(labels))
            if time.monotonic() < until:
                labels = self.revise(graph, labels, level.active, is_coarse, until)
            if time.monotonic() >= until:
                labels = self._hurried(graph, labels, level.active, is_coarse)
        return labels

    def _hurried(
        self, graph: CostGraph, labels: Tensor, active: Tensor, is_coarse: Tensor
    ) -> Tensor:
        is_cheap = torch.full_like(active, len(graph.cost) <= _FEW_EDGES)
        if self.cut_share is not None:
            is_cheap |= self.cut_share < _SMALL_CUT
        least = replace(self, rounds=min(self.rounds, _FEWEST_ROUNDS), cut_share=None)
        return least.revise(graph, labels, active & is_cheap, is_coarse, math.inf)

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
        band = self.band if graph.nets is None else self.net_band
        usual = Schedule(rounds or self.rounds, band, fresh, deadline)
        plans, slack = [(active, usual)], is_coarse * self.slack
        if self.cut_share is not None:
            is_thin = self.cut_share < _THIN
            longer = usual._replace(
                rounds=usual.rounds * _THIN_ROUNDS, band=usual.band * _THIN_BAND
            )
            plans = [(active & ~is_thin, usual), (active & is_thin, longer)]
        for among, schedule in plans:
            if time.monotonic() < deadline and bool(among.any()):
                labels, scored = revise(graph, self.network, schedule, labels, among, slack)
                self.run.split_scores.index_add_(0, self.owner, scored)
        return labels
