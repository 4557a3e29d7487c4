"""From what a user passes to the checked `Data` that a task's hooks get."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader
from torch_geometric.data import Batch, Data

from ..arrays import as_matrix
from ..limits import LimitError, Limits
from . import globe
from .arguments import argument_of, is_indexed, not_given, per_instance, set_arguments
from .batches import loaded, refuse_heterogeneous, unbatched
from .graph_sources import EDGE_HOLDERS, is_graph, node_count, unpadded
from .graphs import as_graph
from .hypergraphs import is_hypergraph
from .schema import Schema, argument_names, weight_options
from .weight_names import WeightNames

#: The `metric` under which the input is a matrix of costs, whose entries count as edges.
PRECOMPUTED = "precomputed"
_CONVERTED = {"x", "pos", "edge_attr", "edge_weight", "weight", "num_nodes", "nodes", *EDGE_HOLDERS}


def as_instance(task: Schema, value: Any, arguments: Mapping[str, Any], limits: Limits) -> Data:
    """Return a checked CPU copy of one input, with its per-instance arguments as attributes."""
    refuse_heterogeneous(value)
    if isinstance(value, Batch):
        if value.num_graphs > 1:
            raise TypeError(f"expected one instance, found a Batch of {value.num_graphs}")
        (value,) = unbatched(value, not_given(task, arguments))
    names = WeightNames(**{name: arguments.get(name) for name in weight_options(task)})
    if is_hypergraph(value):
        value, names = names.applied_to(value), WeightNames()
    value = task.instance_from(value, limits)
    if is_hypergraph(value) and task.graph and not task.has_groups:
        raise TypeError(f"{task.name} takes graphs, found a hypergraph; partition takes those")
    value = unpadded(value) if isinstance(value, Data) else value
    if task.graph:
        how = names, task.loops is True
        data = as_graph_instance(value, task.attributes, limits, not task.has_groups, *how)
        if data.get("node_weight", torch.empty(0)).dim() > 1 and not task.part_options:
            loads = data.node_weight.shape[1]
            raise ValueError(f"for {task.name}, node_weight must have 1 column, found {loads}")
    else:
        metric = "metric" in task.optional_arguments and argument_of(
            task, "metric", value, arguments
        )
        is_matrix = isinstance(metric, str) and metric == PRECOMPUTED
        data = _with_own_attributes(_as_set(task, value, limits, is_matrix), value)
    set_arguments(task, data, value, arguments)
    task.validate(data)
    return data


def as_graph_instance(
    value: Any,
    attributes: bool,
    limits: Limits,
    needs_edges: bool,
    names: WeightNames | None = None,
    loops: bool = False,
) -> Data:
    """Return a graph with its user's attributes. If not `needs_edges`, a `Data` may have none."""
    if needs_edges or not isinstance(value, Data) or _has_edges(value):
        return _with_own_attributes(as_graph(value, attributes, limits, names, loops), value)
    value = value if names is None else names.applied_to(value)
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
    if is_matrix and is_indexed(points) and getattr(points, "ndim", None) != 0:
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


def as_sequence(inputs: Any, name: str = "instances", arguments: Sequence[str] = ()) -> Any:
    """Return something to index and measure: a list, or a dataset left to load lazily."""
    refuse_heterogeneous(inputs)
    if isinstance(inputs, Batch):
        return unbatched(inputs, arguments)
    if isinstance(inputs, DataLoader):
        return loaded(inputs)
    single = isinstance(inputs, Data | str | bytes | Mapping) or hasattr(inputs, "columns")
    if single or is_graph(inputs) or not (isinstance(inputs, Iterable) or is_indexed(inputs)):
        raise TypeError(f"{name} must be a sequence of instances, found {type(inputs).__name__}")
    return inputs if is_indexed(inputs) and not hasattr(inputs, "iloc") else list(inputs)


def as_instances(
    task: Schema, inputs: Any, arguments: Mapping[str, Any], limits: Limits
) -> Iterator[Data]:
    """Yield `as_instance` of each input; an error says which one is at fault."""
    inputs = as_sequence(inputs, arguments=not_given(task, arguments))
    for number, own in enumerate(per_instance(task, arguments, len(inputs))):
        try:
            yield as_instance(task, inputs[number], own, limits)
        except (ValueError, TypeError) as error:
            if len(inputs) > 1 and error.args:
                error.args = (f"instance {number}: {error.args[0]}", *error.args[1:])
            raise
