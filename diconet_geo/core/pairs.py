"""How a pointer sees each candidate from its last pick."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..ops.segments import Segments
from .features import LEAST_SPAN, columns, log_gap, squash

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
