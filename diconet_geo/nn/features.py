"""Scale-free building blocks for the features of a task."""

import torch
from torch import Tensor

from .segments import Segments

TINY = torch.finfo(torch.float64).tiny


def center(x: Tensor, segments: Segments) -> Tensor:
    """Return `x` `[M, d]` minus its group's mean; exactly zero in a group of equal rows."""
    if x.shape[1] == 1:  # torch's 1-D kernels are several times faster
        x = x.view(-1)
    x = x - segments.spread(x.index_select(0, segments.ptr[:-1]))
    return (x - segments.spread(segments.mean(x))).view(len(x), -1)


def mean_scaled(x: Tensor, segments: Segments) -> Tensor:
    """Return `x` `[M, d]` with each column divided by its mean magnitude in the group."""
    shape = x.shape
    if shape[1] == 1:
        x = x.view(-1)
    scale = segments.mean(x.abs())
    return (x / segments.spread(scale + (scale == 0))).view(shape)


def squash(x: Tensor) -> Tensor:
    """Return float32 `x`, bent into (-4, 4) so that an outlier stays near what training saw."""
    x = x.float()
    return x / x.abs().mul(0.25).add(1)


def log_gap(gap: Tensor) -> Tensor:
    """Map float64 gaps in [0, 1] to float32 in [0, 1], on a scale that keeps 1e-15 apart from 0."""
    return gap.float().log().mul_(-0.05).add_(1).reciprocal_()


def end_gaps(x: Tensor, segments: Segments) -> list[Tensor]:
    """Return two `[M]` features: how far `x` `[M]` is from its group's least and greatest."""
    low, high = segments.min(x), segments.max(x)
    span = segments.spread((high - low).clamp_(min=TINY / 2**52))
    return [log_gap((x - segments.spread(low)) / span), log_gap((segments.spread(high) - x) / span)]


def columns(features: list[Tensor]) -> Tensor:
    """Return the `[M]` features side by side, as float32 `[M, F]`."""
    return torch.stack([feature.float() for feature in features]).T
