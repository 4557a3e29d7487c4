"""Split rules that fill a capacity."""

import torch
from torch import Tensor

from ....core.run import Run
from ....data.cells import Cells
from ....ops.segments import Segments
from .cut import LEAF, Cut
from .rule import SplitRule

#: Of a cell above this size, only the best-scoring elements go on: this many, and as many
#: as would fill what is left `SHORTLIST_FILLS` times.
SHORTLIST = 1 << 14
SHORTLIST_FILLS = 3


class Budget(SplitRule):
    """Takes elements in score order until half the capacity is used, and recurses on the rest.

    The children are the taken elements (tag 1), the rest, and those that no longer fit. Loads are
    integers, so the capacity holds exactly; each must fit the capacity by itself.
    """

    def cut(self, cells: Cells, run: Run) -> Cut:
        segments, capacity, load = cells.segments, cells.budget, cells.load
        scores = run.score(self.inputs(cells, run), cells)
        goal = self._goal(capacity).clamp(min=1)
        taken, last = run.split_chooser.prefix(scores, segments, cells.instance, goal, load)
        taken[last] = segments.sum(load * taken) <= capacity
        taken |= (load == 0) | segments.spread(segments.sum(load) <= capacity)
        left = capacity - segments.sum(load * taken)
        dropped = load > segments.spread(left)
        if segments.total > SHORTLIST:
            dropped |= _beyond_shortlist(scores.detach(), segments, load, ~taken & ~dropped, left)
        side = (1 + dropped.to(torch.uint8)) * ~taken
        leaf = torch.full_like(left, LEAF)
        return Cut(side, [leaf, self._rest(left), leaf], [1, 0, 0])

    def _goal(self, capacity: Tensor) -> Tensor:
        return (capacity + 1) // 2

    def _rest(self, left: Tensor) -> Tensor:
        return left


class Fill(Budget):
    """A control without recursion: one scoring fills the capacity, up to the first misfit."""

    def _goal(self, capacity: Tensor) -> Tensor:
        return capacity

    def _rest(self, left: Tensor) -> Tensor:
        return torch.full_like(left, LEAF)


def _beyond_shortlist(
    scores: Tensor, segments: Segments, load: Tensor, rest: Tensor, left: Tensor
) -> Tensor:
    order = segments.descending(scores)
    rest = rest[order]
    late = segments.cumsum(rest.long()) > SHORTLIST
    late &= segments.cumsum(load[order] * rest) // SHORTLIST_FILLS > segments.spread(left)
    return torch.empty_like(late).scatter_(0, order, late)
