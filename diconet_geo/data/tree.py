"""`PartitionTree`: the recursion behind one answer, as a NumPy view of its `Hierarchy`."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data

from ..limits import whole_number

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
