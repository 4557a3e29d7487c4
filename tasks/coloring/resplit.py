"""Passes over a colouring: unions of its colours are coloured again."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np
from torch_geometric.data import Data

from diconet_geo import Elements, nn
from diconet_geo.solver.resplit import Resplit
from diconet_geo.solver.resplits import Relabelling, relabelled, rows_by_label

from .regrowth import regrown

#: Tries at each colour of one large union; or small unions in a pass.
_TRIES = 32
#: A pass makes fewer tries where they would hold more than this many edges and vertices in all.
_PASS_SIZE = 1 << 22
#: A union has this many colours at least, and beyond them no more than this many vertices.
_FEWEST_COLORS, _MOST_VERTICES = 3, 600
#: A small union has at most this many colours and vertices.
_SMALL_COLORS, _SMALL_VERTICES = 16, 150


class Way(IntEnum):
    """How a pass colours again: one large union with `regrown`, or small unions afresh."""

    BY_EDGES = 0
    BY_CLIQUES = 1
    AFRESH = 2


class ColorUnions(Resplit):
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
        if way is Way.AFRESH or not parts or not isinstance(rule, nn.MaximalSet):
            return self.solve(parts, owners, sampled=True)
        run, tries = self.begin(parts, owners, sampled=True), min(map(_affordable, parts))
        new = regrown(rule, run, run.batch.joined(olds), tries, way is Way.BY_CLIQUES)
        self.count(run, owners)
        return np.split(new.numpy(force=True), np.cumsum(list(map(len, parts)))[:-1])


def _affordable(graph: Elements) -> int:
    """Return the number of tries for a graph."""
    assert graph.edge_index is not None
    return min(max(_PASS_SIZE // (len(graph) + graph.edge_index.shape[1]), 1), _TRIES)


def gain_of(old: np.ndarray, new: np.ndarray, weights: np.ndarray) -> tuple[int, float]:
    """Return the colours saved, and the growth in the sum of the colours' squared weights."""
    before, after = np.bincount(old, weights), np.bincount(new, weights)
    return int(np.count_nonzero(before)) - len(after), float(after @ after - before @ before)


def _renumbered(colors: np.ndarray) -> np.ndarray:
    return np.unique(colors, return_inverse=True)[1]
