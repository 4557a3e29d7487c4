"""PyG's `Batch` and `DataLoader` as lists of instances, and instances as a `Batch`."""

import copy
import warnings
from collections.abc import Sequence
from itertools import pairwise
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, RandomSampler, default_collate
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.separate import separate
from torch_geometric.loader.dataloader import Collater

from .graph_sources import node_count
from .hypergraphs import is_hypergraph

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
