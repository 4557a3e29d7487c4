"""Learning from sampled answers: pairs (3.19-3.21) and reward (3.22), regularised (3.25)."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from ..core.chooser import Chooser
from ..core.merge import Answers
from ..core.run import Run
from ..data.elements import Elements
from ..data.hierarchy import Hierarchy
from ..solver.engine import Engine
from .costs import training_costs
from .objective import Loss, Objective

_LEAST_SPREAD = 1e-300


class Rollouts(Objective):
    """REINFORCE over `rollouts` sampled answers of an instance, each other's baseline."""

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        engine, settings, rollouts = self.engine, self.settings, self.settings.rollouts
        batch = [each for each in seen for _ in range(rollouts)]
        # An instance's rollouts share their random features, so they differ only in their choices.
        salt = self.salts(len(seen)).repeat_interleave(rollouts)
        temperature = torch.ones(len(batch), device=engine.device, dtype=torch.float32)
        chooser = Chooser(temperature, self.generator(engine.device), track=True)
        run = engine.begin(
            batch,
            salt,
            split_chooser=chooser,
            merge_chooser=chooser,
            training=True,
            rank=self.ranks(instances, seen),
            progress=progress,
        )
        hierarchy, answers = engine(run)
        repeated = [each for each in instances for _ in range(rollouts)]
        cost, penalty = self.judge(repeated, run, answers)

        assert chooser.log_prob is not None
        work = (run.split_scores + run.pointer_scores) / run.batch.instances.sizes
        penalty = penalty + settings.work * work + settings.entropy * chooser.log_prob.detach()
        advantage = advantages(penalty.view(-1, rollouts), settings.standardize).view(-1).float()
        balance = (run.variance / run.splits.clamp(min=1)).mean()
        loss = run.nll.mean() + (advantage * chooser.log_prob).mean() - settings.balance * balance
        return Loss(loss, cost.mean(), balance.detach(), mean_depth(hierarchy, len(batch)))

    def ranks(self, instances: Sequence[Data], seen: Sequence[Elements]) -> Tensor | None:
        """Return `Run.rank`."""
        return None

    @abstractmethod
    def judge(self, instances: list[Data], run: Run, answers: Answers) -> tuple[Tensor, Tensor]:
        """Return each rollout's cost `[B]`, and that cost as something to minimise."""


class Pairs(Rollouts):
    """The merge learns the likelihood of the target, and that loss is the split's cost."""

    taught = True

    def ranks(self, instances: Sequence[Data], seen: Sequence[Elements]) -> Tensor:
        if not self.engine.merge.taught:
            raise TypeError(f"{type(self.engine.merge).__name__} cannot learn from pairs")
        ranks = [_ranks(self.engine, *pair) for pair in zip(instances, seen)]
        repeated = [np.tile(each, self.settings.rollouts) for each in ranks]
        return torch.from_numpy(np.concatenate(repeated)).to(self.engine.device)

    def judge(self, instances: list[Data], run: Run, answers: Answers) -> tuple[Tensor, Tensor]:
        cost = run.nll.detach().double()
        return cost, cost


class Reward(Rollouts):
    """Every choice learns from the task's cost."""

    def judge(self, instances: list[Data], run: Run, answers: Answers) -> tuple[Tensor, Tensor]:
        cost = training_costs(self.engine, instances, run.batch, [answers])[:, 0]
        return cost, -cost if self.engine.task.maximize else cost


def advantages(penalty: Tensor, standardize: bool) -> Tensor:
    """Return `[B, R]`: each rollout's penalty minus the mean of its instance's other rollouts."""
    rollouts = penalty.shape[1]
    if rollouts == 1:
        return penalty - penalty.mean()
    penalty = penalty - penalty[:, :1]
    excess = (penalty - penalty.mean(1, keepdim=True)) * rollouts / (rollouts - 1)
    if not standardize:
        return excess
    return excess / excess.square().mean(1, keepdim=True).sqrt().clamp(min=_LEAST_SPREAD)


def mean_depth(hierarchy: Hierarchy, instances: int) -> Tensor:
    depths = hierarchy.level.new_zeros(instances)
    return depths.scatter_reduce_(0, hierarchy.batch, hierarchy.level, "amax").float().mean()


def _ranks(engine: Engine, instance: Data, seen: Elements) -> np.ndarray:
    """Return `[m]`: each element's place in the target, or -1."""
    target = engine.task.checked_target(instance)
    rank = np.full(instance.num_nodes, -1, np.int64)
    rank[target] = np.arange(len(target)) if engine.merge.ordered else 0
    rank = rank if seen.rows is None else rank[seen.rows]
    if (rank >= 0).sum() != len(target):
        raise ValueError(
            "the target names a row that takes no part; name a repeated element by its first row"
        )
    return rank
