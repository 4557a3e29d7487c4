"""Muon: momentum whose update to each matrix is made orthogonal."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam

#: Narrower matrices, which read features or give scores, are left to Adam, as are vectors.
_NARROWEST = 16
_MOMENTUM = 0.93
_WEIGHT_DECAY = 0.1
#: The root mean square of an update, over the learning rate: about that of Adam's.
_UPDATE_SIZE = 0.3
#: Steps of the Newton-Schulz iteration, and the coefficients of its quintic.
_ITERATIONS, _QUINTIC = 5, (3.4445, -4.775, 2.0315)


class Muon(Adam):
    """One optimiser for a whole network. Matrices of one shape are updated as a batch.

    Torch's own Muon needs version 2.9, takes only matrices, and updates them one at a time.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None and weight.dim() == 2 and min(weight.shape) >= _NARROWEST:
                by_shape[weight.shape].append(weight)
        for shape, weights in by_shape.items():
            updates = _orthogonal(torch.stack([self._direction(weight) for weight in weights]))
            for weight, update in zip(weights, updates * _UPDATE_SIZE * max(shape) ** 0.5):
                weight.mul_(1 - _WEIGHT_DECAY * group["lr"]).sub_(update, alpha=group["lr"])
                weight.grad = None  # so that Adam passes it over
        super().step()

    def _direction(self, weight: Tensor) -> Tensor:
        """Return the gradient with Nesterov's momentum."""
        assert weight.grad is not None
        mean = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
        return weight.grad.lerp(mean.lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)


def _orthogonal(x: Tensor) -> Tensor:
    """Return the matrices `[K, m, n]` with their singular values brought near 1."""
    if x.shape[1] > x.shape[2]:  # the same result from smaller products
        return _orthogonal(x.mT).mT
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    linear, cubic, quintic = _QUINTIC
    for _ in range(_ITERATIONS):
        square = x @ x.mT
        x = linear * x + (cubic * square + quintic * square @ square) @ x
    return x
