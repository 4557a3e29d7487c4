"""Teaching the paper's merge in every cell, and not through the root alone."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch_geometric.data import Data

from diconet_geo import Elements, nn
from diconet_geo.training import Loss, Objective
from diconet_geo.training.muon import Muon
from diconet_geo.training.rollouts import mean_depth

#: Breaks ties, and keeps rounding from turning no turn into a full one.
_NUDGE = 1e-9


class CellPairs(Objective):
    """Each cell learns its own hull, given its children's. The split is held as it is.

    That is more supervision than the paper's, which knows only the root's target. But nothing has
    to be generated, and every merge of a tree is a lesson.
    """

    taught = True
    merge_optimizer = Muon

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        engine, merge = self.engine, self.engine.merge
        assert isinstance(merge, nn.Product)
        run = engine.begin(seen, self.salts(len(seen)), training=True, progress=progress)
        with torch.no_grad():
            hierarchy = engine.rule.build_hierarchy(run, merge)
        loss = merge.teach_cells(hierarchy, run, _hulls) / len(seen)
        return Loss(loss, loss.detach(), 0 * loss.detach(), mean_depth(hierarchy, len(seen)))


def _hulls(points: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """Label padded cells `[C, L, 2]` by gift wrapping: the vertices `[C, S]`, and how many."""
    (x, y), cell = points.double().unbind(2), torch.arange(len(points), device=points.device)
    first = (x + _NUDGE * y).masked_fill(~real, math.inf).argmin(1)
    picks, lengths, heading = (
        [first],
        torch.ones_like(first),
        torch.full_like(x[:, 0], -math.pi / 2),
    )
    is_open = real.sum(1) > 1
    while len(picks) < points.shape[1] and bool(is_open.any()):
        dx, dy = x - x[cell, picks[-1], None], y - y[cell, picks[-1], None]
        angle, distance = dy.atan2(dx), dx.hypot(dy)
        turn = (angle - heading[:, None] + _NUDGE) % math.tau - _NUDGE * distance
        pick = turn.masked_fill(~real | (distance == 0), math.inf).argmin(1)
        is_open &= (x[cell, pick] != x[cell, first]) | (y[cell, pick] != y[cell, first])
        picks.append(pick)
        heading, lengths = angle[cell, pick], lengths + is_open
    return torch.stack(picks, 1)[:, : int(lengths.max())], lengths
