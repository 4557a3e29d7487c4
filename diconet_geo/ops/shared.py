"""What torch code and kernels agree on in every room: seeded noise, and arrays' layouts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor


#: The pin of an element that may take any label.
FREE = -1
#: Features are bent to stay within this.
SQUASH_BOUND = 4

#: Odd constants with well-mixed bits. Saved models' answers depend on them.
STAGE_STRIDE = 0x3C6EF372FE94F82B
HASH_MULTIPLIERS = (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D, 0x2545F4914F6CDD1D)
FOLD_SHIFT = 29
#: The top bits of a key, as many as a float32 holds exactly, become the number.
KEPT_BITS = 24
#: In the rounds each vertex has a congruential generator of 32 bits: hashing would be slower.
NOISE_MULTIPLIER, NOISE_INCREMENT, NOISE_UNIT = 1664525, 1013904223, 2.0**-31


def staged(seed: Tensor, stage: int) -> Tensor:
    """Return seeds unrelated to those of any other `stage`."""
    return seed + stage * STAGE_STRIDE % 2**62


def hashed(key: Tensor) -> Tensor:
    """Return a float32 in [-1, 1) for each int64 key."""
    for multiplier in HASH_MULTIPLIERS:
        key = (key ^ (key >> FOLD_SHIFT)) * multiplier
    return (key >> (64 - KEPT_BITS)).float() / 2 ** (KEPT_BITS - 1)


class Graph(NamedTuple):
    """A `CostGraph` as arrays. `node_cost`, `pinned`, `state` and `loads` may have no rows.

    Attributes:
        first_vertex, first_part: `[B + 1]`, where each instance's vertices and parts start.
        first_edge: `[N + 1]`, where each vertex's edges start.
    """

    first_vertex: Any
    first_edge: Any
    target: Any
    cost: Any
    weight: Any
    node_cost: Any
    pinned: Any
    state: Any
    loads: Any
    first_part: Any
    low: Any
    high: Any
    is_connected: Any
    seed: Any
    is_local: Any


class Weights(NamedTuple):
    """A perceptron with one hidden layer of `H` units, as tensors or as arrays.

    Attributes:
        first: `[F + 1, H]`, a row for each feature, and then the bias.
        heads: `[O, H]`, a row for each output.
    """

    first: Any
    heads: Any
