"""The candidate links between open ends, and sums along them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .fragments import Fragments
from .neighbours import nearest
from .reductions import sparse_product
from .segments import Segments, positions_of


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

    def from_ends(self, x: Tensor) -> Tensor:
        """Return `[L, H]`: the first half of `x` `[M, 2H]` at `a`, plus its second half at `b`."""
        return sparse_product(self._by_link, self._by_side, x.view(2 * len(x), -1))

    def to_ends(self, x: Tensor) -> Tensor:
        """Return `[M, 2H]`: the sums of `x` `[L, H]` to the right of each end, and to its left."""
        return sparse_product(self._by_side, self._by_link, x).view(len(self.scale), -1)

    @cached_property
    def _by_link(self) -> tuple[Tensor, Tensor]:
        sides = torch.stack([2 * self.a, 2 * self.b + 1], 1).view(-1).int()
        return sides, torch.arange(0, len(sides) + 1, 2, device=sides.device, dtype=torch.int32)

    @cached_property
    def _by_side(self) -> tuple[Tensor, Tensor]:
        sides = self._by_link[0]
        bounds = Segments(sides.bincount(minlength=2 * len(self.scale)), len(sides)).ptr
        return sides.argsort(stable=True).int() >> 1, bounds.int()
