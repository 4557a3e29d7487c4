"""From what a user passes to the checked `Data` that a task's hooks get."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import networkx as nx
import numpy as np
import torch
from torch.utils.data import DataLoader
from torch_geometric.data import Batch, Data

from ..arrays import as_matrix
from ..limits import LimitError, Limits
from . import globe
from .batches import loaded, refuse_heterogeneous, unbatched
from .graph_sources import EDGE_HOLDERS, is_graph, node_count, unpadded
from .graphs import as_graph
from .schema import Schema, argument_names

#: The `metric` under which the input is a matrix of costs, whose entries count as edges.
PRECOMPUTED = "precomputed"
_CONVERTED = {"x", "pos", "edge_attr", "edge_weight", "weight", "num_nodes", "nodes", *EDGE_HOLDERS}


def as_instance(task: Schema, value: Any, arguments: Mapping[str, Any], limits: Limits) -> Data:
    """Return a checked CPU copy of one input, with its per-instance arguments as attributes."""
    refuse_heterogeneous(value)
    if isinstance(value, Batch):
        if value.num_graphs > 1:
            raise TypeError(f"expected one instance, found a Batch of {value.num_graphs}")
        (value,) = unbatched(value, _not_given(task, arguments))
    value = task.instance_from(value, limits)
    value = unpadded(value) if isinstance(value, Data) else value
    if task.graph:
        data = as_graph_instance(value, task.attributes, limits, not task.has_groups)
    else:
        metric = "metric" in task.optional_arguments and _argument(task, "metric", value, arguments)
        is_matrix = isinstance(metric, str) and metric == PRECOMPUTED
        data = _with_own_attributes(_as_set(task, value, limits, is_matrix), value)
    for name in argument_names(task):
        if (argument := _argument(task, name, value, arguments)) is not None:
            data[name] = argument
    task.validate(data)
    return data


def as_graph_instance(value: Any, attributes: bool, limits: Limits, needs_edges: bool) -> Data:
    """Return a graph with its user's attributes. If not `needs_edges`, a `Data` may have none."""
    if needs_edges or not isinstance(value, Data) or _has_edges(value):
        return _with_own_attributes(as_graph(value, attributes, limits), value)
    known = {name: value[name] for name in ("x", "pos", "node_weight", "nodes") if name in value}
    none = torch.zeros(2, 0, dtype=torch.long, device="cpu")
    data = as_graph(Data(edge_index=none, num_nodes=node_count(value), **known), attributes, limits)
    return _with_own_attributes(data, value, _CONVERTED - {"weight"})


def _has_edges(data: Data) -> bool:
    return bool(np.prod(np.shape(data.edge_index))) if "edge_index" in data else is_graph(data)


def _with_own_attributes(data: Data, value: Any, converted: Set[str] = _CONVERTED) -> Data:
    for name, attribute in value.items() if isinstance(value, Data) else ():
        if name not in converted and name not in data:
            is_tensor = isinstance(attribute, torch.Tensor)
            data[name] = attribute.detach().to("cpu", copy=True) if is_tensor else attribute
    return data


def _as_set(task: Schema, value: Any, limits: Limits, is_matrix: bool) -> Data:
    """Return the points in `pos`, and in `x` too unless the task's samples have features there."""
    points, features = value, None
    if isinstance(value, Data):
        if value.pos is None and value.x is None:
            raise ValueError(f"a Data must hold the {task.noun} in pos or x, found neither")
        points, features = (value.x, None) if value.pos is None else (value.pos, value.x)
    elif is_graph(value):
        raise TypeError(f"{task.noun} must be an array, found a graph ({type(value).__name__})")
    if is_matrix and _is_indexed(points) and getattr(points, "ndim", None) != 0:
        limit_matrix(len(points), limits)
    noun = "the matrix" if is_matrix else task.noun
    pos = torch.from_numpy(as_matrix(points, noun, task.width, finite=not is_matrix))
    limits.enforce("elements", len(pos))
    data = Data(x=pos, pos=pos)
    if "metric" in argument_names(task) and hasattr(points, "columns"):
        data.globe = globe.named(points.columns)
    if features is not None and features is not points:
        if task.has_features:
            data.x = torch.from_numpy(as_matrix(features, "x"))
        else:
            data.features = torch.as_tensor(features).detach().to("cpu", copy=True)
    return data


