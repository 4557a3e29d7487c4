"""The elements of several instances, concatenated on one device."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..ops.edges import Edges
from ..ops.segments import Segments
from .elements import Elements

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
        salt: `[B]`, seeds each instance's random features.
    """

    def __init__(self, instances: Sequence[Elements], salt: Tensor, device: torch.device) -> None:
        self.members, self.device, self.salt = instances, device, salt.to(device)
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
