"""Graphs as sparse matrices, and pointing along their links."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import torch
from torch import Tensor

from .dispatch import arrays, runs_kernels
from .segments import BLOCK, Segments, positions_of, sparse_product

# The edges inside the cells of one level, as a sparse symmetric matrix.


@dataclass(frozen=True)
class Edges:
    """Each edge in both directions, grouped by source: `target` `[E]`, `attr` `[E, A]`."""

    by_source: Segments
    target: Tensor
    attr: Tensor | None = None

    @property
    def degree(self) -> Tensor:
        return self.by_source.sizes

    @property
    def index(self) -> Tensor:
        """PyG's `edge_index`, `[2, E]`."""
        return torch.stack([self.by_source.index, self.target])

    @property
    def channels(self) -> int:
        """The number of attributes of an edge."""
        return 0 if self.attr is None else self.attr.shape[1]

    def sum(self, x: Tensor, weight: Tensor | None = None) -> Tensor:
        """Return the sum of `x` `[M, F]` over each element's neighbours: `[M, F]`."""
        if weight is not None and weight.requires_grad:
            return _WeightedSum.apply(self, x, weight)
        matrix = self.target, self.by_source.ptr, None if weight is None else weight.contiguous()
        return sparse_product(matrix, matrix, x)

    def products(self, ours: Tensor, theirs: Tensor) -> Tensor:
        """Return `[E]`: the dot product of `ours` at each edge's source and `theirs` at its end."""
        ends = zip(self.by_source.index.split(BLOCK), self.target.split(BLOCK))
        rows = ((ours.index_select(0, u), theirs.index_select(0, v)) for u, v in ends)
        return torch.cat(
            [(first * second) @ first.new_ones(first.shape[1]) for first, second in rows]
        )

    def mean(self, x: Tensor, weight: Tensor | None = None) -> Tensor:
        """Return `sum` over the degree; zero for an element with no neighbour."""
        return self.sum(x, weight) / self.by_source.divisor

    def neighbors(self, rows: Tensor) -> Tensor:
        """Return the neighbours of `rows`, with repeats."""
        return self.target.index_select(0, self.by_source.take(rows)[0])

    def among(self, rows: Tensor, cell: Tensor | None = None) -> "Edges":
        """Return the edges between `rows`, renumbered; with `cell` `[K]`, only those in a cell."""
        if runs_kernels(rows):
            from . import graph_kernels as kernel

            inputs = arrays(
                self.by_source.ptr, self.target, rows, rows[:0] if cell is None else cell
            )
            degree, target, numbers = map(torch.from_numpy, kernel.among(*inputs))
        else:
            degree, target, numbers = self._among(rows, cell)
        attr = None if self.attr is None else self.attr.index_select(0, numbers)
        return Edges(Segments(degree, len(target)), target, attr)

    def _among(self, rows: Tensor, cell: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        renumber = torch.full_like(self.degree, -1)
        renumber.index_copy_(0, rows, torch.arange(rows.shape[0], device=rows.device))
        leaving, by_source = self.by_source.take(rows)
        target = renumber.index_select(0, self.target.index_select(0, leaving))
        inside = target >= 0
        if cell is not None:
            inside &= cell.index_select(0, target.clamp(min=0)) == by_source.spread(cell)
        kept = positions_of(inside)
        degree = torch.searchsorted(kept, by_source.ptr).diff()
        return degree, target.index_select(0, kept), leaving.index_select(0, kept)

    def cut(self, labels: Tensor, weight: Tensor) -> Tensor:
        """Return float64 `[M]`: the `weight` `[E]` of each element's edges to other `labels`."""
        if runs_kernels(weight):
            from . import graph_kernels as kernel

            inputs = arrays(self.by_source.ptr, self.target, weight, labels)
            return torch.from_numpy(kernel.cut(*inputs))
        is_cut = self.by_source.spread(labels) != labels.index_select(0, self.target)
        return self.by_source.sum((weight * is_cut).double())

    def components(self) -> Tensor:
        """Return `[M]`: the first row of each row's connected component."""
        return components(self.by_source.index, self.target, len(self.degree))

    def pieces(self, labels: Tensor) -> Tensor:
        """Return `components`, of the edges whose ends have the same label."""
        if runs_kernels(labels):
            from . import graph_kernels as kernel

            inputs = arrays(self.by_source.ptr, self.target, labels)
            return torch.from_numpy(kernel.pieces(*inputs)).long()
        inner = positions_of(self.by_source.spread(labels) == labels.index_select(0, self.target))
        return components(self.by_source.index[inner], self.target[inner], len(labels))


class _WeightedSum(torch.autograd.Function):
    """`Edges.sum`, with a gradient for the weights too. They are the same in both directions."""

    @staticmethod
    def forward(ctx: Any, edges: Edges, x: Tensor, weight: Tensor) -> Tensor:
        ctx.inputs = edges, x.detach(), weight.detach()
        return edges.sum(*ctx.inputs[1:])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, Tensor, Tensor]:
        (edges, x, weight), (grad,) = ctx.inputs, grads
        return None, edges.sum(grad, weight), edges.products(grad, x)


def components(source: Tensor, target: Tensor, size: int) -> Tensor:
    """Return `[size]`: the first row of each row's component, given both directions of edges."""
    root = torch.arange(size, device=target.device)
    while len(source):
        # Each tree hangs itself below its least neighbour, and is flattened again.
        root.scatter_reduce_(0, source, target, "amin")
        while not torch.equal(higher := root.index_select(0, root), root):
            root = higher.index_select(0, higher)
        source, target = root.index_select(0, source), root.index_select(0, target)
        apart = positions_of(source != target)
        source, target = source.index_select(0, apart), target.index_select(0, apart)
    return root


# Pointing in parallel: each node points along its best link, and mutual choices are joined.


_LINK_BITS = 32
_NO_LINK = torch.iinfo(torch.int64).min


def handshakes(
    a: Tensor, b: Tensor, scores: Tensor, nodes: int, rounds: int | None = None
) -> tuple[Tensor, Tensor]:
    """Return links that share no node, out of the `L` links between `a` and `b`.

    In each round the nodes still free point along their best link to another free one; by
    default until no link is left. Also returns `[nodes]`, the link that each pointed along at
    first, or -1.
    """
    bits = scores.detach().float().view(torch.int32)
    monotone = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).long()
    keys = (monotone << _LINK_BITS) + torch.arange(len(a), device=a.device)
    is_free, joined = torch.ones(nodes, dtype=torch.bool, device=a.device), []
    for turn in count() if rounds is None else range(rounds):
        if turn:
            open_links = positions_of(is_free.index_select(0, a) & is_free.index_select(0, b))
            if not len(open_links):
                break
            a, b, keys = (each.index_select(0, open_links) for each in (a, b, keys))
        best = keys.new_full((nodes,), _NO_LINK)
        best.scatter_reduce_(0, a, keys, "amax").scatter_reduce_(0, b, keys, "amax")
        if not turn:
            favourite = torch.where(best == _NO_LINK, -1, best & (2**_LINK_BITS - 1))
        wanted = positions_of(best.index_select(0, a) == keys)
        mutual = wanted[best[b[wanted]] == keys[wanted]]
        is_free.index_fill_(0, a[mutual], False).index_fill_(0, b[mutual], False)
        joined.append(keys[mutual] & (2**_LINK_BITS - 1))
    return torch.cat(joined), favourite
