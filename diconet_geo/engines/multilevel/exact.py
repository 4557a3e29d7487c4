"""The exact answer for an instance that is small enough to enumerate.

Every term of the cost belongs to one part. So the best labelling of a set of vertices with j parts
is the best subset for part j, together with the best labelling of the rest.
"""

from functools import cache

import numpy as np

from ...data.constraints import FREE
from ...data.elements import Elements
from ...data.part_options import ROUNDING

#: A set of n vertices has 3^n pairs of a subset and a subset of that.
MOST_VERTICES = 12


def is_tiny(seen: Elements) -> bool:
    return max(len(seen), seen.budget) <= MOST_VERTICES and seen.groups is None


def exact(seen: Elements) -> np.ndarray | None:
    """Return the cheapest labels `[n]` that meet the constraints, or `None` if none do."""
    alone = _costs_of_parts(seen)
    (rest, chosen, first), everyone = _splits(len(seen)), alone.shape[1] - 1
    best = [alone[0]]
    for own in alone[1:-1]:
        best.append(np.minimum.reduceat(best[-1][rest] + own[chosen], first[:-1]))
    labels, left = np.zeros(len(seen), np.int64), everyone
    for part in range(seen.budget - 1, 0, -1):
        options = chosen[first[left] : first[left + 1]]
        taken = options[(best[part - 1][left ^ options] + alone[part, options]).argmin()]
        if np.isinf(alone[part, taken]):
            return None
        labels[_members(len(seen))[taken]], left = part, left ^ taken
    return labels if np.isfinite(alone[0, left]) else None


@cache
def _members(n: int) -> np.ndarray:
    """`[2^n, n]`: whether each subset holds each vertex."""
    return (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)


@cache
def _splits(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return all pairs of disjoint subsets, by their union, and where each union's start."""
    rest = chosen = np.zeros(1, np.int64)
    for bit in 1 << np.arange(n):
        rest = np.concatenate([rest, rest | bit, rest])
        chosen = np.concatenate([chosen, chosen, chosen | bit])
    order = (rest | chosen).argsort(kind="stable")
    return rest[order], chosen[order], np.append(0, np.bincount(rest | chosen).cumsum())


def _costs_of_parts(seen: Elements) -> np.ndarray:
    """Return `[parts, 2^n]`: what each subset costs as each part; infinite if it may not be it."""
    assert seen.costs and seen.constraints and seen.edge_index is not None
    (edge_cost, node_cost), rules, inside = seen.costs(), seen.constraints, _members(len(seen))
    u, v = seen.edge_index
    cost, links = (inside[:, u] & ~inside[:, v]) @ (edge_cost / 2), (1 << u) | (1 << v)
    if (nets := seen.nets) is not None:
        masks = np.bincount(nets.net, 1 << nets.pin, len(nets.weight)).astype(np.int64)
        links, kind = np.unique(masks, return_inverse=True)
        weight, shared = np.bincount(kind, nets.weight), np.arange(len(inside))[:, None] & links
        is_whole = (shared == links) & (links > 0)
        cost = (shared > 0) @ weight if seen.counts_parts else -(is_whole @ weight)
    cost = cost + (np.zeros((seen.budget, 1)) if node_cost is None else (inside @ node_cost).T)

    held, (low, high) = inside @ rules.loads, (own[: seen.budget, None] for own in rules.bounds)
    allowed = ((low * (1 - ROUNDING) <= held) & (held <= high * (1 + ROUNDING))).all(2)
    allowed[:, 0] &= not rules.is_filled
    if rules.pinned is not None:
        is_foreign = (rules.pinned != FREE) & (rules.pinned != np.arange(seen.budget)[:, None])
        allowed &= ~(is_foreign @ inside.T)
    if rules.pieces is not None:
        allowed &= _is_connected(len(seen), np.unique(links))
    return np.where(allowed, cost, np.inf)


def _is_connected(n: int, links: np.ndarray) -> np.ndarray:
    """Return `[2^n]`, given the subsets that edges or nets join."""
    subset, inside = np.arange(2**n), _members(n)
    adjacent = inside[links].T @ inside[links]
    around = (inside @ adjacent) @ (1 << np.arange(n))
    reached = subset & -subset
    for _ in range(n):
        reached |= around[reached] & subset
    return reached == subset
