"""The small networks that choose vertices."""

import numpy as np
import torch
from torch import Tensor, nn

from ...ops.dispatch import arrays
from ...ops.segments import Segments
from ...ops.shared import Weights
from .shared import (
    UNITS,
)

#: A gain's logarithm learns this many times faster than a weight.
_GAIN_RATE = 3


class Perceptron(nn.Module):
    """One hidden layer, and an output for each of `gains`, times that and a learnt factor."""

    def __init__(self, features: int, width: int, gains: tuple[float, ...] = (1.0,)) -> None:
        super().__init__()
        self.hidden = nn.Linear(features, width)
        self.heads = nn.Linear(width, len(gains), bias=False)
        self.log_gain = nn.Parameter(torch.tensor(gains).log() / _GAIN_RATE)

    @torch.no_grad()
    def forward(self) -> Weights:
        """Return the weights as the operations take them, with whole blocks of units."""
        first = torch.cat([self.hidden.weight.T, self.hidden.bias.unsqueeze(0)])
        heads = self.heads.weight * (_GAIN_RATE * self.log_gain).exp().unsqueeze(1)
        spare = (0, -first.shape[1] % UNITS)
        return Weights(torch.constant_pad_nd(first, spare), torch.constant_pad_nd(heads, spare))


def activations(weights: Weights, x: Tensor) -> Tensor:
    """Return `[M, H]` before the rectifier, for the leading features `x` `[M, F]`."""
    return weights.first[-1].addmm(x, weights.first[: x.shape[1]])


def outputs(weights: Weights, x: Tensor) -> Tensor:
    """Return `[M, O]` for features `x` `[M, F]`."""
    return activations(weights, x).relu_() @ weights.heads.T


def for_kernel(
    instances: Segments, first_edge: Tensor, weights: Weights
) -> tuple[list[int], np.ndarray, Weights]:
    """Return where the instances start, the running total of their sizes, and weights as arrays."""
    starts, edges = arrays(instances.ptr, first_edge)
    return starts.tolist(), starts + edges[starts], Weights(*arrays(*weights))
