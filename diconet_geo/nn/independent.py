"""The split rule that takes an independent set out of a graph."""

import torch
from torch import Tensor

from .cells import Cells
from .features import squash
from .rule import LEAF, Cut, SplitRule
from .run import Run
from .segments import positions_of


class IndependentSet(SplitRule):
    """Grows one maximal independent set as a leaf, and recurses on the rest.

    The candidates, which have no neighbour in the set, are scored again after each pick. A leaf's
    tag is the number of sets taken before it.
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
            picks = _picks(scores.masked_fill(edges.degree == 0, -1e9), candidates, run)
            done = edges.degree == 0
            done[picks] = True
            rest[rows] = ~done
            done[edges.neighbors(picks)] = True
            remaining = positions_of(~done)
            candidates, rows = candidates.subset(remaining), rows.index_select(0, remaining)
            step += 1
        rest[rows] = False
        return Cut(rest, [torch.full_like(cells.budget, LEAF), cells.budget], [0, 1])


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
            squash(torch.cat([(counts - mean) / (deviation + 0.25), counts / (mean + 0.25)], 1)),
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
    if segments.total**2 < 1 << 19:
        return run.split_chooser.pick(scores, segments, candidates.instance)
    count = torch.minimum(sizes * sizes >> 18, sizes >> 5).clamp(min=1)
    picks = run.split_chooser.top(scores, segments, candidates.instance, count)
    if len(picks) == segments.count:
        return picks
    source, target = candidates.edges.among(picks).index
    scores = scores.detach()[picks]
    beaten = (scores[source] < scores[target]) | (
        ~(scores[source] > scores[target]) & (source > target)
    )
    kept = torch.ones_like(picks, dtype=torch.bool)
    kept[source[beaten]] = False
    return picks[kept]
