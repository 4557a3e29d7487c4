"""Several tries at the next colour, grown side by side."""

import torch
from torch import Tensor

from diconet_geo import nn
from diconet_geo.core.chooser import TIE


def best_grown(
    rule: nn.MaximalSet, run: nn.Run, whole: nn.Growing, seeds: Tensor, worth: Tensor
) -> Tensor:
    """Return a mask `[M]`: in each cell, the try whose vertices have most `worth` `[M]`.

    Each try grows from the independent set in its column of `seeds` `[M, tries]`. A cell with no
    seed in a column goes without that try; all have the first.
    """
    segments, sets = whole.candidates.segments, seeds.clone()
    is_tried = segments.spread(segments.sum(seeds.float()) > 0)
    attempt, rows = (is_tried & ~seeds & (whole.edges.sum(seeds.float()) == 0)).T.nonzero().T
    sets[rows, attempt] = rule.grown(_copies(whole, attempt, rows, seeds.shape[1]), run)
    totals = segments.sum(sets * worth.unsqueeze(1))
    is_best = totals >= (1 - TIE) * totals.amax(1, keepdim=True)
    best = is_best.byte().argmax(1, keepdim=True)  # the first, whatever the rounding
    return sets.gather(1, segments.spread(best)).view(-1)


def _copies(whole: nn.Growing, attempt: Tensor, rows: Tensor, tries: int) -> nn.Growing:
    """Return a cell for each try at each cell. The candidates `rows` are sorted by `attempt`."""
    cells, edges, size = whole.candidates, whole.edges, len(whole.degree)
    firsts = size * torch.arange(tries, device=rows.device).unsqueeze(1)
    by_source = nn.Segments(edges.degree.repeat(tries), tries * len(edges.target))
    side_by_side = nn.Edges(by_source, (edges.target + firsts).view(-1))
    count = cells.segments.count
    copy, sizes = (attempt * count + cells.segments.index[rows]).unique_consecutive(
        return_counts=True
    )
    candidates = nn.Cells(
        cells.batch,
        cells.level,
        cells.elements[rows],
        nn.Segments(sizes, len(rows)),
        cells.instance[copy % count],
        cells.budget[copy % count],
        side_by_side.among(attempt * size + rows),
    )
    return nn.Growing(candidates, whole.fixed[rows], whole.degree[rows], step=1)
