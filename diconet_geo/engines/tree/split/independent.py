"""The split rule that takes an independent set out of a graph."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ....core.chooser import TIE
from ....core.features import squash
from ....core.layers import MASKED
from ....core.run import Run
from ....data.cells import Cells
from ....ops.edges import Edges
from ....ops.segments import positions_of
from .cut import LEAF, Cut
from .rule import SplitRule

#: Picks per scoring grow with the square of the candidates, from one at this size,
_SIZE_OF_ONE_PICK = 512
#: up to one for this many candidates.
_CANDIDATES_PER_PICK = 32
_MOST_FOR_ONE_PICK = math.isqrt(2 * _SIZE_OF_ONE_PICK**2)
#: Added to a mean count before dividing by it.
_SMOOTHING = 0.25


@dataclass(frozen=True)
class Growing:
    """Independent sets after `step` scorings, by the `K` candidates that may still join them.

    Attributes:
        fixed: `[K, F]`, the features from before the first pick.
        degree: `[K]`, the degree before the first pick.
    """

    candidates: Cells
    fixed: Tensor
    degree: Tensor
    step: int = 0

    @classmethod
    def of(cls, cells: Cells, fixed: Tensor) -> "Growing":
        """Return the empty sets, for which every vertex is a candidate."""
        if cells.edges is None:
            raise TypeError("an independent set needs a graph, found a set of elements")
        return cls(cells, fixed, cells.edges.degree)

    @property
    def edges(self) -> Edges:
        """The edges between candidates, which are each other's rivals."""
        assert self.candidates.edges is not None
        return self.candidates.edges

    def among(self, rows: Tensor, step: int) -> "Growing":
        """Return the same sets with only the candidates at the ascending positions `rows`."""
        fixed, degree = self.fixed.index_select(0, rows), self.degree.index_select(0, rows)
        return Growing(self.candidates.subset(rows), fixed, degree, step)


class MaximalSet(SplitRule):
    """Grows one maximal independent set as a leaf, and recurses on the rest.

    The candidates, which have no neighbour in the set, are scored again after each pick. A leaf's
    tag is the number of sets taken before it. With `Collect`, the first set is the answer.
    """

    #: Whether every other pick wins its ties. If not, the first does, and of many tied picks along
    #: a path only one stays, so that the time grows with the square of its length.
    alternates = False

    def inputs(self, cells: Cells, run: Run) -> Tensor:
        return self.step_features(Growing.of(cells, self.fixed_features(cells, run)))

    def cut(self, cells: Cells, run: Run) -> Cut:
        taken = self.next_set(Growing.of(cells, self.fixed_features(cells, run)), run)
        leaf = torch.full_like(cells.budget, LEAF)
        if run.collects:
            return Cut(~taken, [leaf, leaf], [1, 0])
        return Cut(~taken, [leaf, cells.budget], [0, 1])

    def next_set(self, whole: Growing, run: Run) -> Tensor:
        """Return a mask `[M]` of the set that each cell gives up."""
        return self.grown(whole, run)

    def fixed_features(self, cells: Cells, run: Run) -> Tensor:
        """Return `[M, F]`: what is computed once for each set."""
        return run.task.features(cells)

    def step_features(self, growing: Growing) -> Tensor:
        """Return the network's input for the candidates."""
        return torch.cat([growing.fixed, _standing(growing)], 1)

    def scores(self, growing: Growing, run: Run) -> Tensor:
        """Return a score for each candidate."""
        return run.score(self.step_features(growing), growing.candidates)

    def pick_counts(self, growing: Growing, run: Run) -> Tensor | None:
        """Return `[C]`: how many candidates to pick from one scoring.

        `None` means one each, from now until the sets are complete.
        """
        sizes = growing.candidates.segments.sizes
        if int(sizes.max()) <= _MOST_FOR_ONE_PICK:
            return None
        return torch.minimum(sizes * sizes // _SIZE_OF_ONE_PICK**2, sizes // _CANDIDATES_PER_PICK)

    def grown(self, growing: Growing, run: Run) -> Tensor:
        """Return a mask of the candidates: in each cell, a maximal independent set of them."""
        taken = torch.ones_like(growing.degree, dtype=torch.bool)
        rows = torch.arange(len(taken), device=taken.device)
        takes_several = True
        while len((edges := growing.edges).target):
            # A candidate with no rival joins in any case, so no pick is spent on it.
            is_alone = edges.degree == 0
            scores = self.scores(growing, run).masked_fill(is_alone, MASKED)
            counts = self.pick_counts(growing, run) if takes_several else None
            picks, takes_several = self._picks(scores, growing, counts, run), counts is not None
            excluded = edges.neighbors(picks)
            taken.index_fill_(0, rows.index_select(0, excluded), False)
            done = is_alone.index_fill(0, picks, True).index_fill_(0, excluded, True)
            remaining = positions_of(~done)
            growing, rows = growing.among(remaining, growing.step + 1), rows[remaining]
        return taken

    def _picks(self, scores: Tensor, growing: Growing, counts: Tensor | None, run: Run) -> Tensor:
        """Return independent positions: a cell's best `counts`, less those beside a better."""
        segments, instance = growing.candidates.segments, growing.candidates.instance
        if counts is None:
            return run.split_chooser.pick(scores, segments, instance)
        picks = run.split_chooser.top(scores, segments, instance, counts.clamp(min=1))
        if len(picks) == segments.count:
            return picks
        source, target = growing.edges.among(picks).index
        keys = scores.detach()[picks]
        if self.alternates:
            is_odd = (picks - segments.ptr[segments.index[picks]]) % 2
            keys = keys - TIE * is_odd
        lower, higher = keys[source] < keys[target], keys[source] > keys[target]
        beaten = lower | (~higher & (source > target))
        kept = torch.ones_like(picks, dtype=torch.bool)
        kept[source[beaten]] = False
        return picks[kept]


def _standing(growing: Growing) -> Tensor:
    """Return `[M, 10]`: each candidate's degree into the candidates and into the excluded."""
    segments, rivals, degree = growing.candidates.segments, growing.edges.degree, growing.degree
    counts = torch.stack([rivals, degree - rivals], 1).float()
    mean = segments.spread(segments.mean(counts))
    deviation = segments.spread(segments.mean((counts - mean).abs()))
    size = segments.spread(segments.sizes.float()).unsqueeze(1)
    return torch.cat(
        [
            squash(
                torch.cat(
                    [(counts - mean) / (deviation + _SMOOTHING), counts / (mean + _SMOOTHING)], 1
                )
            ),
            counts / segments.spread(segments.max(counts) + 1),
            counts[:, :1] / size,
            counts[:, 1:] / (degree.unsqueeze(1) + 1),
            size.rsqrt(),
            torch.full_like(size, float(growing.step == 0)),
        ],
        1,
    )
