"""Pointing in parallel: each node points along its best link, and mutual choices are joined."""

from itertools import count

import torch
from torch import Tensor

from .segments import positions_of

_LINK_BITS = 32
_NO_LINK = torch.iinfo(torch.int64).min


def handshakes(
    a: Tensor, b: Tensor, scores: Tensor, nodes: int, rounds: int | None = None
) -> tuple[Tensor, Tensor]:
    """Return links that share no node, out of the `L` links between `a` and `b`.

    In each round the nodes still free point along their best link to another free one; by
    default until no link is left. Also returns `[nodes]`, the link that each pointed along at
    first, or -1.
    """
    bits = scores.detach().float().view(torch.int32)
    monotone = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).long()
    keys = (monotone << _LINK_BITS) + torch.arange(len(a), device=a.device)
    is_free, joined = torch.ones(nodes, dtype=torch.bool, device=a.device), []
    for turn in count() if rounds is None else range(rounds):
        if turn:
            open_links = positions_of(is_free.index_select(0, a) & is_free.index_select(0, b))
            if not len(open_links):
                break
            a, b, keys = (each.index_select(0, open_links) for each in (a, b, keys))
        best = keys.new_full((nodes,), _NO_LINK)
        best.scatter_reduce_(0, a, keys, "amax").scatter_reduce_(0, b, keys, "amax")
        if not turn:
            favourite = torch.where(best == _NO_LINK, -1, best & (2**_LINK_BITS - 1))
        wanted = positions_of(best.index_select(0, a) == keys)
        mutual = wanted[best[b[wanted]] == keys[wanted]]
        is_free.index_fill_(0, a[mutual], False).index_fill_(0, b[mutual], False)
        joined.append(keys[mutual] & (2**_LINK_BITS - 1))
    return torch.cat(joined), favourite
