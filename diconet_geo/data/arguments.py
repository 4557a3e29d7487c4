"""Per-instance arguments: from keywords, or else from the input's own attributes."""

from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data

from .part_options import implied_parts
from .schema import Schema, argument_names, weight_options


def set_arguments(task: Schema, data: Data, value: Any, arguments: Mapping[str, Any]) -> None:
    """Give the instance `data` the arguments of the input `value`."""
    if options := _part_options(task, value, arguments):
        data.part_options = options
        if isinstance(task.parts, str) and _given(task.parts, value, arguments) is None:
            arguments = {**arguments, task.parts: implied_parts(options)}
    for name in argument_names(task):
        if name in task.part_options:
            continue
        if (argument := argument_of(task, name, value, arguments)) is not None:
            data[name] = argument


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
        if name in task.compound_arguments:
            is_free_path = (
                name == "ends" and isinstance(value, tuple) and not any(map(np.ndim, value))
            )
            values = value if _lists_compounds(value) and not is_free_path else [value] * count
        elif name in task.part_options and name != "connected":
            is_listed = _lists_compounds(value) and (count > 1 or len(value) == 1)
            values = value if is_listed else [value] * count
        else:
            value = value.tolist() if hasattr(value, "tolist") else value
            values = value if isinstance(value, list | tuple | range) else [value] * count
        if len(values) != count:
            raise ValueError(f"{name} must be one value or {count}, found {len(values)}")
        for own, each in zip(spread, values):
            own[name] = each
    return spread


def _lists_compounds(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(each is None or is_indexed(each) for each in value)
    return getattr(value, "ndim", 0) > 1


def is_indexed(inputs: Any) -> bool:
    return hasattr(inputs, "__len__") and hasattr(inputs, "__getitem__")
