"""Weights and a capacity as 64-bit integers, so that what fits here fits exactly."""

import math
from fractions import Fraction

import numpy as np

_BITS = 61


def integer_loads(items: np.ndarray, capacity: float) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the rows worth taking that fit alone, their loads, and the capacity in those units.

    The scale is a power of two. Where it cannot hold every digit, loads are rounded up.
    """
    values, weights = items.T
    if items.dtype.kind == "f":
        bound = float(min(capacity, np.finfo(float).max.item()))
        bound = bound if bound <= capacity else math.nextafter(bound, 0)
    else:
        bound = min(math.floor(capacity), np.iinfo(items.dtype).max)
    rows = np.flatnonzero((values > 0) & (weights <= bound))
    weights = weights[rows]
    if not weights.any():
        return rows, np.zeros(len(rows), np.int64), 0
    largest = float(weights.max())
    bits = math.frexp(largest)[1] + math.frexp((weights / largest).sum())[1]
    if items.dtype.kind == "f":
        shift = bits - _BITS
        loads = np.maximum(np.ceil(np.ldexp(weights, -shift)), weights > 0).astype(np.int64)
    else:
        shift = max(bits - _BITS, 0)
        loads = ((weights >> shift) + (weights % (1 << shift) > 0)).astype(np.int64)
    budget = min(math.floor(Fraction(capacity) / Fraction(2) ** shift), int(loads.sum()))
    return rows, np.minimum(loads, budget), budget


def exact_sum(numbers: np.ndarray) -> float:
    """Return the sum of integers exactly, and of floats rounded once."""
    try:
        return (math.fsum if numbers.dtype.kind == "f" else sum)(numbers.tolist())
    except OverflowError:
        return math.inf


def fits(weights: np.ndarray, capacity: float) -> bool:
    """Return whether the weights add up to at most `capacity`, in exact arithmetic."""
    total = exact_sum(weights)
    if weights.dtype.kind != "f" or total * (1 + 1e-15) < capacity:
        return total <= capacity
    if max(total, capacity) < 2**53:  # `fsum` rounds only its result, so the sign is exact
        return math.fsum([*weights.tolist(), -capacity]) <= 0
    return sum(map(Fraction, weights.tolist())) <= capacity
