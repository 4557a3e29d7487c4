"""Randomness that leaves the caller's generators alone."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np
import torch

_LOCK = threading.RLock()


class Stream(IntEnum):
    """Keeps the instances for training, validation and evaluation apart, whatever the seed."""

    TRAINING = 1
    VALIDATION = 2
    EVALUATION = 3

    def rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([int(self), *key])


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for a block, and put them back afterwards."""
    cuda = [device] if device.type == "cuda" else []
    with _LOCK, torch.random.fork_rng(devices=cuda):
        torch.default_generator.manual_seed(seed)
        if cuda:
            torch.cuda.default_generators[device.index or 0].manual_seed(seed)
        yield
