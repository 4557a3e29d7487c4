"""Learning from example tours or routes: which links between fragments do they take?"""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import Data

from ...data.cells import Elements
from ...ops.segments import Segments, positions_of
from ...solver.engine import as_answer
from ...training.objectives import Loss, Muon, Objective
from .distances import Costed, atlas_of, near_sites
from .fragments import Fragments, around, mates
from .joining import Chain, scored, surest
from .ruin_and_recreate import GiantTour, left_over, strings
from .shared import CELL_SHIFT, NEAR, JoinSchedule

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
#: By costs, an example gives this many cells of a pass, and now and then is erased whole.
_CELLS, _WHOLE_BY_COST = 7, 0.06


class TourLinks(Objective):
    """`Chain` rebuilds an erased part of the target, and is told which of its links are right.

    From level to level it joins the right links that it is surest of, so it learns on the
    fragments that its own order of joining leaves, and the gradient reaches their embeddings.
    """

    taught = True
    merge_optimizer = Muon

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        seeds = self.seeds(len(seen) + 1)
        rng, losses = np.random.default_rng(seeds.numpy()[-1]), []
        for by_cost, erase in ((False, self._erased), (True, self._cut)):
            if own := [i for i, each in enumerate(seen) if isinstance(each, Costed) == by_cost]:
                targets = [self._target(instances[i]) for i in own]
                losses += self._rebuilt(
                    *erase(targets, [seen[i] for i in own], seeds[own], rng), rng
                )
        loss = torch.stack(losses).mean()
        return Loss(loss, loss.detach(), loss.new_zeros(()), loss.new_full((), _LEVELS))

    def _rebuilt(
        self, fragments: Fragments, place: Tensor, following: Tensor, rng: np.random.Generator
    ) -> list[Tensor]:
        """Return the loss of each level. The ends are at `place`, and `following` leads on."""
        merge, losses = self.engine.merge, []
        assert isinstance(merge, Chain)
        network = merge.network_for(fragments.stops is not None)
        schedule = JoinSchedule(1.0, 0.0, neighbours=merge.neighbours)
        for level in range(_LEVELS):
            fragments, links, scores, embedding = scored(fragments, network, schedule)
            a, b = place[fragments.city[links.a]], place[fragments.city[links.b]]
            is_reversed = following[b] == a
            if fragments.stops is not None:
                is_reversed &= ~fragments.stops.is_directed[links.a]
            is_right = (following[a] == b) | is_reversed
            total = binary_cross_entropy_with_logits(scores, is_right.float(), reduction="sum")
            losses.append(total / max(len(scores), 1))
            if level < _LEVELS - 1:
                share = torch.from_numpy(rng.uniform(*_SHARES, fragments.ends.count))
                count = (share.to(scores.device) * links.instances.sum(is_right)).long()
                best = surest(links, scores.detach().masked_fill(~is_right, -torch.inf), count)
                joins = links.a[best], links.b[best], scores[best]
                fragments, _, _ = fragments.joined(*joins, _TURNS, embedding)
        return losses

    def _cut(
        self,
        targets: Sequence[np.ndarray],
        seen: Sequence[Elements],
        seed: Tensor,
        rng: np.random.Generator,
    ) -> tuple[Fragments, Tensor, Tensor]:
        """Return what `_rebuilt` takes, for cells of routes or of tours by their costs."""
        batch, costed = self.engine.begin(seen, seed).batch, cast(Sequence[Costed], seen)
        distances, firsts = (
            atlas_of(seen, batch.device),
            np.cumsum([0, *(len(e.sites.demand) for e in costed)]),
        )
        orders = [each.sites_of(target) + at for each, target, at in zip(costed, targets, firsts)]
        places = Segments(batch.joined([np.array([len(each) for each in orders])]))
        rounds = GiantTour(distances, batch.joined(orders), places)
        near = [rng.choice(near_sites(each.sites), _CELLS) + at for each, at in zip(costed, firsts)]
        near = [each[:, np.arange(NEAR) % each.shape[1]].astype(np.int64) for each in near]
        seeds = batch.joined([rng.integers(2**28, size=(_CELLS + 1) * len(seen)) << CELL_SHIFT])
        erased, cells = strings(rounds, batch.joined(near), seeds[: _CELLS * len(seen)])
        is_whole = rng.random(len(seen)) < _WHOLE_BY_COST
        counts = np.array([len(order) - e.sites.is_path for order, e in zip(orders, costed)])
        whole = Segments(batch.joined([counts[is_whole]]))
        erased = torch.cat([erased, whole.ranges(places.ptr[:-1][batch.joined([is_whole])])])
        cells = Segments(torch.cat([cells.sizes, whole.sizes]))
        element = distances.sites.ranges(0 * batch.seed).minimum(
            distances.sites.spread(batch.instances.sizes - 1)
        )
        points = batch.values[element + distances.sites.spread(batch.instances.ptr[:-1])]
        left = left_over(rounds, erased, cells, points, seeds[: cells.count], ~distances.has_depot)
        return *left, rounds.following

    def _erased(
        self,
        targets: Sequence[np.ndarray],
        seen: Sequence[Elements],
        seed: Tensor,
        rng: np.random.Generator,
    ) -> tuple[Fragments, Tensor, Tensor]:
        """Return what `_rebuilt` takes, for tours in a plane."""
        batch = self.engine.begin(seen, seed).batch
        tours = [each.elements_of(target) for each, target in zip(seen, targets)]
        rings = batch.instances
        points = batch.values[batch.joined(tours) + rings.spread(rings.ptr[:-1])]
        erased = batch.joined([_erasure(each, tour, rng) for each, tour in zip(seen, tours)])
        erased_before = erased[around(rings, -1)]
        at = positions_of(erased | erased_before)
        ends = Segments(torch.searchsorted(at, rings.ptr).diff(), len(at))
        mate = mates(ends, ~erased_before[at], ~erased[at])
        fragments = Fragments.of(points[at], ends, mate, batch.seed)
        return fragments, fragments.city, around(ends, 1)

    def _target(self, instance: Data) -> np.ndarray:
        task = self.engine.task
        target = task.checked_target(instance)
        if problem := task.check(instance, as_answer(target)):
            raise ValueError(f"the target is not a valid answer: {problem}")
        return target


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
