"""The last resort of the projection: packing an instance's vertices one by one, heaviest first."""

from collections.abc import Callable, Iterator

import numpy as np

from ...ops.kernels.shared import TINY

#: Chooses a part, given how full each would be with the vertex, and how full it is bound to end.
#: Both are shares of what it may hold, in the load of which it has most.
_Choice = Callable[[np.ndarray, np.ndarray, int], int]
_MOST_VERTICES = 200_000


def packings(
    weights: np.ndarray, labels: np.ndarray, is_free: np.ndarray, high: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield labels for vertices of `weights` `[n, L]`, each further from `labels` than the last."""
    if is_free.sum() <= _MOST_VERTICES:
        for choice in (_staying, _emptiest, _fullest):
            yield _packed(weights, labels.copy(), is_free, high + TINY, choice)


def _packed(
    weights: np.ndarray, labels: np.ndarray, is_free: np.ndarray, high: np.ndarray, choice: _Choice
) -> np.ndarray:
    placed, waiting = np.zeros_like(high), np.zeros_like(high)
    np.add.at(placed, labels[~is_free], weights[~is_free])
    np.add.at(waiting, labels[is_free], weights[is_free])
    rows = np.flatnonzero(is_free)
    for row in rows[np.argsort(-weights[rows].max(1), kind="stable")]:
        waiting[labels[row]] -= weights[row]
        now = placed + weights[row]
        labels[row] = choice((now / high).max(1), ((now + waiting) / high).max(1), labels[row])
        placed[labels[row]] += weights[row]
    return labels


def _staying(now: np.ndarray, later: np.ndarray, own: int) -> int:
    """A vertex stays if it fits. Where it goes instead, lighter ones will make way."""
    if now[own] <= 1:
        return own
    return int(np.where(now <= 1, later, np.inf).argmin() if now.min() <= 1 else now.argmin())


def _emptiest(now: np.ndarray, later: np.ndarray, own: int) -> int:
    return own if now[own] == now.min() else int(now.argmin())


def _fullest(now: np.ndarray, later: np.ndarray, own: int) -> int:
    return int(np.where(now <= 1, now, -now).argmax())
