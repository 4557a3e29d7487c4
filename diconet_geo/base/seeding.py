"""Randomness that leaves the caller's generators alone."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

#: Seeds that are drawn from a generator lie below this.
MOST_SEED = 2**60
#: Torch's functions that draw random numbers and take a `generator`.
_DRAWING = {
    *(torch.rand, torch.randn, torch.randint, torch.randperm, torch.normal, torch.poisson),
    *(torch.bernoulli, torch.multinomial, Tensor.bernoulli, Tensor.multinomial),
    *(Tensor.uniform_, Tensor.normal_, Tensor.bernoulli_, Tensor.exponential_, Tensor.random_),
    *(nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_),
}
_DRAWING_LIKE = {torch.rand_like: Tensor.uniform_, torch.randn_like: Tensor.normal_}


class Stream(IntEnum):
    """Keeps the draws for training, validation, evaluation and passes apart, whatever the seed."""

    TRAINING = 1
    VALIDATION = 2
    EVALUATION = 3
    PASSES = 4

    def rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([int(self), *key])


class Seeded(TorchFunctionMode):
    """Within this context, and in this thread only, torch draws from generators of our own.

    Seeding the global generator and putting it back would rewind it for other threads.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed
        self.generators: dict[torch.device, torch.Generator] = {}

    def generator(self, device: torch.device | str) -> torch.Generator:
        device = torch.device(device)
        if device not in self.generators:
            self.generators[device] = torch.Generator(device).manual_seed(self.seed)
        return self.generators[device]

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if kwargs.get("generator") is not None:
            return function(*args, **kwargs)
        if function in _DRAWING:
            devices = [x.device for x in (*args, *kwargs.values()) if isinstance(x, Tensor)]
            device = kwargs.get("device") or next(iter(devices), torch.get_default_device())
            return function(*args, **kwargs | {"generator": self.generator(device)})
        if function in _DRAWING_LIKE:
            empty = torch.empty_like(*args, **kwargs)
            return _DRAWING_LIKE[function](empty, generator=self.generator(empty.device))
        if function is nn.functional.dropout and kwargs["training"] and kwargs["p"] < 1:
            x, keep = args[0], 1 - kwargs["p"]
            kept = torch.empty_like(x).bernoulli_(keep, generator=self.generator(x.device))
            return x * kept / keep
        return function(*args, **kwargs)
