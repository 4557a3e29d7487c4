"""`Hierarchy`: every level of every instance's partition tree, as one PyG `Data`."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import coalesce

from ..limits import whole_number
from ..ops.segments import Segments, positions_of
from .tree import UNCUT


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

    def frontier(self, level: int) -> Tensor:
        """Return the cells of `level` and the leaves above it, left to right: a partition."""
        reached = self.level <= whole_number("level", level, 0)
        divided = self.parent[positions_of(reached & (self.level > 0))]
        cells = positions_of(reached.index_fill(0, divided, False))
        return cells[self.start[cells].argsort(stable=True)]

    def cluster(self, level: int) -> Tensor:
        """Return `[N]`: each element's node in `at_level(level)`, as PyG's pooling takes it."""
        return self._cluster(self.frontier(level))

    def at_level(self, level: int) -> Data:
        """Return `frontier(level)` as a graph, with `x`, `count`, `cell` and any `batch`.

        An edge's weight is the total weight of the input's edges between its two cells.
        """
        cells = self.frontier(level)
        data = Data(cell=cells, count=self.count[cells], num_nodes=len(cells))
        for name in ("x", "batch"):
            if name in self:
                data[name] = self[name][cells]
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
        running = torch.constant_pad_nd(embedding[self.order].double().cumsum(0), (0, 0, 1, 0))
        total = running[self.start + self.count] - running[self.start]
        return (total / self.count.unsqueeze(1)).float()

    def _cluster(self, cells: Tensor) -> Tensor:
        node_at = Segments(self.count[cells], len(self.order)).index
        return torch.empty_like(self.order).scatter_(0, self.order, node_at)


def between(ends: Tensor, weight: Tensor, nodes: int) -> tuple[Tensor, Tensor]:
    """Return the edges `ends` `[2, E]` without self-loops, parallel ones added up."""
    kept = positions_of(ends[0] != ends[1])
    return coalesce(ends[:, kept], weight[kept], nodes)
