"""The split network: a GNN with mean aggregation (3.7)."""

from typing import cast

import torch
from torch import Tensor, nn

from .edges import Edges
from .layers import Readout
from .segments import Segments


class MeanLayer(nn.Module):
    """Combines an element's state, its cell's mean and its neighbours' means.

    `edge_channels` is `None` for sets. Each edge attribute adds one weighted neighbour mean.
    """

    def __init__(self, channels: int, width: int, edge_channels: int | None) -> None:
        super().__init__()
        self.own = nn.Linear(channels, width, bias=False)
        self.cell = nn.Linear(channels, width)
        means = 0 if edge_channels is None else 1 + edge_channels
        self.neighbors = nn.ModuleList(nn.Linear(channels, width, bias=False) for _ in range(means))

    def forward(self, x: Tensor, cells: Segments, edges: Edges | None) -> Tensor:
        out = cells.spread(self.cell(cells.mean(x))).addmm(x, self.own.weight.T)
        if edges is not None:
            weights = [None, *([] if edges.attr is None else edges.attr.unbind(1))]
            for linear, weight in zip(self.neighbors, weights):
                out.addmm_(edges.mean(x, weight), cast(Tensor, linear.weight).T)
        return out.relu_()


class SplitNetwork(nn.Module):
    """Scores `[M]` for features `[M, F]`; `[M, outputs]` if `outputs` is above 1."""

    def __init__(
        self, channels: int, width: int, layers: int, edge_channels: int | None, outputs: int = 1
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            MeanLayer(width if depth else channels, width, edge_channels) for depth in range(layers)
        )
        self.readouts = nn.ModuleList(Readout(width) for _ in range(outputs))

    def forward(self, x: Tensor, cells: Segments, edges: Edges | None) -> Tensor:
        x = x.contiguous()
        for depth, layer in enumerate(self.layers):
            x = x + layer(x, cells, edges) if depth else layer(x, cells, edges)
        scores = [readout(x) for readout in self.readouts]
        return scores[0] if len(scores) == 1 else torch.stack(scores, 1)
