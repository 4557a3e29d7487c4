"""Split rules that cut each cell in two."""

import torch
from torch import Tensor

from .cells import Cells
from .rule import LEAF, Cut, SplitRule
from .run import Run
from .segments import Segments

#: From this level on, cells are cut at their median score, so a lopsided split still ends.
MEDIAN_LEVEL = 48


class Binary(SplitRule):
    """Cuts by the sign of the score, down to `leaf_size` elements (3.3).

    With `rounds`, the cell is scored that many times, and sees its current sides in between.
    """

    def inputs(self, cells: Cells, run: Run) -> Tensor:
        x = self._features(cells, run)
        return torch.cat([x, run.task.feedback(cells, None)], 1) if self.settings.rounds else x

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        if not run.training:
            return sizes > self.settings.leaf_size
        return (sizes > self.settings.training_leaf_size) & (run.progress >= self.settings.warmup)

    def cut(self, cells: Cells, run: Run) -> Cut:
        side, stuck = self._shrinking_sides(cells, run)
        budget = torch.where(stuck, LEAF, 0)
        return Cut(side, [budget, budget])

    def _features(self, cells: Cells, run: Run) -> Tensor:
        return run.task.features(cells)

    def _score(self, x: Tensor, cells: Cells, run: Run) -> Tensor:
        return run.score(x, cells)

    def _rounds(self, x: Tensor, cells: Cells, run: Run) -> Tensor:
        side = None
        for _ in range(self.settings.rounds):
            scores = self._score(torch.cat([x, run.task.feedback(cells, side)], 1), cells, run)
            side = (scores / 2).tanh()
        return scores

    def _final_scores(self, cells: Cells, run: Run) -> Tensor:
        x = self._features(cells, run)
        scores = (self._rounds if self.settings.rounds else self._score)(x, cells, run)
        run.note_balance(scores, cells)
        return scores

    def _shrinking_sides(self, cells: Cells, run: Run) -> tuple[Tensor, Tensor]:
        """Return sides `[M]`, and `[C]`: the cells that stay whole, as all their scores tie."""
        segments = cells.segments
        scores = self._final_scores(cells, run)
        if cells.level < MEDIAN_LEVEL:
            side = run.split_chooser.sides(scores, segments, cells.instance)
            stuck = _one_sided(side, segments)
        else:
            side = torch.zeros_like(scores, dtype=torch.bool)
            stuck = torch.ones_like(segments.sizes, dtype=torch.bool)
        if bool(stuck.any()):
            rows, group = segments.take(stuck.nonzero().view(-1))
            side[rows] = _above_median(scores.detach()[rows], group)
            stuck = _one_sided(side, segments)
        return side, stuck


