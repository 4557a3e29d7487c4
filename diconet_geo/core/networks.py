"""The networks that rooms share, and the blocks of their features."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import OptTensor

from ..data.cells import Cells, Packed
from ..ops.edges import Edges
from ..ops.segments import Segments
from ..ops.shared import SQUASH_BOUND

# Small dense layers shared by the split and the merges.


#: Builds a network from its number of input channels.
Builder = Callable[[int], nn.Module]
#: A gain's logarithm learns this many times faster than a weight.
GAIN_RATE = 3
#: The score of an option that must not be chosen; finite, so that a softmax stays defined.
MASKED = -1e9


class HandSet(nn.Module, ABC):
    """A network that can become the best fixed rule that we know, as a control for its training."""

    @abstractmethod
    def hand_set(self) -> None:
        """Take the rule's weights."""


class OneFeature(nn.Module):
    """A hand-set rule in the place of a split or merge network: it scores by one feature."""

    column, gain = 0, 20.0

    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, x: Tensor, *structure: Tensor) -> Tensor:
        return self.gain * x[:, self.column]


class Readout(nn.Module):
    """One score `[M]` per row of `[M, F]`, times a learnt gain that lets a policy sharpen."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(channels, 1)
        self.log_gain = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        gain = (GAIN_RATE * self.log_gain).exp()
        # Not a matrix-vector product: BLAS rounds equal rows differently, which breaks ties.
        return (x * (self.linear.weight * gain)).sum(1) + self.linear.bias * gain


class Scorer(nn.Module):
    """The merge's default network: a perceptron from features `[M, F]` to scores `[M]`."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(channels, width)
        self.readout = Readout(width)

    def forward(self, x: Tensor, cell: Tensor | None = None) -> Tensor:
        return self.readout(self.hidden(x).relu_())


