"""Ragged groups of consecutive rows, and the operations and reductions on them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from .dispatch import arrays, runs_kernels

# Reductions over sorted segments. The only module that knows about torch-scatter.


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


# Ragged groups of consecutive rows, and the operations on them.


#: Rows handled at once on a CPU, so that a layer's activations stay in the cache.
BLOCK = 1 << 16


def positions_of(mask: Tensor, count: int | None = None) -> Tensor:
    """Return the positions `[K]` at which a 1-D mask is true.

    Knowing `count` saves a wait on a GPU, but is slower on a CPU: pass it for short masks.
    """
    return (mask.nonzero() if count is None else mask.nonzero_static(size=count)).view(-1)


def sums_of(*counts: Tensor) -> list[int]:
    """Return the sum of each mask or integer tensor, for one wait of the host."""
    return torch.stack([each.sum() for each in counts]).tolist()


class Segments:
    """`C` groups of consecutive rows, `M` rows in all.

    `sizes` is `[C]`, `ptr` is `[C + 1]`, and `index` `[M]` gives each row's group, as PyG's
    `batch` vector does. Passing `total` (that is, `M`) saves a host synchronisation.
    """

    def __init__(self, sizes: Tensor, total: int | None = None) -> None:
        self.sizes = sizes
        self.count = sizes.shape[0]
        self.ptr = torch.constant_pad_nd(sizes.cumsum(0), (1, 0))
        self.total = int(self.ptr[-1]) if total is None else total

    @classmethod
    def of(cls, index: Tensor, count: int) -> "Segments":
        """Return the `count` groups of rows that an ascending `index` `[M]` describes."""
        bounds = torch.searchsorted(index, torch.arange(count + 1, device=index.device))
        segments = cls.between(bounds, len(index))
        segments.index = index
        return segments

    @classmethod
    def between(cls, ptr: Tensor, total: int) -> "Segments":
        """Return the groups of `total` rows that start at `ptr` `[C + 1]`."""
        segments = cls.__new__(cls)
        segments.sizes, segments.count = ptr.diff(), ptr.shape[0] - 1
        segments.ptr, segments.total = ptr, total
        return segments

    @cached_property
    def index(self) -> Tensor:
        return torch.repeat_interleave(self.sizes, output_size=self.total)

    @cached_property
    def divisor(self) -> Tensor:
        """`[C, 1]`: the sizes, and 1 for an empty group."""
        return self.sizes.clamp(min=1).unsqueeze(1)

    def spread(self, x: Tensor) -> Tensor:
        """Repeat each group's row of `x` `[C, ...]` for its members: `[M, ...]`."""
        if self.count == 1:
            return x.expand(self.total, *x.shape[1:])
        return x.index_select(0, self.index)

    def ranges(self, starts: Tensor) -> Tensor:
        """Return `[M]`: `starts[c]`, `starts[c] + 1`, ... for each group `c`."""
        rows = torch.arange(self.total, device=starts.device)
        return rows.add_(self.spread(starts - self.ptr[:-1]))

    def take(self, groups: Tensor, total: int | None = None) -> "tuple[Tensor, Segments]":
        """Return the rows of the listed groups, and their segments."""
        taken = Segments(self.sizes.index_select(0, groups), total)
        return taken.ranges(self.ptr.index_select(0, groups)), taken

    def sum(self, x: Tensor) -> Tensor:
        return segment_sum(x, self.ptr, self.index)

    def mean(self, x: Tensor) -> Tensor:
        """Return each group's mean `[C, ...]`, zero where it is empty."""
        return self.sum(x) / (self.divisor if x.dim() == 2 else self.divisor.view(-1))

    def max(self, x: Tensor) -> Tensor:
        return segment_reduce(x, "max", self.ptr)

    def min(self, x: Tensor) -> Tensor:
        return segment_reduce(x, "min", self.ptr)

    def argmax(self, x: Tensor, tolerance: float = 0.0) -> Tensor:
        """Return each non-empty group's first row `[C]` within `tolerance` of its maximum."""
        return segment_first(~(x < self.spread(self.max(x) - tolerance)), self.ptr)

    def log_softmax(self, x: Tensor) -> Tensor:
        x = x - self.spread(self.max(x.detach()))
        return x - self.spread(self.sum(x.exp()).log())

    def cumsum(self, x: Tensor) -> Tensor:
        """Return the running sum `[M]` within each group; exact for integers."""
        running = x.cumsum(0)
        return running - self.spread(torch.cat([running.new_zeros(1), running])[self.ptr[:-1]])

    def sort_keys(self, x: Tensor) -> Tensor:
        """Return int64 `[M]` that order the rows by group, then by rising float32 `x`."""
        # Float bits, made monotone, share one int64 key with the group: torch radix-sorts that.
        bits = x.float().view(torch.int32)
        key = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).long()
        return key + (self.index << 32)

    def descending(self, x: Tensor) -> Tensor:
        """Return the rows `[M]` sorted by group, then by falling float32 `x`, then by position."""
        return self.sort_keys(0.0 - x.float()).argsort(stable=True)

    def blocks(self, rows: int | None = None) -> Iterator[Tensor]:
        """Yield runs of group numbers with about `rows` (`BLOCK`) each; one run off the CPU."""
        rows = rows or BLOCK
        groups = torch.arange(self.count, device=self.sizes.device)
        if self.total <= 2 * rows or groups.device.type != "cpu":
            yield groups
        else:
            block = (self.ptr[:-1] + self.sizes // 2) // rows
            yield from groups.split(block.unique_consecutive(return_counts=True)[1].tolist())


# Laying subtrees out within their parents' ranges.


def nest(parent: Tensor, count: Tensor, above: Tensor) -> Tensor:
    """Return where `N` subtrees of `count` elements start, given where their parents do.

    Siblings lie side by side, in their own order.
    """
    if runs_kernels(parent):
        from . import graph_kernels as kernel

        return torch.from_numpy(kernel.nest(*arrays(parent, count, above)))
    order = above.index_select(0, parent).argsort(stable=True)
    ranked = count.index_select(0, order)
    return torch.empty_like(order).scatter_(0, order, ranked.cumsum(0) - ranked)
