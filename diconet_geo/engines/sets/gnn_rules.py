"""The split rules in which a GNN alone picks an independent set, vertex by vertex."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...core.networks import MASKED, squash
from ...core.run import TIE, Run
from ...data.cells import Cells
from ...ops.edges import Edges
from ...ops.segments import Segments, positions_of
from ..tree.growth import LEAF, Cut, SplitRule
from ..tree.splits import (
    selected,
    selection_features,
)

# The split rule that takes an independent set out of a graph.


#: Picks per scoring grow with the square of the candidates, from one at this size,
_SIZE_OF_ONE_PICK = 512
#: up to one for this many candidates.
_CANDIDATES_PER_PICK = 32
_MOST_FOR_ONE_PICK = math.isqrt(2 * _SIZE_OF_ONE_PICK**2)
#: Added to a mean count before dividing by it.
_SMOOTHING = 0.25


@dataclass(frozen=True)
class Growing:
    """Independent sets after `step` scorings, by the `K` candidates that may still join them.

    Attributes:
        fixed: `[K, F]`, the features from before the first pick.
        degree: `[K]`, the degree before the first pick.
    """

    candidates: Cells
    fixed: Tensor
    degree: Tensor
    step: int = 0

    @classmethod
    def of(cls, cells: Cells, fixed: Tensor) -> "Growing":
        """Return the empty sets, for which every vertex is a candidate."""
        if cells.edges is None:
            raise TypeError("an independent set needs a graph, found a set of elements")
        return cls(cells, fixed, cells.edges.degree)

    @property
    def edges(self) -> Edges:
        """The edges between candidates, which are each other's rivals."""
        assert self.candidates.edges is not None
        return self.candidates.edges

    def among(self, rows: Tensor, step: int) -> "Growing":
        """Return the same sets with only the candidates at the ascending positions `rows`."""
        fixed, degree = self.fixed.index_select(0, rows), self.degree.index_select(0, rows)
        return Growing(self.candidates.subset(rows), fixed, degree, step)


