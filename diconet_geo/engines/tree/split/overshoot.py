"""The split rule that cuts past its budget."""

import torch
from torch import Tensor

from ....core.options import Option
from ....core.run import Run
from ....data.cells import Cells
from .binary import Binary
from .cut import Cut

#: A child's share of the leaves goes with its scatter to this power.
SCATTER_EXPONENT = 0.6
_LEAST_SCATTER = 1e-300


class Overshoot(Binary):
    """Cuts past the budget, to `overshoot` times as many leaves, for a merge to fuse.

    Children share their parent's leaves by their spread. `load` marks one of each set of equal
    elements, so no cell is given more leaves than it has distinct elements.
    """

    #: Spare leaves stop at this many in all: the merge's neighbour search is quadratic in them.
    MOST_LEAVES = 4096
    overshoot = Option[int]()

    def start(self, roots: Cells, run: Run) -> Tensor:
        factor = torch.full_like(roots.budget, self.overshoot)
        if run.training:  # with few spare leaves the merge cannot hide a poor split
            halvings = roots.batch.salt % self.overshoot.bit_length()
            factor = (factor >> halvings).clamp(min=1)
        leaves = (roots.budget * factor).clamp(max=self.MOST_LEAVES).clamp(min=roots.budget)
        return torch.minimum(leaves, roots.segments.sum(roots.load))

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        return (budget > 1) & (sizes > 1)

    def cut(self, cells: Cells, run: Run) -> Cut:
        segments, leaves = cells.segments, cells.budget
        side, stuck = self._shrinking_sides(cells, run)
        if bool(stuck.any()):  # the scores tie, yet the cell holds distinct elements
            x = cells.centered
            unlike_first = (x != segments.spread(x[segments.ptr[:-1]])).any(1)
            side = torch.where(segments.spread(stuck), unlike_first, side)
        squares = cells.squares
        # The cell is centred, so both sides' sums have the same length.
        sums = [segments.sum(x * side.unsqueeze(1)) for x in cells.centered_blocks()]
        moment = torch.cat(sums, 1).square().sum(1)
        spread, room = [], []
        for member in (~side, side):
            scatter = segments.sum(squares * member) - moment / segments.sum(member).clamp(min=1)
            spread.append(scatter.clamp(min=_LEAST_SCATTER) ** SCATTER_EXPONENT)
            room.append(segments.sum(cells.load * member).clamp(min=1))
        left = (leaves * spread[0] / (spread[0] + spread[1])).round().long()
        left = left.clamp(min=leaves - room[1]).clamp(max=room[0])
        left = left.clamp(max=leaves - 1).clamp(min=1)
        return Cut(side, [left, leaves - left])
