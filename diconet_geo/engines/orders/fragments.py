"""Paths on their way to a tour or to routes, and the candidate links between their ends."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ...ops.edges import handshakes
from ...ops.neighbours import nearest
from ...ops.segments import Segments, positions_of
from ...ops.shared import hashed, staged
from .distances import Distances

# Cycles given by their links, followed in parallel by pointer jumping.
#
# Node `i` has the ports `2i` and `2i + 1`, and `partner[port]` is the port that it is linked to.


def around(rings: Segments, step: int) -> Tensor:
    """Return `[M]`: the row `step` places on in each row's group, which is closed into a ring."""
    first = rings.spread(rings.ptr[:-1])
    rows = torch.arange(rings.total, device=first.device)
    return first + (rows - first + step) % rings.spread(rings.sizes)


def places(partner: Tensor, rings: Segments) -> Tensor:
    """Return `[N]`: each node's place in its group's one cycle.

    A cycle starts at the group's first node, and leaves it by its even port.
    """
    first = 2 * rings.ptr[:-1]
    # Leaving a node by one port is reached from leaving the node behind its other port.
    behind = partner.view(-1, 2).flip(1).reshape(-1).index_copy_(0, first, first)
    behind.index_copy_(0, first + 1, first + 1)
    steps = torch.ones_like(partner).index_fill_(0, first, 0).index_fill_(0, first + 1, 0)
    for _ in range(int(rings.sizes.max()).bit_length()):
        steps = steps + steps.index_select(0, behind)
        behind = behind.index_select(0, behind)
    return torch.where(behind[::2] % 2 == 0, steps[::2], steps[1::2])


# Paths that are on their way to one tour or to routes, known by their open ends.


#: Points are moved by this share of their instance's size, so that no two distances tie.
_JITTER = 1e-11


@dataclass(frozen=True)
class CostedEnds:
    """What `M` ends have where links are known by their costs, and fragments carry loads.

    Attributes:
        site: `[M]`, each end's number in `distances`.
        load: `[M]`, that of its fragment.
        can_leave, can_enter: `[M]`, whether a link may still start or stop there. Unless legs are
            directed, the two are the same. An end that can do neither is at the depot.
        must_join: `[M]`, whether even a link that saves nothing is on offer.
    """

    distances: Distances
    site: Tensor
    load: Tensor
    can_leave: Tensor
    can_enter: Tensor
    must_join: Tensor

    def __getitem__(self, ends: Tensor) -> "CostedEnds":
        fields = self.site, self.load, self.can_leave, self.can_enter, self.must_join
        return CostedEnds(self.distances, *(each.index_select(0, ends) for each in fields))

    @cached_property
    def owner(self) -> Tensor:
        """`[M]`, each end's instance in `distances`."""
        return self.distances.sites.index[self.site]

    @cached_property
    def capacity(self) -> Tensor:
        return self.distances.capacity[self.owner]

    @cached_property
    def is_directed(self) -> Tensor:
        return self.distances.is_directed[self.owner]

    @cached_property
    def is_open(self) -> Tensor:
        return self.can_leave | self.can_enter

    @cached_property
    def way_home(self) -> Tensor:
        """`[M]`, the cost from each end to site 0."""
        return self.distances.costs(self.site, self.distances.sites.ptr[self.owner])

    @cached_property
    def way_out(self) -> Tensor:
        """`[M]`, the cost from site 0 to each end."""
        if not self.distances.any_directed:
            return self.way_home
        return self.distances.costs(self.distances.sites.ptr[self.owner], self.site)

    def closed(self, is_done: Tensor) -> "CostedEnds":
        """Return the stops, of which those that are done have chosen the depot."""
        return replace(
            self, can_leave=self.can_leave & ~is_done, can_enter=self.can_enter & ~is_done
        )

    def allow(self, a: Tensor, b: Tensor) -> Tensor:
        """Return whether the direction and the capacity allow each link from `a` to `b`."""
        fits = self.load[a] + self.load[b] <= self.capacity[a]
        return fits & self.can_leave[a] & self.can_enter[b]

    def joined(self, ends: Tensor, far: Tensor) -> "CostedEnds":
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
    stops: CostedEnds | None = None

    @classmethod
    def of(cls, points: Tensor, ends: Segments, mate: Tensor, seed: Tensor) -> "Fragments":
        """Return fragments with each instance centred, scaled, and turned by its `seed` `[B]`."""
        points = points - ends.spread(points[ends.ptr[:-1]])
        size = ends.max(points.abs().sum(1))
        x, y = (points / ends.spread(size + (size == 0)).unsqueeze(1)).T
        angle = math.pi * hashed(staged(seed, 1)).double()
        cos, sin = ends.spread(angle.cos()), ends.spread(angle.sin())
        y = y * ends.spread(torch.where(hashed(staged(seed, 2)) < 0, -1, 1))
        key = ends.ranges(seed)
        jitter = torch.stack([hashed(staged(key, stage)) for stage in (3, 4)], 1).double()
        points = torch.stack([cos * x - sin * y, sin * x + cos * y], 1) + _JITTER * jitter
        return cls(ends, torch.arange(ends.total, device=mate.device), points, mate, key)

    @classmethod
    def of_stops(
        cls, stops: CostedEnds, points: Tensor, ends: Segments, mate: Tensor, seed: Tensor
    ) -> "Fragments":
        """Return fragments that are known by their costs. `points` are in the unit ball."""
        key = ends.ranges(seed)
        jitter = torch.stack([hashed(staged(key, 3 + axis)) for axis in range(points.shape[1])], 1)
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


