"""Passes over a selection with no conflicts: some of the elements are decided again."""

from collections.abc import Sequence

import numpy as np

from ..passes import Incumbent
from ..resplit import Resplit

#: Parts in a pass over one instance. Each costs a call of the task's `cost`.
_TRIES = 16


class Subsets(Resplit):
    """Has the network select again from random parts, of any size from two elements to all.

    On a graph a part is a ball around a vertex.
    """

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        owners = [job for job in range(len(answers)) for _ in range(_TRIES)]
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
