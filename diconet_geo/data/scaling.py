"""Centring and scaling within groups."""

from torch import Tensor

from ..ops.segments import Segments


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
