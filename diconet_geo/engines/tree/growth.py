"""Splitting from the top: the interface of a rule, and the growth of a `Hierarchy` (3.2, 3.3)."""

import inspect
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from ...core.networks import Builder, SplitNetwork, built
from ...core.parts import NO_SPLIT_NETWORK, Rule
from ...core.run import Run
from ...data.cells import Cells
from ...data.hierarchy import UNCUT, Hierarchy
from ...ops.segments import Segments, positions_of, sums_of

# How cells divide.


#: The budget of a child that must not be split again.
LEAF = -1


@dataclass(frozen=True)
class Cut:
    """How `C` cells divide, each into at most `W` children.

    Attributes:
        side: `[M]`, each element's child, `0..W-1`.
        budget: `W` tensors `[C]`: the children's budgets, or `LEAF`.
        tag: `W` numbers or tensors `[C]`, added to the parent's tag. The root's is 0, and a leaf's
            tag is the label of its elements.
    """

    side: Tensor
    budget: list[Tensor]
    tag: list[Tensor | int] | None = None


# Growing a batch's `Hierarchy` from the top, level by level (3.2, 3.3).


class Divider(Protocol):
    """`SplitRule` documents each member."""

    def start(self, roots: Cells, run: Run) -> Tensor: ...
    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor: ...
    def cut(self, cells: Cells, run: Run) -> Cut: ...


@dataclass(frozen=True)
class _Frontier:
    """Cells not yet split. Their elements are `rows` of `source`, which holds the edges.

    `node` `[C]` is each cell's number in the hierarchy.
    """

    source: Cells
    level: int
    rows: Tensor
    segments: Segments
    instance: Tensor
    budget: Tensor
    start: Tensor
    tag: Tensor
    node: Tensor

    def take(self, cells: Tensor, total: int | None = None) -> "_Frontier":
        if len(cells) == self.segments.count:
            return self
        rows, segments = self.segments.take(cells, total)
        per_cell = (self.instance, self.budget, self.start, self.tag, self.node)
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


def grow(rule: Divider, run: Run) -> Hierarchy:
    """Return the trees that `rule` makes of the run's instances."""
    roots, growth = Cells.roots(run.batch), _Growth(rule, run)
    # A level goes through the network in one call, unless it is too large for the cache:
    # then each block of it is finished before the next.
    pending = growth.settle(growth.plant(roots))
    while pending:
        frontier = pending.pop()
        run.limits.enforce("depth", frontier.level + 1)
        cells = frontier.cells()
        pending += growth.settle(growth.children(frontier, cells, rule.cut(cells, run)))
    return growth.hierarchy()


