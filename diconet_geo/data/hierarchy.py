"""The partition trees of a batch as one PyG `Data`, and of one instance as NumPy arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import coalesce

from ..limits import whole_number
from ..ops.segments import Segments, positions_of, sparse_product
from .cells import Elements

# `PartitionTree`: the recursion behind one answer, as a NumPy view of its `Hierarchy`.


#: Stands for no level: at a position where no cell starts, or a row that no merge kept.
UNCUT = torch.iinfo(torch.int32).max


@dataclass(frozen=True, eq=False)
class PartitionTree:
    """The tree of one instance of `size` rows, stored as one permutation.

    Rows that take no part in the recursion (a repeated point, an item that never fits) are in no
    cell. The other `m` rows are described by:

    Attributes:
        order: `[m]`, the rows in leaf order; every cell is a range of it.
        cut: `[m]`, the level from which a cell starts at each position of `order`.
        reach: `[m]`, the level nearest the root whose pointer kept the row at each position.
    """

    size: int
    order: np.ndarray
    cut: np.ndarray
    reach: np.ndarray

    @property
    def depth(self) -> int:
        """The level of the deepest leaf; the root's is 0."""
        return int(self.cut.max(initial=0, where=self.cut != UNCUT))

    def labels(self, level: int) -> np.ndarray:
        """Return `[size]`: each row's cell at `level`, from 0 left to right, or -1 for none."""
        labels = np.full(self.size, -1, np.int64)
        starts_cell = self.cut <= min(whole_number("level", level, 0), UNCUT - 1)
        labels[self.order] = starts_cell.cumsum(dtype=np.int64) - 1
        return labels

    def survivors(self, level: int) -> np.ndarray:
        """Return the rows that the pointer merges of `level` kept, in leaf order."""
        return self.order[self.reach <= whole_number("level", level, 0)]

    def under(self, labels: np.ndarray) -> "PartitionTree":
        """Return the tree with the parts `labels` `[size]` as level 1, and its cells within them.

        Its own levels that have no more cells than there are parts are left out.
        """
        ranked = labels[self.order].argsort(kind="stable")
        order = self.order[ranked]
        starts_part = np.append(True, np.diff(labels[order]) != 0)
        cells = np.bincount(self.cut[self.cut != UNCUT]).cumsum()
        first = int(cells.searchsorted(starts_part.sum(), "right"))
        cut, level = np.where(starts_part, 1, UNCUT).astype(np.int32), 1 + (starts_part.sum() > 1)
        for own in range(first, self.depth + 1):
            is_new = (np.diff((self.cut <= own).cumsum()[ranked]) != 0) & (cut[1:] == UNCUT)
            cut[1:][is_new], level = level, level + is_new.any()
        cut[0] = 0
        return PartitionTree(self.size, order, cut, self.reach[ranked])

    def to_data(self) -> Data:
        """Return a PyG graph of the cells, level by level, with edges from parent to child.

        Each cell has a `level`, and holds the rows `order[start : start + count]`.
        """
        bounds = np.append(np.flatnonzero(self.cut != UNCUT), len(self.cut))
        cut = np.append(self.cut, 0)[bounds]
        nodes, edges, total = [], [np.zeros((2, 0), np.int64)], 0
        above, cells = bounds[:1], np.zeros(1, np.int64)
        for level in range(self.depth + 1):
            edge, ends = bounds[cut <= level], cut[cut <= level]
            born = np.maximum(ends[:-1], ends[1:]) == level
            start = edge[:-1][born]
            nodes.append(np.stack([np.full_like(start, level), start, np.diff(edge)[born]]))
            # A cell may wait for several levels before it divides.
            cells = cells[np.searchsorted(above, edge[:-1], side="right") - 1]
            numbers = total + np.arange(len(start), dtype=np.int64)
            if level:
                edges.append(np.stack([cells[born], numbers]))
            cells[born] = numbers
            total, above = total + len(start), edge[:-1]
        levels, starts, counts = torch.from_numpy(np.hstack(nodes))
        return Data(
            edge_index=torch.from_numpy(np.hstack(edges)),
            num_nodes=total,
            level=levels,
            start=starts,
            count=counts,
            order=torch.from_numpy(self.order.copy()),
        )

    def to_networkx(self) -> nx.DiGraph:
        """Return the cells as a tree rooted at 0; each has its `level`, `size` and `rows`."""
        data, tree = self.to_data(), nx.DiGraph()
        cells = zip(data.level.tolist(), data.start.tolist(), data["count"].tolist())
        for cell, (level, start, count) in enumerate(cells):
            tree.add_node(cell, level=level, size=count, rows=self.order[start : start + count])
        tree.add_edges_from(data.edge_index.T.tolist())
        return tree


