"""The interfaces of split rules."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from ...data.cells import Cells
from ...data.hierarchy import Hierarchy
from ...settings import Settings
from ..run import Run

#: The budget of a child that must not be split again.
LEAF = -1


@dataclass(frozen=True)
class Cut:
    """How `C` cells divide, each into at most `W` children.

    Attributes:
        side: `[M]`, each element's child, `0..W-1`.
        budget: `W` tensors `[C]`: the children's budgets, or `LEAF`.
        tag: `W` numbers or tensors `[C]`, added to the parent's tag. The root's is 0, and a leaf's
            tag is the label of its elements.
    """

    side: Tensor
    budget: list[Tensor]
    tag: list[Tensor | int] | None = None


class SplitRule(ABC):
    """Turns the split network's scores into children."""

    #: Scores per element that the network gives; 0 if the rule needs no network.
    outputs = 1

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def inputs(self, cells: Cells, run: Run) -> Tensor:
        """Return the network's input `[M, F]` for the first scoring of `cells`."""
        return run.task.features(cells)

    def start(self, roots: Cells, run: Run) -> Tensor:
        """Return the roots' budgets `[B]`."""
        return roots.budget

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        """Return `[C]`: which cells are split again. Empty and `LEAF` cells never are."""
        return sizes > 0

    @abstractmethod
    def cut(self, cells: Cells, run: Run) -> Cut:
        """Score the elements, as often as needed, and divide every cell."""


class GrowingRule(ABC):
    """Labels a hierarchy that the merge grows from the bottom, with a network of its own."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def network(self) -> nn.Module:
        """Build the split network."""

    @abstractmethod
    def grow(self, run: Run, merge: Any) -> Hierarchy:
        """Return the hierarchy that `merge` grew, with its leaves tagged."""
