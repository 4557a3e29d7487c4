"""The partition trees of a batch, grown level by level (3.2, 3.3) and stored in O(N)."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .cells import Cells
from .rule import LEAF, Cut, SplitRule
from .run import Run
from .segments import Segments, positions_of

#: The cut level of a position inside a leaf.
UNCUT = torch.iinfo(torch.int32).max


@dataclass(frozen=True)
class Level:
    """The `C` cells born at one level: where each starts in the order, and its instance.

    `middle` is where the right child starts; for a leaf it is `N`, the end of the order.
    """

    number: int
    start: Tensor
    middle: Tensor
    instance: Tensor


@dataclass(frozen=True)
class _Frontier:
    """Cells not yet split. Their elements are `rows` of `source`, which holds the edges."""

    source: Cells
    level: int
    rows: Tensor
    segments: Segments
    instance: Tensor
    budget: Tensor
    start: Tensor
    tag: Tensor

    def take(self, cells: Tensor) -> "_Frontier":
        if len(cells) == self.segments.count:
            return self
        rows, segments = self.segments.take(cells)
        per_cell = (self.instance, self.budget, self.start, self.tag)
        return _Frontier(
            self.source,
            self.level,
            self.rows.index_select(0, rows),
            segments,
            *(column.index_select(0, cells) for column in per_cell),
        )

    def elements(self) -> Tensor:
        return self.source.elements.index_select(0, self.rows)

    def cells(self) -> Cells:
        edges = self.source.edges and self.source.edges.among(self.rows, self.segments.index)
        batch, elements = self.source.batch, self.elements()
        return Cells(batch, self.level, elements, self.segments, self.instance, self.budget, edges)


class Forest:
    """One tree per instance: a permutation of the `N` elements, each cell a range of it.

    Attributes:
        order: `[N]`, the elements in leaf order.
        cut: `[N + 1]`, the level from which a cell starts at each position, or `UNCUT`.
        tag: `[N]`, the tag of the leaf at each position.
        reach: `[N]`, per element, the level nearest the root whose merge kept it, or `UNCUT`.
    """

    def __init__(self, rule: SplitRule, run: Run) -> None:
        roots = Cells.roots(run.batch)
        self.instances = roots.segments
        self.order = torch.empty_like(roots.elements)
        self.tag = torch.empty_like(self.order)
        self.reach = torch.full_like(self.order, UNCUT, dtype=torch.int32)
        self.cut = self.reach.new_full((len(self.order) + 1,), UNCUT)
        self.cut[self.instances.ptr] = 0

        start, budget = self.instances.ptr[:-1], rule.start(roots, run)
        frontier = _Frontier(
            roots, 0, roots.elements, roots.segments, roots.instance, budget, start, 0 * start
        )
        # A level goes through the network in one call, unless it is too large for the cache:
        # then each block of it is finished before the next.
        pending = self._settle(frontier, rule, run)
        while pending:
            frontier = pending.pop()
            run.limits.enforce("depth", frontier.level + 1)
            cells = frontier.cells()
            pending += self._settle(
                self._children(frontier, cells, rule.cut(cells, run)), rule, run
            )

    def leaves(self) -> tuple[Segments, Segments]:
        """Return the positions grouped by leaf, and the leaves grouped by instance."""
        bounds = positions_of(self.cut != UNCUT)
        counts = torch.searchsorted(bounds, self.instances.ptr).diff()
        return Segments(bounds.diff(), len(self.order)), Segments(counts, len(bounds) - 1)

    def levels(self) -> Iterator[Level]:
        """Yield the levels of a binary forest, from the deepest up to the roots."""
        bounds = positions_of(self.cut != UNCUT)
        cut = self.cut[bounds]
        for number in range(int(cut.max()), -1, -1):
            kept = positions_of(cut <= number)
            born = positions_of(torch.maximum(cut[kept[:-1]], cut[kept[1:]]) == number)
            first = kept[born]
            middle = torch.where(cut[first + 1] > number, bounds[first + 1], len(self.order))
            yield Level(number, bounds[first], middle, self.instances.index[bounds[first]])
            bounds, cut = bounds[kept], cut[kept]

    def _children(self, parent: _Frontier, cells: Cells, cut: Cut) -> _Frontier:
        """Partition stably. All first children come first: `start` knows their true places."""
        ways = len(cut.budget)
        members = [~cut.side, cut.side] if ways == 2 else [cut.side == way for way in range(ways)]
        sizes = torch.stack([cells.segments.sum(member) for member in members])
        before = sizes.cumsum(0) - sizes
        start = parent.start + before
        self.cut[start[(sizes > 0) & (before > 0)]] = parent.level + 1
        return _Frontier(
            cells,
            parent.level + 1,
            torch.cat([positions_of(member) for member in members]),
            Segments(sizes.view(-1), cells.segments.total),
            parent.instance.repeat(ways),
            torch.cat(cut.budget),
            start.view(-1),
            torch.cat([parent.tag + tag for tag in cut.tag or [0] * ways]),
        )

    def _settle(self, frontier: _Frontier, rule: SplitRule, run: Run) -> list[_Frontier]:
        """Write the leaves into the order, and return the other cells, in blocks."""
        sizes, budget = frontier.segments.sizes, frontier.budget
        divides = rule.divides(sizes, budget, run) & (budget != LEAF) & (sizes > 0)
        leaves = frontier.take(positions_of(~divides))
        places = leaves.segments.ranges(leaves.start)
        self.order.index_copy_(0, places, leaves.elements())
        self.tag.index_copy_(0, places, leaves.segments.spread(leaves.tag))
        rest = frontier.take(positions_of(divides))
        return [rest.take(block) for block in rest.segments.blocks() if len(block)]
