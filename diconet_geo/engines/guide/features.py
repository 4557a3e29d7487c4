"""A user's `x`, `edge_attr` and `y`: finding, checking and scaling them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from ...core.networks import squash
from ...solver.engine import Job
from ..multilevel.cost_graph import CostGraph

#: A column whose spread is below this share of its size is constant, short of rounding.
_CONSTANT = 1e-13
#: In a graph with more edges, a single column of ones is a missing `edge_attr`, and not a hint.
_FEW_EDGES = 50


class Features(NamedTuple):
    """`x` `[N, F]` and `edge_attr` `[E, A]` in the user's units, and any `edge_weight` `[E]`."""

    x: Tensor
    edge_attr: Tensor
    edge_weight: Tensor | None = None

    @property
    def is_weight(self) -> bool:
        """Whether `edge_attr` is only the edges' weights."""
        weight = self.edge_weight
        return weight is not None and torch.equal(self.edge_attr.double(), weight[:, None].double())

    def weight(self, graph: CostGraph) -> Tensor:
        """Return `[E, 1]`: the weights, at a mean magnitude of 1 in each instance."""
        if self.edge_weight is None:
            return graph.cost.abs().unsqueeze(1)
        weight = self.edge_attr[:, 0] if self.is_weight else self.edge_weight
        usual = graph.edge_groups.mean(weight.abs())
        return (weight / graph.edge_groups.spread(usual + (usual == 0))).float().unsqueeze(1)


class Standardizer(nn.Module):
    """Brings columns of any scale and offset to a mean of 0 and a spread of 1."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # The moments are float64, kept as their bits so that `float()` leaves them whole.
        moments = torch.tensor([[0.0], [1.0]], dtype=torch.float64).repeat(1, width)
        self.register_buffer("moments", moments.view(torch.int64) if width else moments.long())

    def forward(self, x: Tensor) -> Tensor:
        if not x.shape[1]:
            return x.float()
        mean, spread = self.get_buffer("moments").view(torch.float64)
        return squash((x - mean) / spread)

    def adapt(self, x: Tensor) -> None:
        """Take the moments of `x` `[M, F]`."""
        if x.numel():
            size = x.double().abs().amax(0).clamp(min=torch.finfo(torch.float64).tiny)
            spread, mean = torch.std_mean(x / size, 0, correction=0)
            moments = torch.stack(
                [mean * size, (spread * size).where(spread > _CONSTANT, size + 1)]
            )
            self.get_buffer("moments").copy_(moments.view(torch.int64))


def given_widths(task: Any, value: Any) -> tuple[int, int]:
    """Return the columns of `x` and of `edge_attr` that an input has for a guide to read."""
    x = edge_attr = None
    if isinstance(value, Data):
        x, edge_attr, weight = value.get("x"), value.get("edge_attr"), value.get("edge_weight")
        x, edge_attr = (None if own is None else torch.as_tensor(own) for own in (x, edge_attr))
        is_pos = x is not None and _is_pos(value)
        is_weight = edge_attr is not None and weight is not None and _are_same(edge_attr, weight)
        shapes = [
            None if own is None or is_other else own.shape[1:]
            for own, is_other in ((x, is_pos), (edge_attr, is_weight))
        ]
    elif isinstance(value, nx.Graph):
        x = next((own for _, own in value.nodes(data="x")), None)
        edge_attr = next((own[-1] for own in value.edges(data="edge_attr")), None)
        shapes = [None if own is None else np.shape(own) for own in (x, edge_attr)]
    else:
        return 0, 0
    features, edge_features = (0 if shape is None else int(np.prod(shape)) for shape in shapes)
    return max(features - task.own_columns, 0), edge_features


def _are_same(edge_attr: Tensor, weight: Any) -> bool:
    return torch.equal(edge_attr.reshape(-1).double(), torch.as_tensor(weight).reshape(-1).double())


def _is_pos(instance: Data) -> bool:
    """Whether `x` only stands in for `pos`, as it does in a checked graph that had no `x`."""
    x, pos = instance.x, instance.pos
    is_shared = isinstance(x, Tensor) and isinstance(pos, Tensor) and x.data_ptr() == pos.data_ptr()
    return is_shared and x is not pos and "node_weight" in instance and bool(x.numel())


def require_features(task: Any, instance: Data, features: int, edge_features: int) -> None:
    """Raise unless a checked instance has the columns that a guide reads."""
    found = 0 if instance.x is None or _is_pos(instance) else instance.x.shape[1] - task.own_columns
    require_width("x", features, found)
    if edge_features and instance.num_edges:
        is_absent = instance.edge_attr.shape[1] == 1 and bool((instance.edge_attr == 1).all())
        is_absent &= edge_features > 1 or instance.num_edges > _FEW_EDGES
        require_width("edge_attr", edge_features, 0 if is_absent else instance.edge_attr.shape[1])


def require_width(name: str, expected: int, found: int) -> None:
    if expected and found != expected:
        raise ValueError(
            f"this model's guide reads {name}, which must have {expected} columns, "
            f"found {found or 'none'}"
        )


def features_of(
    task: Any, jobs: Sequence[Job], graph: CostGraph, features: int, edge_features: int
) -> Features:
    """Return the features of the jobs' elements and edges, which `graph` holds."""
    xs, attrs, weights = [], [], []
    for job in jobs:
        instance, rows = job.instance, job.seen.rows
        require_features(task, instance, features, edge_features)
        x = instance.x[:, task.own_columns :] if features else _zeros(instance.num_nodes, 0)
        has_attr = edge_features and instance.num_edges
        attr = instance.edge_attr if has_attr else _zeros(instance.num_edges, edge_features)
        weight = instance.edge_weight if "edge_weight" in instance else _zeros(len(attr)) + 1
        if rows is not None:
            is_kept = torch.isin(instance.edge_index, torch.from_numpy(rows)).all(0)
            x, attr, weight = x[rows], attr[is_kept], weight[is_kept]
        xs.append(x.double())
        attrs.append(attr.double())
        weights.append(weight.double())
    x, attr, weight = (joined(each).to(graph.cost.device) for each in (xs, attrs, weights))
    if graph.nets is not None:  # these edges stand for nets, and are not the user's
        return Features(x, x.new_zeros(len(graph.cost), edge_features))
    return Features(x, attr, weight)


