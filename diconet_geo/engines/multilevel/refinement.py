"""Refinement: a recurrent GNN decides afresh near the borders, on each level going down."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.run import Run, share_of
from ...ops.dispatch import arrays, runs_kernels, side_by_side
from ...ops.segments import Segments
from ...ops.shared import hashed
from ...solver.resplit import Resplit
from .coarsening import Coarsening
from .cost_graph import CostGraph, PairCounts, PairNets
from .projection import reconnected
from .refinement_network import (
    RefinementNetwork,
)
from .shared import (
    FIRST_SWEEP_STAGE,
    FRESH_SPREAD,
    SMALL_GRAPH,
    RoundWeights,
    Schedule,
)
from .two_way import IsingProblem, PartPairs, QuotientGraph, rounded


def revise(
    graph: CostGraph,
    network: RefinementNetwork,
    schedule: Schedule,
    labels: Tensor,
    active: Tensor,
    slack: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return the labels `[N]` after one cycle through the pairs of the `active` `[B]` instances.

    `slack` `[B]` is room beyond the bounds, in mean vertex weights. Also returns how many scores
    were computed for each instance.
    """
    if not runs_kernels(graph.cost):
        return _in_torch(graph, network, schedule, labels, active, slack)
    from ...ops.graph_kernels import CLOCK
    from . import refinement_kernels as kernel

    revised, scored = labels.numpy().copy(), np.zeros(graph.instances.count, np.int64)
    inputs = RoundWeights(*arrays(*network.weights())), schedule, *arrays(active, slack)
    terms = graph.groups and graph.groups.arrays, graph.nets and graph.nets.arrays
    job = partial(kernel.revise, graph.arrays, *terms, *inputs, revised, scored, CLOCK)
    side_by_side(job, graph.work * schedule.rounds)
    return torch.from_numpy(revised), torch.from_numpy(scored)


def _in_torch(
    graph: CostGraph,
    network: RefinementNetwork,
    schedule: Schedule,
    labels: Tensor,
    active: Tensor,
    slack: Tensor,
) -> tuple[Tensor, Tensor]:
    part, scored = graph.part_of(labels), torch.zeros_like(graph.seed)
    offset = part - labels
    is_whole = ~graph.is_local | (graph.instances.sizes <= SMALL_GRAPH) | schedule.fresh
    # Among many parts a pair has few vertices, and two that repel would flip in step for ever.
    is_shaken = ~graph.is_local & (graph.parts.segments.sizes > 2)
    held = graph.part_weights(labels) if bool(graph.parts.is_bounded.any()) else None
    may_enumerate = (slack == 0) & (graph.groups is None and graph.nets is None)
    is_uneven = may_enumerate & graph.is_uneven
    is_frustrated = may_enumerate & ~graph.is_local & ~is_shaken
    stays_connected = not schedule.fresh and bool(graph.parts.is_connected.any())
    meetings = QuotientGraph(graph, part, active, is_whole)
    for sweep, (met, share) in enumerate(meetings.sweeps()):
        if (left := schedule.deadline - time.monotonic()) <= 0:
            break
        pairs, (rows, segments) = meetings.pairs(met), meetings.band(met, part, schedule.band)
        if not len(rows):
            continue
        problem = IsingProblem.of(graph, part, pairs, rows, segments)
        if held is not None:
            staying = held[pairs.first] - problem.weight_in_first(problem.spin)
            problem = replace(problem, bounds=_bounds(graph, held, pairs, slack) - staying)
        choice = torch.stack([pairs.first, pairs.second])
        if graph.nets is not None:
            problem = replace(problem, nets=PairNets.of(graph.nets, part, rows, segments, choice))
        if graph.groups is not None:
            choice = choice - graph.parts.segments.ptr[pairs.instance]
            counts = PairCounts.of(graph.groups, part - offset, rows, segments, choice)
            problem = replace(problem, counts=counts)

        keys = graph.keys(FIRST_SWEEP_STAGE + sweep, rows)
        start = FRESH_SPREAD * hashed(~keys) if schedule.fresh else problem.spin
        start = start * (1 - segments.spread(is_shaken[pairs.instance]) * hashed(~keys).abs())
        state = None if graph.state is None else graph.state.index_select(0, rows)
        timed = schedule._replace(deadline=time.monotonic() + share * left)
        y, rounds = network(problem, timed, start, keys, state)
        scored.index_add_(0, pairs.instance, rounds * segments.sizes)

        spin = rounded(problem, y, is_uneven[pairs.instance], is_frustrated[pairs.instance])
        spin = spin if schedule.fresh else problem.accepted(spin)
        if stays_connected:
            after = graph.piece_counts(_moved(part, rows, segments, pairs, spin))
            is_more = after > graph.piece_counts(part)
            is_split = is_more[pairs.first] | is_more[pairs.second]
            is_split &= graph.parts.is_connected[pairs.instance]
            spin = problem.spin.where(segments.spread(is_split), spin)
        part = _moved(part, rows, segments, pairs, spin)
        if held is not None:
            moved = staying + problem.weight_in_first(spin) - held[pairs.first]
            held.index_add_(0, pairs.first, moved).index_add_(0, pairs.second, -moved)
    return part - offset, scored


