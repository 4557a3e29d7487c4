"""The kernel of `ops.nest`."""

import numpy as np

from .jit import Array, kernel


@kernel
def nest(parent: Array, count: Array, above: Array) -> Array:
    free, start = above.copy(), np.empty_like(parent)
    for subtree in range(len(parent)):
        start[subtree] = free[parent[subtree]]
        free[parent[subtree]] += count[subtree]
    return start
