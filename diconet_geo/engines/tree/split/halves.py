"""The split by position."""

from ....core.run import Run
from ....data.cells import Cells
from .binary import Binary
from .cut import Cut


class Halves(Binary):
    """The fixed split of mergesort: the first half of each cell, and the second."""

    outputs = 0

    def cut(self, cells: Cells, run: Run) -> Cut:
        segments = cells.segments
        return Cut(segments.ranges(-(segments.sizes // 2)) >= 0, [cells.budget, cells.budget])
