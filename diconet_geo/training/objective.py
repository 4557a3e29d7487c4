"""The interface of an objective."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim import Adam
from torch_geometric.data import Data

from ..base.seeding import Seeded
from ..data.elements import Elements
from ..solver.engine import Engine


class Loss(NamedTuple):
    """The `loss` to differentiate, and batch means to watch.

    `cost` is the task's training cost, or for pairs the negative log-likelihood. `balance` is the
    variance of the split probabilities: 0.25 for a sure and even split.
    """

    loss: Tensor
    cost: Tensor
    balance: Tensor
    depth: Tensor


class Objective(ABC):
    """How a recipe learns. `seeded` is the source of randomness; by default torch's own."""

    #: Whether it learns from input-output pairs, so that every instance needs a target.
    taught = False
    #: What updates the merge's weights in `fit`.
    merge_optimizer: type[Adam] = Adam

    def __init__(self, engine: Engine, seeded: Seeded | None = None) -> None:
        self.engine, self.settings, self.seeded = engine, engine.settings, seeded

    def __call__(self, instances: Sequence[Data], progress: float = 1.0) -> Loss:
        """Return the loss of a batch, when `progress` of the training run is done."""
        if not len(instances):
            raise ValueError("the loss needs at least one instance, found none")
        pairs = [(each, seen) for each in instances if len(seen := self.engine.task.elements(each))]
        if not pairs:  # nothing to decide, so nothing to learn
            zero = self.zero()
            return Loss(zero, *[zero.detach()] * 3)
        # Our networks draw from the generator that they are handed; a user's may draw anywhere.
        with self.seeded if self.seeded and self.engine.has_own_networks else nullcontext():
            kept, elements = zip(*pairs)
            found = self.measure(kept, elements, progress)
        if not found.loss.requires_grad:  # no cell was large enough to split
            return found._replace(loss=found.loss + self.zero())
        return found

    @abstractmethod
    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        """Return the loss of instances that all have elements."""

    def zero(self) -> Tensor:
        """Return 0, as a function of every weight."""
        start = torch.zeros((), device=self.engine.device, dtype=torch.float32)
        return 0 * sum((parameter.sum() for parameter in self.engine.parameters()), start)

    def generator(self, device: torch.device | str) -> torch.Generator | None:
        return None if self.seeded is None else self.seeded.generator(device)

    def salts(self, count: int) -> Tensor:
        """Return `[count]` fresh salts, on the CPU."""
        return torch.randint(2**60, (count,), device="cpu", generator=self.generator("cpu"))
