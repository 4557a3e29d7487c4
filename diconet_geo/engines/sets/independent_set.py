"""Growing one heavy independent set by claims, and its passes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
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
from ...ops.shared import hashed
from ...solver.resplit import Resplit
from ..multilevel.batch import unbounded
from ..multilevel.cost_graph import Labelling
from . import shared
from .networks import Claimants, ClaimNetwork, claimed, for_kernel
from .shared import OUT
from .tabu_search import TabuRule, taken_in_turns

# Growing one heavy independent set: a small network raises and lowers each candidate's claim.


def claim(
    edges: Edges,
    instances: Segments,
    network: ClaimNetwork,
    weight: Tensor,
    rounds: int,
    seed: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return a mask `[N]` of a maximal independent set, and the number `[B]` of scores computed.

    A candidate joins once it is sure of its claim and outbids its rivals, which are then excluded.
    After `rounds` it need not be sure. `weight` `[N]` is float32, from 1e-12 to 1.
    """
    if not runs_kernels(weight):
        return _in_torch(edges, instances, network, weight, rounds, seed)
    from . import set_kernels as kernel

    (starts, work), layers = for_kernel(instances, edges.by_source.ptr), network.weights()
    first_edge, target, seeds, heavy = arrays(edges.by_source.ptr, edges.target, seed, weight)
    taken, computed = np.zeros(instances.total, bool), np.empty(instances.count, np.int64)

    def job(start: int, stop: int) -> None:
        for each in range(start, stop):
            first, end = starts[each : each + 2]
            own = rounds, seeds[each], heavy[first:end], taken[first:end]
            computed[each] = kernel.claim(first_edge, target, first, end, layers, *own)

    side_by_side(job, work * rounds)
    return torch.from_numpy(taken), torch.from_numpy(computed)


@torch.no_grad()
def _in_torch(
    edges: Edges,
    instances: Segments,
    network: ClaimNetwork,
    weight: Tensor,
    rounds: int,
    seed: Tensor,
) -> tuple[Tensor, Tensor]:
    key, fixed = instances.ranges(seed), network.fixed_features(edges, weight)
    rows = torch.arange(instances.total, device=seed.device)
    taken, computed = torch.zeros_like(rows, dtype=torch.bool), torch.zeros_like(rows)
    own = claimed(fixed[:, 1] * (1 + shared.FIRST_NOISE * hashed(key)))
    state, time = Claimants(own, torch.zeros_like(own), own * weight, weight, fixed), 0
    while len(rows):
        best = edges.by_source.max(state.bid.index_select(0, edges.target)).clamp_(min=0)
        is_sure = (best == 0) | (state.claim >= shared.SURE_CLAIM) | (time >= rounds)
        joins, time = is_sure & (state.bid > best), time + 1
        own, memory = network(edges, state, best, min(time / rounds, 1))
        bid = own * state.weight
        if time > rounds:
            noise = min(shared.LATE_NOISE * (time - rounds), 0.5)
            bid = bid * (1 + noise * hashed(key[rows] + (time << 32)))
        state, taken[rows] = state._replace(claim=own, memory=memory, bid=bid), joins
        computed.index_add_(0, rows, (~joins).long())
        rest = positions_of(~joins & (edges.sum(joins.float().unsqueeze(1))[:, 0] == 0))
        if len(rest) < len(rows):
            rows, edges = rows[rest], edges.among(rest)
            state = Claimants(*(each[rest] for each in state))
    return taken, instances.sum(computed)


# The split rule that grows a heavy independent set in one operation, and its passes.


#: A pass makes at least this many moves, and in a large graph one for this many vertices.
_MOVES, _VERTICES_PER_MOVE = 10_000, 4
#: With the guide's beliefs for weights, claims settle in fewer rounds. No weight is less than this.
_GUIDED_ROUNDS, _LEAST_BELIEF = 32, 1e-12


