"""A batch of plain cut problems as the guide's input, straight from its tensors.

A pooling layer meets the same small graphs thousands of times, and checking each by itself would
take longer than the network. Anything unusual is left to that slower path.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from ...data.cells import Packed
from ...data.instances import as_instance
from ...limits import Limits
from ...ops.edges import Edges
from ...ops.segments import Segments
from ...solver.engine import Engine
from ..multilevel.batch import constraints_alone
from ..multilevel.cost_graph import CostGraph, Labelling, PartBounds
from .features import Features, first_listings, require_width
from .terms import Terms

_PLAIN_MEMBERS = {"x", "edge_index", "edge_attr", "y", "batch", "ptr", "num_nodes"}
_PLAIN_ARGUMENTS = {"k", "imbalance"}


def plain_cut(
    engine: Engine, batch: Any, arguments: Mapping[str, Any]
) -> tuple[Terms, Features] | None:
    """Return the guide's input, if `batch` holds simple graphs whose edges each cost 1 when cut."""
    task: Any = engine.task
    settings = engine.guide.settings
    if not (task.is_plain_cut and _is_plain(batch, arguments)):
        return None
    ends, owner = batch.edge_index.to(engine.device), batch.batch.to(engine.device)
    keys, reversed_keys = ((u << 32) + v for u, v in (ends, ends.flip(0)))
    keys, instances = keys.sort().values, Segments.of(owner, batch.num_graphs)
    is_simple = (keys.diff() > 0).all() & (ends[0] != ends[1]).all() & (instances.sizes > 0).all()
    is_simple &= (owner[ends[0]] == owner[ends[1]]).all() & (owner.diff() >= 0).all()
    if not (bool(is_simple) and torch.equal(keys, reversed_keys.sort().values)):
        return None

    edges = Edges(Segments.of(keys >> 32, len(owner)), keys & (2**32 - 1))
    asked = tuple(arguments.items())
    found = [_bounds(task, size, asked) for size in instances.sizes.tolist()]
    low, high = (torch.cat(each).to(engine.device) for each in zip(*found))
    count = owner.new_tensor([len(own) for own, _ in found])
    parts = PartBounds(Segments(count), low, high, torch.zeros_like(count, dtype=torch.bool))
    ones, is_local = low.new_ones(len(owner)), (0 * count + task.sense) > 0
    cost = torch.full_like(keys, task.sense, dtype=torch.float32)
    graph = CostGraph(instances, edges, cost, ones, None, None, parts, 0 * count, is_local)

    x = _columns(batch.x, "x", settings.features, len(owner), engine.device)
    edge_attr = _columns(
        batch.edge_attr, "edge_attr", settings.edge_features, len(keys), engine.device
    )
    if settings.edge_features:
        edge_attr = edge_attr[first_listings(ends, edges.index)]
    return Terms(Labelling(graph)), Features(x, edge_attr, cost.abs().double())


def _is_plain(batch: Any, arguments: Mapping[str, Any]) -> bool:
    if not (isinstance(batch, Batch) and type(batch).__name__ == "DataBatch"):
        return False
    if not ({"edge_index", "batch"} <= set(batch.keys()) <= _PLAIN_MEMBERS):
        return False
    ends, size, x, edge_attr = batch.edge_index, len(batch.batch), batch.x, batch.edge_attr
    if not all(
        isinstance(own, int | float) and name in _PLAIN_ARGUMENTS for name, own in arguments.items()
    ):
        return False
    if not (
        isinstance(ends, Tensor) and ends.dtype == torch.long and ends.dim() == 2 and ends.numel()
    ):
        return False
    # One column of edge attributes is their weight.
    are_columns = _is_matrix(x, size, 1) and _is_matrix(edge_attr, ends.shape[1], 2)
    return are_columns and len(ends) == 2 and 0 <= int(ends.min()) <= int(ends.max()) < size


def _is_matrix(value: Any, rows: int, fewest_columns: int) -> bool:
    if value is None:
        return True
    is_dense = isinstance(value, Tensor) and value.layout == torch.strided and value.dim() == 2
    is_shaped = is_dense and len(value) == rows and value.shape[1] >= fewest_columns
    return is_shaped and bool(value.isfinite().all())


def _columns(
    value: Tensor | None, name: str, width: int, rows: int, device: torch.device
) -> Tensor:
    require_width(name, width, 0 if value is None else value.shape[1])
    return value.to(device) if width and value is not None else torch.zeros(rows, 0, device=device)


@lru_cache(maxsize=4096)
def _bounds(task: Any, size: int, arguments: tuple[tuple[str, Any], ...]) -> tuple[Tensor, Tensor]:
    """Return `[k, 1]` each: the least and the most vertices in the parts of a graph of `size`."""
    with torch.device("cpu"), torch.inference_mode(False):
        empty = Data(edge_index=torch.zeros(2, 0, dtype=torch.long), num_nodes=size)
        seen = task.elements(as_instance(task, empty, dict(arguments), Limits()))
        parts = constraints_alone(
            Packed([seen], torch.zeros(1, dtype=torch.long), torch.device("cpu"))
        ).parts
        return parts.low, parts.high
