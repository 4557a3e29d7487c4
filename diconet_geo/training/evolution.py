"""Learning through many rounds, by evolution strategies."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.func import functional_call
from torch_geometric.data import Data

from ..core.options import Option
from ..data.elements import Elements
from .costs import training_costs
from .objective import Loss, Objective
from .rollouts import advantages, mean_depth


class Evolution(Objective):
    """Solves the batch with `rollouts` perturbed copies of the weights, and moves to the better.

    The copies come in opposite pairs and share their noise. Nothing is needed but the cost.
    A gradient of the soft labels' cost teaches a network to be greedy, and it stops exploring.
    """

    #: The standard deviation of a perturbation.
    mutation = Option(0.03)

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        engine, weights = self.engine, dict(self.engine.named_parameters())
        first = engine.begin(seen, self.salts(len(seen)), training=True, progress=progress)
        found, along = [], []
        for _ in range(max(self.settings.rollouts // 2, 1)):
            direction = {name: self._noise(x) for name, x in weights.items()}
            reach = torch.stack([(x * direction[name]).sum() for name, x in weights.items()]).sum()
            for sign in (1, -1):
                with torch.no_grad():
                    step = sign * self.mutation
                    perturbed = {name: x + step * direction[name] for name, x in weights.items()}
                    hierarchy, answers = functional_call(engine, perturbed, (replace(first),))
                found.append(answers)
                along.append(sign * reach)
        cost = training_costs(engine, instances, first.batch, found)
        worse = advantages(engine.task.sense * cost, standardize=True).mean(0).float()
        # Its gradient is the estimate: each direction, weighted by how much worse it did.
        loss = (worse * torch.stack(along)).mean()
        return Loss(loss, cost.mean(), 0 * loss.detach(), mean_depth(hierarchy, len(seen)))

    def _noise(self, like: Tensor) -> Tensor:
        generator = self.generator(like.device)
        return torch.randn(like.shape, generator=generator, device=like.device, dtype=like.dtype)
