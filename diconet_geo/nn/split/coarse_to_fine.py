"""The split that labels the coarsest level of a hierarchy, and revises the labels on each below."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...data.hierarchy import Hierarchy
from ...data.noise import hashed
from ...data.segments import positions_of
from ..labelling.bisection import bisected
from ..labelling.choices import Choices, Pairs, bounds_of
from ..labelling.graph import CostGraph
from ..labelling.levels import Coarsener, Levels, Rung, hierarchy_of, reseeded, rungs
from ..labelling.link_network import PROBES
from ..labelling.projection import projected
from ..labelling.reviser import Reviser
from ..labelling.sweeps import Band, schedule
from ..options import Option
from ..run import Run
from .rule import GrowingRule

#: A start coarsens its graph to this many vertices.
COARSEST = 16
#: The level that is bisected has at least this many vertices for each part.
_VERTICES_PER_PART = 64
#: How far from the middle a fresh position starts.
_FRESH_SPREAD = 0.3


class CoarseToFine(GrowingRule):
    """Labels a graph whose cost is a sum, with one GNN on every level that the merge makes.

    The graph is coarsened to `start_size`, and that level is bisected until it has all its parts.
    A bisection is the best of `starts`, each on a hierarchy of its own. On the way down, pairs of
    parts revise the vertices within `band` edges of their border.
    """

    rounds = Option[int]()
    starts = Option(8, 1, 1024)
    start_size = Option(4000, 1)
    band = Option(3, 1)
    #: The room beyond the bounds on a coarse level, in mean vertex weights.
    slack = Option(0.5)
    #: At the end, the finest level is revised again: with two parts for this many rounds,
    final_rounds = Option(16, 0, 10**6)
    #: and with more in this many cycles through the pairs.
    final_cycles = Option(1, 0, 10**4)

    def network(self) -> Reviser:
        return Reviser(self.settings.width)

    def grow(self, run: Run, merge: Coarsener) -> Hierarchy:
        graph = CostGraph.of(run.batch)
        owner = torch.arange(graph.instances.count, device=graph.salt.device)
        count, descent = graph.parts.segments.sizes, _Descent(self, run, owner)
        size = (_VERTICES_PER_PART * count).clamp(min=self.start_size)
        levels = merge.coarsen(graph, size, run, owner)
        is_coarse = levels.top.instances.sizes < graph.instances.sizes
        ladders = []

        def bisect(cells: CostGraph, instance: Tensor) -> Tensor:
            sides, ladder = self._best_start(cells, is_coarse[instance], instance, run, merge)
            ladders.append(ladder)
            return sides

        labels = bisected(levels.top, bisect)
        labels = descent.revise(levels.top, labels, count > 2, is_coarse)
        labels = descent.descend(levels, labels, torch.zeros_like(is_coarse))
        finest = levels.steps[0].fine if levels.steps else levels.top
        labels = self._finished(finest, labels, descent)
        return hierarchy_of([*rungs(levels)[:-1], *ladders[0]], labels)

    def _best_start(
        self, graph: CostGraph, is_coarse: Tensor, owner: Tensor, run: Run, merge: Coarsener
    ) -> tuple[Tensor, list[Rung]]:
        """Return the sides `[N]` of two-way graphs, and the levels on which they were found."""
        starts = 1 if run.training else self.starts
        number = torch.arange(graph.instances.count * starts, device=owner.device)
        source = number // starts
        copies, _ = graph.copies(source, reseeded(graph.salt[source], number % starts))
        levels = merge.coarsen(copies, torch.full_like(source, COARSEST), run, owner[source])
        top, descent, is_coarse = levels.top, _Descent(self, run, owner[source]), is_coarse[source]
        sides = 0 * top.instances.index if top.pinned is None else top.pinned.clamp(min=0)
        is_top_coarse = is_coarse | (top.instances.sizes < copies.instances.sizes)
        sides = descent.revise(top, sides, torch.ones_like(is_coarse), is_top_coarse, fresh=True)
        sides = descent.descend(levels, sides, is_coarse)

        allowed = 2 * copies.grain * (1 + self.slack * is_coarse)
        excess = (copies.excess(sides) - allowed).clamp(min=0).view(-1, starts)
        cost = copies.total_cost(sides).view(-1, starts)
        best = cost.masked_fill(excess > excess.amin(1, keepdim=True), torch.inf).argmin(1)
        best += number[::starts]
        return sides[copies.instances.take(best)[0]], rungs(levels, best)

    def _finished(self, graph: CostGraph, labels: Tensor, descent: "_Descent") -> Tensor:
        count = graph.parts.segments.sizes
        is_coarse = torch.zeros_like(count, dtype=torch.bool)
        # With one part, bisection may still have used the second label.
        labels = projected(graph, labels.minimum(graph.instances.spread(count - 1)))
        if self.final_rounds:
            labels = descent.revise(graph, labels, count == 2, is_coarse, 1, self.final_rounds)
        for cycle in range(self.final_cycles):
            labels = descent.revise(graph, labels, count > 2, is_coarse, 2 + cycle)
        return labels


@dataclass(frozen=True)
class _Descent:
    """Revises the levels of graphs that belong to the run's instances `owner` `[B]`."""

    rule: CoarseToFine
    run: Run
    owner: Tensor

    def descend(self, levels: Levels, labels: Tensor, ends_coarse: Tensor) -> Tensor:
        """Return the finest level's labels; `ends_coarse` `[B]` if even that is not the input."""
        for number, step in reversed(list(enumerate(levels.steps))):
            labels = self.revise(
                step.fine, step.hand_down(labels), step.active, ends_coarse | (number > 0)
            )
        return labels

    def revise(
        self,
        graph: CostGraph,
        labels: Tensor,
        active: Tensor,
        is_coarse: Tensor,
        stage: int = 0,
        rounds: int | None = None,
        fresh: bool = False,
    ) -> Tensor:
        """Return the labels after one cycle through the pairs of the `active` `[B]` instances."""
        if not bool(active.any()):
            return labels
        if stage:
            graph = replace(graph, salt=reseeded(graph.salt, stage))
        part = graph.part_of(labels)
        offset, band = part - labels, Band(graph, part, self.rule.band, fresh)
        weights = graph.part_weights(labels) if bool(graph.is_bounded.any()) else None
        slack = self.rule.slack * graph.grain * is_coarse
        for sweep, pairs in enumerate(schedule(graph, part, active)):
            rows, segments = band.rows(part, pairs)
            if not len(rows):
                continue
            choices = Choices.of(graph, part, pairs, rows, segments)
            if weights is not None:
                bounds = bounds_of(choices, graph, weights, pairs, slack[pairs.instance])
                choices = replace(choices, bounds=bounds)
            spin = self._decide(
                graph, choices, pairs, sweep, rounds or self.rule.rounds or 1, fresh
            )
            new = torch.where(spin > 0, segments.spread(pairs.first), segments.spread(pairs.second))
            changed = positions_of(spin != choices.spin)
            moved, new = rows[changed], new[changed]
            if weights is not None:
                weights.index_add_(0, part[moved], -graph.weight[moved])
                weights.index_add_(0, new, graph.weight[moved])
            part[moved] = new
            band.note_moves(moved)
        return part - offset

    def _decide(
        self, graph: CostGraph, choices: Choices, pairs: Pairs, sweep: int, rounds: int, fresh: bool
    ) -> Tensor:
        """Return the network's spins `[M]` for the pairs where they are no worse."""
        assert self.run.network is not None and graph.state is not None
        segments, owner = choices.segments, self.owner[pairs.instance]
        keys = graph.keys(PROBES + 1 + sweep, choices.rows)
        start = _FRESH_SPREAD * hashed(~keys) if fresh else choices.spin
        traits = graph.state.index_select(0, choices.rows)[:, PROBES:]
        self.run.split_scores.index_add_(0, owner, rounds * segments.sizes)
        y = self.run.network(choices, start, traits, fresh, keys, rounds)
        if y.requires_grad:
            self.run.note_expected(owner, choices.regret(y.clamp(-1, 1), start))
        spin = choices.rounded(y.detach())
        return spin if fresh else spin.where(segments.spread(choices.no_worse(spin)), choices.spin)
