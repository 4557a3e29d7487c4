"""Turns scores into choices, and adds up their log-probability per instance."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ..ops.segments import Segments

#: Scores this close count as tied, so rounding that depends on the batch rarely decides.
TIE = 1e-4
#: Uniform draws stay this far from 0 and 1, where the noise would be infinite.
_EDGE = 1e-7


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
        uniform = torch.empty_like(scores).uniform_(_EDGE, 1 - _EDGE, generator=self.generator)
        noise = -(-uniform.log()).log() if gumbel else uniform.logit()
        return scores + noise * segments.spread(self.temperature[owner])

    def _record(self, owner: Tensor, log_prob: Tensor) -> None:
        assert self.log_prob is not None
        self.log_prob = self.log_prob.index_add(0, owner, log_prob)
