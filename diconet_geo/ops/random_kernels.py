"""Random numbers in kernels. `state` is any record with an int64 field `random`."""

from typing import Any

from .jit import inlined


@inlined
def below(state: Any, count: int) -> int:
    """Return a random number from 0 to `count - 1`."""
    state.random = state.random * 6364136223846793005 + 1442695040888963407
    return ((state.random >> 33) & (2**31 - 1)) * count >> 31


@inlined
def uniform(state: Any) -> float:
    """Return a random number strictly between 0 and 1."""
    return (below(state, 2**31) + 0.5) / 2**31
