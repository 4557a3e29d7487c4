"""What inputs and readers need to know of a task, and where weights and places are named."""

import copy
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch_geometric.data import Data

from ..arrays import as_matrix
from ..limits import Limits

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

    @classmethod
    def of(cls, task: "Schema", keywords: Mapping[str, Any]) -> "WeightNames":
        """Return what a call's keywords ask for. As in networkx, `None` there means no weights."""
        given = {name: keywords[name] for name in weight_options(task) if name in keywords}
        return cls(**{name: False if own is None else own for name, own in given.items()})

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


#: How two columns give places on the globe. A task with a `metric` finds this in `globe`.
LON_LAT, LAT_LON = "lon,lat", "lat,lon"
#: Latitude first, each as degrees with the minutes after the point.
MINUTES = "lat,lon in degrees.minutes"
ADVICE = "these look like degrees: --metric haversine measures them on the globe"
OF_TSPLIB: dict[str | None, str] = {"GEO": MINUTES, "GEOM": LAT_LON}


def globe_order(columns: Iterable[Any]) -> str | None:
    """Return the order that the names of two columns show, if they do."""
    words = [{*re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))} for name in columns]
    if len(words) != 2:
        return None
    is_lat, is_lon = (
        [any(word.lower() in names for word in each) for each in words]
        for names in (("lat", "latitude"), ("lon", "long", "lng", "longitude"))
    )
    lon_first, lat_first = is_lon[0] + is_lat[1], is_lat[0] + is_lon[1]
    return LON_LAT if lon_first > lat_first else LAT_LON if lat_first > lon_first else None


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
    def own_instance(self, value: Any, limits: Limits) -> Data | None: ...
    def validate(self, instance: Data) -> None: ...


def argument_names(task: Schema) -> tuple[str, ...]:
    """Return the names of all per-instance arguments, the optional ones included."""
    return tuple(dict.fromkeys([*task.arguments, *task.optional_arguments, *task.part_options]))


def weight_options(task: Schema) -> list[str]:
    """Return those of `node_weight` and `edge_weight` that name attributes for this task."""
    is_weighted = task.graph and getattr(task, "takes_weights", True)
    return [name for name in WEIGHT_OPTIONS if is_weighted and name not in argument_names(task)]


def split_keywords(
    task: Schema, keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the `keywords` that stay the library's, and those given that are the task's own.

    A task's argument keeps its name where one of the library's keywords has it too.
    """
    taken = argument_names(task)
    ours = {name: value for name, value in keywords.items() if name not in taken}
    return ours, {name: x for name, x in keywords.items() if name in taken and x is not None}