def limit_matrix(rows: int, limits: Limits) -> None:
    """Raise `LimitError` if a matrix of costs has more entries than there may be edges."""
    try:
        limits.enforce("edges", rows * rows)
    except LimitError as error:
        most = math.isqrt(limits.edges)
        raise LimitError(f"a matrix may have {most:,} rows, found {rows:,}: {error}") from None


def _argument(task: Schema, name: str, value: Any, arguments: Mapping[str, Any]) -> Any:
    argument = arguments.get(name)
    if argument is None and isinstance(value, Data | nx.Graph):
        argument = (value.graph if isinstance(value, nx.Graph) else value.to_dict()).get(name)
    if argument is None and name in task.optional_arguments:
        return task.optional_arguments[name]
    if argument is None:
        raise TypeError(f"{task.name} needs {name}: pass {name}=, or set it on the Data")
    if name in task.compound_arguments:
        return argument.numpy(force=True) if isinstance(argument, torch.Tensor) else argument
    if isinstance(argument, torch.Tensor | np.ndarray | np.generic):
        if argument.reshape(-1).shape[0] != 1:
            raise ValueError(f"{name} must be one number, found shape {list(argument.shape)}")
        return argument.item()
    return argument


def _not_given(task: Schema, arguments: Mapping[str, Any]) -> list[str]:
    return [name for name in task.arguments if arguments.get(name) is None]


def as_sequence(inputs: Any, name: str = "instances", arguments: Sequence[str] = ()) -> Any:
    """Return something to index and measure: a list, or a dataset left to load lazily."""
    refuse_heterogeneous(inputs)
    if isinstance(inputs, Batch):
        return unbatched(inputs, arguments)
    if isinstance(inputs, DataLoader):
        return loaded(inputs)
    single = isinstance(inputs, Data | str | bytes | Mapping) or hasattr(inputs, "columns")
    if single or is_graph(inputs) or not (isinstance(inputs, Iterable) or _is_indexed(inputs)):
        raise TypeError(f"{name} must be a sequence of instances, found {type(inputs).__name__}")
    return inputs if _is_indexed(inputs) and not hasattr(inputs, "iloc") else list(inputs)


def per_instance(task: Schema, arguments: Mapping[str, Any], count: int) -> list[dict[str, Any]]:
    """Return each instance's arguments, from keywords with one value or one per instance."""
    spread: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, value in arguments.items():
        if name not in argument_names(task):
            takes = ", ".join(argument_names(task)) or "none"
            raise TypeError(f"unexpected argument {name!r}; {task.name} takes: {takes}")
        if name in task.compound_arguments:
            is_free_path = (
                name == "ends" and isinstance(value, tuple) and not any(map(np.ndim, value))
            )
            values = value if _lists_compounds(value) and not is_free_path else [value] * count
        else:
            value = value.tolist() if hasattr(value, "tolist") else value
            values = value if isinstance(value, list | tuple | range) else [value] * count
        if len(values) != count:
            raise ValueError(f"{name} must be one value or {count}, found {len(values)}")
        for own, each in zip(spread, values):
            own[name] = each
    return spread


def as_instances(
    task: Schema, inputs: Any, arguments: Mapping[str, Any], limits: Limits
) -> Iterator[Data]:
    """Yield `as_instance` of each input; an error says which one is at fault."""
    inputs = as_sequence(inputs, arguments=_not_given(task, arguments))
    for number, own in enumerate(per_instance(task, arguments, len(inputs))):
        try:
            yield as_instance(task, inputs[number], own, limits)
        except (ValueError, TypeError) as error:
            if len(inputs) > 1 and error.args:
                error.args = (f"instance {number}: {error.args[0]}", *error.args[1:])
            raise


def _lists_compounds(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(each is None or _is_indexed(each) for each in value)
    return getattr(value, "ndim", 0) > 1


def _is_indexed(inputs: Any) -> bool:
    return hasattr(inputs, "__len__") and hasattr(inputs, "__getitem__")
