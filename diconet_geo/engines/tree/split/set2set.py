"""The split of the published model (3.3)."""

import torch
from torch import Tensor

from ....core.features import absolute_coordinates
from ....core.run import Run
from ....data.cells import Cells
from .binary import Binary

_LEAST_DEVIATION = 1e-6


class Set2Set(Binary):
    """A binary split that sees standardised coordinates, and their mean and deviation (3.7)."""

    def _features(self, cells: Cells, run: Run) -> Tensor:
        x, segments = absolute_coordinates(run.batch)[cells.elements], cells.segments
        mean = segments.spread(segments.mean(x))
        deviation = segments.spread(segments.mean((x - mean) ** 2).sqrt())
        return torch.cat([(x - mean) / (deviation + _LEAST_DEVIATION), mean, deviation], 1)

    def _score(self, x: Tensor, cells: Cells, run: Run) -> Tensor:
        # Uncentred, the scores saturate to one side within a few steps, and learning stops.
        scores = run.score(x, cells)
        return scores - cells.segments.spread(cells.segments.mean(scores))
