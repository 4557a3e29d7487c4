"""The two objectives: pairs (3.19-3.21) and reward (3.22), with the regulariser (3.25)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from ..batch import Elements
from ..engine import Engine
from ..nn.chooser import Chooser
from ..nn.forest import UNCUT, Forest
from ..task import as_answer


@dataclass(frozen=True)
class Objective:
    """The `loss` to differentiate, and batch means to watch.

    `cost` is the task's training cost, or for pairs the negative log-likelihood. `balance` is the
    variance of the split probabilities: 0.25 for a sure and even split.
    """

    loss: Tensor
    cost: Tensor
    balance: Tensor
    depth: Tensor


def objective(engine: Engine, instances: Sequence[Data], progress: float = 1.0) -> Objective:
    """Run `rollouts` sampled passes of each instance, drawing from torch's generator."""
    task, settings, device = engine.task, engine.settings, engine.device
    taught, rollouts = engine.merge.taught, settings.rollouts
    if not len(instances):
        raise ValueError("the loss needs at least one instance, found none")
    pairs = [(each, seen) for each in instances if len(seen := task.elements(each))]
    if not pairs:  # nothing to decide, so nothing to learn
        zero = 0 * sum(parameter.sum() for parameter in engine.parameters())
        return Objective(*[torch.as_tensor(zero, device=device)] * 4)

    batch = [seen for _, seen in pairs for _ in range(rollouts)]
    rank = None
    if taught:
        ranks = [np.tile(_ranks(engine, *pair), rollouts) for pair in pairs]
        rank = torch.from_numpy(np.concatenate(ranks)).to(device)
    # An instance's rollouts share their random features, so they differ only in their choices.
    salt = torch.randint(2**60, (len(pairs),), device="cpu").repeat_interleave(rollouts)
    chooser = Chooser(torch.ones(len(batch), device=device, dtype=torch.float32), track=True)
    run = engine.begin(
        batch,
        salt,
        split_chooser=chooser,
        merge_chooser=chooser,
        training=True,
        rank=rank,
        progress=progress,
    )
    forest, answers = engine(run)

    if taught:
        cost = run.nll.detach().double()
    else:
        repeated = [each for each, _ in pairs for _ in range(rollouts)]
        cost = _costs(engine, repeated, engine.unpack(answers, batch)).to(device)
    work = (run.split_scores + run.pointer_scores) / forest.instances.sizes
    penalty = (-cost if task.maximize and not taught else cost) + settings.work * work
    balance = (run.variance / run.splits.clamp(min=1)).mean()
    assert chooser.log_prob is not None
    penalty = penalty + settings.entropy * chooser.log_prob.detach()
    advantage = advantages(penalty.view(-1, rollouts), settings.standardize).view(-1).float()
    loss = run.nll.mean() + (advantage * chooser.log_prob).mean() - settings.balance * balance
    if not loss.requires_grad and torch.is_grad_enabled():  # no cell was large enough to split
        loss = loss + 0 * sum(parameter.sum() for parameter in engine.parameters())
    return Objective(loss, cost.mean(), balance.detach(), _depths(forest).mean())


def advantages(penalty: Tensor, standardize: bool) -> Tensor:
    """Return `[B, R]`: each rollout's penalty minus the mean of its instance's other rollouts."""
    rollouts = penalty.shape[1]
    if rollouts == 1:
        return penalty - penalty.mean()
    penalty = penalty - penalty[:, :1]
    excess = (penalty - penalty.mean(1, keepdim=True)) * rollouts / (rollouts - 1)
    if not standardize:
        return excess
    return excess / excess.square().mean(1, keepdim=True).sqrt().clamp(min=1e-300)


def _ranks(engine: Engine, instance: Data, seen: Elements) -> np.ndarray:
    """Return `[m]`: each element's place in the target, or -1."""
    target = engine.task.checked_target(instance)
    rank = np.full(instance.num_nodes, -1)
    rank[target] = np.arange(len(target)) if engine.merge.ordered else 0
    rank = rank if seen.rows is None else rank[seen.rows]
    if (rank >= 0).sum() != len(target):
        raise ValueError(
            "the target names a row that takes no part; name a repeated element by its first row"
        )
    return rank


def _costs(engine: Engine, instances: list[Data], answers: list[np.ndarray]) -> Tensor:
    task = engine.task
    costs = task.training_costs(instances, [as_answer(answer) for answer in answers])
    costs = np.array(costs.tolist() if isinstance(costs, Tensor) else costs, np.float64)
    if costs.shape != (len(answers),):
        raise ValueError(
            f"{task.name}.training_costs must return {len(answers)} numbers, "
            f"found shape {list(costs.shape)}"
        )
    if not np.isfinite(costs).all():
        raise ValueError(
            f"the cost of {task.name} returned {costs[~np.isfinite(costs)][0]} in training; "
            "return a large finite penalty instead"
        )
    return torch.from_numpy(costs)


def _depths(forest: Forest) -> Tensor:
    cut = forest.cut[:-1]
    return forest.instances.max((cut * (cut != UNCUT)).float())
