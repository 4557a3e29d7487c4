"""The interface of a split rule, whichever way its hierarchy grows."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn

from ..data.cells import Cells
from ..data.hierarchy import Hierarchy
from ..settings import Settings
from .layers import Builder
from .run import Run

NO_SPLIT_NETWORK = "split= was given, but this recipe takes no split network"


class Rule(ABC):
    """What the engine asks of the split."""

    #: Whether the rule brings its network, so that a user's `split=` has no place in it.
    owns_network = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def build_network(self, builder: Builder | None, probe: Cells, run: Run) -> nn.Module | None:
        """Return the split network, if any: the user's `builder`'s, or else the rule's own."""

    @abstractmethod
    def build_hierarchy(self, run: Run, merge: Any) -> Hierarchy:
        """Return the trees over the run's instances, with their leaves tagged."""

    def embed_elements(self, roots: Cells, run: Run, merge: Any) -> Tensor:
        """Return `[N, H]`, to be pooled over the cells for which the merge made no embedding."""
        return roots.normalized.float()


class GrowingRule(Rule):
    """Labels a hierarchy that the merge grows from the bottom, with a network of its own."""

    owns_network = True

    @abstractmethod
    def network(self) -> nn.Module:
        """Build the split network."""

    @abstractmethod
    def grow(self, run: Run, merge: Any) -> Hierarchy:
        """Return the hierarchy that `merge` grew, with its leaves tagged."""

    def build_network(self, builder: Builder | None, probe: Cells, run: Run) -> nn.Module:
        if builder is not None:
            raise ValueError(NO_SPLIT_NETWORK)
        return self.network()

    def build_hierarchy(self, run: Run, merge: Any) -> Hierarchy:
        return self.grow(run, merge)
