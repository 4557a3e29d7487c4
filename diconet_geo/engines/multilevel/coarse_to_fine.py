"""The split that labels the coarsest level of a hierarchy, and revises the labels on each below."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...core.levels import Level, hierarchy_of
from ...core.options import Option
from ...core.rule import GrowingRule
from ...core.run import Run
from ...data.hierarchy import Hierarchy
from ...ops.noise import hashed
from ...ops.segments import positions_of
from .bisection import bisected
from .choices import Choices, Pairs, bounds_of
from .graph import CostGraph
from .levels import Coarsener, Levels, reseeded, rungs
from .link_network import PROBES
from .projection import projected
from .reviser import Reviser, Spell
from .sweeps import Band, schedule

#: A start coarsens its graph to this many vertices; meeting bounds needs more of them.
_COARSEST_BOUNDED, _COARSEST_FREE = 16, 6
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
    #: At the end, two parts are revised again on the finest level, for this many rounds.
    final_rounds = Option(100, 0, 10**6)
    #: More parts go through their pairs again, in this many cycles.
    final_cycles = Option(1, 0, 10**4)
    #: Each pass has `final_rounds` more than the last, up to this many times as many.
    longest_pass = Option(1, 1, 1024)
    #: The most rounds at a time in training.
    training_rounds = Option(24, 1, 10**6)

    def network(self) -> Reviser:
        return Reviser(self.settings.width)

    def grow(self, run: Run, merge: Coarsener) -> Hierarchy:
        labels, ladder = self._labelled(CostGraph.of(run.batch), run, merge, self.final_rounds)
        return hierarchy_of(ladder, labels)

    def revisit(self, run: Run, merge: Coarsener, labels: Tensor, number: int) -> Tensor:
        """Return labels `[N]` that combine `labels` with a fresh answer, in pass `number`."""
        graph = CostGraph.of(run.batch)
        owner = torch.arange(graph.instances.count, device=labels.device)
        rounds = self.final_rounds * min(number + 1, self.longest_pass)
        fresh, _ = self._labelled(graph, run, merge, rounds)
        kept = torch.stack([_better(graph, fresh, labels), labels, fresh], 1)
        graph = replace(graph, salt=reseeded(graph.salt, 1))
        levels = merge.coarsen(graph, _coarsest(graph), run, owner, kept)
        assert levels.kept is not None
        descent, never = _Descent(self, run, owner), torch.zeros_like(owner, dtype=torch.bool)
        top = descent.revise(levels.top, levels.kept[:, 0], ~never, never)
        labels = self._finished(levels.finest, descent.descend(levels, top, never), descent, rounds)
        return _better(graph, labels, kept[:, 0])

    def _labelled(
        self, graph: CostGraph, run: Run, merge: Coarsener, rounds: int
    ) -> tuple[Tensor, list[Level]]:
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

        # With one part, bisection may still use the second label.
        labels = bisected(levels.top, bisect).minimum(levels.top.instances.spread(count - 1))
        labels = descent.revise(levels.top, labels, count > 2, is_coarse)
        labels = descent.descend(levels, labels, torch.zeros_like(is_coarse))
        return self._finished(levels.finest, labels, descent, rounds), [
            *rungs(levels)[:-1],
            *ladders[0],
        ]

    def _best_start(
        self, graph: CostGraph, is_coarse: Tensor, owner: Tensor, run: Run, merge: Coarsener
    ) -> tuple[Tensor, list[Level]]:
        """Return the sides `[N]` of two-way graphs, and the levels on which they were found."""
        starts = 1 if run.training else self.starts
        number = torch.arange(graph.instances.count * starts, device=owner.device)
        source = number // starts
        copies, _ = graph.copies(source, reseeded(graph.salt[source], number % starts))
        levels = merge.coarsen(copies, _coarsest(copies), run, owner[source])
        top, descent, is_coarse = levels.top, _Descent(self, run, owner[source]), is_coarse[source]
        sides = 0 * top.instances.index if top.pinned is None else top.pinned.clamp(min=0)
        is_top_coarse = is_coarse | (top.instances.sizes < copies.instances.sizes)
        sides = descent.revise(
            top,
            sides,
            torch.ones_like(is_coarse),
            is_top_coarse,
            spell=Spell(self.rounds or 1, fresh=True),
        )
        sides = descent.descend(levels, sides, is_coarse)

        allowed = 2 * copies.grain * (1 + self.slack * is_coarse)
        excess = (copies.excess(sides) - allowed).clamp(min=0).view(-1, starts)
        cost = copies.total_cost(sides).view(-1, starts)
        best = cost.masked_fill(excess > excess.amin(1, keepdim=True), torch.inf).argmin(1)
        best += number[::starts]
        return sides[copies.instances.take(best)[0]], rungs(levels, best)

    def _finished(
        self, graph: CostGraph, labels: Tensor, descent: "_Descent", rounds: int
    ) -> Tensor:
        count = graph.parts.segments.sizes
        is_coarse = torch.zeros_like(count, dtype=torch.bool)
        labels = projected(graph, labels)
        if rounds:
            labels = descent.revise(graph, labels, count == 2, is_coarse, 1, Spell(rounds))
        for cycle in range(2, 2 + self.final_cycles):
            labels = descent.revise(graph, labels, count > 2, is_coarse, cycle)
        return labels


def _coarsest(graph: CostGraph) -> Tensor:
    return torch.where(graph.is_bounded, _COARSEST_BOUNDED, _COARSEST_FREE)


def _better(graph: CostGraph, first: Tensor, second: Tensor) -> Tensor:
    """Return, for each instance, the labels nearer to the bounds, or else the cheaper."""
    nearer = graph.excess(second) - graph.excess(first)
    is_cheaper = graph.total_cost(first) <= graph.total_cost(second)
    return first.where(graph.instances.spread((nearer > 0) | (is_cheaper & (nearer == 0))), second)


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
        spell: Spell | None = None,
    ) -> Tensor:
        """Return the labels after one cycle through the pairs of the `active` `[B]` instances."""
        if not bool(active.any()):
            return labels
        spell = spell or Spell(self.rule.rounds or 1)
        if self.run.training:
            spell = replace(spell, rounds=min(spell.rounds, self.rule.training_rounds))
        if stage:
            graph = replace(graph, salt=reseeded(graph.salt, stage))
        part = graph.part_of(labels)
        offset, band = part - labels, Band(graph, part, self.rule.band, spell.fresh)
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
            spin = self._decide(graph, choices, pairs, sweep, spell)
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
        self, graph: CostGraph, choices: Choices, pairs: Pairs, sweep: int, spell: Spell
    ) -> Tensor:
        """Return the network's spins `[M]` for the pairs where they are no worse."""
        assert self.run.network is not None and graph.state is not None
        segments, owner = choices.segments, self.owner[pairs.instance]
        keys = graph.keys(PROBES + 1 + sweep, choices.rows)
        start = _FRESH_SPREAD * hashed(~keys) if spell.fresh else choices.spin
        # Among many parts a pair has few vertices, and two that repel would flip in step for ever.
        is_few = ~graph.is_local & (graph.parts.segments.sizes > 2)
        start = start * (1 - segments.spread(is_few[pairs.instance]) * hashed(~keys).abs())
        state = graph.state.index_select(0, choices.rows)
        self.run.split_scores.index_add_(0, owner, spell.rounds * segments.sizes)
        y = self.run.network(choices, start, state, keys, spell)
        spin = choices.rounded(y)
        return spin if spell.fresh else choices.kept(spin)
