"""Small dense layers shared by the split and the merges."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

#: Builds a network from its number of input channels.
Builder = Callable[[int], nn.Module]
#: A gain's logarithm learns this many times faster than a weight.
GAIN_RATE = 3
#: The score of an option that must not be chosen; finite, so that a softmax stays defined.
MASKED = -1e9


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
