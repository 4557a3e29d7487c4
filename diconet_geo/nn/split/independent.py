"""The split rule that takes an independent set out of a graph."""

import torch
from torch import Tensor

from ...data.cells import Cells
from ...data.segments import positions_of
from ..features import squash
from ..layers import MASKED
from ..run import Run
from .rule import LEAF, Cut, SplitRule

#: Picks per scoring grow with the square of the candidates, from one at this size,
_SIZE_OF_ONE_PICK = 512
#: up to one for this many candidates.
_CANDIDATES_PER_PICK = 32
#: Added to a mean count before dividing by it.
_SMOOTHING = 0.25


class IndependentSet(SplitRule):
    """Grows one maximal independent set as a leaf, and recurses on the rest.

    The candidates, which have no neighbour in the set, are scored again after each pick. A leaf's
    tag is the number of sets taken before it. With `Collect`, the first set is the answer.
    """

    def inputs(self, cells: Cells, run: Run) -> Tensor:
        assert cells.edges is not None
        return torch.cat([run.task.features(cells), _standing(cells, cells.edges.degree, 0)], 1)

    def cut(self, cells: Cells, run: Run) -> Cut:
        assert cells.edges is not None
        x, degree = run.task.features(cells), cells.edges.degree
        rows = torch.arange(len(x), device=x.device)
        rest = torch.ones_like(rows, dtype=torch.bool)
        candidates, step = cells, 0
        while (edges := candidates.edges) is not None and len(edges.target):
            standing = _standing(candidates, degree.index_select(0, rows), step)
            scores = run.score(torch.cat([x.index_select(0, rows), standing], 1), candidates)
            # A candidate with no rival joins in any case, so no pick is spent on it.
            picks = _picks(scores.masked_fill(edges.degree == 0, MASKED), candidates, run)
            done = edges.degree == 0
            done[picks] = True
            rest[rows] = ~done
            done[edges.neighbors(picks)] = True
            remaining = positions_of(~done)
            candidates, rows = candidates.subset(remaining), rows.index_select(0, remaining)
            step += 1
        rest[rows] = False
        leaf = torch.full_like(cells.budget, LEAF)
        if run.collects:
            return Cut(rest, [leaf, leaf], [1, 0])
        return Cut(rest, [leaf, cells.budget], [0, 1])


def _standing(candidates: Cells, degree: Tensor, step: int) -> Tensor:
    """Return `[M, 10]`: each candidate's degree into the candidates and into the excluded."""
    assert candidates.edges is not None
    segments, rivals = candidates.segments, candidates.edges.degree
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
            torch.full_like(size, float(step == 0)),
        ],
        1,
    )


def _picks(scores: Tensor, candidates: Cells, run: Run) -> Tensor:
    """Return independent positions: one per small cell, up to one in 32 of a large one."""
    assert candidates.edges is not None
    segments, sizes = candidates.segments, candidates.segments.sizes
    if segments.total**2 < 2 * _SIZE_OF_ONE_PICK**2:
        return run.split_chooser.pick(scores, segments, candidates.instance)
    count = torch.minimum(sizes * sizes // _SIZE_OF_ONE_PICK**2, sizes // _CANDIDATES_PER_PICK)
    count = count.clamp(min=1)
    picks = run.split_chooser.top(scores, segments, candidates.instance, count)
    if len(picks) == segments.count:
        return picks
    source, target = candidates.edges.among(picks).index
    scores = scores.detach()[picks]
    lower, higher = scores[source] < scores[target], scores[source] > scores[target]
    beaten = lower | (~higher & (source > target))
    kept = torch.ones_like(picks, dtype=torch.bool)
    kept[source[beaten]] = False
    return picks[kept]
