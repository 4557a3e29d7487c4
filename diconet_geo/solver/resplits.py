"""The re-splits that serve more than one task."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.cells import Cells, Elements
from ..data.constraints import FREE, Constraints
from .resplit import Cutter as Cutter
from .resplit import Resplit
from .solving import Incumbent

# Unions of an answer's labels: forming them, and taking their new labels.


class Relabelling(NamedTuple):
    """New `labels`, from 0, for a union's elements at `positions`; no more labels than it had."""

    gain: Any
    positions: np.ndarray
    labels: np.ndarray


def rows_by_label(labels: np.ndarray, count: int = 0) -> list[np.ndarray]:
    """Return the ascending positions of each label's elements, for at least `count` labels."""
    return np.split(labels.argsort(kind="stable"), np.bincount(labels, None, count).cumsum()[:-1])


def joined(count: int, links: np.ndarray, size: int) -> list[list[int]]:
    """Return the labels below `count` in unions of up to `size`, joined along `links` in turn."""
    union_of = [[label] for label in range(count)]
    for a, b in links.tolist():
        if union_of[a] is not union_of[b] and len(both := union_of[a] + union_of[b]) <= size:
            for label in both:
                union_of[label] = both
    return [union for label, union in enumerate(union_of) if union[0] == label]


def relabelled(labels: np.ndarray, offers: Sequence[Relabelling]) -> np.ndarray:
    """Return `labels` after each offer that shares no label with a better one that was taken."""
    after, is_spent = labels.copy(), np.zeros(labels.max() + 1, bool)
    for offer in sorted(offers, key=lambda each: each.gain, reverse=True):
        union = np.unique(labels[offer.positions])
        if not is_spent[union].any():
            after[offer.positions], is_spent[union] = union[offer.labels], True
    return after


# Passes over a user's partition: unions of its parts are divided again.


#: The fewest divisions in a pass over one instance. Each costs a call of the task's `cost`.
_TRIES = 8
#: The parts in a union, pass by pass.
_UNION_SIZES = (2, 2, 2, 3)
#: The least and the greatest share of a pair's elements that forget their side.
_FORGOTTEN = (0.05, 1.0)


class PartUnions(Resplit):
    """Divides disjoint unions of parts again; on a graph, of parts that touch.

    With a rule that can, such as `Parts`, the rounds over a pair go on from its present sides.
    A balanced partition stays so, as a union is divided evenly.
    """

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        size = _UNION_SIZES[number % len(_UNION_SIZES)]
        tries = [
            (job, union, part)
            for job, labels in enumerate(answers)
            for union, part in self._tries(job, labels, size)
        ]
        owners, parts = [job for job, _, _ in tries], [part for _, _, part in tries]
        # Only the engine's own path projects onto pins and weight bounds.
        is_plain = not any(part.constraints and part.constraints.is_asked_for for part in parts)
        if size == 2 and parts and is_plain and self.engine.rule.revises:
            sides = [answers[job][part.input_rows] == union[1] for job, union, part in tries]
            found = self._revised(parts, owners, sides)
        else:
            found = self.solve(parts, owners)
        incumbents = [Incumbent(self.engine, *each) for each in zip(self.jobs, answers)]
        for (job, union, part), labels in zip(tries, found):
            trial = incumbents[job].answer.copy()
            trial[part.input_rows] = union[labels]
            incumbents[job].offer(trial)
        return [incumbent.answer for incumbent in incumbents]

    def _tries(self, job: int, labels: np.ndarray, size: int) -> list[tuple[np.ndarray, Elements]]:
        """Return the ascending labels of each try's union, and its elements."""
        cutter = self.cutters[job]
        members, found = rows_by_label(labels, cutter.seen.budget), []
        for union in self._unions(job, labels, size):
            positions = np.sort(np.concatenate([members[label] for label in union]))
            if len(union) > 1 and len(positions) > 1:
                found.append((np.sort(union), _part(cutter, positions, np.sort(union))))
        repeats = math.ceil(_TRIES / max(len(found), 1))
        return found * repeats

    def _unions(self, job: int, labels: np.ndarray, size: int) -> list[list[int]]:
        """Return all labels, in groups of up to `size`."""
        seen, rng = self.jobs[job].seen, self.rngs[job]
        order = rng.permutation(seen.budget)
        # Joined are first the ends of random cut edges, and then whichever parts are left.
        links = np.stack([order[:-1], order[1:]], 1)
        if seen.edge_index is not None:
            ends = labels[seen.edge_index].T
            cut = ends[ends[:, 0] < ends[:, 1]]
            links = np.vstack([rng.permutation(cut)[: size * seen.budget], links])
        return joined(seen.budget, links, size)

    def _revised(
        self, pairs: list[Elements], owners: list[int], sides: list[np.ndarray]
    ) -> list[np.ndarray]:
        """Return the labels, 0 or 1, that the rule's rounds make of the pairs' present `sides`."""
        leans = []
        for job, side in zip(owners, sides):
            rng = self.rngs[job]
            draws = rng.random(len(side))
            forgotten_share = np.exp(rng.uniform(*np.log(_FORGOTTEN)))
            is_kept = draws > forgotten_share
            leans.append(np.where(side, 1, -1) * is_kept)
        run = self.begin(pairs, owners)
        revised = self.engine.rule.revised(Cells.roots(run.batch), run, run.batch.joined(leans))
        self.count(run, owners)
        return np.split(revised.long().numpy(force=True), np.cumsum(list(map(len, pairs)))[:-1])


