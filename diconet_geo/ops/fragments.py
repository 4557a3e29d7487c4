"""Paths that are on their way to one tour or to routes, known by their open ends."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from .legs import Atlas
from .noise import hashed, salted
from .pointing import handshakes
from .rings import around
from .segments import Segments, positions_of

#: Points are moved by this share of their instance's size, so that no two distances tie.
_JITTER = 1e-11


@dataclass(frozen=True)
class Stops:
    """What `M` ends have where links are known by their costs, and fragments carry loads.

    Attributes:
        site: `[M]`, each end's number in `atlas`.
        load: `[M]`, that of its fragment.
        can_leave, can_enter: `[M]`, whether a link may still start or stop there. Unless legs are
            directed, the two are the same. An end that can do neither is at the depot.
        must_join: `[M]`, whether even a link that saves nothing is on offer.
    """

    atlas: Atlas
    site: Tensor
    load: Tensor
    can_leave: Tensor
    can_enter: Tensor
    must_join: Tensor

    def __getitem__(self, ends: Tensor) -> "Stops":
        fields = self.site, self.load, self.can_leave, self.can_enter, self.must_join
        return Stops(self.atlas, *(each.index_select(0, ends) for each in fields))

    @cached_property
    def owner(self) -> Tensor:
        """`[M]`, each end's instance in `atlas`."""
        return self.atlas.sites.index[self.site]

    @cached_property
    def capacity(self) -> Tensor:
        return self.atlas.capacity[self.owner]

    @cached_property
    def is_directed(self) -> Tensor:
        return self.atlas.is_directed[self.owner]

    @cached_property
    def is_open(self) -> Tensor:
        return self.can_leave | self.can_enter

    @cached_property
    def way_home(self) -> Tensor:
        """`[M]`, the cost from each end to site 0."""
        return self.atlas.costs(self.site, self.atlas.sites.ptr[self.owner])

    @cached_property
    def way_out(self) -> Tensor:
        """`[M]`, the cost from site 0 to each end."""
        if not self.atlas.any_directed:
            return self.way_home
        return self.atlas.costs(self.atlas.sites.ptr[self.owner], self.site)

    def closed(self, is_done: Tensor) -> "Stops":
        """Return the stops, of which those that are done have chosen the depot."""
        return replace(
            self, can_leave=self.can_leave & ~is_done, can_enter=self.can_enter & ~is_done
        )

    def allow(self, a: Tensor, b: Tensor) -> Tensor:
        """Return whether the direction and the capacity allow each link from `a` to `b`."""
        fits = self.load[a] + self.load[b] <= self.capacity[a]
        return fits & self.can_leave[a] & self.can_enter[b]

    def joined(self, ends: Tensor, far: Tensor) -> "Stops":
        """Return the stops after joins `[J, 2]`, whose fragments' other ends are `far`."""
        load = self.load.index_put((far,), self.load[ends].sum(1, keepdim=True).expand_as(far))
        a, b = ends.T
        can_leave = self.can_leave.index_put((a,), ~self.is_directed[a])
        can_enter = self.can_enter.index_put((b,), ~self.is_directed[b])
        return replace(self, load=load, can_leave=can_leave, can_enter=can_enter)


@dataclass
class Fragments:
    """The `M` open ends of the fragments of `B` instances. A lone city is one end with two ports.

    Attributes:
        ends: the ends, grouped by instance.
        city: `[M]`, each end's number when the merge began.
        points: `[M, d]` float64, within [-1, 1]. With `stops` they serve only to find near ends.
        mate: `[M]`, the other end of each end's fragment.
        key: `[M]`, seeds each end's noise.
        pooled: `[F, P]`, each fragment's embedding, once it has one.
        stops: `None` in a plane.
    """

    ends: Segments
    city: Tensor
    points: Tensor
    mate: Tensor
    key: Tensor
    pooled: Tensor | None = None
    stops: Stops | None = None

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

    @classmethod
    def of_stops(
        cls, stops: Stops, points: Tensor, ends: Segments, mate: Tensor, salt: Tensor
    ) -> "Fragments":
        """Return fragments that are known by their costs. `points` are in the unit ball."""
        key = ends.ranges(salt)
        jitter = torch.stack([hashed(salted(key, 3 + axis)) for axis in range(points.shape[1])], 1)
        city = torch.arange(ends.total, device=mate.device)
        return cls(ends, city, points + _JITTER * jitter.double(), mate, key, stops=stops)

    @cached_property
    def partner(self) -> Tensor:
        """`[M]`: each end's mate if that is still open, and else the end itself."""
        if self.stops is None:
            return self.mate
        return self.mate.where(self.stops.is_open[self.mate], self.rows)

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
        mate, count, stops = self.mate.clone(), self.instances.total, self.stops
        free = 1 + (mate == self.rows)
        root = torch.arange(count, device=a.device)
        ports: list[Tensor] = []
        for _ in range(turns):
            one, other = root[self.fragment[a]], root[self.fragment[b]]
            is_live = (one != other) & (free[a] * free[b] > 0)
            live = positions_of(is_live if stops is None else is_live & stops.allow(a, b))
            if ports and not len(live):
                break
            a, b, scores, one, other = (each[live] for each in (a, b, scores, one, other))
            made, _ = handshakes(one, other, scores, count, 1)
            ends = torch.stack([a[made], b[made]], 1)
            far = mate[ends]
            mate[far] = far.flip(1)
            free[ends] -= 1
            stops = stops and stops.joined(ends, far)
            ports.append(2 * self.city[ends] + free[ends])
            merged = torch.arange(count, device=a.device).index_copy_(0, other[made], one[made])
            root = merged.index_select(0, root)

        kept = positions_of(free)
        mate = ((free > 0).cumsum(0) - 1)[mate[kept]]
        ends_left = Segments(torch.searchsorted(kept, self.ends.ptr).diff(), len(kept))
        coarse = Fragments(ends_left, self.city[kept], self.points[kept], mate, self.key[kept])
        coarse.stops = stops and stops[kept]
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
