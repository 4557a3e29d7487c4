"""Which attributes of a graph hold its weights."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch_geometric.data import Data

from ..arrays import as_matrix

WEIGHT_OPTIONS = ("node_weight", "edge_weight")


@dataclass(frozen=True)
class WeightNames:
    """Each is an attribute's name; `False` for no weights; or `None` for the usual attribute.

    `node_weight` may also be a list of names, or the weights themselves.
    """

    node_weight: Any = None
    edge_weight: str | bool | None = None

    def __post_init__(self) -> None:
        edges = self.edge_weight
        if not (edges is None or edges is False or isinstance(edges, str)):
            raise TypeError(
                f"edge_weight must be an attribute's name or False, found {edges!r:.60}"
            )

    @property
    def of_vertices(self) -> list[str]:
        """The names among `node_weight`."""
        given = self.node_weight
        return [given] if isinstance(given, str) else list(given) if are_names(given) else []

    def applied_to(self, data: Data) -> Data:
        """Return `data` with the named attributes under the usual names."""
        if self.node_weight is None and self.edge_weight is None:
            return data
        data, given = copy.copy(data), data.to_dict()
        if names := self.of_vertices:
            data.node_weight = np.hstack([as_matrix(_held(given, name), name) for name in names])
        elif self.node_weight is not None:
            data.node_weight = None if self.node_weight is False else self.node_weight
        if self.edge_weight is not None:
            data.edge_weight = _held(given, self.edge_weight) if self.edge_weight else None
            if "edge_attr" in data and np.shape(data.edge_attr)[1:] in ((), (1,)):
                del data.edge_attr
        if "weight" in data and self._replaces_weight(data):
            del data.weight
        return data

    def _replaces_weight(self, data: Data) -> bool:
        """PyG's `from_networkx` calls either kind `weight`."""
        is_of_edges = "edge_index" in data and len(data.weight) == data.edge_index.shape[1]
        return (self.edge_weight if is_of_edges else self.node_weight) is not None


def are_names(value: Any) -> bool:
    return (
        isinstance(value, list | tuple) and bool(value) and all(isinstance(x, str) for x in value)
    )


def column(items: Sequence[Mapping[str, Any]], name: str, kind: str) -> list[Any]:
    """Return the attribute `name` of networkx's vertices or edges. Text that is a number counts."""
    if missing := sum(item.get(name) is None for item in items):
        known = ", ".join(sorted({str(key) for item in items for key in item})) or "none"
        raise ValueError(
            f"{missing} of {len(items)} {kind} have no attribute {name!r}; the attributes: {known}"
        )
    values = [item[name] for item in items]
    with suppress(ValueError):
        return [float(value) if isinstance(value, str) else value for value in values]
    raise ValueError(f"the attribute {name!r} of the {kind} must hold numbers, found text")


def _held(attributes: Mapping[str, Any], name: Any) -> Any:
    if name not in attributes:
        raise ValueError(
            f"this Data has no attribute {name!r}, only {', '.join(attributes)}; "
            "for a file, pass the name to read"
        )
    return attributes[name]
