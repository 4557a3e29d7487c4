"""The split that labels a coarse level and refines each level below it, and its V-cycles."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.parts import GrowingRule, Level, Option, hierarchy_of
from ...core.run import Run, share_of
from ...data.cells import Cells, Packed
from ...data.hierarchy import Hierarchy
from ...ops.segments import Segments
from ...ops.shared import FREE, hashed
from ...solver.resplit import Resplit
from .annealing import COLD, SETTLING_SWEEPS, annealed, can_anneal
from .batch import advised, cost_graph, renumbered, steerable
from .coarsening import Coarsener, Coarsening, reseeded
from .connecting import connected_anew, shared_out
from .cost_graph import CostGraph, Labelling
from .groups import counted, shipped_network, under_groups
from .initial import bisected, exact, is_tiny
from .penalties import with_slack
from .projection import projected, recombined, reconnected, refilled
from .refinement import Uncoarsening, VCycles
from .refinement_network import RefinementNetwork
from .shared import TINY

# Meeting bounds by letting excess weight travel from part to part, and judging who is nearer.


_MOST_BALANCING_CYCLES = 400
#: A cycle is idle if it leaves this share of the least excess so far.
_IDLE = 0.99
#: Balancing ends after so many idle cycles; for connected parts, which have no last resort, later.
_PATIENCE, _CONNECTED_PATIENCE = 8, 40
#: Stuck parts wander: for a few rounds, on costs whose logarithms are off by up to this much.
_WANDERING_ROUNDS, _WANDERING = 4, 1.5


def balanced(
    graph: CostGraph, labels: Tensor, uncoarsening: Uncoarsening, deadline: float
) -> Tensor:
    """Return connected parts nearer to their bounds, where single moves would scatter vertices."""
    is_connected, never = graph.parts.is_connected, torch.zeros_like(graph.is_local)
    if not bool((is_hard := graph.is_uneven | is_connected).any()):
        return labels
    best = labels = reconnected(graph, refilled(graph, labels))
    uncoarsening = replace(uncoarsening, cut_share=None)
    patience = torch.where(is_connected, _CONNECTED_PATIENCE, _PATIENCE)
    least, idle = graph.excess(labels), torch.zeros_like(graph.seed)
    for cycle in range(_MOST_BALANCING_CYCLES):
        active = is_hard & (least > 0) & (idle < patience)
        if not bool(active.any()) or (cycle >= _PATIENCE and time.monotonic() > deadline):
            break
        again, is_stuck = reseeded(graph, -2 - cycle), active & is_connected & (idle > 0)
        labels = uncoarsening.revise(again, labels, active & ~is_stuck, never, math.inf)
        if bool(is_stuck.any()):
            labels, noisy = recombined(again, labels, is_stuck), _with_noisy_costs(again)
            labels = uncoarsening.revise(
                noisy, labels, is_stuck, never, math.inf, _WANDERING_ROUNDS
            )
        excess = graph.excess(labels)
        best = labels.where(graph.instances.spread(excess < least), best)
        least, idle = excess.minimum(least), (idle + 1) * ((excess > _IDLE * least) | ~active)
    return best


def _with_noisy_costs(graph: CostGraph) -> CostGraph:
    keys = graph.keys(1)
    u, v = graph.edges.by_source.spread(keys), keys[graph.edges.target]
    noise = hashed(u.minimum(v) + ((u - v).abs() << 32))
    return replace(graph, cost=graph.cost * (_WANDERING * noise).exp())


def best_copies(copies: CostGraph, tries: Segments, labels: Tensor, excess: Tensor) -> Tensor:
    """Return, of each group of `tries`, the cheapest copy among those with the least `excess`."""
    is_nearest = excess == tries.spread(tries.min(excess))
    return tries.argmax(-copies.total_cost(labels).where(is_nearest, torch.inf))


# The split that labels the coarsest level of a hierarchy, and revises the labels on each below.


#: A start coarsens its graph to this many vertices; meeting bounds needs more of them.
_COARSEST_BOUNDED, _COARSEST_FREE = 16, 6
#: The level that is bisected has at least this many vertices for each part.
_VERTICES_PER_PART = 64
#: It is also at most this many times smaller than the input.
_MOST_SHRINKING = 64
#: For many parts, a pass bisects a level this many times smaller, which gives it better answers.
_COARSER_IN_PASSES = 4
#: In the work of a start, this many edges count as a vertex.
_EDGES_PER_VERTEX = 12
#: Of the time that is left, the share of the bisections, and then of the way down.
_BISECTING_SHARE, _DESCENDING_SHARE = 0.3, 0.5
_MOST_CYCLES = 8
#: A pass over connected parts solves copies of this many vertices in all, but no more copies.
_TRIED_VERTICES, _MOST_TRIES = 3000, 32
#: A start takes about this many times as long as its coarsening.
_START_OVER_COARSENING = 3
#: In training, the final rounds are up to this many times fewer than `training_rounds`.
_TRAINING_RANGE = 8
#: The rounds for an instance whose penalties were turned into groups, and its share of the time.
_UNPENALISED_ROUNDS, _UNPENALISED_SHARE = 2000, 0.6

#: Annealing at the end of an answer with more than two parts. Where all edges attract, it has so
#: many sweeps for each cycle that it replaces, up to the second number; otherwise, the third.
_SWEEPS_PER_CYCLE, _MOST_SWEEPS, _FRUSTRATED_SWEEPS = 40, 150, 60
#: A pass over attracting edges ends with this many, at up to this factor from the usual heat.
_PASS_SWEEPS, _PASS_WARMTH = 500, 1.6
#: A pass that gained nothing on two free parts ends with so many annealings for each unit of its
#: effort, of so many sweeps, at up to this factor from the usual heat.
_STUCK_TRIES, _STUCK_SWEEPS, _STUCK_WARMTH = 8, 500, 2.0
#: Of the time that is left, the share for settling such labels.
_SETTLING_SHARE = 0.3

#: Below its parts, the hierarchy of `forward` has at most this many cells for each of them, and
#: one for this many vertices.
_CELLS_PER_PART = 16

#: Gives the levels behind an answer. They are only put together if a hierarchy is wanted.
Levels = Callable[[], list[Level]]


class CoarseToFine(GrowingRule):
    """Labels a graph whose cost is a sum, with one GNN on every level that the merge makes.

    The graph is coarsened to `start_size`, and that level is bisected until it has all its parts.
    A bisection is the best of `starts`, each on a hierarchy of its own. On the way down, pairs of
    parts revise the vertices within `band` edges of their border.
    """

    takes_guide = shows_parts = True
    rounds = Option[int]()
    starts = Option(8, 1, 1024)
    start_size = Option(4000, 1)
    band = Option(3, 1)
    #: The band in a hypergraph, where one net reaches far.
    net_band = Option(1, 1)
    #: The room beyond the bounds on a coarse level, in mean vertex weights; among more than
    #: two parts, where excess adds up, half of it.
    slack = Option(0.5)
    #: At the end, two parts are revised again on the finest level, for this many rounds.
    final_rounds = Option(100, 0, 10**6)
    #: More parts, or two with repelling edges, then get this many cycles. Where all edges attract,
    #: weight must travel from part to part, so that is multiplied by the root of their number.
    final_cycles = Option(1, 0, 10**4)
    #: The rounds in such a cycle; 0 for `rounds`.
    cycle_rounds = Option(0, 0, 10**6)
    #: Pass n has n times the final rounds, up to this many times.
    longest_pass = Option(1, 1, 1024)
    #: A hypergraph's first answer has had this many passes, as one try varies widely.
    net_passes = Option(3, 0, 1024)
    #: The most rounds at a time in training.
    training_rounds = Option(24, 1, 10**6)

    def network(self) -> RefinementNetwork:
        return RefinementNetwork(self.settings.width)

    @torch.no_grad()
    def grow(self, run: Run, merge: Coarsener) -> Hierarchy:
        effort = 1.0
        if run.training:  # runs of many lengths; the same for every run with this seed
            longest = self.training_rounds / max(self.final_rounds, 1)
            effort = longest / _TRAINING_RANGE ** float(hashed(run.batch.seed[0]).abs())
        whole = cost_graph(run.batch)
        rival = self._unpenalised(run, whole, effort)
        graph, number = renumbered(advised(whole, run.batch))
        guided = None if graph.beliefs is None else self._followed(graph, run)
        began = time.monotonic()
        labels, found = self._labelled(graph, run, merge, effort, run.deadline)
        levels, took = found(), time.monotonic() - began
        labels = labels if guided is None else graph.better(labels, guided)
        for again in range(self.net_passes * (graph.nets is not None and not run.training)):
            if time.monotonic() + took < run.deadline:
                labels = self._combined(reseeded(graph, again), run, merge, labels, effort)
        if not run.training:
            labels = self._connected(graph, run, merge, labels)
        if number is not None:
            levels[0], labels = levels[0].taken(number), labels.index_select(0, number)
        labels = labels if run.training else self._or_staying(whole, run, labels)
        labels = labels if rival is None else whole.better(labels, rival)
        return hierarchy_of(levels, labels if run.training else _exact_if_tiny(run.batch, labels))

    def labelling(self, run: Run, labels: int) -> Labelling:
        return Labelling(cost_graph(run.batch))

    def within_parts(
        self, merge: Coarsener, graph: CostGraph, labels: Tensor, steering: tuple[Any, Any]
    ) -> tuple[list[Level], Segments, Tensor]:
        attracting = steerable(replace(graph, cost=graph.cost.clamp(min=0)), *steering)
        count = graph.parts.segments.sizes
        size = (graph.instances.sizes // _CELLS_PER_PART).clamp(count, _CELLS_PER_PART * count)
        found = merge.coarsen(attracting, size, None, None, labels[:, None])
        assert found.kept is not None
        return (
            [replace(each, state=None) for each in found.levels],
            found.top.instances,
            found.kept[:, 0],
        )

    def _or_staying(self, graph: CostGraph, run: Run, labels: Tensor) -> Tensor:
        """Return the best of `labels`, of any previous ones, and of what refining those gives."""
        members = run.batch.members
        if all(each.previous is None for each in members):
            return labels
        known = [np.full(len(e), FREE) if e.previous is None else e.previous for e in members]
        previous, count = run.batch.joined(known), graph.parts.segments.sizes
        stays = (previous != FREE) & (previous < graph.instances.spread(count))
        previous = previous.where(stays, labels)
        if graph.pinned is not None:
            previous = previous.where(graph.pinned == FREE, graph.pinned)
        staying = graph.better(previous, self._settled(graph, run, previous))
        has_previous = graph.instances.spread(graph.instances.sum(stays) > 0)
        return graph.better(staying.where(has_previous, labels), labels)

    def _connected(self, graph: CostGraph, run: Run, merge: Coarsener, labels: Tensor) -> Tensor:
        """Return `labels`; where connected parts miss their bounds, by searches for that alone."""
        if not bool(graph.parts.is_connected.any()) or graph.groups is not None:
            return labels
        is_failing = graph.parts.is_connected & (graph.excess(labels) + graph.strays(labels) > 0)
        for number in is_failing.nonzero():
            own, rows = graph.copies(number), graph.instances.take(number)[0]
            found, until = labels[rows], share_of(run.deadline, 0.5)
            if (apart := shared_out(own, until)) is None:
                found = connected_anew(own, found, run.deadline)
            else:
                components, order, part = apart
                owner = number.repeat(components.instances.count)
                inner = self._labelled(components, run, merge, 1, until, owner)[0]
                inner = connected_anew(components, inner, run.deadline)
                found = found.index_copy(0, order, part[components.part_of(inner)])
            refined = self._finished(own, found, self._uncoarsening(run, number), 1, run.deadline)
            labels = labels.index_copy(
                0, rows, own.better(own.better(refined, found), labels[rows])
            )
        return labels

    def _followed(self, graph: CostGraph, run: Run) -> Tensor:
        """Return labels `[N]` that start from the guide's beliefs, which pull for a while."""
        assert graph.beliefs is not None
        return self._settled(graph, run, graph.beliefs.argmax(1), graph.beliefs)

    def _settled(
        self, graph: CostGraph, run: Run, labels: Tensor, field: Tensor | None = None
    ) -> Tensor:
        """Return what refinement on the finest level makes of `labels` from elsewhere."""
        deadline, sweeps = share_of(run.deadline, _SETTLING_SHARE), SETTLING_SWEEPS + 0 * graph.seed
        uncoarsening = self._uncoarsening(run)
        # Annealing would first pay for the bounds at any price, and scatter what it was given.
        labels = projected(graph, reconnected(graph, labels))
        labels = annealed(reseeded(graph, -1), labels, sweeps, share_of(deadline, 0.5), COLD, field)
        return self._finished(graph, labels, uncoarsening, 1, deadline, COLD)

    def embed_elements(self, roots: Cells, run: Run, merge: Coarsener) -> Tensor:
        return merge.embed(cost_graph(run.batch))

    def improver(self, merge: Coarsener) -> Callable[..., Resplit]:
        return partial(VCycles, partial(self._v_cycle, merge), self._from_start)

    def _from_start(self, run: Run, labels: Tensor) -> Tensor:
        graph = cost_graph(run.batch)
        return graph.better(self._settled(graph, run, labels), labels)

    def _v_cycle(self, merge: Coarsener, run: Run, labels: Tensor, number: int) -> Tensor:
        whole, effort = cost_graph(run.batch), min(number + 1, self.longest_pass)
        if (rival := self._unpenalised(run, whole, effort)) is not None:
            labels = whole.better(rival, labels)
        graph, moved_to = renumbered(whole)
        if moved_to is not None:
            labels = torch.empty_like(labels).scatter_(0, moved_to, labels)
        before, labels = labels, self._combined(graph, run, merge, labels, effort)
        labels = self._connected(graph, run, merge, labels)
        sweeps, warmth = _PASS_SWEEPS * graph.is_local, _PASS_WARMTH ** hashed(graph.seed)
        if rival is None:
            labels = _shaken(graph, labels, before, effort, run.deadline)
        labels = annealed(reseeded(graph, -1), labels, sweeps, run.deadline, warmth)
        return labels if moved_to is None else labels.index_select(0, moved_to)

    def _combined(
        self, graph: CostGraph, run: Run, merge: Coarsener, labels: Tensor, effort: float
    ) -> Tensor:
        uncoarsening, deadline = self._uncoarsening(run), run.deadline
        fresh = self._afresh(graph, run, merge, effort, share_of(deadline, 0.5))
        best = graph.better(fresh, labels)
        kept = torch.stack([labels, fresh, best], 1)
        coarsening = merge.coarsen(
            reseeded(graph, 1), _coarsest(graph), run, uncoarsening.owner, kept
        )
        assert coarsening.kept is not None
        top, labels = coarsening.top, coarsening.kept[:, -1]
        never = torch.zeros_like(graph.is_local)
        uncoarsening = uncoarsening.fitted(graph, top.total_cost(labels))
        labels = uncoarsening.revise(top, labels, ~never, never, deadline)
        labels = uncoarsening.descend(
            coarsening, labels, never, share_of(deadline, _DESCENDING_SHARE)
        )
        labels = self._finished(coarsening.graphs[0], labels, uncoarsening, effort, deadline)
        return graph.better(labels, best)

    def _afresh(
        self, graph: CostGraph, run: Run, merge: Coarsener, effort: float, deadline: float
    ) -> Tensor:
        """Connected parts of a small graph often miss their bounds, so they get many tries."""
        wanted = _TRIED_VERTICES // graph.instances.sizes * graph.parts.is_connected
        tries = Segments(wanted.clamp(1, _MOST_TRIES))
        if tries.total == tries.count:
            return self._labelled(graph, run, merge, effort, deadline, is_pass=True)[0]
        copies = reseeded(graph.copies(tries.index), tries.ranges(0 * tries.sizes))
        labels, _ = self._labelled(copies, run, merge, effort, deadline, tries.index)
        excess = copies.excess(labels) + copies.strays(labels) * copies.instances.sum(copies.weight)
        return labels[copies.instances.take(best_copies(copies, tries, labels, excess))[0]]

    def _unpenalised(self, run: Run, graph: CostGraph, effort: float) -> Tensor | None:
        """Return labels `[N]` from the groups that penalties hide, if any instance has such."""
        if run.training:
            return None
        found = [each.unpenalised and each.unpenalised() for each in run.batch.members]
        if not (members := [each for each in found if each is not None]):
            return None
        owner = run.batch.joined([np.flatnonzero([each is not None for each in found])])
        grouped = cost_graph(Packed(members, graph.seed[owner], owner.device))
        uncoarsening = replace(
            self._uncoarsening(run, owner), network=shipped_network(owner.device)
        )
        length, until = (_UNPENALISED_ROUNDS, 0), share_of(run.deadline, _UNPENALISED_SHARE)
        inner = under_groups(grouped, members, uncoarsening, effort, length, until).cpu().numpy()
        each = zip(members, np.split(inner, grouped.instances.ptr[1:-1].tolist()))
        completed = run.batch.joined([with_slack(seen, own) for seen, own in each])
        labels = 0 * graph.instances.index if graph.pinned is None else graph.pinned.clamp(min=0)
        return labels.index_copy(0, graph.instances.take(owner)[0], completed)

    def _uncoarsening(self, run: Run, owner: Tensor | None = None) -> Uncoarsening:
        if owner is None:
            owner = torch.arange(run.batch.instances.count, device=run.batch.device)
        rounds = min(self.rounds, self.training_rounds) if run.training else self.rounds
        slack = self.slack / (1 + (run.batch.budget[owner] > 2)).double()
        return Uncoarsening(run, owner, run.network, rounds or 1, self.band, self.net_band, slack)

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
        count, uncoarsening = graph.parts.segments.sizes, self._uncoarsening(run, owner)
        is_coarser = graph.is_local & (count > 2) & is_pass
        usual = torch.where(is_coarser, self.start_size // _COARSER_IN_PASSES, self.start_size)
        start_size = (graph.instances.sizes // _MOST_SHRINKING).maximum(usual.clamp(min=1))
        size = start_size.maximum(_VERTICES_PER_PART * count)
        coarsening = merge.coarsen(graph, size, run, uncoarsening.owner)
        top, until = coarsening.top, share_of(deadline, _BISECTING_SHARE)
        is_coarse, upper_levels = top.instances.sizes < graph.instances.sizes, []
        starts = torch.ones_like(count) if run.training else self._starts(top, start_size)

        def bisect(cells: CostGraph, whole: Tensor, share: float) -> Tensor:
            timed, owner = share_of(until, share), uncoarsening.owner[whole]
            own = _affordable(starts[whole], cells, owner, run, merge, timed)
            sides, levels = self._best_start(cells, own, is_coarse[whole], owner, run, merge, timed)
            upper_levels.append(levels)
            return sides

        # With one part, bisection may still use the second label.
        labels = bisected(top, bisect).minimum(top.instances.spread(count - 1))
        until = share_of(deadline, _DESCENDING_SHARE)
        uncoarsening = uncoarsening.fitted(graph, top.total_cost(labels))
        labels = uncoarsening.revise(top, reconnected(top, labels), count > 2, is_coarse, until)
        labels = uncoarsening.descend(coarsening, labels, torch.zeros_like(is_coarse), until)
        labels = self._finished(coarsening.graphs[0], labels, uncoarsening, effort, deadline)
        lower_levels = coarsening.levels
        return labels, lambda: lower_levels + upper_levels[0]()

    def _best_start(
        self,
        graph: CostGraph,
        tries: Tensor,
        is_coarse: Tensor,
        owner: Tensor,
        run: Run,
        merge: Coarsener,
        deadline: float,
    ) -> tuple[Tensor, Levels]:
        """Return the sides `[N]` of two-way graphs, and the levels on which they were found."""
        starts = Segments(tries)
        source = starts.index
        copies = graph if starts.total == starts.count else graph.copies(source)
        copies = reseeded(copies, starts.ranges(0 * starts.sizes))
        coarsening = merge.coarsen(copies, _coarsest(copies), run, owner[source])
        top, uncoarsening = coarsening.top, self._uncoarsening(run, owner[source])
        is_coarse, every = is_coarse[source], torch.ones_like(copies.is_local)

        sides = 0 * top.instances.index if top.pinned is None else top.pinned.clamp(min=0)
        is_top_coarse = is_coarse | (top.instances.sizes < copies.instances.sizes)
        sides = uncoarsening.revise(top, sides, every, is_top_coarse, math.inf, fresh=True)
        sides = uncoarsening.descend(coarsening, sides, is_coarse, deadline)
        if starts.total == starts.count:
            return sides, partial(coarsening.to_roots, source)

        allowed = 2 * copies.grain * (1 + uncoarsening.slack * is_coarse)
        excess = (copies.excess(sides) - allowed).clamp(min=0)
        best = best_copies(copies, starts, sides, excess)
        return sides[copies.instances.take(best)[0]], partial(coarsening.to_roots, best)

    def _starts(self, top: CostGraph, start_size: Tensor) -> Tensor:
        """Return the starts `[B]` of each bisection: fewer if there are many, or they are large."""
        size = top.instances.sizes.maximum(top.edge_groups.sizes // _EDGES_PER_VERTEX)
        depth = top.parts.segments.sizes.double().log2().clamp(min=1)
        share = (start_size / size.double()).clamp(max=1) / depth.sqrt()
        return (self.starts * share).round().long().clamp(min=1)

    def _finished(
        self,
        graph: CostGraph,
        labels: Tensor,
        uncoarsening: Uncoarsening,
        effort: float,
        deadline: float,
        warmth: float = 1.0,
    ) -> Tensor:
        """Return the labels within their bounds, after `effort` times the final rounds."""
        count, never = graph.parts.segments.sizes, torch.zeros_like(graph.is_local)
        labels = projected(graph, balanced(graph, labels, uncoarsening, share_of(deadline, 0.5)))
        if rounds := math.ceil(effort * self.final_rounds):
            until = share_of(deadline, 0.5) if bool((count > 2).any()) else deadline
            labels = uncoarsening.revise(
                reseeded(graph, 1), labels, count == 2, never, until, rounds
            )
        rounds = math.ceil(effort * self.cycle_rounds)
        uncoarsening = replace(uncoarsening, cut_share=None)  # the cycles grow with the parts
        root = count.double().sqrt().round().long().clamp(max=_MOST_CYCLES)
        cycles = self.final_cycles * root.where(graph.is_local, 1)
        cycles = cycles * ((count > 2) | ((count == 2) & ~graph.is_local))
        # Training judges the network, so there annealing does not finish its work.
        anneals = can_anneal(graph) & (count > 2) & (cycles > 0) & (not uncoarsening.run.training)
        sweeps = (_SWEEPS_PER_CYCLE * (cycles - 1)).clamp(max=_MOST_SWEEPS)
        sweeps = (sweeps.where(graph.is_local, _FRUSTRATED_SWEEPS) * effort * anneals).long()
        cycles = cycles.where(~anneals, (cycles // 2).clamp(min=1).where(~graph.is_local, 1))
        cycling = share_of(deadline, 0.5) if bool(sweeps.any()) else deadline
        for cycle in range(most := int(cycles.max())):
            until, again = share_of(cycling, 1 / (most - cycle)), reseeded(graph, 2 + cycle)
            # One round shows where two repelling parts are still unsure, and adds little noise.
            active, settles = cycles > cycle, (count == 2) & (cycle > 0)
            labels = uncoarsening.revise(again, labels, active & ~settles, never, until, rounds)
            labels = uncoarsening.revise(again, labels, active & settles, never, until, 1)
        return annealed(reseeded(graph, 0), labels, sweeps, deadline, warmth)


def _shaken(
    graph: CostGraph, labels: Tensor, before: Tensor, effort: float, deadline: float
) -> Tensor:
    """Anneal two free parts that are no better than `before`, if the vertices have own costs.

    Such costs can lead the rounds to one answer from every start.
    """
    if graph.node_cost is None:
        return labels
    is_stuck = graph.total_cost(labels) >= graph.total_cost(before)
    is_stuck &= graph.instances.sum(graph.node_cost.sum(1)) > 0
    is_stuck &= (graph.parts.segments.sizes == 2) & ~graph.parts.is_bounded
    for again in range(math.ceil(effort * _STUCK_TRIES)):
        own = reseeded(graph, -2 - again)
        labels = annealed(
            own, labels, _STUCK_SWEEPS * is_stuck, deadline, _STUCK_WARMTH ** hashed(own.seed)
        )
    return labels


def _affordable(
    starts: Tensor, graph: CostGraph, owner: Tensor, run: Run, merge: Coarsener, deadline: float
) -> Tensor:
    """Return as many of the `starts` `[B]` as there is time for, which a trial tells."""
    if deadline == math.inf or int(starts.max()) == 1:
        return starts
    if (began := time.monotonic()) >= deadline:
        return torch.ones_like(starts)
    merge.coarsen(graph, _coarsest(graph), run, owner)
    now = time.monotonic()
    affordable = (deadline - now) / (_START_OVER_COARSENING * (now - began) + TINY)
    return starts.clamp(max=int(min(max(affordable, 1), int(starts.max()))))


def _exact_if_tiny(batch: Packed, labels: Tensor) -> Tensor:
    first = 0
    for seen in batch.members:
        if is_tiny(seen) and (best := exact(seen)) is not None:
            labels[first : first + len(seen)] = batch.joined([best])
        first += len(seen)
    return labels


def _coarsest(graph: CostGraph) -> Tensor:
    return torch.where(graph.parts.is_bounded, _COARSEST_BOUNDED, _COARSEST_FREE)


# The split for an instance that has groups, which no coarser level can express.


class Counting(CoarseToFine):
    """Labels an instance that has groups, by the same rounds on its finest level alone."""

    def network(self) -> RefinementNetwork:
        return RefinementNetwork(self.settings.width, counts=True)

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
        uncoarsening, length = self._uncoarsening(run), (self.final_rounds, self.final_cycles)
        labels = under_groups(graph, run.batch.members, uncoarsening, effort, length, deadline)
        return labels, partial(Coarsening([graph], [], None).to_roots, uncoarsening.owner)

    def _settled(
        self, graph: CostGraph, run: Run, labels: Tensor, field: Tensor | None = None
    ) -> Tensor:
        """The field is a cost for each vertex in a first run of rounds, and gone in a second."""
        uncoarsening, deadline = self._uncoarsening(run), share_of(run.deadline, _SETTLING_SHARE)
        effort = math.ceil(self.final_rounds / 2), self.final_cycles
        if field is not None:
            node_cost = -field if graph.node_cost is None else graph.node_cost - field
            pulled = replace(graph, node_cost=node_cost)
            labels = counted(pulled, uncoarsening, *effort, share_of(deadline, 0.5), labels)
        return counted(graph, uncoarsening, *effort, deadline, labels)

    def _combined(
        self, graph: CostGraph, run: Run, merge: Coarsener, labels: Tensor, effort: float
    ) -> Tensor:
        members, length = run.batch.members, (self.final_rounds, self.final_cycles)
        uncoarsening = self._uncoarsening(run)
        return under_groups(graph, members, uncoarsening, effort, length, run.deadline, labels)
