"""The interface of a merge."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ..data.cells import Cells
from ..data.hierarchy import Hierarchy
from ..ops.segments import Segments
from ..settings import Settings
from .layers import Builder
from .run import Run


@dataclass(frozen=True)
class Answers:
    """Element numbers or labels `[K]`, grouped by instance."""

    values: Tensor
    segments: Segments


class Merge(nn.Module, ABC):
    """Turns a hierarchy into one answer per instance.

    `probe` is a sample instance from which to read the sizes of features. `scorer` builds the
    network that scores candidates.
    """

    #: Whether an answer lists elements, or labels every element.
    answer: Literal["indices", "labels"] = "indices"
    #: Whether the order of the listed elements matters; if not, they are returned ascending.
    ordered = True
    #: Whether the answer is the leaves tagged 1, so that a rule need not tell the others apart.
    collects = False
    #: Whether the merge can follow `run.rank`, as `Pairs` needs. The recipe has the objective.
    taught = False

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers: ...


def also_takes_forest(forward: Callable[..., Answers]) -> Callable[..., Answers]:
    """Let a released merge's `forward` take `hierarchy` by its released name, `forest`."""

    @wraps(forward)
    def either(*args: Any, **named: Any) -> Answers:
        if "forest" in named:
            named["hierarchy"] = named.pop("forest")
        return forward(*args, **named)

    return either


def labelled(hierarchy: Hierarchy, run: Run, labels: Tensor) -> Answers:
    """Return the answers for `labels` `[N]` given in leaf order."""
    order = hierarchy.order
    return Answers(torch.empty_like(order).scatter_(0, order, labels), run.batch.instances)
