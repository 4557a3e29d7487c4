"""The single instances of a batch's `Hierarchy`, as trees and as hierarchies of their own."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from ..ops.segments import Segments
from .elements import Elements
from .hierarchy import Hierarchy, between
from .tree import UNCUT, PartitionTree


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


def _leaf_edges(hierarchy: Hierarchy, instance: Data) -> tuple[Tensor, Tensor]:
    leaf = hierarchy.row.new_full((instance.num_nodes,), -1)
    leaf[hierarchy.row] = hierarchy.leaf
    ends, weight = leaf[instance.edge_index], instance.edge_weight
    weight = torch.ones_like(ends[0], dtype=torch.float64) if weight is None else weight
    inside = (ends >= 0).all(0)
    return between(ends[:, inside], weight[inside], hierarchy.num_nodes)
