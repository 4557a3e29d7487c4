"""Checked instances as one PyG `Batch`, for a task's `batch_cost`."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from .batches import BOOKKEEPING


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
