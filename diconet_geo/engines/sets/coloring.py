"""Colouring by recursive largest first, with a network for its rule, and its passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.parts import Option
from ...core.run import Run, share_of
from ...data.cells import Cells
from ...data.hierarchy import Hierarchy
from ...ops.dispatch import arrays, side_by_side
from ...ops.edges import Edges
from ...ops.segments import Segments, positions_of
from ...ops.shared import Weights
from ...solver.resplit import Resplit
from ..multilevel.annealing import COLD, SETTLING_SWEEPS, annealed
from ..multilevel.batch import unbounded
from ..multilevel.cost_graph import CostGraph, Labelling
from .gnn_passes import ColorUnions, Way, gain_of
from .networks import PickNetwork, for_kernel
from .shared import BY_CLIQUE, BY_EDGES, BY_REGION, OUT
from .tabu_search import TabuRule, set_counts, taken_in_turns


def largest_first(
    edges: Edges,
    instances: Segments,
    weights: Weights,
    tries: Tensor,
    measure: int,
    seed: Tensor,
    old: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Return colours `[N]`, and the number `[B]` of scores computed.

    Each colour is the best by `measure` of the instance's `tries` `[B]`, which differ by noise.
    A set grows at its rim, the candidates beside an excluded vertex, for as long as it has one.
    With `old` colours `[N]`, each try starts from a random piece of one. The search is
    sequential, so it runs on the host whatever the device.
    """
    from . import coloring_kernels as kernel

    starts, work = for_kernel(instances, edges.by_source.ptr)
    first_edge, target, counts, seeds = arrays(edges.by_source.ptr, edges.target, tries, seed)
    olds = np.zeros(0, np.int64) if old is None else arrays(old)[0]
    colors, computed = np.empty(instances.total, np.int64), np.empty(instances.count, np.int64)

    def job(start: int, stop: int) -> None:
        for each in range(start, stop):
            first, end = starts[each : each + 2]
            own = counts[each], measure, seeds[each], olds[first:end], colors[first:end]
            computed[each] = kernel.largest_first(first_edge, target, first, end, weights, *own)

    side_by_side(job, work * counts.max())
    return torch.from_numpy(colors).to(seed.device), torch.from_numpy(computed).to(seed.device)


# The split rule that takes out one colour after another, in one operation.


#: A large graph gets fewer tries: as many as have this many vertices, and edge ends, in all.
_MOST_VERTICES, _MOST_ENDS = 1 << 15, 1 << 23
MEASURES = (BY_EDGES, BY_REGION, BY_CLIQUE)
#: In training, up to this many colours are done away with before the walks that count.
_WARM_UPS = 2
#: Fewer colours than this are as few as can be, if the graph has an edge.
FEWEST_TO_IMPROVE = 3
#: To the guide, a vertex of the last colour costs this share of a clash.
_LAST_COLOR_COST = 0.3
#: The guide uses a colour if it gives it this share of what it gives its largest.
_LEAST_USE = 0.25


