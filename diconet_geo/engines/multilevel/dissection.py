"""Nested dissection: cells are split by vertex separators, or else eliminated greedily."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...core.networks import HandSet, NeighborMean
from ...core.parts import Answers, GrowingRule, Option
from ...core.run import Run
from ...data.cells import Cells, Packed
from ...data.hierarchy import UNCUT, Hierarchy
from ...ops.dispatch import arrays, side_by_side
from ...ops.edges import Edges
from ...ops.segments import Segments
from ...ops.shared import Weights
from ...solver.resplit import Resplit
from .coarsening import Coarsener, Contract, reseeded
from .cost_graph import CostGraph, PartBounds
from .refinement import Uncoarsening
from .refinement_network import RefinementNetwork


def elimination_tree(edge_index: np.ndarray, order: Any) -> tuple[np.ndarray, ...]:
    """Return the tree's postorder, which fills in as `order` does, and three arrays in that order.

    They hold the place of each vertex's parent or -1, the size of its subtree, and the entries in
    its column of the Cholesky factor. The edges are symmetric, and sorted by source.
    """
    from . import dissection_kernels as kernel

    source, target = np.ascontiguousarray(edge_index, np.int64)
    first_edge = np.append(0, np.bincount(source, minlength=len(order)).cumsum())
    return kernel.analyse(first_edge, target, np.asarray(order).astype(np.int64))


#: What is seen of a candidate for elimination, each as log(1 + x): the fill that it would make;
#: that fill if only the newest clique were known; its degree; the vertices merged into it; the
#: others in the newest clique, and in the halo; its neighbours in no clique; and the vertices that
#: were eliminated to make its cliques.
PIVOT_FEATURES = ("fill", "pairs", "degree", "merged", "newest", "halo", "plain", "mass")
#: The hand-set rule is the least fill, over the root of the number of vertices that go with it.
_HAND_SET = {"fill": 1.0, "merged": -0.5}
#: The hidden units fill one vector of the kernel.
_PIVOT_WIDTH = 16
_INITIAL_SHARE = 0.1


class PivotNetwork(HandSet):
    """Scores a vertex for elimination, by what it hears from the cliques that hold it."""

    def __init__(self) -> None:
        super().__init__()
        self.around = NeighborMean()
        self.hidden = nn.Linear(len(PIVOT_FEATURES), _PIVOT_WIDTH)
        self.readout = nn.Linear(_PIVOT_WIDTH, 1, bias=False)
        self.direct = nn.Linear(len(PIVOT_FEATURES), 1, bias=False)
        self.hand_set(_INITIAL_SHARE)

    def forward(self, own: Tensor, cliques: Tensor, memberships: Edges) -> Tensor:
        """Return the scores `[V]`; the least goes first.

        `own` `[V, 4]` has each candidate's `merged`, `newest`, `halo` and `plain`. `cliques`
        `[K, 3]` has each clique's size, its vertices outside the newest one, and its `mass`.
        """
        (merged, newest, halo, plain), (weight, beyond, mass) = own.T, cliques.T
        told = torch.stack([beyond, beyond * (weight - (beyond + 1) / 2), mass], 1)
        outside, covered, mass = self.around.total(told, memberships).T
        degree = newest + plain + outside
        pairs = (plain + outside) * (degree + newest - 1) / 2
        fill = (pairs - covered + outside * (merged + 1)).clamp(min=0)
        seen = torch.stack([fill, pairs, degree, merged, newest, halo, plain, mass], 1).log1p()
        return (self.direct(seen) + self.readout(self.hidden(seen).relu()))[:, 0]

    def weights(self) -> Weights:
        """Return the weights as the kernel takes them."""
        direct = torch.constant_pad_nd(self.direct.weight, (0, _PIVOT_WIDTH - len(PIVOT_FEATURES)))
        first = torch.cat([self.hidden.weight.T, self.hidden.bias[None]])
        return Weights(*arrays(first, torch.cat([self.readout.weight, direct])))

    @torch.no_grad()
    def hand_set(self, share: float = 0.0) -> None:
        """Become the hand-set rule, plus `share` of what the hidden units add."""
        self.readout.weight.mul_(share)
        self.direct.weight[0] = torch.tensor([_HAND_SET.get(name, 0.0) for name in PIVOT_FEATURES])


class InOrder(Contract):
    """Coarsens the cells for the split. The answer lists the leaves from left to right."""

    answer = "indices"  # type: ignore[assignment]

    def forward(self, hierarchy: Hierarchy, run: Run) -> Answers:
        return Answers(hierarchy.order, run.batch.instances)


#: A cell is coarsened to so many vertices. A side of its edge cut may exceed half of it by this
#: share, and by so many coarse vertices.
_COARSEST, _UNEVENNESS, _SLACK = 16, 0.15, 0.5
#: A level is taken in blocks of about so many vertices for each thread, which stay in the cache.
_BLOCK = 1 << 17


@dataclass
class CellRanges:
    """The cells of one level, as ranges of an order on the host. Each array is `[C]`.

    Attributes:
        owner: each cell's instance.
        parent: its place in the level above.
        is_greedy: whether greedy elimination gave it a better order than its children did.
    """

    start: np.ndarray
    count: np.ndarray
    owner: np.ndarray
    parent: np.ndarray
    is_separator: np.ndarray
    is_greedy: np.ndarray

    @classmethod
    def of(cls, start: np.ndarray, count: np.ndarray, owner: np.ndarray) -> "CellRanges":
        return cls(start, count, owner, 0 * start, *np.zeros((2, len(start)), bool))

    def places(self, cells: np.ndarray) -> np.ndarray:
        """Return the places in the order that the listed cells cover."""
        count = self.count[cells]
        return np.arange(count.sum()) + (self.start[cells] - count.cumsum() + count).repeat(count)

    def seeds(self, run: Run, cells: np.ndarray) -> np.ndarray:
        """Return a seed for each listed cell, which does not depend on the rest of the batch."""
        (seed, first), owner = arrays(run.batch.seed, run.batch.instances.ptr), self.owner[cells]
        return seed[owner] + self.count[cells] + ((self.start[cells] - first[owner]) << 32)


class Dissect(GrowingRule):
    """Orders a graph's vertices so that eliminating them in turn makes little fill.

    The networks bisect all cells of a level, and a maximum flow turns each cut into a separator,
    which goes after its two sides. On the way back up, the pivot network orders cells afresh, and
    the order with less fill is kept.
    """

    rounds = Option[int]()
    leaf_size = Option[int]()
    #: An edge cut is refined within `band` edges, and a separator is sought within about `reach`.
    band, reach = Option(2, 1), Option(16)
    #: The largest cell that is also ordered greedily. A lower bound gives a shallower tree.
    greedy_size = Option(10**9, 1)

    def network(self) -> nn.Module:
        network = RefinementNetwork(self.settings.width)
        network.add_module("pivots", PivotNetwork())
        return network

    @torch.no_grad()
    def grow(self, run: Run, merge: Coarsener) -> Hierarchy:
        (first,) = arrays(run.batch.instances.ptr)
        roots = CellRanges.of(first[:-1], np.diff(first), np.arange(len(first) - 1))
        levels, _ = self.ordered(merge, run, order := np.arange(first[-1]), roots, False)
        return _separator_tree(levels, order, run.batch)

    def embed_elements(self, roots: Cells, run: Run, merge: Coarsener) -> Tensor:
        return merge.embed(_to_bisect(run.batch.instances, _edges(run), run.batch.seed))

    def improver(self, merge: Coarsener) -> Callable[..., Resplit]:
        return partial(Redissect, partial(self.ordered, merge))

    def ordered(
        self, merge: Coarsener, run: Run, order: np.ndarray, top: CellRanges, is_noisy: bool
    ) -> tuple[list[CellRanges], np.ndarray]:
        """Reorder the cells `top` in place. Returns the levels, and each vertex's column count."""
        from . import dissection_kernels as kernel

        levels, edges = [top], tuple(arrays(_edges(run).by_source.ptr, _edges(run).target))
        while len(levels[-1].count):
            run.limits.enforce("depth", len(levels) - 1)
            levels.append(self._divided(run, merge, order, levels[-1]))
        postorder, _, _, columns = kernel.analyse(*edges, order)
        counts, network = np.empty_like(columns), run.network.pivots.weights()
        counts[postorder] = columns
        for level, below in reversed(list(pairwise(levels))):
            # Greedy elimination rarely wins on a cell if it lost on most of what lies below.
            lost = below.count * (~below.is_greedy & ~below.is_separator)
            is_tried = 2 * np.bincount(below.parent, lost, len(level.count)) < level.count
            is_tried |= level is top
            is_tried[below.parent] &= level.count[below.parent] <= self.greedy_size
            at = np.flatnonzero(is_tried & ~level.is_separator & (level.count > 1))
            seed = level.seeds(run, at) * is_noisy
            cells = np.stack([level.start[at], level.count[at], seed, 0 * at, 0 * at], 1)
            job = partial(kernel.eliminate, edges, network, cells, order, counts)
            side_by_side(job, np.append(0, cells[:, 1].cumsum()))
            level.is_greedy[at] = cells[:, 3]
            scored = run.batch.joined([level.owner[at]]), run.batch.joined([cells[:, 4]])
            run.pointer_scores.index_add_(0, *scored)
        return levels, counts

    def _divided(
        self, run: Run, merge: Coarsener, order: np.ndarray, level: CellRanges
    ) -> CellRanges:
        """Split the large cells of a level as one batch. Returns their children."""
        from . import dissection_kernels as kernel

        is_open = (level.count > self.leaf_size) & (time.monotonic() < run.deadline)
        large = np.flatnonzero(is_open & ~level.is_separator)
        bounds = np.zeros((len(is_open), 4), np.int64)
        block = level.count[large].cumsum() // (_BLOCK * torch.get_num_threads())
        for at in (large[block == number] for number in np.unique(block)):
            places = level.places(at)
            own = order[places], level.count[at], level.owner[at], level.seeds(run, at)
            rows, sizes, owner, seed = (run.batch.joined([each]) for each in own)
            graph = _to_bisect(Segments(sizes, len(rows)), _edges(run).among(rows), seed)
            (sides,) = arrays(self._bisected(graph, run, merge, owner))
            moved, found = np.empty_like(places), bounds[at]
            job = partial(kernel.separate, graph.arrays, sides, self.reach, moved, found)
            side_by_side(job, graph.work)
            order[places], bounds[at] = own[0][moved], found
        cell, part = np.nonzero(np.diff(bounds) % level.count[:, None])  # neither empty nor whole
        start, count = level.start[cell] + bounds[cell, part], np.diff(bounds)[cell, part]
        is_separator = part == kernel.SEPARATOR
        return CellRanges(start, count, level.owner[cell], cell, is_separator, count < 0)

    def _bisected(self, graph: CostGraph, run: Run, merge: Coarsener, owner: Tensor) -> Tensor:
        """Return the sides `[N]` of an edge cut, which is refined on each level of a coarsening."""
        every, slack = graph.is_local, _SLACK * graph.is_local.double()
        levels = merge.coarsen(graph, every * _COARSEST, run, owner)
        down = Uncoarsening(run, owner, run.network, self.rounds or 1, self.band, self.band, slack)
        sides = 0 * levels.top.instances.index
        sides = down.revise(levels.top, sides, every, every, math.inf, fresh=True)
        return down.descend(levels, sides, every, math.inf)


