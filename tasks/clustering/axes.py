"""Points along the directions of their cells."""

import torch
from torch import Tensor

from diconet_geo import nn
from diconet_geo.data.cells import COLUMNS
from diconet_geo.ops.reductions import gathered_sum

POWER_STEPS = 4
#: Numbers multiplied at once where points are wide, so that the products stay in the cache.
_BLOCK = 1 << 17


def squared_lengths(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x, dim=1).square() if _is_wide(x) else _dot(x, x)


def projection(x: Tensor, segments: nn.Segments, votes: Tensor) -> Tensor:
    """Return `[M]`: each point along its cell's vote-weighted mean direction."""
    if _is_wide(x) and not votes.requires_grad:
        rows = torch.arange(len(x), device=x.device)
        direction = gathered_sum(x, rows, segments.ptr, votes) / segments.divisor
    else:
        direction = segments.mean(x * votes.unsqueeze(1))
    direction = direction * (direction.square().sum(1, keepdim=True) + 1e-12).rsqrt()
    return _along(x, segments, direction)


def principal(x: Tensor, segments: nn.Segments) -> Tensor:
    """Return `[M]`: each point along its cell's principal axis, by power iteration."""
    along = _along(x, segments, x[segments.argmax(squared_lengths(x), 1e-4)])
    for _ in range(POWER_STEPS):
        along = projection(x, segments, along)
    return along


def _along(x: Tensor, segments: nn.Segments, direction: Tensor) -> Tensor:
    if not _is_wide(x):
        return _dot(x, segments.spread(direction))
    rows = max(_BLOCK // x.shape[1], 1)
    blocks = zip(x.split(rows), segments.index.split(rows))
    return torch.cat([_dot(block, direction.index_select(0, cell)) for block, cell in blocks])


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b) @ a.new_ones(a.shape[1])


def _is_wide(x: Tensor) -> bool:
    return x.shape[1] > COLUMNS and x.device.type == "cpu"
