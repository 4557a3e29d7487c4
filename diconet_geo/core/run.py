"""One forward pass over a batch: what it asks of the task, and how it makes its choices."""

import math
import time
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ..data.cells import Cells, Packed
from ..limits import Limits
from ..ops.segments import Segments
from .networks import Step, checked_scores

# What rules and merges need of a task.


class Hooks(Protocol):
    """The feature functions. `Task` documents each member."""

    @property
    def name(self) -> str: ...
    @property
    def balanced(self) -> bool: ...

    def features(self, cells: Cells) -> Tensor: ...
    def feedback(self, cells: Cells, side: Tensor | None) -> Tensor: ...
    def pair_features(self, step: Step) -> Tensor: ...


# Turns scores into choices, and adds up their log-probability per instance.


#: Scores this close count as tied, so rounding that depends on the batch rarely decides.
TIE = 1e-4
#: Uniform draws stay this far from 0 and 1, where the noise would be infinite.
_EDGE = 1e-7


def _uniform(like: Tensor, generator: torch.Generator | None) -> Tensor:
    return torch.empty_like(like).uniform_(_EDGE, 1 - _EDGE, generator=generator)


def gumbel_noise(like: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """Return noise under which the highest score is a draw from the scores' softmax."""
    return -(-_uniform(like, generator).log()).log()


def _logistic_noise(like: Tensor, generator: torch.Generator | None) -> Tensor:
    return _uniform(like, generator).logit()


class Chooser:
    """Greedy without `temperature`; with it (`[B]`, zero for a greedy instance), sampled.

    With `track`, `log_prob` `[B]` is the log-probability of all choices at temperature 1. In each
    method `scores` is `[M]`, grouped by `segments`, and `owner` `[C]` is each group's instance.
    """

    def __init__(
        self,
        temperature: Tensor | None = None,
        generator: torch.Generator | None = None,
        track: bool = False,
    ) -> None:
        self.temperature, self.generator = temperature, generator
        self.log_prob = torch.zeros_like(temperature) if track and temperature is not None else None

    def sides(self, scores: Tensor, segments: Segments, owner: Tensor) -> Tensor:
        """Return a mask `[M]`: each element is true with probability sigmoid(score) (3.6)."""
        side = self._keys(scores, segments, owner) > 0
        if self.log_prob is not None:
            self._record(owner, segments.sum(logsigmoid(scores * (2 * side - 1))))
        return side

    def pick(self, scores: Tensor, segments: Segments, owner: Tensor) -> Tensor:
        """Return one position per group `[C]`, drawn from the softmax (3.9)."""
        picks = segments.argmax(self._keys(scores, segments, owner, gumbel=True), TIE)
        if self.log_prob is not None:
            self._record(owner, segments.log_softmax(scores)[picks])
        return picks

    def prefix(
        self,
        scores: Tensor,
        segments: Segments,
        owner: Tensor,
        budget: Tensor,
        load: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Take elements in score order until their `load` (default 1) reaches `budget` `[C]` >= 1.

        Returns the mask `[M]` of those taken, and the position `[C]` of the last one.
        """
        keys = self._keys(scores, segments, owner)
        order = segments.descending(keys)
        load = torch.ones_like(order) if load is None else load.index_select(0, order)
        leading = segments.cumsum(load) - load < segments.spread(budget)
        taken = torch.empty_like(leading).scatter_(0, order, leading)
        last = order[segments.ptr[:-1] + segments.sum(leading) - 1]
        if self.log_prob is not None:
            # Given the last key, the others only had to fall on their side of it; the last one
            # has the logistic density, which is the product of both sides' probabilities.
            margin = scores - segments.spread(keys[last])
            sides = segments.sum(logsigmoid(margin * (2 * taken - 1)))
            self._record(owner, sides + logsigmoid(-margin[last]))
        return taken, last

    def top(self, scores: Tensor, segments: Segments, owner: Tensor, count: Tensor) -> Tensor:
        """Return the ascending positions of the `count` `[C]` best elements of each group."""
        single = count == 1
        if bool(single.all()):
            return self.pick(scores, segments, owner)
        taken = torch.zeros_like(scores, dtype=torch.bool)
        rows, group = segments.take(single.nonzero().view(-1))
        if group.count:
            taken[rows[self.pick(scores[rows], group, owner[single])]] = True
        rows, group = segments.take((~single).nonzero().view(-1))
        taken[rows] = self.prefix(scores[rows], group, owner[~single], count[~single])[0]
        return taken.nonzero().view(-1)

    def _keys(
        self, scores: Tensor, segments: Segments, owner: Tensor, gumbel: bool = False
    ) -> Tensor:
        scores = scores.detach()
        if self.temperature is None:
            return scores
        draw = gumbel_noise if gumbel else _logistic_noise
        noise = draw(scores, self.generator)
        return scores + noise * segments.spread(self.temperature[owner])

    def _record(self, owner: Tensor, log_prob: Tensor) -> None:
        assert self.log_prob is not None
        self.log_prob = self.log_prob.index_add(0, owner, log_prob)


# One forward pass over a batch: what the rules may call, and what they add up.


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
        network: what the rule's `build_network` returned.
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
    network: Any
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


# The chooser that teaches a pointer from the root's target alone (3.19, 3.20).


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
