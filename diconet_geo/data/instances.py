"""From what a user passes, alone or in batches, to the checked `Data` that hooks get."""

import copy
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import islice, pairwise
from numbers import Integral, Number, Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import DataLoader, RandomSampler, default_collate
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.separate import separate
from torch_geometric.loader.dataloader import Collater

from ..arrays import as_matrix
from ..limits import LimitError, Limits
from .constraints import implied_parts, refuse_labels_from_one
from .graphs import EDGE_HOLDERS, as_graph, is_graph, node_count, unpadded
from .groups import is_hypergraph
from .row_names import NAMED, by_number, in_row_order, names_of
from .schema import Schema, WeightNames, are_names, argument_names, weight_options
from .tables import PRECOMPUTED, filled_matrix, frame_instance
from .times import ends_of

#: One instance may list these for each of its vehicles.
_OF_VEHICLES = ("capacity", "depot")
#: The entries of a list from which its dimensions are judged.
_LOOKED_AT = 20


def set_arguments(task: Schema, data: Data, value: Any, arguments: Mapping[str, Any]) -> None:
    """Give the instance `data` the arguments of the input `value`."""
    if options := _part_options(task, value, arguments):
        data.part_options = options
        for name in options.keys() & {"sizes", "min_weight", "max_weight"}:
            options[name] = _by_part(options[name], arguments.get("node_weight"))
        if "move_cost" in options:
            options["move_cost"] = in_row_order(options["move_cost"], "move_cost", names_of(data))
        if isinstance(task.parts, str) and _given(task.parts, value, arguments) is None:
            arguments = {**arguments, task.parts: implied_parts(options)}
    is_bounded = options.keys() & {"min_weight", "max_weight"}
    replaced = replaced_by(task, arguments)
    for name in replaced:
        del data[name]
    for name in argument_names(task):
        is_default = _given(name, value, arguments) is None
        if name in task.part_options or name in replaced:
            continue
        if name == "imbalance" and is_default and is_bounded:  # they take the default's place
            continue
        if (argument := argument_of(task, name, value, arguments)) is not None:
            data[name] = argument
    if options:
        refuse_labels_from_one(
            options, data[task.parts] if isinstance(task.parts, str) else task.parts
        )


def replaced_by(task: Schema, arguments: Mapping[str, Any]) -> set[str]:
    """Return the attributes that give way to these keywords, as `capacity` does to `fleet=`."""
    given = {name for name, value in arguments.items() if value is not None}
    replaced = getattr(task, "replaced_attributes", {})
    return {attribute for name in given for attribute in replaced.get(name, ())} - given


def _by_part(bounds: Any, loads: Any) -> Any:
    """Return bounds in the order of the parts, and of the `loads` if both have their names."""
    names = list(loads) if isinstance(loads, pd.DataFrame) or are_names(loads) else []
    if isinstance(bounds, pd.DataFrame) and names and {*names} == {*bounds.columns}:
        bounds = bounds[names]
    elif isinstance(bounds, pd.Series | Mapping) and names and {*names} == {*bounds.keys()}:
        bounds = np.array([[bounds[name] for name in names]])
    return by_number(bounds)


def _given(name: str, value: Any, arguments: Mapping[str, Any]) -> Any:
    argument = arguments.get(name)
    if argument is None and isinstance(value, Data | nx.Graph):
        argument = (value.graph if isinstance(value, nx.Graph) else value.to_dict()).get(name)
    return argument


