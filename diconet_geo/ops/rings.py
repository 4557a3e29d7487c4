"""Cycles given by their links, followed in parallel by pointer jumping.

Node `i` has the two ports `2i` and `2i + 1`, and `partner[port]` is the port that it is linked to.
"""

import torch
from torch import Tensor

from .segments import Segments

#: A jump too many changes nothing, and costs less than asking the device whether it was needed.
_JUMPS_PER_WAIT = 3


def around(rings: Segments, step: int) -> Tensor:
    """Return `[M]`: the row `step` places on in each row's group, which is closed into a ring."""
    first = rings.spread(rings.ptr[:-1])
    rows = torch.arange(rings.total, device=first.device)
    return first + (rows - first + step) % rings.spread(rings.sizes)


def cycles(one: Tensor, other: Tensor) -> Tensor:
    """Return `[P]`: the least member of each cycle that alternates between two pairings `[P]`."""
    ahead, least = other[one], torch.arange(len(one), device=one.device)
    while True:
        for _ in range(_JUMPS_PER_WAIT):
            before, least = least, torch.minimum(least, least.index_select(0, ahead))
            ahead = ahead.index_select(0, ahead)
        if torch.equal(before, least):
            return torch.minimum(least, least.index_select(0, one))


def places(partner: Tensor, rings: Segments) -> Tensor:
    """Return `[N]`: each node's place in its group's one cycle.

    A cycle starts at the group's first node, and leaves it by its even port.
    """
    first = 2 * rings.ptr[:-1]
    # Leaving a node by one port is reached from leaving the node behind its other port.
    behind = partner.view(-1, 2).flip(1).reshape(-1).index_copy_(0, first, first)
    behind.index_copy_(0, first + 1, first + 1)
    steps = torch.ones_like(partner).index_fill_(0, first, 0).index_fill_(0, first + 1, 0)
    for _ in range(int(rings.sizes.max()).bit_length()):
        steps = steps + steps.index_select(0, behind)
        behind = behind.index_select(0, behind)
    return torch.where(behind[::2] % 2 == 0, steps[::2], steps[1::2])
