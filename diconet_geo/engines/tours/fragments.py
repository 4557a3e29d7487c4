"""Paths that are on their way to one tour, known by their open ends."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ...ops.noise import hashed, salted
from ...ops.pointing import handshakes
from ...ops.rings import around
from ...ops.segments import Segments, positions_of

#: Points are moved by this share of their instance's size, so that no two distances tie.
_JITTER = 1e-11


@dataclass
class Fragments:
    """The `M` open ends of the fragments of `B` instances. A lone city is one end with two ports.

    Attributes:
        ends: the ends, grouped by instance.
        city: `[M]`, each end's number when the merge began.
        points: `[M, 2]` float64, within [-1, 1].
        mate: `[M]`, the other end of each end's fragment.
        key: `[M]`, seeds each end's noise.
        pooled: `[F, P]`, each fragment's embedding, once it has one.
    """

    ends: Segments
    city: Tensor
    points: Tensor
    mate: Tensor
    key: Tensor
    pooled: Tensor | None = None

    @classmethod
    def of(cls, points: Tensor, ends: Segments, mate: Tensor, salt: Tensor) -> "Fragments":
        """Return fragments with each instance centred, scaled, and turned by its `salt` `[B]`."""
        points = points - ends.spread(points[ends.ptr[:-1]])
        size = ends.max(points.abs().sum(1))
        x, y = (points / ends.spread(size + (size == 0)).unsqueeze(1)).T
        angle = math.pi * hashed(salted(salt, 1)).double()
        cos, sin = ends.spread(angle.cos()), ends.spread(angle.sin())
        y = y * ends.spread(torch.where(hashed(salted(salt, 2)) < 0, -1, 1))
        key = ends.ranges(salt)
        jitter = torch.stack([hashed(salted(key, stage)) for stage in (3, 4)], 1).double()
        points = torch.stack([cos * x - sin * y, sin * x + cos * y], 1) + _JITTER * jitter
        return cls(ends, torch.arange(ends.total, device=mate.device), points, mate, key)

    @cached_property
    def rows(self) -> Tensor:
        return torch.arange(self.ends.total, device=self.mate.device)

    @cached_property
    def leaders(self) -> Tensor:
        """`[F]`, the first end of each fragment."""
        return positions_of(self.rows <= self.mate)

    @cached_property
    def fragment(self) -> Tensor:
        """`[M]`, each end's fragment."""
        numbers = (self.rows <= self.mate).cumsum(0) - 1
        return numbers.index_select(0, torch.minimum(self.rows, self.mate))

    @cached_property
    def instances(self) -> Segments:
        """The fragments, grouped by instance."""
        return Segments(torch.searchsorted(self.leaders, self.ends.ptr).diff(), len(self.leaders))

    @property
    def is_finished(self) -> bool:
        return self.instances.total == self.instances.count

    def joined(
        self, a: Tensor, b: Tensor, scores: Tensor, turns: int, embedding: Tensor
    ) -> tuple["Fragments", Tensor, Tensor]:
        """Join along the links from the ends `a` to `b`, the best first.

        In each turn, fragments that point at each other are joined. They are joined in twos, so
        no cycle can close. Returns the new fragments, which pool the old ones' `embedding`
        `[F, P]`; each old one's parent `[F]`; and the two ports `[J, 2]` of each join.
        """
        mate, count = self.mate.clone(), self.instances.total
        free = 1 + (mate == self.rows)
        root = torch.arange(count, device=a.device)
        ports: list[Tensor] = []
        for _ in range(turns):
            one, other = root[self.fragment[a]], root[self.fragment[b]]
            live = positions_of((one != other) & (free[a] * free[b] > 0))
            if ports and not len(live):
                break
            a, b, scores, one, other = (each[live] for each in (a, b, scores, one, other))
            made, _ = handshakes(one, other, scores, count, 1)
            ends = torch.stack([a[made], b[made]], 1)
            far = mate[ends]
            mate[far] = far.flip(1)
            free[ends] -= 1
            ports.append(2 * self.city[ends] + free[ends])
            merged = torch.arange(count, device=a.device).index_copy_(0, other[made], one[made])
            root = merged.index_select(0, root)

        kept = positions_of(free)
        mate = ((free > 0).cumsum(0) - 1)[mate[kept]]
        ends_left = Segments(torch.searchsorted(kept, self.ends.ptr).diff(), len(kept))
        coarse = Fragments(ends_left, self.city[kept], self.points[kept], mate, self.key[kept])
        parent = torch.empty_like(root).index_put_((root[self.fragment[kept]],), coarse.fragment)
        parent, size = parent.index_select(0, root), coarse.instances.total
        total = embedding.new_zeros(size, embedding.shape[1]).index_add(0, parent, embedding)
        coarse.pooled = total / parent.bincount(minlength=size).unsqueeze(1)
        return coarse, parent, torch.cat(ports)

    def given_partners(self) -> Tensor:
        """Return the partners `[2M]` before any join: an end's odd port leads to its mate."""
        return torch.stack([2 * self.mate, 2 * self.mate + 1], 1).view(-1)

    def closing_ports(self) -> Tensor:
        """Return `[F, 2]`: the two ports that each fragment has left."""
        first, last = self.leaders, self.mate[self.leaders]
        return torch.stack([2 * self.city[first], 2 * self.city[last] + (first == last)], 1)


def mates(cells: Segments, kept_before: Tensor, kept_after: Tensor) -> Tensor:
    """Return `Fragments.mate` for what is left of a tour when some of its edges are erased.

    Each cell lists the cities that lost an edge, in the order of the tour. The masks `[M]` say
    which edge a city kept, if any; that way leads on to its neighbour in the cell.
    """
    lone = torch.arange(cells.total, device=kept_after.device)
    return around(cells, 1).where(kept_after, around(cells, -1).where(kept_before, lone))
