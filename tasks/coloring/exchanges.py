"""Passes for `Peel`: a union of colours grows again, and the others take in the smallest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diconet_geo import nn
from diconet_geo.engines.tree.exchanging import walked
from diconet_geo.ops.kernels.shared_sets import OUT

from .peel import FEWEST_TO_IMPROVE, MEASURES, Peel
from .resplit import ColorUnions, Way, gain_of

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
    to pass, until the answer has a colour less. Any other rule than `Peel` gets `ColorUnions`.
    """

    @cached_property
    def searches(self) -> list[_Search]:
        return [_Search(np.zeros(len(job.seen), np.int64)) for job in self.jobs]

    @cached_property
    def whole(self) -> nn.Run:
        return self.begin([job.seen for job in self.jobs], range(len(self.jobs)))

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        rule = self.engine.rule
        if not isinstance(rule, Peel):
            return super().propose(answers, number)
        answers = list(answers)
        for measure in MEASURES:
            self._regrow(rule, answers, number, measure)
        return self._walked(answers)

    def _regrow(self, rule: Peel, answers: list[np.ndarray], number: int, measure: int) -> None:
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
