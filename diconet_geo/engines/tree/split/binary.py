"""The split rule that cuts each cell in two."""

from typing import Any

import torch
from torch import Tensor

from ....core.options import Option
from ....core.run import Run
from ....data.cells import Cells
from ....data.hierarchy import Hierarchy
from ....ops.segments import Segments
from . import frames
from .cut import LEAF, Cut
from .rule import SplitRule

#: From this level on, cells are cut at their median score, so a lopsided split still ends.
MEDIAN_LEVEL = 48
#: How far beside the median such a cut lies, as a share of the scores' range.
_MEDIAN_MARGIN = 1 / 256


class Binary(SplitRule):
    """Cuts by the sign of the score, down to `leaf_size` elements (3.3).

    With `rounds`, the cell is scored that many times, and sees its current sides in between.
    """

    leaf_size = Option[int]()
    training_leaf_size = Option[int]()
    rounds = Option[int]()
    warmup = Option[float]()

    def inputs(self, cells: Cells, run: Run) -> Tensor:
        x = self._features(cells, run)
        return torch.cat([x, run.task.feedback(cells, None)], 1) if self.rounds else x

    def build_hierarchy(self, run: Run, merge: Any) -> Hierarchy:
        if type(self) is Binary and not self.rounds and frames.has_kernel(run):
            return frames.bisected(run, self.leaf_size, MEDIAN_LEVEL, _MEDIAN_MARGIN)
        return super().build_hierarchy(run, merge)

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        if not run.training:
            return sizes > self.leaf_size
        return (sizes > self.training_leaf_size) & (run.progress >= self.warmup)

    def cut(self, cells: Cells, run: Run) -> Cut:
        side, stuck = self._shrinking_sides(cells, run)
        budget = torch.where(stuck, LEAF, 0)
        return Cut(side, [budget, budget])

    def _features(self, cells: Cells, run: Run) -> Tensor:
        return run.task.features(cells)

    def _score(self, x: Tensor, cells: Cells, run: Run) -> Tensor:
        return run.score(x, cells)

    def _rounds(self, x: Tensor, cells: Cells, run: Run) -> Tensor:
        side = None
        for _ in range(self.rounds):
            scores = self._score(torch.cat([x, run.task.feedback(cells, side)], 1), cells, run)
            side = (scores / 2).tanh()
        return scores

    def _final_scores(self, cells: Cells, run: Run) -> Tensor:
        x = self._features(cells, run)
        scores = (self._rounds if self.rounds else self._score)(x, cells, run)
        run.note_balance(scores, cells)
        return scores

    def _shrinking_sides(self, cells: Cells, run: Run) -> tuple[Tensor, Tensor]:
        """Return sides `[M]`, and `[C]`: the cells that stay whole, as all their scores tie."""
        segments = cells.segments
        scores = self._final_scores(cells, run)
        if cells.level < MEDIAN_LEVEL:
            side = run.split_chooser.sides(scores, segments, cells.instance)
            stuck = _one_sided(side, segments)
        else:
            side = torch.zeros_like(scores, dtype=torch.bool)
            stuck = torch.ones_like(segments.sizes, dtype=torch.bool)
        if bool(stuck.any()):
            rows, group = segments.take(stuck.nonzero().view(-1))
            side[rows] = _above_median(scores.detach()[rows], group)
            stuck = _one_sided(side, segments)
        return side, stuck


def _one_sided(side: Tensor, segments: Segments) -> Tensor:
    right = segments.sum(side)
    return (right == 0) | (right == segments.sizes)


def _above_median(scores: Tensor, segments: Segments) -> Tensor:
    """Return sides `[M]` cut just beside each group's median.

    The margin keeps nearly equal scores together, since rounding may have misordered them.
    """
    median = scores[segments.descending(scores)[segments.ptr[:-1] + segments.sizes // 2]]
    low, high = segments.min(scores), segments.max(scores)
    margin = (high - low) * _MEDIAN_MARGIN
    threshold = torch.where(high - median > median - low, median + margin, median - margin)
    return scores > segments.spread(torch.where(threshold < high, threshold, low))
