"""The split rule that cuts until each part has a cell."""

import torch
from torch import Tensor

from ....core.run import Run
from ....data.cells import Cells
from .binary import Binary
from .cut import Cut

#: Early in training, one part for all is often better than a random cut, and then nothing else is
#: ever tried. So a cell's mean score is held at 0 at first, and by the end may reach this.
_MOST_LEAN = 12.0


class Parts(Binary):
    """Cuts until each of the task's `parts` has a cell; a `balanced` task fixes their sizes."""

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        return (budget > 1) & (sizes > 1)

    def cut(self, cells: Cells, run: Run) -> Cut:
        right = cells.budget // 2
        left = cells.budget - right
        return Cut(
            self._sides(self._final_scores(cells, run), cells, run), [left, right], [0, left]
        )

    def revised(self, cells: Cells, run: Run, lean: Tensor) -> Tensor:
        """Return sides `[M]`, from rounds that begin at `lean` `[M]`: -1, 1, or 0 for neither."""
        x, noise = self._features(cells, run), cells.noise()
        start = 2 * torch.where(lean == 0, noise, lean * noise.abs())
        scores = self._rounds_from(start, x, cells, run) if self.rounds else run.score(x, cells)
        return self._sides(scores, cells, run)

    def _sides(self, scores: Tensor, cells: Cells, run: Run) -> Tensor:
        segments, parts = cells.segments, cells.budget
        if not run.task.balanced:
            if run.training:
                mean, most = segments.mean(scores), _MOST_LEAN * run.progress**2
                scores = scores - segments.spread(mean - mean.clamp(-most, most))
            return run.split_chooser.sides(scores, segments, cells.instance)
        left = parts - parts // 2
        size = left * (segments.sizes // parts) + torch.minimum(segments.sizes % parts, left)
        return ~run.split_chooser.prefix(-scores, segments, cells.instance, size)[0]

    def _rounds(self, x: Tensor, cells: Cells, run: Run) -> Tensor:
        # Each round adds to seeded noise. Scored afresh, the noise would fade within a few rounds,
        # and with it the gradient that tells two sides of a plain graph apart.
        return self._rounds_from(2 * cells.noise(), x, cells, run)

    def _rounds_from(self, scores: Tensor, x: Tensor, cells: Cells, run: Run) -> Tensor:
        for _ in range(self.rounds):
            feedback = run.task.feedback(cells, (scores / 2).tanh())
            scores = scores + self._score(torch.cat([x, feedback], 1), cells, run) / 2
        return scores

    def _features(self, cells: Cells, run: Run) -> Tensor:
        odd = (cells.budget % 2 / cells.budget).float()
        shape = torch.stack([odd, 1 - 2 / cells.budget.float()], 1)
        return torch.cat([run.task.features(cells), cells.segments.spread(shape)], 1)
