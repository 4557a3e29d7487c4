"""The split network: a GNN with mean aggregation (3.7)."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import OptTensor

from ..ops.edges import Edges
from ..ops.segments import Segments
from .layers import Readout


class MeanLayer(MessagePassing):
    """Combines an element's state, its cell's mean and its neighbours' means.

    `edge_channels` is `None` for sets. Each edge attribute adds one weighted neighbour mean.
    As PyG's layers take a sparse matrix for `edge_index`, this one takes `Edges`, and then
    aggregates in one kernel.
    """

    def __init__(self, channels: int, width: int, edge_channels: int | None) -> None:
        super().__init__(aggr="mean")
        self.own = nn.Linear(channels, width, bias=False)
        self.cell = nn.Linear(channels, width)
        means = 0 if edge_channels is None else 1 + edge_channels
        self.neighbors = nn.ModuleList(nn.Linear(channels, width, bias=False) for _ in range(means))

    def forward(
        self,
        x: Tensor,
        cell: Tensor | Segments,
        edge_index: Tensor | Edges | None,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        """Return `[M, width]` for `x` `[M, F]`; `cell` `[M]` must be sorted."""
        cells = cell if isinstance(cell, Segments) else Segments(cell.bincount(), len(x))
        out = cells.spread(self.cell(cells.mean(x))).addmm(x, self.own.weight.T)
        weights = [None] if edge_attr is None else [None, *edge_attr.unbind(1)]
        for linear, weight in zip(self.neighbors, weights):
            mean = self.propagate(edge_index, x=x, weight=weight)
            out.addmm_(mean, cast(Tensor, linear.weight).T)
        return out.relu_()

    def propagate(self, edge_index: Any, size: Any = None, **inputs: Any) -> Tensor:
        if isinstance(edge_index, Edges):
            return self.message_and_aggregate(edge_index, **inputs)
        return super().propagate(edge_index, size, **inputs)

    def message(self, x_j: Tensor, weight: OptTensor) -> Tensor:
        return x_j if weight is None else x_j * weight.unsqueeze(1)

    def message_and_aggregate(self, edges: Any, x: Tensor, weight: OptTensor) -> Tensor:
        if not isinstance(edges, Edges):
            raise TypeError("MeanLayer takes an edge_index of shape [2, E], found a sparse matrix")
        return edges.mean(x, weight)


class SplitNetwork(nn.Module):
    """Scores `[M]` for features `[M, F]`; `[M, outputs]` if `outputs` is above 1."""

    #: A network that sets this gets `cell` as `Segments` and `edge_index` as `Edges`.
    takes_segments = True

    def __init__(
        self, channels: int, width: int, layers: int, edge_channels: int | None, outputs: int = 1
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            MeanLayer(width if depth else channels, width, edge_channels) for depth in range(layers)
        )
        self.readouts = nn.ModuleList(Readout(width) for _ in range(outputs))

    def embed(self, x: Tensor, cell: Any, edge_index: Any, edge_attr: Tensor | None) -> Tensor:
        """Return each element's last hidden state `[M, width]`."""
        x = x[None].contiguous()[0]  # torch's special copy for a transposed matrix is slower
        for depth, layer in enumerate(self.layers):
            update = layer(x, cell, edge_index, edge_attr)
            x = x + update if depth else update
        return x

    def forward(self, x: Tensor, cell: Any, edge_index: Any, edge_attr: Tensor | None) -> Tensor:
        x = self.embed(x, cell, edge_index, edge_attr)
        scores = [readout(x) for readout in self.readouts]
        return scores[0] if len(scores) == 1 else torch.stack(scores, 1)