def checked_scores(scores: object, rows: int, name: str, outputs: int = 1) -> Tensor:
    """Return a network's output as `[rows]` or `[rows, outputs]`, or say what is wrong with it."""
    shape = (rows,) if outputs == 1 else (rows, outputs)
    if not isinstance(scores, Tensor) or scores.shape not in (shape, (rows, outputs)):
        found = list(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
        raise ValueError(
            f"the {name} network must score every element, shape {list(shape)}, found {found}"
        )
    return scores.float() if scores.shape == shape else scores.reshape(shape).float()


def built(builder: Builder, channels: int) -> nn.Module:
    """Return the network that a user's `builder` makes."""
    module = None if isinstance(builder, nn.Module) else builder(channels)
    if not isinstance(module, nn.Module):
        raise TypeError(
            "split= and merge= take a class or function that builds a torch.nn.Module from the "
            f"number of input channels, found {type(builder).__name__}"
        )
    return module


def squash(x: Tensor) -> Tensor:
    """Return float32 `x`, bent into (-4, 4) so that an outlier stays near what training saw."""
    x = x.float()
    return x / x.abs().mul(1 / SQUASH_BOUND).add(1)


# Scale-free building blocks for the features of a task.


#: The least positive float64: a span is never smaller, so dividing by it is safe.
LEAST_SPAN = 5e-324
#: `log_gap` is one half at a gap of exp(-HALF_GAP_LOG).
HALF_GAP_LOG = 20


def log_gap(gap: Tensor) -> Tensor:
    """Map float64 gaps in [0, 1] to float32 in [0, 1], on a scale that keeps 1e-15 apart from 0."""
    return gap.float().log().mul_(-1 / HALF_GAP_LOG).add_(1).reciprocal_()


def end_gaps(x: Tensor, segments: Segments) -> list[Tensor]:
    """Return two `[M]` features: how far `x` `[M]` is from its group's least and greatest."""
    low, high = segments.min(x), segments.max(x)
    span = segments.spread((high - low).clamp_(min=LEAST_SPAN))
    return [log_gap((x - segments.spread(low)) / span), log_gap((segments.spread(high) - x) / span)]


def columns(features: list[Tensor]) -> Tensor:
    """Return the `[M]` features side by side, as float32 `[M, F]`."""
    return torch.stack([feature.float() for feature in features]).T


def absolute_coordinates(batch: Packed) -> Tensor:
    """Return float32 `[N, d]`: the values with each instance's bounding box at [-2, 2]."""
    roots = Cells.roots(batch)
    x, segments = roots.values, roots.segments
    low, span = segments.min(x), segments.max(x) - segments.min(x)
    return (4 * (x - segments.spread(low)) / segments.spread(span + (span == 0)) - 2).float()


# The split network: a GNN with mean aggregation (3.7).


class NeighborMean(MessagePassing):
    """The mean of the neighbours' rows, each times its edge's weight: every room's graph layer.

    As PyG's layers take a sparse matrix for `edge_index`, this one takes `Edges`, and then
    aggregates in one kernel.
    """

    def __init__(self) -> None:
        super().__init__(aggr="mean")

    def forward(
        self, x: Tensor, edge_index: Tensor | Edges | None, weight: OptTensor = None
    ) -> Tensor:
        """Return `[M, F]` for `x` `[M, F]`; zero for a vertex with no neighbour."""
        return self.propagate(edge_index, x=x, weight=weight)

    def total(self, x: Tensor, edges: Edges, weight: OptTensor = None) -> Tensor:
        """Return the mean times the degree, for a network that scales it in a way of its own."""
        return self(x, edges, weight) * edges.by_source.divisor

    def propagate(self, edge_index: Any, size: Any = None, **inputs: Any) -> Tensor:
        if isinstance(edge_index, Edges):
            return self.message_and_aggregate(edge_index, **inputs)
        return super().propagate(edge_index, size, **inputs)

    def message(self, x_j: Tensor, weight: OptTensor) -> Tensor:
        return x_j if weight is None else x_j * weight.unsqueeze(1)

    def message_and_aggregate(self, edges: Any, x: Tensor, weight: OptTensor) -> Tensor:
        if not isinstance(edges, Edges):
            raise TypeError("edge_index must have the shape [2, E], found a sparse matrix")
        return edges.mean(x, weight)


class MeanLayer(nn.Module):
    """Combines an element's state, its cell's mean and its neighbours' means.

    `edge_channels` is `None` for sets. Each edge attribute adds one weighted neighbour mean.
    """

    def __init__(self, channels: int, width: int, edge_channels: int | None) -> None:
        super().__init__()
        self.mean = NeighborMean()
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
            mean = self.mean(x, edge_index, weight)
            out.addmm_(mean, cast(Tensor, linear.weight).T)
        return out.relu_()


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


# How a pointer sees each candidate from its last pick.


#: Candidates are grouped by their side of the last pick in this many leading columns.
_SIDED_COLUMNS = 4
#: The log scale resolves offsets down to a thousandth of the cell's scale, and is near 1 at 1.
_MAGNIFICATION = 1e3
_LOG_MAGNIFICATION = 7


@dataclass(frozen=True)
class Step:
    """One decoding step of `C` cells over `M` candidates. All values are float64.

    Attributes:
        candidate: `[M, d]`, grouped by `segments`.
        last, previous: `[C, d]`, the last pick and the one before; equal after the first pick.
        center, scale: `[C, d]`, each cell's mean and mean absolute deviation.
    """

    candidate: Tensor
    segments: Segments
    last: Tensor
    previous: Tensor
    center: Tensor
    scale: Tensor


def generic_pair_features(step: Step) -> Tensor:
    """Return `[M, 6 d]`: each candidate's place in its cell and its offset from the last pick.

    The offset comes as is, as a sign, on a signed log scale, and as the gap to the nearest and to
    the farthest candidate that lies on the same sides of the last pick.
    """
    spread = step.segments.spread
    scale = spread(step.scale)
    offset = (step.candidate - spread(step.last)) / scale
    sign = offset.sign().float()
    place = (step.candidate - spread(step.center)) / scale

    group, groups = step.segments.index, step.segments.count
    for column in sign.unbind(1)[:_SIDED_COLUMNS]:
        group, groups = 3 * group + column.long() + 1, 3 * groups
    gaps = []
    for value in step.candidate.unbind(1):
        ends = [
            value.new_zeros(groups).scatter_reduce_(0, group, value, end, include_self=False)[group]
            for end in ("amin", "amax")
        ]
        span = (ends[1] - ends[0]).clamp(min=LEAST_SPAN)
        gaps += [log_gap((value - end).abs() / span) for end in ends]
    logs = sign * (_MAGNIFICATION * offset.abs()).log1p().float() / _LOG_MAGNIFICATION
    return torch.cat([squash(place), squash(offset), sign, logs, columns(gaps)], 1)
