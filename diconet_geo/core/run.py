"""One forward pass over a batch: what the rules may call, and what they add up."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ..data.cells import Cells
from ..data.packed import Packed
from ..limits import Limits
from .chooser import Chooser
from .hooks import Hooks
from .layers import checked_scores


def share_of(deadline: float, share: float) -> float:
    """Return the time at which `share` of what is left until `deadline` is used."""
    if deadline == math.inf:
        return deadline
    now = time.monotonic()
    return now + share * (deadline - now)


@dataclass
class Run:
    """The state shared by the split rule and the merge during one pass over `B` instances.

    Attributes:
        collects: whether the answer is the leaves tagged 1, and no other tag is read.
        rank: `[N]`, each element's place in its instance's target, or -1; only for teaching.
        progress: the share of the training run that is done; 1 outside `fit`.
        deadline: by `time.monotonic`. A rule that can lower its effort does so, to end by then.
        split_scores, pointer_scores: `[B]` counts of the scores computed.
        nll: `[B]`, the merge's negative log-likelihood of the targets.
        variance: `[B]`, the variance of the split probabilities, summed over `splits` `[B]`.
    """

    task: Hooks
    batch: Packed
    network: nn.Module | None
    limits: Limits = field(default_factory=Limits)
    split_chooser: Chooser = field(default_factory=Chooser)
    merge_chooser: Chooser = field(default_factory=Chooser)
    collects: bool = False
    training: bool = False
    rank: Tensor | None = None
    progress: float = 1.0
    deadline: float = math.inf

    def __post_init__(self) -> None:
        counter = torch.zeros_like(self.batch.budget)
        self.split_scores, self.pointer_scores = counter, counter.clone()
        self.nll = self.variance = self.splits = counter.float()
        self._work = 0

    def score(self, x: Tensor, cells: Cells, outputs: int = 1) -> Tensor:
        """Return the split network's scores `[M]` or `[M, outputs]` for features `x` `[M, F]`."""
        assert self.network is not None
        self.split_scores.index_add_(0, cells.instance, cells.segments.sizes)
        scores = self.network(x, *self.structure(cells))
        return checked_scores(scores, cells.segments.total, "split", outputs)

    def structure(self, cells: Cells) -> tuple[Any, Any, Tensor | None]:
        """Return the split network's arguments `cell`, `edge_index` and `edge_attr`."""
        segments, edges = cells.segments, cells.edges
        edge_attr = None if edges is None else edges.attr
        if getattr(self.network, "takes_segments", False):
            return segments, edges, edge_attr
        edge_index = segments.ptr.new_zeros(2, 0) if edges is None else edges.index
        return segments.index, edge_index, edge_attr

    def note_balance(self, scores: Tensor, cells: Cells) -> None:
        """Add the variance of each cell's split probabilities, for the regulariser (3.25)."""
        if self.training:
            p = scores.sigmoid()
            variance = cells.segments.mean(p * p) - cells.segments.mean(p) ** 2
            self.variance = self.variance.index_add(0, cells.instance, variance)
            self.splits = self.splits.index_add(0, cells.instance, torch.ones_like(variance))

    def note_work(self, instance: Tensor, scores: Tensor, total: int) -> None:
        """Count `scores` `[C]` (`total` in all) pointer scores, and enforce the work limit."""
        self.pointer_scores.index_add_(0, instance, scores)
        self._work += total
        if self._work > self.limits.work:
            self._work = int(self.pointer_scores.max())
            self.limits.enforce("work", self._work)
