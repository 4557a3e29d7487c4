"""The cells of one level of the tree, across all instances of a batch."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import torch
from torch import Tensor

from ..ops.edges import Edges
from ..ops.noise import hashed, salted
from ..ops.segments import Segments, positions_of
from .packed import Packed
from .scaling import center, mean_scaled

#: Columns of values handled at once on a CPU. A copy of all of them would leave the cache.
COLUMNS = 32


@dataclass(frozen=True)
class Cells:
    """`C` cells holding `M` elements.

    Attributes:
        elements: `[M]` numbers in the batch, grouped by cell.
        instance: `[C]`, the instance that each cell belongs to.
        budget: `[C]`, each cell's remaining capacity or number of parts.
        edges: the edges within cells, between positions `0..M-1`; `None` for a set.
    """

    batch: Packed
    level: int
    elements: Tensor
    segments: Segments
    instance: Tensor
    budget: Tensor
    edges: Edges | None

    @classmethod
    def roots(cls, batch: Packed) -> "Cells":
        """Return one cell per instance."""
        segments = batch.instances
        elements = torch.arange(segments.total, device=batch.device)
        instance = torch.arange(segments.count, device=batch.device)
        return cls(batch, 0, elements, segments, instance, batch.budget, batch.edges)

    @cached_property
    def values(self) -> Tensor:
        """`[M, d]` float64."""
        return self.batch.local_values(self.elements, self.segments)

    @cached_property
    def centered(self) -> Tensor:
        """`[M, d]` float64: `values` minus the cell's mean."""
        return center(self.values, self.segments)

    @property
    def is_wide(self) -> bool:
        """Whether `centered_blocks` yields several blocks."""
        return self.batch.values.shape[1] > COLUMNS and self.batch.device.type == "cpu"

    def centered_blocks(self) -> Iterator[Tensor]:
        """Yield `centered`, some columns at a time."""
        if not self.is_wide:
            yield self.centered
            return
        for first in range(0, self.batch.values.shape[1], COLUMNS):
            columns = slice(first, first + COLUMNS)
            values = self.batch.local_values(self.elements, self.segments, columns)
            yield center(values, self.segments)

    @cached_property
    def squares(self) -> Tensor:
        """`[M]` float64: the squared distance from the cell's mean."""
        return reduce(torch.add, (torch.einsum("md,md->m", x, x) for x in self.centered_blocks()))

    @cached_property
    def normalized(self) -> Tensor:
        """`[M, d]` float64: `centered`, each column over its mean magnitude in the cell."""
        return mean_scaled(self.centered, self.segments)

    @cached_property
    def isotropic(self) -> Tensor:
        """`[M, d]` float32: `centered`, over the cell's root mean square distance."""
        radius = self.segments.mean(self.squares).sqrt().unsqueeze(1)
        radius = self.segments.spread(radius + (radius == 0))
        x = radius.new_empty(len(radius), self.batch.values.shape[1], dtype=torch.float32)
        first = 0
        for block in self.centered_blocks():
            x[:, first : first + block.shape[1]] = block / radius
            first += block.shape[1]
        return x

    @cached_property
    def load(self) -> Tensor:
        """`[M]` int64: how much of the budget each element can take up."""
        return self.batch.load.index_select(0, self.elements)

    def noise(self) -> Tensor:
        """Return `[M]` numbers in [-1, 1), fixed by the seed, the level and the element's row."""
        origin = self.batch.instances.ptr[self.instance]
        salt = salted(self.batch.salt[self.instance], self.level)
        return hashed(self.elements + self.segments.spread(salt - origin))

    def subset(self, rows: Tensor) -> "Cells":
        """Return the cells cut down to the ascending positions `rows`, without empty ones."""
        sizes = torch.searchsorted(rows, self.segments.ptr).diff()
        kept = positions_of(sizes)
        return Cells(
            self.batch,
            self.level,
            self.elements.index_select(0, rows),
            Segments(sizes.index_select(0, kept), len(rows)),
            self.instance.index_select(0, kept),
            self.budget.index_select(0, kept),
            self.edges and self.edges.among(rows),
        )