# `Hierarchy`: every level of every instance's partition tree, as one PyG `Data`.


#: Up to this mean depth, adding up each cell's members has a cheaper gradient than running sums.
_SHALLOW = 16


class Hierarchy(Data):
    """Partition trees over `N` elements. The `C` cells are the nodes of this `Data`.

    Every cell is a range of one permutation of the elements, so memory is O(N + C + E).

    Attributes:
        level: `[C]`, 0 for a root.
        parent: `[C]`; a root is its own parent.
        start, count: `[C]`; a cell holds the elements `order[start : start + count]`.
        x: `[C, H]`, each cell's pooled embedding.
        order: `[N]`, the elements in leaf order.
        tag: `[N]`, the tag of the leaf at each position of `order`.
        reach: `[N]`, per element, the level nearest the root whose merge kept it, or `UNCUT`.
        row: `[N]`, each element's row in its own input. A repeated point is no element.
        edge_index, edge_weight: for graphs, the edges between leaves, which give every level's.
        batch: `[C]`, each cell's instance, if there are several.

    While the engine runs, `row`, the edges and often `x` are absent: no merge reads them.
    """

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "parent":
            return self.num_nodes
        if key in ("start", "order"):
            return len(self.order)
        return super().__inc__(key, value, *args, **kwargs)

    @property
    def depth(self) -> int:
        """The level of the deepest leaf."""
        return int(self.level.max()) if self.num_nodes else 0

    @property
    def roots(self) -> Tensor:
        """`[B]`, the root of each instance."""
        return positions_of(self.level == 0)

    @property
    def instances(self) -> Segments:
        """The elements, grouped by instance."""
        return Segments(self.count[self.roots], len(self.order))

    @property
    def leaf(self) -> Tensor:
        """`[N]`, each element's leaf."""
        leaves = self.frontier(self.depth)
        return leaves[self._cluster(leaves)]

    def frontier(self, level: int | None = None, *, ratio: float | None = None) -> Tensor:
        """Return the cells of `level` and the leaves above it, left to right: a partition.

        With `ratio`, each instance gives its level that has about so many cells for each element.
        """
        if (level is None) == (ratio is None):
            raise TypeError("give either a level or ratio=")
        most = whole_number("level", level, 0) if ratio is None else self._levels_at(ratio)
        reached = self.level <= most
        divided = self.parent[positions_of(reached & (self.level > 0))]
        cells = positions_of(reached.index_fill(0, divided, False))
        return cells[self.start[cells].argsort(stable=True)]

    def cluster(self, level: int | None = None, *, ratio: float | None = None) -> Tensor:
        """Return `[N]`: each element's node in `at_level`, as PyG's pooling takes it."""
        return self._cluster(self.frontier(level, ratio=ratio))

    def at_level(self, level: int | None = None, *, ratio: float | None = None) -> Data:
        """Return the `frontier` as a graph, with `x`, `count`, `cell` and any `batch`.

        An edge's weight is the total weight of the input's edges between its two cells.
        """
        cells = self.frontier(level, ratio=ratio)
        data = Data(cell=cells, count=self.count[cells], num_nodes=len(cells))
        for name in ("x", "batch"):
            if name in self:
                data[name] = self[name].index_select(0, cells)
        if "edge_index" in self:
            node_at = Segments(data.count, len(self.order)).index
            ends = node_at[self.start[self.edge_index]]
            data.edge_index, data.edge_weight = between(ends, self.edge_weight, len(cells))
        return data

    def leaves(self) -> tuple[Segments, Segments]:
        """Return the positions of `order` grouped by leaf, and the leaves grouped by instance."""
        bounds = positions_of(self.cuts() != UNCUT)
        counts = torch.searchsorted(bounds, self.instances.ptr).diff()
        return Segments(bounds.diff(), len(self.order)), Segments(counts, len(bounds) - 1)

    def cuts(self) -> Tensor:
        """Return int32 `[N + 1]`: the level from which a cell starts at each position."""
        cuts = self.order.new_full((len(self.order) + 1,), UNCUT, dtype=torch.int32)
        cuts[-1] = 0
        return cuts.scatter_reduce_(0, self.start, self.level.int(), "amin")

    def upwards(self, among: Tensor | None = None) -> Iterator[tuple[int, Tensor]]:
        """Yield each level's number and its own cells, left to right, from the deepest up.

        `among` `[C]` is a mask of the cells to take.
        """
        key = self.level * len(self.order) + self.start
        ranked = key.argsort(stable=True)
        ranked = ranked if among is None else ranked[among[ranked]]
        numbers, counts = self.level[ranked].unique_consecutive(return_counts=True)
        yield from reversed(list(zip(numbers.tolist(), ranked.split(counts.tolist()))))

    def pooled(self, embedding: Tensor) -> Tensor:
        """Return `[C, H]`: each cell's mean of its elements' `embedding` `[N, H]`."""
        if embedding.requires_grad and int(self.count.sum()) <= _SHALLOW * len(self.order):
            cells = Segments(self.count)
            members = self.order.index_select(0, cells.ranges(self.start))
            ranked, order = members.sort(stable=True)
            transposed = cells.index.index_select(0, order), Segments.of(ranked, len(embedding)).ptr
            return (
                sparse_product((members, cells.ptr), transposed, embedding.float()) / cells.divisor
            )
        running = torch.constant_pad_nd(embedding[self.order].double().cumsum(0), (0, 0, 1, 0))
        total = running[self.start + self.count] - running[self.start]
        return (total / self.count.unsqueeze(1)).float()

    def _levels_at(self, ratio: float) -> Tensor:
        """Return `[C]`: the level of each cell's instance whose size is nearest to `ratio`."""
        if isinstance(ratio, bool) or not (isinstance(ratio, Real) and 0 < float(ratio) <= 1):
            raise ValueError(f"ratio must be a number above 0 and at most 1, found {ratio!r}")
        roots, depth = self.roots, self.depth
        owner = torch.searchsorted(self.start[roots], self.start, right=True) - 1
        # Each cell adds one to its level, and its first child takes its parent's away.
        added = ((self.start != self.start[self.parent]) | (self.level == 0)).double()
        cells = added.new_zeros(len(roots) * (depth + 1))
        cells = cells.index_add_(0, owner * (depth + 1) + self.level, added).view(-1, depth + 1)
        return (cells.cumsum(1) / (ratio * self.count[roots, None])).log().abs().argmin(1)[owner]

    def _cluster(self, cells: Tensor) -> Tensor:
        node_at = Segments(self.count[cells], len(self.order)).index
        return torch.empty_like(self.order).scatter_(0, self.order, node_at)