# The candidate links between open ends.


@dataclass(frozen=True)
class Links:
    """`L` links among `M` ends. Each is listed once, and runs from left to right.

    By costs, a link runs from a tail to a head, or else away from site 0.

    Attributes:
        a, b: `[L]`, the left end and the right end.
        instances: the links, grouped by instance.
        scale: `[M]`, each end's mean distance from its nearest ends.
        cost, least: by costs, those of the links `[L]`, and of each end's cheapest `[M]`.
    """

    a: Tensor
    b: Tensor
    instances: Segments
    scale: Tensor
    cost: Tensor | None = None
    least: Tensor | None = None

    @classmethod
    def of(cls, fragments: Fragments, neighbours: int) -> "Links":
        """Link each end to its nearest ones, its mate excepted."""
        points, instance = fragments.points, fragments.ends.index
        distance, other = nearest(points, instance, points, instance, neighbours + 1)
        own, exists = fragments.rows.unsqueeze(1), distance.isfinite()
        is_one_way = distance > distance[:, -1].take(other)
        is_listed = exists & ((own < other) | is_one_way) & (other != fragments.mate.unsqueeze(1))
        at = positions_of(is_listed.view(-1))
        one, other = at // (neighbours + 1), other.take(at)
        x = points[:, 0].contiguous()
        a = one.where(x.index_select(0, one) < x.index_select(0, other), other)
        scale = distance.nan_to_num(posinf=0).sum(1) / (exists.sum(1) - 1).clamp(min=1)
        instances = Segments(torch.searchsorted(one, fragments.ends.ptr).diff(), len(one))
        return cls(a, one + other - a, instances, scale)


# Candidate links by their costs: each open end's cheapest ones that are allowed.


#: Among up to this many open ends, and on any matrix, all pairs are weighed.
_FEW, _LIKE = 64, 24
#: Otherwise each end weighs this many nearest ones for each link that it is to get.
_POOL = 3
#: Pairs weighed at once.
_PAIRS = 1 << 18
#: Equal costs are told apart by this share, so that not all ends point at the same few.
_TIE = 1e-12