class _Growth:
    """The cells born so far, and the part of the leaf order that is final."""

    COLUMNS = ("level", "parent", "start", "count", "batch")

    def __init__(self, rule: Divider, run: Run) -> None:
        self.rule, self.run = rule, run
        self.order = torch.empty_like(run.batch.instances.index)
        self.tag = torch.empty_like(self.order)
        self.births: list[tuple[Tensor, ...]] = []
        self.nodes = 0

    def plant(self, roots: Cells) -> _Frontier:
        segments, instance = roots.segments, roots.instance
        start, budget = segments.ptr[:-1], self.rule.start(roots, self.run)
        node = self._record(0, instance, start, segments.sizes, instance)
        tag = torch.zeros_like(start)
        return _Frontier(roots, 0, roots.elements, segments, instance, budget, start, tag, node)

    def children(self, parent: _Frontier, cells: Cells, cut: Cut) -> _Frontier:
        """Partition stably. All first children come first: `start` knows their true places."""
        ways, level = len(cut.budget), parent.level + 1
        if ways == 2:
            members = [~cut.side.bool(), cut.side.bool()]
        else:
            members = [cut.side == way for way in range(ways)]
        rows = torch.cat([positions_of(member) for member in members])
        if len(rows) != cells.segments.total:
            raise ValueError(f"a Cut with {ways} budgets needs every side in 0..{ways - 1}")
        sizes = torch.stack([cells.segments.sum(member) for member in members])
        start = (parent.start + sizes.cumsum(0) - sizes).view(-1)
        # An only child is the same cell as its parent.
        born = positions_of(((sizes > 0) & (sizes < cells.segments.sizes)).view(-1))
        sizes, node, instance = (
            sizes.view(-1),
            parent.node.repeat(ways),
            cells.instance.repeat(ways),
        )
        columns = (column.index_select(0, born) for column in (node, start, sizes, instance))
        node.index_copy_(0, born, self._record(level, *columns))
        tag = torch.cat([parent.tag + tag for tag in cut.tag or [0] * ways])
        segments, budget = Segments(sizes, len(rows)), torch.cat(cut.budget)
        return _Frontier(cells, level, rows, segments, instance, budget, start, tag, node)

    def settle(self, frontier: _Frontier) -> list[_Frontier]:
        """Write the leaves into the order, and return the other cells, in blocks."""
        sizes, budget = frontier.segments.sizes, frontier.budget
        divides = self.rule.divides(sizes, budget, self.run) & (budget != LEAF) & (sizes > 0)
        count, total = sums_of(divides, sizes * divides)
        undivided = positions_of(~divides, len(sizes) - count)
        leaves = frontier.take(undivided, frontier.segments.total - total)
        places = leaves.segments.ranges(leaves.start)
        self.order.index_copy_(0, places, leaves.elements())
        self.tag.index_copy_(0, places, leaves.segments.spread(leaves.tag))
        rest = frontier.take(positions_of(divides, count), total)
        return [rest.take(block) for block in rest.segments.blocks() if len(block)]

    def hierarchy(self) -> Hierarchy:
        columns = {name: torch.cat(parts) for name, parts in zip(self.COLUMNS, zip(*self.births))}
        reach = torch.full_like(self.order, UNCUT, dtype=torch.int32)
        return Hierarchy(
            order=self.order, tag=self.tag, reach=reach, num_nodes=self.nodes, **columns
        )

    def _record(self, level: int, parent: Tensor, *columns: Tensor) -> Tensor:
        """Add cells, given their other `COLUMNS`, and return their numbers."""
        self.births.append((torch.full_like(parent, level), parent, *columns))
        self.nodes += len(parent)
        return torch.arange(self.nodes - len(parent), self.nodes, device=parent.device)


# The interface of a rule that splits from the top.


class SplitRule(Rule):
    """Turns the split network's scores into children."""

    #: Scores per element that the network gives; 0 if the rule needs no network.
    outputs = 1

    def inputs(self, cells: Cells, run: Run) -> Tensor:
        """Return the network's input `[M, F]` for the first scoring of `cells`."""
        return run.task.features(cells)

    def start(self, roots: Cells, run: Run) -> Tensor:
        """Return the roots' budgets `[B]`."""
        return roots.budget

    def divides(self, sizes: Tensor, budget: Tensor, run: Run) -> Tensor:
        """Return `[C]`: which cells are split again. Empty and `LEAF` cells never are."""
        return sizes > 0

    @abstractmethod
    def cut(self, cells: Cells, run: Run) -> Cut:
        """Score the elements, as often as needed, and divide every cell."""

    def build_network(self, builder: Builder | None, probe: Cells, run: Run) -> nn.Module | None:
        if not self.outputs:
            if builder is not None:
                raise ValueError(NO_SPLIT_NETWORK)
            return None
        x = self.inputs(probe, run)
        if x.dim() != 2 or len(x) != probe.segments.total or x.dtype != torch.float32:
            raise ValueError(
                f"{run.task.name}.features must return float32 of shape [elements, F], "
                f"found {x.dtype} of shape {list(x.shape)} for {probe.segments.total} elements"
            )
        if builder is not None:
            return built(builder, x.shape[1])
        edge_channels = None if probe.edges is None else probe.edges.channels
        width, layers = self.settings.width, self.settings.layers
        return SplitNetwork(x.shape[1], width, layers, edge_channels, self.outputs)

    def build_hierarchy(self, run: Run, merge: Any) -> Hierarchy:
        return grow(self, run)

    def embed_elements(self, roots: Cells, run: Run, merge: Any) -> Tensor:
        """Return the split network's view of each element: its `embed`, or else its scores."""
        if run.network is None:
            return super().embed_elements(roots, run, merge)
        x, embed = self.inputs(roots, run), getattr(run.network, "embed", None)
        return (
            embed(x, *run.structure(roots))
            if inspect.ismethod(embed)
            else run.score(x, roots, self.outputs).view(len(x), -1)
        )

    def scores_at(self, roots: Cells, run: Run) -> Tensor | None:
        return (
            None if run.network is None else run.score(self.inputs(roots, run), roots, self.outputs)
        )
