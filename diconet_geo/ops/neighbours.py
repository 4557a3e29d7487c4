"""Exact nearest neighbours within groups of points, with no n-by-n matrix."""

import torch
from scipy.spatial import KDTree
from torch import Tensor

from .segments import Segments, positions_of

#: Points lie within [-1, 1], so two of one group are nearer than this, in up to three dimensions.
_REACH = 4.0
#: Points searched for at once by the tensor version, which bounds its memory.
_QUERIES = 1 << 17
#: Distances held at once where all pairs are compared.
_DISTANCES = 1 << 22


def nearest(
    points: Tensor, group: Tensor, queries: Tensor, asker: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Return the distances and rows `[Q, count]` of the `points` nearest to each of `queries`.

    Both are float64 within [-1, 1]. A query sees the points whose `group` `[M]` is its `asker`
    `[Q]`. Where those are too few, the distance is infinite and the row means nothing.
    """
    points, queries = _apart(points, group), _apart(queries, asker)
    search = _search_on_host if points.device.type == "cpu" else search_with_tensors
    distance, rows = search(points, queries, count)
    return distance, rows.clamp_(max=len(points) - 1)


def nearest_others(
    points: Tensor, groups: Segments, searched: Tensor, count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return rows, their `count` nearest others in their group, and the distances; each `[P]`.

    Only the groups `searched` are. All their pairs are compared, which suits any dimension.
    """
    bucket, found = groups.sizes[searched].double().log2().ceil(), []
    for level in bucket.unique():  # only groups of like size are padded together
        members = searched[bucket == level]
        sizes = groups.sizes[members].unsqueeze(1)
        column = torch.arange(width := int(sizes.max()), device=members.device)
        real = column < sizes
        ids = groups.ptr[members].unsqueeze(1) + column * real
        padded = points[ids]
        for rows in column.split(max(1, _DISTANCES // ids.numel())):
            distance = torch.cdist(padded[:, rows], padded)
            distance.masked_fill_(~real.unsqueeze(1) | (rows.unsqueeze(1) == column), torch.inf)
            distance, near = distance.topk(min(count, width - 1), largest=False)
            kept = positions_of(((distance != torch.inf) & real[:, rows, None]).view(-1))
            own, other = ids[:, rows, None].expand_as(near), ids[:, :1, None] + near
            found.append([each.take(kept) for each in (own, other, distance)])
    own, other, distance = map(torch.cat, zip(*found))
    return own, other, distance


def _apart(points: Tensor, group: Tensor) -> Tensor:
    """Return the points with one more coordinate, which puts other groups out of reach."""
    return torch.cat([points, 2 * _REACH * group.unsqueeze(1).double()], 1)


def _search_on_host(points: Tensor, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
    tree = KDTree(points.numpy(), leafsize=16, balanced_tree=False, compact_nodes=False)
    distance, rows = tree.query(queries.numpy(), count, distance_upper_bound=_REACH)
    return torch.from_numpy(distance).view(-1, count), torch.from_numpy(rows).view(-1, count).long()


def search_with_tensors(points: Tensor, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Search a k-d tree that is built and descended level by level, for all queries at once."""
    tree = _Boxes(points, count)
    distances, rows = zip(*(tree.search(block, count) for block in queries.split(_QUERIES)))
    return torch.cat(distances), torch.cat(rows)


class _Boxes:
    """A balanced k-d tree with `least` points or more in each leaf, unless there are fewer in all.

    Box `b` of a level has the children `2b` and `2b + 1`. `order` lists the points by leaf.
    """

    def __init__(self, points: Tensor, least: int) -> None:
        self.points, self.order = points, torch.arange(len(points), device=points.device)
        self.leaves = Segments(self.order.new_tensor([len(points)]), len(points))
        self.levels: list[tuple[Tensor, Tensor]] = []
        low, high = self.leaves.min(points), self.leaves.max(points)
        while len(points) // (2 * self.leaves.count) >= least:
            axis = self.leaves.spread((high - low).argmax(1, keepdim=True))
            ranked = self.points.gather(1, axis).view(-1).argsort()
            ranked = ranked[self.leaves.index[ranked].argsort(stable=True)]
            self.points, self.order = self.points[ranked], self.order[ranked]
            half = self.leaves.sizes // 2
            self.leaves = Segments(torch.stack([half, self.leaves.sizes - half], 1).view(-1))
            low, high = self.leaves.min(self.points), self.leaves.max(self.points)
            self.levels.append((low, high))

    def search(self, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """One near leaf bounds each query's radius; then every leaf within it is searched."""
        every = torch.arange(len(queries), device=queries.device)
        box = torch.zeros_like(every)
        for level in self.levels:
            box = 2 * box + _gaps(queries, box, *level).argmin(1)
        radius = self._best(queries, every, box, count)[0][:, -1].clamp(max=_REACH)
        query, box = every, torch.zeros_like(every)
        for level in self.levels:
            near = positions_of(
                (_gaps(queries[query], box, *level) <= radius[query, None]).view(-1)
            )
            query, box = query[near // 2], 2 * box[near // 2] + near % 2
        return self._best(queries, query, box, count)

    def _best(
        self, queries: Tensor, query: Tensor, leaf: Tensor, count: int
    ) -> tuple[Tensor, Tensor]:
        """Return the nearest points of each query among the leaves that it is paired with."""
        rows, pairs = self.leaves.take(leaf)
        query = pairs.spread(query)
        distance = (self.points[rows] - queries[query]).norm(dim=1)
        ranked = distance.argsort()
        ranked = ranked[query[ranked].argsort(stable=True)]
        found = Segments.of(query.contiguous(), len(queries))
        slots = found.ptr[:-1, None] + torch.arange(count, device=rows.device)
        ranked = torch.cat([ranked, ranked.new_zeros(count)])[slots]
        is_missing = (slots >= found.ptr[1:, None]) | (distance[ranked] > _REACH)
        return distance[ranked].masked_fill(is_missing, torch.inf), self.order[rows[ranked]]


def _gaps(queries: Tensor, box: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Return `[Q, 2]`: each query's distance from the two children of its `box`."""
    children, queries = torch.stack([2 * box, 2 * box + 1], 1), queries.unsqueeze(1)
    return (queries - queries.clamp(low[children], high[children])).norm(dim=2)
