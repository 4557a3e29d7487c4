"""Learning from example tours: which links between fragments does the tour take?"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import Data

from ...data.elements import Elements
from ...ops.rings import around
from ...ops.segments import Segments, positions_of
from ...solver.problem import as_answer
from ...training.muon import Muon
from ...training.objective import Loss, Objective
from .chain import Chain, surest
from .fragments import Fragments, mates

#: Levels of the merge that one step goes up. Each makes a random share of the joins still needed.
_LEVELS = 3
_SHARES = (0.25, 0.75)
_TURNS = 6
#: How often a tour is erased whole, as for a first merge, and how often around its long edges.
#: Otherwise it is erased in one patch. Passes do both of these.
_WHOLE, _AT_LONG_EDGES = 0.25, 0.25
#: The share of a tour's cities in a patch, and how many times longer than wide it may be.
_PATCH_SHARES = (0.35, 0.9)
_SLENDEREST = 8.0
#: The share of a tour's cities around its long edges, and how many are taken at each end of one.
_LONG_EDGE_SHARES = (0.15, 0.7)
_WIDTHS = (1, 1, 3, 6, 10)


class TourLinks(Objective):
    """`Chain` rebuilds an erased part of the target, and is told which of its links are right.

    From level to level it joins the right links that it is surest of, so it learns on the
    fragments that its own order of joining leaves, and the gradient reaches their embeddings.
    """

    taught = True
    merge_optimizer = Muon

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        merge = self.engine.merge
        assert isinstance(merge, Chain)
        salts = self.salts(len(seen) + 1)
        rng = np.random.default_rng(salts.numpy()[-1])
        fragments = self._erased(instances, seen, salts[:-1], rng)
        following, losses = around(fragments.ends, 1), []
        for level in range(_LEVELS):
            links, scores, embedding = merge.score(fragments)
            a, b = fragments.city[links.a], fragments.city[links.b]
            is_right = (following[a] == b) | (following[b] == a)
            total = binary_cross_entropy_with_logits(scores, is_right.float(), reduction="sum")
            losses.append(total / max(len(scores), 1))
            if level < _LEVELS - 1:
                share = torch.from_numpy(rng.uniform(*_SHARES, len(seen))).to(scores.device)
                count = (share * (fragments.instances.sizes - 1)).long()
                best = surest(links, scores.detach().masked_fill(~is_right, -torch.inf), count)
                best = best[positions_of(is_right[best])]
                joins = links.a[best], links.b[best], scores[best]
                fragments, _, _ = fragments.joined(*joins, _TURNS, embedding)
        loss = torch.stack(losses).mean()
        return Loss(loss, loss.detach(), loss.new_zeros(()), loss.new_full((), _LEVELS))

    def _erased(
        self,
        instances: Sequence[Data],
        seen: Sequence[Elements],
        salt: Tensor,
        rng: np.random.Generator,
    ) -> Fragments:
        """Return what is left of the targets, with the ends numbered along each."""
        batch = self.engine.begin(seen, salt).batch
        tours = [self._tour(*pair) for pair in zip(instances, seen)]
        rings = batch.instances
        points = batch.values[batch.joined(tours) + rings.spread(rings.ptr[:-1])]
        erased = batch.joined([_erasure(each, tour, rng) for each, tour in zip(seen, tours)])
        erased_before = erased[around(rings, -1)]
        at = positions_of(erased | erased_before)
        ends = Segments(torch.searchsorted(at, rings.ptr).diff(), len(at))
        mate = mates(ends, ~erased_before[at], ~erased[at])
        return Fragments.of(points[at], ends, mate, batch.salt)

    def _tour(self, instance: Data, seen: Elements) -> np.ndarray:
        task = self.engine.task
        target = task.checked_target(instance)
        if problem := task.check(instance, as_answer(target)):
            raise ValueError(f"the target is not a valid answer: {problem}")
        return seen.elements_of(target)


def _erasure(seen: Elements, tour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `[m]`: whether the edge from each place of `tour` to the next is erased."""
    points, kind = seen.values[tour] @ [1, 1j], rng.random()
    choose = _at_long_edges if kind < _AT_LONG_EDGES else _patch
    inside = choose(points, rng)
    erased = inside & np.roll(inside, -1)
    if kind > 1 - _WHOLE or not erased[: len(tour) - seen.is_path].any():
        erased[:] = True
    erased[-1] &= not seen.is_path
    return erased


def _patch(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of the complex `points` in a random ellipse."""
    turned = (points - rng.choice(points)) * np.exp(2j * np.pi * rng.random())
    distance = np.hypot(turned.real, turned.imag * _SLENDEREST ** (rng.random() ** 2))
    return distance <= np.sort(distance)[int(rng.uniform(*_PATCH_SHARES) * len(points))]


def _at_long_edges(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of the complex `points` of a tour that are near the ends of its long edges."""
    size, width = len(points), min(int(rng.choice(_WIDTHS)), len(points))
    length = np.abs(points - np.roll(points, -1)) * rng.lognormal(0, 0.5, size)
    longest = np.argsort(-length)[: int(rng.uniform(*_LONG_EDGE_SHARES) * size / (width + 1)) + 1]
    plane = np.stack([points.real, points.imag], 1)
    inside = np.zeros(size, bool)
    inside[KDTree(plane).query(plane[np.append(longest, (longest + 1) % size)], width)[1]] = True
    return inside
