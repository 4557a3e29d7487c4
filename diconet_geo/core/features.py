"""Scale-free building blocks for the features of a task."""

import torch
from torch import Tensor

from ..data.cells import Cells
from ..data.packed import Packed
from ..ops.segments import Segments
from ..ops.squash import squash as squash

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
