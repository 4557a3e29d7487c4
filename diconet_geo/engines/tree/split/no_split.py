"""The rule that never splits."""

import torch
from torch import Tensor

from ....core.run import Run
from .halves import Halves


class NoSplit(Halves):
    """A control: the root is the only cell, which makes the merge a flat pointer network."""

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        return torch.zeros_like(sizes, dtype=torch.bool)
