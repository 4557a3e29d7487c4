"""The interface of a merge, and the merges with nothing to learn."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from ..settings import Settings
from .cells import Cells
from .forest import Forest
from .run import Run
from .segments import Segments, positions_of

#: Builds a network from its number of input channels.
Builder = Callable[[int], nn.Module]


@dataclass(frozen=True)
class Answers:
    """Element numbers or labels `[K]`, grouped by instance."""

    values: Tensor
    segments: Segments


class Merge(nn.Module, ABC):
    """Turns a forest into one answer per instance.

    `probe` is a sample instance from which to read the sizes of features. `scorer` builds the
    network that scores candidates.
    """

    #: Whether an answer lists elements, or labels every element.
    answer: Literal["indices", "labels"] = "indices"
    #: Whether the order of the listed elements matters; if not, they are returned ascending.
    ordered = True
    #: Whether the merge learns from input-output pairs rather than from a cost.
    taught = False

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def forward(self, forest: Forest, run: Run) -> Answers: ...


class Concatenate(Merge):
    """The answer is the order of the leaves, as in quicksort."""

    def forward(self, forest: Forest, run: Run) -> Answers:
        return Answers(forest.order, forest.instances)


class Collect(Merge):
    """The answer is the elements of the leaves tagged 1."""

    ordered = False

    def forward(self, forest: Forest, run: Run) -> Answers:
        chosen = forest.tag == 1
        counts = forest.instances.sum(chosen)
        return Answers(forest.order[positions_of(chosen)], Segments(counts))


class Label(Merge):
    """The answer labels each element with its leaf's tag."""

    answer = "labels"

    def forward(self, forest: Forest, run: Run) -> Answers:
        return labelled(forest, forest.tag)


class LabelLeaves(Merge):
    """The answer labels each element with its leaf's number."""

    answer = "labels"

    def forward(self, forest: Forest, run: Run) -> Answers:
        leaves, by_instance = forest.leaves()
        return labelled(forest, leaves.spread(by_instance.ranges(0 * by_instance.sizes)))


def labelled(forest: Forest, labels: Tensor) -> Answers:
    """Return the answers for `labels` `[N]` given in leaf order."""
    return Answers(
        torch.empty_like(forest.order).scatter_(0, forest.order, labels), forest.instances
    )