def _edges(run: Run) -> Edges:
    assert run.batch.edges is not None
    return run.batch.edges


def _to_bisect(cells: Segments, edges: Edges, seed: Tensor) -> CostGraph:
    half = cells.sizes.double().repeat_interleave(2).unsqueeze(1) / 2
    low, high = half * (1 - _UNEVENNESS), half * (1 + _UNEVENNESS)
    is_local = torch.ones_like(seed, dtype=torch.bool)
    parts = PartBounds(Segments(2 * is_local.long(), len(half)), low, high, ~is_local)
    cost, weight = torch.ones_like(edges.target).float(), torch.ones_like(edges.degree).double()
    return reseeded(CostGraph(cells, edges, cost, weight, None, None, parts, seed, is_local), 0)


def _separator_tree(levels: list[CellRanges], order: np.ndarray, batch: Packed) -> Hierarchy:
    """Return the cells, but none below one that was ordered greedily. Separators have the tag 1."""
    rows, tag, total = [], np.zeros_like(order), 0
    number, is_open = np.arange(len(levels[0].count)), np.ones(1, bool)
    for depth, level in enumerate(levels):
        is_kept = is_open[level.parent]
        parent = number[level.parent] if depth else number
        own = np.stack([0 * parent + depth, parent, level.start, level.count, level.owner])
        rows.append(own[:, is_kept])
        tag[level.places(np.flatnonzero(is_kept & level.is_separator))] = 1
        number, total = total + is_kept.cumsum() - 1, total + int(is_kept.sum())
        is_open = is_kept & ~level.is_greedy
    columns = dict(zip(("level", "parent", "start", "count", "batch"), np.hstack(rows)))
    columns |= {"order": order, "tag": tag, "reach": np.full(len(order), UNCUT, np.int32)}
    return Hierarchy(num_nodes=total, **{name: batch.joined([x]) for name, x in columns.items()})


