"""Small dense layers shared by the split and the merges."""

import torch
from torch import Tensor, nn


class Readout(nn.Module):
    """One score `[M]` per row of `[M, F]`, times a learnt gain that lets a policy sharpen."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(channels, 1)
        self.log_gain = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        gain = (3 * self.log_gain).exp()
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


def checked_scores(scores: object, rows: int, name: str) -> Tensor:
    """Return a network's output as `[rows]`, or say what is wrong with it."""
    if not isinstance(scores, Tensor) or scores.shape not in ((rows,), (rows, 1)):
        found = list(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
        raise ValueError(
            f"the {name} network must return one score per element, shape [{rows}], found {found}"
        )
    return scores.reshape(rows).float()