class LargestFirst(TabuRule):
    """The recursion of Leighton's RLF: a maximal independent set is a leaf, and the rest goes on.

    The network scores each pick. Each colour is the best of several tries by one of `MEASURES`,
    and the answer is the best of the colourings that these give.
    """

    tries = Option(32, low=1, high=4096)
    training_tries = Option(4, low=1, high=4096)

    def grower(self) -> PickNetwork:
        return PickNetwork(self.settings.width)

    def improver(self, merge: Any) -> Callable[..., Resplit]:
        return partial(ColorTabuSearch, self)

    def colors(self, run: Run, measure: int, old: Tensor | None = None) -> Tensor:
        """Return colours `[N]`, afresh or grown from pieces of `old` ones."""
        batch, weights, tries = run.batch, run.network.grow.weights(), self._tries(run)
        assert batch.edges is not None
        graphs = batch.edges, batch.instances
        colors, computed = largest_first(*graphs, weights, tries, measure, batch.seed, old)
        run.split_scores += computed
        return colors

    def _tries(self, run: Run) -> Tensor:
        graphs, edges = run.batch.instances, run.batch.edges
        assert edges is not None
        ends = edges.by_source.ptr[graphs.ptr].diff().clamp(min=1)
        tries = torch.minimum(_MOST_VERTICES // graphs.sizes, _MOST_ENDS // ends)
        return tries.clamp(1, self.training_tries if run.training else self.tries)

    def _fewest_colors(self, run: Run) -> Tensor:
        if run.training:
            return self.colors(run, BY_REGION)
        best, graphs = self.colors(run, MEASURES[0]), run.batch.instances
        has_choice = (self._tries(run) > 1) & (set_counts(best, graphs) >= FEWEST_TO_IMPROVE)
        for measure in MEASURES[1:] if bool(has_choice.any()) else ():
            other = self.colors(run, measure)
            best = other.where(
                graphs.spread(set_counts(other, graphs) < set_counts(best, graphs)), best
            )
        return best

    def build_hierarchy(self, run: Run, merge: Any) -> Hierarchy:
        colors, graphs = self._fewest_colors(run), run.batch.instances
        if (beliefs := run.batch.advised("beliefs")) is not None:
            guided = self._followed(run, beliefs)
            is_fewer = set_counts(guided, graphs) < set_counts(colors, graphs)
            colors = guided.where(graphs.spread(is_fewer), colors)
        return taken_in_turns(run, colors, tag=colors)

    def labelling(self, run: Run, labels: int) -> Labelling:
        """Each clash costs 1, and later colours cost a little more than earlier ones."""
        graph = _clashes(run, labels + 0 * run.batch.seed)
        rising = _LAST_COLOR_COST * torch.arange(labels, device=run.batch.device).float() / labels
        return Labelling(replace(graph, node_cost=rising.expand(graph.size, -1)), first_exclusive=0)

    def _followed(self, run: Run, beliefs: Tensor) -> Tensor:
        """Return colours `[N]` from the guide's beliefs, in the colours that it really uses.

        Annealing removes most clashes, the tabu search fits in the vertices that still clash,
        and any that are left over get new colours.
        """
        graphs, edges = run.batch.instances, run.batch.edges
        assert edges is not None
        shares, ranked = graphs.mean(beliefs).sort(dim=1, descending=True, stable=True)
        count = (shares >= _LEAST_USE * shares[:, :1]).sum(1)
        is_used = (
            torch.arange(beliefs.shape[1], device=count.device) < graphs.spread(count)[:, None]
        )
        beliefs = beliefs.gather(1, graphs.spread(ranked)) * is_used
        clashes, until = _clashes(run, count), share_of(run.deadline, 0.5)
        labels = annealed(
            clashes, beliefs.argmax(1), SETTLING_SWEEPS + 0 * count, until, COLD, beliefs
        )
        source, target = edges.index
        labels[source[(labels[source] == labels[target]) & (source > target)]] = OUT
        labels = self.walk(run, labels, count, _MOVES).best
        if len(rest := positions_of(labels == OUT)):
            owners, sizes = graphs.index[rest].unique_consecutive(return_counts=True)
            left, weights = (edges.among(rest), Segments(sizes)), run.network.grow.weights()
            tries = self._tries(run)[owners]
            new, _ = largest_first(*left, weights, tries, BY_EDGES, run.batch.seed[owners])
            labels[rest] = new + count[graphs.index[rest]]
        dense = (graphs.index * (int(labels.max()) + 1) + labels).unique(return_inverse=True)[1]
        return dense - graphs.spread(graphs.min(dense.double()).long())

    def embed_elements(self, roots: Cells, run: Run, merge: Any) -> Tensor:
        assert roots.edges is not None
        return run.network.grow.embed(roots.edges, roots.segments)

    def unfinished(self, run: Run, moves: int) -> tuple[Tensor, Tensor]:
        graphs = run.batch.instances
        labels, sets = without_last(self._fewest_colors(run), graphs)
        is_open = sets > 0
        for _ in range(_WARM_UPS):
            walk = self.walk(run, labels, sets * is_open, moves)
            is_open &= graphs.sum(walk.best == OUT) == 0
            fewer, fewer_sets = without_last(walk.best, graphs)
            labels, sets = (
                fewer.where(graphs.spread(is_open), labels),
                fewer_sets.where(is_open, sets),
            )
        # Where no walk gains anything, as in a clique, the cost would teach a walk to stand still.
        gains = graphs.sum(self.walk(run, labels, sets, moves).best == OUT) < graphs.sum(
            labels == OUT
        )
        return labels, sets * (gains | ~gains.any())


def _clashes(run: Run, count: Tensor) -> CostGraph:
    """Return the run's graphs with `count` `[B]` labels, and edges that repel."""
    batch = run.batch
    assert batch.edges is not None
    cost = torch.full_like(batch.edges.target, -1, dtype=torch.float32)
    return unbounded(batch.instances, batch.edges, cost, count, batch.seed)


def without_last(colors: Tensor, graphs: Segments) -> tuple[Tensor, Tensor]:
    """Return labels `[N]` with the last colour out, and the sets `[B]` left; 0 if none can go."""
    sets = set_counts(colors, graphs) - 1
    return colors.masked_fill(colors == graphs.spread(sets), OUT), sets * (
        sets >= FEWEST_TO_IMPROVE - 1
    )


# Passes for `LargestFirst`: a union of colours grows again, and the others take in the smallest.


#: The moves of a pass.
_MOVES = 10_000
#: A union grows again after 1, 2, 4 ... passes while that gains nothing, and at most this many.
_LONGEST_WAIT = 16


@dataclass
class _Search:
    """A job's `labels` for one colour fewer than its answer's `count`, with some vertices out.

    Regrowth is `due` in that pass, and each of its `failures` turns it to the next measure.
    """

    labels: np.ndarray
    count: int = 0
    wait: int = 1
    due: int = 0
    failures: int = 0


class ColorTabuSearch(ColorUnions):
    """Regrowth finds large colours, and a walk of the network's moves fits the last vertices in.

    The walk has the states and moves of Blöchliger and Zufferey's PartialCol. It goes on from pass
    to pass, until the answer has a colour less.
    """

    def __init__(self, rule: LargestFirst, *call: Any) -> None:
        super().__init__(*call)
        self.rule = rule

    @cached_property
    def searches(self) -> list[_Search]:
        return [_Search(np.zeros(len(job.seen), np.int64)) for job in self.jobs]

    @cached_property
    def whole(self) -> Run:
        return self.begin([job.seen for job in self.jobs], range(len(self.jobs)))

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        answers = list(answers)
        for measure in MEASURES:
            self._regrow(answers, number, measure)
        return self._walked(answers)

    def _regrow(self, answers: list[np.ndarray], number: int, measure: int) -> None:
        due = [
            job
            for job, search in enumerate(self.searches)
            if search.due <= number and MEASURES[search.failures % len(MEASURES)] == measure
        ]
        tries = [
            (job, part) for job in due for part in self.unions(job, answers[job], Way.BY_EDGES)
        ]
        if not tries:
            return
        owners, parts = [job for job, _ in tries], [part for _, part in tries]
        run, olds = (
            self.begin(parts, owners),
            [answers[job][part.input_rows] for job, part in tries],
        )
        found = self.rule.colors(run, measure, run.batch.joined(olds)).numpy(force=True)
        news = np.split(found, np.cumsum(list(map(len, parts)))[:-1])
        self.count(run, owners)
        for (job, part), old, new in zip(tries, olds, news):
            degrees = np.diff(self.cutters[job].adjacency.indptr)[part.input_rows]
            search, gain = self.searches[job], gain_of(old, new, degrees + 1)
            search.wait = 1 if gain > (0, 0) else min(2 * search.wait, _LONGEST_WAIT)
            search.due, search.failures = number + search.wait, search.failures + (gain <= (0, 0))
            if gain >= (0, 0):
                colors = answers[job].copy()
                colors[part.input_rows] = colors.max() + 1 + new
                answers[job] = _by_size(colors)

    def _walked(self, answers: list[np.ndarray]) -> list[np.ndarray]:
        for search, colors in zip(self.searches, answers):
            if search.count != (count := int(colors.max()) + 1):
                colors = _by_size(colors)
                search.labels, search.count = np.where(colors == count - 1, OUT, colors), count
        labels = [search.labels for search in self.searches]
        sets = [(each.count - 1) * (each.count >= FEWEST_TO_IMPROVE) for each in self.searches]
        for job, last in enumerate(self.rule.searched(self, self.whole, labels, sets, _MOVES)[0]):
            self.searches[job].labels = last
            if (last != OUT).all():
                answers[job] = _by_size(last)
        return answers


def _by_size(colors: np.ndarray) -> np.ndarray:
    """Number the colours from 0, the largest first."""
    return (-np.bincount(colors)).argsort(kind="stable").argsort()[colors]
