"""The chooser that teaches a pointer from the root's target alone (3.19, 3.20)."""

import torch
from torch import Tensor

from ..ops.segments import Segments
from .chooser import TIE
from .run import Run


class Teacher:
    """Adds the loss of one level's decoders to `run.nll`.

    `rank` `[M]` is each candidate's place in the root's target, or -1. If `forced`, the decoders
    follow the target, and the loss is its likelihood. Otherwise they run freely, and the loss is
    minus the log of the probability that each target survives.
    """

    def __init__(
        self, run: Run, rank: Tensor, cells: Segments, instance: Tensor, forced: bool
    ) -> None:
        self.run, self.forced = run, forced
        self.owner = cells.spread(instance)
        self.targets = rank >= 0
        # When each option is due. The extra last entry is the stop, due after every target; so is
        # a target once picked, which is how a cycle closes on its first.
        self.end = float(len(rank) + run.batch.instances.total)
        due = torch.where(self.targets, rank.double(), torch.inf)
        self.due = torch.cat([due, due.new_full((1,), self.end)])
        self.log_missed = torch.zeros_like(self.due, dtype=torch.float32)

    def pick(self, scores: Tensor, options: Segments, slots: Tensor, owner: Tensor) -> Tensor:
        """Return one position per group `[C]`; `slots` `[M]` names the candidates."""
        log_p = options.log_softmax(scores)
        if not self.forced:
            missed = (-log_p.exp().clamp(max=1 - 1e-6)).log1p()
            self.log_missed = self.log_missed.index_add(0, slots % len(self.due), missed)
            return options.argmax(scores.detach(), TIE)
        due = self.due[slots]
        right = log_p.masked_fill(due != options.spread(options.min(due)), -torch.inf)
        picks = options.argmax(right.detach())
        likelihood = log_p[picks] - options.log_softmax(right)[picks]
        self.run.nll = self.run.nll.index_add(0, owner, -likelihood)
        self.due[slots[picks]] = self.end
        return picks

    def finish(self, turn: Tensor, steps: int) -> Tensor:
        """Return `turn` `[M]`, the step that picked each candidate, with missed targets last."""
        if self.forced:
            return turn
        survives = -self.log_missed[:-1].expm1() + 1e-12
        self.run.nll = self.run.nll.index_add(0, self.owner, -survives.log() * self.targets)
        return torch.where(self.targets & (turn < 0), steps, turn)
