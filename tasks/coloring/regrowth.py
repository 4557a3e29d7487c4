"""Colouring again colour by colour, each the best of several that grow out of old colours."""

import torch
from torch import Tensor

from diconet_geo import nn

from .structure import clique_masses
from .tries import best_grown

#: A try keeps up to this share of an old colour.
_MOST_KEPT = 0.45


def regrown(rule: nn.MaximalSet, run: nn.Run, old: Tensor, tries: int, by_cliques: bool) -> Tensor:
    """Return new colours `[N]` for the run's graphs, which have the `old` colours `[N]`.

    The best try is the one that takes most edges away, or `by_cliques` most of the dense region.
    """
    cells, colors, color = nn.Cells.roots(run.batch), torch.empty_like(old), 0
    while cells.segments.total:
        whole = nn.Growing.of(cells, rule.fixed_features(cells, run))
        seeds = _seeds(whole, old[cells.elements], tries, run.split_chooser.generator)
        worth = clique_masses(whole.edges, cells.segments)[:, 0] if by_cliques else whole.degree
        taken = best_grown(rule, run, whole, seeds, worth.float())
        colors[cells.elements[taken]] = color
        cells, color = cells.subset(nn.positions_of(~taken)), color + 1
    return colors


def _seeds(whole: nn.Growing, old: Tensor, tries: int, generator: torch.Generator | None) -> Tensor:
    """Return masks `[M, tries]`: in each cell a random vertex, and some others of its colour."""
    segments = whole.candidates.segments

    def uniform(rows: int) -> Tensor:
        return torch.rand(rows, tries, generator=generator, device=old.device, dtype=torch.float32)

    place = (uniform(segments.count) * segments.sizes.unsqueeze(1)).long()
    anchor = segments.ptr[:-1, None] + place.minimum(segments.sizes.unsqueeze(1) - 1)
    share = segments.spread(_MOST_KEPT * uniform(segments.count))
    seeds = (old.unsqueeze(1) == segments.spread(old[anchor])) & (uniform(len(old)) < share)
    return seeds.scatter_(0, anchor, True)
