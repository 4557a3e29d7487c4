"""Learning through many rounds: evolution strategies, alone or beside the expected cost."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.func import functional_call
from torch_geometric.data import Data

from ..data.elements import Elements
from ..nn import Option
from .costs import training_costs
from .objective import Loss, Objective
from .rollouts import advantages, mean_depth


class Evolution(Objective):
    """Solves the batch with `rollouts` perturbed copies of the weights, and moves to the better.

    The copies come in opposite pairs and share their noise. Nothing is needed but the cost.
    """

    #: The standard deviation of a perturbation.
    mutation = Option(0.03)

    def evolves(self, name: str) -> bool:
        """Return whether the weight `name` is perturbed."""
        return True

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        engine, salt = self.engine, self.salts(len(seen))
        weights = {name: x for name, x in engine.named_parameters() if self.evolves(name)}
        differentiates = len(weights) < len(list(engine.parameters()))
        costs, along, expected = [], [], []
        for _ in range(max(self.settings.rollouts // 2, 1)):
            direction = {name: self._noise(x) for name, x in weights.items()}
            for sign in (1, -1):
                step = sign * self.mutation
                perturbed = {
                    name: x.detach() + step * direction[name] for name, x in weights.items()
                }
                run = engine.begin(seen, salt, training=True, progress=progress)
                with torch.set_grad_enabled(differentiates and torch.is_grad_enabled()):
                    hierarchy, answers = functional_call(engine, perturbed, (run,))
                costs.append(training_costs(engine, instances, run.batch, answers))
                along.append(
                    sign * torch.stack([(x * direction[n]).sum() for n, x in weights.items()]).sum()
                )
                expected.append((run.expected / run.revisions.clamp(min=1)).mean().float())
        cost = torch.stack(costs, 1)
        worse = advantages(engine.task.sense * cost, standardize=True).mean(0).float()
        # Its gradient is the estimate: each direction, weighted by how much worse it did.
        estimate = (worse * torch.stack(along)).mean()
        loss = estimate - estimate.detach() + torch.stack(expected).mean()
        return Loss(loss, cost.mean(), 0 * loss.detach(), mean_depth(hierarchy, len(seen)))

    def _noise(self, like: Tensor) -> Tensor:
        generator = self.generator(like.device)
        return torch.randn(like.shape, generator=generator, device=like.device, dtype=like.dtype)


class ExpectedCost(Evolution):
    """The split follows the gradient of its soft labels' cost, on every level.

    The merge's joins have no gradient, so it evolves.
    """

    def evolves(self, name: str) -> bool:
        return name.startswith("merge.")
