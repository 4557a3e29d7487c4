"""What inputs and readers need to know of a task."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from torch_geometric.data import Data

from ..limits import Limits
from .weight_names import WEIGHT_OPTIONS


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
    def loops(self) -> bool: ...
    @property
    def width(self) -> int | None: ...
    @property
    def has_features(self) -> bool: ...
    @property
    def has_groups(self) -> bool: ...
    @property
    def arguments(self) -> tuple[str, ...]: ...
    @property
    def optional_arguments(self) -> Mapping[str, Any]: ...
    @property
    def parts(self) -> int | str | None: ...
    @property
    def part_options(self) -> Sequence[str]: ...
    @property
    def reads_part_options(self) -> bool: ...
    @property
    def compound_arguments(self) -> Sequence[str]: ...
    @property
    def column_names(self) -> Sequence[Sequence[str]]: ...

    def instance_from(self, value: Any, limits: Limits) -> Any: ...
    def validate(self, instance: Data) -> None: ...


def argument_names(task: Schema) -> tuple[str, ...]:
    """Return the names of all per-instance arguments, the optional ones included."""
    return tuple(dict.fromkeys([*task.arguments, *task.optional_arguments, *task.part_options]))


def weight_options(task: Schema) -> list[str]:
    """Return those of `node_weight` and `edge_weight` that name attributes for this task."""
    return [name for name in WEIGHT_OPTIONS if task.graph and name not in argument_names(task)]
