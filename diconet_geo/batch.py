"""What the networks see of an instance (`Elements`), and several of them on a device (`Packed`)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .nn.edges import Edges
from .nn.segments import Segments

_EXACT_IN_FLOAT64 = 2**53
_SAFE_MAGNITUDE = 2.0**1000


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
    """

    values: np.ndarray
    rows: np.ndarray | None = None
    edge_index: np.ndarray | None = None
    edge_attr: np.ndarray | None = None
    budget: int = 0
    load: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)


class Packed:
    """`B` non-empty instances, concatenated into `N` elements on one device.

    `salt` `[B]` seeds each instance's random features.
    """

    def __init__(self, instances: Sequence[Elements], salt: Tensor, device: torch.device) -> None:
        def tensor(parts: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.concatenate(parts)).to(device)

        sizes = np.array([len(instance) for instance in instances])
        self.device = device
        self.salt = salt.to(device)
        self.instances = Segments(tensor([sizes]), int(sizes.sum()))
        self.budget = tensor([np.array([instance.budget for instance in instances], np.int64)])
        loads = [instance.load for instance in instances if instance.load is not None]
        self.load = tensor(loads) if loads else torch.ones_like(self.instances.index)

        width = max(instance.values.shape[1] for instance in instances)
        values, residuals = zip(*(_as_floats(instance.values, width) for instance in instances))
        self.values = tensor(list(values))
        self.residual: Tensor | None = None
        if any(residual is not None for residual in residuals):
            self.residual = tensor([0 * v if r is None else r for v, r in zip(values, residuals)])

        self.edges: Edges | None = None
        graphs = [each.edge_index for each in instances if each.edge_index is not None]
        if graphs:
            degree = tensor([np.bincount(g[0], minlength=n) for g, n in zip(graphs, sizes)])
            target = tensor([g[1] + first for g, first in zip(graphs, sizes.cumsum() - sizes)])
            attrs = [each.edge_attr for each in instances if each.edge_attr is not None]
            attr = tensor(attrs).float() if attrs else None
            self.edges = Edges(Segments(degree, len(target)), target, attr)

    def local_values(self, elements: Tensor, cells: Segments) -> Tensor:
        """Return float64 `[M, d]` values whose differences within a cell are the input's."""
        values = self.values.index_select(0, elements)
        if self.residual is None:
            return values
        first = cells.ptr[:-1]
        residual = self.residual.index_select(0, elements)
        return (values - cells.spread(values[first])) + (residual - cells.spread(residual[first]))


def _as_floats(values: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return float64 values, and the low bits of integers too long for a float."""
    if values.shape[1] < width:
        values = np.pad(values, ((0, 0), (0, width - values.shape[1])))
    largest = max(values.max(initial=0).item(), -values.min(initial=0).item())
    if values.dtype.kind in "iu" and largest > _EXACT_IN_FLOAT64:
        low = values % 2048
        return (values - low).astype(np.float64), low.astype(np.float64)
    if largest > _SAFE_MAGNITUDE:  # sums over a cell would overflow
        return values * 2.0**-32, None
    return values.astype(np.float64, copy=False), None
