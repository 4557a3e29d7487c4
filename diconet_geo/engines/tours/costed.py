"""The elements of a tour or of routes whose links are known by their costs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from ...data.elements import Elements
from ...ops.kernels.shared_tours import Sites
from ...ops.legs import Atlas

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


def atlas_of(members: Sequence[Elements], device: torch.device) -> Atlas:
    return Atlas([each.sites for each in members if isinstance(each, Costed)], device)
