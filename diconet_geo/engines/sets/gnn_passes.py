"""The passes of those rules: regions are filled again, and unions of colours coloured again."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch_geometric.data import Data

from ...data.cells import Cells, Elements
from ...solver.resplit import Cutter, RoomPasses
from ...solver.resplits import Relabelling, relabelled, rows_by_label
from ...solver.solving import Incumbent

# Passes over an independent set: a region of the graph is emptied, and filled again.


#: A large graph gets fewer tries in a pass: as many as have this many vertices in all.
_PASS_SIZE = 1 << 16
#: The least and the greatest share of the set that a try drops.
_SHARES = (0.15, 0.8)
#: Heat starts as a random number to this power, so that a few vertices have most of it,
_PEAKEDNESS = 3.0
#: and spreads this many times.
_SPREADS = 2


@dataclass(frozen=True)
class Swaps:
    """How a refilled region differs from the set: the `vertices` that leave or join it.

    `swap` numbers the connected parts of that difference. Each can be made without the others.
    """

    vertices: np.ndarray
    joins: np.ndarray
    swap: np.ndarray

    def only(self, kept: np.ndarray) -> "Swaps":
        return Swaps(self.vertices[kept], self.joins[kept], self.swap[kept])


class Regions(RoomPasses):
    """Drops the chosen vertices of a region, and has the network choose among those set free.

    Each swap that this yields is judged by the task's cost. A task whose cost is a sum over the
    vertices overrides `kept`, to judge them all at once.
    """

    most_tries = 8
    #: The swaps of one region are judged in at most this many bundles, each by a call of `cost`.
    bundles = 4

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        sets = [cutter.mask(answer) for cutter, answer in zip(self.cutters, answers)]
        regions = [(job, *each) for job, own in enumerate(sets) for each in self._regions(job, own)]
        parts = [self.cutters[job].part(free) for job, _, free in regions]
        refills = self.solve(parts, [job for job, _, _ in regions], sampled=True)
        changes: list[list[np.ndarray]] = [[] for _ in sets]
        for (job, dropped, _), refill in zip(regions, refills):
            if len(changed := np.setxor1d(dropped, refill, assume_unique=True)):
                changes[job].append(changed)
        return [
            cutter.seen.input_rows[self.kept(job, chosen, _swaps(cutter, chosen, changed))]
            for job, (cutter, chosen, changed) in enumerate(zip(self.cutters, sets, changes))
        ]

    def kept(self, job: int, chosen: np.ndarray, offers: list[Swaps]) -> np.ndarray:
        """Return the mask `chosen`, after those of the offered swaps that make it no worse."""
        cutter, rows = self.cutters[job], self.jobs[job].seen.input_rows
        incumbent = Incumbent(self.engine, self.jobs[job], rows[chosen])
        for swaps in offers:
            for bundle in np.unique(swaps.swap % self.bundles):
                trial = swapped(cutter, chosen, swaps.only(swaps.swap % self.bundles == bundle))
                incumbent.offer(rows[trial])
                chosen = trial if np.array_equal(incumbent.answer, rows[trial]) else chosen
        return chosen

    def _regions(self, job: int, chosen: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the positions that each try drops, and those that it may choose from."""
        adjacency, rng = self.cutters[job].adjacency, self.rngs[job]
        tries = int(np.clip(_PASS_SIZE // len(chosen), 1, self.most_tries))
        members = np.flatnonzero(chosen)
        blocks = adjacency[members]
        blockers = blocks.sum(0)
        # Heat spreads from a few members to those with which they alone keep a vertex out.
        heat = rng.pareto(1 / _PEAKEDNESS, (len(members), tries))
        conductance = (1 / np.maximum(blockers, 1) ** 2)[:, None]
        for _ in range(_SPREADS):
            heat += blocks @ (conductance * (blocks.T @ heat)) * rng.random(heat.shape)
        rank = (-heat).argsort(0).argsort(0)
        share = rng.uniform(*_SHARES, tries)
        is_dropped = rank < np.maximum(share * len(members), 2)
        is_free = blocks.T @ (~is_dropped).astype(np.float32) == 0
        # The hottest member stays out, or the network would mostly give the same answer again.
        is_free[members] = is_dropped & (rank > 0)
        regions = zip(is_dropped.T, is_free.T)
        return [(members[out], np.flatnonzero(free)) for out, free in regions if free.any()]


def swapped(cutter: Cutter, chosen: np.ndarray, swaps: Swaps) -> np.ndarray:
    """Return the mask `chosen` after those `swaps` that earlier ones have left possible."""
    after = chosen.copy()
    after[swaps.vertices[~swaps.joins]] = False
    is_blocked = cutter.adjacency[swaps.vertices] @ after > 0
    is_stale = (chosen[swaps.vertices] == swaps.joins) | (swaps.joins & is_blocked)
    possible = swaps.only(~np.isin(swaps.swap, swaps.swap[is_stale]))
    after = chosen.copy()
    after[possible.vertices] = possible.joins
    return after


def _swaps(cutter: Cutter, chosen: np.ndarray, changes: list[np.ndarray]) -> list[Swaps]:
    """Return the swaps of each try, given the positions that it changes."""
    if not changes:
        return []
    bounds = np.cumsum([0, *map(len, changes)])
    ends = np.hstack([cutter.edges_among(each)[0] + at for each, at in zip(changes, bounds)])
    graph = csr_array((np.ones(ends.shape[1]), tuple(ends)), (bounds[-1], bounds[-1]))
    swaps = np.split(connected_components(graph, directed=False)[1], bounds[1:-1])
    return [Swaps(each, ~chosen[each], swap - swap.min()) for each, swap in zip(changes, swaps)]


# Passes over an independent set whose cost is its weight.


class WeighedRegions(Regions):
    """Knows what each swap gains without a call of `cost`, and so affords many more tries."""

    most_tries = 48

    def kept(self, job: int, chosen: np.ndarray, offers: list[Swaps]) -> np.ndarray:
        cutter, ranked = self.cutters[job], []
        weights = self.jobs[job].instance.node_weight.numpy()[cutter.seen.input_rows]
        for swaps in offers:
            gains = np.bincount(swaps.swap, np.where(swaps.joins, 1, -1) * weights[swaps.vertices])
            if gains.max() >= 0:
                ranked.append((gains.clip(min=0).sum(), swaps.only(gains[swaps.swap] >= 0)))
        for _, swaps in sorted(ranked, key=lambda offer: -offer[0]):
            chosen = swapped(cutter, chosen, swaps)
        return chosen


# Passes over a colouring: unions of its colours are coloured again.


#: Tries at each colour of one large union; or small unions in a pass.
_TRIES = 32
#: A pass makes fewer tries where they would hold more than this many edges and vertices in all.
_COLORING_PASS_SIZE = 1 << 22
#: A union has this many colours at least, and beyond them no more than this many vertices.
_FEWEST_COLORS, _MOST_VERTICES = 3, 600
#: A small union has at most this many colours and vertices.
_SMALL_COLORS, _SMALL_VERTICES = 16, 150


class Way(IntEnum):
    """How a pass colours again: one large union from its old colours, or small unions afresh."""

    BY_EDGES = 0
    BY_CLIQUES = 1
    AFRESH = 2


class ColorUnions(RoomPasses):
    """Keeps a union's new colouring if it has fewer colours, or as many and no more even ones.

    Uneven colours are progress: the lightest dwindles until a union can do without it. An
    instance stays with a way of colouring again for as long as that makes progress.
    """

    @cached_property
    def ways(self) -> np.ndarray:
        return np.zeros(len(self.jobs), np.int64)

    @classmethod
    def adopted(cls, instance: Data, start: np.ndarray) -> np.ndarray:
        return _renumbered(start)

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        offers: list[list[Relabelling]] = [[] for _ in answers]
        for way in Way:
            jobs = np.flatnonzero(self.ways == way).tolist()
            tries = [(job, part) for job in jobs for part in self.unions(job, answers[job], way)]
            owners, parts = [job for job, _ in tries], [part for _, part in tries]
            olds = [answers[job][part.input_rows] for job, part in tries]
            for (job, part), old, new in zip(tries, olds, self._colored(way, parts, owners, olds)):
                degrees = np.diff(self.cutters[job].adjacency.indptr)[part.input_rows]
                if (gain := gain_of(old, new, degrees + 1)) >= (0, 0):
                    offers[job].append(Relabelling(gain, part.input_rows, new))
        is_stuck = [all(offer.gain == (0, 0) for offer in own) for own in offers]
        self.ways = (self.ways + is_stuck) % len(Way)
        return [_renumbered(relabelled(colors, own)) for colors, own in zip(answers, offers)]

    def unions(self, job: int, colors: np.ndarray, way: Way) -> list[Elements]:
        """Return random unions, which favour small colours."""
        cutter, rng, members = self.cutters[job], self.rngs[job], rows_by_label(colors)
        sizes, unions = np.bincount(colors), []
        if len(sizes) < _FEWEST_COLORS and (len(sizes) == 1 or cutter.adjacency.nnz):
            return []  # no colouring has fewer
        for _ in range(_affordable(cutter.seen) if way is Way.AFRESH else 1):
            order = (rng.random(len(sizes)) * sizes).argsort()
            most = _SMALL_VERTICES if way is Way.AFRESH else _MOST_VERTICES
            count = int(np.searchsorted(sizes[order].cumsum(), most, "right"))
            if way is Way.AFRESH:
                count = min(count, int(rng.integers(_FEWEST_COLORS, _SMALL_COLORS + 1)))
            union = order[: max(count, _FEWEST_COLORS)]
            unions.append(cutter.part(np.sort(np.concatenate([members[each] for each in union]))))
        return unions

    def _colored(
        self, way: Way, parts: list[Elements], owners: list[int], olds: list[np.ndarray]
    ) -> list[np.ndarray]:
        rule = self.engine.rule
        if way is Way.AFRESH or not parts or not rule.revises:
            return self.solve(parts, owners, sampled=True)
        run, tries = self.begin(parts, owners, sampled=True), min(map(_affordable, parts))
        old = run.batch.joined(olds)
        new = rule.revised(Cells.roots(run.batch), run, old, tries, way is Way.BY_CLIQUES)
        self.count(run, owners)
        return np.split(new.numpy(force=True), np.cumsum(list(map(len, parts)))[:-1])


def _affordable(graph: Elements) -> int:
    """Return the number of tries for a graph."""
    assert graph.edge_index is not None
    return min(max(_COLORING_PASS_SIZE // (len(graph) + graph.edge_index.shape[1]), 1), _TRIES)


def gain_of(old: np.ndarray, new: np.ndarray, weights: np.ndarray) -> tuple[int, float]:
    """Return the colours saved, and the growth in the sum of the colours' squared weights."""
    before, after = np.bincount(old, weights), np.bincount(new, weights)
    return int(np.count_nonzero(before)) - len(after), float(after @ after - before @ before)


def _renumbered(colors: np.ndarray) -> np.ndarray:
    return np.unique(colors, return_inverse=True)[1]
