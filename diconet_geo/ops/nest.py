"""Laying subtrees out within their parents' ranges."""

import torch
from torch import Tensor

from .dispatch import arrays, runs_kernels


def nest(parent: Tensor, count: Tensor, above: Tensor) -> Tensor:
    """Return where `N` subtrees of `count` elements start, given where their parents do.

    Siblings lie side by side, in their own order.
    """
    if runs_kernels(parent):
        from .kernels import nest as kernel

        return torch.from_numpy(kernel.nest(*arrays(parent, count, above)))
    order = above.index_select(0, parent).argsort(stable=True)
    ranked = count.index_select(0, order)
    return torch.empty_like(order).scatter_(0, order, ranked.cumsum(0) - ranked)