def between(ends: Tensor, weight: Tensor, nodes: int) -> tuple[Tensor, Tensor]:
    """Return the edges `ends` `[2, E]` without self-loops, parallel ones added up."""
    kept = positions_of(ends[0] != ends[1])
    return coalesce(ends[:, kept], weight[kept], nodes)


# The single instances of a batch's `Hierarchy`, as trees and as hierarchies of their own.


class Members:
    """A finished hierarchy, on the CPU. Nothing is built for an instance until it is asked for."""

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.whole = hierarchy.detach().cpu()
        self.bounds = self.whole.instances.ptr.tolist()
        self._order, self._cuts = self.whole.order.numpy(), self.whole.cuts().numpy()
        self._reach = self.whole.reach.numpy()

    def tree(self, number: int, seen: Elements, instance: Data) -> PartitionTree:
        """Return the tree of instance `number`, in terms of its input's rows."""
        span = slice(*self.bounds[number : number + 2])
        order = self._order[span]
        cuts, reach, local = self._cuts[span], self._reach[order], order - span.start
        if seen.rows is None:
            return PartitionTree(len(seen), local, cuts, reach)
        return PartitionTree(instance.num_nodes, seen.rows[local].astype(np.int64), cuts, reach)

    def hierarchy(self, number: int, seen: Elements, instance: Data) -> Hierarchy:
        """Return the hierarchy of instance `number`, its cells by level and left to right."""
        whole, span = self.whole, slice(*self.bounds[number : number + 2])
        ranked, place, bounds = self._ranking
        cells = ranked[bounds[number] : bounds[number + 1]]
        own = Hierarchy(
            level=whole.level[cells],
            parent=place[whole.parent[cells]] - bounds[number],
            start=whole.start[cells] - span.start,
            count=whole.count[cells],
            order=whole.order[span] - span.start,
            tag=whole.tag[span].clone(),
            reach=whole.reach[span].clone(),
            row=torch.from_numpy(seen.input_rows.astype(np.int64)),
            num_nodes=len(cells),
        )
        if "x" in whole:
            own.x = whole.x[cells]
        if seen.edge_index is not None:
            own.edge_index, own.edge_weight = _leaf_edges(own, instance)
        return own

    @cached_property
    def _ranking(self) -> tuple[Tensor, Tensor, list[int]]:
        """The cells by instance, level and start; each one's place in that; instances' bounds."""
        whole = self.whole
        ranked = torch.cat([cells for _, cells in reversed(list(whole.upwards()))])
        ranked = ranked[whole.batch[ranked].argsort(stable=True)]
        return ranked, ranked.argsort(), Segments(whole.batch.bincount()).ptr.tolist()


