"""Keeping features in the range that a network was trained on."""

from torch import Tensor

from .kernels.shared_tours import SQUASH_BOUND


def squash(x: Tensor) -> Tensor:
    """Return float32 `x`, bent into (-4, 4) so that an outlier stays near what training saw."""
    x = x.float()
    return x / x.abs().mul(1 / SQUASH_BOUND).add(1)
