"""The split rule that cuts until each part has a cell."""

import torch
from torch import Tensor

from ...data.cells import Cells
from ..run import Run
from .binary import Binary
from .rule import Cut


class Parts(Binary):
    """Cuts until each of the task's `parts` has a cell; a `balanced` task fixes their sizes."""

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        return (budget > 1) & (sizes > 1)

    def cut(self, cells: Cells, run: Run) -> Cut:
        segments, parts = cells.segments, cells.budget
        right = parts // 2
        left = parts - right
        scores = self._final_scores(cells, run)
        if run.task.balanced:
            size = left * (segments.sizes // parts) + torch.minimum(segments.sizes % parts, left)
            side = ~run.split_chooser.prefix(-scores, segments, cells.instance, size)[0]
        else:
            side = run.split_chooser.sides(scores, segments, cells.instance)
        return Cut(side, [left, right], [0, left])

    def _rounds(self, x: Tensor, cells: Cells, run: Run) -> Tensor:
        # Each round adds to seeded noise. Scored afresh, the noise would fade within a few rounds,
        # and with it the gradient that tells two sides of a plain graph apart.
        scores = 2 * cells.noise()
        for _ in range(self.rounds):
            feedback = run.task.feedback(cells, (scores / 2).tanh())
            scores = scores + self._score(torch.cat([x, feedback], 1), cells, run) / 2
        return scores

    def _features(self, cells: Cells, run: Run) -> Tensor:
        odd = (cells.budget % 2 / cells.budget).float()
        shape = torch.stack([odd, 1 - 2 / cells.budget.float()], 1)
        return torch.cat([run.task.features(cells), cells.segments.spread(shape)], 1)