class Parts(Binary):
    """Cuts until each of the task's `parts` has a cell; a `balanced` task fixes their sizes."""

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        return (budget > 1) & (sizes > 1)

    def cut(self, cells: Cells, run: Run) -> Cut:
        segments, parts = cells.segments, cells.budget
        right = parts // 2
        left = parts - right
        scores = self._final_scores(cells, run)
        if run.task.balanced:
            size = left * (segments.sizes // parts) + torch.minimum(segments.sizes % parts, left)
            side = ~run.split_chooser.prefix(-scores, segments, cells.instance, size)[0]
        else:
            side = run.split_chooser.sides(scores, segments, cells.instance)
        return Cut(side, [left, right], [0, left])

    def _rounds(self, x: Tensor, cells: Cells, run: Run) -> Tensor:
        # Each round adds to seeded noise. Scored afresh, the noise would fade within a few rounds,
        # and with it the gradient that tells two sides of a plain graph apart.
        scores = 2 * cells.noise()
        for _ in range(self.settings.rounds):
            feedback = run.task.feedback(cells, (scores / 2).tanh())
            scores = scores + self._score(torch.cat([x, feedback], 1), cells, run) / 2
        return scores

    def _features(self, cells: Cells, run: Run) -> Tensor:
        odd = (cells.budget % 2 / cells.budget).float()
        shape = torch.stack([odd, 1 - 2 / cells.budget.float()], 1)
        return torch.cat([run.task.features(cells), cells.segments.spread(shape)], 1)


class Overshoot(Binary):
    """Cuts past the budget, to `overshoot` times as many leaves, for a merge to fuse.

    Children share their parent's leaves by their spread. `load` marks one of each set of equal
    elements, so no cell is given more leaves than it has distinct elements.
    """

    #: Spare leaves stop at this many in all: the merge's neighbour search is quadratic in them.
    MOST_LEAVES = 4096

    def start(self, roots: Cells, run: Run) -> Tensor:
        factor = torch.full_like(roots.budget, self.settings.overshoot)
        if run.training:  # with few spare leaves the merge cannot hide a poor split
            factor = (factor >> roots.batch.salt % self.settings.overshoot.bit_length()).clamp(
                min=1
            )
        leaves = (roots.budget * factor).clamp(max=self.MOST_LEAVES).clamp(min=roots.budget)
        return torch.minimum(leaves, roots.segments.sum(roots.load))

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        return (budget > 1) & (sizes > 1)

    def cut(self, cells: Cells, run: Run) -> Cut:
        segments, leaves, x = cells.segments, cells.budget, cells.centered
        side, stuck = self._shrinking_sides(cells, run)
        if bool(stuck.any()):  # the scores tie, yet the cell holds distinct elements
            unlike_first = (x != segments.spread(x[segments.ptr[:-1]])).any(1)
            side = torch.where(segments.spread(stuck), unlike_first, side)
        squares = torch.einsum("md,md->m", x, x)
        # The cell is centred, so both sides' sums have the same length.
        moment = segments.sum(x * side.unsqueeze(1)).square().sum(1)
        spread, room = [], []
        for member in (~side, side):
            scatter = segments.sum(squares * member) - moment / segments.sum(member).clamp(min=1)
            spread.append(scatter.clamp(min=1e-300) ** 0.6)
            room.append(segments.sum(cells.load * member).clamp(min=1))
        left = (leaves * spread[0] / (spread[0] + spread[1])).round().long()
        left = left.clamp(min=leaves - room[1]).clamp(max=room[0])
        left = left.clamp(max=leaves - 1).clamp(min=1)
        return Cut(side, [left, leaves - left])


class Halves(Binary):
    """The fixed split of mergesort: the first half of each cell, and the second."""

    outputs = 0

    def cut(self, cells: Cells, run: Run) -> Cut:
        segments = cells.segments
        return Cut(segments.ranges(-(segments.sizes // 2)) >= 0, [cells.budget, cells.budget])


class RandomSplit(Binary):
    """A control: each element takes a side by a fair coin."""

    outputs = 0

    def _final_scores(self, cells: Cells, run: Run) -> Tensor:
        return 1e6 * cells.noise()


class NoSplit(Halves):
    """A control: the root is the only cell, which makes the merge a flat pointer network."""

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        return torch.zeros_like(sizes, dtype=torch.bool)


class OneShot(SplitRule):
    """A control: the GNN without recursion labels each element with one of at most 16 parts."""

    outputs = 16

    def inputs(self, cells: Cells, run: Run) -> Tensor:
        parts = cells.segments.spread(cells.budget.float().log()).unsqueeze(1)
        return torch.cat([run.task.features(cells), parts], 1)

    def cut(self, cells: Cells, run: Run) -> Cut:
        if (most := int(cells.budget.max())) > self.outputs:
            raise ValueError(f"this recipe makes at most {self.outputs} parts, found {most}")
        scores = run.score(self.inputs(cells, run), cells)
        options = Segments(cells.segments.spread(cells.budget).contiguous())
        flat = options.ranges(torch.arange(len(scores), device=scores.device) * self.outputs)
        owner = cells.segments.spread(cells.instance)
        side = run.split_chooser.pick(scores.view(-1)[flat], options, owner) - options.ptr[:-1]
        return Cut(side, [torch.full_like(cells.budget, LEAF)] * self.outputs)


def _one_sided(side: Tensor, segments: Segments) -> Tensor:
    right = segments.sum(side)
    return (right == 0) | (right == segments.sizes)


def _above_median(scores: Tensor, segments: Segments) -> Tensor:
    """Return sides `[M]` cut just beside each group's median.

    The margin keeps nearly equal scores together, since rounding may have misordered them.
    """
    median = scores[segments.descending(scores)[segments.ptr[:-1] + segments.sizes // 2]]
    low, high = segments.min(scores), segments.max(scores)
    margin = (high - low) / 256
    threshold = torch.where(high - median > median - low, median + margin, median - margin)
    return scores > segments.spread(torch.where(threshold < high, threshold, low))