class Claims(TabuRule):
    """One cut: the set, tagged 1, and the rest. The first of the task's features is the weight.

    The rounds resemble mean-field annealing, with a network for the update and its schedule.
    """

    rounds = Option[int]()

    def grower(self) -> ClaimNetwork:
        return ClaimNetwork(self.settings.width)

    def improver(self, merge: Any) -> Callable[..., Resplit]:
        return partial(SetTabuSearch, self)

    def build_hierarchy(self, run: Run, merge: Any) -> Hierarchy:
        batch = run.batch
        assert batch.edges is not None
        graphs, rounds = (batch.edges, batch.instances), max(self.rounds, 1)
        taken, computed = claim(*graphs, run.network.grow, _weight(run), rounds, batch.seed)
        run.split_scores += computed
        if (beliefs := batch.advised("beliefs")) is not None:
            guided, weight = self._followed(run, beliefs[:, 1]), _weight(run).double()
            is_heavier = batch.instances.sum(weight * guided) > batch.instances.sum(weight * taken)
            taken = guided.where(batch.instances.spread(is_heavier), taken)
        return taken_in_turns(run, (~taken).long(), tag=taken.long())

    def labelling(self, run: Run, labels: int) -> Labelling:
        """Label 1 gains a vertex's weight, and two neighbours that share it lose the greater."""
        graphs, edges, weight = run.batch.instances, run.batch.edges, _weight(run)
        assert edges is not None
        weight = weight / graphs.spread(graphs.mean(weight))
        loss = edges.by_source.spread(weight).maximum(weight[edges.target])
        # For zeros and ones, a product u v is (u + v) / 2, less a half where they differ.
        graph = unbounded(graphs, edges, -loss / 2, 2 + 0 * run.batch.seed, run.batch.seed)
        of_one = edges.by_source.sum(loss) / 2 - weight
        node_cost = torch.stack([0 * of_one, of_one], 1)
        return Labelling(replace(graph, node_cost=node_cost), first_exclusive=1)

    def _followed(self, run: Run, belief: Tensor) -> Tensor:
        """Return a set `[N]`, claimed with the guide's `belief` as a weight and then improved."""
        batch = run.batch
        assert batch.edges is not None
        graphs, rounds = (batch.edges, batch.instances), min(max(self.rounds, 1), _GUIDED_ROUNDS)
        weight = (belief * _weight(run)).clamp(min=_LEAST_BELIEF)
        taken, computed = claim(*graphs, run.network.grow, weight, rounds, batch.seed)
        run.split_scores += computed
        one_set = torch.ones_like(batch.seed)
        return self.walk(run, torch.where(taken, 0, OUT), one_set, _MOVES).best != OUT

    def embed_elements(self, roots: Cells, run: Run, merge: Any) -> Tensor:
        assert roots.edges is not None
        return run.network.grow.fixed_features(roots.edges, _weight(run))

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


class SetTabuSearch(Resplit):
    """A search by the network's moves goes on from pass to pass, and its best set is proposed."""

    def __init__(self, rule: Claims, *call: Any) -> None:
        super().__init__(*call)
        self.rule = rule
        self._lasts: list[np.ndarray] | None = None

    @cached_property
    def whole(self) -> Run:
        return self.begin([job.seen for job in self.jobs], range(len(self.jobs)))

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        if self._lasts is None:
            chosen = (cutter.mask(answer) for cutter, answer in zip(self.cutters, answers))
            self._lasts = [np.where(each, 0, OUT) for each in chosen]
        moves = max(_MOVES, max(map(len, self._lasts)) // _VERTICES_PER_MOVE)
        one_set = [1] * len(answers)
        self._lasts, bests = self.rule.searched(self, self.whole, self._lasts, one_set, moves)
        proposals = []
        for job, answer, best in zip(self.jobs, answers, bests):
            rows, weights = job.seen.input_rows[best != OUT], job.instance.node_weight.numpy()
            # A proposal is checked, which takes a good part of a pass.
            proposals.append(rows if weights[rows].sum() > weights[answer].sum() else answer)
        return proposals