def _part_options(task: Schema, value: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(value.get("part_options", {})) if isinstance(value, Data) else {}
    for name in task.part_options:
        given = _given(name, value if task.reads_part_options else None, arguments)
        if isinstance(given, torch.Tensor):  # a Batch makes a vector of each number
            given = given.item() if given.numel() == 1 else given.numpy(force=True)
        if given is not None:
            options[name] = given
    return options


def argument_of(task: Schema, name: str, value: Any, arguments: Mapping[str, Any]) -> Any:
    argument = _given(name, value, arguments)
    if argument is None and name in task.optional_arguments:
        return task.optional_arguments[name]
    if argument is None:
        raise TypeError(f"{task.name} needs {name}: pass {name}=, or set it on the Data")
    if name in task.compound_arguments:
        return argument.numpy(force=True) if isinstance(argument, torch.Tensor) else argument
    if isinstance(argument, torch.Tensor | np.ndarray | np.generic):
        if argument.reshape(-1).shape[0] != 1:
            if name in _OF_VEHICLES and "fleet" in task.optional_arguments:
                return argument.tolist()
            raise ValueError(f"{name} must be one number, found shape {list(argument.shape)}")
        return argument.item()
    return argument


def not_given(task: Schema, arguments: Mapping[str, Any]) -> list[str]:
    return [name for name in task.arguments if arguments.get(name) is None]


def per_instance(task: Schema, arguments: Mapping[str, Any], count: int) -> list[dict[str, Any]]:
    """Return each instance's arguments, from keywords with one value or one per instance."""
    spread: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, value in arguments.items():
        if name in weight_options(task):
            for own in spread:
                own[name] = value
            continue
        if name not in argument_names(task):
            takes = ", ".join(argument_names(task)) or "none"
            raise TypeError(f"unexpected argument {name!r}; {task.name} takes: {takes}")
        if name in (ranks := getattr(task, "argument_ranks", {})):
            is_listed = not isinstance(value, NAMED) and _rank(value) > ranks[name]
            values = value if is_listed and len(value) == count else [value] * count
        elif name in task.compound_arguments:
            is_free_path = (
                name == "ends" and isinstance(value, tuple) and not any(map(np.ndim, value))
            )
            values = value if _lists_compounds(value) and not is_free_path else [value] * count
        elif name in task.part_options and name != "connected":
            is_listed = _lists_compounds(value) and (count > 1 or len(value) == 1)
            values = value if is_listed else [value] * count
        elif count == 1 and name == "capacity" and isinstance(value, pd.Series) and len(value) > 1:
            values = [value]  # its index may name the loads
        else:
            value = value.tolist() if hasattr(value, "tolist") else value
            values = value if isinstance(value, list | tuple | range) else [value] * count
        if count == 1 and len(values) != 1 and name in _OF_VEHICLES:
            values = [values]
        if len(values) != count:
            raise ValueError(f"{name} must be one value or {count}, found {len(values)}")
        for own, each in zip(spread, values):
            own[name] = each
    return spread


def _rank(value: Any) -> int:
    """Return the dimensions of nested lists or arrays. A window such as `8:00-9:00` has one."""
    if isinstance(value, str | pd.Interval):
        return int(ends_of(value) not in (None, (None, None)))
    if isinstance(value, NAMED):
        value = list(value.values()) if isinstance(value, Mapping) else value.to_numpy()
    if isinstance(value, Tensor) or (
        isinstance(value, np.ndarray) and value.dtype.kind not in "OU"
    ):
        return value.ndim
    if not isinstance(value, list | tuple | range | np.ndarray) or getattr(value, "ndim", 1) == 0:
        return 0
    return 1 + max(map(_rank, islice((x for x in value if x is not None), _LOOKED_AT)), default=0)


def _lists_compounds(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(each is None or is_indexed(each) for each in value)
    return getattr(value, "ndim", 0) > 1 and not isinstance(value, pd.DataFrame)


def is_indexed(inputs: Any) -> bool:
    return hasattr(inputs, "__len__") and hasattr(inputs, "__getitem__")


BOOKKEEPING = {"batch", "ptr", "num_nodes"}
#: float32 holds every whole number below this.
_EXACT_IN_FLOAT32 = 2**24


def refuse_heterogeneous(value: Any) -> None:
    """Raise `TypeError` for a `HeteroData`, or a `Batch` of them."""
    if isinstance(value, HeteroData):
        raise TypeError(
            "an instance must have one type of vertex, found a HeteroData; "
            "call to_homogeneous() on each, before making a Batch"
        )


def unbatched(batch: Batch, arguments: Sequence[str] = ()) -> list[Data]:
    """Return the instances of `batch` as its tensors now stand.

    `Batch.to_data_list` goes by the slices noted at collation, and so misses later changes.
    """
    refuse_heterogeneous(batch)
    batch = copy.copy(batch).cpu()  # one transfer, not one per instance
    for name in arguments:
        _warn_of_rounding(name, getattr(batch, name, None))
    if is_hypergraph(batch):  # its edge_index counts two things, which only PyG can tell apart
        return list(batch.to_data_list())
    slices = getattr(batch, "_slice_dict", {})
    noted = {name: at for name, at in slices.items() if _still_fits(batch, name, at)}
    if slices and "batch" not in batch:  # nothing told PyG the number of vertices
        owner = None
    elif "batch" not in batch or bool((batch.batch.diff() < 0).any()):
        raise ValueError("a Batch must have an ascending batch vector, as PyG's DataLoader makes")
    else:
        owner = batch.batch
    count = batch.num_graphs
    edges_moved = owner is not None and not _edges_as_collated(batch, noted)
    if edges_moved:
        noted = {name: at for name, at in noted.items() if not _is_edge_name(name)}
    members = [
        separate(Data, batch, number, noted, getattr(batch, "_inc_dict", {}), decrement=True)
        for number in range(count)
    ]
    sizes = [0] * count if owner is None else owner.bincount(minlength=count).tolist()
    for name in set(batch.keys()) - BOOKKEEPING - noted.keys():
        for member, value in zip(members, _shared_out(batch, name, sizes)):
            member[name] = value
    if owner is not None:
        for member, size in zip(members, sizes):
            if node_count(member) != size:
                member.num_nodes = size
    return members


def loaded(loader: DataLoader) -> Any:
    """Return the instances that `loader` yields, in a fixed order if its collation is the usual."""
    usual = isinstance(loader.collate_fn, Collater) or loader.collate_fn is default_collate
    if usual and loader.batch_size is not None and hasattr(loader.dataset, "__len__"):
        if isinstance(loader.sampler, RandomSampler):
            return loader.dataset
        if hasattr(loader.sampler, "__len__"):
            return [loader.dataset[row] for row in sorted(map(int, loader.sampler))]
    if loader.batch_size is None and loader.batch_sampler is None:
        return list(loader)
    batches = (unbatched(each) if isinstance(each, Batch) else each for each in loader)
    return [instance for batch in batches for instance in batch]


def _is_edge_name(name: str) -> bool:
    return name.startswith("edge_") or name == "weight"


def _still_fits(batch: Batch, name: str, bounds: Any) -> bool:
    if name not in batch or not isinstance(bounds, Tensor):
        return name in batch
    value = batch[name]
    if isinstance(value, Tensor | np.ndarray) and value.ndim:
        if bounds.dim() > 1:  # a sparse matrix, which PyG cannot take apart again
            return False
        axis = batch.__cat_dim__(name, value)
        return value.shape[axis if isinstance(axis, int) else 0] == int(bounds[-1])
    return not isinstance(value, Number | str | Tensor) and (
        not isinstance(value, list | tuple) or len(value) == int(bounds[-1])
    )


def _edges_as_collated(batch: Batch, noted: dict[str, Any]) -> bool:
    if "edge_index" not in batch:
        return True
    if not isinstance(bounds := noted.get("edge_index"), Tensor):
        return bounds is not None
    owner = torch.repeat_interleave(bounds.diff())
    return bool((batch.batch[batch.edge_index.long()] == owner).all())


def _shared_out(batch: Batch, name: str, sizes: list[int]) -> list[Any]:
    """Return each instance's part of an attribute that was set after collation."""
    value, count = batch[name], len(sizes)
    if isinstance(value, Tensor) and value.layout != torch.strided:
        matrix, firsts = value.to_sparse_coo(), np.cumsum([0, *sizes]).tolist()
        blocks = [matrix.narrow_copy(0, *s).narrow_copy(1, *s) for s in zip(firsts, sizes)]
        if (
            sum(block.coalesce().values().numel() for block in blocks)
            < matrix.coalesce().values().numel()
        ):
            raise ValueError(f"{name} joins two instances of the Batch")
        return blocks
    if name in ("adj", "adj_t", "face"):
        raise ValueError(f"{name} was set after collation; transform the instances before it")
    if isinstance(value, Number | str) or getattr(value, "ndim", 1) == 0:
        return [value] * count
    edges = batch.num_edges if "edge_index" in batch else None
    if name == "edge_index" or (_is_edge_name(name) and len(value) == edges):
        owner, other = batch.batch[batch.edge_index.long()]
        if bool((owner != other).any()):
            raise ValueError("edge_index joins two instances of the Batch")
        if name == "edge_index":
            value = (batch.edge_index - torch.as_tensor(np.cumsum([0, *sizes]))[owner]).T
        ranked = torch.as_tensor(value)[owner.argsort(stable=True)]
        parts = ranked.split(owner.bincount(minlength=count).tolist())
        return [part.T if name == "edge_index" else part for part in parts]
    if len(value) == sum(sizes):
        bounds = np.cumsum([0, *sizes]).tolist()
        return [value[start:end] for start, end in pairwise(bounds)]
    if len(value) in (1, count):
        return list(value) * (count // len(value))
    raise ValueError(
        f"{name} was set after collation, and must have an entry per instance ({count}), "
        f"vertex ({sum(sizes)}) or edge, found {len(value)}"
    )


def _warn_of_rounding(name: str, value: Any) -> None:
    """Collation turns Python floats into float32. Only short numbers surely come through."""
    if isinstance(value, Tensor) and value.dtype == torch.float32:
        for number in value.detach().numpy().ravel():
            if abs(number) >= _EXACT_IN_FLOAT32 or float(str(number)) != float(number):
                warnings.warn(
                    f"{name} is float32 in this Batch, so digits past the seventh are lost "
                    f"(found {float(number)!r}); store it as a float64 tensor, or pass {name}=",
                    stacklevel=2,
                )
                return


def collated(instances: Sequence[Data], device: torch.device) -> Batch:
    """Return the tensors and numbers that all `instances` have, in shapes that can be joined.

    A narrower `x` is padded with zeros, and a missing `node_weight` is 1.
    """
    distinct = {id(instance): instance for instance in instances}  # rollouts repeat an instance
    with torch.device("cpu"):
        members = {key: Data(num_nodes=each.num_nodes) for key, each in distinct.items()}
        for name in set().union(*(each.keys() for each in distinct.values())) - BOOKKEEPING:
            for member, value in zip(members.values(), _column(name, list(distinct.values()))):
                member[name] = value
        return Batch.from_data_list([members[id(each)] for each in instances]).to(device)


def _column(name: str, instances: list[Data]) -> list[Tensor]:
    """Return each instance's attribute, or nothing if they cannot be joined."""
    values = []
    for instance in instances:
        if name == "node_weight" and name not in instance:
            values.append(torch.ones(instance.num_nodes, dtype=torch.float64))
        elif name in instance and (value := _as_tensor(instance[name])) is not None:
            values.append(value)
        else:
            return []
    if name == "x" and all(value.dim() == 2 for value in values):
        width = max(value.shape[1] for value in values)
        values = [x if x.shape[1] == width else _padded(x, width) for x in values]
    is_joined_by_row = instances[0].__cat_dim__(name, values[0]) == 0
    shapes = {value.shape[1:] if is_joined_by_row else value.shape[:-1] for value in values}
    return values if len(shapes) == 1 else []


def _padded(x: Tensor, width: int) -> Tensor:
    return torch.constant_pad_nd(x, (0, width - x.shape[1]))


def _as_tensor(value: Any) -> Tensor | None:
    if isinstance(value, Real):
        fits = isinstance(value, Integral) and abs(int(value)) < 2**63
        value = np.array([value], np.int64 if fits else np.float64)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        value = torch.from_numpy(value.copy())
    if not isinstance(value, Tensor) or value.layout != torch.strided:
        return None
    return torch.atleast_1d(value.double() if value.dtype == torch.uint64 else value)


_CONVERTED = {"x", "pos", "edge_attr", "edge_weight", "weight", "num_nodes", "nodes", *EDGE_HOLDERS}


def as_instance(task: Schema, value: Any, arguments: Mapping[str, Any], limits: Limits) -> Data:
    """Return a checked CPU copy of one input, with its per-instance arguments as attributes."""
    refuse_heterogeneous(value)
    if isinstance(value, Batch):
        if value.num_graphs > 1:
            raise TypeError(f"expected one instance, found a Batch of {value.num_graphs}")
        (value,) = unbatched(value, not_given(task, arguments))
    names = WeightNames.of(task, arguments)
    if is_hypergraph(value):
        value, names = names.applied_to(value), WeightNames()
    value = task.instance_from(value, limits)
    if is_hypergraph(value) and task.graph and not task.has_groups:
        raise TypeError(f"{task.name} takes graphs, found a hypergraph; partition takes those")
    value = unpadded(value) if isinstance(value, Data) else value
    if (own := task.own_instance(value, limits)) is not None:
        data = own
    elif task.graph:
        how = names, task.loops is True
        data = as_graph_instance(value, task.attributes, limits, not task.has_groups, *how)
        if data.get("node_weight", torch.empty(0)).dim() > 1 and not task.part_options:
            loads = data.node_weight.shape[1]
            raise ValueError(f"for {task.name}, node_weight must have 1 column, found {loads}")
    else:
        metric = "metric" in task.optional_arguments and argument_of(
            task, "metric", value, arguments
        )
        given = {name: _given(name, value, arguments) for name in argument_names(task)}
        data = _with_own_attributes(_as_set(task, value, limits, given | {"metric": metric}), value)
        if "node_weight" in data:
            data.node_weight = in_row_order(data.node_weight, "node_weight", names_of(data))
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


def _as_set(task: Schema, value: Any, limits: Limits, arguments: Mapping[str, Any]) -> Data:
    """Return the points in `pos`, and in `x` too unless the task's samples have features there."""
    points, features = value, None
    if isinstance(value, Data):
        if value.pos is None and value.x is None:
            raise ValueError(f"a Data must hold the {task.noun} in pos or x, found neither")
        points, features = (value.x, None) if value.pos is None else (value.pos, value.x)
    elif is_graph(value):
        raise TypeError(f"{task.noun} must be an array, found a graph ({type(value).__name__})")
    is_matrix = isinstance(arguments["metric"], str) and arguments["metric"] == PRECOMPUTED
    if is_matrix and is_indexed(points) and getattr(points, "ndim", None) != 0:
        limit_matrix(len(points), limits)
    if isinstance(points, pd.Series):
        points = points.to_frame(0)
    if isinstance(points, pd.DataFrame) and points.size:
        data = frame_instance(task, points, arguments, is_matrix)
    elif is_matrix:
        data = Data(
            x=torch.from_numpy(filled_matrix(as_matrix(points, "the matrix", missing=True)))
        )
    else:
        data = Data(x=torch.from_numpy(as_matrix(points, task.noun, task.width)))
    limits.enforce("elements", len(data.x))
    data.pos = data.x
    if features is not None and features is not points:
        features = in_row_order(features, "x", names_of(data))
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