def _part(cutter: Cutter, positions: np.ndarray, union: np.ndarray) -> Elements:
    """Return the elements of a union, with any pins and weight bounds that they have."""
    part, whole = cutter.part(positions, len(union)), cutter.seen.constraints
    if whole is None:
        return part
    pinned = None
    if whole.pinned is not None and (pins := whole.pinned[positions]).max() != FREE:
        pinned = np.where(pins == FREE, FREE, np.searchsorted(union, pins))
    low, high = (own[union] for own in whole.bounds)
    weight, is_even = whole.weight[positions], whole.is_even
    own = Constraints(len(union), weight, low, high, pinned, None, whole.is_filled, is_even)
    return replace(part, constraints=own)


# Passes over a selection with no conflicts: some of the elements are decided again.


#: Parts in a pass over one instance. Each costs a call of the task's `cost`.
_SUBSET_TRIES = 16


class Subsets(Resplit):
    """Has the network select again from random parts, of any size from two elements to all.

    On a graph a part is a ball around a vertex.
    """

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        owners = [job for job in range(len(answers)) for _ in range(_SUBSET_TRIES)]
        parts = [self.cutters[job].part(self._drawn(job)) for job in owners]
        incumbents = [Incumbent(self.engine, *each) for each in zip(self.jobs, answers)]
        for job, part, selected in zip(owners, parts, self.solve(parts, owners, sampled=True)):
            cutter, incumbent = self.cutters[job], incumbents[job]
            chosen = cutter.mask(incumbent.answer)
            chosen[part.input_rows] = False
            chosen[selected] = True
            incumbent.offer(cutter.seen.input_rows[chosen])
        return [incumbent.answer for incumbent in incumbents]

    def _drawn(self, job: int) -> np.ndarray:
        """Return the ascending positions of a part. Each order of magnitude is as likely."""
        cutter, rng = self.cutters[job], self.rngs[job]
        total = len(cutter.seen)
        size = min(max(round(total ** rng.random()), 2), total)
        if cutter.seen.edge_index is None:
            return np.sort(rng.choice(total, size, replace=False))
        ball = rng.integers(total, size=1)
        while len(ball) < size and len(rim := np.setdiff1d(cutter.neighbors(ball), ball)):
            ball = np.union1d(ball, rng.permutation(rim)[: size - len(ball)])
        return ball
