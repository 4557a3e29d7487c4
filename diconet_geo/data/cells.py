"""What the networks see: an instance's elements, a packed batch, and the cells of a level."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..ops.edges import Edges
from ..ops.segments import Segments, positions_of
from ..ops.shared import hashed, staged
from .constraints import Constraints
from .groups import GroupTerms, NetList

# What the networks see of one instance.


#: A cost as a sum: `[E]`, paid once when an edge's ends differ, and `[n, parts]` or `None`.
Costs = tuple[np.ndarray, np.ndarray | None]


@dataclass(frozen=True)
class Advice:
    """What the guide tells the kernels about an instance of `m` elements.

    Attributes:
        beliefs: `[m, K]`, the chance of each label; `None` where there are too many labels.
        keys: `[m, d]`; subtrees whose means lie far apart are slow to join.
        affinity: `[E]`, a factor on each edge's claim to be contracted.
    """

    beliefs: np.ndarray | None
    keys: np.ndarray | None
    affinity: np.ndarray | None


@dataclass(frozen=True)
class Elements:
    """The `m` elements of one instance that take part in the recursion.

    Attributes:
        values: `[m, d]` floats or 64-bit integers.
        rows: `[m]`, the input row of each element; `None` if all rows take part, in order.
        edge_index: `[2, E]`, both directions, sorted by source.
        edge_attr: `[E, A]`.
        budget: what the split rule shares out: a capacity, or a number of parts.
        load: `[m]` int64, how much of the budget each element can take up.
        mass: `[m]` float64, how much each element counts when a subtree is pooled; 1 if `None`.
        constraints: those of a partition into `budget` parts.
        costs: gives the terms to minimise, for multilevel labelling.
        element_of: `[n]`, the element that stands for each row, if an answer lists repeats too.
        is_path: for tours: whether the answer is an open path from the first element to the last.
        groups: gives the groups of a partition that has them.
        unpenalised: gives the instance with groups in place of the penalties in its costs, if any.
        nets: a hypergraph's. With `counts_parts`, a net is paid for each of its parts but one.
        previous: `[m]`, the labels of a partition that is to be kept as far as that pays, or -1.
        advice: the guide's, if the model has one.
    """

    values: np.ndarray
    rows: np.ndarray | None = None
    edge_index: np.ndarray | None = None
    edge_attr: np.ndarray | None = None
    budget: int = 0
    load: np.ndarray | None = None
    mass: np.ndarray | None = None
    constraints: Constraints | None = None
    costs: Callable[[], Costs] | None = None
    element_of: np.ndarray | None = None
    is_path: bool = False
    groups: Callable[[], GroupTerms] | None = None
    unpenalised: "Callable[[], Elements | None] | None" = None
    nets: NetList | None = None
    counts_parts: bool = False
    previous: np.ndarray | None = None
    advice: Advice | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def kind(self) -> str:
        """Instances of different kinds are not solved in one run."""
        return "values"

    @property
    def input_rows(self) -> np.ndarray:
        """`[m]` int64: `rows`, spelt out."""
        return np.arange(len(self), dtype=np.int64) if self.rows is None else self.rows

    def rows_of(self, listed: np.ndarray) -> np.ndarray:
        """Return the input's rows for the `listed` elements; with `element_of`, all are listed."""
        if self.element_of is None:
            return listed if self.rows is None else self.rows[listed]
        place = np.empty_like(listed)
        place[listed] = np.arange(len(listed))
        return place[self.element_of].argsort(kind="stable")

    def elements_of(self, answer: np.ndarray) -> np.ndarray:
        """Return the elements in the order in which `answer`, a list of all rows, names them."""
        element = np.full(len(answer), -1)
        element[self.input_rows] = np.arange(len(self))
        listed = element[answer]
        return listed[listed >= 0]


# The elements of several instances, concatenated on one device.


_EXACT_IN_FLOAT64 = 2**53
#: A 64-bit integer less its remainder by this is exact in float64.
_LOW_BITS = 2**11
#: Sums of larger values would overflow, so they are scaled by `_SHRINK`.
_SAFE_MAGNITUDE = 2.0**1000
_SHRINK = 2.0**-32


