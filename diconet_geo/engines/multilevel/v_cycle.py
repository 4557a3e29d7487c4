"""The pass of multilevel labelling."""

from collections.abc import Sequence

import numpy as np

from ...solver.resplit import Resplit
from .coarse_to_fine import CoarseToFine
from .contract import Contract


class VCycle(Resplit):
    """Solves afresh, then coarsens again without joining across the labels of either answer.

    So every level can express both, and revising may take the better of each region.
    """

    def shortest_pass(self, first_answer: float, last_pass: float) -> float:
        """Rounds are left out to meet the deadline, but two coarsenings remain."""
        return min(first_answer, last_pass or first_answer)

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        rule, merge = self.engine.rule, self.engine.merge
        if not (isinstance(rule, CoarseToFine) and isinstance(merge, Contract)):
            raise TypeError("VCycle needs the rule CoarseToFine and the merge Contract")
        owners = range(len(self.jobs))
        run = self.begin([job.seen for job in self.jobs], owners)
        labels = rule.revisit(run, merge, run.batch.joined(answers), number).cpu().numpy()
        self.count(run, owners)
        return np.split(labels, run.batch.instances.ptr[1:-1].tolist())
