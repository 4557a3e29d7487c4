"""Passes over an independent set: a region of the graph is emptied, and filled again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ..cutter import Cutter
from ..passes import Incumbent
from ..resplit import Resplit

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


class Regions(Resplit):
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
