"""The kernel of `ops.claim`."""

from typing import Any

import numpy as np

from .basics import hashed
from .jit import Array, inlined, kernel
from .lanes import LANES, filled, load, maximum, total
from .remains import around, copied, shrink
from .shared_sets import (
    CLAIM_FEATURES,
    FIRST_NOISE,
    GROWTH,
    LATE_NOISE,
    LEAST_CLAIM,
    MEMORY,
    SMALL_CLAIM,
    SURE_CLAIM,
    Weights,
)

_FEATURES = len(CLAIM_FEATURES)
#: The columns of a candidate's state.
_CLAIM, _MEMORY, _WEIGHT, _FEW, _SHARE = range(5)
#: The graph shrinks once no more than this share of its vertices are candidates.
_FULL = 0.75
_float = np.float32


@kernel
def claim(
    first_edge: Array,
    target: Array,
    first: int,
    end: int,
    weights: Weights,
    rounds: int,
    salt: int,
    weight: Array,
    taken: Array,
) -> int:
    """Mark the set `taken` of the instance on vertices `first` to `end`; return the scores made."""
    first_edge, target = copied(first_edge, target, first, end)
    size = left = end - first
    state, bids = np.empty((size, _SHARE + 1), np.float32), np.empty((2, size), np.float32)
    name, place = np.empty(size, np.int32), np.empty(size, np.int32)
    bid, following, time, computed = bids[0], bids[1], 0, 0
    for vertex in range(size):
        share = weight[vertex] / (weight[vertex] + around(first_edge, target, weight, vertex))
        own = _claimed(share * (_float(1) + _float(FIRST_NOISE) * hashed(salt + vertex)))
        state[vertex, _CLAIM], state[vertex, _MEMORY] = own, 0
        state[vertex, _WEIGHT], state[vertex, _SHARE] = weight[vertex], share
        state[vertex, _FEW] = 1 / np.sqrt(first_edge[vertex + 1] - first_edge[vertex] + 1)
        name[vertex], bid[vertex] = vertex, own * weight[vertex]
    while left:
        is_late, joining, time = time >= rounds, 0, time + 1
        progress = _float(2 * min(time / rounds, 1) - 1)
        noise = _float(min(LATE_NOISE * max(time - rounds, 0), 0.5))
        for vertex in range(size):
            following[vertex] = 0
            if not bid[vertex]:  # no candidate
                continue
            rivals, best = _bids(first_edge, target, bid, vertex)
            is_sure = is_late or not best or state[vertex, _CLAIM] >= _float(SURE_CLAIM)
            if is_sure and bid[vertex] > best:
                place[joining], joining = vertex, joining + 1
                continue
            following[vertex] = _revised(state, vertex, rivals, best, progress, weights)
            if noise:
                following[vertex] *= _float(1) + noise * hashed(salt + (time << 32) + name[vertex])
        computed, left = computed + left - joining, left - joining
        for vertex in place[:joining]:
            taken[name[vertex]] = True
            for edge in range(first_edge[vertex], first_edge[vertex + 1]):
                left -= following[target[edge]] > 0
                following[target[edge]] = 0
        bid, following = following, bid
        if left <= _FULL * size:
            left = 0
            for vertex in range(size):
                place[vertex] = left if bid[vertex] else -1
                for column in range(_SHARE + 1):
                    state[left, column] = state[vertex, column]
                name[left], bid[left] = name[vertex], bid[vertex]
                left += place[vertex] >= 0
            shrink(first_edge, target, place[:size])
            size = left
    return computed


@inlined
def _bids(first_edge: Array, target: Array, bid: Array, vertex: int) -> tuple[Any, Any]:
    """Return the sum and the greatest of the neighbours' bids."""
    rivals = best = _float(0)
    for edge in range(np.uint64(first_edge[vertex]), np.uint64(first_edge[vertex + 1])):
        other = bid[np.uint32(target[edge])]
        rivals, best = rivals + other, other if other > best else best
    return rivals, best


@inlined
def _revised(
    state: Array, vertex: int, rivals: Any, best: Any, progress: Any, weights: Weights
) -> Any:
    """Run the network on a candidate, and return its next bid."""
    (first, heads), own, weight = weights, state[vertex, _CLAIM], state[vertex, _WEIGHT]
    x = (
        _float(2) * own - _float(1),
        _float(2) * own / (own + _float(SMALL_CLAIM)) - _float(1),
        _float(4) * rivals / (rivals + weight) - _float(2),
        _float(4) * best / (best + weight) - _float(1),
        state[vertex, _MEMORY],
        state[vertex, _FEW],
        state[vertex, _SHARE],
        progress,
    )
    growth, memory = filled(0), filled(0)
    for unit in range(0, first.shape[1], LANES):
        hidden = load(first, (_FEATURES, unit))
        for feature in range(_FEATURES):
            hidden += x[feature] * load(first, (feature, unit))
        growth += maximum(hidden, 0) * load(heads, (GROWTH, unit))
        memory += maximum(hidden, 0) * load(heads, (MEMORY, unit))
    own = _claimed(own + own * (_float(1) - own) * _clipped(total(growth), _float(-1), _float(1)))
    state[vertex, _CLAIM] = own
    state[vertex, _MEMORY] = _clipped(total(memory), _float(-1), _float(1))
    return own * weight


@inlined
def _claimed(value: Any) -> Any:
    return _clipped(value, _float(LEAST_CLAIM), _float(1 - LEAST_CLAIM))


@inlined
def _clipped(value: Any, low: Any, high: Any) -> Any:
    """NaN becomes `low`."""
    value = value if value > low else low
    return value if value < high else high
