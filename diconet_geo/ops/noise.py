"""Seeded noise as a function of integer keys, so that it does not depend on the batch."""

from torch import Tensor

#: Odd constants with well-mixed bits. Saved models' answers depend on them.
_STAGE_STRIDE = 0x3C6EF372FE94F82B
_MULTIPLIERS = (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D, 0x2545F4914F6CDD1D)
_FOLD_SHIFT = 29
#: The top bits of a key, as many as a float32 holds exactly, become the number.
_KEPT_BITS = 24


def salted(salt: Tensor, stage: int) -> Tensor:
    """Return salts unrelated to those of any other `stage`."""
    return salt + stage * _STAGE_STRIDE % 2**62


def hashed(key: Tensor) -> Tensor:
    """Return a float32 in [-1, 1) for each int64 key."""
    for multiplier in _MULTIPLIERS:
        key = (key ^ (key >> _FOLD_SHIFT)) * multiplier
    return (key >> (64 - _KEPT_BITS)).float() / 2 ** (_KEPT_BITS - 1)
