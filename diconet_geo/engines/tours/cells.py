"""The cells of a pass: sets of cities among which the tour's edges are erased."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...ops.neighbours import nearest
from ...ops.noise import hashed, salted
from ...ops.rings import around
from ...ops.segments import Segments, positions_of

#: The cell of a city that keeps its edges.
NO_CELL = -1
#: An edge is ranked by its length less this many local spacings, times a random factor whose
#: logarithm is at most `_SHUFFLE`.
_USUAL_LENGTH, _SHUFFLE = 0.5, 1.0
#: Neighbouring stops share most of their cities, so this many times too many are looked up.
_OVERLAP = 8
#: In a small instance, corridors may take this many cities whatever their share.
_FEWEST_IN_CORRIDORS = 40


@dataclass(frozen=True)
class Tours:
    """The `N` cities of some tours, numbered along them.

    Attributes:
        cities: grouped by tour.
        points: `[N, 2]` float64, within [-1, 1].
        spacing: `[N]`, each city's mean distance from its nearest ones.
        salt: `[B]`, seeds the pass.
    """

    cities: Segments
    points: Tensor
    spacing: Tensor
    salt: Tensor


@dataclass(frozen=True)
class Patches:
    """Cells that cover the instance: the cities nearest to every `size`-th city of the tour."""

    size: int

    def __call__(self, tours: Tours) -> Tensor:
        """Return each city's cell `[N]`."""
        cities, points = tours.cities, tours.points
        centres = Segments((cities.sizes // self.size).clamp(min=1))
        phase = centres.spread((hashed(salted(tours.salt, 5)).double() + 1) / 2)
        along = (centres.ranges(0 * centres.sizes) + phase) / centres.spread(centres.sizes)
        at = centres.spread(cities.ptr[:-1]) + (along * centres.spread(cities.sizes)).long()
        return nearest(points[at], centres.index, points, cities.index, 1)[1].view(-1)


@dataclass(frozen=True)
class Corridors:
    """Cells along the edges that are longest for their place, which a merge's last joins leave.

    Attributes:
        width: the cities taken at each stop along an edge. With 1, only its two ends are.
        share: of the cities, how many are taken in all.
        region: the corridors that start in one patch of this size are one cell, so that long
            edges can trade their ends.
    """

    width: int
    share: float
    region: int = 1500

    def __call__(self, tours: Tours) -> Tensor:
        """Return each city's cell `[N]`, or `NO_CELL`."""
        cities = tours.cities
        room = (self.share * cities.sizes).clamp(min=_FEWEST_IN_CORRIDORS)
        edges, stops, at = self._stops(tours, _OVERLAP * room)
        asker = stops.spread(cities.index[edges])
        distance, near = nearest(tours.points, cities.index, at, asker, self.width)
        found = positions_of(distance.isfinite().view(-1))
        # A city goes to the first corridor that wants it.
        corridor = torch.full_like(cities.index, len(edges))
        corridor.scatter_reduce_(0, near.take(found), stops.index[found // self.width], "amin")
        sizes = corridor.bincount(minlength=len(edges) + 1)[:-1]
        by_tour = Segments.of(cities.index[edges], cities.count)
        is_surplus = by_tour.cumsum(sizes) - sizes >= by_tour.spread(room)
        cell = Patches(self.region)(tours)[edges].masked_fill(is_surplus, NO_CELL)
        return torch.cat([cell, cell.new_full((1,), NO_CELL)])[corridor]

    def _stops(self, tours: Tours, most: Tensor) -> tuple[Tensor, Segments, Tensor]:
        """Return the longest edges by their first cities, their stops, and the stops' points.

        The stops are about one spacing apart, and take `most` `[B]` cities.
        """
        cities, points, following = tours.cities, tours.points, around(tours.cities, 1)
        way = points[following] - points
        length, spacing = torch.hypot(*way.T), (tours.spacing + tours.spacing[following]) / 2
        factor = (_SHUFFLE * hashed(salted(cities.ranges(tours.salt), 6))).exp()
        unit = cities.spread(cities.max(length)).clamp(min=torch.finfo(length.dtype).tiny)
        edges = cities.descending((length - _USUAL_LENGTH * spacing) / unit * factor)
        across = cities.spread(cities.sizes.double().sqrt()) * (self.width > 1)
        counts = (length / spacing).nan_to_num().minimum(across).long()[edges] + 2
        taken = positions_of((cities.cumsum(counts) - counts) * self.width < cities.spread(most))
        edges, stops = edges[taken], Segments(counts[taken])
        along = stops.ranges(0 * edges).double() / stops.spread(stops.sizes - 1)
        return edges, stops, stops.spread(points[edges]) + along[:, None] * stops.spread(way[edges])


Neighbourhood = Patches | Corridors
