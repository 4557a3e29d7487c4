"""What inputs and readers need to know of a task."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from torch_geometric.data import Data


class Schema(Protocol):
    """The form of a task's instances. `Task` documents each member."""

    @property
    def name(self) -> str: ...
    @property
    def noun(self) -> str: ...
    @property
    def graph(self) -> bool: ...
    @property
    def attributes(self) -> bool: ...
    @property
    def width(self) -> int | None: ...
    @property
    def has_features(self) -> bool: ...
    @property
    def arguments(self) -> tuple[str, ...]: ...
    @property
    def optional_arguments(self) -> Mapping[str, Any]: ...
    @property
    def compound_arguments(self) -> Sequence[str]: ...
    @property
    def column_names(self) -> Sequence[Sequence[str]]: ...

    def validate(self, instance: Data) -> None: ...


def argument_names(task: Schema) -> tuple[str, ...]:
    """Return the names of all per-instance arguments, the optional ones included."""
    return tuple(dict.fromkeys([*task.arguments, *task.optional_arguments]))