def _zeros(*shape: int) -> Tensor:
    return torch.from_numpy(np.zeros(shape))


def joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def live(found: Features, given: Data, rows: Tensor, graph: CostGraph, skipped: int) -> Features:
    """Return the features as the tensors of a `given` batch, so that gradients reach those.

    `rows` `[N]` are the elements' rows in the batch, whose first `skipped` columns are no features.
    """
    if found.x.shape[1] and isinstance(given.x, Tensor):
        x = given.x.reshape(len(given.x), -1)[:, skipped:].to(rows.device)
        found = found._replace(x=x if len(x) == len(rows) else x[rows])
    if found.edge_attr.numel() and isinstance(given.edge_attr, Tensor) and graph.nets is None:
        listed = first_listings(given.edge_index.to(rows.device), rows[graph.edges.index])
        attr = given.edge_attr.reshape(len(given.edge_attr), -1).to(rows.device)[listed]
        # Parallel weights were added up, so the values stay those that were checked.
        found = found._replace(edge_attr=found.edge_attr + (attr - attr.detach()))
    return found


def first_listings(listed: Tensor, ends: Tensor) -> Tensor:
    """Return `[E]`: the first of the `listed` edges that joins each pair of `ends`, either way."""
    keys, wanted = ((each.amin(0).long() << 32) + each.amax(0) for each in (listed, ends))
    keys, order = keys.sort(stable=True)
    return order[torch.searchsorted(keys, wanted)]


def labels_of(instance: Data, count: int | None, is_named: bool) -> np.ndarray:
    """Return an instance's `y` as int64 `[n]`, or say why it is not a label for each vertex.

    It may use `count` labels, if that is given. Those run from 0 if each `is_named` by the cost.
    """
    y, n = np.asarray(instance.y), instance.num_nodes
    if y.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"y must hold one label for each of the {n} vertices, found shape {list(y.shape)}; "
            "to learn from the cost alone, leave y out"
        )
    is_number = y.dtype.kind in "biuf"
    if not is_number or not (np.isfinite(y) & (y >= 0) & (y == np.floor(1.0 * y))).all():
        raise ValueError("y must hold one label for each vertex: a whole number, 0 or more")
    y = y.reshape(-1).astype(np.int64)
    if (
        count is not None
        and (used := y.max(initial=0) + 1 if is_named else len(np.unique(y))) > count
    ):
        raise ValueError(f"y must hold one of {count} labels for each vertex, found {used}")
    return y if is_named else np.unique(y, return_inverse=True)[1]
