"""The merge that points at pairs of subtrees and fuses them, until the budget is met."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ....core.features import columns, squash
from ....core.layers import Builder, checked_scores
from ....core.merge import Answers, Merge, also_takes_forest, labelled
from ....core.options import Option
from ....core.run import Run
from ....data.cells import Cells
from ....data.hierarchy import Hierarchy
from ....ops.neighbours import nearest_others
from ....ops.pointing import handshakes
from ....ops.segments import Segments, positions_of
from ....settings import Settings

#: A subtree's candidate partners are this many nearest centres.
PARTNERS = 5
_FLOOR = 1e-24
#: A round fuses one pair for this many subtrees beyond the budget.
_SURPLUS_PER_FUSION = 5
#: The columns that `_score` makes for a subtree and for a pair, and a subtree's embedding's.
_SUBTREE_FEATURES, _PAIR_FEATURES, _NARROW = 5, 8, 8


@dataclass(frozen=True)
class _Subtrees:
    """`S` subtrees by their pooled elements: `size` `[S]`, `center` `[S, d]`, `scatter` `[S]`."""

    size: Tensor
    center: Tensor
    scatter: Tensor
    by_instance: Segments


class Fuse(Merge):
    """Fuses subtrees from across the whole frontier; the answer labels the ones that remain.

    Each round scores the candidate pairs and fuses the best that share no subtree: a fifth of the
    surplus at most, and one at a time near the end.
    """

    answer = "labels"
    pooled = Option[bool]()

    def __init__(self, settings: Settings, probe: Cells, run: Run, scorer: Builder) -> None:
        super().__init__(settings, probe, run, scorer)
        self.embed = nn.Sequential(nn.Linear(_SUBTREE_FEATURES, settings.merge_width), nn.ReLU())
        self.narrow = nn.Linear(2 * settings.merge_width, _NARROW)
        self.relation = scorer(_PAIR_FEATURES + _NARROW)

    @also_takes_forest
    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        leaves, by_instance = hierarchy.leaves()
        trees = _Subtrees(*_pooled(Cells.roots(run.batch), hierarchy.order, leaves), by_instance)
        home = torch.arange(leaves.count, device=run.batch.device)

        while len(owner := positions_of(trees.by_instance.sizes > run.batch.budget)):
            a, b = _candidate_pairs(trees, owner)
            counts = torch.searchsorted(a, trees.by_instance.ptr).diff()
            pairs = Segments(counts[owner], len(a))
            run.note_work(owner, pairs.sizes, pairs.total)
            scores = self._score(trees, a, b, pairs, run.batch.budget)
            surplus = (trees.by_instance.sizes - run.batch.budget)[owner]
            best = run.merge_chooser.top(
                scores, pairs, owner, (surplus // _SURPLUS_PER_FUSION).clamp(min=1)
            )
            best = best.flip(0)  # of equal links, `handshakes` takes the last
            best = best[handshakes(a[best], b[best], scores[best], len(trees.size), 1)[0]]
            trees, moved = _fused(trees, a[best], b[best])
            home = moved[home]

        labels = home - by_instance.spread(trees.by_instance.ptr[:-1])
        return labelled(hierarchy, run, leaves.spread(labels))

    def _score(
        self, trees: _Subtrees, a: Tensor, b: Tensor, pairs: Segments, budget: Tensor
    ) -> Tensor:
        """Return `[P]` scores, from quantities that rotation, shift and scale leave alone."""
        size, group = trees.size, trees.by_instance
        distance = (trees.center[a] - trees.center[b]).square().sum(1) + _FLOOR
        growth = (distance * size[a] * size[b] / (size[a] + size[b])).log()
        ends, twice = torch.cat([a, b]), growth.repeat(2)
        cheapest = 0 * size
        cheapest.scatter_reduce_(0, ends, twice, "amin", include_self=False)
        typical = group.spread(group.mean(cheapest))
        surplus = group.sizes / budget
        own = columns(
            [
                (size / group.spread(group.mean(size))).log(),
                squash((trees.scatter + _FLOOR).log() - typical),
                squash(cheapest - typical),
                group.spread(surplus.log()),
                group.spread(1 / (group.sizes - budget).clamp(min=1)),
            ]
        )
        embedding = self.embed(own)
        context = group.spread(group.mean(embedding))
        embedding = self.narrow(torch.cat([embedding, context], 1)) * self.pooled

        gaps = torch.stack([growth - cheapest[a], growth - cheapest[b]])
        scatter = trees.scatter[a] + trees.scatter[b]
        relative = columns(
            [
                (growth - pairs.spread(pairs.min(growth))).log1p(),
                squash(growth - typical[a]),
                squash(distance.log() - pairs.spread(pairs.mean(distance.log()))),
                squash(gaps.amin(0)),
                squash(gaps.amax(0)),
                squash((size[a] / size[b]).log().abs()),
                (scatter / (scatter + growth.exp())),
                pairs.spread(pairs.sizes.double().rsqrt()),
            ]
        )
        x = torch.cat([relative, embedding[a] + embedding[b]], 1)
        return checked_scores(self.relation(x, pairs.index), len(x), "merge")


def _pooled(roots: Cells, order: Tensor, leaves: Segments) -> tuple[Tensor, Tensor, Tensor]:
    """Return each leaf's size, centre and scatter, in units of its instance's widest column."""
    instances, mass = roots.segments, roots.batch.mass
    mass = None if mass is None else mass[order]

    def weighed(values: Tensor) -> Tensor:
        return leaves.sum(values if mass is None else values * mass.unsqueeze(1))

    widths = torch.cat([instances.mean(x.abs()) for x in roots.centered_blocks()], 1)
    radius = widths.amax(1, keepdim=True)
    radius = instances.spread(radius + (radius == 0))
    size = leaves.sizes.double() if mass is None else leaves.sum(mass)
    centers, scatters = [], []
    for block in roots.centered_blocks():
        x = (block / radius).index_select(0, order)
        centers.append(weighed(x) / size.unsqueeze(1))
        scatters.append(weighed((x - leaves.spread(centers[-1])).square()))
    return size, torch.cat(centers, 1), torch.cat(scatters, 1).sum(1)


def _candidate_pairs(trees: _Subtrees, instances: Tensor) -> tuple[Tensor, Tensor]:
    """Return the sorted pairs `a < b` of near subtrees within each of `instances`."""
    a, b, _ = nearest_others(trees.center, trees.by_instance, instances, PARTNERS)
    total = len(trees.size)
    key = (torch.minimum(a, b) * total + torch.maximum(a, b)).unique()
    return key // total, key % total


def _fused(trees: _Subtrees, a: Tensor, b: Tensor) -> tuple[_Subtrees, Tensor]:
    """Return the subtrees with each `b` fused into its `a`, and each old one's new number."""
    size, center, scatter = trees.size.clone(), trees.center.clone(), trees.scatter.clone()
    offset, share = center[b] - center[a], size[b] / (size[a] + size[b])
    scatter[a] += scatter[b] + offset.square().sum(1) * size[a] * share
    center[a] += offset * share.unsqueeze(1)
    size[a] += size[b]
    stays = torch.ones_like(size, dtype=torch.bool)
    stays[b] = False
    moved = stays.cumsum(0) - 1
    moved[b] = moved[a]
    kept = positions_of(stays)
    by_instance = Segments(trees.by_instance.sum(stays), len(kept))
    return _Subtrees(size[kept], center[kept], scatter[kept], by_instance), moved
