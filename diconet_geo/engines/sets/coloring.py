"""Colouring by recursive largest first, with a network for its rule, and its passes."""

from collections.abc import Sequence
from dataclasses import dataclass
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
from .gnn_passes import ColorUnions, Way, gain_of
from .networks import Perceptron, activations, for_kernel
from .shared import BY_CLIQUE, BY_EDGES, BY_REGION, OUT, PICK_COUNTED, PICK_FIXED
from .tabu_search import TabuRule, peeled, set_counts, walked

# Colouring by taking out one independent set after another, each grown by a small network.


#: Above this many vertices the twin picks every candidate on the rim that beats its rivals,
_MOST_FOR_ONE_PICK = 700
#: and after this many steps also those off the rim, so that its steps stay few.
_PATIENCE = 128


def peel(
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
    With `old` colours `[N]`, each try starts from a random piece of one.
    """
    if not runs_kernels(edges.target):
        return _in_torch(edges, instances, weights, tries, measure, seed, old)
    from . import coloring_kernels as kernel

    starts, work, layers = for_kernel(instances, edges.by_source.ptr, weights)
    first_edge, target, counts, seeds = arrays(edges.by_source.ptr, edges.target, tries, seed)
    olds = np.zeros(0, np.int64) if old is None else arrays(old)[0]
    colors, computed = np.empty(instances.total, np.int64), np.empty(instances.count, np.int64)

    def job(start: int, stop: int) -> None:
        for each in range(start, stop):
            first, end = starts[each : each + 2]
            own = counts[each], measure, seeds[each], olds[first:end], colors[first:end]
            computed[each] = kernel.peel(first_edge, target, first, end, layers, *own)

    side_by_side(job, work * counts.max())
    return torch.from_numpy(colors), torch.from_numpy(computed)


def masses(edges: Edges, graphs: Segments) -> Tensor:
    """Return `[M, 3]`, each over its graph's greatest: mass that drifts to where mass is around.

    The columns are a wide dense region, nearly one clique, and the mass around each vertex.
    """
    mass, found = edges.degree.float().unsqueeze(1) + 1, []
    for _ in range(shared.MASS_ROUNDS):
        # Counting half of a vertex's own mass keeps it from swinging between two sides.
        near = edges.sum(mass) + mass / 2
        near = near / graphs.spread(graphs.max(near))
        mass = mass * near * near
        mass = (mass / graphs.spread(graphs.max(mass))).clamp_(min=shared.LEAST_MASS)
        found.append(mass)
    return torch.cat([found[shared.MASS_ROUNDS // 2 - 1], mass, near], 1)


def fixed_features(edges: Edges, graphs: Segments, mass: Tensor) -> Tensor:
    """Return `[M, F]`: `PICK_FIXED`, given the `masses`."""
    degree = edges.degree.float().unsqueeze(1)
    mean = graphs.spread(graphs.mean(degree))
    spread = graphs.spread(2 * (graphs.mean((degree - mean).abs()) + shared.SMOOTHING))
    features = [
        degree / graphs.spread(graphs.max(degree) + 1),
        degree / (degree + mean + 1),
        (degree - mean) / ((degree - mean).abs() + spread),
        mass,
        mean / graphs.spread(graphs.divisor),
        (mean + 1).rsqrt(),
    ]
    return torch.cat(features, 1)


@dataclass(frozen=True)
class _Tries:
    """`T` tries at the next colour of `C` graphs, which have `M` vertices left.

    Attributes:
        key: `[C, T]`, the key of each try's noise.
        noise: `[M, T]`.
        own: `[M, H]`, the part of the first layer that is fixed.
        opening: `[M, 1]`, the score off the rim.
    """

    edges: Edges
    graphs: Segments
    weights: Weights
    key: Tensor
    noise: Tensor
    own: Tensor
    opening: Tensor

    def firsts(self, scores: Tensor) -> Tensor:
        """Return a mask `[M, T]` of each graph's first vertex of highest score."""
        graphs, rows = self.graphs, torch.arange(len(scores), device=scores.device).unsqueeze(1)
        place = rows.double().where(scores == graphs.spread(graphs.max(scores)), torch.inf)
        return rows == graphs.spread(graphs.min(place))

    def pieces(self, old: Tensor, name: Tensor) -> Tensor:
        """Return a mask `[M, T]`: a random vertex, and some others of its `old` colour."""
        graphs = self.graphs
        place = ((hashed(self.key - 1).double() + 1) / 2 * graphs.divisor).long()
        opener = graphs.ptr[:-1, None] + place
        bound = graphs.spread(shared.MOST_KEPT * (hashed(self.key - 2) + 1) - 1)
        is_kept = hashed(graphs.spread(~self.key) - name) < bound
        return (is_kept & (old.unsqueeze(1) == graphs.spread(old[opener]))).scatter_(
            0, opener, True
        )

    def grown(self, taken: Tensor, is_tried: Tensor) -> tuple[Tensor, Tensor]:
        """Return maximal sets `[M, T]` that hold `taken`, and each vertex's count of scores."""
        edges, graphs, degree = self.edges, self.graphs, self.edges.degree.float().unsqueeze(1)
        is_large = graphs.spread(graphs.sizes > _MOST_FOR_ONE_PICK).unsqueeze(1)
        mean = graphs.spread(graphs.mean(degree))
        free, picks, computed, step = is_tried, taken, torch.zeros_like(edges.degree), 0
        scores, known = torch.zeros_like(self.noise), torch.full_like(self.noise, -1)
        while True:
            free = free & ~picks & (edges.sum(picks.float()) == 0)
            rivals = edges.sum(free.float())
            taken, free = taken | picks | (free & (rivals == 0)), free & (rivals > 0)
            if not bool(free.any()):
                return taken, computed
            is_changed = free & (rivals != known)
            rows, columns = is_changed.nonzero().T
            own = self._scores(rows, rivals[rows, columns].unsqueeze(1), degree[rows], mean[rows])
            scores[rows, columns] = own + self.noise[rows, columns]
            scores, known = scores.masked_fill(~free, -torch.inf), rivals
            computed, picks, step = computed + is_changed.sum(1), self.firsts(scores), step + 1
            if graphs.total > _MOST_FOR_ONE_PICK:
                best_rival = edges.by_source.max(scores.index_select(0, edges.target))
                is_due = (rivals < degree) | (step > _PATIENCE)
                picks |= is_large & is_due & (scores > best_rival)
            picks &= free

    def _scores(self, rows: Tensor, rivals: Tensor, degree: Tensor, mean: Tensor) -> Tensor:
        counts = torch.cat([rivals, degree - rivals], 1)
        x = torch.stack([counts / (counts + 1 + mean), (counts + 1).rsqrt()], 2).flatten(1)
        hidden = self.own[rows].addmm_(x, self.weights.first[len(shared.PICK_FIXED) : -1]).relu_()
        on_rim = (hidden @ self.weights.heads[shared.ON_RIM]).clamp_(min=-shared.LARGEST_SCORE)
        return on_rim.where(counts[:, 1] > 0, self.opening[rows, 0] - shared.OFF_RIM)


def _in_torch(
    edges: Edges,
    instances: Segments,
    weights: Weights,
    tries: Tensor,
    measure: int,
    seed: Tensor,
    old: Tensor | None,
) -> tuple[Tensor, Tensor]:
    rows = torch.arange(instances.total, device=seed.device)
    names = instances.ranges(torch.zeros_like(seed)).unsqueeze(1)
    attempt = torch.arange(int(tries.max()), device=seed.device)
    colors, computed, color = torch.empty_like(rows), torch.zeros_like(seed), 0
    mass, size_then = masses(edges, instances), instances.sizes
    while len(rows):
        owner = instances.index[rows]
        sizes = Segments.of(owner, instances.count).sizes
        live = positions_of(sizes)
        graphs, count = Segments(sizes[live], len(rows)), tries[live].unsqueeze(1)
        is_stale = size_then - sizes > size_then // shared.STALE
        mass = masses(edges, graphs).where(is_stale[owner].unsqueeze(1), mass)
        size_then = sizes.where(is_stale, size_then)

        own = activations(weights, fixed_features(edges, graphs, mass))
        opening = own.relu() @ weights.heads[shared.OPENING, :, None]
        opening = opening.clamp_(max=shared.LARGEST_SCORE)
        worth = (edges.degree.float(), mass[:, 0], mass[:, 1])[measure]
        key = seed[live].unsqueeze(1) + ((color * count + attempt) << 32)
        noise = graphs.spread((attempt / count + shared.LEAST_NOISE).float())
        noise = noise * hashed(graphs.spread(key) + names[rows])
        sets = _Tries(edges, graphs, weights, key, noise, own, opening)
        openers = (
            sets.firsts(opening + noise) if old is None else sets.pieces(old[rows], names[rows])
        )
        taken, scored = sets.grown(openers, graphs.spread(attempt < count))

        totals = graphs.sum(taken * worth.unsqueeze(1)).masked_fill(attempt >= count, -1)
        taken = taken.gather(1, graphs.spread(totals.argmax(1, keepdim=True))).view(-1)
        colors[rows], color = color, color + 1
        computed.index_add_(0, owner, scored + 1)
        rest = positions_of(~taken)
        rows, edges, mass = rows[rest], edges.among(rest), mass[rest]
    return colors, computed


# The split rule that takes out one colour after another, in one operation.


#: A large graph gets fewer tries: as many as have this many vertices, and edge ends, in all.
_MOST_VERTICES, _MOST_ENDS = 1 << 15, 1 << 23
MEASURES = (BY_EDGES, BY_REGION, BY_CLIQUE)
#: The first gains of the two heads. Scores compete with noise of up to 1.
_GAINS = (32.0, 8.0)
#: In training, up to this many colours are done away with before the walks that count.
_WARM_UPS = 2
#: Fewer colours than this are as few as can be, if the graph has an edge.
FEWEST_TO_IMPROVE = 3


class LargestFirst(TabuRule):
    """The recursion of Leighton's RLF: a maximal independent set is a leaf, and the rest goes on.

    The network scores each pick. Each colour is the best of several tries by one of `MEASURES`,
    and the answer is the best of the colourings that these give.
    """

    tries = Option(32, low=1, high=4096)
    training_tries = Option(4, low=1, high=4096)

    def grower(self) -> Perceptron:
        return Perceptron(len(PICK_FIXED) + len(PICK_COUNTED), self.settings.width, _GAINS)

    def colors(self, run: Run, measure: int, old: Tensor | None = None) -> Tensor:
        """Return colours `[N]`, afresh or grown from pieces of `old` ones."""
        batch, weights, tries = run.batch, self.part(run, "grow")(), self._tries(run)
        assert batch.edges is not None
        graphs = batch.edges, batch.instances
        colors, computed = peel(*graphs, weights, tries, measure, batch.seed, old)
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
        colors = self._fewest_colors(run)
        return peeled(run, colors, tag=colors)

    def embed_elements(self, roots: Cells, run: Run, merge: Any) -> Tensor:
        assert roots.edges is not None
        graph = roots.edges, roots.segments
        x = fixed_features(*graph, masses(*graph))
        return activations(self.part(run, "grow")(), x).relu_()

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


class ColorExchanges(ColorUnions):
    """Regrowth finds large colours, and a walk of the network's moves fits the last vertices in.

    The walk has the states and moves of Blöchliger and Zufferey's PartialCol. It goes on from pass
    to pass, until the answer has a colour less.
    Any other rule than `LargestFirst` gets `ColorUnions`.
    """

    @cached_property
    def searches(self) -> list[_Search]:
        return [_Search(np.zeros(len(job.seen), np.int64)) for job in self.jobs]

    @cached_property
    def whole(self) -> Run:
        return self.begin([job.seen for job in self.jobs], range(len(self.jobs)))

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        rule = self.engine.rule
        if not isinstance(rule, LargestFirst):
            return super().propose(answers, number)
        answers = list(answers)
        for measure in MEASURES:
            self._regrow(rule, answers, number, measure)
        return self._walked(answers)

    def _regrow(
        self, rule: LargestFirst, answers: list[np.ndarray], number: int, measure: int
    ) -> None:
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
        found = rule.colors(run, measure, run.batch.joined(olds)).numpy(force=True)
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
        for job, last in enumerate(walked(self, self.whole, labels, sets, _MOVES)[0]):
            self.searches[job].labels = last
            if (last != OUT).all():
                answers[job] = _by_size(last)
        return answers


def _by_size(colors: np.ndarray) -> np.ndarray:
    """Number the colours from 0, the largest first."""
    return (-np.bincount(colors)).argsort(kind="stable").argsort()[colors]
