"""The split into all parts at once."""

import torch
from torch import Tensor

from ....core.run import Run
from ....data.cells import Cells
from ....ops.segments import Segments
from .cut import LEAF, Cut
from .rule import SplitRule


class OneShot(SplitRule):
    """A control: the GNN without recursion labels each element with one of at most 16 parts."""

    outputs = 16

    def inputs(self, cells: Cells, run: Run) -> Tensor:
        parts = cells.segments.spread(cells.budget.float().log()).unsqueeze(1)
        return torch.cat([run.task.features(cells), parts], 1)

    def cut(self, cells: Cells, run: Run) -> Cut:
        if (most := int(cells.budget.max())) > self.outputs:
            raise ValueError(f"this recipe makes at most {self.outputs} parts, found {most}")
        scores = run.score(self.inputs(cells, run), cells, self.outputs)
        options = Segments(cells.segments.spread(cells.budget).contiguous())
        flat = options.ranges(torch.arange(len(scores), device=scores.device) * self.outputs)
        owner = cells.segments.spread(cells.instance)
        side = run.split_chooser.pick(scores.view(-1)[flat], options, owner) - options.ptr[:-1]
        return Cut(side, [torch.full_like(cells.budget, LEAF)] * self.outputs)