class Packed:
    """`B` non-empty instances, concatenated into `N` elements on one device.

    Attributes:
        members: the instances as they were given.
        instances: the elements, grouped by instance.
        seed: `[B]`, seeds each instance's random features.
    """

    def __init__(self, instances: Sequence[Elements], seed: Tensor, device: torch.device) -> None:
        self.members, self.device, self.seed = instances, device, seed.to(device)
        sizes = np.array([len(instance) for instance in instances], np.int64)
        self.instances = Segments(self.joined([sizes]), int(sizes.sum()))
        self.budget = self.joined([np.array([each.budget for each in instances], np.int64)])
        loads = [instance.load for instance in instances if instance.load is not None]
        self.load = self.joined(loads).long() if loads else torch.ones_like(self.instances.index)

        width = max(instance.values.shape[1] for instance in instances)
        values, residuals = zip(*(_as_floats(instance.values, width) for instance in instances))
        is_alone = len(values) == 1 and values[0].flags.carray  # then a copy can be saved
        self.values = torch.from_numpy(values[0]).to(device) if is_alone else self.joined(values)
        self.residual: Tensor | None = None
        if any(residual is not None for residual in residuals):
            pairs = zip(values, residuals)
            self.residual = self.joined([0 * high if low is None else low for high, low in pairs])
        self.edges = self._edges(sizes)

    def joined(self, parts: Sequence[np.ndarray]) -> Tensor:
        """Return one array per instance as one tensor on the device."""
        return torch.from_numpy(np.concatenate(parts)).to(self.device)

    @cached_property
    def rows(self) -> Tensor:
        """`[N]`: each element's row in its own input."""
        return self.joined([each.input_rows for each in self.members])

    @cached_property
    def mass(self) -> Tensor | None:
        """`[N]` float64, or `None` if all elements count alike."""
        if all(each.mass is None for each in self.members):
            return None
        return self.joined([np.ones(len(e)) if e.mass is None else e.mass for e in self.members])

    def advised(self, name: str) -> Tensor | None:
        """Return a member of the instances' `Advice`, if all have it. Labels are padded with 0."""
        found = [each.advice and getattr(each.advice, name) for each in self.members]
        if any(each is None for each in found):
            return None
        own: list[Any] = found
        width = max(each.shape[-1] for each in own)
        is_even = own[0].ndim == 1 or all(each.shape[1] == width for each in own)
        return self.joined(
            own if is_even else [np.pad(x, ((0, 0), (0, width - x.shape[1]))) for x in own]
        )

    def local_values(
        self, elements: Tensor, cells: Segments, columns: slice = slice(None)
    ) -> Tensor:
        """Return float64 `[M, d]` values whose differences within a cell are the input's."""
        values = self.values[:, columns].index_select(0, elements)
        if self.residual is None:
            return values
        first = cells.ptr[:-1]
        residual = self.residual[:, columns].index_select(0, elements)
        return (values - cells.spread(values[first])) + (residual - cells.spread(residual[first]))

    def _edges(self, sizes: np.ndarray) -> Edges | None:
        graphs = [each.edge_index for each in self.members if each.edge_index is not None]
        if not graphs:
            return None
        firsts = sizes.cumsum() - sizes
        degree = self.joined([np.bincount(g[0], minlength=n) for g, n in zip(graphs, sizes)])
        if len(graphs) == 1 and graphs[0].flags.carray:  # then a copy can be saved
            target = torch.from_numpy(graphs[0][1]).to(self.device)
        else:
            target = self.joined([graph[1] + first for graph, first in zip(graphs, firsts)])
        attrs = [each.edge_attr for each in self.members if each.edge_attr is not None]
        attr = self.joined(attrs).float() if attrs else None
        return Edges(Segments(degree.long(), len(target)), target.long(), attr)


def _as_floats(values: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return float64 values, and the low bits of integers too long for a float."""
    if values.shape[1] < width:
        values = np.pad(values, ((0, 0), (0, width - values.shape[1])))
    largest = max(values.max(initial=0).item(), -values.min(initial=0).item())
    if values.dtype.kind in "iu" and largest > _EXACT_IN_FLOAT64:
        low = values % _LOW_BITS
        return (values - low).astype(np.float64), low.astype(np.float64)
    if largest > _SAFE_MAGNITUDE:
        return values * _SHRINK, None
    return values.astype(np.float64, copy=False), None


# Centring and scaling within groups.


def center(x: Tensor, segments: Segments) -> Tensor:
    """Return `x` `[M, d]` minus its group's mean; exactly zero in a group of equal rows."""
    if x.shape[1] == 1:  # torch's 1-D kernels are several times faster
        x = x.view(-1)
    x = x - segments.spread(x.index_select(0, segments.ptr[:-1]))
    return (x - segments.spread(segments.mean(x))).view(len(x), -1)


def mean_scaled(x: Tensor, segments: Segments) -> Tensor:
    """Return `x` `[M, d]` with each column divided by its mean magnitude in the group."""
    shape = x.shape
    if shape[1] == 1:
        x = x.view(-1)
    scale = segments.mean(x.abs())
    return (x / segments.spread(scale + (scale == 0))).view(shape)


# The cells of one level of the tree, across all instances of a batch.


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
        seed = staged(self.batch.seed[self.instance], self.level)
        return hashed(self.elements + self.segments.spread(seed - origin))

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
