"""What the knapsack's network sees of each item."""

import torch
from torch import Tensor

from diconet_geo import nn

HORIZON = 20


def item_features(cells: nn.Cells) -> Tensor:
    """Each item against the capacity, and against the break: where denser items fill it."""
    segments, spread = cells.segments, cells.segments.spread
    share = (cells.load.double() / spread(cells.budget.clamp(min=1))).clamp(min=1e-15)
    ratio = cells.values[:, 0].log() - share.log()
    order = segments.descending(ratio - spread(segments.mean(ratio)))
    filled = torch.cat([share.new_zeros(1), share[order].cumsum(0)])
    empty = filled[segments.ptr[:-1]]

    def slack(level: Tensor) -> tuple[Tensor, Tensor]:
        """How many of the densest items fit under `level`, and the room they leave."""
        count = torch.searchsorted(filled, level + 1e-11, right=True) - 1
        return count, (level - filled[count]).clamp(min=0)

    count, room = slack(empty + 1)
    pivot = order[torch.minimum(count, segments.ptr[1:] - 1)]
    place = torch.empty_like(order).scatter_(0, order, segments.ranges(segments.ptr[:-1]))
    denser = place < spread(count)
    edge = (ratio - spread(ratio[pivot])).clamp(-30, 30)
    profit = share * edge.expm1()  # over what the break's ratio pays for this weight
    floor = 1e-5 * spread(segments.mean(share))
    room = spread(room) + floor
    # An item from past the break displaces the last denser ones, and forgoes their profit too.
    staying, left = slack(spread(empty) + 1 - share)
    left = torch.where(denser, room, left + floor)
    earned = torch.cat([share.new_zeros(1), profit.clamp(0, 1)[order].cumsum(0)])
    loss = (spread(earned[count]) - earned[staying] - profit).clamp(min=0) * ~denser
    # Only one of several equal items can fill the room; the others would just displace more.
    alone = left + loss
    best = segments.argmax(-alone)
    twin = alone == spread(alone[best])
    twin[best] = False
    left = torch.where(twin, room, left)
    waste = left + loss
    excess = (waste / spread(segments.min(waste))).log()
    # The same, if a second item from past the break goes into what this one leaves.
    refill = best_within(left, share, (share + profit) * ~denser, segments)
    paired = (waste - refill).maximum(floor)
    paired = (paired / spread(segments.min(paired))).log()
    # Where more items fit than training saw, show the last `HORIZON` of them as the knapsack.
    fitting = (count - segments.ptr[:-1]).double()
    zoom = spread((fitting / HORIZON).clamp(min=1))
    near = (share * zoom).clamp(max=1)
    overfill = zoom * (filled[place + 1] - spread(empty) - 1)
    # The factors and offsets bring each feature to a range of about -3 to 3.
    features = {
        "denser than the break": denser,
        "ratio over the break's": edge,
        "the same, magnified": (1e4 * edge).asinh() / 4,
        "profit over the room": (10 * profit / room).asinh() / 2,
        "room left after it": (left / room).log(),
        "waste": (waste / room).log(),
        "waste over the least": excess,
        "wastes least": 3 * (excess == 0),
        "waste with a second item, over the least": paired,
        "wastes least with a second item": 3 * (paired < 1e-6),
        "weight over the room": (share / room).log() / 2,
        "share of the horizon": 3 * near,
        "the same, on a log scale": (near + 1e-3).log() / 3,
        "places past the break": (place - spread(count)).double().asinh().clamp(-4, 4) / 2,
        "few items fit": 3 * spread((fitting.clamp(max=HORIZON) + 1).rsqrt()),
        "overfill with all denser items": (overfill.clamp(-1, 50) + 1.01).log(),
        "room within the horizon": (room * zoom + 1e-3).log() / 3,
        "few items remain": spread(segments.sizes.clamp(max=100).double().rsqrt()),
    }
    return nn.squash(nn.columns(list(features.values())))


def best_within(room: Tensor, weight: Tensor, worth: Tensor, segments: nn.Segments) -> Tensor:
    """Return `[M]`: the greatest `worth`, in [0, 1], of an item of the cell that fits each `room`.

    It is 0 where nothing fits, or where that item is the one that asks.
    """
    cell = segments.index
    keys, order = segments.sort_keys(weight).sort(stable=True)
    leader = order[(worth[order] + 2 * cell).cummax(0)[1]]
    last = torch.searchsorted(keys, segments.sort_keys(room), right=True) - 1
    best = leader[last]
    other = best != torch.arange(len(cell), device=cell.device)
    return worth[best] * (other & (last >= segments.spread(segments.ptr[:-1])))
