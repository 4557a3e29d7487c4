"""Reductions over sorted segments. The only module that knows about torch-scatter."""

from typing import Any

import torch
from torch import Tensor

try:
    import torch_scatter
except (ImportError, OSError):  # OSError: built against another torch
    torch_scatter = None

#: torch-scatter is reliably faster only for ranges that average fewer rows than this.
SHORT = 16
#: A GPU gives each range to one thread block, so there ranges are cut into pieces of this length.
PIECE = 256
#: Up to this many pieces in all, cutting costs more launches than it saves.
_FEW_PIECES = 16
#: A sparse matrix, as the `rows`, `ptr` and any `weight` of `gathered_sum`.
SparseRows = tuple[Tensor, Tensor] | tuple[Tensor, Tensor, Tensor | None]


def is_cut(x: Tensor) -> bool:
    """Return whether ranges over the rows of `x` are reduced in two stages."""
    return x.device.type != "cpu" and x.shape[0] > _FEW_PIECES * PIECE


def _pieces(ptr: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """Return the bounds of pieces that lie within the ranges, and the ranges' bounds in pieces."""
    marks = torch.arange(0, rows, PIECE, device=ptr.device)
    bounds = torch.cat([ptr, marks]).sort().values
    return bounds, torch.arange(len(ptr), device=ptr.device) + (ptr + PIECE - 1) // PIECE


def segment_reduce(x: Tensor, how: str, ptr: Tensor) -> Tensor:
    """Return the sum, max or min `[C, ...]` of the float rows of `x` in each range of `ptr`."""
    if is_cut(x):
        bounds, ptr = _pieces(ptr, x.shape[0])
        x = torch.segment_reduce(x, how, offsets=bounds, unsafe=True)
    return torch.segment_reduce(x, how, offsets=ptr, unsafe=True)


def gathered_sum(x: Tensor, rows: Tensor, ptr: Tensor, weight: Tensor | None = None) -> Tensor:
    """Return the sums `[C, F]` of `x[rows] * weight` in each range of `ptr`, with no gradient."""
    # The operator behind `functional.embedding_bag`, whose checks cost more than a small sum.
    return torch.embedding_bag(x.contiguous(), rows, ptr, False, 0, False, weight, True)[0]


def sparse_product(matrix: SparseRows, transposed: SparseRows, x: Tensor) -> Tensor:
    """Return `matrix @ x`, with a gradient for `x` alone."""
    return _Product.apply(x, matrix, transposed) if x.requires_grad else gathered_sum(x, *matrix)


class _Product(torch.autograd.Function):
    """The gradient is a product too, which is faster than torch's and stores no gathered rows."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: SparseRows, transposed: SparseRows) -> Tensor:
        ctx.matrices = transposed, matrix
        return gathered_sum(x.detach(), *matrix)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        transposed, matrix = ctx.matrices
        return sparse_product(transposed, matrix, grads[0]), None, None


def segment_sum(x: Tensor, ptr: Tensor, index: Tensor) -> Tensor:
    """Return the sums `[C, ...]` of the rows of `x` in each range of `ptr`."""
    if x.requires_grad:
        return x.new_zeros(len(ptr) - 1, *x.shape[1:]).index_add(0, index, x)
    if not x.is_floating_point():
        running = torch.cat([ptr.new_zeros(1), x.cumsum(0)])
        return running.index_select(0, ptr).diff()
    if x.dim() == 2 and x.dtype == torch.float32 and not is_cut(x):
        return gathered_sum(x, torch.arange(x.shape[0], device=x.device), ptr)
    return segment_reduce(x, "sum", ptr)


def segment_first(mask: Tensor, ptr: Tensor) -> Tensor:
    """Return the position `[C]` of the first true entry in each range, which must hold one."""
    short = mask.shape[0] < SHORT * ptr.shape[0]
    if torch_scatter is not None and short and mask.device.type == "cpu":
        return torch_scatter.segment_max_csr(mask.view(torch.uint8), ptr)[1]
    seen = mask.cumsum(0)
    before = (seen.index_select(0, ptr[:-1]) + ~mask.index_select(0, ptr[:-1])).contiguous()
    return torch.searchsorted(seen, before)
