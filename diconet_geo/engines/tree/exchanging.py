"""Rules whose sets one small network grows and another improves, and how the two learn."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch_geometric.data import Data

from ...core.layers import Builder
from ...core.options import Option
from ...core.rule import NO_SPLIT_NETWORK, Rule
from ...core.run import Run
from ...data.cells import Cells
from ...data.elements import Elements
from ...data.hierarchy import Hierarchy
from ...data.tree import UNCUT
from ...ops.dispatch import runs_kernels
from ...ops.exchange import Walk, exchange
from ...ops.kernels.shared_sets import MOVE_FEATURES, Weights
from ...ops.perceptron import Perceptron
from ...ops.segments import Segments, positions_of
from ...solver.resplit import Resplit
from ...training import Evolution, Loss

#: A move in torch takes hundreds of times as long, so there a walk has this many times fewer.
_FEWER_IN_TORCH = 32
#: Costs of walks that differ by less than about this teach little.
_LEAST_SPREAD = 0.1
#: The first step of training walks this share of `training_moves`, and the last step all.
_FIRST_SHARE = 0.05
_MOST_SALT = 2**60


class Exchanging(Rule):
    """Its network has two perceptrons: `grow` for the first answer, and `exchange` for passes."""

    owns_network = True

    @abstractmethod
    def grower(self) -> Perceptron:
        """Build the network that grows a set."""

    @abstractmethod
    def unfinished(self, run: Run, moves: int) -> tuple[Tensor, Tensor]:
        """Return `labels` and `sets` for `walk` to practise on, which `moves` do not finish."""

    def weight(self, run: Run, labels: Tensor) -> Tensor | None:
        """Return what each vertex weighs `[N]` in a walk from `labels`; `None` if all weigh 1."""
        return None

    def build_network(self, builder: Builder | None, probe: Cells, run: Run) -> nn.Module:
        if builder is not None:
            raise ValueError(NO_SPLIT_NETWORK)
        if probe.edges is None:
            raise TypeError("an independent set needs a graph, found a set of elements")
        mover = Perceptron(len(MOVE_FEATURES), self.settings.width)
        return nn.ModuleDict({"grow": self.grower(), "exchange": mover})

    def part(self, run: Run, name: str) -> nn.Module:
        """Return the perceptron `grow` or `exchange`."""
        assert run.network is not None
        return run.network.get_submodule(name)

    def walk(
        self, run: Run, labels: Tensor, sets: Tensor, moves: int, weights: Weights | None = None
    ) -> Walk:
        """Return the end of `ops.exchange` over the run's graphs."""
        batch, weights = run.batch, weights or self.part(run, "exchange")()
        assert batch.edges is not None
        moves = moves if runs_kernels(labels) else -(-moves // _FEWER_IN_TORCH)
        weight = self.weight(run, labels)
        walk = exchange(
            batch.edges, batch.instances, weights, labels, sets, moves, batch.salt, weight
        )
        run.split_scores += walk.computed
        return walk


def set_counts(labels: Tensor, graphs: Segments) -> Tensor:
    """Return `[B]`: each instance's greatest label, plus 1."""
    return torch.zeros_like(graphs.sizes).scatter_reduce_(0, graphs.index, labels + 1, "amax")


def peeled(run: Run, turn: Tensor, tag: Tensor) -> Hierarchy:
    """Return the trees in which a leaf is taken out at each `turn` `[N]`, and none is empty.

    The rest after `t` turns is a cell of level `t`, and the last rest is a leaf itself.
    """
    graphs = run.batch.instances
    chains = Segments(set_counts(turn, graphs))
    run.limits.enforce("depth", int(chains.sizes.max()))
    link = graphs.spread(chains.ptr[:-1]) + turn
    order, leaves = link.argsort(stable=True), Segments(link.bincount(), len(link))
    level, start = chains.ranges(torch.zeros_like(chains.sizes)), leaves.ptr[:-1]
    rest = chains.spread(graphs.ptr[1:]) - start
    above = torch.arange(chains.total, device=link.device) - (level > 0).long()
    split = positions_of(rest > leaves.sizes, chains.total - chains.count)
    return Hierarchy(
        level=torch.cat([level, level[split] + 1]),
        parent=torch.cat([above, split]),
        start=torch.cat([start, start[split]]),
        count=torch.cat([rest, leaves.sizes[split]]),
        batch=torch.cat([chains.index, chains.index[split]]),
        order=order,
        tag=tag[order],
        reach=torch.full_like(order, UNCUT, dtype=torch.int32),
        num_nodes=chains.total + len(split),
    )


def walked(
    resplit: Resplit, run: Run, labels: Sequence[np.ndarray], sets: Sequence[int], moves: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return each job's last and best labels after a pass's walk. `run` holds all the jobs."""
    rule, batch = resplit.engine.rule, run.batch
    assert isinstance(rule, Exchanging)
    batch.salt = batch.joined([rng.integers(_MOST_SALT, size=1) for rng in resplit.rngs])
    walk = rule.walk(run, batch.joined(labels), batch.joined([np.array(sets)]), moves)
    resplit.split_scores += walk.computed.numpy(force=True)
    bounds = np.cumsum([len(each) for each in labels])[:-1]
    last, best = (np.split(each.numpy(force=True), bounds) for each in (walk.last, walk.best))
    return last, best


class TwoEvolutions(Evolution):
    """`grow` learns from the task's cost, and `exchange` from the weight that a walk leaves out."""

    #: The moves of a walk at the end of training, and how many instances of a batch are walked.
    training_moves = Option(4000, low=1)
    training_walks = Option(4, low=0)

    def measure(self, instances: Sequence[Data], seen: Sequence[Elements], progress: float) -> Loss:
        found, rule = super().measure(instances, seen, progress), self.engine.rule
        if not (isinstance(rule, Exchanging) and found.loss.requires_grad):
            return found
        run = self.engine.begin(seen, self.salts(len(seen)), training=True, progress=progress)
        # First answers say nothing of `exchange`, so its part of their estimate is noise.
        own = list(rule.part(run, "grow").parameters())
        slopes = torch.autograd.grad(found.loss, own)
        loss = torch.stack([(x * slope).sum() for x, slope in zip(own, slopes)]).sum()
        moves = round(self.training_moves * max(progress, _FIRST_SHARE))
        return found._replace(loss=loss + self._walks(rule, run, max(moves, 1)))

    def _walks(self, rule: Exchanging, run: Run, moves: int) -> Tensor:
        """Return a loss whose gradient is the estimate for `exchange`."""
        network, (labels, sets) = rule.part(run, "exchange"), rule.unfinished(run, moves)
        sets = sets * ((sets > 0).cumsum(0) <= self.training_walks)
        weights, costs, along = dict(network.named_parameters()), [], []
        for _ in range(max(self.settings.rollouts // 2, 1)):
            direction = {name: self._noise(x) for name, x in weights.items()}
            reach = torch.stack([(x * direction[name]).sum() for name, x in weights.items()]).sum()
            for sign in (1, -1):
                step = sign * self.mutation
                moved = {name: x.detach() + step * direction[name] for name, x in weights.items()}
                costs.append(
                    rule.walk(run, labels, sets, moves, functional_call(network, moved)).cost
                )
                along.append(sign * reach)
        cost = torch.stack(costs, 1)
        worse = (cost - cost.mean(1, keepdim=True)) / (cost.std(1, keepdim=True) + _LEAST_SPREAD)
        return (worse.sum(0).float() * torch.stack(along)).mean() / max(self.training_walks, 1)
