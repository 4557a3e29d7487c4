"""The objectives: learning from pairs, from a reward, and by evolution."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call
from torch.optim import Adam, RMSprop
from torch_geometric.data import Batch, Data

from ..base.seeding import MOST_SEED, Seeded
from ..core.parts import Answers, Option
from ..core.run import Chooser, Run
from ..data.cells import Elements, Packed
from ..data.hierarchy import Hierarchy
from ..data.instances import collated
from ..solver.engine import Engine, as_answer

# The interface of an objective.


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

    @classmethod
    def trained(cls, engine: Engine) -> list[tuple[Any, Any, float]]:
        """Return the networks that `fit` updates, each with its optimiser and its share of `lr`."""
        settings = engine.settings
        split = engine.split, RMSprop if settings.rmsprop else Adam, settings.split_lr_factor
        return [split, (engine.merge, cls.merge_optimizer, 1.0)]

    @classmethod
    def check(cls, engine: Engine, instance: Data) -> None:
        """Raise, before a run begins, if an instance of its data cannot be learnt from."""
        return None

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

    def seeds(self, count: int) -> Tensor:
        """Return `[count]` fresh seeds, on the CPU."""
        return torch.randint(MOST_SEED, (count,), device="cpu", generator=self.generator("cpu"))


# The task's cost of a batch's answers in training.


def training_costs(
    engine: Engine, instances: Sequence[Data], batch: Packed, answers: Sequence[Answers]
) -> Tensor:
    """Return float64 `[B, len(answers)]` on the device, by `batch_cost` if the task has one."""
    is_plain = all(each.nets is None and each.previous is None for each in batch.members)
    data = collated(instances, engine.device) if engine.task.costs_batches and is_plain else None
    return torch.stack([_costs(engine, instances, data, batch, each) for each in answers], 1)


def _costs(
    engine: Engine, instances: Sequence[Data], data: Batch | None, batch: Packed, answers: Answers
) -> Tensor:
    task = engine.task
    hook = "training_costs" if data is None else "batch_cost"
    if data is not None:
        values = answers.values
        if engine.merge.answer == "indices":
            values = batch.rows[values] + answers.segments.spread(data.ptr[:-1])
            values = values if engine.merge.ordered else values.sort().values
        costs = task.batch_training_costs(data, values)
    else:
        unpacked = [as_answer(answer) for answer in engine.unpack(answers, batch.members)]
        costs = task.training_costs(instances, unpacked)
    if not isinstance(costs, Tensor):
        costs = torch.from_numpy(np.array(costs, np.float64))
    costs = costs.detach().to(engine.device, torch.float64)
    if costs.shape != (len(instances),):
        raise ValueError(
            f"{task.name}.{hook} must return {len(instances)} numbers, "
            f"found shape {list(costs.shape)}"
        )
    if not bool(costs.isfinite().all()):
        raise ValueError(
            f"the cost of {task.name} returned {costs[~costs.isfinite()][0]} in training; "
            "return a large finite penalty instead"
        )
    return costs


# Learning from sampled answers: pairs (3.19-3.21) and reward (3.22), regularised (3.25).


_LEAST_SPREAD = 1e-300


class Rollouts(Objective):
    """REINFORCE over `rollouts` sampled answers of an instance, each other's baseline."""

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        engine, settings, rollouts = self.engine, self.settings, self.settings.rollouts
        batch = [each for each in seen for _ in range(rollouts)]
        # An instance's rollouts share their random features, so they differ only in their choices.
        seed = self.seeds(len(seen)).repeat_interleave(rollouts)
        temperature = torch.ones(len(batch), device=engine.device, dtype=torch.float32)
        chooser = Chooser(temperature, self.generator(engine.device), track=True)
        run = engine.begin(
            batch,
            seed,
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


# Learning through many rounds, by evolution strategies.


class Evolution(Objective):
    """Solves the batch with `rollouts` perturbed copies of the weights, and moves to the better.

    The copies come in opposite pairs and share their noise. Nothing is needed but the cost.
    A gradient of the soft labels' cost teaches a network to be greedy, and it stops exploring.
    """

    #: The standard deviation of a perturbation.
    mutation = Option(0.03)

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        engine, weights = self.engine, dict(self.engine.named_parameters())
        first = engine.begin(seen, self.seeds(len(seen)), training=True, progress=progress)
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


# Muon: momentum whose update to each matrix is made orthogonal.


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
