"""The distances between the sites of a batch, and the elements that carry them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch_geometric.data import Data

from ...data.cells import Elements
from ...ops.segments import Segments, positions_of
from .shared import (
    ABOVE,
    ARC,
    CHESSBOARD,
    DOWN,
    EXACT,
    MANHATTAN,
    MATRIX,
    NEAREST,
    WHOLE_WITHIN,
    DistanceArrays,
    Sites,
)

_ORDERS = {MANHATTAN: 1.0, CHESSBOARD: torch.inf}
#: Rows of a matrix that are ranked at once.
_ROWS = 256
#: The nearest sites that are listed for each, itself included.
NEAR = 32


class Distances:
    """The `S` sites of `B` instances, numbered through, on one device.

    Attributes:
        sites: grouped by instance.
        demand: `[S]`.
        capacity, unit, has_depot, is_directed, is_matrix: `[B]`.
    """

    def __init__(self, members: Sequence[Sites], device: torch.device) -> None:
        def joined(parts: Sequence[np.ndarray]) -> Tensor:
            return torch.from_numpy(parts[0] if len(parts) == 1 else np.concatenate(parts)).to(
                device
            )

        def listed(values: list[float]) -> Tensor:
            return joined([np.array(values)])

        self.members, legs = members, [each.legs for each in members]
        self.demand = joined([each.demand for each in members])
        self.sites = Segments(listed([len(each.demand) for each in members]), len(self.demand))
        self.capacity = listed([each.capacity for each in members])
        self.unit = listed([each.unit for each in members])
        self.has_depot = listed([each.has_depot for each in members])
        self.is_directed = listed([each.is_directed for each in legs])
        self.is_matrix = listed([each.norm == MATRIX for each in legs])
        self.any_directed = any(each.is_directed for each in legs)

        # Instances that are measured alike share one table.
        alike: dict[tuple[float, ...], list[int]] = defaultdict(list)
        for number, each in enumerate(legs):
            width = 1 if each.norm == MATRIX else each.table.shape[1]
            alike[width, *each[1:4], each.grain].append(number)
        self._kinds: list[DistanceArrays] = []
        kind, first = np.zeros((2, len(legs)), np.int64)
        for (width, *_), numbers in alike.items():
            tables = [legs[number].table.reshape(-1, int(width)) for number in numbers]
            kind[numbers] = len(self._kinds)
            first[numbers] = np.cumsum([0, *map(len, tables[:-1])])
            self._kinds.append(legs[numbers[0]]._replace(table=joined(tables)))
        spread, size = self.sites.spread, listed([len(each.table) for each in legs])
        own = self.sites.ranges(0 * size)
        self._kind, self._column = spread(joined([kind])), own.minimum(spread(size - 1))
        self._row = spread(joined([first])) + self._column * spread(size.where(self.is_matrix, 1))
        self._is_anywhere = own == spread(size)
        self._to_anywhere = None
        if any(len(each.demand) > len(each.legs.table) for each in members):
            self._to_anywhere = spread(listed([each.to_anywhere for each in legs]))

    def costs(self, a: Tensor, b: Tensor) -> Tensor:
        """Return the float64 cost from each of the sites `a` to `b`, within their instances."""
        shape = torch.broadcast_shapes(a.shape, b.shape)
        a, b = a.expand(shape).reshape(-1), b.expand(shape).reshape(-1)
        if len(self._kinds) == 1:
            found = self._measured(self._kinds[0], a, b)
        else:
            found, kind = self.demand.new_empty(len(a)), self._kind[a]
            for number, legs in enumerate(self._kinds):
                at = positions_of(kind == number)
                found[at] = self._measured(legs, a[at], b[at])
        if self._to_anywhere is not None:
            found = self._to_anywhere[a].where(self._is_anywhere[a] | self._is_anywhere[b], found)
        return found.view(shape)

    def _measured(self, legs: DistanceArrays, a: Tensor, b: Tensor) -> Tensor:
        row = self._row.index_select(0, a)
        if legs.norm == MATRIX:
            return legs.table.view(-1).index_select(0, row + self._column.index_select(0, b))
        way = legs.table.index_select(0, row) - legs.table.index_select(0, self._row[b])
        length = torch.linalg.vector_norm(way, _ORDERS.get(legs.norm, 2.0), dim=1)
        if legs.norm == ARC:
            length = 2 * (length / 2).clamp(max=1).asin()
        length = legs.factor * length
        if legs.rounding == NEAREST:
            return (length + 0.5).floor()
        if legs.rounding in (ABOVE, DOWN):
            return legs.grain * (length + WHOLE_WITHIN + (legs.rounding == ABOVE)).floor()
        return length if legs.rounding == EXACT else length.ceil()


def among(sites: Sites, chosen: np.ndarray) -> Sites:
    """Return a tour through the `chosen` sites alone."""
    legs = sites.legs
    table = legs.table[np.ix_(chosen, chosen) if legs.norm == MATRIX else chosen]
    return Sites(legs._replace(table=table), np.zeros(len(chosen)))


def near_sites(sites: Sites, count: int = NEAR) -> np.ndarray:
    """Return int32 `[S, K]`: each site itself, and then its nearest, but no depot."""
    table, skipped = sites.legs.table, int(sites.has_depot)
    size, count = len(table), min(count, len(table) - skipped)
    near = np.empty((len(sites.demand), count), np.int32)
    if sites.legs.norm == MATRIX:
        for first in range(0, size, _ROWS):
            rows = slice(first, min(first + _ROWS, size))
            both_ways = table[rows, skipped:] + table[skipped:, rows].T
            found = np.argpartition(both_ways, count - 1)[:, :count]
            order = np.take_along_axis(both_ways, found, 1).argsort(kind="stable")
            near[rows] = np.take_along_axis(found, order, 1) + skipped
    else:
        tree, ranks = KDTree(table[skipped:]), list(range(1, count + 1))
        for first in range(0, size, _ROWS**2):
            rows = slice(first, min(first + _ROWS**2, size))
            near[rows] = tree.query(table[rows], ranks)[1] + skipped
    near[size:], own = near[0], np.arange(len(near)).clip(skipped)
    for site in np.flatnonzero(near[:, 0] != own):  # another at the same place came first
        near[site, near[site] == own[site]] = near[site, 0]
    near[:, 0] = own
    return near


# Where a tour starts, and where an open path also stops.


def ends_of(instance: Data) -> tuple[int | None, int | None] | None:
    """Return the first and the last row of an open path, `None` where free; `None` for a tour."""
    if "ends" not in instance:
        return None
    first, last = instance.ends
    return None if first is None else int(first), None if last is None else int(last)


def from_start(instance: Data, cycle: np.ndarray) -> np.ndarray:
    """Return a cycle of rows from row 0, or as a path whose `ends` are neighbours in it."""
    first, last = ends_of(instance) or (0, None)
    cycle = np.roll(cycle, -int(np.argmax(cycle == first)))
    return cycle if last in (None, cycle[-1]) else np.roll(cycle[::-1], 1)


# The elements of a tour or of routes whose links are known by their costs.


#: Above this many elements, routes are first joined in a sweep.
SWEPT = 2000


@dataclass(frozen=True)
class Costed(Elements):
    """Element 0 is the depot, or where the tour starts. `values` lie in the unit ball.

    Attributes:
        sites: the elements and, after them, one more for the free ends of a path, if it has any.
        free_ends: whether a path's start, and whether its end, may be any element. Where one is
            not, it is element 0; a path that must end there is planned backwards.
    """

    sites: Sites = field(kw_only=True)
    free_ends: tuple[bool, bool] = (False, False)

    @property
    def kind(self) -> str:
        return f"swept {id(self)}" if self.is_swept else "costs"

    @property
    def is_swept(self) -> bool:
        """Whether the first merge is a sweep, which takes one instance at a time."""
        return self.sites.has_depot and len(self) > SWEPT

    def sites_of(self, answer: np.ndarray) -> np.ndarray:
        """Return the sites of an answer in order, from site 0."""
        element = np.empty(len(self), np.int64)
        element[self.input_rows] = np.arange(len(self))
        order = element[answer[::-1] if self.free_ends == (True, False) else answer]
        if any(self.free_ends):
            order = np.append(order, len(self))
        return order if self.sites.has_depot else np.roll(order, -int(order.argmin()))

    def answer_of(self, order: np.ndarray) -> np.ndarray:
        """Return the input's rows for sites in `order`."""
        if any(self.free_ends):
            order = np.roll(order, -int(order.argmax()))[1:]
        return self.rows_of(order[::-1] if self.free_ends == (True, False) else order)


def distances_of(members: Sequence[Elements], device: torch.device) -> Distances:
    return Distances([each.sites for each in members if isinstance(each, Costed)], device)
