"""The constraints of a run's batch as `PartBounds`, with the weights that they bound."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ...data.constraints import Constraints
from ...data.packed import Packed
from ...ops.cost_graph import PartBounds
from ...ops.segments import Segments


class _Scaled(NamedTuple):
    """`weights` `[n, L]`, and their bounds `[parts, L]`."""

    weights: np.ndarray
    low: np.ndarray
    high: np.ndarray


def bounds_of(batch: Packed, rules: Sequence[Constraints]) -> tuple[PartBounds, Tensor]:
    """Return the bounds, and the vertices' weights `[N, L]`."""
    found = [_scaled(own, seen.budget) for own, seen in zip(rules, batch.members)]
    width = max(own.weights.shape[1] for own in found)
    weights, low, high = (batch.joined([_padded(x, width) for x in own]) for own in zip(*found))
    is_connected = batch.joined([np.array([own.pieces is not None for own in rules])])
    return PartBounds(Segments(batch.budget), low, high, is_connected), weights


def _padded(matrix: np.ndarray, width: int) -> np.ndarray:
    """A load of zeros is within bounds of zero."""
    missing = width - matrix.shape[1]
    return np.pad(matrix, ((0, 0), (0, missing))) if missing else matrix


def _scaled(rules: Constraints, parts: int) -> _Scaled:
    """Several loads get a mean of 1 each, and the mean of them all comes first."""
    loads, (low, high) = rules.loads, (own[:parts].astype(np.float64) for own in rules.bounds)
    if rules.is_filled:
        loads, low, high = _leaving_none_empty(loads, low, high)
    if low.any() or np.isfinite(high).any():
        high = np.minimum(high, loads.sum(0))
    if loads.shape[1] == 1:
        return _Scaled(loads, low, high)
    unit = loads.mean(0) + ~loads.any(0)
    columns = (own / unit for own in (loads, low, high))
    return _Scaled(*(np.hstack([own.mean(1, keepdims=True), own]) for own in columns))


def _leaving_none_empty(
    loads: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A part must hold the least weight. If too few vertices have any, their number is a load."""
    weight, each = loads[:, 0], np.ones((len(low), 1))
    if (weight > 0).sum() >= len(low) and (least := weight[weight > 0].min()) <= high[:, 0].min():
        return loads, np.hstack([low[:, :1].clip(least), low[:, 1:]]), high
    counted = np.hstack([loads, np.ones((len(loads), 1))])
    return counted, np.hstack([low, each]), np.hstack([high, len(loads) * each])