def _moved(part: Tensor, rows: Tensor, by_pair: Segments, pairs: PartPairs, spin: Tensor) -> Tensor:
    chosen = by_pair.spread(pairs.first).where(spin > 0, by_pair.spread(pairs.second))
    return part.index_copy(0, rows, chosen)


def _bounds(graph: CostGraph, held: Tensor, pairs: PartPairs, slack: Tensor) -> Tensor:
    """Return `[2, C, L]`: the least and the most that the first parts may weigh.

    Two parts that cannot both meet their bounds share the excess evenly.
    """
    low, high, first, second = graph.parts.low, graph.parts.high, pairs.first, pairs.second
    both, grain = held[first] + held[second], graph.grain[pairs.instance, None]
    least = torch.maximum(low[first], both - high[second]) - slack[pairs.instance, None] * grain
    most = torch.minimum(high[first], both - low[second]) + slack[pairs.instance, None] * grain
    middle, width = (least + most) / 2, grain.minimum(least - most)
    shared = torch.stack([middle - width / 2, middle + width / 2])
    bounds = torch.stack([least, most]).where(least <= most, shared)
    unbounded = torch.stack([-high[first, :1], high[first, :1]])
    return bounds.where(high[first, :1].isfinite(), unbounded)


# Going down the levels of a coarsening, and revising each in the time that there is.


#: A cut of less than this share of all edges is thin: revising it costs little beside coarsening.
_THIN = 0.012
#: So it gets this many times the rounds, and the band.
_THIN_ROUNDS, _THIN_BAND = 3, 2
#: A level that is skipped leaves bounds unmet, and meeting them later costs more than it saved. So
#: past the deadline, a level of so few edges, or with so small a cut, still gets so many rounds.
_FEW_EDGES, _SMALL_CUT, _FEWEST_ROUNDS = 100_000, 0.05, 4


@dataclass(frozen=True)
class Uncoarsening:
    """Revises graphs that belong to the run's instances `owner` `[B]`.

    Attributes:
        slack: `[B]`, the room beyond the bounds on a coarse level, in mean vertex weights.
        cut_share: `[B]`, the share of the edges that is cut, where only a border is revised.
    """

    run: Run
    owner: Tensor
    network: RefinementNetwork
    rounds: int
    band: int
    net_band: int
    slack: Tensor
    cut_share: Tensor | None = None

    def fitted(self, finest: CostGraph, cut: Tensor) -> "Uncoarsening":
        """Return a copy that fits its effort to the instances' `cut` `[B]`."""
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


class VCycles(Resplit):
    """Passes that solve afresh, then coarsen without joining across the labels of either answer.

    So every level can express both, and refinement may take the better of each region. `cycle`
    is the rule's: it returns such labels `[N]`, given a run, its labels and the pass's number.
    A `start=` is first refined as it is, by `settle`: a fresh answer would often win, and bury it.
    """

    def __init__(
        self,
        cycle: Callable[[Run, Tensor, int], Tensor],
        settle: Callable[[Run, Tensor], Tensor],
        *call: Any,
    ) -> None:
        super().__init__(*call)
        self.cycle, self.settle = cycle, settle

    def shortest_pass(self, first_answer: float, last_pass: float) -> float:
        """Rounds are left out to meet the deadline, but two coarsenings remain."""
        return min(first_answer, last_pass or first_answer)

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        owners = range(len(self.jobs))
        run = self.begin([job.seen for job in self.jobs], owners)
        start = run.batch.joined(answers)
        start = self.settle(run, start) if self.has_starts and not number else start
        labels = self.cycle(run, start, number).cpu().numpy()
        self.count(run, owners)
        return np.split(labels, run.batch.instances.ptr[1:-1].tolist())