class Redissect(Resplit):
    """Passes that order subtrees of the elimination tree afresh, and keep each that fills in less.

    A subtree's columns depend on its own order alone. The subtrees shrink from pass to pass, from
    the whole graph to the size of a leaf. `ordered` is the rule's.
    """

    def __init__(self, ordered: Callable[..., Any], *call: Any) -> None:
        super().__init__(*call)
        self.ordered = ordered

    def propose(self, answers: Sequence[np.ndarray], number: int) -> list[np.ndarray]:
        owners = range(len(self.jobs))
        run = self.begin([job.seen for job in self.jobs], owners)
        instances = run.batch.instances
        first, owner, ends = arrays(instances.ptr, instances.index, _edges(run).index)
        old, parent, size, counts = elimination_tree(ends, np.concatenate(answers) + first[owner])
        halvings = np.log2(np.diff(first) / self.settings.leaf_size).clip(0).astype(np.int64) + 1
        is_small = size <= (np.diff(first) >> (number % halvings))[owner]
        roots = np.flatnonzero(is_small & ((parent < 0) | ~is_small[parent]))
        cells = CellRanges.of(roots + 1 - size[roots], size[roots], owner[roots])
        _, new_counts = self.ordered(run, new := old.copy(), cells, True)
        gained = np.append(0, (counts - new_counts[new]).cumsum())
        better = cells.places(np.flatnonzero(gained[roots + 1] >= gained[cells.start]))
        old[better] = new[better]
        self.count(run, owners)
        return np.split(old - first[owner], first[1:-1])
