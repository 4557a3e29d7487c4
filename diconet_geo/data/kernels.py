"""Reductions over sorted segments. The only module that knows about torch-scatter."""

import torch
from torch import Tensor

try:
    import torch_scatter
except (ImportError, OSError):  # OSError: built against another torch
    torch_scatter = None

#: torch-scatter is reliably faster only for ranges that average fewer rows than this.
SHORT = 16


def gathered_sum(x: Tensor, rows: Tensor, ptr: Tensor, weight: Tensor | None = None) -> Tensor:
    """Return the sums `[C, F]` of `x[rows] * weight` in each range of `ptr`, with no gradient."""
    # The operator behind `functional.embedding_bag`, whose checks cost more than a small sum.
    return torch.embedding_bag(x.contiguous(), rows, ptr, False, 0, False, weight, True)[0]


def segment_sum(x: Tensor, ptr: Tensor, index: Tensor) -> Tensor:
    """Return the sums `[C, ...]` of the rows of `x` in each range of `ptr`."""
    if x.requires_grad:
        return x.new_zeros(len(ptr) - 1, *x.shape[1:]).index_add(0, index, x)
    if not x.is_floating_point():
        running = torch.cat([ptr.new_zeros(1), x.cumsum(0)])
        return running.index_select(0, ptr).diff()
    if x.dim() == 2 and x.dtype == torch.float32:
        return gathered_sum(x, torch.arange(x.shape[0], device=x.device), ptr)
    return torch.segment_reduce(x, "sum", offsets=ptr, unsafe=True)


def segment_first(mask: Tensor, ptr: Tensor) -> Tensor:
    """Return the position `[C]` of the first true entry in each range, which must hold one."""
    short = mask.shape[0] < SHORT * ptr.shape[0]
    if torch_scatter is not None and short and mask.device.type == "cpu":
        return torch_scatter.segment_max_csr(mask.view(torch.uint8), ptr)[1]
    seen = mask.cumsum(0)
    before = (seen.index_select(0, ptr[:-1]) + ~mask.index_select(0, ptr[:-1])).contiguous()
    return torch.searchsorted(seen, before)