def cheapest(fragments: Fragments, neighbours: int) -> tuple[Links, Tensor]:
    """Return the links, and `[M]`: whether an end will never have one, and takes the depot."""
    stops, size = fragments.stops, fragments.ends.total
    assert stops is not None
    scale, least = stops.load.new_zeros(2, size)
    is_final = 2 * stops.load > stops.capacity
    keys, costs = [fragments.mate[:0]], [scale[:0]]
    for own, pool, is_whole in _pools(fragments, stops, _POOL * neighbours):
        a, b, cost = _offers(fragments, stops, own.unsqueeze(1), pool)
        apart = _TIE * ((a + b) * (a - b).abs() % size)
        _, best = (cost + apart * (cost / size + _TIE)).topk(min(neighbours, a.shape[1]), 1, False)
        a, b, cost = (each.gather(1, best) for each in (a, b, cost))
        exists = cost.isfinite()
        scale[own] = cost.nan_to_num(posinf=0).sum(1) / exists.sum(1).clamp(min=1)
        least[own], is_final[own] = cost.amin(1), is_final[own] | is_whole
        at = positions_of(exists.view(-1))
        keys.append((a * size + b).take(at))
        costs.append(cost.take(at))
    key, place = torch.cat(keys).unique(return_inverse=True)
    cost = scale.new_empty(len(key)).index_copy_(0, place, torch.cat(costs))
    a, b = key // size, key % size
    instances = Segments(torch.searchsorted(a, fragments.ends.ptr).diff(), len(a))
    is_final = is_final.index_fill_(0, torch.cat([a, b]), False)
    return Links(a, b, instances, scale, cost, least), is_final


def _pools(
    fragments: Fragments, stops: CostedEnds, near: int
) -> Iterator[tuple[Tensor, Tensor, bool]]:
    """Yield open ends `[Q]`, those that each weighs `[Q, P]`, and whether these are all."""
    at = positions_of(stops.is_open)
    groups = Segments(torch.searchsorted(at, fragments.ends.ptr).diff(), len(at))
    size, first = groups.spread(groups.sizes), groups.spread(groups.ptr[:-1])
    is_few, is_matrix = size <= _FEW, stops.distances.is_matrix[stops.owner[at]]
    # Only groups of like size are padded together.
    bucket = (size // _LIKE).where(is_few, -1)
    for number in bucket[is_few | is_matrix].unique():
        rows = positions_of((bucket == number) & (is_few | is_matrix))
        width = int(size[rows].max())
        column = torch.arange(width, device=at.device)
        for block in rows.split(max(_PAIRS // width, 1)):
            pool = (first[block, None] + column).where(column < size[block, None], block[:, None])
            yield at[block], at[pool], True
    if len(many := at[~is_few & ~is_matrix]):
        points, group = fragments.points[many], fragments.ends.index[many]
        distance, pool = nearest(points, group, points, group, near + 1)
        pool = many[pool].where(distance.isfinite(), many.unsqueeze(1))
        for own, block in zip(many.split(_PAIRS // near), pool.split(_PAIRS // near)):
            yield own, block, False


def _offers(
    fragments: Fragments, stops: CostedEnds, own: Tensor, pool: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the tails, heads and costs of the links between `own` `[Q, 1]` and `pool` `[Q, P]`.

    One that is not allowed costs infinity. With directed legs there are `2P` in a row.
    """
    here, there = stops.way_out[own], stops.way_out[pool]
    is_outward = stops.is_directed[own] | (here < there) | ((here == there) & (own < pool))
    a, b = own.where(is_outward, pool), pool.where(is_outward, own)
    is_offered = (pool != own) & (pool != fragments.mate[own])
    if stops.distances.any_directed:
        a, b = torch.cat([a, b], 1), torch.cat([b, a], 1)
        is_offered = torch.cat([is_offered, is_offered & stops.is_directed[own]], 1)
    cost = stops.distances.costs(stops.site[a], stops.site[b])
    saves = stops.must_join[own] | (cost <= stops.way_home[a] + stops.way_out[b])
    return a, b, cost.where(is_offered & saves & stops.allow(a, b), torch.inf)
