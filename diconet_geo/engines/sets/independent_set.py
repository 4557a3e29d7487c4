"""Growing one heavy independent set by claims, and its passes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.parts import Option
from ...core.run import Run
from ...data.cells import Cells
from ...data.hierarchy import Hierarchy
from ...ops.dispatch import arrays, runs_kernels, side_by_side
from ...ops.edges import Edges
from ...ops.segments import Segments, positions_of
from ...ops.shared import Weights, hashed
from . import shared
from .gnn_passes import WeighedRegions
from .networks import Perceptron, for_kernel, outputs
from .shared import CLAIM_FEATURES, OUT
from .tabu_search import TabuRule, peeled, walked

# Growing one heavy independent set: a small network raises and lowers each candidate's claim.


def claim(
    edges: Edges, instances: Segments, weights: Weights, weight: Tensor, rounds: int, seed: Tensor
) -> tuple[Tensor, Tensor]:
    """Return a mask `[N]` of a maximal independent set, and the number `[B]` of scores computed.

    A candidate joins once it is sure of its claim and outbids its rivals, which are then excluded.
    After `rounds` it need not be sure. `weight` `[N]` is float32, from 1e-12 to 1.
    """
    if not runs_kernels(weight):
        return _in_torch(edges, instances, weights, weight, rounds, seed)
    from . import set_kernels as kernel

    starts, work, layers = for_kernel(instances, edges.by_source.ptr, weights)
    first_edge, target, seeds, heavy = arrays(edges.by_source.ptr, edges.target, seed, weight)
    taken, computed = np.zeros(instances.total, bool), np.empty(instances.count, np.int64)

    def job(start: int, stop: int) -> None:
        for each in range(start, stop):
            first, end = starts[each : each + 2]
            own = rounds, seeds[each], heavy[first:end], taken[first:end]
            computed[each] = kernel.claim(first_edge, target, first, end, layers, *own)

    side_by_side(job, work * rounds)
    return torch.from_numpy(taken), torch.from_numpy(computed)


def fixed_features(edges: Edges, weight: Tensor) -> Tensor:
    """Return `[N, 2]`: "few neighbours" and "share of the weight around"."""
    share = weight / (weight + edges.sum(weight.unsqueeze(1))[:, 0])
    return torch.stack([(edges.degree + 1).float().rsqrt(), share], 1)


def _in_torch(
    edges: Edges, instances: Segments, weights: Weights, weight: Tensor, rounds: int, seed: Tensor
) -> tuple[Tensor, Tensor]:
    key, fixed = instances.ranges(seed), fixed_features(edges, weight)
    rows = torch.arange(instances.total, device=seed.device)
    taken, computed = torch.zeros_like(rows, dtype=torch.bool), torch.zeros_like(rows)
    own = _claimed(fixed[:, 1] * (1 + shared.FIRST_NOISE * hashed(key)))
    bid, memory, time = own * weight, torch.zeros_like(own), 0
    while len(rows):
        rivals = edges.sum(bid.unsqueeze(1))[:, 0]
        best = edges.by_source.max(bid.index_select(0, edges.target)).clamp_(min=0)
        is_sure = (best == 0) | (own >= shared.SURE_CLAIM) | (time >= rounds)
        joins, time = is_sure & (bid > best), time + 1
        features = [
            2 * own - 1,
            2 * own / (own + shared.SMALL_CLAIM) - 1,
            4 * rivals / (rivals + weight) - 2,
            4 * best / (best + weight) - 1,
            memory,
            *fixed.T,
            torch.full_like(own, 2 * min(time / rounds, 1) - 1),
        ]
        said = outputs(weights, torch.stack(features, 1)).nan_to_num_(-1).clamp_(-1, 1)
        own, memory = (
            _claimed(own + own * (1 - own) * said[:, shared.GROWTH]),
            said[:, shared.MEMORY],
        )
        bid = own * weight
        if time > rounds:
            noise = min(shared.LATE_NOISE * (time - rounds), 0.5)
            bid = bid * (1 + noise * hashed(key[rows] + (time << 32)))
        taken[rows] = joins
        computed.index_add_(0, rows, (~joins).long())
        rest = positions_of(~joins & (edges.sum(joins.float().unsqueeze(1))[:, 0] == 0))
        if len(rest) < len(rows):
            columns = rows, own, memory, bid, weight, fixed
            rows, own, memory, bid, weight, fixed = (each[rest] for each in columns)
            edges = edges.among(rest)
    return taken, instances.sum(computed)


def _claimed(value: Tensor) -> Tensor:
    return value.clamp(shared.LEAST_CLAIM, 1 - shared.LEAST_CLAIM)


# The split rule that grows a heavy independent set in one operation, and its passes.


#: The first gains of the two heads.
_GAINS = (4.0, 2.0)
#: A pass makes at least this many moves, and in a large graph one for this many vertices.
_MOVES, _VERTICES_PER_MOVE = 10_000, 4


class Claims(TabuRule):
    """One cut: the set, tagged 1, and the rest. The first of the task's features is the weight.

    The rounds resemble mean-field annealing, with a network for the update and its schedule.
    """

    rounds = Option[int]()

    def grower(self) -> Perceptron:
        return Perceptron(len(CLAIM_FEATURES), self.settings.width, _GAINS)

    def build_hierarchy(self, run: Run, merge: Any) -> Hierarchy:
        batch, weights = run.batch, self.part(run, "grow")()
        assert batch.edges is not None
        graphs, rounds = (batch.edges, batch.instances), max(self.rounds, 1)
        taken, computed = claim(*graphs, weights, _weight(run), rounds, batch.seed)
        run.split_scores += computed
        return peeled(run, (~taken).long(), tag=taken.long())

    def embed_elements(self, roots: Cells, run: Run, merge: Any) -> Tensor:
        assert roots.edges is not None
        return fixed_features(roots.edges, _weight(run))

    def weight(self, run: Run, labels: Tensor) -> Tensor:
        """In units of the mean over the set, or over the graph if the set is empty."""
        graphs, weight, is_in = run.batch.instances, _weight(run), labels != OUT
        count = graphs.sum(is_in)
        unit = (graphs.sum(weight * is_in) / count).where(count > 0, graphs.mean(weight))
        return weight / graphs.spread(unit)

    def unfinished(self, run: Run, moves: int) -> tuple[Tensor, Tensor]:
        """Empty sets: from a first answer, too few walks would gain anything."""
        graphs = run.batch.instances
        return torch.full_like(graphs.index, OUT), torch.ones_like(graphs.sizes)


def _weight(run: Run) -> Tensor:
    return run.task.features(Cells.roots(run.batch))[:, 0]


class SetExchanges(WeighedRegions):
    """A walk of the network's moves goes on from pass to pass, and its best set is proposed.

    Any other rule than `Claims` gets `WeighedRegions`.
    """

    _lasts: list[np.ndarray] | None = None

    @cached_property
    def whole(self) -> Run:
        return self.begin([job.seen for job in self.jobs], range(len(self.jobs)))

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        rule = self.engine.rule
        if not isinstance(rule, Claims):
            return super().propose(answers, number)
        if self._lasts is None:
            chosen = (cutter.mask(answer) for cutter, answer in zip(self.cutters, answers))
            self._lasts = [np.where(each, 0, OUT) for each in chosen]
        moves = max(_MOVES, max(map(len, self._lasts)) // _VERTICES_PER_MOVE)
        self._lasts, bests = walked(self, self.whole, self._lasts, [1] * len(answers), moves)
        proposals = []
        for job, answer, best in zip(self.jobs, answers, bests):
            rows, weights = job.seen.input_rows[best != OUT], job.instance.node_weight.numpy()
            # A proposal is checked, which takes a good part of a pass.
            proposals.append(rows if weights[rows].sum() > weights[answer].sum() else answer)
        return proposals
