"""Seeded noise as a function of integer keys, so that it does not depend on the batch."""

from torch import Tensor

from .kernels.shared import FOLD_SHIFT, HASH_MULTIPLIERS, KEPT_BITS, STAGE_STRIDE


def salted(salt: Tensor, stage: int) -> Tensor:
    """Return salts unrelated to those of any other `stage`."""
    return salt + stage * STAGE_STRIDE % 2**62


def hashed(key: Tensor) -> Tensor:
    """Return a float32 in [-1, 1) for each int64 key."""
    for multiplier in HASH_MULTIPLIERS:
        key = (key ^ (key >> FOLD_SHIFT)) * multiplier
    return (key >> (64 - KEPT_BITS)).float() / 2 ** (KEPT_BITS - 1)
