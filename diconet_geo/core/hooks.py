"""What rules and merges need of a task."""

from typing import Protocol

from torch import Tensor

from ..data.cells import Cells
from .pairs import Step


class Hooks(Protocol):
    """The feature functions. `Task` documents each member."""

    @property
    def name(self) -> str: ...
    @property
    def balanced(self) -> bool: ...

    def features(self, cells: Cells) -> Tensor: ...
    def feedback(self, cells: Cells, side: Tensor | None) -> Tensor: ...
    def pair_features(self, step: Step) -> Tensor: ...
