"""What groups tell their members in each round, for the twin."""

import torch
from torch import Tensor

from .kernels.shared import LOUDEST, SECOND_THOUGHT, SHARPNESS, VIOLATED
from .memberships import PairCounts
from .reductions import gathered_sum


class Multipliers:
    """A group's multiplier rises while it is violated, and otherwise decays to its rest."""

    def __init__(self, counts: PairCounts, spin: Tensor, rates: Tensor) -> None:
        self.counts, self.spin, self.count = counts, spin, counts.count.float()
        self.rise, self.fade, self.decay, self.rest = rates[counts.is_hard.long()].T
        self.multiplier, self.size = torch.ones_like(self.count), counts.shift.abs().float()
        self.slot = counts.group + len(self.count) * (counts.shift < 0)
        self.least, self.most = counts.least.float()[:, None], counts.most.float()[:, None]
        self.steps = self.count.new_tensor([0, 1, -1, 2, -2])

    def mean_square(self) -> Tensor:
        """Return `[M]`: the mean square of what is at stake in each of a vertex's groups."""
        counts = self.counts
        stakes = (self.size * counts.price[counts.group]).square()
        total, number = counts.by_row.sum(torch.stack([stakes, (self.size > 0).float()], 1)).T
        return total / number.clamp(min=1)

    def seen(self, sign: Tensor, scale: Tensor, held: Tensor, progress: float) -> Tensor:
        """Return `[len(COUNTED), M]`. `held` is what a flip costs apart from the groups."""
        self.count, self.spin = self.counts.moved(self.count, self.spin, sign), sign
        near = self.count[:, None] + self.steps
        missed = (near - near.clamp(self.least, self.most)).abs()
        rise = self.rise * (1 - self.fade * progress).clamp(min=0) * (missed[:, 0] > VIOLATED)
        self.multiplier = self.multiplier.lerp(self.rest, self.decay.clamp(max=1)) + rise
        steps = torch.cat([missed[:, 1:3] - missed[:, :1], missed[:, 3:] - missed[:, 1:3]], 1)
        told = steps * (self.multiplier * self.counts.price)[:, None]
        told = torch.cat([told, told.view(-1, 2, 2).flip(2).view(-1, 4)])
        heard = gathered_sum(told, self.slot, self.counts.by_row.ptr, self.size).T * scale
        # The first of each two columns is a step towards the first part.
        heard = heard.where(sign < 0, heard.view(2, 2, -1).flip(1).reshape(4, -1))
        net = held + heard[0]
        others = (heard[1:] * SECOND_THOUGHT).clamp(-1, 1)
        nets = net.clamp(-1, 1), (net * SHARPNESS).clamp(-1, 1), net.clamp(-LOUDEST, LOUDEST)
        flip, one = heard[0].clamp(-LOUDEST, LOUDEST), torch.ones_like(net)
        return torch.stack([flip, *others, *nets, one])