class MaximalSet(SplitRule):
    """Grows one maximal independent set as a leaf, and recurses on the rest.

    The candidates, which have no neighbour in the set, are scored again after each pick. A leaf's
    tag is the number of sets taken before it. With `Collect`, the first set is the answer.
    """

    #: Whether every other pick wins its ties. If not, the first does, and of many tied picks along
    #: a path only one stays, so that the time grows with the square of its length.
    alternates = False
    revises = True

    def inputs(self, cells: Cells, run: Run) -> Tensor:
        return self.step_features(Growing.of(cells, self.fixed_features(cells, run)))

    def cut(self, cells: Cells, run: Run) -> Cut:
        taken = self.next_set(Growing.of(cells, self.fixed_features(cells, run)), run)
        leaf = torch.full_like(cells.budget, LEAF)
        if run.collects:
            return Cut(~taken, [leaf, leaf], [1, 0])
        return Cut(~taken, [leaf, cells.budget], [0, 1])

    def revised(self, cells: Cells, run: Run, old: Tensor, *how: Any) -> Tensor:
        """Return colours `[N]`, each the best of several that grow out of pieces of `old` ones.

        `how` is the number of tries, and whether the best takes most of the dense region away
        rather than most edges.
        """
        (tries, by_cliques), colors, color = how, torch.empty_like(old), 0
        while cells.segments.total:
            whole = Growing.of(cells, self.fixed_features(cells, run))
            seeds = _seeds(whole, old[cells.elements], tries, run.split_chooser.generator)
            worth = clique_masses(whole.edges, cells.segments)[:, 0] if by_cliques else whole.degree
            taken = best_grown(self, run, whole, seeds, worth.float())
            colors[cells.elements[taken]] = color
            cells, color = cells.subset(positions_of(~taken)), color + 1
        return colors

    def next_set(self, whole: Growing, run: Run) -> Tensor:
        """Return a mask `[M]` of the set that each cell gives up."""
        return self.grown(whole, run)

    def fixed_features(self, cells: Cells, run: Run) -> Tensor:
        """Return `[M, F]`: what is computed once for each set."""
        return run.task.features(cells)

    def step_features(self, growing: Growing) -> Tensor:
        """Return the network's input for the candidates."""
        return torch.cat([growing.fixed, _standing(growing)], 1)

    def scores(self, growing: Growing, run: Run) -> Tensor:
        """Return a score for each candidate."""
        return run.score(self.step_features(growing), growing.candidates)

    def pick_counts(self, growing: Growing, run: Run) -> Tensor | None:
        """Return `[C]`: how many candidates to pick from one scoring.

        `None` means one each, from now until the sets are complete.
        """
        sizes = growing.candidates.segments.sizes
        if int(sizes.max()) <= _MOST_FOR_ONE_PICK:
            return None
        return torch.minimum(sizes * sizes // _SIZE_OF_ONE_PICK**2, sizes // _CANDIDATES_PER_PICK)

    def grown(self, growing: Growing, run: Run) -> Tensor:
        """Return a mask of the candidates: in each cell, a maximal independent set of them."""
        taken = torch.ones_like(growing.degree, dtype=torch.bool)
        rows = torch.arange(len(taken), device=taken.device)
        takes_several = True
        while len((edges := growing.edges).target):
            # A candidate with no rival joins in any case, so no pick is spent on it.
            is_alone = edges.degree == 0
            scores = self.scores(growing, run).masked_fill(is_alone, MASKED)
            counts = self.pick_counts(growing, run) if takes_several else None
            picks, takes_several = self._picks(scores, growing, counts, run), counts is not None
            excluded = edges.neighbors(picks)
            taken.index_fill_(0, rows.index_select(0, excluded), False)
            done = is_alone.index_fill(0, picks, True).index_fill_(0, excluded, True)
            remaining = positions_of(~done)
            growing, rows = growing.among(remaining, growing.step + 1), rows[remaining]
        return taken

    def _picks(self, scores: Tensor, growing: Growing, counts: Tensor | None, run: Run) -> Tensor:
        """Return independent positions: a cell's best `counts`, less those beside a better."""
        segments, instance = growing.candidates.segments, growing.candidates.instance
        if counts is None:
            return run.split_chooser.pick(scores, segments, instance)
        picks = run.split_chooser.top(scores, segments, instance, counts.clamp(min=1))
        if len(picks) == segments.count:
            return picks
        source, target = growing.edges.among(picks).index
        keys = scores.detach()[picks]
        if self.alternates:
            is_odd = (picks - segments.ptr[segments.index[picks]]) % 2
            keys = keys - TIE * is_odd
        lower, higher = keys[source] < keys[target], keys[source] > keys[target]
        beaten = lower | (~higher & (source > target))
        kept = torch.ones_like(picks, dtype=torch.bool)
        kept[source[beaten]] = False
        return picks[kept]


def _standing(growing: Growing) -> Tensor:
    """Return `[M, 10]`: each candidate's degree into the candidates and into the excluded."""
    segments, rivals, degree = growing.candidates.segments, growing.edges.degree, growing.degree
    counts = torch.stack([rivals, degree - rivals], 1).float()
    mean = segments.spread(segments.mean(counts))
    deviation = segments.spread(segments.mean((counts - mean).abs()))
    size = segments.spread(segments.sizes.float()).unsqueeze(1)
    return torch.cat(
        [
            squash(
                torch.cat(
                    [(counts - mean) / (deviation + _SMOOTHING), counts / (mean + _SMOOTHING)], 1
                )
            ),
            counts / segments.spread(segments.max(counts) + 1),
            counts[:, :1] / size,
            counts[:, 1:] / (degree.unsqueeze(1) + 1),
            size.rsqrt(),
            torch.full_like(size, float(growing.step == 0)),
        ],
        1,
    )


# Where a graph is dense, from a few rounds of sums over neighbours.


#: The rounds after which `clique_masses` is read: a wide dense region, and nearly one clique.
MASS_ROUNDS = (3, 9)
_CORE_ROUNDS = 3
TINY = 1e-12


def clique_masses(edges: Edges, segments: Segments) -> Tensor:
    """Return `[M, 2]`: a unit of mass in each cell, as it drifts to vertices with mass around."""
    mass, found = edges.degree.float().unsqueeze(1), []
    for done in range(1, MASS_ROUNDS[-1] + 1):
        # Counting half of a vertex's own mass keeps it from swinging between two sides.
        mass = mass * (edges.sum(mass) + mass / 2)
        mass = mass / segments.spread(segments.sum(mass) + TINY)
        mass = mass * (mass > TINY)  # subnormal numbers are slow
        if done in MASS_ROUNDS:
            found.append(mass)
    return torch.cat(found, 1)


def core_numbers(edges: Edges) -> Tensor:
    """Return `[M, 1]`: a smooth degree, in which a neighbour counts less if its own is lower."""
    core = edges.degree.float()
    for _ in range(_CORE_ROUNDS):
        support = torch.minimum(core.index_select(0, edges.target), edges.by_source.spread(core))
        core = edges.by_source.sum(support).sqrt()
    return core.unsqueeze(1)


# Several tries at the next colour, grown side by side.


def best_grown(rule: MaximalSet, run: Run, whole: Growing, seeds: Tensor, worth: Tensor) -> Tensor:
    """Return a mask `[M]`: in each cell, the try whose vertices have most `worth` `[M]`.

    Each try grows from the independent set in its column of `seeds` `[M, tries]`. A cell with no
    seed in a column goes without that try; all have the first.
    """
    segments, sets = whole.candidates.segments, seeds.clone()
    is_tried = segments.spread(segments.sum(seeds.float()) > 0)
    attempt, rows = (is_tried & ~seeds & (whole.edges.sum(seeds.float()) == 0)).T.nonzero().T
    sets[rows, attempt] = rule.grown(_copies(whole, attempt, rows, seeds.shape[1]), run)
    totals = segments.sum(sets * worth.unsqueeze(1))
    is_best = totals >= (1 - TIE) * totals.amax(1, keepdim=True)
    best = is_best.byte().argmax(1, keepdim=True)  # the first, whatever the rounding
    return sets.gather(1, segments.spread(best)).view(-1)


def _copies(whole: Growing, attempt: Tensor, rows: Tensor, tries: int) -> Growing:
    """Return a cell for each try at each cell. The candidates `rows` are sorted by `attempt`."""
    cells, edges, size = whole.candidates, whole.edges, len(whole.degree)
    firsts = size * torch.arange(tries, device=rows.device).unsqueeze(1)
    by_source = Segments(edges.degree.repeat(tries), tries * len(edges.target))
    side_by_side = Edges(by_source, (edges.target + firsts).view(-1))
    count = cells.segments.count
    copy, sizes = (attempt * count + cells.segments.index[rows]).unique_consecutive(
        return_counts=True
    )
    candidates = Cells(
        cells.batch,
        cells.level,
        cells.elements[rows],
        Segments(sizes, len(rows)),
        cells.instance[copy % count],
        cells.budget[copy % count],
        side_by_side.among(attempt * size + rows),
    )
    return Growing(candidates, whole.fixed[rows], whole.degree[rows], step=1)


# The split rule that takes out one colour, and what its network sees of cliques and cores.


_MASSES = len(MASS_ROUNDS)
#: Outside training, a colour is grown from each of this many best first vertices,
_TRIES = 4
#: unless more vertices than this remain: one vertex then decides little.
_MOST_VERTICES = 700


class ColorClass(MaximalSet):
    """Shows the network where the colours are decided.

    In a timetable that is the largest cliques, of which each colour must take a vertex. In a tree
    or a grid it is the rim of the set so far: parts that grow from two places may not fit.
    """

    alternates = True

    def next_set(self, whole: Growing, run: Run) -> Tensor:
        """Return the try that takes most of the mass in the graph's dense region."""
        if run.training:
            return self.grown(whole, run)
        segments = whole.candidates.segments
        scores = self.scores(whole, run).masked_fill(whole.degree == 0, -torch.inf)
        seeds = torch.zeros(len(scores), _TRIES, dtype=torch.bool, device=scores.device)
        for column in seeds.T:
            column.index_fill_(0, first := segments.argmax(scores, TIE), True)
            scores = scores.index_fill(0, first, -torch.inf)
        seeds[:, 1:] &= segments.spread(segments.sizes <= _MOST_VERTICES).unsqueeze(1)
        return best_grown(self, run, whole, seeds, worth=whole.fixed[:, 0])

    def fixed_features(self, cells: Cells, run: Run) -> Tensor:
        """The masses, their sums over the neighbours, and then what the network sees as it is."""
        assert cells.edges is not None
        segments, edges = cells.segments, cells.edges
        degree = edges.degree.float().unsqueeze(1)
        mass = clique_masses(edges, segments)
        around, core = edges.sum(mass), core_numbers(edges)
        # On a clique of k vertices, each has all but 1/k of the mass around it.
        clique = 1 / (1 - segments.sum(mass * around)[:, -1:]).clamp(min=1e-4)
        peaked = torch.cat([mass, around, core], 1)
        features = {
            "each over the cell's greatest": peaked / segments.spread(segments.max(peaked) + TINY),
            "degree over the clique": squash(((degree + 1) / segments.spread(clique)).log()),
            "core over degree": core / degree.clamp(min=1),
            "small cliques": segments.spread(2 / clique.clamp(min=2)),
            "few neighbours": segments.spread((segments.mean(degree) + 1).rsqrt()),
        }
        return torch.cat([mass, around, run.task.features(cells), *features.values()], 1)

    def step_features(self, growing: Growing) -> Tensor:
        mass, around = growing.fixed[:, :_MASSES], growing.fixed[:, _MASSES : 2 * _MASSES]
        rivals = growing.edges.sum(mass)
        is_on_rim = (growing.degree > growing.edges.degree).unsqueeze(1)
        usual = super().step_features(growing)[:, 2 * _MASSES :]
        return torch.cat([usual, rivals, around - rivals, 4 * is_on_rim - 2], 1)


# The split rule that grows a heavy independent set, and what its network sees.


_CLAIM_ROUNDS = 5
#: One scoring's picks, with their neighbours, are about one in this many of the candidates.
_STRIDE = 16
#: A claim is never less, and a spread is never taken to be less.
_LEAST_CLAIM, _LEAST_SPREAD = 1e-8, 0.02


class HeavySet(MaximalSet):
    """Sees only the graph of the candidates, and nothing that depends on its size.

    So a region of a large graph looks like the small graphs of training. The first of the task's
    features must be the vertex's weight, above 0.
    """

    alternates = True

    def step_features(self, growing: Growing) -> Tensor:
        segments, edges = growing.candidates.segments, growing.edges
        weight, rivals = growing.fixed[:, :1], edges.degree.float().unsqueeze(1)
        claims = claims_of(weight, edges)
        logs = torch.cat([weight, rivals + 1, claims], 1).log()
        mean = segments.mean(logs)
        excess = logs - segments.spread(mean)
        spread = segments.mean(excess.abs()) + _LEAST_SPREAD
        features = {
            "weight, rivals and claims, against the others'": squash(
                excess / segments.spread(spread)
            ),
            "how much weights and rivals vary": segments.spread(squash(2 * spread[:, :2])),
            "the usual number of rivals": segments.spread(squash(mean[:, 1:2] - 2)),
            "claims": 2 * claims,
            "few rivals": 2 / (rivals + 1),
            "outweighs all its rivals": claims[:, :1] >= 0.5,
        }
        return torch.cat([*features.values(), growing.fixed[:, 1:]], 1)

    def pick_counts(self, growing: Growing, run: Run) -> Tensor | None:
        if run.training:
            return None
        segments = growing.candidates.segments
        covered = segments.sizes + growing.edges.by_source.ptr[segments.ptr].diff()
        return segments.sizes.square() // (_STRIDE * covered)


def claims_of(weight: Tensor, edges: Edges) -> Tensor:
    """Return `[K, rounds]`: each vertex's share of the weight on it and its rivals.

    In the next round, a weight counts only as much as its vertex's last share.
    """
    bid, claims = weight, []
    for _ in range(_CLAIM_ROUNDS):
        claims.append((bid / (bid + edges.sum(bid))).clamp_(min=_LEAST_CLAIM))
        bid = weight * claims[-1]
    return torch.cat(claims, 1)


class IndependentSelection(MaximalSet):
    """Grows an independent set among the vertices that the network's second score admits.

    So the set need not be maximal, and the cost may count a vertex against it.
    """

    outputs = 2

    def cut(self, cells: Cells, run: Run) -> Cut:
        everyone = Growing.of(cells, self.fixed_features(cells, run))
        welcome = run.score(self.step_features(everyone), cells, self.outputs)[:, 1]
        taken = run.split_chooser.sides(welcome, cells.segments, cells.instance)
        admitted = positions_of(taken)
        return selected(
            taken.index_put((admitted,), self.grown(everyone.among(admitted, 1), run)), cells
        )

    def fixed_features(self, cells: Cells, run: Run) -> Tensor:
        return selection_features(cells, run)

    def scores(self, growing: Growing, run: Run) -> Tensor:
        return run.score(self.step_features(growing), growing.candidates, self.outputs)[:, 0]


#: A try keeps up to this share of an old colour.
_MOST_KEPT = 0.45


def _seeds(whole: Growing, old: Tensor, tries: int, generator: torch.Generator | None) -> Tensor:
    """Return masks `[M, tries]`: in each cell a random vertex, and some others of its colour."""
    segments = whole.candidates.segments

    def uniform(rows: int) -> Tensor:
        return torch.rand(rows, tries, generator=generator, device=old.device, dtype=torch.float32)

    place = (uniform(segments.count) * segments.sizes.unsqueeze(1)).long()
    anchor = segments.ptr[:-1, None] + place.minimum(segments.sizes.unsqueeze(1) - 1)
    share = segments.spread(_MOST_KEPT * uniform(segments.count))
    seeds = (old.unsqueeze(1) == segments.spread(old[anchor])) & (uniform(len(old)) < share)
    return seeds.scatter_(0, anchor, True)
