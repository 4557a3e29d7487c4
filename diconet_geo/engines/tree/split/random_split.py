"""The split by chance."""

from torch import Tensor

from ....core.run import Run
from ....data.cells import Cells
from .binary import Binary

#: Scales noise to scores so sure that sampling does not change a side.
_SURE = 1e6


class RandomSplit(Binary):
    """A control: each element takes a side by a fair coin."""

    outputs = 0

    def _final_scores(self, cells: Cells, run: Run) -> Tensor:
        return _SURE * cells.noise()