def empty_hierarchy(channels: int, graph: bool) -> Hierarchy:
    """Return the hierarchy of an instance with no elements."""
    none = torch.from_numpy(np.zeros(0, np.int64))
    lists = dict.fromkeys(("level", "parent", "start", "count", "order", "tag", "row"), none)
    own = Hierarchy(x=none.float().view(0, channels), reach=none.int(), num_nodes=0, **lists)
    if graph:
        own.edge_index, own.edge_weight = none.view(2, 0), none.double()
    return own


def undivided(size: int) -> Hierarchy:
    """Return a batch of one tree, whose root is a leaf of `size` elements."""
    order = torch.arange(size, device="cpu")
    root = {name: order.new_zeros(1) for name in ("level", "parent", "start", "batch")}
    reach = torch.full_like(order, UNCUT, dtype=torch.int32)
    count = order.new_tensor([size])
    return Hierarchy(count=count, order=order, tag=0 * order, reach=reach, num_nodes=1, **root)


def of_tree(tree: PartitionTree, labels: np.ndarray) -> Hierarchy:
    """Return a batch of one tree, in which every row takes part and is tagged with its label."""
    cells = tree.to_data()
    above, below = cells.edge_index
    reach = np.empty_like(tree.reach)
    reach[tree.order] = tree.reach
    return Hierarchy(
        level=cells.level,
        parent=torch.zeros_like(cells.level).index_copy_(0, below, above),
        start=cells.start,
        count=cells["count"],
        batch=torch.zeros_like(cells.level),
        order=cells.order,
        tag=torch.from_numpy(labels[tree.order]),
        reach=torch.from_numpy(reach),
        num_nodes=cells.num_nodes,
    )


def _leaf_edges(hierarchy: Hierarchy, instance: Data) -> tuple[Tensor, Tensor]:
    leaf = hierarchy.row.new_full((instance.num_nodes,), -1)
    leaf[hierarchy.row] = hierarchy.leaf
    ends, weight = leaf[instance.edge_index], instance.edge_weight
    weight = torch.ones_like(ends[0], dtype=torch.float64) if weight is None else weight
    inside = (ends >= 0).all(0)
    return between(ends[:, inside], weight[inside], hierarchy.num_nodes)
